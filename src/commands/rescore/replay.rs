//! Gives the events of a stored attempt to today's judge, less those that the old judge added.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::text::clip;
use crate::case::assertion::Assertion;
use crate::case::{Action, Step};
use crate::check::implicit::reads_only_endings;
use crate::check::{Judge, Witness};
use crate::evidence::Status;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;
use crate::evidence::{
    Asked, AttemptError, Author, CaseStart, Cause, Checked, ErrorCode, Event, ExchangeId,
    LoggedMessage, Role, StepId, StepKind,
};
use crate::handle::AttemptHandle;
use crate::run::attempt::{Attempt, Opened, case_start, label_of};
use crate::subject::Subjects;

const OTHER_INPUTS: &str = "the case gives its subject something else than when this attempt was made, or has other `ignored-files` or `ignored-hosts` or another `lint`";

fn changed(how: &str) -> AttemptError {
    AttemptError::runtime(format!("{how}; run it again")).because(Some(Cause::Changed))
}

struct OldVerdicts<'a> {
    checked: &'a [Checked],
    is_same_harness: bool,
    is_same_file: bool,
}

impl Witness for OldVerdicts<'_> {
    fn earlier(&self, assertion: &Assertion, now: &Asked) -> Option<&Checked> {
        if assertion.asks_the_harness() && !self.is_same_harness {
            return None;
        }
        self.checked.iter().rfind(|it| match &it.asked {
            Some(then) => {
                then.question == now.question && (now.values.is_none() || then.values == now.values)
            }
            None => self.is_same_file && it.id == assertion.id,
        })
    }
}

pub async fn judge_again(
    opened: &Opened<'_>,
    result: &CaseResult,
    folder: &str,
    evidence: &Evidence,
) {
    let (&Opened { shared, ticket, recorder, .. }, then) = (opened, &evidence.start);
    let (planned, now) =
        (&shared.plan.cases[ticket.planned], case_start(shared, ticket, None, None));
    let is_same_harness = then.harness_stamp.is_some() && then.harness_stamp == now.harness_stamp;
    let has_same_inputs = match &then.inputs_digest {
        Some(_) => {
            then.inputs_digest == now.inputs_digest
                && (then.setup_digest.is_none() || then.setup_digest == now.setup_digest)
        }
        // The steps are compared as they come. A log with no digest is older than `rules`.
        None => {
            (&then.agent, &then.approval) == (&now.agent, &now.approval)
                && planned.case.rules.is_empty()
        }
    };

    let subjects = Subjects::new(
        &planned.launcher,
        then.workdir.clone().unwrap_or_default().into(),
        AttemptHandle::open().0,
    );
    // How the attempt was set up is as it was, and how the case describes itself is as it is now.
    let start = CaseStart {
        workdir: then.workdir.clone(),
        agent: then.agent.clone(),
        agent_traits: then.agent_traits.or(now.agent_traits),
        model: then.model.clone(),
        approval: then.approval.clone(),
        max_steps: then.max_steps,
        timeout_ms: then.timeout_ms,
        sandbox: then.sandbox.clone(),
        inputs_digest: then.inputs_digest.clone(),
        setup_digest: then.setup_digest.clone(),
        harness_stamp: then.harness_stamp.clone(),
        rescored_from: Some(folder.to_owned()),
        ..*now
    };
    recorder.log(Event::CaseStarted(Box::new(start)));
    recorder.log_all(evidence.facts.locals.clone().map(Event::LocalsKnown));

    let (attempt, _gateway_key) =
        Attempt::new(shared, planned, ticket, recorder, subjects, None, None);
    let is_same_file = result.fingerprint == Some(planned.case.fingerprint());
    let witness =
        OldVerdicts { checked: &evidence.facts.assertions, is_same_harness, is_same_file };
    // Where the log lacks what the other checks read, their old verdicts stand.
    let mut checks = planned.checks.clone();
    checks.retain(|it| evidence.facts.tools.is_some() || reads_only_endings(it));
    let mut replay = Replay {
        attempt: &attempt,
        judge: attempt.judge(&witness, &checks),
        evidence,
        step: None,
        exchanges: HashMap::new(),
        have_steps_ended: false,
    };
    let scored = if planned.case.rust_body.is_some() && !is_same_harness {
        Err(changed(
            "a case in Rust has its assertions in its code, and the harness has been built again",
        ))
    } else if !has_same_inputs {
        Err(changed(OTHER_INPUTS))
    } else {
        tokio::select! {
            () = shared.interrupts.first() => Err(AttemptError::new(ErrorCode::Interrupted, "the run was interrupted")),
            scored = replay.run() => scored,
        }
    };
    if let Err(error) = scored {
        recorder.end_in_error(error.at(&planned.case.place));
    }
    attempt.session.close().await;
}

