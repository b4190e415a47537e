//! Sends a reply in the form that was asked for, plain or streamed, and with the faults that a script gives it.

use std::time::Duration;

use axum::body::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::Value;

use super::ParsedRequest;
use crate::case::mocks::EarlyEnd;
use crate::evidence::{Ending, Framing};
use crate::model::common::http::{Body, EVENT_STREAM, HttpResponse, JSON, Payload, StreamError};
use crate::model::dialect;

#[derive(Clone, Copy, Default)]
pub struct Delivery {
    pub early_end: Option<EarlyEnd>,
    pub framing: Option<Framing>,
}

impl ParsedRequest {
    pub(super) fn deliver(&self, reply: &Value) -> HttpResponse {
        self.deliver_as(reply, Delivery::default())
    }

    pub(super) fn deliver_as(&self, reply: &Value, delivery: Delivery) -> HttpResponse {
        if self.request.is_streamed {
            return self.stream(reply, delivery);
        }
        let whole = || Bytes::from(reply.to_string());
        let half = || {
            let whole = whole();
            whole.slice(..whole.len() / 2)
        };
        match delivery.early_end.map(|it| it.how) {
            None => HttpResponse::json(200, reply),
            Some(Ending::Stall) => {
                let pause = delivery.early_end.and_then(|it| it.pause);
                HttpResponse::new(
                    200,
                    JSON,
                    stalling(vec![half()], pause, vec![whole().slice(half().len()..)]),
                )
            }
            Some(Ending::Error) => HttpResponse::json(200, &self.overloaded()),
            Some(Ending::Close) => HttpResponse::new(200, JSON, Body::Whole(Payload::new(half()))),
            Some(Ending::Cut) => HttpResponse {
                content_type: JSON.to_owned(),
                ..HttpResponse::events(vec![Ok(half()), Err(StreamError::CutByScript)])
            },
        }
    }

    fn overloaded(&self) -> Value {
        self.api.write_error(503, "scripted", "scripted error inside the response")
    }

    fn stream(&self, reply: &Value, Delivery { early_end, framing }: Delivery) -> HttpResponse {
        let mut stream = dialect::write_stream(self.api, reply, &self.request);
        if framing == Some(Framing::Interleaved) {
            self.api.interleave_calls(&mut stream.events[..stream.before_the_end]);
        }
        if let Some(EarlyEnd { how: Ending::Stall, chunks, pause }) = early_end {
            let count =
                chunks.unwrap_or(stream.before_the_end.div_ceil(2)).min(stream.before_the_end);
            let mut first: Vec<_> = stream.into_chunks().collect();
            let rest = first.split_off(count.min(first.len()));
            return HttpResponse::new(
                200,
                EVENT_STREAM,
                stalling(frame(first, framing), pause, frame(rest, framing)),
            );
        }
        if let Some(EarlyEnd { how, chunks, .. }) = early_end {
            // Servers still send their end marker after an error.
            let marker = stream.events.last().filter(|it| it.is_string()).cloned();
            stream.events.truncate(
                chunks.unwrap_or(stream.before_the_end.div_ceil(2)).min(stream.before_the_end),
            );
            if how == Ending::Error {
                stream
                    .events
                    .extend([self.api.as_event(self.overloaded())].into_iter().chain(marker));
            }
        }
        if let Some(idle) = self.api.idle_event().filter(|_| framing == Some(Framing::IdleEvents)) {
            stream.events =
                stream.events.into_iter().flat_map(|event| [idle.clone(), event]).collect();
        }
        let cut =
            early_end.filter(|it| it.how == Ending::Cut).map(|_| Err(StreamError::CutByScript));
        HttpResponse::events(
            frame(stream.into_chunks().collect(), framing).into_iter().map(Ok).chain(cut).collect(),
        )
    }
}

/// With no `pause`, the rest never comes.
fn stalling(first: Vec<Bytes>, pause: Option<Duration>, rest: Vec<Bytes>) -> Body {
    let rest = tokio::time::sleep(pause.unwrap_or(Duration::MAX)).map(|()| stream::iter(rest));
    Body::Stream(stream::iter(first).chain(rest.flatten_stream()).map(Ok).boxed())
}

/// Each of these is the same stream to a client that follows the standard for server-sent events.
fn frame(events: Vec<Bytes>, framing: Option<Framing>) -> Vec<Bytes> {
    let rewrite = |change: fn(&str) -> String| {
        events
            .iter()
            .map(|event| {
                String::from_utf8_lossy(event)
                    .split_inclusive('\n')
                    .map(change)
                    .collect::<String>()
                    .into()
            })
            .collect()
    };
    match framing {
        None | Some(Framing::IdleEvents | Framing::Interleaved) => events,
        Some(Framing::Crlf) => rewrite(|line| line.replace('\n', "\r\n")),
        Some(Framing::NoSpace) => rewrite(|line| line.replacen(": ", ":", 1)),
        Some(Framing::Comments) => {
            events.into_iter().flat_map(|event| [": keep-alive\n\n".into(), event]).collect()
        }
        Some(Framing::OnePiece) => vec![events.concat().into()],
        Some(Framing::ByteByByte) => events
            .iter()
            .flat_map(|event| (0..event.len()).map(|at| event.slice(at..=at)))
            .collect(),
    }
}
