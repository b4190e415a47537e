//! Writes a stream while its reply is still arriving. Text and reasoning are passed on at once, and calls at the end.
//!
//! A dialect can only cut a whole reply into events. So each piece is written as a reply of its own, and of the
//! events around the piece only those that are new are sent.

use serde_json::Value;

use super::stream::encode;
use super::{Api, Spoken};
use crate::conversation::{Part, Reply, Request};

pub struct Restreamer {
    api: Api,
    to: Request,
    model: String,
    exchange: usize,
    reasoning: String,
    text: String,
    /// How many events have been sent in all, and how many of them held nothing spoken.
    sent: usize,
    frames_sent: usize,
}

impl Restreamer {
    pub fn new(api: Api, to: Request, model: &str, exchange: usize) -> Self {
        Self {
            api,
            to,
            model: model.to_owned(),
            exchange,
            reasoning: String::new(),
            text: String::new(),
            sent: 0,
            frames_sent: 0,
        }
    }

    /// Reasoning is left out once the answer has begun, or if the agent did not ask for it.
    pub fn speak(&mut self, kind: Spoken, piece: &str) -> Vec<u8> {
        let parts = match kind {
            _ if piece.is_empty() => return Vec::new(),
            Spoken::Reasoning if !self.text.is_empty() || !self.to.wants_reasoning => {
                return Vec::new();
            }
            Spoken::Reasoning => vec![Part::Reasoning(piece.to_owned())],
            Spoken::Text => {
                // The events that end the reasoning repeat it, and are sent only before the first text.
                let repeated = if self.text.is_empty() { usize::MAX } else { 1 };
                vec![
                    Part::Reasoning(self.reasoning.chars().take(repeated).collect()),
                    Part::Text(piece.to_owned()),
                ]
            }
        };
        (if kind == Spoken::Text { &mut self.text } else { &mut self.reasoning }).push_str(piece);
        let mut events = self.events_of(&Reply::new(parts, None));
        events.truncate(
            events
                .iter()
                .rposition(|event| self.kind_of(event) == Some(kind))
                .map_or(0, |last| last + 1),
        );
        self.send(events, Some(kind))
    }

    /// The rest of the stream, given the whole reply.
    pub fn finish(&mut self, mut reply: Reply) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (kind, whole) in
            [(Spoken::Reasoning, reply.message.reasoning()), (Spoken::Text, reply.message.text())]
        {
            let sent = if kind == Spoken::Text { &self.text } else { &self.reasoning };
            bytes.extend(self.speak(kind, whole.strip_prefix(sent).unwrap_or_default()));
        }
        let spoken = [Part::Reasoning(self.reasoning.clone()), Part::Text(self.text.clone())];
        reply.message.parts =
            spoken.into_iter().chain(reply.message.calls().cloned().map(Part::Call)).collect();
        bytes.extend(self.send(self.events_of(&reply), None));
        bytes
    }

    pub fn fail(&self, status: u16, code: &str, message: &str) -> Vec<u8> {
        encode(self.api.as_event(self.api.write_error(status, code, message)), self.sent).into()
    }

    fn events_of(&self, reply: &Reply) -> Vec<Value> {
        self.api
            .write_events(
                &self.api.write_reply(reply, &self.to, &self.model, self.exchange),
                &self.to,
            )
            .events
    }

    fn kind_of(&self, event: &Value) -> Option<Spoken> {
        self.api.spoken_in(event).first().map(|(kind, _)| *kind)
    }

    fn send(&mut self, events: Vec<Value>, wanted: Option<Spoken>) -> Vec<u8> {
        let (mut bytes, mut frames) = (Vec::new(), 0);
        for event in events {
            let kind = self.kind_of(&event);
            frames += usize::from(kind.is_none());
            let is_new = if kind.is_none() { frames > self.frames_sent } else { kind == wanted };
            if is_new {
                bytes.extend(encode(event, self.sent));
                self.sent += 1;
            }
        }
        self.frames_sent = self.frames_sent.max(frames);
        bytes
    }
}
