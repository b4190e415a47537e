//! `report rescore`: a run whose attempts take their events from a stored run, and are judged as any other.

mod replay;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::check;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{AttemptError, Cause, ErrorCode, Event, Status, log};
use crate::run::attempt::{Opened, Performed, Performer, case_start};
use crate::run::{Loaded, Options, Plan, Planned, RealModel};
use crate::source::Problems;

const NO_JUDGE: &str =
    "a judged assertion needs a live model to be scored again; set AI_LIVE_ENABLE and the endpoint";

struct StoredAttempts {
    stored: StoredRun,
    /// For each case of the plan, the index of its result in the stored run.
    indexes: Vec<usize>,
}

/// Has each case of the stored run that the suites still have. Only the judge model is asked.
pub fn plan(loaded: &Loaded, stored: StoredRun, options: Options) -> Result<Plan, Problems> {
    let mut plan = Plan::new(loaded, &|_, _| false, options)?;
    let members = loaded.members.iter();
    let cases: HashMap<_, _> = members
        .flat_map(|member| member.cases.iter().map(move |it| (member.key_of(it), (member, it))))
        .collect();
    let (mut indexes, mut judge) = (Vec::new(), None);
    for (index, result) in stored.run.cases.iter().enumerate() {
        let found = cases.get(&result.key.with_model(None));
        let Some(&(member, case)) = found.filter(|_| result.case_status != Status::Skipped) else {
            continue;
        };
        let mut real_model = RealModel::Unavailable(NO_JUDGE);
        let unjudged = None;
        if case.all_assertions().any(|it| it.is_judged()) {
            if judge.is_none() {
                judge = plan.live_model(loaded)?;
            }
            real_model = judge.clone().unwrap_or(real_model);
        }
        let mut case = Arc::clone(case);
        if case.group.is_some() {
            // Nothing runs again, so neither may the group's hooks.
            Arc::make_mut(&mut case).group = None;
        }
        indexes.push(index);
        plan.cases.push(Planned {
            http: crate::run::http_mode::HttpMode::Direct,
            allowed_hosts: None,
            key: result.key.clone(),
            checks: check::list_for(&case),
            launcher: Arc::clone(&member.launcher),
            catalog: Arc::clone(&member.catalog),
            skip: case.skip.clone(),
            unjudged,
            real_model,
            sandbox: None,
            timeout: case.timeout.unwrap_or(member.launcher.package.settings.live_timeout),
            retries: 0,
            trials: result.trials.as_ref().map_or(1, |it| it.planned),
            mode: result.mode,
            model: result.model.clone(),
            recorded_as: None,
            case,
        });
    }
    plan.origin.rescored_from = Some(stored.run.run_id.clone());
    plan.performer = Arc::new(StoredAttempts { stored, indexes });
    Ok(plan)
}

impl Performer for StoredAttempts {
    fn perform<'a>(&'a self, opened: Opened<'a>) -> BoxFuture<'a, Performed> {
        async move {
            let result = &self.stored.run.cases[self.indexes[opened.ticket.planned]];
            match self.last_attempt(result, opened.ticket.trial) {
                Ok((folder, evidence)) => {
                    replay::judge_again(&opened, result, folder, &evidence).await;
                    let times_ms = Some((evidence.finish.duration_ms, evidence.finish.waited_ms));
                    Performed { times_ms, ..Performed::default() }
                }
                Err(error) => {
                    opened.recorder.log(Event::CaseStarted(case_start(
                        opened.shared,
                        opened.ticket,
                        None,
                        None,
                    )));
                    opened.recorder.end_in_error(error);
                    Performed::default()
                }
            }
        }
        .boxed()
    }
}

impl StoredAttempts {
    fn last_attempt<'a>(
        &self,
        case: &'a CaseResult,
        trial: usize,
    ) -> Result<(&'a str, Evidence), AttemptError> {
        let gone = |folder| {
            AttemptError::runtime(format!("the evidence in {folder} is gone or cannot be read"))
                .because(Some(Cause::Changed))
        };
        for folder in case.attempts.iter().rev() {
            let start =
                self.stored.locate(case, folder).and_then(|it| log::read_start(&it)).flatten();
            if start.ok_or_else(|| gone(folder))?.trial.unwrap_or(1) == trial {
                return Ok((
                    folder,
                    self.stored.evidence(case, folder).ok_or_else(|| gone(folder))?,
                ));
            }
        }
        let message =
            "the stored run never made this attempt; --all-trials and --no-fail-fast make them all";
        Err(AttemptError::new(ErrorCode::Interrupted, message))
    }
}
