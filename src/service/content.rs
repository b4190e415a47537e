//! Reads a message's headers and body.

use std::collections::BTreeMap;
use std::io;

use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use futures_util::{FutureExt, stream};
use serde_json::{Map, Value};

use crate::base::text::stable_hash_of_bytes;
use crate::evidence::Content;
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
    let text = String::from_utf8_lossy(&bytes).into_owned();
    // curl and urllib call any body a form, unless they are told otherwise.
    let json = serde_json::from_slice(&bytes)
        .ok()
        .filter(|it: &Value| it.is_object() || it.is_array() || kind.contains("json"));
    let is_encoded = json.is_none()
        && kind.starts_with("application/x-www-form-urlencoded")
        && text.contains('=');
    let fields = match is_encoded {
        true => Some(url::form_urlencoded::parse(&bytes).into_owned().collect()),
        false => parts_of(kind, bytes.clone()),
    };
    Content {
        bytes: bytes.len(),
        is_form: fields.is_some(),
        json: fields.map(by_name).or(json).unwrap_or_default(),
        text,
    }
}

/// The fields of a multipart form. A binary one is given by its digest.
fn parts_of(kind: &str, body: Bytes) -> Option<Vec<(String, String)>> {
    let mut form = multer::Multipart::new(
        stream::iter([io::Result::Ok(body)]),
        multer::parse_boundary(kind).ok()?,
    );
    let mut fields = Vec::new();
    while let Some(part) = form.next_field().now_or_never()?.ok()? {
        let name = part.name().unwrap_or_default().to_owned();
        fields.extend(part.file_name().map(|it| (format!("{name}[filename]"), it.to_owned())));
        let bytes = part.bytes().now_or_never()?.ok()?;
        let text = std::str::from_utf8(&bytes).ok().filter(|it| !it.contains('\0'));
        fields.push((
            name,
            text.map_or_else(
                || format!("«binary {:016x}»", stable_hash_of_bytes(&bytes)),
                str::to_owned,
            ),
        ));
    }
    Some(fields)
}

/// A name that comes several times has a list.
fn by_name(pairs: Vec<(String, String)>) -> Value {
    let mut fields = Map::new();
    for (name, value) in pairs {
        match fields.entry(name).or_insert(Value::Null) {
            new @ Value::Null => *new = value.into(),
            Value::Array(values) => values.push(value.into()),
            first => *first = vec![first.take(), value.into()].into(),
        }
    }
    fields.into()
}

pub fn is_binary(content: &Content) -> bool {
    content.text.contains(['\0', char::REPLACEMENT_CHARACTER])
}

/// Leaves out what is long or binary. Returns whether there was any.
pub fn abridge(content: &mut Content) -> bool {
    let is_left_out = content.bytes > MOST_LOGGED_BYTES || is_binary(content);
    if is_left_out {
        *content = Content { bytes: content.bytes, ..Content::default() };
    }
    is_left_out
}
