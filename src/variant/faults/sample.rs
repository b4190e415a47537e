//! A passing case, with the points at which a fault can strike.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::case::Case;
use crate::case::assertion::Kind;
use crate::case::catalog::{Catalog, ToolInfo};
use crate::case::mocks::{Entry, Speech};
use crate::check;
use crate::conversation::{Tool, Usage};
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::{Exchange, Facts, Purpose, TakenStep};
use crate::evidence::{CallId, Event, ExchangeId, Execution, Lint, Outcome, StepKind, ToolSource};
use crate::model::common::names::wire_names;
use crate::model::dialect::{self, Api};
use crate::protocol::Risk;
use crate::subject::PackageLauncher;
use crate::sys::files::read_regular;
use crate::variant::{Edit, twin};

/// What the model says once a fault has led the agent off the script.
const LAST_WORD: &str = "Done.";
/// Of a file that a variant holds a copy of.
const LONGEST_TEXT_BYTES: usize = 64 << 10;

pub const FURTHER_MESSAGE: &str = "Please go on.";

/// What the case has shown when it was watched, and given a further turn.
pub struct Rehearsal {
    pub facts: Arc<Facts>,
    pub has_same_effects: bool,
}

pub struct Sample<'a> {
    pub launcher: &'a PackageLauncher,
    catalog: &'a Catalog,
    /// The case on a script of the replies that it got.
    pub case: Case,
    pub facts: Facts,
    /// One for each entry of that script.
    pub replies: Vec<Reply>,
    /// If there are any.
    with_side_replies: Option<Vec<Reply>>,
    pub offered: Vec<Tool>,
    /// Each text that a changed file has been seen with, by its path.
    pub versions: BTreeMap<String, Vec<String>>,
    pub rehearsal: Option<Rehearsal>,
    /// In this case or another, the agent has taken a further turn in its conversation.
    pub agent_resumes: bool,
    /// By the names that a model is given.
    own_names: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Reply {
    pub entry: Entry,
    /// Counted from 1.
    pub user_turn: usize,
    pub approvals_before: usize,
    pub api: Api,
    usage: Option<Usage>,
    pub is_streamed: bool,
    /// A whole reply for the task, which a fault can take the place of.
    pub is_point: bool,
    pub is_side: bool,
    /// If it went to a sub-agent: the call that has started that.
    pub caller: Option<CallId>,
    /// The names of the tools in its request.
    pub offered: Arc<[String]>,
}

impl<'a> Sample<'a> {
    pub fn new(
        launcher: &'a PackageLauncher,
        catalog: &'a Catalog,
        original: &Case,
        evidence: Evidence,
    ) -> Self {
        let mut case = twin::of(original, &evidence.facts).case;
        // A snapshot belongs to the case's id, and a fault takes time.
        case.retain_assertions(|it| !matches!(it.kind, Kind::Snapshot(_) | Kind::TimeUnder(_)));
        if let Some(script) = &mut case.mocks.script {
            let own = original
                .mocks
                .script
                .as_ref()
                .and_then(|it| it.default_response.as_ref()?.text.as_deref());
            script.default_response = Some(Speech::of_text(own.unwrap_or(LAST_WORD)));
            case.expected_outcome.get_or_insert((Outcome::Success, original.place.clone()));
        }

        // A finding that is saved must stay confined in a run without the flag.
        if launcher.project.sandbox_flag == Some(true) {
            case.sandbox.is_on = Some(true);
        }
        let all = replies_in(&evidence, original);
        let replies: Vec<_> = all.iter().filter(|it| !it.is_side).cloned().collect();
        let mut sample = Self {
            launcher,
            catalog,
            case,
            offered: tools_offered_in(&evidence.facts),
            versions: versions_in(&evidence),
            facts: evidence.facts,
            with_side_replies: Some(all).filter(|it| it.len() > replies.len()),
            replies,
            rehearsal: None,
            agent_resumes: false,
            own_names: wire_names(catalog.tools.iter().map(|it| it.name.as_str()).collect()),
        };
        sample.write_script();
        sample
    }

    fn write_script(&mut self) {
        if let Some(script) = &mut self.case.mocks.script {
            script.entries = self
                .replies
                .iter()
                .map(|it| Entry { usage: it.usage, ..it.entry.clone() })
                .collect();
        }
    }

    /// For a case that does not pass. A title does better with no entry in the script, while a plan needs its own. Returns
    /// whether that changes anything.
    pub fn try_with_side_replies(&mut self) -> bool {
        let Some(all) = self.with_side_replies.take() else { return false };
        self.replies = all;
        self.write_script();
        true
    }

