//! `sweep`.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use console::{Color, style};
use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::flags::{
    FormatFlag, NoTests, ProjectFlags, SliceFlags, partition, positive, rerun_flags,
};
use crate::base::json::items;
use crate::base::text::{count, one_line, printable};
use crate::case::filter::Filter;
use crate::commands::sweep::{Finding, Gap, Request, Standing, Sweep, save, sweep};
use crate::commands::{Context, Failure, tell_github};
use crate::evidence::FORMAT_VERSION;
use crate::evidence::observer::ReportWriter;
use crate::evidence::run_folder::{JUNIT_FILE, PAGE_FILE};
use crate::evidence::sweep::{FaultKind, Rule, Swept};
use crate::report::failure::field;
use crate::report::writer::Reports;
use crate::run::{Loaded, Options};
use crate::source::{Problem, SourceFile, parse_timeout};
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// Try only this fault; may be given several times
    #[arg(long, value_name = "NAME", value_parser = fault_names(), hide_possible_values = true)]
    fault: Vec<FaultKind>,
    /// Save each finding as a case, which fails until the bug is fixed
    #[arg(long)]
    write: bool,
    /// Fail only on findings that are not in this JSON output of an earlier sweep
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Seeds the choice of statuses and arguments
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// How long an attempt may take before it counts as a hang [default: the case's timeout]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Attempts to run at once
    #[arg(short, long, value_name = "N", value_parser = positive)]
    jobs: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    /// Only shard M of N
    #[arg(long, value_name = "hash:M/N", value_parser = partition)]
    partition: Option<(u64, u64)>,
    /// What it means if no case is swept [default: fail]
    #[arg(long, value_enum, value_name = "ACTION", num_args = 0..=1, default_missing_value = "pass")]
    no_tests: Option<NoTests>,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

fn fault_names() -> impl TypedValueParser<Value = FaultKind> {
    PossibleValuesParser::new(FaultKind::all().map(FaultKind::as_str))
        .try_map(|name| serde_json::from_value(name.into()))
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let known = args.baseline.as_deref().map(read_baseline).transpose()?.unwrap_or_default();
    let mut project = args.project.load()?;
    // A reused server runs in the package, where no fault may lead.
    project.start_servers_per_attempt();
    let options = Options {
        jobs: args.jobs,
        timeout: args.timeout,
        seed: args.seed,
        partition: args.partition,
        ..Options::default()
    };
    let work = async |loaded: &Loaded| {
        let request = Request {
            filter: &args.filter,
            faults: &args.fault,
            known: &known,
            options: options.clone(),
        };
        sweep(context, loaded, request, |sweep| report(sweep, loaded, &args, &options)).await
    };
    context.with_cases(project, &args.project.for_loading(false), work).await
}

fn read_baseline(path: &Path) -> Result<HashSet<String>, Problem> {
    let help = "`cargo agent-test sweep --message-format json` prints one";
    let file = SourceFile::read(path, Path::new("")).map_err(|problem| problem.help(help))?;
    let document =
        serde_json::from_str::<Value>(&file.text).ok().filter(|it| it["findings"].is_array());
    let document = document.ok_or_else(|| {
        Problem::new(format!("{} is not the JSON output of a sweep", path.display())).help(help)
    })?;
    let findings = ["findings", "known", "undecided"].iter().flat_map(|key| items(&document[key]));
    Ok(findings.filter_map(|it| it["id"].as_str().map(str::to_owned)).collect())
}

fn report(sweep: &Sweep<'_>, loaded: &Loaded, args: &Args, options: &Options) -> Outcome {
    let mut rows = Vec::new();
    for finding in &sweep.findings {
        let is_written = args.write
            && matches!(finding.standing, Standing::New | Standing::Known)
            && finding.breach.is_certain;
        let mut row = describe(finding, &command_for(finding, loaded, args, options));
        row["written"] = json!(is_written.then(|| save(finding)).transpose()?);
        rows.push((&finding.standing, row));
    }
    keep_in_run(sweep, rows.iter().map(|(_, row)| row)).map_err(Failure::Evidence)?;
    let listed = |is_wanted: fn(&Standing) -> bool| {
        rows.iter().filter(|(it, _)| is_wanted(it)).map(|(_, row)| row.clone()).collect::<Value>()
    };
    let in_run = |file| loaded.project.relative(&sweep.stored.folder.join(file));
    let document = json!({
        "formatVersion": FORMAT_VERSION, "cases": sweep.cases, "attempts": sweep.attempts, "seed": args.seed,
        "findings": listed(|it| *it == Standing::New),
        "undecided": listed(|it| *it == Standing::Undecided),
        "known": listed(|it| *it == Standing::Known),
        "waived": listed(|it| matches!(it, Standing::Waived(_))),
        "notTried": sweep.gaps.iter().map(describe_gap).collect::<Value>(),
        "junit": in_run(JUNIT_FILE), "page": in_run(PAGE_FILE),
    });
    let has = |standing: Standing| sweep.findings.iter().any(|it| it.standing == standing);
    let exit = match () {
        () if has(Standing::New) => Exit::Failed,
        () if has(Standing::Undecided) || sweep.gaps.iter().any(|it| it.is_undecided) => {
            Exit::Inconclusive
        }
        () if sweep.attempts == 0 => Exit::NoCases,
        () => Exit::Passed,
    };
    if args.format.is_json() {
        ui::print_json(document)
    } else {
        show(&document, exit)
    }
    tell_github(&sweep.stored, &loaded.project.root);
    let why_none = if sweep.cases > 0 {
        "the fault applies to no selected case"
    } else {
        "none is selected that can be swept"
    };
    Ok(SliceFlags { no_tests: args.no_tests, ..SliceFlags::default() }
        .settle(exit, || why_none.to_owned()))
}

