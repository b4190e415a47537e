//! `agent-test`, for `cargo install`: starts the runner beside it under this name, which spares a second build.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let own_path = std::env::current_exe().and_then(std::fs::canonicalize).unwrap_or_default();
    let runner = own_path.with_file_name("cargo-agent-test");
    let error = Command::new(&runner).arg0("agent-test").args(std::env::args_os().skip(1)).exec();
    eprintln!("error: cannot start {}: {error}", runner.display());
    ExitCode::FAILURE
}
