//! How many of the planted bugs a sweep finds, and what the demo's sweep costs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::latency::median;
use crate::package::{REPOSITORY, runner};

fn command(fixture: &str, bug: &str, args: &[&str]) -> Command {
    let mut command = Command::new(runner());
    command.args(args).current_dir(format!("{REPOSITORY}/fixtures/{fixture}")).env("BUG", bug);
    command.env("CARGO_TARGET_DIR", format!("{}/swept", env!("CARGO_TARGET_TMPDIR")));
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn exit_code(fixture: &str, bug: &str, args: &[&str]) -> Option<i32> {
    command(fixture, bug, args).status().unwrap().code()
}

/// The sweep is stopped at its first finding.
fn first_finding(switch: &str) -> Option<String> {
    let mut sweep = command("field", switch, &["sweep"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(sweep.stderr.take().unwrap()).lines().map_while(Result::ok);
    let found = lines.find(|it| it.trim_start().starts_with("Found "));
    if found.is_some() {
        kill(Pid::from_raw(sweep.id() as i32), Signal::SIGINT).unwrap();
    }
    lines.count();
    let code = sweep.wait().unwrap().code();
    found.or((code == Some(100)).then(|| "a finding at the end".to_owned()))
}

/// A report that could not be made a switch counts as missed.
pub fn field() {
    assert_eq!(first_finding(""), None, "the correct agent has a finding");
    let table = fs::read_to_string(format!("{REPOSITORY}/fixtures/field/bugs.tsv")).unwrap();
    let rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let held_out: Vec<_> = rows.filter(|it| it[2] == "held-out").collect();
    let mut found = 0;
    for row in held_out.iter().filter(|it| it[3] == "yes") {
        let how = match exit_code("field", row[0], &[]) {
            Some(100) => Some("a case fails".to_owned()),
            _ => first_finding(row[0]),
        };
        println!("field: {}: {}", row[0], how.as_deref().map_or("missed", str::trim));
        found += usize::from(how.is_some());
    }
    println!("field: the cases and the sweep find {found} of {} held-out bugs", held_out.len());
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
