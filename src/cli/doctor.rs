//! `doctor`.

use console::style;

use super::exit::{Exit, Outcome};
use super::flags::ProjectFlags;
use crate::base::text::{count, one_line, printable};
use crate::commands::doctor::agreement::{self, Agreement, Judged};
use crate::commands::doctor::{Checklist, Level};
use crate::commands::{Context, doctor};
use crate::evidence::figures::Figures;
use crate::report::tables;
use crate::ui;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Only run the judge on these labelled examples, and say how often it agrees
    #[arg(long, value_name = "FILE")]
    judge: Option<PathBuf>,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    if let Some(path) = &args.judge {
        let project = args.project.load()?;
        return Ok(print_agreement(
            &context.unless_interrupted(agreement::measure(&project, path)).await??,
        ));
    }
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

fn print_agreement(it: &Agreement) -> Exit {
    let word = |pass: bool| if pass { "pass" } else { "fail" }.to_owned();
    let differing = it.examples.iter().filter_map(|Judged { id, line, label, opinion }| {
        let (verdict, reason) = match opinion {
            Ok(opinion) if opinion.pass == *label => return None,
            Ok(opinion) => (word(opinion.pass), opinion.reason.clone()),
            Err(why) => ("no verdict".to_owned(), why.to_string()),
        };
        Some([one_line(id, 60), line.to_string(), word(*label), verdict, one_line(&reason, 200)])
    });
    let (differing, color) = (Vec::from_iter(differing), console::colors_enabled());
    if !differing.is_empty() {
        ui::to_stdout(
            &(ui::table::render(["Row", "Line", "Label", "Judge", "Reason"], differing, color)
                + "\n"),
        );
    }
    let share = |some, others| match Figures::of_counts(some, others) {
        figures if some + others > 0 => {
            format!("{}; 95% interval {}", tables::rate(&figures), tables::interval(&figures))
        }
        _ => "unknown, with no such example".to_owned(),
    };
    let [false_passes, false_failures] = [it.count(false, true), it.count(true, false)];
    let agreed = it.count(true, true) + it.count(false, false);
    let unjudged = it.examples.len() - agreed - false_passes - false_failures;
    let lines = [
        (
            "Judge",
            format!("{}, on {}", one_line(&it.model, 200), count(it.examples.len(), "example")),
        ),
        ("Agreement", share(agreed, false_passes + false_failures)),
        (
            "Cohen's kappa",
            it.kappa().map_or("unknown; it takes examples of both labels".to_owned(), |it| {
                format!("{it:.2}")
            }),
        ),
        ("False passes", share(false_passes, it.count(false, false))),
        ("False failures", share(false_failures, it.count(true, true))),
    ];
    let left_out = (unjudged > 0).then(|| {
        ("No verdict", format!("{}, which the figures leave out", count(unjudged, "example")))
    });
    for (name, text) in lines.into_iter().chain(left_out) {
        ui::to_stdout(&format!("{:>14} {text}\n", style(name).bold()));
    }
    if unjudged > 0 { Exit::Inconclusive } else { Exit::Passed }
}
