//! The flags and the output that `sweep`, `probe` and `audit` share.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use console::{Color, style};
use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, ProjectFlags, positive, rerun_flags};
use crate::base::json::items;
use crate::base::program;
use crate::base::text::{count, one_line, printable};
use crate::commands::experiment::{Concluded, Finding, Gap, Runner, Standing};
use crate::commands::{Failure, tell_github};
use crate::evidence::FORMAT_VERSION;
use crate::evidence::observer::ReportWriter;
use crate::evidence::run_folder::{JUNIT_FILE, PAGE_FILE};
use crate::evidence::sweep::Swept;
use crate::report::failure::field;
use crate::report::writer::Reports;
use crate::run::Options;
use crate::source::{Problem, SourceFile};
use crate::ui;

#[derive(clap::Args)]
pub struct ExperimentFlags {
    /// Save each finding as a case, which fails until the bug is fixed
    #[arg(long)]
    write: bool,
    /// Fail only on findings that are not in this JSON output of an earlier run of the command
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Attempts to run at once
    #[arg(short, long, value_name = "N", value_parser = positive)]
    pub jobs: Option<usize>,
    #[command(flatten)]
    format: FormatFlag,
}

/// What a command adds to the output that all three share.
pub struct Particulars<'a> {
    /// Such as "3 cases swept".
    pub summary: String,
    /// Fields of the JSON output.
    pub fields: Value,
    /// Further fields of a finding.
    pub of_finding: &'a dyn Fn(&Finding<'_>) -> Value,
    /// The words after the command's name that find it again: flags, and then the one that selects it.
    pub again: &'a dyn Fn(&Finding<'_>) -> (Vec<String>, String),
    pub project: &'a ProjectFlags,
}

fn merge(mut table: Value, more: &Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten() {
        table[key] = value.clone();
    }
    table
}

impl ExperimentFlags {
    /// The ids of the baseline's findings.
    pub fn known(&self) -> Result<HashSet<String>, Problem> {
        self.baseline.as_deref().map_or(Ok(HashSet::new()), read_baseline)
    }

    pub fn report(
        &self,
        runner: &Runner<'_>,
        mut concluded: Concluded<'_>,
        own: &Particulars<'_>,
    ) -> Outcome {
        let (name, project) = (concluded.experiment.name, &runner.loaded.project);
        let mut rows = Vec::new();
        for finding in &concluded.findings {
            let mut row = merge(describe(finding), &(own.of_finding)(finding));
            row["command"] = command_for(name, finding, runner, own).into();
            let is_written = self.write
                && finding.symptom.is_certain
                && matches!(finding.standing, Standing::New | Standing::Known);
            row["written"] = json!(if is_written { finding.save()? } else { None });
            ui::REDACTOR.value(&mut row);
            rows.push(row);
        }
        let not_tried: Vec<_> = concluded.experiment.gaps.iter().map(describe_gap).collect();
        let (cases, attempts) = (concluded.experiment.bases.len(), concluded.attempts);
        let listed = |standing: &str| {
            rows.iter().filter(|it| it["standing"] == standing).cloned().collect::<Value>()
        };
        let in_run = |file| project.relative(&concluded.stored.folder.join(file));
        let document = json!({
            "formatVersion": FORMAT_VERSION, "cases": cases, "attempts": attempts, "seed": runner.options.seed,
            "findings": listed("new"), "undecided": listed("undecided"), "advice": listed("advice"), "known": listed("known"), "waived": listed("waived"),
            "notTried": not_tried, "junit": in_run(JUNIT_FILE), "page": in_run(PAGE_FILE),
        });
        // Only now is it known how each finding stands, so the run's files are written once more.
        let by = Some(name.to_owned()).filter(|it| it != "sweep");
        concluded.stored.run.swept = Some(Swept { by, cases, attempts, findings: rows, not_tried });
        concluded
            .stored
            .write(|stored| Reports::default().write_run(stored))
            .map_err(Failure::Evidence)?;

        let has = |standing: Standing| concluded.findings.iter().any(|it| it.standing == standing);
        let exit = if concluded.stored.run.interrupted {
            Exit::Interrupted
        } else if has(Standing::New) {
            Exit::Failed
        } else if has(Standing::Undecided)
            || concluded.experiment.gaps.iter().any(|it| it.is_undecided)
        {
            Exit::Inconclusive
        } else if attempts == 0 {
            Exit::NoCases
        } else {
            Exit::Passed
        };
        if self.format.is_json() {
            ui::print_json(merge(document, &own.fields));
        } else {
            show(&document);
            show_summary(&document, &own.summary, exit);
        }
        tell_github(&concluded.stored, &project.root);
        Ok(exit)
    }
}

fn read_baseline(path: &Path) -> Result<HashSet<String>, Problem> {
    let help = "`sweep`, `probe` and `audit` print one with --message-format json";
    let file = SourceFile::read(path, Path::new("")).map_err(|problem| problem.help(help))?;
    let document: Value = serde_json::from_str(&file.text).unwrap_or_default();
    let findings =
        ["findings", "known", "undecided", "advice"].iter().flat_map(|key| items(&document[key]));
    let ids: Option<_> = findings.map(|it| it["id"].as_str().map(str::to_owned)).collect();
    ids.filter(|_| document["findings"].is_array()).ok_or_else(|| {
Problem::new(format!("{} is not the JSON output of a sweep, a probe or an audit, with an id for each finding", path.display())).help(help)
})
}

