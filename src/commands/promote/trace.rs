//! `promote --trace`: a draft scenario for each conversation of a trace.

use std::cell::RefCell;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::base::json::each_string;
use crate::base::limits::{SOURCE_BYTES, TRACE_BYTES, too_large};
use crate::base::program;
use crate::base::redact::Redactor;
use crate::base::text::{count, quoted_list, safe_file_name, stable_hash, suggest};
use crate::case::agent::default_max_steps;
use crate::case::{Scope, discover, written};
use crate::commands::new::create_case;
use crate::commands::{Failure, Outcome};
use crate::evidence::Suite;
use crate::project::settings::BUILTIN_AGENT;
use crate::run::Member;
use crate::service::masking::Masking;
use crate::source::{Problem, SourceFile, variables};
use crate::trace::{self, Call, Conversation, Message, Reply, Tool};
use crate::ui;

/// What a conversation gives a case, turn by turn.
#[derive(Default)]
struct Draft<'a> {
    turns: Vec<String>,
    replies: Vec<Reply>,
    /// With its result, if the trace has one.
    calls: Vec<(&'a Call, Option<&'a Value>)>,
    most_replies_in_a_turn: usize,
}

impl<'a> Draft<'a> {
    fn of(conversation: &'a Conversation) -> Self {
        let (mut draft, mut replies_in_turn, mut open) = (Self::default(), 0, 0);
        for message in &conversation.messages {
            let has_answered = draft.replies.last().is_some_and(|it| it.calls.is_empty());
            match (message, draft.turns.last_mut()) {
                (Message::User(text), Some(turn)) if replies_in_turn == 0 => {
                    *turn += &format!("\n\n{text}")
                }
                // In the middle of a turn, it is the agent's own reminder.
                (Message::User(_), Some(_)) if !has_answered => {}
                (Message::User(text), _) => {
                    draft.turns.push(text.clone());
                    replies_in_turn = 0;
                }
                (Message::Reply(_), None) => {}
                (Message::Reply(reply), Some(_)) => {
                    // A reply with no call would end the turn, so it goes with the next.
                    let before = draft.replies.pop_if(|_| has_answered && replies_in_turn > 0);
                    let texts = before
                        .iter()
                        .chain([reply])
                        .map(|it| it.text.as_str())
                        .filter(|it| !it.is_empty());
                    draft.replies.push(Reply {
                        text: texts.collect::<Vec<_>>().join("\n\n"),
                        ..reply.clone()
                    });
                    open = draft.calls.len();
                    draft.calls.extend(reply.calls.iter().map(|it| (it, None)));
                    replies_in_turn += 1;
                    draft.most_replies_in_a_turn =
                        draft.most_replies_in_a_turn.max(replies_in_turn);
                }
                (Message::ToolResult { call_id, output }, _) => {
                    let is_its = |(call, result): &&mut (&Call, Option<&Value>)| {
                        result.is_none()
                            && (call_id.is_none() || call.id.is_none() || call.id == *call_id)
                    };
                    if let Some((_, result)) = draft.calls[open..].iter_mut().find(is_its) {
                        *result = Some(output);
                    }
                }
            }
        }
        if replies_in_turn == 0 {
            draft.turns.pop();
        }
        draft
    }

    fn script(&self) -> Vec<Value> {
        let entry = |Reply { text, calls }: &Reply| {
            let calls: Value =
                calls.iter().map(|it| json!({"name": it.name, "args": it.args})).collect();
            match (text.is_empty(), calls == json!([])) {
                (_, true) => json!({"response": text}),
                (true, _) => json!({"tool_calls": calls}),
                _ => json!({"response": text, "tool_calls": calls}),
            }
        };
        self.replies.iter().map(entry).collect()
    }

    fn mocks(&self, conversation: &Conversation, member: &Member) -> Map<String, Value> {
        let mut mocks = Map::new();
        for (name, tool) in self
            .calls
            .iter()
            .map(|(it, _)| (&it.name, conversation.tools.iter().find(|tool| tool.name == it.name)))
        {
            if mocks.contains_key(name) {
                continue;
            }
            let of_tool = self.calls.iter().filter(|(it, _)| it.name == *name);
            let outputs: Vec<_> = of_tool
                .map(|(_, output)| output.filter(|it| !it.is_null()).cloned().unwrap_or("".into()))
                .collect();
            let mut mock = if outputs.iter().all(|it| *it == outputs[0]) {
                json!({"response": outputs[0]})
            } else {
                json!({"responses": outputs})
            };
            if let Some(Tool { description, parameters, .. }) =
                tool.filter(|_| member.catalog.tool(name).is_err())
            {
                for (key, value) in
                    [("description", json!(description)), ("parameters", json!(parameters))]
                {
                    if !value.is_null() {
                        mock[key] = value;
                    }
                }
            }
            mocks.insert(name.clone(), mock);
        }
        mocks
    }

