//! `run`, `capability`, `scenario` and `human-live`.

use std::collections::BTreeSet;

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, LiveFlags, NoTests, ProjectFlags, REPLAYS, RunFlags, SliceFlags};
use crate::base::program;
use crate::base::text::{count, suggest};
use crate::case::Case;
use crate::case::filter::Filter;
use crate::commands::{Context, Failure, recordings, stored};
use crate::evidence::case_result::CaseResult;
use crate::evidence::run::Run;
use crate::evidence::{Mode, Status, Suite};
use crate::project::Project;
use crate::run::{Live, Loaded, Member, Plan, Planned};
use crate::ui;
use crate::ui::Display;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    slice: SliceFlags,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    live: LiveFlags,
    /// Replay the cases whose recordings still match, and record the others
    #[arg(long, conflicts_with_all = REPLAYS, conflicts_with_all = ["record", "require_live"], help_heading = "Live models")]
    record_stale: bool,
    /// Run one case's harness under this debugger, such as "rust-gdb --args", with no timeouts
    #[arg(long, value_name = "COMMAND", value_parser = command_words, help_heading = "Running",
        conflicts_with_all = ["jobs", "retries", "timeout", "trials", "all_trials", "sandbox", "record", "record_stale", "message_format"])]
    debugger: Option<CommandWords>,
    /// The command that the first filter may be a misspelling of.
    #[arg(skip)]
    pub resembled_command: Option<String>,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Clone)]
struct CommandWords(Vec<String>);

fn command_words(text: &str) -> Result<CommandWords, &'static str> {
    let mut words = shlex::split(text).filter(|words| !words.is_empty());
    // The debugger starts in the work directory.
    if let Some(program) = words.iter_mut().flatten().next().filter(|it| it.contains('/')) {
        *program =
            std::path::absolute(&*program).map_or(program.clone(), |it| it.display().to_string());
    }
    words.map(CommandWords).ok_or("expected a command, such as \"rust-gdb --args\"")
}

pub async fn run(context: &Context, args: Args, suite: Option<Suite>) -> Outcome {
    let outcome = run_selected(context, &args, suite).await;
    if let (Err(Failure::Setup(_)), Some(command)) = (&outcome, &args.resembled_command) {
        let word = &args.filter.texts[0];
        ui::warn(&format!("`{word}` is taken as a filter; did you mean the command `{command}`?"));
    }
    outcome
}

async fn run_selected(context: &Context, args: &Args, suite: Option<Suite>) -> Outcome {
    let live = LiveFlags { record: args.live.record || args.record_stale, ..args.live.clone() };
    let mut options = args.run.options(&live)?;
    if args.record_stale {
        options.live = Live::RecordStale;
    }
    options.debugger = args.debugger.clone().map(|it| it.0);
    let project = args.project.load()?;
    args.slice.narrow(&mut options, &project)?;
    let display = Display {
        json: args.format.is_json(),
        no_capture: args.run.no_capture || args.debugger.is_some(),
        ..args.project.display(&project, &options)
    };
    let work = async |loaded: &Loaded| {
        refuse_misspelt_command(loaded, args)?;
        args.filter.require_known_variants(loaded.members.iter().flat_map(|it| &it.cases))?;
        let is_selected = |_: &Member, case: &Case| {
            suite.is_none_or(|it| it == case.suite) && args.filter.selects(case)
        };
        if options.live == Live::RecordStale {
            options.stale = recordings::stale(context, loaded, is_selected, &options).await?;
        }
        if options.live == Live::Replay || options.live.records() {
            warn_of_orphans(loaded);
        }
        if let orphans @ [first, ..] = &recordings::orphaned_snapshots(loaded)[..] {
            let (all, first) = (count(orphans.len(), "snapshot"), loaded.project.relative(first));
            ui::warn(&format!(
                "no case is left for {all}, such as {first}; delete what is no longer needed"
            ));
        }
        let plan = Plan::new(loaded, &is_selected, options)?;
        warn_of_idle_flags(&plan);
        warn_of_idle_filters(loaded, &args.filter);
        if args.debugger.is_some() {
            context.interrupts.leave_ctrl_c_to_a_debugger();
        }
        let records = plan.options.live.records();
        let finished = context.run(loaded, plan, display).await?;
        if records {
            warn_of_unrecorded(&finished.stored.run);
        }
        Ok(args.slice.settle(Exit::of_finished(&finished), || {
            why_none_ran(loaded, &finished.stored.run, &args.filter, &args.slice)
        }))
    };
    context.with_cases(project, &args.project.for_loading(args.run.no_capture), work).await
}

impl SliceFlags {
    pub fn narrow(&self, options: &mut crate::run::Options, project: &Project) -> Outcome<()> {
        options.partition = self.partition;
        options.only = self.rerun_failed.then(|| stored::cases_to_rerun(project)).transpose()?;
        Ok(())
    }

    /// Applies `--no-tests`.
    pub fn settle(&self, exit: Exit, why_none_ran: impl FnOnce() -> String) -> Exit {
        match self.no_tests.unwrap_or(NoTests::Fail) {
            _ if exit != Exit::NoCases => return exit,
            NoTests::Fail => {
                ui::error(&format!("no case ran: {}", why_none_ran()));
                return exit;
            }
            NoTests::Warn => ui::warn(&format!("no case ran: {}", why_none_ran())),
            NoTests::Pass => {}
        }
        Exit::Passed
    }
}

