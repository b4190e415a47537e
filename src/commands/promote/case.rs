//! The cases that can be made of an attempt.

use serde_json::{Value, json};

use crate::case::assertion::Assertion;
use crate::case::mocks::Mocks;
use crate::case::policy::Policy;
use crate::case::{Action, Case, Scope, Step, written};
use crate::commands::{Failure, Outcome};
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::{Call, Facts};
use crate::evidence::{self, Decision, Event, Execution, StepKind, Suite, ToolSource, code};
use crate::protocol::Risk;
use crate::run::Member;
use crate::source::{Problems, SourceFile, variables};
use crate::ui;
use crate::variant::twin::{self, Twin, portable};

pub struct Promoter<'a> {
    member: &'a Member,
    evidence: &'a Evidence,
    /// The case that was attempted, as it is now.
    original: Case,
}

impl<'a> Promoter<'a> {
    pub fn new(member: &'a Member, evidence: &'a Evidence) -> Outcome<Self> {
        let start = &evidence.start;
        if let Some(case) = member.cases.iter().find(|it| member.key_of(it).is_of(start)) {
            return Ok(Self { member, evidence, original: Case::clone(case) });
        }
        ui::warn(&format!(
            "{} has no such case that can be read, so its fixtures, mocks and assertions are not carried over",
            start.file
        ));
        let fixtures_dir = member.launcher.package.fixtures_dir();
        let scope =
            Scope { catalog: &member.catalog, suite: Suite::Scenario, fixtures_dir: &fixtures_dir };
        let agent = start.agent.as_deref().unwrap_or(crate::project::settings::BUILTIN_AGENT);
        let keys = json!({"agent": agent, "steps": [{"user_input": ""}], "mocks": {"llm": {"default_response": ""}}, "assertions": [{"type": "responds"}]});
        let mut original = written::read(
            keys,
            &start.case_id,
            &SourceFile::new(&start.file, "").place(0..0),
            scope,
        )?;
        (original.steps, original.assertions) = Default::default();
        // The twin then decides as the attempt did.
        if evidence.facts.decisions(Decision::Deny) > 0 {
            original.policy = Policy::Ask;
        }
        Ok(Self { member, evidence, original })
    }

    fn twin(&self, facts: &Facts) -> Twin {
        let (Evidence { start, finish, .. }, mut twin) =
            (self.evidence, twin::of(&self.original, facts));
        let description = format!(
            "Promoted from an attempt of {} {} that ended as {}",
            start.suite, start.case_id, finish.case_status
        );
        twin.case.description = Some(variables::escape(&description));
        if twin
            .case
            .group
            .as_ref()
            .is_some_and(|it| !it.before_all.is_empty() || !it.after_all.is_empty())
        {
            twin.notes.push("the group's `before_all` and `after_all` are left out".to_owned());
        }
        twin
    }

    fn assertion(&self, keys: Value) -> Result<Assertion, Problems> {
        let fixtures_dir = self.member.launcher.package.fixtures_dir();
        let scope = Scope {
            catalog: &self.member.catalog,
            suite: Suite::Scenario,
            fixtures_dir: &fixtures_dir,
        };
        written::read_assertion(
            portable(keys, &self.evidence.facts),
            &self.original.place,
            scope,
            &str::to_owned,
        )
    }

    pub fn scenario(&self) -> Outcome<Twin> {
        self.scenario_of(&self.evidence.facts)
    }

    fn scenario_of(&self, facts: &Facts) -> Outcome<Twin> {
        if twin::answered(facts).next().is_none() {
            return Err(Failure::setup(
                "no model answered in this attempt, so there is no script to write; try --capability",
            ));
        }
        let mut twin = self.twin(facts);
        if twin.case.assertions.is_empty() {
            let sequence =
                json!({"type": "tool_sequence", "value": tools_that_ran(facts), "mode": "strict"});
            twin.case.assertions = vec![self.assertion(sequence)?];
        }
        Ok(twin)
    }

