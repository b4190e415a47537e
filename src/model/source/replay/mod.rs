//! Replies from a recording.

mod difference;
mod loose;
mod verdict;
mod volatile;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use self::difference::Difference;
use self::loose::Reshaped;
use super::recording::{Recorded, Recording};
use super::{Answer, AnswerContext, Incoming, ReplySource};
use crate::base::sync::lock;
use crate::base::text::count;
use crate::conversation::Usage;
use crate::evidence::{AttemptError, ErrorCode, Event, Role, Unused, facts};
use crate::model::common::http::{Body, EVENT_STREAM, HttpResponse, Payload};
use crate::model::common::masks::Masks;
use crate::model::dialect;
use crate::model::dialect::{Route, openai, route};

/// How many differences a mismatch shows.
const SHOWN: usize = 3;
const IF_IT_VARIES: &str =
    "if this differs in each run, add to the case or to the package's settings:";
/// How many unused exchanges a request that has no equal is held against.
const CANDIDATES: usize = 16;

pub struct ReplaySource {
    shown: String,
    is_loose: bool,
    /// The recorded agent offered tools.
    has_tools: bool,
    result_codes: Vec<Option<String>>,
    left: Mutex<Vec<Left>>,
    /// The differences that have been logged. Each comes again in every later request.
    drifts: Mutex<HashSet<String>>,
}

struct Left {
    /// In the file.
    number: usize,
    exchange: Recorded,
    offers_tools: bool,
}

impl ReplaySource {
    pub fn new(recording: Recording, shown: String, is_loose: bool, masks: &Masks) -> Self {
        // The recorded side gets today's masks too, for a `volatile` that was added since.
        let unused = |(number, it): (usize, Recorded)| {
            let (api, mut whole) = (dialect::of_path(&it.path), it.request.whole());
            let request = masks.comparable_for(it.role, &whole, api);
            let offers_tools = it.role == Role::Agent
                && api
                    .and_then(|api| api.read_request(&mut whole).ok())
                    .is_some_and(|it| !it.tools.is_empty());
            let path = route::normalised(&masks.portable_text(&it.path));
            Left { number, exchange: Recorded { request, path, ..it }, offers_tools }
        };
        let left: Vec<_> = (1..).zip(recording.exchanges).map(unused).collect();
        Self {
            shown,
            is_loose,
            has_tools: left.iter().any(|it| it.offers_tools),
            result_codes: recording.result_codes,
            left: Mutex::new(left),
            drifts: Mutex::default(),
        }
    }

    /// Takes the recorded exchange for a request, wherever it is: concurrent requests have no order.
    /// `None` for a side request of which the recording has no more.
    fn take(
        &self,
        wanted: &Recorded,
        context: &AnswerContext<'_>,
    ) -> Result<Option<Recorded>, AttemptError> {
        let Recorded { role, method, path, request, question, .. } = wanted;
        let mut left = lock(&self.left);
        let is_alike = |Left { exchange: it, .. }: &Left| {
            (&it.role, &it.method, &it.path) == (role, method, path)
        };
        let is_asked_alike = |it: &Recorded| it.question.is_none() || it.question == *question;
        let read =
            |it: &Recorded| dialect::of_path(path)?.read_request(&mut it.request.whole()).ok();
        let is_same = |it: &Recorded| {
            it.request == *request
                || *role == Role::Judge
                    && read(it)
                        .zip(read(wanted))
                        .is_some_and(|(old, new)| verdict::holds(&old, &new))
        };
        if let Some(index) = left
            .iter()
            .position(|it| is_alike(it) && is_same(&it.exchange) && is_asked_alike(&it.exchange))
        {
            return Ok(Some(left.remove(index).exchange));
        }
        if context.purpose() != facts::Purpose::Task
            && self.has_tools
            && !left.iter().any(|it| is_alike(it) && !it.offers_tools)
        {
            return Ok(None);
        }
        let (now, api) = (request.whole(), dialect::of_path(path));
        let ended_alike =
            context.recorder.facts(|facts| loose::calls_ended_alike(facts, &self.result_codes));
        // The first that fits loosely, and else the nearest of those next in line.
        let mut nearest: Option<(usize, Vec<Difference>, Option<Reshaped>)> = None;
        for (index, it) in left.iter().enumerate().filter(|(_, it)| is_alike(it)).take(CANDIDATES) {
            let then = it.exchange.request.whole();
            let mut found = difference::between(&then, &now);
            let mut reshaped = loose::check(*role, api, [then, now.clone()], ended_alike).err();
            if !is_asked_alike(&it.exchange) {
                found.push(Difference::of(
                    "what the recording has the judge decide",
                    json!(it.exchange.question),
                    json!(question),
                ));
                reshaped = Some(Reshaped::Judged);
            }
            let fits = self.is_loose && reshaped.is_none();
            if fits || nearest.as_ref().is_none_or(|best| found.len() < best.1.len()) {
                nearest = Some((index, found, reshaped));
            }
            if fits {
                break;
            }
        }
        match nearest {
            None => Err(self
                .mismatch(format!("the {role} made a request to {path} that was never recorded"))),
            Some((index, found, None)) if self.is_loose => {
                let new = found
                    .iter()
                    .map(Difference::to_string)
                    .filter(|it| lock(&self.drifts).insert(it.clone()));
                let events: Vec<_> =
                    new.map(|diff| Event::Drift { exchange: context.exchange, diff }).collect();
                context.recorder.log_all(events);
                Ok(Some(left.remove(index).exchange))
            }
            Some((index, found, reshaped)) => {
                let mut lines = vec![format!(
                    "the {role}'s request differs from exchange {}",
                    left[index].number
                )];
                lines.extend(found.iter().take(SHOWN).map(Difference::to_string));
                if found.len() > SHOWN {
                    lines.push(format!("and {}", count(found.len() - SHOWN, "more difference")));
                }
                lines.extend(self.advice(&found, reshaped));
                Err(self.mismatch(lines.join("\n")))
            }
        }
    }

