//! What it costs to compile the runner and the library.

use std::thread;
use std::time::Duration;

use crate::package::REPOSITORY;
use crate::usage::Usage;

/// Below this, in percent of one core, a second counts as one in which a single core works.
const ONE_CORE: f32 = 150.0;

/// Cargo with nothing built, and the sources already downloaded.
fn cold(args: &[&str]) -> Usage {
    let command = [&[env!("CARGO")], args, &["--locked", "--target-dir", "target"]].concat();
    Usage::of(&command, tempfile::tempdir().unwrap().path(), 0)
}

pub fn library() -> Usage {
    cold(&[
        "build",
        "--no-default-features",
        "--manifest-path",
        &format!("{REPOSITORY}/Cargo.toml"),
    ])
}

pub fn install() -> Usage {
    let root = concat!(env!("CARGO_TARGET_TMPDIR"), "/installed");
    let installing =
        thread::spawn(move || cold(&["install", "--force", "--path", REPOSITORY, "--root", root]));
    let (mut system, mut seconds_on_one_core) = (sysinfo::System::new().unwrap(), 0);
    system.refresh_cpu_usage();
    while !installing.is_finished() {
        thread::sleep(Duration::from_secs(1));
        system.refresh_cpu_usage();
        let busy: f32 = system.cpus().iter().map(sysinfo::Cpu::usage).sum();
        seconds_on_one_core += usize::from(busy < ONE_CORE);
    }
    let mebibytes =
        std::fs::metadata(format!("{root}/bin/cargo-agent-test")).unwrap().len() as f64 / 1048576.0;
    println!(
        "install: one core works for {seconds_on_one_core} s, and the program has {mebibytes:.1} MiB"
    );
    installing.join().unwrap()
}
