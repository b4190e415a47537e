//! `review`.

use std::io;

use anyhow::Context as _;

use super::exit::{Exit, Outcome};
use super::flags::PlaceFlags;
use crate::base::text::{count, one_line};
use crate::case::discover;
use crate::case::snapshot_file::{SnapshotFile, diff};
use crate::commands::Failure;
use crate::report::failure::colored_diff;
use crate::source::Problems;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: PlaceFlags,
}

pub fn run(args: &Args) -> Outcome {
    let (project, mut problems) = (args.place.load()?, Problems::default());
    let files = project
        .packages
        .iter()
        .flat_map(|it| discover::files_below(&discover::suites_dir(it), &mut problems));
    let pending: Vec<_> = files.filter_map(|path| SnapshotFile::of_pending(&path)).collect();
    let (mut accepted, mut rejected) = (0, 0);
    for file in problems.or(&pending)? {
        let read = || {
            io::Result::Ok((
                file.accepted()?.unwrap_or_default(),
                file.pending()?.unwrap_or_default(),
            ))
        };
        let (old, new) = read().context("cannot read a snapshot")?;
        let path = one_line(&project.relative(&file.path), 1000);
        ui::to_stderr(&format!(
            "{path}\n{}",
            colored_diff(&diff(&old, &new), usize::MAX, ui::has_color())
        ));
        match ask()? {
            Some(true) => file.accept(&new).map(|()| accepted += 1),
            Some(false) => file.discard_pending().map(|()| rejected += 1),
            None => Ok(()),
        }
        .context("cannot change a snapshot")?;
    }
    let skipped = pending.len() - accepted - rejected;
    ui::to_stdout(&format!(
        "{} to review: {accepted} accepted, {rejected} rejected, {skipped} skipped\n",
        count(pending.len(), "snapshot")
    ));
    Ok(Exit::Passed)
}

/// `None` leaves the snapshot for later.
fn ask() -> Outcome<Option<bool>> {
    loop {
        ui::to_stderr("[a]ccept, [r]eject or [s]kip? ");
        let Some(Ok(line)) = io::stdin().lines().next() else {
            ui::to_stderr("\n");
            return Err(Failure::setup(
                "stdin has ended, so nobody can answer; a run with --accept takes all new snapshots",
            ));
        };
        match line.trim().to_lowercase().as_str() {
            "a" | "accept" | "y" | "yes" => return Ok(Some(true)),
            "r" | "reject" | "n" | "no" => return Ok(Some(false)),
            "s" | "skip" => return Ok(None),
            _ => {}
        }
    }
}