    fn advice(&self, found: &[Difference], reshaped: Option<Reshaped>) -> Option<String> {
        match (volatile::line_for(found), reshaped) {
            (Some(line), _) => Some(format!("{IF_IT_VARIES}\n{line}")),
            (None, None) => {
                Some("only the wording differs, so --replay-loose can answer".to_owned())
            }
            (None, Some(why)) => {
                self.is_loose.then(|| format!("a loose replay cannot answer, since {why}"))
            }
        }
    }

    async fn replay(
        &self,
        request: &Incoming,
        context: &AnswerContext<'_>,
    ) -> Result<Answer, AttemptError> {
        let masks = context.masks;
        let wanted = Recorded::of_request(request, masks);
        let unanswered = |why: &str| {
            let response = HttpResponse::error(request.http.client_api(), 400, "not_recorded", why);
            Answer { known_usage: Some(Usage::default()), ..Answer::new(response) }
        };
        let own_answer = request.answer_without_model(context.exchange);
        let Recorded { model, status, content_type, response, usage, .. } = match (
            self.take(&wanted, context),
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
                if is_waited_for(context).await {
                    return Err(self.mismatch("the agent waits for the reply to a request that offers no tools, and that was never recorded".to_owned()));
                }
                let why = "a request that offers no tools is not in the recording, and the agent did not wait for its reply";
                context.recorder.note_once(why.to_owned());
                return Ok(unanswered(why));
            }
            (Err(mismatch), _) => return Err(mismatch),
        };
        let reply = masks.restore(response);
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
                HttpResponse::new(status, &content_type, Body::Whole(Payload::new(bytes_of(reply))))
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

    fn mismatch(&self, what: String) -> AttemptError {
        AttemptError::new(
            ErrorCode::ReplayMismatch,
            format!("{}: {what}\n--record-stale records the changed cases again", self.shown),
        )
    }
}

impl ReplySource for ReplaySource {
    fn answer<'a>(
        &'a self,
        request: &'a Incoming,
        context: &'a AnswerContext<'a>,
    ) -> BoxFuture<'a, Result<Answer, AttemptError>> {
        self.replay(request, context).boxed()
    }

    fn unused(&self) -> Option<Unused> {
        let mut left = lock(&self.left);
        left.retain(|Left { exchange: it, .. }| {
            !it.is_aside
                && it.status != 0
                && route::read(&it.path).is_none_or(|(_, purpose)| purpose == Route::Turn)
        });
        let Left { number, exchange: first, .. } = left.first()?;
        let mismatch = self.mismatch(format!(
            "{} went unused, the first being number {number}, from the {} to {}",
            count(left.len(), "recorded exchange"),
            first.role,
            first.path
        ));
        Some(Unused::Recording { message: mismatch.message })
    }
}

/// Whether the agent does nothing further while its reply is kept back.
async fn is_waited_for(context: &AnswerContext<'_>) -> bool {
    const PATIENCE: Duration = Duration::from_secs(3);
    let has_gone_on = |facts: &facts::Facts| {
        let asked = &facts.exchanges[context.exchange.index()];
        let is_beside = |it: &facts::Exchange| {
            it.asked_at != asked.asked_at && it.answered_at.is_none_or(|at| at > asked.asked_at)
        };
        facts.exchanges.iter().any(is_beside) || facts.answers.len() >= asked.user_turn.max(1)
    };
    let goes_on = async {
        while !context.recorder.facts(has_gone_on) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, goes_on).await.is_err()
}

fn bytes_of(recorded: Value) -> Vec<u8> {
    match recorded {
        Value::String(text) => text.into_bytes(),
        list => serde_json::from_value(list).unwrap_or_default(),
    }
}

/// Where two requests differ, and the `volatile` line that would make them equal, if one would.
pub fn explain_difference(recorded: &Value, now: &Value) -> String {
    let found = difference::between(recorded, now);
    let mut lines: Vec<_> = found.iter().take(SHOWN).map(Difference::to_string).collect();
    lines.extend(volatile::line_for(&found).map(|it| format!("{IF_IT_VARIES}\n{it}")));
    lines.join("\n")
}
