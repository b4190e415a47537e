//! Replies from a recording.

use std::sync::{Arc, Mutex, OnceLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::recording::{Recorded, Recording};
use super::{Answer, AnswerContext, Incoming, ReplySource};
use crate::base::sync::lock;
use crate::base::text::{count, one_line, plain};
use crate::conversation::Usage;
use crate::evidence::{Checked, ErrorCode, Fault, Role};
use crate::model::common::http::{Body, EVENT_STREAM, HttpResponse};
use crate::model::common::normalise::Normaliser;
use crate::model::dialect;
use crate::model::dialect::{Purpose, openai, route};

pub struct ReplaySource {
    shown: String,
    /// The recorded agent offered tools.
    has_tools: bool,
    /// Those not served yet, with their numbers in the file.
    left: Mutex<Vec<(usize, Recorded)>>,
}

impl ReplaySource {
    pub fn new(recording: Recording, shown: String, normaliser: &Normaliser) -> Self {
        // Normalised again, for a `volatile` that was added since, and for what an older runner left in.
        let mask = |it: Recorded| Recorded {
            request: normaliser.request(&it.request, dialect::of_path(&it.path)),
            path: route::normalised(&normaliser.text(&it.path)),
            ..it
        };

        Self {
            shown,
            has_tools: recording.exchanges.iter().any(offers_tools),
            left: Mutex::new((1..).zip(recording.exchanges.into_iter().map(mask)).collect()),
        }
    }

    /// Takes the recorded exchange for a request, wherever it is: concurrent requests have no order.
    /// `None` for a side request of which the recording has no more.
    fn take(&self, wanted: &Recorded, is_aside: bool) -> Result<Option<Recorded>, Fault> {
        let Recorded { role, method, path, request, question, .. } = wanted;
        let mut left = lock(&self.left);
        let is_alike = |it: &Recorded| (&it.role, &it.method, &it.path) == (role, method, path);
        let is_asked_alike = |it: &Recorded| it.question.is_none() || it.question == *question;
        if let Some(index) = left
            .iter()
            .position(|(_, it)| is_alike(it) && it.request == *request && is_asked_alike(it))
        {
            return Ok(Some(left.remove(index).1));
        }
        if is_aside && !left.iter().any(|(_, it)| is_alike(it) && !offers_tools(it)) {
            return Ok(None);
        }
        let candidates = left.iter().filter(|(_, it)| is_alike(it)).map(|(number, it)| {
            let mut found = Vec::new();
            differences("", &it.request, request, &mut found);
            if !is_asked_alike(it) {
                differences(
                    "what the recording has the judge decide",
                    &json!(it.question),
                    &json!(question),
                    &mut found,
                );
            }
            (number, found)
        });
        Err(self.mismatch(match candidates.min_by_key(|(_, found)| found.len()) {
            Some((number, found)) => {
                let more = if found.len() > 3 {
                    format!("\nand {}", count(found.len() - 3, "more difference"))
                } else {
                    String::new()
                };
                format!(
                    "the {role}'s request differs from exchange {number}\n{}{more}\nrecord it again, or mask what differs in each run with `volatile`",
                    found[..found.len().min(3)].join("\n")
                )
            }
            None => format!("the {role} made a request to {path} that was never recorded"),
        }))
    }

    fn replay(&self, request: &Incoming, context: &AnswerContext<'_>) -> Result<Answer, Fault> {
        let normaliser = context.normaliser;
        let mut wanted = Recorded::of_request(request, normaliser);
        wanted.request = normaliser.mask_volatile(wanted.request);
        let unanswered = |why: &str| {
            let response = HttpResponse::error(request.http.client_api(), 400, "not_recorded", why);
            Answer { known_usage: Some(Usage::default()), ..Answer::new(response) }
        };
        let own_answer = request.answer_without_model(context.exchange);
        let Recorded { model, status, content_type, response, usage, .. } = match (
            self.take(&wanted, wanted.is_aside && self.has_tools),
            own_answer,
        ) {
            (Ok(Some(recorded)), _) if recorded.status == 0 => {
                return Ok(unanswered(
                    "the agent did not wait for this reply when it was recorded",
                ));
            }
            (Ok(Some(recorded)), _) => recorded,
            (_, Some(answer)) => return Ok(answer),
            (Ok(None), _) => {
                let why = "a request that offers no tools is not in the recording, and was taken for a side request";
                context.recorder.note_once(why.to_owned());
                return Ok(unanswered(why));
            }
            (Err(mismatch), _) => return Err(mismatch),
        };
        let reply = normaliser.restore(response);
        let known_usage = match request.api() {
            Some(api) => dialect::read_reply(api, &reply, 0).ok().and_then(|it| it.usage),
            None => openai::usage_in(&reply),
        };
        let response = match (&request.turn, content_type) {
            // The first release kept the stream of an API that it did not read as it came.
            (Some(_), Some(content_type)) if content_type.starts_with(EVENT_STREAM) => {
                HttpResponse::events(vec![Ok(bytes_of(reply).into())])
            }
            (_, Some(content_type)) => {
                HttpResponse::new(status, &content_type, Body::Whole(bytes_of(reply).into()))
            }
            (Some(turn), None) if status == 200 => turn.deliver(&reply),
            _ => HttpResponse::json(status, &reply),
        };
        Ok(Answer {
            priced_as: Some(model),
            billed: Arc::new(usage.map(OnceLock::from).unwrap_or_default()),
            known_usage,
            is_from_provider: true,
            ..Answer::new(response)
        })
    }

    fn mismatch(&self, what: String) -> Fault {
        Fault::new(ErrorCode::ReplayMismatch, format!("{}: {what}", self.shown))
    }
}

impl ReplySource for ReplaySource {
    fn answer<'a>(
        &'a self,
        request: &'a Incoming,
        context: &'a AnswerContext<'a>,
    ) -> BoxFuture<'a, Result<Answer, Fault>> {
        std::future::ready(self.replay(request, context)).boxed()
    }

    fn check_used_up(&self) -> Result<Option<Checked>, Fault> {
        let mut left = lock(&self.left);
        left.retain(|(_, it)| {
            !it.is_aside
                && it.status != 0
                && route::read(&it.path).is_none_or(|(_, purpose)| purpose == Purpose::Turn)
        });
        match left.as_slice() {
            [] => Ok(None),
            left @ [(number, first), ..] => Err(self.mismatch(format!(
                "{} went unused, the first being number {number}, from the {} to {}",
                count(left.len(), "recorded exchange"),
                first.role,
                first.path
            ))),
        }
    }
}

