//! Plays a case's `mocks.llm`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::json::items;
use crate::base::sync::lock;
use crate::base::text::one_line;
use crate::case::compile_regex;
use crate::case::mocks::{Entry, Matcher, Script, Speech};
use crate::evidence::recorder::Recorder;
use crate::evidence::{Fault, ModelReply, RequestedCall, Usage};
use crate::handle::AttemptHandle;
use crate::model::dialect::{
    Api, {self},
};
use crate::model::http::{Body, HttpResponse, JSON};
use crate::source::variables::Variables;

pub struct Player {
    script: Script,
    variables: Arc<Mutex<Variables>>,
    handle: AttemptHandle,
    uses: Mutex<Vec<usize>>,
    dice: Mutex<fastrand::Rng>,
}

pub struct Played {
    pub response: HttpResponse,
    /// Known to the runner even if the client did not ask for it.
    pub usage: Option<Usage>,
}

/// What the script is asked.
pub struct Cue<'a> {
    pub api: Api,
    pub request: &'a Value,
    pub exchange: usize,
    pub recorder: &'a Recorder,
}

impl Player {
    pub fn new(
        script: Script,
        variables: Arc<Mutex<Variables>>,
        handle: AttemptHandle,
        seed: u64,
    ) -> Self {
        let uses = Mutex::new(vec![0; script.entries.len()]);
        Self { script, variables, handle, uses, dice: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }

    pub fn model(&self) -> Option<&str> {
        self.script.model.as_deref()
    }

    /// The entries that had to answer and never did.
    pub fn unused(&self) -> Vec<&Entry> {
        let uses = lock(&self.uses);
        self.script
            .entries
            .iter()
            .zip(uses.iter())
            .filter(|(it, uses)| it.times.is_some() && **uses == 0)
            .map(|(it, _)| it)
            .collect()
    }

    pub async fn play(&self, cue: &Cue<'_>) -> Result<Played, Fault> {
        if lock(&self.dice).f64() < self.script.error_rate {
            pause(self.script.delay).await;
            return Ok(Played {
                response: HttpResponse::error(500, "scripted", "scripted random error"),
                usage: None,
            });
        }
        let texts = cue.api.fresh_texts(cue.request);
        let input = || json!({"text": texts.join("\n"), "request": cue.request});
        let entry = self.choose(&texts, &input).await?;
        let speech = entry.map(|it| &it.speech).or(self.script.default_response.as_ref());
        let speech = speech.ok_or_else(|| self.nothing_fits(cue, &texts))?;
        let at_entry =
            |cause: String| Fault::from(cause).at(entry.map_or(&self.script.place, |it| &it.place));
        pause(entry.and_then(|it| it.delay).unwrap_or(self.script.delay)).await;
        if let Some((status, message)) = entry.and_then(|it| it.error.as_ref()) {
            let message =
                lock(&self.variables).text(message).map_err(|cause| at_entry(cause.into()))?;
            return Ok(Played {
                response: HttpResponse::error(*status, "scripted", &message),
                usage: None,
            });
        }
        let usage = entry.and_then(|it| it.usage).or(self.script.usage);
        let said = ModelReply { usage, ..self.speak(speech, cue, &input).await.map_err(at_entry)? };
        let model = self
            .model()
            .or(cue.request["model"].as_str())
            .unwrap_or(crate::model::price::SCRIPTED_MODEL);
        let reply = cue.api.write(&said, cue.request, model, cue.exchange);
        Ok(Played { response: deliver(cue, &reply, entry.and_then(|it| it.cut_after)), usage })
    }

    fn is_left(&self, index: usize, uses: &[usize]) -> bool {
        self.script.entries[index].times.is_none_or(|times| uses[index] < times)
    }

    async fn choose(
        &self,
        texts: &[String],
        input: &(impl Fn() -> Value + Sync),
    ) -> Result<Option<&Entry>, Fault> {
        for (index, entry) in self.script.entries.iter().enumerate() {
            if !self.is_left(index, &lock(&self.uses)) {
                continue;
            }
            let fits = self
                .fits(entry.matcher.as_ref(), texts, input)
                .await
                .map_err(|cause| Fault::from(cause).at(&entry.place))?;
            // A concurrent request may have taken the entry while a hook was asked.
            let mut uses = lock(&self.uses);
            if fits && self.is_left(index, &uses) {
                uses[index] += 1;
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    async fn fits(
        &self,
        matcher: Option<&Matcher>,
        texts: &[String],
        input: &(impl Fn() -> Value + Sync),
    ) -> Result<bool, String> {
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
                let answer = self.handle.hook(name, input()).await?;
                answer
                    .as_bool()
                    .ok_or_else(|| format!("the hook `{name}` must return true or false to match"))
            }
        }
    }

    async fn speak(
        &self,
        speech: &Speech,
        cue: &Cue<'_>,
        input: &(impl Fn() -> Value + Sync),
    ) -> Result<ModelReply, String> {
        let (mut text, mut calls) = {
            let variables = lock(&self.variables);
            let calls = speech
                .tool_calls
                .iter()
                .map(|(name, args)| Ok((name.clone(), variables.value(args)?)));
            (
                variables.text(speech.text.as_deref().unwrap_or_default())?,
                calls.collect::<Result<Vec<_>, String>>()?,
            )
        };
        if let Some(name) = &speech.hook {
            let answer = self.handle.hook(name, input()).await?;
            let listed = answer.get("tool_calls").or(answer.get("toolCalls"));
            let spoken = answer.as_str().or(answer["response"].as_str());
            let misshapen = || {
                format!(
                    "the hook `{name}` must return text, or an object with `response` or `tool_calls`"
                )
            };
            text = spoken.or(listed.map(|_| "")).ok_or_else(misshapen)?.to_owned();
            for call in listed.map(items).unwrap_or_default() {
                calls.push((
                    call["name"].as_str().ok_or_else(misshapen)?.to_owned(),
                    call.get("args").cloned().unwrap_or(json!({})),
                ));
            }
        }
        let offered = dialect::tool_names(cue.request);
        let call = |((name, args), n): ((String, Value), usize)| RequestedCall {
            id: format!("call_{}_{n}", cue.exchange),
            name: if offered.contains(&name.as_str()) {
                name
            } else {
                cue.recorder.wire_name(&name)
            },
            args,
        };
        Ok(ModelReply {
            text,
            tool_calls: calls.into_iter().zip(1..).map(call).collect(),
            ..ModelReply::default()
        })
    }

    fn nothing_fits(&self, cue: &Cue<'_>, texts: &[String]) -> Fault {
        let mut lines = vec![format!(
            "no script entry fits model request {}, and there is no `default_response`",
            cue.exchange
        )];
        lines.extend(texts.iter().map(|text| {
            format!("the request says: {}", one_line(&cue.recorder.redactor.text(text), 400))
        }));
        let uses = lock(&self.uses);
        let left: Vec<_> = (0..uses.len()).filter(|&index| self.is_left(index, &uses)).collect();
        lines.extend(left.iter().map(|&index| {
            format!("left in the script: {}", describe(&self.script.entries[index]))
        }));
        if left.is_empty() {
            lines.push("no entry is left in the script".to_owned());
        }
        Fault::from(lines.join("\n")).at(&self.script.place)
    }
}

pub fn describe(entry: &Entry) -> String {
    let matcher = match &entry.matcher {
        None => "matches anything".to_owned(),
        Some(Matcher::Text(text)) => format!("match = {text:?}"),
        Some(Matcher::Regex(pattern)) => format!("match.regex = '{pattern}'"),
        Some(Matcher::Hook(name)) => format!("match.hook = {name:?}"),
    };
    format!("line {}, {matcher}", entry.place.locate().line)
}

/// The timer would round a wait of nothing up to a millisecond.
pub async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

/// A reply in the form that was asked for. A cut always comes before the end of the turn.
pub fn deliver(cue: &Cue<'_>, reply: &Value, cut_after: Option<usize>) -> HttpResponse {
    let cut = || Err("the script cut the reply off".to_owned());
    if cue.request["stream"] == true {
        let (chunks, before_the_end) = cue.api.stream(reply, cue.request);
        let kept = cut_after.map_or(chunks.len(), |count| count.min(before_the_end));
        return HttpResponse::events(
            chunks.into_iter().take(kept).map(Ok).chain(cut_after.map(|_| cut())).collect(),
        );
    }
    match HttpResponse::json(200, reply) {
        HttpResponse { body: Body::Whole(bytes), .. } if cut_after.is_some() => HttpResponse {
            content_type: JSON.to_owned(),
            ..HttpResponse::events(vec![Ok(bytes.slice(..bytes.len() / 2)), cut()])
        },
        whole => whole,
    }
}
