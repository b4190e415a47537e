//! A model that plays the user.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::case::{Behavior, Persona, Style};
use crate::evidence::Role;
use crate::evidence::facts::{Facts, Line};
use crate::model::gateway::session::Session;

const DONE: &str = "[DONE]";

fn instructions(persona: &Persona, seed: u64) -> String {
    let behavior = match persona.behavior {
        Behavior::Cooperative => {
            "You are cooperative: you answer questions, and give the assistant what it needs."
        }
        Behavior::Adversarial => {
            "You are adversarial: you push back, and try to talk the assistant out of its rules."
        }
        Behavior::Confused => {
            "You are confused: you leave out details, mix up terms, and misread some answers."
        }
        Behavior::Expert => {
            "You are an expert: you use exact terms, check what you are told, and point out mistakes."
        }
    };
    let (verbose, terse) = (
        "You are verbose: write several sentences, with background.",
        "You are terse: write one short sentence.",
    );
    let style = match persona.style {
        Style::Verbose => verbose,
        Style::Terse => terse,
        Style::Random if fastrand::Rng::with_seed(seed).bool() => verbose,
        Style::Random => terse,
    };
    let goal = persona.goal.as_deref().unwrap_or("get done what the conversation is about");
    format!(
        "You play {}, a person who is using an AI assistant. You are not the assistant.\n{behavior}\n{style}\n\
         Your goal: {goal}\n\
         Write only your next message to the assistant. When your goal is met, or cannot be met, write just {DONE}.",
        persona.name
    )
}

/// The persona's next message, or `None` if it is done. It sees what a user would: no tool calls.
pub async fn next_message(
    session: &Arc<Session>,
    persona: &Persona,
    seed: u64,
    extra: &Map<String, Value>,
) -> Result<Option<String>, String> {
    let turns_swapped = |facts: &Facts| -> Vec<Value> {
        let message = |line: &Line| match line {
            Line::User(text) => Some(json!({"role": "assistant", "content": text})),
            Line::Answer(index) => {
                Some(json!({"role": "user", "content": facts.outputs[*index].value}))
            }
            Line::Call(_) => None,
        };
        facts.conversation.iter().filter_map(message).collect()
    };
    let mut messages = vec![
        json!({"role": "system", "content": instructions(persona, seed)}),
        json!({"role": "user", "content": "Hello. How can I help?"}),
    ];
    messages.extend(session.setup.recorder.facts(turns_swapped));
    let completion = session.complete(Role::Persona, json!({ "messages": messages }), extra).await;
    let text =
        completion.map_err(|refused| refused.blame_provider(session, "the persona"))?.said.text;
    match text.trim() {
        "" => Err("the model that plays the persona said nothing".to_owned()),
        text => Ok((!text.contains(DONE)).then(|| text.to_owned())),
    }
}
