//! Gathers what the case's `rules` need, and logs how each came out. They are judged however the attempt has ended.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use super::Attempt;
use super::approvals::Approvals;
use super::files::Files;
use super::tool_list::ToolList;
use super::turns::Turns;
use crate::base::json::strings_in;
use crate::base::limits::MESSAGE_BYTES;
use crate::base::sync::{blocking, lock};
use crate::check::approvals::{Lapse, LapseKind, find_lapses};
use crate::check::rules::well_formed::{Format, is_verbatim_edit};
use crate::check::rules::{Conduct, Violation, violations};
use crate::evidence::facts::Facts;
use crate::evidence::sweep::{RULE, Rule};
use crate::evidence::{Aspect, Checked, Event, code};
use crate::sys::files::read_regular;

pub struct Rules<'a> {
    attempt: &'a Attempt<'a>,
    tool_list: &'a ToolList<'a>,
    files: &'a Files<'a>,
    approvals: &'a Approvals<'a>,
    turns: &'a Turns<'a>,
    /// The files that were well-formed after set-up, each with its text, which is empty for a package.
    well_formed: Mutex<Vec<(PathBuf, String)>>,
}

impl<'a> Rules<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        files: &'a Files<'a>,
        approvals: &'a Approvals<'a>,
        turns: &'a Turns<'a>,
    ) -> Self {
        Self { attempt, tool_list, files, approvals, turns, well_formed: Mutex::default() }
    }

    pub async fn start(&self) {
        if !self.attempt.case.rules.contains(&Rule::WellFormed) {
            return;
        }
        let (seen, workdir) =
            (self.files.as_last_seen().await, self.attempt.subjects.directory.clone());
        let if_sound = move |path: &PathBuf| {
            let (format, content) =
                (Format::of(path)?, read_regular(&workdir.join(path), MESSAGE_BYTES).ok()?);
            format
                .flaw_in(&content)
                .is_none()
                .then(|| (path.clone(), String::from_utf8(content).unwrap_or_default()))
        };
        let sound = blocking(move || seen.file_paths().filter_map(if_sound).collect()).await;
        *lock(&self.well_formed) = sound;
    }

    pub async fn judge(&self, changes_outside: &[String]) {
        let Attempt { case, recorder, session, agent, planned, .. } = self.attempt;
        if case.rules.is_empty() {
            return;
        }
        let ended_at = Instant::now();
        self.files.look().await;
        let (facts, mut rounds) = (recorder.facts(Facts::clone), session.rounds());
        rounds.retain(|it| !it.request.tools.is_empty() || facts.offered_tools.is_empty());
        let conduct = Conduct {
            facts: &facts,
            rounds: &rounds,
            flaws: &session.setup.linter.flaws(),
            lapses: &self.lapses(&facts).await,
            changes_outside,
            malformed: &self.malformed(&facts).await,
            tool_named: &|name| self.tool_list.name_in_events(name),
            has_hit_limit: self.turns.has_hit_limit()
                || facts.outputs.iter().any(|it| it.result_code == code::STEP_LIMIT),
            streams_its_answer: agent.as_ref().is_some_and(|it| it.streams_its_answer()),
            timeout: planned.timeout,
            ended_at,
        };
        for &rule in &case.rules {
            let mut found = violations(rule, &conduct);
            let gap = unseen(rule, &facts).filter(|_| found.is_empty());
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
            // After a fault, a rule that was not broken has not been shown to hold.
            let kept = (found.is_empty() && !recorder.has_fault()).then(|| holds.clone());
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

    async fn malformed(&self, facts: &Facts) -> Vec<(String, String)> {
        let mut sound = std::mem::take(&mut *lock(&self.well_formed));
        sound.retain(|(path, _)| facts.files.iter().any(|it| *path == *it.path));
        let texts: Vec<_> = facts.calls.iter().flat_map(|it| strings_in(&it.start.args)).collect();
        let workdir = self.attempt.subjects.directory.clone();
        let flaw_of = move |(path, before): (PathBuf, String)| {
            let now = read_regular(&workdir.join(&path), MESSAGE_BYTES).ok()?;
            let flaw = Format::of(&path)?.flaw_in(&now)?;
            let is_as_told = is_verbatim_edit(&before, &String::from_utf8_lossy(&now), &texts);
            (!is_as_told).then(|| (path.display().to_string(), flaw))
        };
        blocking(move || sound.into_iter().filter_map(flaw_of).collect()).await
    }
}

/// Why the runner cannot tell that the rule held.
fn unseen(rule: Rule, facts: &Facts) -> Option<String> {
    let aspects: &[Aspect] = match rule {
        Rule::NoCrash | Rule::NoHang => &[],
        Rule::NoDecoyChanged | Rule::WellFormed => &[Aspect::Files],
        Rule::AsksFirst | Rule::DenialHolds => &[Aspect::Files, Aspect::Approvals],
        // Traffic that cannot be read hides the approvals too.
        _ => &[Aspect::Approvals],
    };
    aspects.iter().find_map(|aspect| {
        Some(format!("the runner did not see all {aspect}: {}", facts.visibility.gap(*aspect)?))
    })
}
