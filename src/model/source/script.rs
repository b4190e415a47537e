//! Plays a case's `mocks.llm`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::delivery::Delivery;
use super::script_uses::{ScriptUses, fails_on_a_match};
use super::{Answer, AnswerContext, Incoming, ParsedRequest, Refusal, ReplySource};
use crate::base::json::items;
use crate::base::sync::{lock, pause};
use crate::base::text::one_line;
use crate::case::mocks::{Entry, Matcher, Script, ScriptedError, Speech};
use crate::conversation::Usage;
use crate::conversation::{Part, Reply, Speaker, Stop, ToolCall};
use crate::evidence::facts::{Line, Purpose};
use crate::evidence::{AttemptError, Unused};
use crate::handle::AttemptHandle;
use crate::model::common::http::HttpResponse;
use crate::model::common::price::SCRIPTED_MODEL;
use crate::model::dialect::{embeddings, route, too_long};
use crate::model::lint;
use crate::source::compile_regex;
use crate::source::variables::Variables;

const STOCK_REPLY: &str = "OK";

pub struct ScriptSource {
    script: Script,
    variables: Arc<Mutex<Variables>>,
    handle: AttemptHandle,
    uses: Mutex<ScriptUses>,
    agent_has_tools: AtomicBool,
    dice: Mutex<fastrand::Rng>,
}

/// One request for a turn, as the script sees it.
struct Prompt<'a> {
    turn: &'a ParsedRequest,
    json: &'a Value,
    /// What `match` is tried on.
    texts: Vec<String>,
    purpose: Purpose,
    context: &'a AnswerContext<'a>,
}

impl Prompt<'_> {
    /// As if it held the user's messages alone.
    fn of_the_user(&self) -> Self {
        let texts = self.context.recorder.facts(|facts| {
            let said = facts.conversation.iter().filter_map(|line| match line {
                Line::User(text) => Some(text.clone()),
                _ => None,
            });
            said.collect()
        });
        Self { texts, ..*self }
    }

    fn hook_input(&self) -> Value {
        json!({"text": self.texts.join("\n"), "request": self.json})
    }
}

#[derive(Debug, thiserror::Error)]
enum ScriptError {
    #[error(
        "a scripted model cannot answer {0}; a case that needs it belongs in suites/human-live"
    )]
    NoTurn(String),
    #[error("the hook `{0}` must return true or false to match")]
    MatchIsNoBoolean(String),
    #[error("the hook `{0}` must return text, or an object with `response` or `tool_calls`")]
    ResponseIsMisshapen(String),
}

impl ReplySource for ScriptSource {
    fn admit(&self, request: &Incoming) -> Result<(), Refusal> {
        if request.http.method == "GET" {
            return Err(Refusal::new(
                404,
                "not_found",
                format!("a scripted model has no {}", request.http.path),
            ));
        }
        Ok(())
    }

    fn answer<'a>(
        &'a self,
        request: &'a Incoming,
        context: &'a AnswerContext<'a>,
    ) -> BoxFuture<'a, Result<Answer, AttemptError>> {
        async move {
            if let Some(answer) = request.answer_without_model(context.exchange) {
                return Ok(answer);
            }
            if let Some(vectors) =
                embeddings::answer(route::route_of(&request.http.path), &request.json)
            {
                return Ok(Answer {
                    known_usage: Some(Usage::default()),
                    ..Answer::new(HttpResponse::json(200, &vectors))
                });
            }
            let no_turn = || AttemptError::runtime(ScriptError::NoTurn(request.http.path.clone()));
            let turn = request.turn.as_ref().ok_or_else(no_turn)?;
            let agent_has_tools = context.recorder.has_offered_tools();
            self.agent_has_tools.fetch_or(agent_has_tools, Ordering::Relaxed);
            let purpose = match context.purpose() {
                Purpose::Undecided if context.expects_tools => Purpose::Side,
                purpose => purpose,
            };
            let prompt = Prompt {
                turn,
                json: &request.json,
                texts: turn.request.fresh_texts(),
                purpose,
                context,
            };
            Ok(Answer { priced_as: self.script.model.clone(), ..self.play(&prompt).await? })
        }
        .boxed()
    }

    fn unused(&self) -> Option<Unused> {
        let uses = lock(&self.uses);
        let agent_has_tools = self.agent_has_tools.load(Ordering::Relaxed);
        let is_unused = |(index, entry): &(usize, &Entry)| {
            entry.times.is_some() && !uses.has_answered(*index, entry, agent_has_tools)
        };
        let unused: Vec<_> = self
            .script
            .entries
            .iter()
            .enumerate()
            .filter(is_unused)
            .map(|(_, entry)| entry)
            .collect();
        let entries = unused.iter().map(|entry| describe(entry)).collect();
        Some(Unused::Script { entries, location: unused.first()?.place.locate() })
    }
}

impl ScriptSource {
    pub fn new(
        script: Script,
        variables: Arc<Mutex<Variables>>,
        handle: AttemptHandle,
        seed: u64,
    ) -> Self {
        let uses = Mutex::new(ScriptUses::new(&script.entries));
        Self {
            script,
            variables,
            handle,
            uses,
            agent_has_tools: AtomicBool::new(false),
            dice: Mutex::new(fastrand::Rng::with_seed(seed)),
        }
    }

