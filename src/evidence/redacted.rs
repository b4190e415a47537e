//! Events with their secrets masked.

use std::borrow::Cow;

use crate::base::redact::Redactor;
use crate::base::text::{clip, plain};
use crate::evidence::Event;

/// The most that is kept of the value that an assertion met.
pub const ACTUAL_CHARS: usize = 8000;

/// An event that is safe to store or show. The log and the observers take no other.
pub struct Redacted {
    event: Event,
    json: String,
    /// A secret was masked in what checks read.
    pub hides_a_secret: bool,
}

impl Redacted {
    pub fn new(event: Event, redactor: &Redactor) -> Self {
        let line = serde_json::to_string(&event).unwrap_or_default();
        let sampled = sampled_field(&event).filter(|(_, chars)| line.len() > *chars);
        if sampled.is_none() && !redactor.may_find_in(&line) {
            return Self { event, json: line, hides_a_secret: false };
        }
        let mut json = serde_json::to_value(&event).unwrap_or_default();
        let mut changed = redactor.value(&mut json);
        let hides_a_secret = changed
            && !matches!(event, Event::Output { .. } | Event::Hook { .. } | Event::Assertion(_));
        if let Some((field, chars)) = sampled
            && let Cow::Owned(sample) = clip(&plain(&json[field]), chars)
        {
            (json[field], changed) = (sample.into(), true);
        }
        let event = if changed {
            serde::Deserialize::deserialize(&json).unwrap_or(Event::Unknown)
        } else {
            event
        };
        Self { event, json: json.to_string(), hides_a_secret }
    }

    pub fn event(&self) -> &Event {
        &self.event
    }

    pub fn into_event(self) -> Event {
        self.event
    }

    /// One JSON object, on one line.
    pub fn json(&self) -> &str {
        &self.json
    }
}

/// The field that repeats what another event holds whole, and how many characters of it are kept.
fn sampled_field(event: &Event) -> Option<(&'static str, usize)> {
    match event {
        Event::Assertion(_) => Some(("actual", ACTUAL_CHARS)),
        Event::StepStarted { .. } => Some(("label", 120)),
        _ => None,
    }
}
