//! What no runner can leave out: a work directory, five files, and the process or the requests of each attempt.
//! Nothing is parsed or checked, and no tool is called.

use std::fs;
use std::path::Path;
use std::process::Command;

use futures_util::{StreamExt, stream};

/// With this argument the benchmark is such a runner.
pub const RUNNER: &str = "--floor";
pub const PROCESSES: &str = "processes";
pub const REQUESTS: &str = "requests";
const ATTEMPTS: usize = 1000;

/// `subject` is a harness, or an endpoint's URL.
pub fn run(kind: &str, subject: &str) {
    if kind == PROCESSES {
        let jobs = std::thread::available_parallelism().unwrap().get();
        return std::thread::scope(|scope| {
            for job in 0..jobs {
                let numbers = (job..ATTEMPTS).step_by(jobs);
                scope.spawn(move || numbers.for_each(|number| start_harness(subject, number)));
            }
        });
    }
    #[allow(deprecated, reason = "it is the runner's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let attempts = stream::iter(0..ATTEMPTS).for_each_concurrent(16, async |number| {
        let _workdir = tempfile::tempdir().unwrap();
        for _turn in 0..2 {
            let request = client.post(format!("{subject}/chat/completions"));
            let body = r#"{"model":"mock","messages":[{"role":"user","content":"hi"}]}"#;
            request
                .body(body)
                .send()
                .await
                .unwrap()
                .error_for_status()
                .unwrap()
                .bytes()
                .await
                .unwrap();
        }
        write_evidence(number);
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(attempts);
}

/// With no runner to connect to, a harness ends at once.
fn start_harness(harness: &str, number: usize) {
    let workdir = tempfile::tempdir().unwrap();
    assert!(Command::new(harness).current_dir(&workdir).output().unwrap().status.success());
    write_evidence(number);
}

fn write_evidence(number: usize) {
    let folder = Path::new("tests/report").join(format!("c{number}/{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    (0..5).for_each(|file| fs::write(folder.join(file.to_string()), [b'x'; 1000]).unwrap());
}
