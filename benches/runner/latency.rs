//! The delays that a user or an agent waits through.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::package::{Package, runner};

/// With this argument the benchmark is a command agent.
pub const CLIENT: &str = "--client";
const REQUESTS: usize = 300;

pub fn median(mut millis: Vec<f64>) -> f64 {
    millis.sort_by(f64::total_cmp);
    millis[millis.len() / 2]
}

/// A path, and what marks the first word in its stream. An event before that one does not count.
pub type Api = [&'static str; 2];
pub const CHAT: Api = ["/chat/completions", "data:"];
pub const ANTHROPIC: Api = ["/messages", "text_delta"];

fn first_byte(base_url: &str, path: &str, mark: &str) -> f64 {
    let (body, key) = (
        r#"{"stream":true,"max_tokens":16,"messages":[{"role":"user","content":"hi"}]}"#,
        std::env::var("OPENAI_API_KEY").unwrap(),
    );
    let request = format!(
        "POST /v1{path} HTTP/1.0\r\nAuthorization: Bearer {key}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream =
        TcpStream::connect(base_url.trim_start_matches("http://").trim_end_matches("/v1")).unwrap();
    let started = Instant::now();
    stream.write_all(request.as_bytes()).unwrap();
    assert!(BufReader::new(stream).lines().map_while(Result::ok).any(|line| line.contains(mark)));
    started.elapsed().as_secs_f64() * 1000.0
}

/// Asks the endpoint directly and through the gateway in turn, and writes down the difference.
pub fn client(endpoint: &str, result_file: &str, path: &str, mark: &str) {
    let gateway = std::env::var("OPENAI_BASE_URL").unwrap();
    let (direct, through): (Vec<_>, Vec<_>) = (0..REQUESTS)
        .map(|_| (first_byte(endpoint, CHAT[0], CHAT[1]), first_byte(&gateway, path, mark)))
        .unzip();
    std::fs::write(result_file, (median(through) - median(direct)).to_string()).unwrap();
}

/// The endpoint speaks chat, so the gateway translates for a client of any other API.
pub fn first_byte_added([path, mark]: Api) -> f64 {
    let (endpoint, this) =
        (crate::endpoint::start(Duration::ZERO), std::env::current_exe().unwrap());
    // A sandbox would let the client neither ask the endpoint directly nor write down its result.
    let agent = format!(
        "[package.metadata.agent-test]\nsandbox = false\nagents.a.command = [{this:?}, '{CLIENT}', '{endpoint}', '${{{{ package }}}}/result', '{path}', '{mark}']"
    );
    let package = Package::new(&agent).live(&endpoint).files(
        "human-live",
        &format!("objective = 'x'\nmax_steps = {REQUESTS}\nassertions = [{{ type = 'no_error' }}]"),
        1,
    );
    if path != CHAT[0] {
        let live = std::fs::read_to_string(package.root.path().join(".env")).unwrap();
        package.write(".env", live + "\nAI_LIVE_API=chat");
    }
    package.run(&[]);
    std::fs::read_to_string(package.root.path().join("result")).unwrap().parse().unwrap()
}

/// In a package of 100 cases.
pub fn save_to_result(case: &str) -> f64 {
    let package = Package::with_harness().files("capability", case, 100);
    let mut watcher = Command::new(runner())
        .arg("watch")
        .current_dir(&package.root)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watcher.stderr.take().unwrap()).lines().map_while(Result::ok);
    let once = |_| {
        assert!(lines.any(|line| line.contains("Watching")));
        let saved = Instant::now();
        package.write("tests/ai/suites/capability/c1.test.toml", case);
        assert!(lines.any(|line| line.contains("PASS")));
        saved.elapsed().as_secs_f64() * 1000.0
    };
    let millis = median((0..21).map(once).collect());
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    millis
}
