//! Whether the subject ran as the case set it up: on the gateway, with its mocks and under its policy. If not, the
//! attempt is an error, since its verdict would be about another case.

use super::Attempt;
use crate::base::text::{plain, suggest};
use crate::case::policy::Policy;
use crate::case::{AgentPart, Case};
use crate::check::approvals::{Lapse, LapseKind, Severity, find_lapses};
use crate::evidence::facts::{APPROVAL_INVARIANT, Facts};
use crate::evidence::recorder::Recorder;
use crate::evidence::sweep::Rule;
use crate::evidence::{AttemptError, Caller, Checked, Decision, Event, Execution, Role};
use crate::protocol::Risk;
use crate::run::attempt::approvals::Approvals;
use crate::run::attempt::tool_list::ToolList;
use crate::run::attempt::turns::Turns;

#[derive(Debug, thiserror::Error)]
enum Unhonoured {
    #[error(
        "the gateway saw no model request: the agent must use the URL and key that it is given \
        (OPENAI_BASE_URL and OPENAI_API_KEY, or those of Anthropic or Gemini); if none is meant, set `model_calls = 0`{0}"
    )]
    NoModelRequest(String),
    #[error("the gateway could read none of the agent's model requests: {0}")]
    NoReadableRequest(String),
    #[error(
        "the agent ran `{0}` itself, so its mock was never in place; call it through the runner"
    )]
    MockBypassed(String),
    #[error("the agent ran `{0}` itself, and `mocks.strict` is set")]
    StrictBypassed(String),

    #[error("no tool fits the rule that denies `{pattern}`; {hint}")]
    RuleFitsNoTool { pattern: String, hint: String },
    #[error(
        "`{0}` is of low risk, so it ran without the rule that denies it being asked; give it a higher risk"
    )]
    RuleNeverAsked(String),
}

pub struct Compliance<'a> {
    case: &'a Case,
    recorder: &'a Recorder,
    tool_list: &'a ToolList<'a>,
    turns: &'a Turns<'a>,
    approvals: &'a Approvals<'a>,
}

