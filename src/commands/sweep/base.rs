//! A passing case as data, with the points at which a fault can strike.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::base::json::items;
use crate::case::catalog::ToolInfo;
use crate::case::policy::Policy;
use crate::case::written::{self, Keys};
use crate::case::{AgentChoice, Case};
use crate::commands::promote::case::{self as promote, NothingToPromote, portable};
use crate::conversation::Tool;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::Facts;
use crate::evidence::{Event, Outcome, Role, ToolSource};
use crate::model::common::names::wire_names;
use crate::model::dialect::{self, Api};
use crate::project::sandbox::SandboxSetting;
use crate::protocol::Risk;
use crate::run::Member;
use crate::subject::sandbox::SandboxPlan;

/// What the model says once a fault has led the agent off the script.
const LAST_WORD: &str = "Done.";

pub struct Base<'a> {
    pub member: &'a Member,
    pub case: Arc<Case>,
    /// The case with its own assertions, on a script of the replies that it got.
    pub twin: Keys,
    pub replies: Vec<ScriptedReply>,
    /// The other choice for `replies`, if they differ: with the replies to side requests, or without.
    other_replies: Option<Vec<ScriptedReply>>,
    pub offered: Vec<Tool>,
    /// By the names that a model is given.
    own_names: BTreeMap<String, String>,
    pub facts: Facts,
    pub duration_ms: u64,
    /// The sweep has switched the sandbox on, and may switch it off again.
    pub adds_sandbox: bool,
}

