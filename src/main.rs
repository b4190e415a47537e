//! `cargo agent-test`, the runner. CONTRIBUTING.md says how the modules fit together.

#[cfg(not(unix))]
compile_error!(
    "the runner needs Unix process groups; on Windows, use WSL. The library builds everywhere, with `default-features = false`"
);

mod base;
mod case;
mod check;
mod cli;
mod commands;
mod conversation;
mod evidence;
mod handle;
mod model;
mod project;
mod protocol;
mod report;
mod run;
mod service;
mod source;
mod subject;
mod sys;
mod trace;
mod ui;
mod variant;
mod workdir;

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    if let Some(displaced) = env::var_os(project::cargo::instrument::WRAPPER_VAR) {
        ui::error(&format!(
            "cannot run rustc: {}",
            project::cargo::instrument::wrap_rustc(displaced, env::args_os().skip(1))
        ));
        return ExitCode::FAILURE;
    }
    match env::args_os().skip(1).collect::<Vec<_>>() {
        args if args.len() == 2 && args[0] == sys::watchdog::ARGUMENT => {
            sys::watchdog::serve(&args[1].to_string_lossy());
            ExitCode::SUCCESS
        }
        args if args.first().is_some_and(|it| it == sys::sandbox::ARGUMENT) => {
            sys::sandbox::launch_inside()
        }
        args => {
            let exit = cli::main(args);
            workdir::leftovers::release();
            exit.into()
        }
    }
}

/// Property tests try the same inputs on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
