//! What earlier runs say of the cases that there are now.

use std::collections::{BTreeSet, HashMap};

use crate::base::program;
use crate::case::filter::Filter;
use crate::commands::{Failure, Outcome};
use crate::evidence::case_result::CaseKey;
use crate::evidence::{Mode, Status, run_folder};
use crate::project::Project;
use crate::report::coverage::Coverage;
use crate::run::Loaded;
use crate::source::Problem;
use crate::ui;

/// The cases whose newest result is no pass, in whichever run that was.
pub fn cases_to_rerun(project: &Project) -> Outcome<BTreeSet<CaseKey>> {
    let runs_dir = project.runs_dir();
    let mut runs = run_folder::past_runs_of_suites(&runs_dir);
    let no_run = || {
        Problem::new(format!(
            "--rerun-failed needs an earlier run, and {} has none",
            project.relative(&runs_dir)
        ))
    };
    let last = runs.next().ok_or_else(no_run)?.map_err(Failure::setup)?;
    let older = runs.filter_map(|run| {
        run.map_err(|error| ui::warn(&format!("a run is left out: {error}"))).ok()
    });
    let (mut settled, mut owed) = (BTreeSet::new(), BTreeSet::new());
    for stored in [last].into_iter().chain(older) {
        for case in stored.run.judged() {
            let has_passed = case.case_status == Status::Passed;
            let dataset = case.dataset.as_ref().filter(|it| it.line.is_none());
            let is_part =
                dataset.zip(case.trials.as_ref()).is_some_and(|(it, rows)| rows.planned < it.rows);
            // None of these ran all of today's case, so none makes up for a failure.
            let proves_less = is_part
                || case.mode == Mode::LooseReplay
                || stored.run.origin.rescored_from.is_some();
            if case.case_status == Status::Skipped || has_passed && proves_less {
                continue;
            }
            if settled.insert(case.key.clone()) && !has_passed {
                owed.insert(case.key.clone());
            }
            // One `--model` answers for an earlier run of that model beside others.
            let model = case.model.clone().filter(|_| case.mode == Mode::Live);
            settled.extend(model.map(|model| case.key.with_model(Some(model))));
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
    for stored in run_folder::past_runs_of_suites(&loaded.project.runs_dir()) {
        let stored = stored.map_err(Failure::setup)?;
        // It is as old as the run that it scored, whenever it was made.
        if stored.run.origin.rescored_from.is_some() {
            continue;
        }
        for case in stored
            .run
            .cases
            .iter()
            .filter(|case| !matches!(case.case_status, Status::Skipped | Status::NotRun))
        {
            let key = case.key.with_model(None);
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
            .help(format!("run `{}` first", program::name()))
    };
    if has_results { Ok(()) } else { Err(no_results().into()) }
}
