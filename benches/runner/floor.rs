//! The least that a runner with our evidence must do for each attempt: a work directory, five files, and a process or
//! two requests. Nothing is parsed or checked, and no tool is called.

use std::fs;
use std::path::Path;
use std::process::Command;

/// With this argument, the benchmark's binary runs the floor.
pub const RUNNER: &str = "--floor";
pub const PROCESSES: &str = "processes";
/// Each process gets a network of its own, as in the sandbox.
pub const NAMESPACES: &str = "namespaces";
pub const REQUESTS: &str = "requests";
const ATTEMPTS: usize = 1000;
const LIVE_JOBS: usize = 16;
const EVIDENCE_FILES: usize = 5;
const FILE_BYTES: usize = 1000;

/// `subject` is a harness, or an endpoint's URL.
pub fn run(kind: &str, subject: &str) {
    match kind {
        PROCESSES => start_harnesses(&[subject]),
        NAMESPACES => start_harnesses(&["unshare", "--map-root-user", "--net", subject]),
        _ => send_requests(subject),
    }
}

/// With no runner to connect to, a harness ends at once.
fn start_harnesses(command: &[&str]) {
    let jobs = std::thread::available_parallelism().unwrap().get();
    let work = |job| {
        for attempt in (job..ATTEMPTS).step_by(jobs) {
            let workdir = tempfile::tempdir().unwrap();
            assert!(
                Command::new(command[0])
                    .args(&command[1..])
                    .current_dir(&workdir)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            write_evidence(attempt);
        }
    };
    std::thread::scope(|scope| {
        for job in 0..jobs {
            scope.spawn(move || work(job));
        }
    });
}

fn send_requests(endpoint: &str) {
    #[allow(deprecated, reason = "it is the runner's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let work = |job| {
        let (client, url) = (client.clone(), format!("{endpoint}/chat/completions"));
        async move {
            for attempt in (job..ATTEMPTS).step_by(LIVE_JOBS) {
                let _workdir = tempfile::tempdir().unwrap();
                for _turn in 0..2 {
                    let body = r#"{"model":"mock","messages":[{"role":"user","content":"hi"}]}"#;
                    let response = client.post(&url).body(body).send().await.unwrap();
                    response.error_for_status().unwrap().bytes().await.unwrap();
                }
                write_evidence(attempt);
            }
        }
    };
    let all = async { tokio::task::JoinSet::from_iter((0..LIVE_JOBS).map(work)).join_all().await };
    tokio::runtime::Runtime::new().unwrap().block_on(all);
}

fn write_evidence(attempt: usize) {
    let folder = Path::new("tests/report").join(format!("c{attempt}/{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    for file in 0..EVIDENCE_FILES {
        fs::write(folder.join(file.to_string()), [b'x'; FILE_BYTES]).unwrap();
    }
}
