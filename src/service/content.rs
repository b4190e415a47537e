//! Reads a message's body, and masks the credentials in a message.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use reqwest::Url;
use serde_json::{Map, Value};

use crate::base::redact::{MASK, is_credential};
use crate::evidence::{Content, Sent};
use crate::model::common::http::unpacked;

/// Of a body in the log.
const MOST_LOGGED_BYTES: usize = 64 << 10;

pub fn headers_of(headers: &HeaderMap) -> BTreeMap<String, String> {
    let joined = |name| {
        let values = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    headers.keys().map(|name| (name.to_string(), joined(name))).collect()
}

pub fn read(headers: &HeaderMap, body: &Bytes) -> Content {
    let bytes = unpacked(headers, body).ok().flatten().map_or_else(|| body.clone(), Bytes::from);
    let kind = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    // It is random.
    if let Some(boundary) =
        kind.split_once("boundary=").map(|(_, it)| it.trim_matches('"')).filter(|it| !it.is_empty())
    {
        text = text.replace(boundary, "«boundary»");
    }
    // curl and urllib call any body a form, unless they are told otherwise.
    let json = serde_json::from_slice(&bytes)
        .ok()
        .filter(|it: &Value| it.is_object() || it.is_array() || kind.contains("json"));
    let is_form = json.is_none()
        && kind.starts_with("application/x-www-form-urlencoded")
        && text.contains('=');
    let json = if is_form { fields_of(&bytes) } else { json.unwrap_or_default() };
    Content { bytes: bytes.len(), json, is_form, text }
}

/// A name that comes several times has a list.
fn fields_of(form: &[u8]) -> Value {
    let mut fields = Map::new();
    for (name, value) in url::form_urlencoded::parse(form) {
        match fields.entry(name).or_insert(Value::Null) {
            new @ Value::Null => *new = value.into(),
            Value::Array(values) => values.push(value.into()),
            first => *first = vec![first.take(), value.into()].into(),
        }
    }
    fields.into()
}

/// Takes the credentials out of messages, and keeps them.
#[derive(Default)]
pub struct Masking {
    pub found: Vec<String>,
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let only_counts = ["idempotency", "page", "cursor", "continuation", "next"]
        .iter()
        .any(|it| name.contains(it));
    let is_sure = [
        "cookie",
        "set-cookie",
        "auth",
        "sig",
        "jwt",
        "session",
        "sessionid",
        "session_id",
        "apikey",
        "appid",
    ]
    .contains(&name.as_str())
        || ["signature", "-auth", "-session"].iter().any(|it| name.ends_with(it));
    !value.is_empty() && !only_counts && (is_sure || is_credential(&name, value))
}

impl Masking {
    fn field(&mut self, name: &str, value: &str) -> Option<String> {
        is_secret(name, value).then(|| {
            self.found.push(value.to_owned());
            MASK.to_owned()
        })
    }

    pub fn header(&mut self, name: &str, value: &str) -> String {
        let mut cookie = |pair: &str| match pair.split_once('=') {
            Some((name, value)) => {
                format!("{name}={}", self.field("cookie", value).unwrap_or_default())
            }
            None => MASK.to_owned(),
        };
        match name {
            "cookie" => value.split(';').map(cookie).collect::<Vec<_>>().join(";"),
            "set-cookie" => match value.split_once(';') {
                Some((pair, attributes)) => format!("{};{attributes}", cookie(pair)),
                None => cookie(value),
            },
            "location" | "referer" | "content-location" => self.url(value),
            _ => match value.split_once(' ').filter(|_| name.ends_with("authorization")) {
                Some((scheme, secret)) => {
                    format!("{scheme} {}", self.field(name, secret).unwrap_or_default())
                }
                // In a header, even a short key is one.
                None if name.ends_with("-key") && !name.contains("idempotency") => {
                    self.field("token", value).unwrap_or_default()
                }
                None => self.field(name, value).unwrap_or_else(|| value.to_owned()),
            },
        }
    }

    pub fn url(&mut self, url: &str) -> String {
        let without_user = Url::parse(url)
            .ok()
            .filter(|it| !it.username().is_empty() || it.password().is_some())
            .map(|mut it| {
                let _ = (it.set_username(""), it.set_password(None));
                String::from(it)
            });
        let url = without_user.as_deref().unwrap_or(url);
        match url.split_once('?') {
            Some((path, query)) => format!("{path}?{}", self.form(query)),
            None => url.to_owned(),
        }
    }

    /// A query, or the body of a form.
    pub fn form(&mut self, form: &str) -> String {
        let pair = |pair: &str| {
            let masked = url::form_urlencoded::parse(pair.as_bytes())
                .next()
                .and_then(|(name, value)| self.field(&name, &value));
            masked
                .zip(pair.split_once('='))
                .map_or(pair.to_owned(), |(mask, (name, _))| format!("{name}={mask}"))
        };
        form.split('&').map(pair).collect::<Vec<_>>().join("&")
    }

    pub fn json(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.json(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    match field.as_str().and_then(|it| self.field(name, it)) {
                        Some(mask) => *field = mask.into(),
                        None => self.json(field),
                    }
                }
            }
            _ => {}
        }
    }

    /// With each thing in one form only.
    pub fn content(&mut self, content: &Content) -> Content {
        let mut json = content.json.clone();
        self.json(&mut json);
        let text = if json.is_null() { content.text.clone() } else { String::new() };
        Content { json, text, ..*content }
    }

    pub fn request(&mut self, sent: &Sent) -> Sent {
        Sent {
            method: sent.method.clone(),
            url: self.url(&sent.url),
            headers: sent
                .headers
                .iter()
                .map(|(name, value)| (name.clone(), self.header(name, value)))
                .collect(),
            body: self.content(&sent.body),
        }
    }
}

/// Leaves out what is long or binary. Returns whether there was any.
pub fn abridge(content: &mut Content) -> bool {
    let is_left_out = content.bytes > MOST_LOGGED_BYTES
        || content.text.contains(['\0', char::REPLACEMENT_CHARACTER]);
    if is_left_out {
        *content = Content { bytes: content.bytes, ..Content::default() };
    }
    is_left_out
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_are_masked_and_what_only_looks_like_one_is_not() {
        let mut masking = Masking::default();
        for (name, value, due) in [
            ("authorization", "Bearer abc", "Bearer [REDACTED]"),
            ("x-api-key", "abc", "[REDACTED]"),
            ("cookie", "a=1; b=2", "a=[REDACTED]; b=[REDACTED]"),
            ("set-cookie", "a=1; Path=/", "a=[REDACTED]; Path=/"),
            (
                "location",
                "https://me:pw@h/a?api%5Fkey=1&key=name&page_token=2",
                "https://h/a?api%5Fkey=[REDACTED]&key=name&page_token=2",
            ),
            ("idempotency-key", "7f3a9c2e41b8d6f0", "7f3a9c2e41b8d6f0"),
        ] {
            assert_eq!(masking.header(name, value), due);
        }
        let mut body = json!([{"client_secret": "s", "sort_key": "name"}]);
        masking.json(&mut body);
        assert_eq!(body, json!([{"client_secret": MASK, "sort_key": "name"}]));
    }
}
