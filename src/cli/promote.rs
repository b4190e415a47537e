//! `promote`.

use std::path::PathBuf;

use super::exit::{Exit, Outcome};
use super::flags::PlaceFlags;
use crate::commands::promote::promote;

#[derive(clap::Args)]
pub struct Args {
    /// An attempt's folder, or a case's id for its newest attempt
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write the tool calls and their results as a capability case
    #[arg(long)]
    capability: bool,
    /// The new case's id [default: the attempt's, with `.promoted`]
    #[arg(long, value_name = "ID")]
    name: Option<String>,
    #[command(flatten)]
    place: PlaceFlags,
}

pub fn run(args: &Args) -> Outcome {
    promote(&args.place.load()?, &args.folder, args.capability, args.name.as_deref())?;
    Ok(Exit::Passed)
}
