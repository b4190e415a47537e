//! The command line: one file to a command.

mod audit;
mod compare;
mod coverage;
mod doctor;
mod exit;
mod experiment;
mod export;
mod flags;
mod help;
mod init;
mod list;
mod new;
mod probe;
mod promote;
mod recordings;
mod report;
mod rescore;
mod review;
mod run;
mod simulate;
mod sweep;
mod trend;
mod watch;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use self::exit::{Exit, Outcome};
use crate::base::program;
use crate::base::text::nearest;
use crate::commands::{Context, Failure};
use crate::evidence::Suite;
use crate::ui;
use crate::ui::ColorChoice;

const EXAMPLES: &str = "Examples:
  cargo agent-test                        Run all suites
  cargo agent-test docx                   Run the cases that have `docx` in their id
  cargo agent-test capability docx        Of those, only the capability cases
  cargo agent-test human-live --record    Run on the real model from .env, and save its replies
  cargo agent-test --replay               Run everything offline, the live cases from recordings
  cargo agent-test coverage --threshold 80
  cargo agent-test report show            Read the last failure's transcript";

/// Tests AI agents and their tools, and leaves evidence of every attempt
#[derive(Parser)]
#[command(name = "cargo-agent-test", bin_name = "cargo agent-test", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// When to use colour
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "WHEN",
        help_heading = "Output"
    )]
    color: ColorChoice,
}

#[derive(Subcommand)]
enum Command {
    /// Run all suites (the default)
    #[command(after_help = EXAMPLES)]
    Run(run::Args),
    /// Run the cases that call tools directly
    #[command(after_help = "Example:\n  cargo agent-test capability --tag docx --fail-fast")]
    Capability(run::Args),
    /// Run the cases that put an agent on a scripted model
    #[command(after_help = "Example:\n  cargo agent-test scenario --seed 7 retry")]
    Scenario(run::Args),
    /// Run the cases that put an agent on a real model
    #[command(
        after_help = "Example:\n  cargo agent-test human-live --trials 10 --model a --model b --max-cost 2"
    )]
    HumanLive(run::Args),
    /// Run the offline suites, and show what they leave untested
    #[command(after_help = "Example:\n  cargo agent-test coverage --threshold 80 --lines")]
    Coverage(coverage::Args),
    /// List the cases
    List(list::CaseArgs),
    /// List the tools, with their risk and schema
    Tools(list::ToolArgs),
    /// Check the set-up and the model endpoint
    Doctor(doctor::Args),
    /// Set up a project for testing
    #[command(after_help = "Example:\n  cargo agent-test init --mcp 'mcp-server-filesystem .'")]
    Init(init::Args),
    /// Write a new case
    #[command(after_help = "Example:\n  cargo agent-test new capability read_file.missing")]
    New(new::Args),
    /// Run cases again when files change
    #[command(after_help = "Example:\n  cargo agent-test watch scenario denied")]
    Watch(watch::Args),
    /// Run one agent case, and show the conversation as it happens
    Simulate(simulate::Args),
    /// Show, export, rescore, merge or clean stored runs, or show their trend
    Report(report::Args),
    /// List the recordings whose case is gone, or remove them
    Recordings(recordings::Args),
    /// Accept or reject the snapshots that have changed
    Review(review::Args),
    /// Turn an attempt, or a trace from production, into an offline case
    Promote(promote::Args),
    /// Show what changed between two runs
    #[command(
        after_help = "Example:\n  cargo agent-test compare base/runs/2026-01-31_09-00-00 tests/report --message-format markdown"
    )]
    Compare(compare::Args),
    /// Find the cases that pass even if the agent does nothing
    Audit(audit::Args),
    /// Call tools with generated arguments, to find crashes and hangs
    Probe(probe::Args),
    /// Run the passing cases under faults, to find bugs that no case is about
    #[command(after_help = "Example:\n  cargo agent-test sweep --fault stream-cut --write denied")]
    Sweep(sweep::Args),
    /// Print the JSON Schema of a case file
    Schema,
    /// Print a shell's completion script for `cargo-agent-test`
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    fn read(args: &[OsString]) -> Result<Self, clap::Error> {
        fn renamed(command: clap::Command) -> clap::Command {
            let examples =
                command.get_after_help().map(|it| program::with_its_name(&it.to_string()));
            examples.into_iter().fold(command, clap::Command::after_help).mut_subcommands(renamed)
        }
        let usage = format!("{} watch [OPTIONS] [SUITE] [FILTER]...", program::name());
        let command = renamed(help::with_groups(Self::command()).bin_name(program::name()))
            .mut_subcommand("watch", |it| it.override_usage(usage));
        clap::FromArgMatches::from_arg_matches(&command.try_get_matches_from(args)?)
    }
}

pub fn main(args: Vec<OsString>) -> Exit {
    let cli = match parse(with_command_first(args)) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { Exit::BadFlags } else { Exit::Passed };
        }
    };
    ui::choose_color(cli.color);
    let runtime = match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return Exit::after(Failure::setup(format!("cannot start: {error}"))),
    };
    let exit = runtime.block_on(dispatch(cli.command)).unwrap_or_else(Exit::after);
    // A question at the terminal may still be waiting for its answer.
    runtime.shutdown_background();
    ui::LOST_STDOUT.get().map_or(exit, |error| {
        ui::error(&format!("cannot write to stdout: {error}"));
        exit.min(Exit::EvidenceLost)
    })
}