#[derive(Clone)]
pub struct ScriptedReply {
    pub entry: Value,
    /// Counted from 1.
    pub user_turn: usize,
    pub approvals_before: usize,
    pub api: Api,
    pub is_streamed: bool,
    /// A whole reply in the agent's main conversation, which a fault can take the place of.
    pub is_point: bool,
    is_to_side_request: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Unsweepable {
    #[error("it is written in Rust, so the sweep cannot change its steps")]
    InRust,
    #[error("its policy needs a person")]
    AsksAPerson,
    #[error("it needs a real model, and has no recording; `--record` makes one")]
    NoRecording,
    #[error("its file has changed, and cannot be read")]
    Unreadable,
    #[error("its agent asked no model")]
    NoReply(#[from] NothingToPromote),
}

pub fn obstacle(case: &Case) -> Option<Unsweepable> {
    match (case.rust_body, &case.policy) {
        (Some(_), _) => Some(Unsweepable::InRust),
        (_, Policy::Ask) => Some(Unsweepable::AsksAPerson),
        _ => None,
    }
}

impl<'a> Base<'a> {
    pub fn new(
        member: &'a Member,
        case: &Arc<Case>,
        evidence: Evidence,
    ) -> Result<Self, Unsweepable> {
        let original = written::keys_of_attempt(&member.launcher.project.root, &evidence.start)
            .ok_or(Unsweepable::Unreadable)?;
        let mut twin = match case.agent {
            Some(_) => promote::scenario(&evidence, original)?.case,
            None => promote::without_live_keys(original, &evidence, &mut Vec::new()),
        };
        let (all, offered) = replies_in(&evidence);
        let replies: Vec<_> = all.iter().filter(|it| !it.is_to_side_request).cloned().collect();
        let other_replies = Some(all).filter(|it| it.len() > replies.len());
        let mut whole = Value::Object(std::mem::take(&mut twin));
        // A snapshot belongs to the case's id, and a fault takes time.
        retain_assertions(&mut whole, &|it| it["type"] != "snapshot" && it["type"] != "time_under");
        whole["rules"] = json!(["no-crash"]);
        if case.agent.is_some() {
            let last_word = case
                .mocks
                .script
                .as_ref()
                .and_then(|it| it.default_response.as_ref()?.text.as_deref());
            whole["mocks"]["llm"]["responses"] =
                replies.iter().map(|it| it.entry.clone()).collect();
            whole["mocks"]["llm"]["default_response"] = last_word.unwrap_or(LAST_WORD).into();
            whole["expected_outcome"] =
                json!(case.expected_outcome.as_ref().map_or(Outcome::Success, |it| it.0));
        }
        let Value::Object(mut twin) = whole else { return Err(Unsweepable::Unreadable) };
        let adds_sandbox = can_add_sandbox(member, case);
        // A finding that is saved must stay confined in a run without the flag.
        let is_by_flag = member.launcher.project.sandbox_flag == Some(true)
            && !twin.get("sandbox").is_some_and(Value::is_object);
        twin.extend((adds_sandbox || is_by_flag).then(|| ("sandbox".to_owned(), true.into())));
        let (duration_ms, facts) = (evidence.finish.duration_ms, evidence.facts);
        Ok(Self {
            member,
            case: Arc::clone(case),
            twin,
            replies,
            other_replies,
            offered,
            own_names: wire_names(member.catalog.tools.iter().map(|it| it.name.as_str()).collect()),
            facts,
            duration_ms,
            adds_sandbox,
        })
    }

    /// Changes a twin that does not pass, if there is something left to try. A title does better with no entry in the
    /// script, while a plan needs its own, and some cases need more than the sandbox allows.
    pub fn fall_back(&mut self) -> bool {
        let had_side_replies = self.replies.iter().any(|it| it.is_to_side_request);
        if let Some(other) = &mut self.other_replies {
            std::mem::swap(other, &mut self.replies);
            self.twin["mocks"]["llm"]["responses"] =
                self.replies.iter().map(|it| it.entry.clone()).collect();
            if !had_side_replies {
                return true;
            }
        }
        std::mem::take(&mut self.adds_sandbox) && self.twin.shift_remove("sandbox").is_some()
    }

    /// The runner's own loop is not under test.
    pub fn has_own_agent(&self) -> bool {
        self.case.agent.as_ref().is_some_and(|it| !matches!(it.choice, AgentChoice::Builtin { .. }))
    }

    /// The package's tool of this name, in a request or in a case.
    pub fn tool(&self, name: &str) -> Option<&'a ToolInfo> {
        let catalog = &self.member.catalog;
        catalog.tool(self.own_names.get(name).map_or(name, String::as_str)).ok()
    }

    /// Whether it works on a server that the runner does not start, where no decoy is.
    pub fn is_remote(&self, tool: &str) -> bool {
        let settings = &self.member.launcher.package.settings;
        self.tool(tool).is_some_and(|it| settings.is_remote(&it.source))
    }

    /// Whether a call of `tool` can reach nothing but the attempt's own files.
    pub fn is_contained(&self, tool: &str) -> bool {
        let launcher = &self.member.launcher;
        let setting = launcher
            .package
            .settings
            .sandbox
            .under(&self.case.sandbox)
            .in_force(launcher.project.sandbox_flag);
        !self.is_remote(tool)
            && (self.adds_sandbox
                || setting.is_some_and(|it| !it.has_network() && it.write.is_empty()))
    }

    /// Whether the sweep may call it in ways that the case does not.
    pub fn is_harmless(&self, tool: &str) -> bool {
        self.is_contained(tool)
            || self.is_always_mocked(tool)
            || self.risk_of(tool) == Some(Risk::Low)
    }

    /// `None` for a tool of the agent's own, of which the settings say nothing.
    pub fn risk_of(&self, tool: &str) -> Option<Risk> {
        let declared = match self.case.agent.as_ref().map(|it| &it.choice) {
            Some(AgentChoice::Command(agent)) => {
                &self.member.launcher.package.settings.agents[agent].risks[..]
            }
            _ => &[],
        };
        declared
            .iter()
            .find(|it| it.tool == tool)
            .map(|it| it.risk)
            .or(self.tool(tool).map(|it| it.risk))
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

    /// The case with nothing of its own to check, to be judged by all rules.
    pub fn bare(&self) -> Value {
        let mut keys = self.twin.clone();
        for key in [
            "assertions",
            "expected",
            "expected_outcome",
            "model_calls",
            "max_steps",
            "stop_on_failure",
        ] {
            keys.shift_remove(key);
        }
        let mut keys = Value::Object(keys);
        retain_assertions(&mut keys, &|_| false);
        keys["rules"] = "all".into();
        // A mock that stood for a real tool in all its calls must do so in any further one.
        let mocks =
            keys.pointer_mut("/mocks/tools").and_then(Value::as_object_mut).into_iter().flatten();
        for (tool, mock) in mocks.filter_map(|(tool, mock)| Some((tool, mock.as_object_mut()?))) {
            if self.is_always_mocked(tool) {
                mock.shift_remove("times");
            }
        }
        keys
    }
}

fn can_add_sandbox(member: &Member, case: &Case) -> bool {
    let (launcher, mut on) = (&member.launcher, SandboxSetting::default());
    on.is_on = Some(true);
    launcher.project.sandbox_flag.is_none()
        && launcher.package.settings.sandbox.under(&case.sandbox).is_on.is_none()
        && SandboxPlan::new(launcher, &on).is_ok()
}

fn retain_assertions(case: &mut Value, is_kept: &dyn Fn(&Value) -> bool) {
    let narrow = |holder: &mut Value, key: &str| {
        let Some(fields) = holder.as_object_mut() else { return };
        let Some(written) = fields.get(key) else { return };
        let listed =
            if written.is_array() { items(written) } else { std::slice::from_ref(written) };
        let kept: Vec<_> = listed.iter().filter(|it| is_kept(it)).cloned().collect();
        if kept.is_empty() {
            fields.shift_remove(key)
        } else {
            fields.insert(key.to_owned(), kept.into())
        };
    };
    narrow(case, "assertions");
    if let Some(Value::Array(steps)) = case.get_mut("steps") {
        steps.retain_mut(|step| {
            let only_asserts = step.get("assert").is_some();
            narrow(step, "assertions");
            narrow(step, "assert");
            !only_asserts || step.get("assert").is_some()
        });
    }
}

/// Also gives the tools that the requests offered.
fn replies_in(evidence: &Evidence) -> (Vec<ScriptedReply>, Vec<Tool>) {
    let (mut replies, mut offered) = (Vec::new(), Vec::<Tool>::new());
    let (mut user_turn, mut approvals_before, mut has_tools) = (0, 0, false);
    let (mut open, mut newest) = (std::collections::HashMap::new(), 0);
    for record in &evidence.records {
        match &record.event {
            Event::UserMessage { .. } => user_turn += 1,
            Event::ApprovalRequired { .. } => approvals_before += 1,
            Event::ModelRequest(request) if request.role == Role::Agent => {
                has_tools =
                    request.tool_names.as_ref().map_or(has_tools, |names| !names.is_empty());
                let Some(api) = request.api.as_deref().and_then(dialect::named) else { continue };
                let tools = request.fields.iter().flat_map(|fields| dialect::tools_in(api, fields));
                let new: Vec<_> =
                    tools.filter(|tool| offered.iter().all(|it| it.name != tool.name)).collect();
                offered.extend(new);
                newest = request.exchange;
                open.insert(
                    request.exchange,
                    (api, !has_tools && !evidence.facts.offered_tools.is_empty()),
                );
            }
            Event::ModelResponse(response) if response.status.is_some() => {
                let Some((api, is_side_request)) = open.remove(&response.exchange) else {
                    continue;
                };
                // A side request that ran beside another has no fixed place in the script.
                if is_side_request && (!open.is_empty() || response.exchange != newest) {
                    continue;
                }
                replies.push(ScriptedReply {
                    entry: portable(promote::script_entry(response), evidence),
                    user_turn,
                    approvals_before,
                    api,
                    is_streamed: response.streamed,
                    is_point: response.error.is_none() && !is_side_request,
                    is_to_side_request: is_side_request,
                });
            }
            _ => {}
        }
    }
    (replies, offered)
}