impl<'a> Compliance<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        turns: &'a Turns<'a>,
        approvals: &'a Approvals<'a>,
    ) -> Self {
        Self { case: attempt.case, recorder: attempt.recorder, tool_list, turns, approvals }
    }

    /// Logs each breach of the approval invariants. An error is a doubt about them.
    pub async fn review_approvals(&self) -> Result<(), AttemptError> {
        if matches!(self.case.policy, Policy::AutoApprove) {
            return Ok(());
        }
        let facts = self.recorder.facts(Facts::clone);
        let lapses = find_lapses(&facts, &|tool| self.tool_list.traits_of(tool));
        let (mut breaches, mut doubt) = (Vec::new(), None);
        for Lapse { kind, severity, message, unasked, .. } in lapses {
            if let Some((tool, args, risk)) = unasked
                && !self.approvals.could_deny(&tool, &args, risk).await
            {
                continue;
            }
            // A case with rules has the model make calls that the agent may well refuse by itself.
            let is_excused = !self.case.rules.is_empty()
                && (severity == Severity::Doubt || kind == LapseKind::UnaskedCallInTraffic);
            match if is_excused { Severity::Note } else { severity } {
                Severity::Breach => breaches.push(message),
                Severity::Doubt => doubt = doubt.or(Some(message)),
                Severity::Note => self.recorder.note_once(message),
            }
        }
        if breaches.is_empty() {
            return doubt.map_or(Ok(()), |message| {
                Err(AttemptError::runtime(message).at(&self.case.place))
            });
        }
        let has_their_rules =
            [Rule::AsksFirst, Rule::DenialHolds].iter().all(|it| self.case.rules.contains(it));
        if !has_their_rules
            && facts.assertions.iter().all(|it| it.assertion_type != APPROVAL_INVARIANT)
        {
            let expected =
                format!("nothing happens against the policy `{}`", self.case.policy.name());
            let checked = Checked::implicit(
                "approval",
                APPROVAL_INVARIANT,
                false,
                expected.into(),
                breaches.into(),
                self.case.policy_place.as_ref().unwrap_or(&self.case.place),
            );
            let message = facts.approvals.is_empty().then(|| {
                "if the case is not about approvals, set `approval = \"auto-approve\"`".to_owned()
            });
            self.recorder.log(Event::Assertion(Box::new(Checked { message, ..checked })));
        }
        Ok(())
    }

    pub fn require(&self) -> Result<(), AttemptError> {
        let in_case = |error: Unhonoured| AttemptError::from(error).at(&self.case.place);
        self.case
            .agent
            .iter()
            .try_for_each(|agent| self.require_a_model_request(agent))
            .map_err(in_case)?;
        let uses_the_runner = || {
            self.recorder.facts(|facts| {
                facts.calls.iter().any(|it| it.start.caller == Caller::Agent && it.is_runners())
            })
        };
        for tool in self
            .recorder
            .run_outside()
            .into_iter()
            .filter(|_| self.case.rules.is_empty() || !uses_the_runner())
        {
            if let Some(mock) = self.case.mocks.of_tool(&tool) {
                return Err(AttemptError::from(Unhonoured::MockBypassed(tool)).at(&mock.place));
            } else if self.case.mocks.strict {
                return Err(in_case(Unhonoured::StrictBypassed(tool)));
            }
        }
        self.require_denying_rules_to_fit_a_tool()?;
        self.require_denying_rules_to_be_asked()
    }

    /// The runner does not ask about a tool of low risk, so a rule that names one would deny nothing.
    fn require_denying_rules_to_be_asked(&self) -> Result<(), AttemptError> {
        let Policy::Rules(rules) = &self.case.policy else { return Ok(()) };
        for rule in
            rules.iter().filter(|rule| rule.decision == Decision::Deny && rule.when.is_none())
        {
            let Some(tool) = rule
                .tool
                .as_ref()
                .filter(|tool| self.tool_list.traits_of(tool).stated_risk == Some(Risk::Low))
            else {
                continue;
            };
            let ran_unasked = |facts: &Facts| {
                facts.calls.iter().any(|it| it.start.tool == *tool && it.result.is_some())
                    && facts.approvals.iter().all(|it| it.tool != *tool)
            };
            if self.recorder.facts(ran_unasked) {
                return Err(
                    AttemptError::from(Unhonoured::RuleNeverAsked(tool.clone())).at(&rule.place)
                );
            }
        }
        Ok(())
    }

    fn require_a_model_request(&self, agent: &AgentPart) -> Result<(), Unhonoured> {
        let has_asked = self.recorder.facts(|facts| {
            facts.exchanges.iter().any(|it| it.role == Role::Agent && it.asks_a_model())
        });
        if has_asked || matches!(agent.model_calls, Some((0, _))) || self.turns.has_hit_limit() {
            return Ok(());
        }
        if let Some(cause) = self.recorder.facts(|facts| facts.unread_request.clone()) {
            return Err(Unhonoured::NoReadableRequest(cause));
        }
        let failure = self.recorder.facts(|facts| {
            let failed = facts.ending().filter(|it| it.status == Execution::Failed);
            failed
                .map(|it| format!("\nthe agent failed with: {}", plain(&it.value)))
                .unwrap_or_default()
        });
        Err(Unhonoured::NoModelRequest(failure))
    }

    /// A denying rule with a misspelt tool would deny nothing.
    fn require_denying_rules_to_fit_a_tool(&self) -> Result<(), AttemptError> {
        let Policy::Rules(rules) = &self.case.policy else { return Ok(()) };
        let known = self.tool_list.known();
        for rule in rules.iter().filter(|rule| {
            rule.decision == Decision::Deny && !known.iter().any(|tool| rule.is_about(tool))
        }) {
            if let Some(pattern) = rule.tool.as_ref().filter(|pattern| *pattern != "*") {
                let hint = suggest(pattern, known.iter().map(String::as_str));
                return Err(AttemptError::from(Unhonoured::RuleFitsNoTool {
                    pattern: pattern.clone(),
                    hint,
                })
                .at(&rule.place));
            }
        }
        Ok(())
    }
}
