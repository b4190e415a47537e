//! The exchanges with real hosts, as a recording holds them.

use std::io::{self, Read};
use std::sync::Mutex;

use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, DATE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::content;
use super::exchange::{Kept, MOST_RECORDED_BYTES, Stored};
use super::masking::Masking;
use crate::base::limits::too_large;
use crate::base::redact::{MASK, Redactor};
use crate::base::sync::lock;
use crate::base::text::count;
use crate::evidence::{AttemptError, ErrorCode, Unused};
use crate::model::common::http::unpacked;
use crate::model::common::masks::Masks;
use crate::model::source::recording::{RecordedHttp, RecordedResponse};
use crate::model::source::replay::explain_difference;

/// The headers that say what is asked for. Others hold credentials, times and random ids.
const COMPARED_HEADERS: [&str; 4] =
    ["range", "soapaction", "x-amz-target", "x-http-method-override"];

/// What is compared.
fn request_of(kept: &Kept, masks: &Masks) -> Value {
    let mut sent = Masking::default().request(kept.request.sent());
    // A replayed response has a mask in the place of a credential, and the client may put that into a URL.
    let url = sent.url.replace("%5BREDACTED%5D", MASK);
    let mut request = json!({"method": sent.method, "url": url});
    sent.headers.retain(|name, _| COMPARED_HEADERS.contains(&name.as_str()));
    if !sent.headers.is_empty() {
        request["headers"] = json!(sent.headers);
    }
    let body = sent.body;
    if !body.json.is_null() {
        request[if body.is_form { "form" } else { "json" }] = body.json;
    } else if content::is_binary(&body) {
        request["binary"] = format!("{:016x}", kept.digest).into();
    } else if !body.text.is_empty() {
        request["body"] = body.text.into();
    }
    masks.comparable_value(request)
}

fn response_of(
    stored: &Stored,
    masks: &Masks,
    redactor: &Redactor,
) -> io::Result<RecordedResponse> {
    let plain = unpacked(&stored.headers, &stored.body).ok().flatten();
    let (mut masking, bytes) = (Masking::default(), plain.as_deref().unwrap_or(&stored.body));
    let mut recorded = RecordedResponse {
        status: stored.status,
        is_streamed: stored.is_streamed,
        is_cut_off: stored.is_cut_off,
        is_gzipped: plain.is_some(),
        ..Default::default()
    };
    for (name, value) in &stored.headers {
        let is_remade = name == DATE
            || name == CONTENT_LENGTH && !bytes.is_empty() && !stored.is_cut_off
            || name == CONTENT_ENCODING && plain.is_some();
        if !is_remade {
            let value = masking.header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            recorded.headers.push(format!("{name}: {}", masks.portable_text(&value)));
        }
    }
    match std::str::from_utf8(bytes).map(|it| redactor.text(&masking.text(it))) {
        Err(_) => recorded.base64 = Some(BASE64_STANDARD.encode(redactor.bytes(bytes))),
        // As JSON it is easier to read, but only text keeps every byte.
        Ok(text) => match serde_json::from_str(&text).ok().filter(|it: &Value| {
            it.is_object() && serde_json::to_string(it).is_ok_and(|again| again == text)
        }) {
            Some(json) => recorded.json = Some(masks.portable(json)),
            None => recorded.body = Some(masks.portable_text(&text)).filter(|it| !it.is_empty()),
        },
    }
    match bytes.len().max(stored.body.len()) > MOST_RECORDED_BYTES {
        true => Err(io::Error::other(too_large("its response", MOST_RECORDED_BYTES))),
        false => Ok(recorded),
    }
}

pub fn record(
    kept: &Kept,
    masks: &Masks,
    redactor: &Redactor,
) -> Result<RecordedHttp, AttemptError> {
    let shown = &kept.request.shown;
    let refuse = |cause: &dyn std::fmt::Display| {
        AttemptError::runtime(format!("{} {} cannot be recorded: {cause}", shown.method, shown.url))
    };
    if shown.body.bytes > MOST_RECORDED_BYTES {
        return Err(refuse(&too_large("its body", MOST_RECORDED_BYTES)));
    }
    let response = kept.response.as_ref().map(|it| response_of(it, masks, redactor)).transpose();
    Ok(RecordedHttp {
        request: request_of(kept, masks),
        response: response.map_err(|it| refuse(&it))?,
    })
}

