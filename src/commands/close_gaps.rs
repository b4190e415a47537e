//! `coverage --write`: tries calls made from each tool's schema, and writes a case for each that closes a gap.

use std::sync::Arc;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::Outcome;
use super::experiment::{Runner, attempts_of};
use super::first_cases::{self, FILE};
use crate::base::json_schema;
use crate::base::text::{count, plain};
use crate::case::catalog::ToolInfo;
use crate::case::discover;
use crate::case::written::{self, Saved};
use crate::evidence::{Suite, code};
use crate::protocol::Risk;
use crate::report::coverage::Coverage;
use crate::report::writer::Reports;
use crate::run::Member;
use crate::source::SourceFile;
use crate::ui;
use crate::variant::faults::{is_named_like_a_path, plain_arguments};
use crate::variant::twin;

/// Of one tool.
const MOST_CALLS: usize = 40;

/// Each with the end of its case's id, and the case's keys.
fn candidates(tool: &ToolInfo) -> Vec<(String, Value)> {
    let schema = &tool.described.parameters;
    let usual = plain_arguments(schema, FILE, "ls");
    let mut calls = vec![("plain".to_owned(), usual.clone())];
    for (name, form) in json_schema::properties(schema) {
        let listed = json_schema::listed_values(&json_schema::forms(form, schema))
            .into_iter()
            .map(|it| (plain(it).into_owned(), it.clone()))
            .collect::<Vec<_>>();
        let example = plain_arguments(
            &json!({"properties": {name: form}, "required": [name], "$defs": schema["$defs"]}),
            FILE,
            "ls",
        )[name]
            .take();
        let refused = [("missing", "missing.txt"), ("outside", "../outside.txt")]
            .map(|(how, path)| (how.to_owned(), path.into()));
        let odd = refused
            .into_iter()
            .filter(|_| is_named_like_a_path(name))
            .chain(example.is_string().then(|| ("empty".to_owned(), "".into())));
        for (how, value) in
            [("given".to_owned(), example.clone())].into_iter().chain(listed).chain(odd)
        {
            let mut args = usual.clone();
            args[name] = value;
            calls.extend((args != usual).then(|| (format!("{name}-{how}"), args)));
        }
    }
    let step = |args: &Value| json!([{"call": tool.name, "args": args}]);
    let denied = (tool.risk > Risk::Low)
        .then(|| ("denied".to_owned(), json!({"approval": "deny-all", "steps": step(&usual)})));
    calls
        .iter()
        .take(MOST_CALLS)
        .map(|(how, args)| (how.clone(), json!({"steps": step(args)})))
        .chain(denied)
        .collect()
}

/// `coverage` is that of the package's own cases.
pub async fn write(runner: &Runner<'_>, mut coverage: Coverage) -> Outcome<()> {
    runner.require_the_sandbox()?;
    let mut written = Vec::new();
    for member in &runner.loaded.members {
        for tool in &member.catalog.tools {
            let gaps_of =
                |coverage: &Coverage| coverage.gaps_of(&member.launcher.package.name, &tool.name);
            if gaps_of(&coverage).is_empty() {
                continue;
            } else if !first_cases::is_safe(member, Some(tool)) {
                ui::status(
                    "Leaving",
                    &format!(
                        "`{}`, which may do harm, and which no sandbox keeps from the network and your files",
                        tool.name
                    ),
                );
                continue;
            }
            let candidates = candidates(tool);
            let read = |(how, keys): &(String, Value)| {
                first_cases::read(
                    member,
                    Suite::Capability,
                    &format!("{}.{how}", tool.name),
                    keys.clone(),
                )
            };
            let trials = candidates.iter().map(|(how, keys)| {
                Ok((member, read(&(how.clone(), first_cases::tolerant(keys.clone())))?))
            });
            let trials = trials.collect::<Outcome<Vec<_>>>()?;
            let (plan, keys) = runner.plan([trials.clone(), trials].concat())?;
            let stored = &runner.context.run_quietly(runner.loaded, plan).await?.stored;
            let outputs: Vec<_> = attempts_of(stored, &keys)
                .map(|it| {
                    it.map(|(_, it)| {
                        twin::portable(json!(it.facts.ending().map(|it| &it.value)), &it.facts)
                    })
                })
                .collect();
            let (first, second) = outputs.split_at(candidates.len());
            for (index, ((how, mut case), key)) in candidates.into_iter().zip(&keys).enumerate() {
                if first[index] != second[index] {
                    if index == 0 {
                        ui::status(
                            "Leaving",
                            &format!(
                                "`{}`, whose result differs from run to run, so that no snapshot would hold",
                                tool.name
                            ),
                        );
                    }
                    continue;
                }
                let Some(result) = stored.run.cases.iter().find(|it| it.key == *key) else {
                    continue;
                };
                let (Some((_, evidence)), before) =
                    (stored.deciding_attempt(result), gaps_of(&coverage))
                else {
                    continue;
                };
                coverage.add(result, &evidence);
                let ending = &evidence.finish.execution_result_code;
                if gaps_of(&coverage) != before {
                    let expected = (ending != code::OK)
                        .then(|| json!({"type": "result_code", "value": ending}));
                    case["steps"][0]["assertions"] = expected
                        .into_iter()
                        .chain([json!({"type": "snapshot", "value": "output"})])
                        .collect();
                    let mut case = read(&(how, case))?;
                    if let Some(file) = save(member, &case)? {
                        // Its snapshot goes beside its file.
                        case.place = SourceFile::new(file, "").place(0..0);
                        written.push((member, case));
                    }
                }
            }
        }
    }
    if written.is_empty() {
        ui::status("Unchanged", "no call that the runner can make up closes a gap");
        return Ok(());
    }
    // They fail, and so leave their snapshots for review.
    let (cases, (mut plan, _)) = (count(written.len(), "case"), runner.plan(written)?);
    plan.origin.is_experiment = true;
    runner.context.run_unseen(runner.loaded, plan, Arc::new(Reports::default())).await?;
    ui::status(
        "Next",
        &format!(
            "`{} review` shows what happened in the {cases}; none passes until you accept that",
            crate::base::program::name()
        ),
    );
    Ok(())
}

/// The file's path, if it now has this case.
fn save(member: &Member, case: &crate::case::Case) -> Outcome<Option<String>> {
    let (launcher, folder) = (
        &member.launcher,
        discover::suites_dir(&member.launcher.package).join(case.suite.as_str()),
    );
    if member.cases.iter().any(|it| it.suite == case.suite && it.id == case.id) {
        return Ok(None);
    }
    let Saved::At(path) = written::save(case, &folder).context("cannot write a case")? else {
        return Ok(None);
    };
    ui::status("Created", &launcher.project.relative(&path));
    Ok(Some(launcher.project.relative(&path)))
}