    pub fn all_replies(&self) -> Edit {
        Edit::Replies { kept: self.replies.len(), faulty: Vec::new(), rest: 0..0 }
    }

    /// The whole case, and then another turn if it has an agent of its own.
    pub fn with_a_further_turn(&self) -> Vec<Edit> {
        [self.all_replies()]
            .into_iter()
            .chain(self.has_own_agent().then_some(Edit::Turn(FURTHER_MESSAGE)))
            .collect()
    }

    pub fn learn(&mut self, rehearsal: Rehearsal) {
        let facts = &rehearsal.facts;
        let remembers = facts.user_turns > self.facts.user_turns
            && self.first_message().is_some_and(|it| check::last_request_holds(facts, it))
            && !facts.lints.iter().any(|(it, _)| it.lint == Lint::LostHistory);
        if let Some(agent) = self.case.agent.as_mut().filter(|_| remembers) {
            agent.remembers = Some(true);
        }
        self.rehearsal = Some(rehearsal);
    }

    /// Each message that is meant for the model, with the index of its step.
    pub fn messages(&self) -> impl Iterator<Item = (usize, &str)> {
        let steps = self.facts.steps.iter().enumerate();
        steps
            .filter(|(_, it)| it.kind == StepKind::UserInput && !it.is_a_slash_command())
            .map(|(index, it)| (index, it.label.trim()))
    }

    /// After the last slash command, if one follows that. Such a command may start the conversation anew.
    pub fn first_message(&self) -> Option<&str> {
        let command = self.facts.steps.iter().rposition(TakenStep::is_a_slash_command);
        let later = self.messages().find(|(step, _)| Some(*step) > command);
        Some(later.or(self.messages().next())?.1)
    }

    /// As `/compact` does.
    pub fn has_a_slash_command_that_asks_aside(&self) -> bool {
        let facts = &self.facts;
        facts.exchanges.iter().any(|it| {
            facts.purpose_of(it.request.exchange) == Purpose::Side
                && facts.step_of_turn(it.user_turn).is_some_and(TakenStep::is_a_slash_command)
        })
    }

    /// Whether the agent has been seen to fail in no turn, though the last was about nothing and got a stock reply.
    pub fn takes_any_words(&self) -> bool {
        let answers = &self.watched().answers;
        answers.len() > self.facts.answers.len()
            && answers.iter().all(|it| it.status != Execution::Failed)
    }

    /// Whether the agent has been seen to carry its whole conversation into a further turn.
    pub fn remembers(&self) -> bool {
        self.case.agent.as_ref().is_some_and(|it| it.remembers == Some(true))
    }

    /// With no fault, it keeps only a part of its earlier turns, which may be by design.
    pub fn forgets_between_turns(&self) -> bool {
        let has_lost =
            |facts: &Facts| facts.lints.iter().any(|(it, _)| it.lint == Lint::LostHistory);
        self.remembers()
            && has_lost(self.watched())
            && (self.facts.user_turns > 1 || !has_lost(&self.facts))
    }

    /// With the effects.
    pub fn watched(&self) -> &Facts {
        self.rehearsal.as_ref().map_or(&self.facts, |it| &it.facts)
    }

    /// That of a file which the case puts into the work directory.
    pub fn text_at_the_start(&self, path: &str) -> Option<String> {
        let (surroundings, path) = (&self.case.surroundings, Path::new(path));
        if let Some((_, text)) = surroundings.files.iter().rfind(|(it, _)| it == path) {
            return Some(text.clone()).filter(|it| !it.contains("${{"));
        }
        let source = surroundings.copies.iter().rev().find_map(|(from, to)| {
            let below = path.strip_prefix(to.strip_prefix(".").unwrap_or(to)).ok()?;
            Some(from.iter().chain(below).collect::<PathBuf>())
        })?;
        let bytes =
            read_regular(&self.launcher.package.fixtures_dir().join(source), LONGEST_TEXT_BYTES)
                .ok()?;
        String::from_utf8(bytes).ok()
    }