fn restore(recorded: RecordedResponse, masks: &Masks) -> Result<Stored, AttemptError> {
    let local = |text: &str| masks.restore(text.into()).as_str().unwrap_or_default().to_owned();
    let mut headers = HeaderMap::new();
    for (name, value) in recorded.headers.iter().filter_map(|it| it.split_once(':')) {
        headers.append(HeaderName::try_from(name)?, HeaderValue::try_from(local(value.trim()))?);
    }
    let mut body = match (recorded.json, recorded.base64) {
        (Some(json), _) => masks.restore(json).to_string().into_bytes(),
        (_, Some(encoded)) => BASE64_STANDARD.decode(encoded)?,
        _ => local(&recorded.body.unwrap_or_default()).into_bytes(),
    };
    if recorded.is_gzipped {
        let plain = std::mem::take(&mut body);
        flate2::read::GzEncoder::new(&plain[..], flate2::Compression::fast())
            .read_to_end(&mut body)?;
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    Ok(Stored {
        status: recorded.status,
        headers,
        body: body.into(),
        is_streamed: recorded.is_streamed,
        is_cut_off: recorded.is_cut_off,
    })
}

pub struct Tape {
    /// The file's name, for messages.
    shown: String,
    is_missing: bool,
    /// Each with its number in the file.
    left: Mutex<Vec<(usize, RecordedHttp)>>,
}

impl Tape {
    /// `recorded` is `None` if there is no such file.
    pub fn new(recorded: Option<Vec<RecordedHttp>>, shown: String, masks: &Masks) -> Self {
        // A `volatile` may have been added since.
        let mask =
            |it: RecordedHttp| RecordedHttp { request: masks.comparable_value(it.request), ..it };
        Self {
            shown,
            is_missing: recorded.is_none(),
            left: Mutex::new((1..).zip(recorded.into_iter().flatten().map(mask)).collect()),
        }
    }

    fn mismatch(&self, what: &str) -> String {
        format!("{}: {what}\n--record-stale records the changed cases again", self.shown)
    }

    /// `None` drops the connection, as happened then.
    pub fn answer(&self, kept: &Kept, masks: &Masks) -> Result<Option<Stored>, AttemptError> {
        let (wanted, mut left) = (request_of(kept, masks), lock(&self.left));
        if let Some(index) = left.iter().position(|(_, it)| it.request == wanted) {
            return left.remove(index).1.response.map(|it| restore(it, masks)).transpose();
        }
        let path = |it: &Value| {
            (
                it["method"].clone(),
                it["url"].as_str().and_then(|it| it.split('?').next()).map(str::to_owned),
            )
        };
        let request = format!("{} {}", kept.request.shown.method, kept.request.shown.url);
        let what =
            match left.iter().find(|(_, it)| path(&it.request) == path(&wanted)).or(left.first()) {
                Some((number, it)) => format!(
                    "{request} differs from HTTP exchange {number}\n{}",
                    explain_difference(&it.request, &wanted)
                ),
                None if self.is_missing => {
                    format!("there is no such recording, and {request} was sent")
                }
                None => format!("{request} was sent, and no recorded HTTP exchange is left"),
            };
        Err(AttemptError::new(ErrorCode::ReplayMismatch, self.mismatch(&what)))
    }

    pub fn unused(&self) -> Option<Unused> {
        let left = lock(&self.left);
        let [method, url] =
            ["method", "url"].map(|key| left.first().and_then(|(_, it)| it.request[key].as_str()));
        let what = format!(
            "{} went unused, the first being {} {}",
            count(left.len(), "recorded HTTP exchange"),
            method?,
            url?
        );
        Some(Unused::Recording { message: self.mismatch(&what) })
    }
}
