//! What earlier runs say of the cases that there are now.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::case::filter::Filter;
use crate::commands::{Failure, Outcome};
use crate::evidence::run::CaseKey;
use crate::evidence::{Mode, Status, run_folder};
use crate::report::coverage::Coverage;
use crate::run::Loaded;
use crate::source::Problem;
use crate::ui;
use crate::workspace::Workspace;

/// The cases whose newest result is no pass, in whichever run that was.
pub fn cases_to_rerun(workspace: &Workspace) -> Outcome<BTreeSet<CaseKey>> {
    let runs_dir = workspace.runs_dir();
    let mut runs = run_folder::past_runs_of_suites(&runs_dir);
    let no_run = || {
        Problem::new(format!(
            "--rerun-failed needs an earlier run, and {} has none",
            workspace.relative(&runs_dir)
        ))
    };
    let last = runs.next().ok_or_else(no_run)?.map_err(Failure::setup)?;
    let older = runs.filter_map(|run| {
        run.map_err(|error| ui::warn(&format!("a run is left out: {error}"))).ok()
    });
    // With the most rows that a newer result was about, since a few rows do not answer for a whole dataset.
    let (mut settled, mut owed) = (BTreeMap::new(), BTreeSet::new());
    for stored in [last].into_iter().chain(older) {
        for case in stored.run.judged() {
            let has_passed = case.case_status == Status::Passed;
            // Neither ran today's agent on today's prompt, so neither makes up for a failure.
            let is_second_hand =
                case.mode == Mode::LooseReplay || stored.run.rescored_from.is_some();
            if case.case_status == Status::Skipped || is_second_hand && has_passed {
                continue;
            }
            let is_dataset = case.dataset.as_ref().is_some_and(|it| it.line.is_none());
            let rows = case.trials.as_ref().filter(|_| is_dataset).map_or(0, |it| it.planned);
            let is_whole = case.dataset.as_ref().is_none_or(|it| !is_dataset || it.rows == rows);
            let reach = if is_whole { usize::MAX } else { rows };
            if !has_passed && settled.get(&case.key).is_none_or(|newer| *newer < reach) {
                owed.insert(case.key.clone());
            }
            // One `--model` answers for an earlier run of that model beside others.
            let model = case.model.clone().filter(|_| case.mode == Mode::Live);
            for key in model
                .map(|it| case.key.with_variant(Some(it)))
                .into_iter()
                .chain([case.key.clone()])
            {
                let newer = settled.entry(key).or_insert(0);
                *newer = reach.max(*newer);
            }
        }
    }
    Ok(owed)
}

/// Adds each case's newest result. One that has been deleted, edited or skipped since covers nothing.
pub fn add_coverage(coverage: &mut Coverage, loaded: &Loaded, filter: &Filter) -> Outcome<()> {
    let selected = loaded.members.iter().flat_map(|member| {
        member
            .cases
            .iter()
            .filter(|case| filter.selects(case) && case.skip.is_none())
            .map(|case| (member.key_of(case), case.fingerprint()))
    });
    let mut wanted: HashMap<_, _> = selected.collect();
    let mut has_results = false;
    for stored in run_folder::past_runs_of_suites(&loaded.workspace.runs_dir()) {
        let stored = stored.map_err(Failure::setup)?;
        for case in stored
            .run
            .cases
            .iter()
            .filter(|case| !matches!(case.case_status, Status::Skipped | Status::NotRun))
        {
            let key = case.key.with_variant(None);
            if wanted
                .get(&key)
                .is_some_and(|now| case.fingerprint.as_ref().is_none_or(|then| then == now))
            {
                wanted.remove(&key);
                has_results = true;
                coverage.add_case(&stored, case);
            }
        }
        if wanted.is_empty() {
            break;
        }
    }
    let no_results = || {
        Problem::new("--no-run needs the results of an earlier run, and there are none of the cases as they are now")
            .help("run `cargo agent-test` first")
    };
    if has_results { Ok(()) } else { Err(no_results().into()) }
}