fn offers_tools(recorded: &Recorded) -> bool {
    let request = dialect::of_path(&recorded.path)
        .and_then(|api| api.read_request(&mut recorded.request.clone()).ok());
    recorded.role == Role::Agent && request.is_some_and(|it| !it.tools.is_empty())
}

fn differences(path: &str, recorded: &Value, now: &Value, found: &mut Vec<String>) {
    match (recorded, now) {
        _ if recorded == now => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                match (old.get(key), new.get(key)) {
                    (Some(old), Some(new)) => {
                        differences(&format!("{path}.{key}"), old, new, found)
                    }
                    (old, new) => found.push(difference(&format!("{path}.{key}"), old, new)),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            for index in 0..old.len().max(new.len()) {
                match (old.get(index), new.get(index)) {
                    (Some(old), Some(new)) => {
                        differences(&format!("{path}[{index}]"), old, new, found)
                    }
                    (old, new) => found.push(difference(&format!("{path}[{index}]"), old, new)),
                }
            }
        }
        _ => found.push(difference(path, Some(recorded), Some(now))),
    }
}

/// Both sides, from a little before the first character that differs.
fn difference(path: &str, recorded: Option<&Value>, now: Option<&Value>) -> String {
    let [old, new] = [recorded, now].map(|side| side.map_or("(nothing)".into(), plain));
    let skipped =
        old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count().saturating_sub(40);
    let window = |text: &str| {
        let rest: String = text.chars().skip(skipped).take(200).collect();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, one_line(&rest, 160))
    };
    format!("@ {}\n- {}\n+ {}", path.trim_start_matches('.'), window(&old), window(&new))
}

fn bytes_of(recorded: Value) -> Vec<u8> {
    match recorded {
        Value::String(text) => text.into_bytes(),
        list => serde_json::from_value(list).unwrap_or_default(),
    }
}
