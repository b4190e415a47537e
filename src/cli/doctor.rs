//! `doctor`.

use console::style;

use super::exit::{Exit, Outcome};
use super::flags::ProjectFlags;
use crate::base::text::printable;
use crate::commands::doctor::{Checklist, Level};
use crate::commands::{Context, doctor};
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let mut checklist = Checklist::new(print);
    doctor::examine(
        context,
        || args.project.load(),
        &args.project.for_loading(false),
        &mut checklist,
    )
    .await?;
    Ok(match checklist.worst {
        Level::BuildFailed => Exit::BuildFailed,
        Level::Problem => Exit::Setup,
        Level::Unset | Level::Ok | Level::Warning => Exit::Passed,
    })
}

fn print(level: Level, text: &str, fix: Option<&str>) {
    let label = match level {
        Level::Unset => style("-").dim(),
        Level::Ok => style("ok").green(),
        Level::Warning => style("warning").yellow(),
        Level::Problem | Level::BuildFailed => style("PROBLEM").red(),
    };
    let fix = fix.map(|fix| format!("\nfix: {fix}")).unwrap_or_default();
    let text = printable(&format!("{text}{fix}")).replace('\n', &format!("\n{:13}", ""));
    ui::to_stdout(&format!("{:>12} {text}\n", label.bold()));
}
