//! `audit`: finds the cases that an agent can pass without doing anything.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::context::Context;
use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, WorkspaceFlags, positive};
use crate::base::text::{count, one_line};
use crate::case::Case;
use crate::case::filter::Filter;
use crate::evidence::run::CaseKey;
use crate::evidence::{FORMAT_VERSION, Status};
use crate::report::failure;
use crate::run::{Loaded, Options, Plan};
use crate::subject::agent::StandIn;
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
    workspace: WorkspaceFlags,
}

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    Hollow,
    /// The stand-in never got its turn, so nothing is known.
    CouldNotRun,
    NotAudited,
    Exempt,
    Sound,
}

const STAND_INS: [(StandIn, &str); 2] =
    [(StandIn::Idle, "only says that it is done"), (StandIn::Parrot, "repeats the objective")];

pub async fn run(context: &Context, args: Args) -> Outcome {
    let work = async |loaded: &Loaded| {
        let is_selected = |case: &Case| case.agent.is_some() && args.filter.selects(case);
        let (mut passes, mut obstacles) = (BTreeMap::<CaseKey, Vec<&str>>::new(), BTreeMap::new());
        for (stand_in, conduct) in STAND_INS {
            let options = Options {
                jobs: args.jobs,
                retries: Some(0),
                trials: Some(1),
                fail_fast: Some(false),
                stand_in: Some(stand_in),
                ..Options::default()
            };
            let plan = Plan::new(
                loaded,
                |_, case| is_selected(case) && case.audit_exempt.is_none(),
                options,
            )?;
            let quiet = context.run_quietly(loaded, plan).await?;
            for case in &quiet.stored.run.cases {
                passes
                    .entry(case.key.clone())
                    .or_default()
                    .extend((case.case_status == Status::Passed).then_some(conduct));
                let evidence = quiet
                    .stored
                    .deciding_attempt(case)
                    .map(|(_, it)| it)
                    .filter(|it| it.facts.user_turns() == 0);
                obstacles
                    .extend(evidence.map(|it| (case.key.clone(), failure::headline(&it.facts).0)));
            }
        }
        let mut rows = Vec::new();
        for member in &loaded.members {
            for case in member.cases.iter().filter(|case| is_selected(case)) {
                let key = CaseKey {
                    package: member.launcher.package.name.clone(),
                    suite: case.suite,
                    case_id: case.id.clone(),
                    variant: None,
                };
                let judged: Vec<_> = case
                    .all_assertions()
                    .filter(|it| it.is_judged())
                    .map(|it| it.id.as_str())
                    .collect();
                let (finding, why) = judge(
                    case,
                    &judged,
                    passes.get(&key).map_or(&[], Vec::as_slice),
                    obstacles.get(&key),
                );
                rows.push((finding, key, why, judged));
            }
        }
        rows.sort_by_key(|row| row.0);
        let with = |finding| rows.iter().filter(|row| row.0 == finding).count();
        if args.format.is_json() {
            let cases = rows.iter().map(|(finding, key, why, judged)| {
                json!({"package": key.package, "suite": key.suite, "caseId": key.case_id, "finding": finding, "why": why, "notAudited": judged})
            });
            ui::print_json(
                json!({"formatVersion": FORMAT_VERSION, "hollow": with(Finding::Hollow), "cases": cases.collect::<Value>()}),
            );
        } else {
            let noteworthy = rows.iter().filter(|row| !row.2.is_empty());
            let lines: Vec<_> = noteworthy
                .map(|(finding, key, why, _)| {
                    [name(*finding), key.to_string(), why.clone()].map(|it| one_line(&it, 300))
                })
                .collect();
            if !lines.is_empty() {
                ui::to_stdout(
                    &(ui::table::render(
                        ["Finding", "Case", "Why"],
                        lines,
                        console::colors_enabled(),
                    ) + "\n"),
                );
            }
            let others: String = rows
                .chunk_by(|a, b| a.0 == b.0)
                .map(|same| format!(", {} {}", same.len(), name(same[0].0)))
                .collect();
            ui::to_stdout(&format!("{}{others}\n", count(rows.len(), "agent case")));
        }
        Ok(Exit::of_gate(with(Finding::Hollow) + with(Finding::CouldNotRun) == 0)
            .min(if rows.is_empty() { Exit::NoCases } else { Exit::Passed }))
    };
    context.with_cases(args.workspace.load()?, &args.workspace.for_loading(false), work).await
}

fn name(finding: Finding) -> String {
    crate::base::text::word(&finding).replace('_', " ")
}

fn judge(
    case: &Case,
    judged: &[&str],
    passes: &[&str],
    obstacle: Option<&String>,
) -> (Finding, String) {
    let not_audited = format!("judged assertions are not audited: {}", judged.join(", "));
    match (&case.audit_exempt, &case.skip, obstacle) {
        (Some(reason), ..) => (Finding::Exempt, reason.clone()),
        (_, Some(reason), _) => (Finding::NotAudited, format!("skipped: {reason}")),
        (.., Some(obstacle)) => (Finding::CouldNotRun, obstacle.clone()),
        _ if passes.is_empty() => {
            (Finding::Sound, if judged.is_empty() { String::new() } else { not_audited })
        }
        _ if judged.is_empty() => (
            Finding::Hollow,
            format!("passes with an agent that {}", passes.join(", and with one that ")),
        ),
        _ => (
            Finding::NotAudited,
            format!("only the judge could fail an idle agent, and {not_audited}"),
        ),
    }
}
