//! What a case asked for and its subject did not honour. That is an error, since the verdict would
//! be about another case.

use std::sync::atomic::Ordering;

use super::Attempt;
use crate::base::text::{plain, suggest, word};
use crate::case::AgentPart;
use crate::case::policy::Policy;
use crate::check::Services;
use crate::evidence::{Asker, Decision, Execution, Fault, Role, ToolSource};
use crate::protocol::Risk;

impl Attempt<'_> {
    pub(super) fn refuse_what_was_not_honoured(&self) -> Result<(), Fault> {
        if self.shared.plan.options.stand_in.is_some() {
            return Ok(());
        }
        let in_case = |message: String| Fault::from(message).at(&self.case.place);
        self.case
            .agent
            .iter()
            .try_for_each(|agent| self.require_a_model_request(agent))
            .map_err(in_case)?;
        for tool in self.recorder.run_outside() {
            if let Some(mock) = self.case.mocks.of_tool(&tool) {
                let message = format!(
                    "the agent ran `{tool}` itself, so its mock was never in place; call it through the runner"
                );
                return Err(Fault::from(message).at(&mock.place));
            } else if self.case.mocks.strict {
                return Err(in_case(format!(
                    "the agent ran `{tool}` itself, and `mocks.strict` is set"
                )));
            }
            self.require_the_policy_was_asked(&tool).map_err(in_case)?;
        }
        self.require_denying_rules_to_fit_a_tool()
    }

    fn require_a_model_request(&self, agent: &AgentPart) -> Result<(), String> {
        let has_asked =
            self.recorder.facts(|facts| facts.exchanges.iter().any(|it| it.role == Role::Agent));
        if has_asked
            || matches!(agent.model_calls, Some((0, _)))
            || self.hit_limit.load(Ordering::Relaxed)
        {
            return Ok(());
        }
        let failure = self.recorder.facts(|facts| {
            let failed = facts.ending().filter(|it| it.status == Execution::Failed);
            failed
                .map(|it| format!("\nthe agent failed with: {}", plain(&it.value)))
                .unwrap_or_default()
        });
        Err(format!(
            "the gateway saw no model request: the agent must use the URL and key that it is given \
             (OPENAI_BASE_URL, OPENAI_API_KEY); if none is meant, set `model_calls = 0`{failure}"
        ))
    }

    fn require_the_policy_was_asked(&self, tool: &str) -> Result<(), String> {
        let (risk, policy) = (self.risk_of(tool), &self.case.policy);
        if risk == Risk::Low || !policy.could_deny(risk) {
            return Ok(());
        }
        // An agent whose gate asked about other tools may have refused this call itself, or know it to
        // be harmless, unless the settings give its risk or the agent reported running it.
        let must_be_by_name =
            self.command_agent().is_some_and(|agent| agent.risks.iter().any(|it| it.tool == tool))
                || self.recorder.facts(|facts| {
                    facts.calls.iter().any(|call| {
                        call.start.tool == tool && call.source() == ToolSource::Executed
                    })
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
        Err(format!(
            "`{tool}` ({} risk) ran outside the runner, or may have, and the policy `{}` was never asked about it; have the \
             agent's gate ask, declare the tool's risk as low, or set `approval = \"auto-approve\"`",
            word(&risk),
            policy.name()
        ))
    }

    /// A misspelt one would let through what it was written to stop.
    fn require_denying_rules_to_fit_a_tool(&self) -> Result<(), Fault> {
        let Policy::Rules(rules) = &self.case.policy else { return Ok(()) };
        let known = self.known_tools().unwrap_or_default();
        for rule in rules.iter().filter(|rule| {
            rule.decision == Decision::Deny && !known.iter().any(|tool| rule.is_about(tool))
        }) {
            if let Some(pattern) = rule.tool.as_ref().filter(|pattern| *pattern != "*") {
                let hint = suggest(pattern, known.iter().map(String::as_str));
                return Err(Fault::from(format!(
                    "no tool fits the rule that denies `{pattern}`; {hint}"
                ))
                .at(&rule.place));
            }
        }
        Ok(())
    }
}
