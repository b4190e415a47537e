//! `mocks.http`.

use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::Value;

use super::keys;
use super::request_pattern::{Target, Wanted};
use super::scope::compilable;
use crate::evidence::Dropped;
use crate::source::{Cursor, Fields, Place, compile_regex, variables};

#[derive(Clone, Debug)]
pub struct HttpMock {
    pub wanted: Wanted,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub json: Option<Value>,
    pub body: Option<String>,
    /// `None` is "always".
    pub times: Option<usize>,
    pub delay: Duration,
    pub drop: Option<Dropped>,
    pub place: Place,
}

impl HttpMock {
    /// It answers one request with an empty 200.
    pub fn new(request: &str, place: &Place) -> Self {
        let wanted = Wanted { request: request.to_owned(), ..Wanted::default() };
        let (headers, json, body, delay, drop) = Default::default();
        Self {
            wanted,
            status: 200,
            headers,
            json,
            body,
            times: Some(1),
            delay,
            drop,
            place: place.clone(),
        }
    }
}

pub fn read(table: Cursor<'_>) -> Option<HttpMock> {
    let fields = table.fields(keys::HTTP_MOCK)?;
    if fields.has("drop") {
        fields.forbid(
            &["status", "headers", "json", "body"],
            "beside `drop`, since no response is sent",
            "give it an entry of its own",
        );
    } else if fields.has("json") {
        fields.forbid(&["body"], "beside `json`", "keep one");
    }
    let status = fields.read("status", |it| match it.count()? {
        status @ 200..=599 => Some(status as u16),
        _ => it.reject("expected an HTTP status, from 200 to 599"),
    });
    let wanted = Wanted {
        request: request(fields.require("request")?)?,
        ..fields.read("match", matcher).unwrap_or_default()
    };
    Some(HttpMock {
        wanted,
        status: status.unwrap_or(200),
        headers: headers(&fields),
        json: fields.get("json").map(Cursor::value),
        body: fields.read("body", Cursor::string),
        times: times(&fields, Some(1)),
        delay: fields.read("delay", Cursor::duration).unwrap_or_default(),
        drop: fields.read("drop", |it| it.choice("moment", Dropped::CHOICES)),
        place: fields.get("request")?.place(),
    })
}

pub fn request(cursor: Cursor<'_>) -> Option<String> {
    compilable(cursor.filled(), Target::parse)
}

fn matcher(cursor: Cursor<'_>) -> Option<Wanted> {
    if !cursor.is_table() {
        return Some(Wanted { text: Some(cursor.name()?), ..Wanted::default() });
    }
    let fields = cursor.fields(keys::HTTP_MATCH)?;
    Some(Wanted {
        json: fields.get("json").map(Cursor::value),
        headers: headers(&fields),
        regex: fields.read("regex", |it| compilable(it, compile_regex)),
        ..Wanted::default()
    })
}

pub fn headers(fields: &Fields<'_>) -> Vec<(String, String)> {
    let header = |(name, value): (Cursor<'_>, Cursor<'_>)| {
        let text =
            if value.value().is_number() { value.value().to_string() } else { value.string()? };
        match HeaderName::try_from(name.name()?) {
            Err(_) => name.reject("this is no name of an HTTP header"),
            Ok(_)
                if HeaderValue::try_from(&text).is_err() && !variables::any_in(&value.value()) =>
            {
                value.reject("this holds a character that an HTTP header cannot carry")
            }
            Ok(name) => Some((name.as_str().to_owned(), text)),
        }
    };
    fields
        .get("headers")
        .map(Cursor::entries)
        .unwrap_or_default()
        .into_iter()
        .filter_map(header)
        .collect()
}

pub(super) fn times(fields: &Fields<'_>, default: Option<usize>) -> Option<usize> {
    match fields.get("times") {
        Some(word) if word.as_text().is_some() => word.known("`times`", ["always"]).and(None),
        Some(count) => count.positive(),
        None => default,
    }
}
