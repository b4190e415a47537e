//! Faults of the endpoint: errors, streams that end early, and unusual framing.

use serde_json::{Value, json};

use super::{Maker, Then, at_reply, with};
use crate::case::mocks::Framing;
use crate::evidence::sweep::FaultKind::*;

/// Of two, three and four bytes.
const WIDE_CHARACTERS: &str = " é日🙂";

fn error(status: u16, message: &str) -> Value {
    // Clients that heed it need not make the sweep wait.
    json!({"error": {"status": status, "message": message}, "headers": {"retry-after": 0, "retry-after-ms": 1}})
}

fn always(entry: Value) -> Value {
    with(entry, "times", "always")
}

impl Maker<'_> {
    pub(super) fn endpoint_faults(&mut self) {
        for (index, reply) in self.points() {
            let rate_limit = error(429, "Too many requests.");
            let server_error =
                error([500, 502, 503][self.dice.usize(..3)], "The server had an error.");
            let bad_key = json!({"error": {"status": 401, "message": "The API key is not valid."}});
            let ending = |key| with(reply.speech(), key, "half");
            for (fault, entry) in [
                (RateLimitOnce, rate_limit.clone()),
                (ServerErrorOnce, server_error.clone()),
                (StreamCut, ending("cut_after")),
                (StreamClosed, ending("close_after")),
                (StreamError, ending("error_after")),
            ] {
                self.strike(fault, index, entry, Then::TheSameAgain);
            }
            for (fault, entry) in [
                (RateLimitAlways, rate_limit),
                (ServerErrorAlways, server_error),
                (KeyRefused, bad_key),
                (StreamCutAlways, ending("cut_after")),
            ] {
                self.strike(fault, index, always(entry), Then::TheNextTurn);
            }
            if let Some(text) = reply.entry["response"].as_str().filter(|_| reply.is_streamed) {
                let wide = with(reply.speech(), "response", widened(text));
                let mut keys = self.struck(index, vec![wide], Then::TheRest);
                keys["mocks"]["llm"]["framing"] = json!(Framing::ByteByByte);
                self.add(SplitCharacters, at_reply(index), keys);
            }
        }
        self.framings();
    }

    /// These keep the case's own assertions, since nothing has changed for a client that reads streams right.
    fn framings(&mut self) {
        let Some((_, streamed)) = self.points().find(|(_, it)| it.is_streamed) else { return };
        for (fault, framing) in [
            (FramingCrlf, Framing::Crlf),
            (FramingNoSpace, Framing::NoSpace),
            (FramingComments, Framing::Comments),
            (FramingIdleEvents, Framing::IdleEvents),
            (FramingOnePiece, Framing::OnePiece),
            (FramingByteByByte, Framing::ByteByByte),
        ] {
            if framing != Framing::IdleEvents || streamed.api.idle_event().is_some() {
                let mut keys = Value::Object(self.base.twin.clone());
                keys["mocks"]["llm"]["framing"] = json!(framing);
                self.add(fault, "every model reply".to_owned(), keys);
            }
        }
    }
}

/// An answer in JSON must stay JSON.
fn widened(text: &str) -> String {
    let Ok(mut answer) = serde_json::from_str::<Value>(text) else {
        return format!("{text}{WIDE_CHARACTERS}");
    };
    crate::base::json::each_string(&mut answer, &|it| {
        if it.contains(' ') { format!("{it}{WIDE_CHARACTERS}") } else { it.to_owned() }
    });
    answer.to_string()
}