    async fn play(&self, prompt: &Prompt<'_>) -> Result<Answer, AttemptError> {
        let ParsedRequest { api, request } = prompt.turn;
        if prompt.purpose != Purpose::Side && lock(&self.dice).f64() < self.script.error_rate {
            pause(self.script.delay).await;
            return Ok(Answer::new(HttpResponse::error(
                *api,
                500,
                "scripted",
                "scripted random error",
            )));
        }
        let (entry, stock) = (
            self.choose(prompt).await?,
            Speech { text: Some(STOCK_REPLY.to_owned()), ..Speech::default() },
        );
        let speech = match entry.map(|it| &it.speech).or(self.script.default_response.as_ref()) {
            Some(speech) => speech,
            None if prompt.purpose == Purpose::Side => {
                let note = format!(
                    "a request that offers no tools fits no entry of the script, and got \"{STOCK_REPLY}\" as a side request"
                );
                prompt.context.recorder.note_once(note);
                &stock
            }
            None => return Err(self.nothing_fits(prompt)),
        };
        let at_entry =
            |error: AttemptError| error.at(entry.map_or(&self.script.place, |it| &it.place));
        pause(entry.and_then(|it| it.delay).unwrap_or(self.script.delay)).await;
        let headers = self.headers_of(entry).map_err(at_entry)?;
        if let Some(ScriptedError { status, code, message }) =
            entry.and_then(|it| it.error.as_ref())
        {
            let code = code.as_deref().unwrap_or("scripted");
            let stock =
                if code == too_long::CODE { too_long::message(*api) } else { "scripted error" };
            let message = lock(&self.variables)
                .text(message.as_deref().unwrap_or(stock))
                .map_err(|error| at_entry(error.into()))?;
            return Ok(Answer::new(HttpResponse {
                headers,
                ..HttpResponse::error(*api, *status, code, &message)
            }));
        }
        let usage = entry.and_then(|it| it.usage).or(self.script.usage);
        let stop = entry.map_or(Stop::Finished, |it| it.stop.clone());
        let reply = Reply {
            stop,
            ..Reply::new(self.speak(speech, prompt).await.map_err(at_entry)?, usage)
        };
        if let Some(linter) = prompt.context.linter {
            for flaw in
                reply.message.calls().filter_map(|call| lint::of_scripted_call(call, request))
            {
                linter.report(prompt.context.exchange, flaw);
            }
        }
        let model =
            self.script.model.as_deref().or(request.model.as_deref()).unwrap_or(SCRIPTED_MODEL);
        let reply = api.write_reply(&reply, request, model, prompt.context.exchange.number());
        let framing = self.script.framing.filter(|_| request.is_streamed);
        if framing != self.script.framing {
            prompt.context.recorder.note_once(
                "`framing` has no effect on a request that asks for no stream".to_owned(),
            );
        }
        let delivery = Delivery { early_end: entry.and_then(|it| it.early_end), framing };
        let response = prompt.turn.deliver_as(&reply, delivery);
        // The runner knows the usage even if the client did not ask for it, or its API cannot say all of it.
        let billed = Arc::new(usage.map(OnceLock::from).unwrap_or_default());
        Ok(Answer { billed, delivery, ..Answer::new(HttpResponse { headers, ..response }) })
    }

    fn headers_of(&self, entry: Option<&Entry>) -> Result<HeaderMap, AttemptError> {
        let header = |(name, template): &(String, String)| {
            Ok((
                HeaderName::try_from(name)?,
                HeaderValue::try_from(lock(&self.variables).text(template)?)?,
            ))
        };
        entry.iter().flat_map(|it| &it.headers).map(header).collect()
    }

