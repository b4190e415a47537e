//! Plays a case's `mocks.llm`.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Answer, AnswerContext, Incoming, ParsedRequest, Refusal, ReplySource};
use crate::base::json::items;
use crate::base::sync::{lock, pause};
use crate::base::text::one_line;
use crate::case::compile_regex;
use crate::case::mocks::{Entry, Matcher, Script, Speech};
use crate::conversation::{Part, Reply, ToolCall};
use crate::evidence::{Checked, Fault};
use crate::handle::AttemptHandle;
use crate::model::common::http::HttpResponse;
use crate::model::common::price::SCRIPTED_MODEL;
use crate::source::variables::Variables;

pub struct ScriptSource {
    script: Script,
    variables: Arc<Mutex<Variables>>,
    handle: AttemptHandle,
    uses: Mutex<Vec<usize>>,
    dice: Mutex<fastrand::Rng>,
}

/// One request for a turn, as the script sees it.
struct Prompt<'a> {
    turn: &'a ParsedRequest,
    json: &'a Value,
    /// What `match` is tried on.
    texts: Vec<String>,
    context: &'a AnswerContext<'a>,
}

impl Prompt<'_> {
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
    ) -> BoxFuture<'a, Result<Answer, Fault>> {
        async move {
            let no_turn = || Fault::runtime(ScriptError::NoTurn(request.http.path.clone()));
            let turn = request.turn.as_ref().ok_or_else(no_turn)?;
            let prompt =
                Prompt { turn, json: &request.json, texts: turn.request.fresh_texts(), context };
            Ok(Answer { priced_as: self.script.model.clone(), ..self.play(&prompt).await? })
        }
        .boxed()
    }

    fn check_used_up(&self) -> Result<Option<Checked>, Fault> {
        let uses = lock(&self.uses);
        let entries = self.script.entries.iter().zip(uses.iter());
        let unused: Vec<_> = entries
            .filter(|(entry, uses)| entry.times.is_some() && **uses == 0)
            .map(|(entry, _)| entry)
            .collect();
        let actual = unused.iter().map(|entry| describe(entry)).collect();
        Ok(unused.first().map(|first| Checked {
            message: Some("these script entries never answered a request".to_owned()),
            ..Checked::implicit("script", "script_used", false, json!([]), actual, &first.place)
        }))
    }
}