struct Replay<'a> {
    attempt: &'a Attempt<'a>,
    judge: Judge<'a>,
    evidence: &'a Evidence,
    /// The new id of the stored step that is open. An `assert` step that is gone has none.
    step: Option<StepId>,
    /// The new ids, which are without the old judge model's.
    exchanges: HashMap<ExchangeId, ExchangeId>,
    have_steps_ended: bool,
}

impl<'a> Replay<'a> {
    async fn run(&mut self) -> Result<(), AttemptError> {
        self.set_variables();
        let requests = self.evidence.facts.exchanges.iter().map(|it| &it.request);
        let messages = requests.flat_map(|it| it.messages.iter().chain(&it.whole));
        let last_number = messages.filter_map(|it| match it {
            LoggedMessage::New { n, .. } => Some(*n),
            LoggedMessage::Seen { .. } => None,
        });
        self.attempt.session.reserve_messages(last_number.max().unwrap_or(0));
        for record in &self.evidence.records {
            self.take(record.event.clone()).await?;
        }
        if self.evidence.facts.finish.is_none() {
            return Err(AttemptError::new(
                ErrorCode::Interrupted,
                "the stored log ends before its attempt did",
            ));
        } else if !self.have_steps_ended {
            return Err(changed("the stored attempt did not take all of the case's steps"));
        }
        Ok(())
    }

    /// The log does not hold the values of the other variables.
    fn set_variables(&self) {
        let subjects = &self.attempt.subjects;
        subjects.variables().keep_only(&["workdir", "package", "fixtures", "row", "matrix"]);
        let locals = self.evidence.facts.locals.iter().flat_map(|it| &it.named);
        let ports = locals.filter_map(|(name, address)| {
            Some((
                name.strip_prefix("services.")?.to_owned(),
                address.rsplit(':').next()?.parse().ok()?,
            ))
        });
        let ports: Vec<(String, u16)> = ports.collect();
        subjects.variables().set(
            "services",
            crate::subject::services::variable(ports.iter().map(|(name, port)| (name, *port))),
        );
        let objective = self.evidence.records.iter().find_map(|it| match &it.event {
            Event::UserMessage { text, .. } => Some(text),
            _ => None,
        });
        if let Some(text) = objective {
            subjects.variables().set("objective", text.as_str());
        }
        for (name, template) in &self.attempt.case.surroundings.env {
            let value = subjects.variables().text(template);
            if let Ok(value) = value {
                subjects.export(name, &value);
            }
        }
        for record in &self.evidence.records {
            if let Event::Hook { exported, .. } = &record.event {
                subjects.variables().forget_env(exported);
            }
        }
    }

