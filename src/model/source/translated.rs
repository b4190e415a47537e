//! One exchange with an endpoint that speaks another API than the agent.

use std::sync::{Arc, Mutex, OnceLock};

use axum::body::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::{AnswerContext, ParsedRequest};
use crate::base::limits::{MESSAGE_BYTES, too_large};
use crate::base::sync::lock;
use crate::conversation::{Reply, Request, Stop, Usage};
use crate::evidence::AttemptError;
use crate::evidence::recorder::Recorder;
use crate::model::common::http::{Body, EVENT_STREAM, HttpRequest, HttpResponse, StreamError};
use crate::model::dialect;
use crate::model::dialect::translate::Translator;
use crate::model::dialect::{Api, Assembler, Restreamer, Untranslatable};

pub struct Translation<'a> {
    /// The endpoint's API.
    pub to: Api,
    pub translator: &'a Arc<Mutex<Translator>>,
    pub turn: &'a ParsedRequest,
    pub model: &'a str,
    pub billed: &'a Arc<OnceLock<Usage>>,
}

/// What is needed to bring the reply back. It owns all of it, since a stream outlives the call that asked for it.
struct ReplyTranslator {
    endpoints_api: Api,
    agents_api: Api,
    /// Without its messages.
    request: Request,
    exchange: usize,
    translator: Arc<Mutex<Translator>>,
    billed: Arc<OnceLock<Usage>>,
}

enum NoReply {
    /// The error's code and message.
    Reported(String, String),
    Untranslatable(Untranslatable),
}

fn refused(cause: &Untranslatable) -> AttemptError {
    AttemptError::runtime(format!(
        "the gateway cannot translate between the agent and the endpoint: {cause}"
    ))
}

impl Translation<'_> {
    pub fn request(
        &self,
        is_runners: bool,
        context: &AnswerContext<'_>,
    ) -> Result<HttpRequest, AttemptError> {
        let translated = lock(self.translator).request(&self.turn.request, self.model, is_runners);
        let translated = translated.map_err(|cause| refused(&cause))?;
        if !translated.left_out.is_empty() {
            let (from, to, names) =
                (self.turn.api.name(), self.to.name(), Vec::from_iter(translated.left_out));
            context.recorder.note_once(format!(
                "left out in translating from {from} to {to}: {}",
                names.join(", ")
            ));
        }
        Ok(HttpRequest::post(
            &self.to.path_for(self.model, self.turn.request.is_streamed),
            translated.body,
        ))
    }

    pub async fn response(
        &self,
        upstream: HttpResponse,
        context: &AnswerContext<'_>,
    ) -> Result<HttpResponse, AttemptError> {
        let (ParsedRequest { api, request }, exchange) = (self.turn, context.exchange.number());
        let translator = ReplyTranslator {
            endpoints_api: self.to,
            agents_api: *api,
            request: request.without_messages(),
            exchange,
            translator: Arc::clone(self.translator),
            billed: Arc::clone(self.billed),
        };
        let HttpResponse { status, mut headers, body, .. } = upstream;
        headers.remove("content-encoding");
        let body = match body {
            Body::Stream(chunks) if request.is_streamed => {
                let writer =
                    Restreamer::new(*api, request.without_messages(), self.model, exchange);
                let chunks = translator.restream(chunks, writer, Arc::clone(context.recorder));
                return Ok(HttpResponse {
                    headers,
                    ..HttpResponse::new(200, EVENT_STREAM, Body::Stream(chunks))
                });
            }
            Body::Stream(chunks) => {
                Assembler::new(self.to).read_to_end(chunks).await.unwrap_or_default()
            }
            Body::Whole(mut whole) => {
                whole.take_json().unwrap_or_else(|_| String::from_utf8_lossy(whole.bytes()).into())
            }
        };
        let response = match translator.reply(&body) {
            Ok(reply) => self.turn.deliver(&api.write_reply(&reply, request, self.model, exchange)),
            Err(NoReply::Reported(code, message)) => {
                HttpResponse::error(*api, if status < 400 { 502 } else { status }, &code, &message)
            }
            Err(NoReply::Untranslatable(cause)) => return Err(refused(&cause)),
        };
        Ok(HttpResponse { headers, ..response })
    }
}

impl ReplyTranslator {
    fn reply(&self, body: &Value) -> Result<Reply, NoReply> {
        let reply =
            dialect::read_reply_as_sent(self.endpoints_api, body, self.exchange).map_err(|_| {
                match dialect::error_in(body) {
                    Some(error) => {
                        NoReply::Reported(error.codes[0].clone(), error.with_its_field())
                    }
                    None => NoReply::Reported(
                        "bad_reply".to_owned(),
                        format!("the reply holds no model turn: {body}"),
                    ),
                }
            })?;
        reply.usage.map(|usage| self.billed.set(usage));
        if let Stop::Abnormal(reason) = &reply.stop {
            let what = format!("a reply that ends with `{reason}`");
            return Err(NoReply::Untranslatable(Untranslatable {
                what,
                api: self.agents_api.name(),
            }));
        }
        lock(&self.translator)
            .reply(reply, &self.request, self.agents_api)
            .map_err(NoReply::Untranslatable)
    }

    /// A stream that ends early ends early for the agent too.
    fn restream(
        self,
        chunks: BoxStream<'static, Result<Bytes, StreamError>>,
        mut writer: Restreamer,
        recorder: Arc<Recorder>,
    ) -> BoxStream<'static, Result<Bytes, StreamError>> {
        let (mut assembler, mut size, mut has_ended) =
            (Assembler::new(self.endpoints_api), 0, false);
        let pass_on = move |chunk: Option<Result<Bytes, StreamError>>| {
            let (chunk, mut passed) = (chunk.transpose()?, Vec::new());
            size += chunk.as_ref().map_or(0, Bytes::len);
            match &chunk {
                _ if size > MESSAGE_BYTES => {
                    return Err(StreamError::TooLarge(too_large("the stream", MESSAGE_BYTES)));
                }
                Some(bytes) => assembler.push_and_watch(bytes, |event| {
                    let spoken = self.endpoints_api.spoken_in(event);
                    passed
                        .extend(spoken.iter().flat_map(|(kind, piece)| writer.speak(*kind, piece)));
                }),
                None => assembler.end_of_bytes(),
            }
            if (assembler.is_done() || chunk.is_none()) && !std::mem::replace(&mut has_ended, true)
            {
                passed.extend(match assembler.reply().map(|body| self.reply(&body)) {
                    None => Vec::new(),
                    Some(Ok(reply)) => writer.finish(reply),
                    Some(Err(NoReply::Reported(code, message))) => {
                        writer.fail(502, &code, &message)
                    }
                    Some(Err(NoReply::Untranslatable(cause))) => {
                        recorder.end_in_error(refused(&cause));
                        writer.fail(400, "untranslatable", &cause.to_string())
                    }
                });
            }
            Ok(passed.into())
        };
        chunks.map(Some).chain(stream::iter([None])).map(pass_on).boxed()
    }
}