impl ScriptSource {
    pub fn new(
        script: Script,
        variables: Arc<Mutex<Variables>>,
        handle: AttemptHandle,
        seed: u64,
    ) -> Self {
        let uses = Mutex::new(vec![0; script.entries.len()]);
        Self { script, variables, handle, uses, dice: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }

    async fn play(&self, prompt: &Prompt<'_>) -> Result<Answer, Fault> {
        if lock(&self.dice).f64() < self.script.error_rate {
            pause(self.script.delay).await;
            return Ok(Answer::new(HttpResponse::error(500, "scripted", "scripted random error")));
        }
        let entry = self.choose(prompt).await?;
        let speech = entry.map(|it| &it.speech).or(self.script.default_response.as_ref());
        let speech = speech.ok_or_else(|| self.nothing_fits(prompt))?;
        let at_entry = |fault: Fault| fault.at(entry.map_or(&self.script.place, |it| &it.place));
        pause(entry.and_then(|it| it.delay).unwrap_or(self.script.delay)).await;
        if let Some((status, message)) = entry.and_then(|it| it.error.as_ref()) {
            let message =
                lock(&self.variables).text(message).map_err(|error| at_entry(error.into()))?;
            return Ok(Answer::new(HttpResponse::error(*status, "scripted", &message)));
        }
        let usage = entry.and_then(|it| it.usage).or(self.script.usage);
        let reply = Reply::new(self.speak(speech, prompt).await.map_err(at_entry)?, usage);
        let ParsedRequest { api, request } = prompt.turn;
        let model =
            self.script.model.as_deref().or(request.model.as_deref()).unwrap_or(SCRIPTED_MODEL);
        let reply = api.write_reply(&reply, request, model, prompt.context.exchange);
        let response = prompt.turn.deliver(&reply, entry.and_then(|it| it.cut_after));
        // The runner knows the usage even if the client did not ask for it.
        Ok(Answer { known_usage: usage, ..Answer::new(response) })
    }

    fn is_left(&self, index: usize, uses: &[usize]) -> bool {
        self.script.entries[index].times.is_none_or(|times| uses[index] < times)
    }

    async fn choose(&self, prompt: &Prompt<'_>) -> Result<Option<&Entry>, Fault> {
        for (index, entry) in self.script.entries.iter().enumerate() {
            if !self.is_left(index, &lock(&self.uses)) {
                continue;
            }
            let fits = self
                .fits(entry.matcher.as_ref(), prompt)
                .await
                .map_err(|fault| fault.at(&entry.place))?;
            // A concurrent request may have taken the entry while a hook was asked.
            let mut uses = lock(&self.uses);
            if fits && self.is_left(index, &uses) {
                uses[index] += 1;
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    async fn fits(&self, matcher: Option<&Matcher>, prompt: &Prompt<'_>) -> Result<bool, Fault> {
        let texts = &prompt.texts;
        match matcher {
            None => Ok(true),
            Some(Matcher::Text(wanted)) => {
                let wanted = lock(&self.variables).text(wanted)?;
                Ok(texts.iter().any(|text| text.contains(&wanted)))
            }
            Some(Matcher::Regex(pattern)) => {
                let regex = compile_regex(&lock(&self.variables).text(pattern)?)?;
                Ok(texts.iter().any(|text| regex.is_match(text)))
            }
            Some(Matcher::Hook(name)) => {
                let answer = self.handle.hook(name, prompt.hook_input()).await?;
                answer
                    .as_bool()
                    .ok_or_else(|| Fault::runtime(ScriptError::MatchIsNoBoolean(name.clone())))
            }
        }
    }

    async fn speak(&self, speech: &Speech, prompt: &Prompt<'_>) -> Result<Vec<Part>, Fault> {
        let (mut text, mut calls) = {
            let variables = lock(&self.variables);
            let calls = speech
                .tool_calls
                .iter()
                .map(|(name, args)| Ok((name.clone(), variables.value(args)?)));
            (
                variables.text(speech.text.as_deref().unwrap_or_default())?,
                calls.collect::<Result<Vec<_>, Fault>>()?,
            )
        };
        if let Some(name) = &speech.hook {
            let answer = self.handle.hook(name, prompt.hook_input()).await?;
            let listed = answer.get("tool_calls").or(answer.get("toolCalls"));
            let spoken = answer.as_str().or(answer["response"].as_str());
            let misshapen = || Fault::runtime(ScriptError::ResponseIsMisshapen(name.clone()));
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
            Part::Call(ToolCall { id: format!("call_{}_{n}", context.exchange), name, args })
        };
        Ok([Part::Text(text)].into_iter().chain(calls.into_iter().zip(1..).map(call)).collect())
    }

    fn nothing_fits(&self, Prompt { texts, context, .. }: &Prompt<'_>) -> Fault {
        let mut lines = vec![format!(
            "no script entry fits model request {}, and there is no `default_response`",
            context.exchange
        )];
        lines.extend(texts.iter().map(|text| {
            format!("the request says: {}", one_line(&context.recorder.redactor.text(text), 400))
        }));
        let uses = lock(&self.uses);
        let left: Vec<_> = (0..uses.len()).filter(|&index| self.is_left(index, &uses)).collect();
        lines.extend(left.iter().map(|&index| {
            format!("left in the script: {}", describe(&self.script.entries[index]))
        }));
        if left.is_empty() {
            lines.push("no entry is left in the script".to_owned());
        }
        Fault::runtime(lines.join("\n")).at(&self.script.place)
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
