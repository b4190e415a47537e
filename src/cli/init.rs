//! `init`.

use super::exit::{Exit, Outcome};
use crate::commands::{Failure, init};
use crate::project::cargo::CargoFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Test the tools of this MCP server, and write no harness: a command, or a bin of the workspace with its arguments
    #[arg(long, value_name = "COMMAND")]
    mcp: Option<String>,
    /// Test this agent, and write no harness. It gets the user's message on stdin, or where the command has ${{ objective }}
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["mcp", "library"])]
    agent: Option<String>,
    /// Where the harness's library comes from: a version, a path, or a git URL with an optional #REV [default: where this program came from]
    #[arg(long, value_name = "SOURCE", conflicts_with = "mcp")]
    library: Option<String>,
    /// The package to set up
    #[arg(short, long, value_name = "SPEC")]
    package: Option<String>,
    /// Path to Cargo.toml or agent-test.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<std::path::PathBuf>,
}

pub fn run(args: &Args) -> Outcome {
    let subject = |command: &Option<String>, kind: init::Kind| {
        let words = words_of(command.as_ref()?).filter(|words| !words.is_empty());
        Some(words.map(|words| init::Subject { kind, words }).ok_or_else(|| {
            Failure::BadFlags(format!("{} needs a command, with its quotes closed", kind.flag()))
        }))
    };
    let subject = subject(&args.mcp, init::Kind::Server)
        .or(subject(&args.agent, init::Kind::Agent))
        .transpose()?;
    let flags = CargoFlags {
        package: args.package.iter().cloned().collect(),
        manifest_path: args.manifest_path.clone(),
        ..CargoFlags::default()
    };
    init::init(&flags, subject.as_ref(), args.library.as_deref())?;
    Ok(Exit::Passed)
}

/// As a shell splits it, except that a variable such as `${{ package }}` stays in one piece.
fn words_of(command: &str) -> Option<Vec<String>> {
    let variable = regex::Regex::new(r"\$\{\{.*?\}\}").expect("a fixed pattern");
    // No argument can hold a NUL.
    let joined = variable.replace_all(command, |it: &regex::Captures<'_>| it[0].replace(' ', "\0"));
    Some(shlex::split(&joined)?.iter().map(|word| word.replace('\0', " ")).collect())
}