async fn dispatch(command: Command) -> Outcome {
    let context = Context::listening;
    match command {
        Command::Run(args) => run::run(&context()?, args, None).await,
        Command::Capability(args) => run::run(&context()?, args, Some(Suite::Capability)).await,
        Command::Scenario(args) => run::run(&context()?, args, Some(Suite::Scenario)).await,
        Command::HumanLive(args) => run::run(&context()?, args, Some(Suite::HumanLive)).await,
        Command::Coverage(args) => coverage::run(&context()?, args).await,
        Command::List(args) => list::cases(&context()?, args).await,
        Command::Tools(args) => list::tools(&context()?, args).await,
        Command::Doctor(args) => doctor::run(&context()?, args).await,
        Command::New(args) => new::run(&context()?, args).await,
        Command::Watch(args) => watch::run(&context()?, args).await,
        Command::Simulate(args) => simulate::run(&context()?, args).await,
        Command::Audit(args) => audit::run(&context()?, args).await,
        Command::Probe(args) => probe::run(&context()?, args).await,
        Command::Sweep(args) => sweep::run(&context()?, args).await,
        Command::Recordings(args) => recordings::run(&context()?, args).await,
        Command::Init(args) => init::run(&args),
        Command::Report(args) => report::run(args).await,
        Command::Review(args) => review::run(&args),
        Command::Promote(args) => promote::run(&Context::listening()?, args).await,
        Command::Compare(args) => compare::run(&args),
        Command::Schema => {
            ui::to_stdout_as_is(&format!("{:#}\n", crate::case::schema::schema()));
            Ok(Exit::Passed)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Cli::command(),
                program::name().replace(' ', "-"),
                &mut script,
            );
            ui::to_stdout_as_is(&String::from_utf8_lossy(&script));
            Ok(Exit::Passed)
        }
    }
}

/// A first word that is no command is a filter of `run`.
fn parse(mut args: Vec<OsString>) -> Result<Cli, clap::Error> {
    let unknown = match Cli::read(&args) {
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand => error,
        parsed => return parsed,
    };
    let (commands, word) = (Cli::command(), args[1].to_string_lossy().into_owned());
    let names = || commands.get_subcommands().map(clap::Command::get_name).chain(["help"]);
    if names().any(|name| name == word) {
        return Err(unknown);
    }
    let resembled = nearest(&word, names()).map(str::to_owned);
    args.insert(1, "run".into());
    match Cli::read(&args) {
        Ok(Cli { command: Command::Run(mut run), color }) => {
            run.resembled_command = resembled;
            Ok(Cli { command: Command::Run(run), color })
        }
        Err(_) if resembled.is_some() => Err(unknown),
        parsed => parsed,
    }
}

/// Flags may come before the command, and with no command `run` is meant.
fn with_command_first(mut args: Vec<OsString>) -> Vec<OsString> {
    if args.first().is_some_and(|first| first == "agent-test") {
        args.remove(0);
    }
    let is_about_the_program =
        |first: &OsString| ["-h", "--help", "-V", "--version"].iter().any(|flag| first == flag);
    if args.first().is_none_or(|first| {
        first.to_string_lossy().starts_with('-') && !is_about_the_program(first)
    }) {
        let cli = Cli::command();
        let flags = cli
            .get_arguments()
            .chain(cli.find_subcommand("run").into_iter().flat_map(clap::Command::get_arguments));
        let names = |flag: &clap::Arg| {
            [
                flag.get_long().map(|name| format!("--{name}")),
                flag.get_short().map(|name| format!("-{name}")),
            ]
        };
        let take_a_value: Vec<_> = flags
            .filter(|flag| flag.get_action().takes_values())
            .flat_map(names)
            .flatten()
            .collect();
        let mut index = 0;
        while let Some(flag) = args
            .get(index)
            .and_then(|arg| arg.to_str())
            .filter(|arg| arg.starts_with('-') && *arg != "--")
        {
            index += 1 + usize::from(take_a_value.iter().any(|name| name == flag));
        }
        let is_command = args.get(index).is_some_and(|word| cli.find_subcommand(word).is_some());
        let command = if is_command { args.remove(index) } else { "run".into() };
        args.insert(0, command);
    }
    args.insert(0, "cargo agent-test".into());
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_is_found_among_the_flags() {
        Cli::command().debug_assert();
        for (typed, meant) in [
            ("agent-test", "run"),
            ("agent-test -j 2 docx", "run -j 2 docx"),
            ("--color never -p list list", "list --color never -p list"),
            ("capabilty", "capabilty"),
            ("--help", "--help"),
        ] {
            let args = with_command_first(typed.split(' ').map(OsString::from).collect());
            assert_eq!(args[1..].join(" ".as_ref()), meant);
        }
    }
}
