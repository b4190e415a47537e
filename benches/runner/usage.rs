//! What one command costs.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// With this argument the benchmark runs one command, so that the system's totals are that command's.
pub const MEASURE: &str = "--measure";

pub struct Usage {
    pub wall: f64,
    /// Of the command and all its children.
    pub cpu: f64,
    /// Of the largest process.
    pub rss_mib: f64,
    pub evidence_kib: u64,
}

impl Usage {
    /// Panics unless the command exits with `exit_code`.
    pub fn of(command: &[&str], directory: &Path, exit_code: i32) -> Self {
        let mut measuring = Command::new(std::env::current_exe().unwrap());
        measuring.arg(MEASURE).args(command).current_dir(directory).stderr(Stdio::inherit());
        let (code, wall, cpu, rss_mib): (Option<i32>, _, _, _) =
            serde_json::from_slice(&measuring.output().unwrap().stdout).unwrap();
        assert_eq!(code, Some(exit_code), "{command:?}");
        Self { wall, cpu, rss_mib, evidence_kib: 0 }
    }
}

pub fn measure(command: &[String]) {
    let started = Instant::now();
    let mut child = Command::new(&command[0]);
    let status = child.args(&command[1..]).stdout(Stdio::null()).stderr(Stdio::null()).status();
    let wall = started.elapsed().as_secs_f64();
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    let rss_mib = usage.max_rss() as f64 / 1024.0;
    println!("{}", serde_json::json!([status.unwrap().code(), wall, cpu, rss_mib]));
}
