//! `coverage`.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::json;

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, LiveFlags, ProjectFlags, RunFlags, SliceFlags, percentage};
use super::run::why_none_ran;
use crate::base::files;
use crate::case::Case;
use crate::case::filter::Filter;
use crate::commands::close_gaps;
use crate::commands::experiment::Runner;
use crate::commands::{Context, Failure};
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{FORMAT_VERSION, Suite, run_folder};
use crate::project::cargo::instrument::Instruments;
use crate::report::coverage::lines::Lines;
use crate::report::coverage::{Coverage, percent};
use crate::run::Options;
use crate::run::{Live, Loaded, Plan};
use crate::source::Problem;
use crate::ui;
use crate::ui::Display;
use crate::ui::coverage::shown_percent;

#[derive(clap::Args)]
pub struct Args {
    /// Exit with 100 if less than this percentage of the tools is covered
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    threshold: Option<f64>,
    /// Also measure which lines of the production code run
    #[arg(long)]
    lines: bool,
    /// Exit with 100 if less than this percentage of the lines is covered
    #[arg(long, value_name = "PERCENT", value_parser = percentage, requires = "lines")]
    lines_threshold: Option<f64>,
    /// Write a case for each gap that a made-up call can close, with a snapshot for `review`
    #[arg(long, conflicts_with_all = ["no_run", "lines", "threshold", "rerun_failed", "partition", "texts", "skip", "tag", "matrix"])]
    write: bool,
    /// Run nothing, and use each case's newest result, live ones too
    #[arg(long, conflicts_with_all = ["lines", "running", "rerun_failed", "partition", "no_tests"])]
    no_run: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    slice: SliceFlags,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let mut options = args.run.options(&LiveFlags::default())?;
    let mut project = args.project.load()?;
    let had_packages = !project.packages.is_empty();
    project.packages.retain(|package| package.settings.coverage_enabled);
    if had_packages && project.packages.is_empty() {
        return Err(Failure::setup(
            "coverage is switched off by `coverage.enabled = false` in every selected package",
        ));
    }
    if args.write {
        project.start_servers_per_attempt();
    }
    args.slice.narrow(&mut options, &project)?;
    let mut flags = args.project.for_loading(args.run.no_capture);
    let target_dir =
        args.project.cargo.target_dir.clone().unwrap_or_else(|| project.build_dir.clone());
    let instruments = args.lines.then(|| Instruments::find(&target_dir)).transpose()?;
    if let Some(instruments) = &instruments {
        (flags.build.env, flags.subject_env) = (instruments.build_env(), instruments.subject_env());
        flags.build.build_dir = Some(instruments.target_dir.clone());
        options.profile_dir = Some(instruments.profile_dir().to_owned());
    }
    if options.live != Live::Replay {
        options.live = Live::Never("coverage runs offline; --replay includes recorded cases");
    }
    let display =
        Display { no_capture: args.run.no_capture, ..args.project.display(&project, &options) };
    let work = async |loaded: &Loaded| {
        let mut coverage = Coverage::new(&loaded.offered_tools());
        if coverage.tools.is_empty() && !args.lines {
            let problem = Problem::new("there are no tools, so there is no coverage to measure");
            return Err(problem
                .help("register tools in a harness, or configure an MCP server")
                .into());
        }
        if args.no_run {
            crate::commands::stored::add_coverage(&mut coverage, loaded, &args.filter)?;
            return Ok(show(&coverage, None, loaded, &args));
        }
        let is_selected = |case: &Case| {
            (case.suite != Suite::HumanLive || args.run.replay || args.run.replay_loose)
                && args.filter.selects(case)
        };
        let finished = context
            .run(loaded, Plan::new(loaded, &|_, case| is_selected(case), options)?, display)
            .await?;
        let (exit, stored) = (Exit::of_finished(&finished), &finished.stored);
        let exit = if args.write {
            exit
        } else {
            args.slice.settle(exit, || why_none_ran(loaded, &stored.run, &args.filter, &args.slice))
        };
        if exit < Exit::Failed && !(args.write && exit == Exit::NoCases) {
            return Ok(exit);
        }
        let passed = stored
            .run
            .cases
            .iter()
            .flat_map(|case| coverage.add_case(stored, case))
            .collect::<Vec<_>>();
        if args.write {
            close_gaps::write(
                &Runner::new(
                    context,
                    loaded,
                    Options { jobs: args.run.jobs, ..Options::default() },
                ),
                coverage,
            )
            .await?;
            return Ok(if exit == Exit::NoCases { Exit::Passed } else { exit });
        }
        // A reused server writes its profile when it exits.
        loaded.close().await;
        let lines = instruments
            .as_ref()
            .map(|it| measure_lines(it, &passed, loaded, stored))
            .transpose()?;
        Ok(exit.min(show(&coverage, lines, loaded, &args)))
    };
    if args.write {
        context.with_any_cases(project, &flags, work).await
    } else {
        context.with_cases(project, &flags, work).await
    }
}

