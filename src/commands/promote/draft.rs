//! The keys of a scenario that repeats one conversation of a trace.

use serde_json::{Map, Value, json};

use crate::case::agent::default_max_steps;
use crate::project::settings::BUILTIN_AGENT;
use crate::run::Member;
use crate::trace::{Call, Conversation, Message, Reply, Tool};

/// What a conversation gives a case, turn by turn.
#[derive(Default)]
pub struct Draft<'a> {
    pub turns: Vec<String>,
    pub replies: Vec<Reply>,
    /// With its result, if the trace has one.
    pub calls: Vec<(&'a Call, Option<&'a Value>)>,
    most_replies_in_a_turn: usize,
}

impl<'a> Draft<'a> {
    pub fn of(conversation: &'a Conversation) -> Self {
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

    pub fn keys(&self, conversation: &Conversation, agent: &str, member: &Member) -> Value {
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

pub fn runs_its_own_tools(agent: &str, member: &Member) -> bool {
    member.catalog.command_agents.iter().any(|it| it == agent)
}