fn command_for(
    name: &str,
    finding: &Finding<'_>,
    runner: &Runner<'_>,
    own: &Particulars<'_>,
) -> String {
    let (own_flags, selector) = (own.again)(finding);
    let mut words = Vec::from_iter(program::name().split(' ').chain([name]).map(str::to_owned));
    if runner.loaded.project.has_several_packages() {
        words.extend(["-p".to_owned(), finding.tried.base.member.launcher.package.name.clone()]);
    }
    // The other options are the engine's own.
    let Options { timeout, seed, .. } = runner.options;
    words.extend(rerun_flags(own.project, &Options { timeout, seed, ..Options::default() }));
    words.extend(own_flags);
    if selector.starts_with('-') {
        words.push("--".to_owned());
    }
    shlex::try_join(words.iter().chain([&selector]).map(String::as_str)).unwrap_or_default()
}

fn describe(finding: &Finding<'_>) -> Value {
    let Finding { tried, symptom, .. } = finding;
    let (standing, reason) = match &finding.standing {
        Standing::New => ("new", None),
        Standing::Undecided if symptom.is_certain => {
            ("undecided", Some("it did not happen again in a second attempt"))
        }
        Standing::Undecided => ("undecided", None),
        Standing::Advice => ("advice", None),
        Standing::Known => ("known", None),
        Standing::Waived(reason) => ("waived", Some(reason.as_str())),
    };
    json!({
        "case": tried.base.member.key_of(&tried.base.case).name(), "fault": tried.variant.fault, "rule": symptom.rule.map(|it| it.name), "id": finding.id,
        "package": tried.base.member.launcher.package.name, "suite": tried.base.suite, "at": tried.variant.at,
        "expected": symptom.rule.map(|it| it.statement), "message": symptom.what, "reason": reason,
        "site": symptom.site.as_ref().map(|it| format!("{}:{}", it.file, it.line)),
        "occurrences": finding.occurrences, "cases": finding.cases, "faults": finding.faults, "evidence": finding.evidence,
        "standing": standing, "caseId": finding.case.id,
    })
}

fn describe_gap(gap: &Gap<'_>) -> Value {
    json!({"case": (!gap.is_of_all_cases).then_some(&gap.case.id), "package": gap.member.launcher.package.name, "suite": gap.suite, "faults": gap.faults, "reason": gap.reason})
}

fn show(document: &Value) {
    let color = console::colors_enabled();
    let text_of = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let names = |list: &Value| items(list).iter().map(text_of).collect::<Vec<_>>().join(", ");
    let mut text = String::new();
    for (key, label) in [
        ("findings", style("FINDING").red().bold()),
        ("undecided", style("UNDECIDED").yellow().bold()),
        ("advice", style("ADVICE").cyan().bold()),
    ] {
        for row in items(&document[key]) {
            let line = |key: &str| one_line(&text_of(&row[key]), 600);
            text += &format!(
                "{label} {}{}\n",
                line("id"),
                row["expected"].as_str().map(|it| format!(": {it}")).unwrap_or_default()
            );
            text += &field("case", &format!("{} {}", line("suite"), line("case")), color);
            text += &field(
                "fault",
                &if row["fault"] == "none" {
                    line("fault")
                } else {
                    format!("{}, at {}", line("fault"), line("at"))
                },
                color,
            );
            text += &field(
                "happened",
                &printable(&crate::base::text::clip(&text_of(&row["message"]), 1500))
                    .replace('\n', "\n            "),
                color,
            );
            if let Some(times @ 2..) = row["occurrences"].as_u64() {
                text += &field(
                    "seen",
                    &format!(
                        "{times} times in {}, with {}",
                        count(items(&row["cases"]).len(), "case"),
                        names(&row["faults"])
                    ),
                    color,
                );
            }
            for (label, key) in [
                ("in", "site"),
                ("note", "reason"),
                ("evidence", "evidence"),
                ("saved as", "written"),
                ("again", "command"),
            ] {
                if row[key].is_string() {
                    text += &field(label, &line(key), color);
                }
            }
            text.push('\n');
        }
    }
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for gap in items(&document["notTried"]) {
        by_reason
            .entry((names(&gap["faults"]), text_of(&gap["reason"])))
            .or_default()
            .push(text_of(&gap["case"]));
    }
    for ((faults, reason), cases) in by_reason {
        let cases = if cases.len() > 3 { count(cases.len(), "case") } else { cases.join(", ") };
        let what = if faults.is_empty() || cases.is_empty() {
            faults + &cases
        } else {
            format!("{faults} in {cases}")
        };
        text += &format!(
            "{} {}\n",
            style("NOT TRIED").yellow().bold(),
            one_line(&format!("{what}: {reason}"), 2000)
        );
    }
    ui::to_stdout(&text);
}

fn show_summary(document: &Value, opening: &str, exit: Exit) {
    let attempts = count(document["attempts"].as_u64().unwrap_or(0) as usize, "attempt");
    let mut summary = format!(
        "{opening} with {attempts}: {}",
        count(items(&document["findings"]).len(), "finding")
    );
    for key in ["undecided", "advice", "known", "waived"] {
        if let length @ 1.. = items(&document[key]).len() {
            summary += &format!(", {length} {key}");
        }
    }
    if exit == Exit::Interrupted {
        summary += "; interrupted, so the rest was not tried";
    }
    let hue = match exit {
        Exit::Passed => Color::Green,
        Exit::Failed => Color::Red,
        _ => Color::Yellow,
    };
    let page = one_line(document["page"].as_str().unwrap_or_default(), 1000);
    ui::to_stderr(
        &(ui::status_line("Summary", hue, &summary)
            + &ui::status_line("Report", Color::Cyan, &page)),
    );
}