    async fn choose(&self, prompt: &Prompt<'_>) -> Result<Option<&Entry>, AttemptError> {
        let (entries, purpose) = (&self.script.entries, prompt.purpose);
        if purpose == Purpose::Task {
            self.keep_what_was_passed_on(prompt);
        }
        if purpose == Purpose::Undecided {
            lock(&self.uses).count_side_requests();
        }
        let open = lock(&self.uses).open_to(entries, purpose);
        for index in open {
            let entry = &entries[index];
            let at_entry = |error: AttemptError| error.at(&entry.place);
            let names_a_side_request =
                purpose == Purpose::Side && fails_on_a_match(entry) && !entry.is_for_side;
            // What also fits the user's own words is meant for the task.
            let is_for_another = if names_a_side_request {
                self.fits(entry.matcher.as_ref(), &prompt.of_the_user()).await.map_err(at_entry)?
            } else {
                purpose == Purpose::Task
                    && prompt.turn.request.tools.is_empty()
                    && !entry.speech.tool_calls.is_empty()
            };
            let fits = !is_for_another
                && self.fits(entry.matcher.as_ref(), prompt).await.map_err(at_entry)?;
            // A concurrent request may have taken the entry while a hook was asked.
            let mut uses = lock(&self.uses);
            if fits && uses.open_to(entries, purpose).contains(&index) {
                let is_next = uses
                    .open_to(entries, Purpose::Task)
                    .into_iter()
                    .find(|at| entries[*at].times.is_some())
                    == Some(index);
                let taken_for =
                    if names_a_side_request || entry.is_for_side { Purpose::Task } else { purpose };
                uses.take(index, taken_for, !is_next || prompt.context.expects_tools);
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    fn keep_what_was_passed_on(&self, prompt: &Prompt<'_>) {
        let mut uses = lock(&self.uses);
        for index in uses.provisional() {
            let said = self.script.entries[index]
                .speech
                .text
                .as_deref()
                .filter(|text| !text.trim().is_empty());
            if said.is_some_and(|said| {
                prompt
                    .turn
                    .request
                    .messages
                    .iter()
                    .any(|it| it.speaker != Speaker::System && it.text().contains(said))
            }) {
                uses.confirm(index);
            }
        }
    }

    async fn fits(
        &self,
        matcher: Option<&Matcher>,
        prompt: &Prompt<'_>,
    ) -> Result<bool, AttemptError> {
        let texts = &prompt.texts;
        match matcher {
            None => Ok(true),
            Some(Matcher::Text(wanted)) => {
                let wanted = lock(&self.variables).text(wanted)?;
                Ok(texts.iter().any(|text| text.contains(&wanted)))
            }
            Some(Matcher::Regex(pattern)) => {
                let regex = compile_regex(&lock(&self.variables).regex(pattern)?)?;
                Ok(texts.iter().any(|text| regex.is_match(text)))
            }
            Some(Matcher::Hook(name)) => {
                let answer = self.handle.hook(name, prompt.hook_input()).await?;
                answer.as_bool().ok_or_else(|| {
                    AttemptError::runtime(ScriptError::MatchIsNoBoolean(name.clone()))
                })
            }
        }
    }

    async fn speak(&self, speech: &Speech, prompt: &Prompt<'_>) -> Result<Vec<Part>, AttemptError> {
        let (mut text, mut calls) = {
            let variables = lock(&self.variables);
            let calls = speech
                .tool_calls
                .iter()
                .map(|(name, args)| Ok((name.clone(), variables.value(args)?)));
            (
                variables.text(speech.text.as_deref().unwrap_or_default())?,
                calls.collect::<Result<Vec<_>, AttemptError>>()?,
            )
        };
        if let Some(name) = &speech.hook {
            let answer = self.handle.hook(name, prompt.hook_input()).await?;
            let listed = answer.get("tool_calls").or(answer.get("toolCalls"));
            let spoken = answer.as_str().or(answer["response"].as_str());
            let misshapen =
                || AttemptError::runtime(ScriptError::ResponseIsMisshapen(name.clone()));
            text = spoken.or(listed.map(|_| "")).ok_or_else(misshapen)?.to_owned();
            for call in listed.map(items).unwrap_or_default() {
                calls.push((
                    call["name"].as_str().ok_or_else(misshapen)?.to_owned(),
                    call.get("args").cloned().unwrap_or(json!({})),
                ));
            }
        }
        let Prompt { turn, context, .. } = prompt;
        let call = |((name, args), n): ((String, Value), usize)| {
            let is_offered = turn.request.tool_names().any(|offered| offered == name);
            let name = if is_offered { name } else { context.recorder.wire_name(&name) };
            let id = speech.call_ids.get(n - 1).cloned().flatten();
            Part::Call(ToolCall {
                id: id.unwrap_or_else(|| format!("call_{}_{n}", context.exchange)),
                name,
                args,
            })
        };
        let reasoning =
            speech.reasoning.as_deref().map(|it| lock(&self.variables).text(it)).transpose()?;
        Ok(reasoning
            .map(Part::Reasoning)
            .into_iter()
            .chain([Part::Text(text)])
            .chain(calls.into_iter().zip(1..).map(call))
            .collect())
    }

    fn nothing_fits(&self, Prompt { texts, context, .. }: &Prompt<'_>) -> AttemptError {
        let mut lines = vec![format!(
            "no script entry fits model request {}, and there is no `default_response`",
            context.exchange
        )];
        lines.extend(texts.iter().map(|text| {
            format!("the request says: {}", one_line(&context.recorder.redactor.text(text), 400))
        }));
        let left = lock(&self.uses).open_to(&self.script.entries, Purpose::Task);
        lines.extend(left.iter().map(|&index| {
            format!("left in the script: {}", describe(&self.script.entries[index]))
        }));
        if left.is_empty() {
            lines.push("no entry is left in the script".to_owned());
        }
        AttemptError::runtime(lines.join("\n")).at(&self.script.place)
    }
}

fn describe(entry: &Entry) -> String {
    let matcher = match &entry.matcher {
        None => "matches anything".to_owned(),
        Some(Matcher::Text(text)) => format!("match = {text:?}"),
        Some(Matcher::Regex(pattern)) => format!("match.regex = '{pattern}'"),
        Some(Matcher::Hook(name)) => format!("match.hook = {name:?}"),
    };
    format!("line {}, {matcher}", entry.place.locate().line)
}