fn measure_lines(
    instruments: &Instruments,
    passed: &[&str],
    loaded: &Loaded,
    stored: &StoredRun,
) -> Outcome<(Lines, String)> {
    let programs: BTreeSet<_> =
        loaded.artifacts.all().map(|artifact| artifact.path.as_path()).collect();
    let lines = Lines::of_lcov(&instruments.export_lcov(passed, &programs)?, &loaded.project);
    let path = stored.folder.join(run_folder::LCOV_FILE);
    files::replace(&path, |file| file.write_all(lines.lcov.as_bytes()))
        .map_err(Failure::Evidence)?;
    Ok((lines, loaded.project.relative(&path)))
}

/// Prints the coverage, and applies the thresholds.
fn show(coverage: &Coverage, lines: Option<(Lines, String)>, loaded: &Loaded, args: &Args) -> Exit {
    let packages = || loaded.members.iter().map(|member| &member.launcher.package);
    // The flag is about the whole selection; a setting is about its package.
    let mut shortfalls: Vec<_> = match args.threshold {
        Some(threshold) => vec![("tool coverage".to_owned(), coverage.counts(None), threshold)],
        None => packages()
            .filter_map(|it| {
                Some((
                    format!("tool coverage of {}", it.name),
                    coverage.counts(Some(&it.name)),
                    it.settings.tool_threshold?,
                ))
            })
            .collect(),
    };
    let line_threshold = args
        .lines_threshold
        .or_else(|| packages().filter_map(|it| it.settings.line_threshold).reduce(f64::max));
    if lines.is_none() && line_threshold.is_some() {
        ui::warn(
            "`coverage.lines-threshold` is not checked, since lines are measured only with --lines",
        );
    }
    shortfalls.extend(
        lines
            .as_ref()
            .zip(line_threshold)
            .map(|((lines, _), threshold)| ("line coverage".to_owned(), lines.counts(), threshold)),
    );
    for (what, _, threshold) in shortfalls.iter().filter(|gate| gate.2 > 0.0 && gate.2 < 1.0) {
        ui::warn(&format!(
            "the threshold of {what} is in percent, so {threshold} means {threshold}%"
        ));
    }
    shortfalls.retain(|(_, (covered, total), threshold)| percent(*covered, *total) < *threshold);
    if args.format.is_json() {
        let mut document = json!({"formatVersion": FORMAT_VERSION, "thresholdsMet": shortfalls.is_empty(), "tools": coverage.to_json()});
        document["tools"]["unregistered"] = coverage.unregistered().into();
        document["faults"] = coverage.faults.to_json();
        if let Some((lines, path)) = &lines {
            document["lines"] = lines.to_json(path);
        }
        ui::print_json(document);
    } else {
        let lines =
            lines.map(|(lines, path)| ui::coverage::lines(&lines, &path)).unwrap_or_default();
        ui::to_stdout(&format!("\n{}{lines}", ui::coverage::tools(coverage)));
    }
    for (what, (covered, total), threshold) in &shortfalls {
        ui::error(&format!(
            "{what} is {}, below the threshold of {threshold}%",
            shown_percent(*covered, *total)
        ));
    }
    Exit::passed_if(shortfalls.is_empty())
}