    /// The package's tool of this name, in a request or in a case.
    pub fn tool(&self, name: &str) -> Option<&'a ToolInfo> {
        self.catalog.tool(self.own_names.get(name).map_or(name, String::as_str)).ok()
    }

    /// The runner's own loop is not under test.
    pub fn has_own_agent(&self) -> bool {
        self.case.agent.as_ref().is_some_and(|it| !it.choice.is_builtin())
    }

    /// Whether it works on a server that the runner does not start, where no decoy is.
    pub fn is_remote(&self, tool: &str) -> bool {
        let settings = &self.launcher.package.settings;
        self.tool(tool).is_some_and(|it| settings.is_remote(&it.source))
    }

    /// Whether the sweep may call it in ways that the case does not.
    pub fn is_harmless(&self, tool: &str) -> bool {
        self.is_contained(tool)
            || self.is_always_mocked(tool)
            || self.risk_of(tool) == Some(Risk::Low)
    }

    /// Whether a call of `tool` can reach nothing but the attempt's own files.
    pub fn is_contained(&self, tool: &str) -> bool {
        let setting = self
            .launcher
            .package
            .settings
            .sandbox
            .under(&self.case.sandbox)
            .in_force(self.launcher.project.sandbox_flag);
        !self.is_remote(tool) && setting.is_some_and(|it| !it.reaches_out() && it.write.is_empty())
    }

    /// `None` for a tool of the agent's own, of which the settings say nothing.
    pub fn risk_of(&self, tool: &str) -> Option<Risk> {
        let mut declared = self
            .case
            .agent
            .iter()
            .flat_map(|it| it.choice.declared_risks(&self.launcher.package.settings));
        declared.find(|it| it.tool == tool).map(|it| it.risk).or(self.tool(tool).map(|it| it.risk))
    }

    pub fn is_always_mocked(&self, tool: &str) -> bool {
        let name = self.tool(tool).map_or(tool, |it| &it.name);
        self.case.mocks.of_tool(name).is_some()
            && !self
                .facts
                .calls
                .iter()
                .any(|it| it.start.tool == name && it.source() == ToolSource::Executed)
    }
}

fn replies_in(Evidence { records, facts, .. }: &Evidence, case: &Case) -> Vec<Reply> {
    let (mut replies, mut approvals_before) = (Vec::new(), 0);
    let mut offered = check::tools_by_request(facts);
    for record in records {
        approvals_before += usize::from(matches!(record.event, Event::ApprovalRequired { .. }));
        let Event::ModelResponse(response) = &record.event else { continue };
        let exchange = facts.exchanges.get(response.exchange.index());
        let Some(exchange) = exchange.filter(|it| twin::is_scriptable(it, facts)) else {
            continue;
        };
        let Some(api) = exchange.request.api.as_deref().and_then(dialect::named) else { continue };
        let is_side = facts.purpose_of(response.exchange) == Purpose::Side;

        replies.push(Reply {
            entry: Entry { usage: None, ..twin::entry_for(exchange, facts, &case.place) },
            user_turn: exchange.user_turn,
            approvals_before,
            api,
            usage: response.reply.usage,
            is_streamed: response.streamed,
            is_point: response.error.is_none() && !is_side,
            is_side,
            caller: caller_of(exchange, facts),
            offered: offered.remove(&response.exchange).unwrap_or_default(),
        });
    }
    replies
}

fn versions_in(evidence: &Evidence) -> BTreeMap<String, Vec<String>> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for record in &evidence.records {
        if let Event::FileArtifact(file) = &record.event {
            versions.entry(file.path.clone()).or_default().extend(file.text.clone());
        }
    }
    versions
}

fn caller_of(exchange: &Exchange, facts: &Facts) -> Option<CallId> {
    let is_of_another_thread = |asked_in: ExchangeId| {
        let earlier = &facts.exchanges[asked_in.index()];
        asked_in < exchange.request.exchange
            && earlier.user_turn == exchange.user_turn
            && earlier.request.thread != exchange.request.thread
    };
    let open = facts.calls_open_at(exchange.asked_at);
    Some(
        open.filter(|it| it.start.asked_in.is_some_and(is_of_another_thread)).last()?.start.call_id,
    )
}

pub fn tools_offered_in(facts: &Facts) -> Vec<Tool> {
    let mut offered = Vec::<Tool>::new();
    for request in facts.exchanges.iter().filter(|it| it.is_agents_turn()).map(|it| &it.request) {
        let Some((api, fields)) =
            request.api.as_deref().and_then(dialect::named).zip(request.fields.as_ref())
        else {
            continue;
        };
        for tool in dialect::tools_in(api, fields) {
            if offered.iter().all(|it| it.name != tool.name) {
                offered.push(tool);
            }
        }
    }
    offered
}