    async fn take(&mut self, mut event: Event) -> Result<(), AttemptError> {
        let recorder = self.attempt.recorder;
        match &mut event {
            Event::CaseStarted(_) | Event::LocalsKnown(_) | Event::CaseFinished(_) => return Ok(()),
            Event::Assertion(checked) if !checked.stands => return Ok(()),
            Event::Error(error) if error.of_judging => return Ok(()),
            Event::ModelWait { role: Role::Judge, .. }
            | Event::RequestRefused { role: Role::Judge, .. } => return Ok(()),
            Event::ModelRequest(request) if request.role == Role::Judge => return Ok(()),
            Event::ModelRequest(request) => {
                let id = ExchangeId::after(recorder.facts(|facts| facts.exchanges.len()));
                self.exchanges
                    .insert(std::mem::replace(&mut Arc::make_mut(request).exchange, id), id);
            }
            Event::ModelResponse(response) => match self.exchanges.get(&response.exchange) {
                Some(id) => Arc::make_mut(response).exchange = *id,
                None => return Ok(()),
            },
            Event::Error(error) => {
                recorder.end_in_error(error.clone());
                return Ok(());
            }
            Event::Note { text, lint: None } => {
                recorder.note_once(text.clone());
                return Ok(());
            }
            Event::FixturesCopied { digest }
                if *digest != self.attempt.digest_of_copies().await =>
            {
                return Err(changed(
                    "a fixture that the case copies has changed since this attempt was made",
                ));
            }
            Event::StepStarted { kind, label, author, .. } => {
                return self.start_step(*kind, label, *author).await;
            }
            Event::StepActed { step, .. } => match self.step {
                Some(id) => *step = id,
                None => return Ok(()),
            },
            Event::StepFinished { duration_ms, .. } => {
                if let Some(step) = self.step.take() {
                    self.judge.finish_step(step, *duration_ms);
                }
                return Ok(());
            }
            Event::StepsEnded => {
                self.take_new_assert_steps().await;
                let has_failed = recorder.facts(|facts| facts.failed_assertions().next().is_some());
                let case = self.attempt.case;
                let had_failed =
                    self.evidence.facts.steps.iter().any(|it| it.status != Some(Status::Passed));
                // A failure that is now mended has kept the persona from speaking.
                let was_cut_short = case.stop_on_failure
                    && had_failed
                    && case.agent.as_ref().is_some_and(|it| it.persona.is_some());
                self.have_steps_ended = self.next_step().is_none() && !was_cut_short
                    || case.stop_on_failure && has_failed;
                if !self.have_steps_ended {
                    return Ok(());
                }
            }
            _ => {}
        }
        self.judge.log(event).await;
        Ok(())
    }

    fn next_step(&self) -> Option<&'a Step> {
        self.attempt.case.steps.get(self.attempt.recorder.facts(|facts| facts.written_steps))
    }

    fn is_assert_next(&self) -> bool {
        self.next_step().is_some_and(|it| matches!(it.action, Action::Assert))
    }

    async fn start_step(
        &mut self,
        kind: StepKind,
        label: &str,
        author: Author,
    ) -> Result<(), AttemptError> {
        if kind == StepKind::Assert && !self.is_assert_next() {
            return Ok(());
        } else if kind != StepKind::Assert {
            self.take_new_assert_steps().await;
        }
        if author == Author::Case && self.evidence.start.inputs_digest.is_none() {
            let is_same = |it: &Step| {
                it.action.kind() == kind
                    && clip(&label_of(&it.action, &self.attempt.subjects), 120) == label
            };
            if !self.next_step().is_some_and(is_same) {
                return Err(changed(OTHER_INPUTS));
            }
        }
        self.step = Some(self.log_step(kind, label, author));
        Ok(())
    }

    /// An `assert` step does nothing, so one can be added where the stored attempt had none.
    async fn take_new_assert_steps(&self) {
        while self.is_assert_next() && !self.attempt.recorder.has_error() {
            let step = self.log_step(StepKind::Assert, "", Author::Case);
            self.judge.log(Event::StepActed { step, busy_us: Some(0) }).await;
            self.judge.finish_step(step, 0);
        }
    }

    fn log_step(&self, kind: StepKind, label: &str, author: Author) -> StepId {
        let started = |step| Event::StepStarted { step, kind, label: label.to_owned(), author };
        self.attempt.recorder.log_numbered(|facts| StepId::after(facts.steps.len()), started)
    }
}