    fn keys(&self, conversation: &Conversation, agent: &str, member: &Member) -> Value {
        let mut keys = json!({"description": "A draft from a trace. Accept its snapshot, or write assertions in its place.", "agent": agent});
        if agent == BUILTIN_AGENT && !conversation.system.is_empty() {
            keys["agent"] = json!({"system": conversation.system});
        }
        if self.most_replies_in_a_turn > default_max_steps(false) {
            keys["max_steps"] = self.most_replies_in_a_turn.into();
        }
        // It fails until someone has read it.
        keys["assertions"] = json!([{"type": "snapshot", "value": "transcript"}]);
        keys["steps"] = self.turns.iter().map(|it| json!({"user_input": it})).collect();
        keys["mocks"] = json!({"llm": {"responses": self.script()}});
        if !self.calls.is_empty() && !runs_its_own_tools(agent, member) {
            keys["mocks"]["tools"] = self.mocks(conversation, member).into();
        }
        keys
    }
}

fn runs_its_own_tools(agent: &str, member: &Member) -> bool {
    member.catalog.command_agents.iter().any(|it| it == agent)
}

/// What is known to be a secret in one place is masked in all.
fn mask(keys: &mut Value) {
    let mut masking = Masking::default();
    masking.data(keys);
    let masking = RefCell::new(masking);
    each_string(keys, &|text| masking.borrow_mut().prose(text));
    let found = Redactor::default();
    for secret in &masking.into_inner().found {
        found.add(secret);
    }
    found.value(keys);
    ui::REDACTOR.value(keys);
}

fn choose_agent<'a>(member: &'a Member, named: Option<&'a str>) -> Result<&'a str, Problem> {
    let agents: Vec<_> = member.catalog.agents().collect();
    let all = || agents.iter().copied().chain([BUILTIN_AGENT]);
    match (named, &agents[..]) {
        (Some(name), _) if all().any(|it| it == name) => Ok(name),
        (Some(name), _) => {
            Err(Problem::new(format!("unknown agent `{name}`")).help(suggest(name, all())))
        }
        (None, []) => Ok(BUILTIN_AGENT),
        (None, [only]) => Ok(only),
        (None, _) => Err(Problem::new("the package has several agents")
            .help(format!("give --agent one of {}", quoted_list(all())))),
    }
}

pub fn promote(
    member: &Member,
    path: &Path,
    agent: Option<&str>,
    name: Option<&str>,
) -> Outcome<()> {
    let (agent, project) = (choose_agent(member, agent)?, &member.launcher.project);
    let file = SourceFile::read_up_to(path, &project.root, TRACE_BYTES)?;
    let trace = trace::read(&file.text)
        .map_err(|cause| Failure::setup(format!("{} gives no case: {cause}", file.name)))?;
    let drafts: Vec<_> = trace
        .conversations
        .iter()
        .map(|it| (it, Draft::of(it)))
        .filter(|(_, it)| !it.turns.is_empty())
        .collect();
    if drafts.is_empty() {
        return Err(Failure::setup(format!(
            "{} gives no case: no model replies to a user in it",
            file.name
        )));
    }
    let (folder, fixtures_dir) = (
        discover::suites_dir(&member.launcher.package).join(Suite::Scenario.as_str()),
        member.launcher.package.fixtures_dir(),
    );
    let mut written = 0;
    for (number, (conversation, draft)) in (1..).zip(&drafts) {
        let id = safe_file_name(&match name {
            Some(name) if drafts.len() == 1 => name.to_owned(),
            Some(name) => format!("{name}.{number}"),
            None => format!("trace.{:08x}", stable_hash(&conversation.id) >> 32),
        });
        let mut keys = draft.keys(conversation, agent, member);
        mask(&mut keys);
        each_string(&mut keys, &variables::escape);
        let (extension, text) = written::render(keys.as_object().unwrap_or(&Map::new()));
        // A case that cannot be read would stop every run.
        let scope =
            Scope { catalog: &member.catalog, suite: Suite::Scenario, fixtures_dir: &fixtures_dir };
        let flaw = match written::read(keys, &id, &SourceFile::new(&id, "").place(0..0), scope) {
            Err(problems) => Some(problems.to_string()),
            Ok(_) if text.len() > SOURCE_BYTES => {
                Some(too_large("its case", SOURCE_BYTES).to_string())
            }
            Ok(_) if name.is_none() && folder.join(format!("{id}.{extension}")).exists() => {
                Some("it has been written before".to_owned())
            }
            Ok(_) => None,
        };
        if let Some(flaw) = flaw {
            ui::warn(&format!("conversation {number}, `{id}`, is left out: {flaw}"));
            continue;
        }
        create_case(&folder, &id, extension, &text, project)?;
        written += 1;
        if draft.replies.last().is_some_and(|it| !it.calls.is_empty()) {
            ui::warn(&format!(
                "the trace of `{id}` ends before the agent's answer; add a last reply to its script"
            ));
        }
    }
    if trace.left_out > 0 {
        ui::warn(&format!(
            "left out: {} that failed, that a sub-agent made, or that were beside the task",
            count(trace.left_out, "request")
        ));
    }
    if written == 0 {
        return Err(Failure::setup("no case was written"));
    }
    if runs_its_own_tools(agent, member) && drafts.iter().any(|(_, it)| !it.calls.is_empty()) {
        ui::warn(&format!(
            "`{agent}` runs its own tools, so a draft makes the calls again; give it the files and the `mocks.http` that they need"
        ));
    }
    ui::status(
        "Next",
        &format!(
            "read the {} for private data, run `{runner}`, and `{runner} review` what happened",
            count(written, "draft"),
            runner = program::name()
        ),
    );
    Ok(())
}
