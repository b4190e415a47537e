//! How many of the planted bugs a sweep finds, and what the demo's sweep costs.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::latency::median;
use crate::package::{REPOSITORY, runner};

fn exit_code(fixture: &str, bug: &str, args: &[&str]) -> Option<i32> {
    let mut command = Command::new(runner());
    command.args(args).current_dir(format!("{REPOSITORY}/fixtures/{fixture}")).env("BUG", bug);
    command.env("CARGO_TARGET_DIR", format!("{}/swept", env!("CARGO_TARGET_TMPDIR")));
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().code()
}

pub fn planted() {
    assert_eq!(exit_code("planted", "", &["sweep"]), Some(0), "the correct agent has a finding");
    let table = fs::read_to_string(format!("{REPOSITORY}/fixtures/planted/bugs.tsv")).unwrap();
    let bugs: Vec<_> = table.lines().skip(1).filter_map(|line| line.split('\t').next()).collect();
    let missed_by = |command: &str| -> Vec<&str> {
        bugs.iter()
            .copied()
            .filter(|bug| exit_code("planted", bug, &[command]) != Some(100))
            .collect()
    };
    let (cases, sweep) = (missed_by("run"), missed_by("sweep"));
    println!(
        "planted: of {} bugs, the cases find {} and the sweep {}",
        bugs.len(),
        bugs.len() - cases.len(),
        bugs.len() - sweep.len()
    );
    println!("planted: the sweep misses {}", sweep.join(", "));
}

pub fn demo() {
    let seconds = [(); 5].map(|()| {
        let started = Instant::now();
        assert_eq!(exit_code("demo", "", &["sweep"]), Some(0));
        started.elapsed().as_secs_f64()
    });
    println!("sweep-demo: {:.1} s", median(seconds.to_vec()));
}
