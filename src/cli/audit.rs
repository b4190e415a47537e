//! `audit`.

use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, ProjectFlags, positive};
use crate::base::text::{count, one_line};
use crate::case::filter::Filter;
use crate::commands::Context;
use crate::commands::audit::{Audited, Finding, audit};
use crate::evidence::FORMAT_VERSION;
use crate::run::Loaded;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// Attempts to run at once
    #[arg(short, long, value_name = "N", value_parser = positive)]
    jobs: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let work = async |loaded: &Loaded| audit(context, loaded, &args.filter, args.jobs).await;
    let rows =
        context.with_cases(args.project.load()?, &args.project.for_loading(false), work).await?;
    if args.format.is_json() {
        print_json(&rows)
    } else {
        print_table(&rows)
    }
    let is_sound = rows.iter().all(|row| row.finding > Finding::CouldNotRun);
    Ok(if rows.is_empty() { Exit::NoCases } else { Exit::passed_if(is_sound) })
}

fn print_json(rows: &[Audited]) {
    let hollow = rows.iter().filter(|row| row.finding == Finding::Hollow).count();
    let cases = rows.iter().map(|Audited { key, finding, why, judged }| {
        json!({"package": key.package, "suite": key.suite, "caseId": key.case_id, "finding": finding, "why": why, "notAudited": judged})
    });
    ui::print_json(
        json!({"formatVersion": FORMAT_VERSION, "hollow": hollow, "cases": cases.collect::<Value>()}),
    );
}

fn print_table(rows: &[Audited]) {
    let cells = |row: &Audited| {
        [name(row.finding), row.key.to_string(), row.why.clone()].map(|it| one_line(&it, 300))
    };
    let lines: Vec<_> = rows.iter().filter(|row| !row.why.is_empty()).map(cells).collect();
    if !lines.is_empty() {
        ui::to_stdout(
            &(ui::table::render(["Finding", "Case", "Why"], lines, console::colors_enabled())
                + "\n"),
        );
    }
    let counts: String = rows
        .chunk_by(|a, b| a.finding == b.finding)
        .map(|same| format!(", {} {}", same.len(), name(same[0].finding)))
        .collect();
    ui::to_stdout(&format!("{}{counts}\n", count(rows.len(), "agent case")));
}

fn name(finding: Finding) -> String {
    crate::base::text::word(&finding).replace('_', " ")
}