fn refuse_misspelt_command(loaded: &Loaded, args: &Args) -> Outcome<()> {
    let Some(command) = &args.resembled_command else { return Ok(()) };
    let word = &args.filter.texts[0];
    if loaded.members.iter().flat_map(|it| &it.cases).any(|case| args.filter.fits(word, case)) {
        return Ok(());
    }
    Err(Failure::BadFlags(format!(
        "`{word}` is no command, and matches no case; did you mean `{command}`?"
    )))
}

/// One filter that matches nothing is an error; among several it would go unnoticed.
fn warn_of_idle_filters(loaded: &Loaded, filter: &Filter) {
    let cases = || loaded.members.iter().flat_map(|member| &member.cases);
    let idle = filter
        .texts
        .iter()
        .filter(|text| filter.texts.len() > 1 && !cases().any(|case| filter.fits(text, case)));
    for text in idle {
        ui::warn(&format!("the filter `{text}` matches no case"));
    }
}

fn warn_of_unrecorded(run: &Run) {
    let has_failed = |it: &&CaseResult| !matches!(it.case_status, Status::Passed | Status::Skipped);
    if let failed @ 1.. = run.judged().filter(|it| it.mode == Mode::Live).filter(has_failed).count()
    {
        ui::warn(&format!(
            "nothing was recorded of the {} that did not pass",
            count(failed, "case")
        ));
    }
}

fn warn_of_orphans(loaded: &Loaded) {
    if let orphans @ [first, ..] = &recordings::orphans(loaded)[..] {
        ui::warn(&format!(
            "no case is left for {}, such as {}; `{runner} recordings --prune` removes them",
            count(orphans.len(), "recording"),
            loaded.project.relative(first),
            runner = program::name()
        ));
    }
}

fn warn_of_idle_flags(plan: &Plan) {
    let unrated = plan.cases.iter().filter(|it| {
        it.trials == 1 && it.case.min_pass_rate.is_some() && plan.options.trials.is_none()
    });
    let warnings = unrated.map(|Planned { key, case, .. }| match &case.row {
        None => format!("`min_pass_rate` of {key} has no effect without `trials`"),
        Some(row) => format!(
            "`min_pass_rate` of {} {} has no effect without `trials`; to judge the rows together, put it in the `dataset` table",
            key.suite, row.dataset.id
        ),
    });
    for warning in &warnings.collect::<BTreeSet<_>>() {
        ui::warn(warning);
    }
    let options = &plan.options;
    let is_live = plan.cases.iter().any(Planned::is_live);
    let is_replayed = plan.cases.iter().any(Planned::is_replayed);
    let is_recorded = plan.cases.iter().any(|it| it.is_recorded(options));
    let has_snapshot = plan.cases.iter().any(|it| it.case.may_have_snapshot());
    for (is_idle, flag, lacking) in [
        (
            options.live == Live::Record && !is_recorded,
            "--record",
            "a live model or an allowed host",
        ),
        (
            options.live == Live::RecordStale && !is_recorded && !is_replayed,
            "--record-stale",
            "a live model",
        ),
        (options.live == Live::Required && !is_live, "--require-live", "a live model"),
        (!options.models.is_empty() && !is_live && !is_replayed, "--model", "a live model"),
        (options.max_cost.is_some() && !is_live && !is_replayed, "--max-cost", "a live model"),
        (
            options.all_trials && plan.cases.iter().all(|it| it.trials == 1),
            "--all-trials",
            "trials",
        ),
        (
            options.sample.is_some() && plan.cases.iter().all(|it| it.case.row.is_none()),
            "--sample",
            "a dataset",
        ),
        (options.accepts_snapshots && !has_snapshot, "--accept", "a snapshot"),
        (
            options.live == Live::Replay && !is_replayed,
            if options.is_loose { "--replay-loose" } else { "--replay" },
            "a recording",
        ),
    ] {
        if is_idle {
            ui::warn(&format!("{flag} has no effect, since no case of this run uses {lacking}"));
        }
    }
}

pub fn why_none_ran(loaded: &Loaded, run: &Run, filter: &Filter, slice: &SliceFlags) -> String {
    let cases = || loaded.members.iter().flat_map(|member| &member.cases);
    let unknown_tag = filter.tag.iter().find(|tag| !cases().any(|case| case.tags.contains(tag)));
    match (filter.texts.first(), unknown_tag) {
        _ if run.totals.skipped > 0 => "every selected case was skipped".to_owned(),
        _ if cases().next().is_none() => {
            format!("the suites hold none; `{} new` writes one", program::name())
        }
        _ if slice.rerun_failed => "no selected case failed in the last run".to_owned(),
        (_, Some(tag)) => {
            let tags: BTreeSet<_> =
                cases().flat_map(|case| &case.tags).map(String::as_str).collect();
            format!("none has the tag `{tag}`; {}", suggest(tag, tags))
        }
        (Some(text), _) if !cases().any(|case| filter.selects(case)) => {
            format!(
                "the filters match none; {}",
                suggest(text, cases().map(|case| case.id.as_str()))
            )
        }
        _ if slice.partition.is_some() => {
            "this shard has none; --no-tests=pass allows that".to_owned()
        }
        _ => format!("none is selected; `{} list` shows those that there are", program::name()),
    }
}
