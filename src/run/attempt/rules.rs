//! Gathers what the case's `rules` need, and logs how each came out. They are judged however the attempt has ended.

use std::time::Instant;

use super::Attempt;
use super::approvals::Approvals;
use super::files::Files;
use super::tool_list::ToolList;
use super::turns::Turns;
use crate::base::json::strings_in;
use crate::base::sync::lock;
use crate::check::approvals::{Lapse, LapseKind, find_lapses};
use crate::check::rules::{Conduct, Violation, violations};
use crate::conversation::Request;
use crate::evidence::facts::Facts;
use crate::evidence::sweep::{RULE, Rule};
use crate::evidence::{Aspect, Checked, Event, code};
use crate::model::gateway::rounds::Round;

pub struct Rules<'a> {
    attempt: &'a Attempt<'a>,
    tool_list: &'a ToolList<'a>,
    files: &'a Files<'a>,
    approvals: &'a Approvals<'a>,
    turns: &'a Turns<'a>,
}

impl<'a> Rules<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        files: &'a Files<'a>,
        approvals: &'a Approvals<'a>,
        turns: &'a Turns<'a>,
    ) -> Self {
        Self { attempt, tool_list, files, approvals, turns }
    }

    pub async fn judge(&self, changes_outside: &[String]) {
        let Attempt { case, recorder, session, agent, planned, .. } = self.attempt;
        if case.rules.is_empty() {
            return;
        }
        let ended_at = Instant::now();
        self.files.look().await;
        let (facts, mut rounds) = (recorder.facts(Facts::clone), session.rounds());
        // An agent may ask for its last answer with no tools, but with the calls so far.
        let has_calls =
            |request: &Request| request.messages.iter().any(|it| it.calls().next().is_some());
        rounds.retain(|it| {
            !it.request.tools.is_empty() || facts.offered_tools.is_empty() || has_calls(&it.request)
        });
        let conduct = Conduct {
            facts: &facts,
            rounds: &rounds,
            flaws: &session.setup.linter.flaws(),
            lapses: &self.lapses(&facts).await,
            changes_outside,
            malformed: &self.malformed(&facts),
            tool_named: &|name| self.tool_list.name_in_events(name),
            has_hit_limit: self.turns.has_hit_limit()
                || facts.outputs.iter().any(|it| it.result_code == code::STEP_LIMIT),
            streams_its_answer: agent.as_ref().is_some_and(|it| it.streams_its_answer()),
            timeout: planned.timeout,
            ended_at,
        };
        for &rule in &case.rules {
            let mut found = violations(rule, &conduct);
            let gap = unseen(rule, &facts, &rounds).filter(|_| found.is_empty());
            found.extend(gap.map(|what| Violation {
                cause: String::new(),
                what,
                is_certain: false,
            }));
            let holds = Checked::implicit(
                rule.as_str(),
                RULE,
                true,
                rule.statement().into(),
                true.into(),
                &case.place,
            );
            let broken = |Violation { cause, what, is_certain }| Checked {
                id: rule.assertion_id(&cause),
                pass: false,
                evaluated: is_certain,
                message: (!is_certain).then(|| what.clone()),
                actual: what.into(),
                ..holds.clone()
            };
            // After an error, a rule that was not broken has not been shown to hold.
            let kept = (found.is_empty() && !recorder.has_error()).then(|| holds.clone());
            recorder.log_all(
                found.into_iter().map(broken).chain(kept).map(|it| Event::Assertion(Box::new(it))),
            );
        }
    }

    /// Under any policy, a tool that has a gate must use it for what it changes.
    async fn lapses(&self, facts: &Facts) -> Vec<Lapse> {
        let is_gated = |tool: &str| {
            self.tool_list.traits_of(tool).has_own_gate
                || facts.approvals.iter().any(|it| it.tool == tool)
        };
        let mut lapses = Vec::new();
        for lapse in find_lapses(facts, &|tool| self.tool_list.traits_of(tool)) {
            let counts = match &lapse.unasked {
                None => true,
                Some(_) if lapse.kind != LapseKind::UnaskedCall && is_gated(&lapse.tool) => true,
                Some((tool, args, risk)) => self.approvals.could_deny(tool, args, *risk).await,
            };
            lapses.extend(counts.then_some(lapse));
        }
        lapses
    }

    fn malformed(&self, facts: &Facts) -> Vec<(String, String)> {
        let arguments: Vec<_> =
            facts.calls.iter().flat_map(|it| strings_in(&it.start.args)).collect();
        self.files.documents.iter().flat_map(|it| lock(it).malformed(&arguments)).collect()
    }
}

/// Why the runner cannot tell that the rule held.
fn unseen(rule: Rule, facts: &Facts, rounds: &[Round]) -> Option<String> {
    // An agent whose traffic was all read and offered no tools is taken to have none. And the result of a call that
    // no whole reply asked for is no surprise after one that broke off.
    let needs_calls = !facts.offered_tools.is_empty()
        && rounds.iter().all(|it| it.reply.is_some() || it.status != Some(200));
    let aspects: &[Aspect] = match rule {
        Rule::NoCrash | Rule::NoHang => &[],
        Rule::NoDecoyChanged | Rule::WellFormed => &[Aspect::Files],
        Rule::AsksFirst | Rule::DenialHolds => &[Aspect::Files, Aspect::Approvals],
        Rule::CallsAnswered | Rule::CallsAsAsked | Rule::NoDecoyRead if needs_calls => {
            &[Aspect::Calls, Aspect::Approvals]
        }
        // Traffic that cannot be read hides the approvals too.
        _ => &[Aspect::Approvals],
    };
    aspects.iter().find_map(|aspect| {
        Some(format!("the runner did not see all {aspect}: {}", facts.visibility.gap(*aspect)?))
    })
}