    /// A scenario that goes as far as user turn `turn`, and pins down how that turn ended.
    pub fn up_to_turn(&self, turn: usize) -> Outcome<Twin> {
        let mut turns = 0;
        let events = self.evidence.records.iter().map(|it| &it.event).take_while(|event| {
            turns +=
                usize::from(matches!(event, Event::StepStarted { kind: StepKind::UserInput, .. }));
            turns <= turn
        });
        let facts = Facts::of(events);
        let ending = facts.ending().ok_or_else(|| Failure::setup("the agent gave no answer"))?;
        let Twin { mut case, notes } = self.scenario_of(&facts)?;
        case.steps.truncate(facts.steps.len());
        if let Some(agent) = &mut case.agent {
            agent.model_calls = None;
        }
        let same_answer = json!({"type": "output_equals", "value": ending.value});
        let (outcome, last_word) = match ending.status {
            Execution::Completed => (evidence::Outcome::Success, same_answer),
            Execution::Blocked => (evidence::Outcome::Blocked, same_answer),
            _ => (
                evidence::Outcome::Failure,
                json!({"type": "result_code", "value": ending.result_code}),
            ),
        };
        let tools = tools_that_ran(&facts);
        let mut sequence = json!({"type": "tool_sequence", "value": tools});
        if tools.is_empty() {
            sequence["mode"] = "strict".into();
        }
        case.expected_outcome = Some((outcome, case.place.clone()));
        case.assertions = vec![self.assertion(sequence)?, self.assertion(last_word)?];
        Ok(Twin { case, notes })
    }

    pub fn capability(&self) -> Outcome<Twin> {
        let facts = &self.evidence.facts;
        let Twin { mut case, mut notes } = self.twin(facts);
        (case.suite, case.agent, case.mocks) = (Suite::Capability, None, Mocks::default());
        (case.assertions, case.expected_outcome, case.stop_on_failure, case.lints) =
            Default::default();
        (case.tags, case.timeout, case.audit_exempt) = Default::default();
        let possible = crate::case::rules::all(
            &self.member.catalog.rules,
            case.suite,
            !case.surroundings.decoys.is_empty(),
        );
        case.rules.retain(|it| possible.contains(it));
        // An observed call may be of a tool that only the agent has.
        let is_real = |call: &&Call| {
            call.source() != ToolSource::Mocked
                && self.member.catalog.tool(&call.start.tool).is_ok()
                && call.result.is_some()
                && call.start.args.is_object()
        };
        case.steps = facts
            .calls
            .iter()
            .filter(is_real)
            .map(|it| self.step_for(it))
            .collect::<Result<_, _>>()?;
        if case.steps.is_empty() {
            return Err(Failure::setup(
                "no tool of the package gave a result in this attempt, so there is no step to write",
            ));
        } else if case.steps.len() < facts.calls.len() {
            notes.push("calls that were mocked, malformed, never answered or of the agent's own tools are left out".to_owned());
        }
        if facts.decisions(Decision::Deny) == 0 {
            case.policy = Policy::AutoApprove;
        } else if matches!(case.policy, Policy::DenyFrom(Risk::Low)) {
            case.policy = twin::decisions(facts, &case.place, &mut notes);
        }
        Ok(Twin { case, notes })
    }

    fn step_for(&self, call: &Call) -> Result<Step, Problems> {
        let output = call.result.as_ref().map_or(&Value::Null, |it| &it.output);
        let assertion = match call.result_code().unwrap_or(code::UNKNOWN) {
            code::OK => json!({"type": "output_equals", "value": output}),
            // Seen only as the text that the model was told.
            code::UNKNOWN => {
                json!({"type": "output_equals", "value": output.as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or(output.clone())})
            }
            other => json!({"type": "result_code", "value": other}),
        };
        let action = Action::Call {
            tool: call.start.tool.clone(),
            args: portable(call.start.args.clone(), &self.evidence.facts),
        };
        Ok(Step {
            assertions: vec![self.assertion(assertion)?],
            ..Step::bare(action, self.original.place.clone())
        })
    }
}

fn tools_that_ran(facts: &Facts) -> Vec<&str> {
    facts
        .calls
        .iter()
        .filter(|call| call.result.is_some())
        .map(|call| call.start.tool.as_str())
        .collect()
}
