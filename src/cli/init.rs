//! `init`.

use super::exit::{Exit, Outcome};
use crate::commands::{Failure, init};
use crate::project::cargo::{CargoFlags, Workspace};

#[derive(clap::Args)]
pub struct Args {
    /// Test the tools of this MCP server, and write no harness: a command, or a bin of the workspace with its arguments
    #[arg(long, value_name = "COMMAND")]
    mcp: Option<String>,
    /// Where the harness's library comes from: a version, a path, or a git URL with an optional #REV [default: where this program came from]
    #[arg(long, value_name = "SOURCE", conflicts_with = "mcp")]
    library: Option<String>,
    /// The package to set up
    #[arg(short, long, value_name = "SPEC")]
    package: Option<String>,
    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<std::path::PathBuf>,
}

pub fn run(args: &Args) -> Outcome {
    let server = args.mcp.as_ref().map(|command| {
        words_of(command).filter(|words| !words.is_empty()).ok_or_else(|| {
            Failure::BadFlags("--mcp needs a command, with its quotes closed".to_owned())
        })
    });
    let server = server.transpose()?;
    let flags = CargoFlags {
        package: args.package.iter().cloned().collect(),
        manifest_path: args.manifest_path.clone(),
        ..CargoFlags::default()
    };
    let workspace = Workspace::read(&flags)?;
    init::init(&workspace, server.as_deref(), args.library.as_deref())?;
    Ok(Exit::Passed)
}

/// As a shell splits it, except that a variable such as `${{ package }}` stays in one piece.
fn words_of(command: &str) -> Option<Vec<String>> {
    let variable = regex::Regex::new(r"\$\{\{.*?\}\}").expect("a fixed pattern");
    // No argument can hold a NUL.
    let joined = variable.replace_all(command, |it: &regex::Captures<'_>| it[0].replace(' ', "\0"));
    Some(shlex::split(&joined)?.iter().map(|word| word.replace('\0', " ")).collect())
}
