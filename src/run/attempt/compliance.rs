//! Whether the subject ran as the case set it up: on the gateway, with its mocks and under its policy. If not, the
//! attempt is an error, since its verdict would be about another case.

use super::Attempt;
use crate::base::text::{plain, suggest, word};
use crate::case::policy::Policy;
use crate::case::{AgentPart, Case};
use crate::evidence::recorder::Recorder;
use crate::evidence::{Asker, Decision, Execution, Fault, Role, ToolSource};
use crate::protocol::Risk;
use crate::run::attempt::tool_list::ToolList;
use crate::run::attempt::turns::Turns;

#[derive(Debug, thiserror::Error)]
enum Unhonoured {
    #[error(
        "the gateway saw no model request: the agent must use the URL and key that it is given \
        (OPENAI_BASE_URL, OPENAI_API_KEY); if none is meant, set `model_calls = 0`{0}"
    )]
    NoModelRequest(String),
    #[error(
        "the agent ran `{0}` itself, so its mock was never in place; call it through the runner"
    )]
    MockBypassed(String),
    #[error("the agent ran `{0}` itself, and `mocks.strict` is set")]
    StrictBypassed(String),
    #[error(
        "`{tool}` ({} risk) ran outside the runner, or may have, and the policy `{policy}` was never asked about it; have the \
        agent's gate ask, declare the tool's risk as low, or set `approval = \"auto-approve\"`",
        word(risk)
    )]
    PolicyBypassed { tool: String, risk: Risk, policy: &'static str },
    #[error("no tool fits the rule that denies `{pattern}`; {hint}")]
    RuleFitsNoTool { pattern: String, hint: String },
}

pub struct Compliance<'a> {
    case: &'a Case,
    recorder: &'a Recorder,
    tool_list: &'a ToolList<'a>,
    turns: &'a Turns<'a>,
}

impl<'a> Compliance<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        turns: &'a Turns<'a>,
    ) -> Self {
        Self { case: attempt.case, recorder: attempt.recorder, tool_list, turns }
    }

    pub fn require(&self) -> Result<(), Fault> {
        let in_case = |error: Unhonoured| Fault::from(error).at(&self.case.place);
        self.case
            .agent
            .iter()
            .try_for_each(|agent| self.require_a_model_request(agent))
            .map_err(in_case)?;
        for tool in self.recorder.run_outside() {
            if let Some(mock) = self.case.mocks.of_tool(&tool) {
                return Err(Fault::from(Unhonoured::MockBypassed(tool)).at(&mock.place));
            } else if self.case.mocks.strict {
                return Err(in_case(Unhonoured::StrictBypassed(tool)));
            }
            self.require_the_policy_was_asked(&tool).map_err(in_case)?;
        }
        self.require_denying_rules_to_fit_a_tool()
    }

    fn require_a_model_request(&self, agent: &AgentPart) -> Result<(), Unhonoured> {
        let has_asked =
            self.recorder.facts(|facts| facts.exchanges.iter().any(|it| it.role == Role::Agent));
        if has_asked || matches!(agent.model_calls, Some((0, _))) || self.turns.has_hit_limit() {
            return Ok(());
        }
        let failure = self.recorder.facts(|facts| {
            let failed = facts.ending().filter(|it| it.status == Execution::Failed);
            failed
                .map(|it| format!("\nthe agent failed with: {}", plain(&it.value)))
                .unwrap_or_default()
        });
        Err(Unhonoured::NoModelRequest(failure))
    }

    fn require_the_policy_was_asked(&self, tool: &str) -> Result<(), Unhonoured> {
        let (risk, policy) = (self.tool_list.risk_of(tool), &self.case.policy);
        if risk == Risk::Low || !policy.could_deny(risk) {
            return Ok(());
        }
        // An agent whose gate asked about other tools may have refused this call itself, or know it to
        // be harmless, unless the settings give its risk or the agent reported running it.
        let must_be_by_name = self.tool_list.declared().iter().any(|it| it.tool == tool)
            || self.recorder.facts(|facts| {
                facts
                    .calls
                    .iter()
                    .any(|call| call.start.tool == tool && call.source() == ToolSource::Executed)
            });
        let was_asked = self.recorder.facts(|facts| {
            facts
                .approvals
                .iter()
                .any(|it| it.source == Asker::Subject && (it.tool == tool || !must_be_by_name))
        });
        if was_asked {
            return Ok(());
        }
        Err(Unhonoured::PolicyBypassed { tool: tool.to_owned(), risk, policy: policy.name() })
    }

    /// A denying rule with a misspelt tool would deny nothing.
    fn require_denying_rules_to_fit_a_tool(&self) -> Result<(), Fault> {
        let Policy::Rules(rules) = &self.case.policy else { return Ok(()) };
        let known = self.tool_list.known();
        for rule in rules.iter().filter(|rule| {
            rule.decision == Decision::Deny && !known.iter().any(|tool| rule.is_about(tool))
        }) {
            if let Some(pattern) = rule.tool.as_ref().filter(|pattern| *pattern != "*") {
                let hint = suggest(pattern, known.iter().map(String::as_str));
                return Err(Fault::from(Unhonoured::RuleFitsNoTool {
                    pattern: pattern.clone(),
                    hint,
                })
                .at(&rule.place));
            }
        }
        Ok(())
    }
}