/// Only now is it known how each finding stands, so the run's files are written once more.
fn keep_in_run<'a>(sweep: &Sweep<'_>, rows: impl Iterator<Item = &'a Value>) -> io::Result<()> {
    let kept = |(finding, row): (&Finding<'_>, &Value)| {
        let mut row = row.clone();
        row["caseId"] = finding.case_id().into();
        row["standing"] = json!(match finding.standing {
            Standing::New => "new",
            Standing::Undecided => "undecided",
            Standing::Known => "known",
            Standing::Waived(_) => "waived",
        });
        ui::REDACTOR.value(&mut row);
        row
    };
    let mut stored = sweep.stored.clone();
    stored.run.swept = Some(Swept {
        cases: sweep.cases,
        attempts: sweep.attempts,
        findings: sweep.findings.iter().zip(rows).map(kept).collect(),
        not_tried: sweep.gaps.iter().map(describe_gap).collect(),
    });
    stored.write(|stored| Reports::default().write_run(stored))
}

fn command_for(finding: &Finding<'_>, loaded: &Loaded, args: &Args, options: &Options) -> String {
    let (base, flags) = (finding.trial.base, rerun_flags(&args.project, options));
    let mut words =
        vec!["cargo", "agent-test", "sweep", "--fault", finding.trial.variant.fault.as_str()];
    if loaded.project.has_several_packages() {
        words.extend(["-p", &base.member.launcher.package.name]);
    }
    words.extend(
        flags
            .iter()
            .map(String::as_str)
            .chain(["--exact"])
            .chain(base.case.id.starts_with('-').then_some("--")),
    );
    shlex::try_join(words.into_iter().chain([base.case.id.as_str()])).unwrap_or_default()
}

fn describe(finding: &Finding<'_>, command: &str) -> Value {
    let (base, variant, breach) = (finding.trial.base, &finding.trial.variant, finding.breach);
    let reason = match &finding.standing {
        Standing::Waived(reason) => Some(reason.as_str()),
        Standing::Undecided if breach.is_certain => {
            Some("it did not happen again in a second attempt")
        }
        _ => None,
    };
    json!({
        "case": base.case.id, "fault": variant.fault, "rule": breach.rule, "id": finding.id,
        "package": base.member.launcher.package.name, "suite": base.case.suite, "at": variant.at,
        "expected": breach.rule.map(Rule::statement), "message": breach.what, "reason": reason, "command": command,
        "occurrences": finding.occurrences, "cases": finding.cases, "faults": finding.faults, "evidence": finding.evidence,
    })
}

fn describe_gap(gap: &Gap<'_>) -> Value {
    json!({"case": gap.case.id, "package": gap.member.launcher.package.name, "suite": gap.case.suite, "faults": gap.faults, "reason": gap.reason})
}

fn show(document: &Value, exit: Exit) {
    let color = console::colors_enabled();
    let text_of = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let names = |list: &Value| items(list).iter().map(text_of).collect::<Vec<_>>().join(", ");
    let mut text = String::new();
    for (key, label) in [
        ("findings", style("FINDING").red().bold()),
        ("undecided", style("UNDECIDED").yellow().bold()),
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
                ("note", "reason"),
                ("evidence", "evidence"),
                ("saved as", "written"),
                ("again", "command"),
            ] {
                text.extend(row[key].is_string().then(|| field(label, &line(key), color)));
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
        let what = if faults.is_empty() { cases } else { format!("{faults} in {cases}") };
        text += &format!(
            "{} {}\n",
            style("NOT TRIED").yellow().bold(),
            one_line(&format!("{what}: {reason}"), 800)
        );
    }
    ui::to_stdout(&text);
    let number = |key: &str| document[key].as_u64().unwrap_or(0) as usize;
    let others = ["undecided", "known", "waived"]
        .into_iter()
        .map(|key| (items(&document[key]).len(), key))
        .filter(|(length, _)| *length > 0);
    let summary = format!(
        "{} swept with {}: {}{}",
        count(number("cases"), "case"),
        count(number("attempts"), "attempt"),
        count(items(&document["findings"]).len(), "finding"),
        others.map(|(length, key)| format!(", {length} {key}")).collect::<String>()
    );
    let hue = match exit {
        Exit::Passed => Color::Green,
        Exit::Failed => Color::Red,
        _ => Color::Yellow,
    };
    ui::to_stderr(
        &(ui::status_line("Summary", hue, &summary)
            + &ui::status_line(
                "Report",
                Color::Cyan,
                &one_line(&text_of(&document["page"]), 1000),
            )),
    );
}
