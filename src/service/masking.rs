//! Finds the credentials in HTTP messages, and takes them out.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::base::redact::{MASK, MIN_SECRET_CHARS, is_credential};
use crate::evidence::{Content, Sent};

/// `next_page_token` and `Idempotency-Key` open nothing.
const HARMLESS_WORDS: [&str; 5] = ["idempotency", "page", "cursor", "continuation", "next"];
/// A name with one of these is often that of plain data.
const DOUBTFUL_WORDS: [&str; 11] = [
    "key",
    "secret",
    "auth",
    "sig",
    "signature",
    "jwt",
    "session",
    "sessionid",
    "sid",
    "appid",
    "dsn",
];

/// Keeps what it has taken out.
#[derive(Default)]
pub struct Masking {
    /// Those that are safe to mask wherever else they turn up.
    pub found: Vec<String>,
    pub has_masked: bool,
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a fixed pattern")
}

fn words_of(name: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]?[a-z]+|[A-Z]+"));
    WORD.find_iter(name).map(|it| it.as_str().to_lowercase()).collect()
}

/// Unlike a sentence, an address or a file's path.
fn looks_generated(value: &str) -> bool {
    let is_random = |run: &str| {
        let has = |test: fn(&char) -> bool| run.chars().any(|it| test(&it));
        run.len() >= 20
            || run.len() >= MIN_SECRET_CHARS
                && has(char::is_ascii_digit)
                && has(char::is_ascii_alphabetic)
    };
    let is_a_path = value.contains('/') && value.contains('.');
    !value.contains([' ', '@'])
        && !is_a_path
        && value.split(|it: char| !it.is_ascii_alphanumeric()).any(is_random)
}

pub fn is_secret(name: &str, value: &str) -> bool {
    let words = words_of(name);
    let has = |list: &[&str]| words.iter().any(|it| list.contains(&it.as_str()));
    !value.is_empty()
        && !has(&HARMLESS_WORDS)
        && (is_credential(&words.join("_"), "") || has(&DOUBTFUL_WORDS) && looks_generated(value))
}

impl Masking {
    /// A JWT keeps its claims, which clients read. Without its signature it opens nothing.
    pub fn take(&mut self, value: &str) -> String {
        let claims = value
            .rsplit_once('.')
            .filter(|(claims, _)| claims.starts_with("eyJ") && claims.contains(".eyJ"));
        let secret = claims.map_or(value, |(_, signature)| signature);
        self.has_masked = true;
        // What has a space is a signed request, which is new each time.
        if secret.len() >= MIN_SECRET_CHARS && !secret.contains(' ') {
            self.found.push(secret.to_owned());
        }
        claims.map_or(MASK.to_owned(), |(claims, _)| format!("{claims}.{MASK}"))
    }

    fn cookie(&mut self, pair: &str) -> String {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        self.has_masked = true;
        if looks_generated(value) || is_secret(name, value) {
            self.take(value);
        }
        format!("{name}={MASK}")
    }

    pub fn header(&mut self, name: &str, value: &str) -> String {
        let is_a_key = ["-key", "-auth", "-session"].iter().any(|it| name.ends_with(it))
            && !name.contains("idempotency");
        match (name, value.split_once(' ')) {
            ("cookie", _) => {
                value.split(';').map(|it| self.cookie(it)).collect::<Vec<_>>().join(";")
            }
            ("set-cookie", _) => {
                let (pair, attributes) = value.split_at(value.find(';').unwrap_or(value.len()));
                self.cookie(pair) + attributes
            }
            (_, Some((scheme, secret))) if name.ends_with("authorization") => {
                format!("{scheme} {}", self.take(secret))
            }
            _ if is_a_key || is_secret(name, value) => self.take(value),
            _ => self.text(value),
        }
    }

    pub fn headers(&mut self, headers: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        headers.iter().map(|(name, value)| (name.clone(), self.header(name, value))).collect()
    }

    /// Masks the pairs of JSON, of forms and of URLs, wherever they stand. Every other byte is kept.
    pub fn text(&mut self, text: &str) -> String {
        static PAIRS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                r#"("([^"\\]{1,80})"\s*:\s*")((?:[^"\\]|\\.)*)"#,
                r#"((?:^|[?&#]|\\u0026|&amp;)([\w.%\[\]-]{1,80})=)([^&#\s"'<>\\]*)"#,
                r#"(://)([^\s/@:"]*:[^\s/@"]+)@"#,
            ]
            .map(pattern)
        });
        let decoded = |text: &str| {
            percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
        };
        let mut mask =
            |pair: &Captures<'_>, value: String| match is_secret(&decoded(&pair[2]), &value) {
                true => pair[1].to_owned() + &self.take(&value),
                false => pair[0].to_owned(),
            };
        let text = PAIRS[0].replace_all(text, |it: &Captures<'_>| {
            mask(it, serde_json::from_str(&format!("\"{}\"", &it[3])).unwrap_or_default())
        });
        let text = PAIRS[1].replace_all(&text, |it: &Captures<'_>| mask(it, decoded(&it[3])));
        PAIRS[2].replace_all(&text, "$1").into_owned()
    }

    /// Masks the values of keys that name a credential.
    pub fn data(&mut self, value: &mut Value) {
        self.json(value, "", None);
    }

    /// `outer` is the name of a credential that `value` lies deep within.
    fn json(&mut self, value: &mut Value, name: &str, outer: Option<&str>) {
        match value {
            Value::String(text)
                if is_secret(name, text) || outer.is_some() && looks_generated(text) =>
            {
                *text = self.take(text)
            }
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => {
                for item in items {
                    self.json(item, name, outer);
                }
            }
            Value::Object(fields) => {
                let outer = outer.or(Some(name).filter(|it| is_secret(it, "?")));
                for (name, field) in fields {
                    self.json(field, name, outer);
                }
            }
            _ => {}
        }
    }

    /// With each thing in one form only.
    pub fn content(&mut self, content: &Content) -> Content {
        let mut json = content.json.clone();
        self.json(&mut json, "", None);
        let text = if json.is_null() { self.text(&content.text) } else { String::new() };
        Content { json, text, ..*content }
    }

    pub fn request(&mut self, sent: &Sent) -> Sent {
        Sent {
            method: sent.method.clone(),
            url: self.text(&sent.url),
            headers: self.headers(&sent.headers),
            body: self.content(&sent.body),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TOKEN: &str = "Zq8xV3mK9pL2wR7tY4nB6cD1";

    #[test]
    fn credentials_in_headers_are_masked_and_what_only_looks_like_one_is_not() {
        for (name, value, due) in [
            ("authorization", "Bearer abc", "Bearer [REDACTED]"),
            ("x-api-key", "abc", "[REDACTED]"),
            ("x-pagerduty-token", "abc", "[REDACTED]"),
            ("cookie", "a=1; b=2", "a=[REDACTED]; b=[REDACTED]"),
            ("set-cookie", "a=1; Path=/", "a=[REDACTED]; Path=/"),
            (
                "location",
                "https://me:pw@h/a?api%5Fkey=1&key=name&pageToken=2#access_token=3",
                "https://h/a?api%5Fkey=[REDACTED]&key=name&pageToken=2#access_token=[REDACTED]",
            ),
            (
                "link",
                "<https://h/?access_token=1>; rel=next",
                "<https://h/?access_token=[REDACTED]>; rel=next",
            ),
            ("idempotency-key", "7f3a9c2e41b8d6f0", "7f3a9c2e41b8d6f0"),
        ] {
            assert_eq!(Masking::default().header(name, value), due);
        }
    }

    #[test]
    fn a_text_loses_its_credentials_and_no_other_byte() {
        let data = r#"{"key": "tmp/2024/7f3a9c2e41b8d6f0.csv", "session": "Morning keynote", "n": 123456789012345678901234}"#;
        for (text, due) in [
            (data, data),
            ("user%5Bpassword%5D=a&session_id=41", "user%5Bpassword%5D=[REDACTED]&session_id=41"),
            (
                "data: {\"access_token\":\"a\\\"b\"}\n\n",
                "data: {\"access_token\":\"[REDACTED]\"}\n\n",
            ),
            (r#"{"id_token": "eyJa.eyJb.c"}"#, r#"{"id_token": "eyJa.eyJb.[REDACTED]"}"#),
        ] {
            assert_eq!(Masking::default().text(text), due);
        }
    }

    #[test]
    fn credentials_are_found_at_any_depth_and_a_cookie_with_plain_data_is_not_sought_elsewhere() {
        let mut masking = Masking::default();
        let json = json!({"api_key": ["a"], "token": {"value": TOKEN, "kind": "bearer"}, "url": "/a?token=b"});
        assert_eq!(
            masking.content(&Content { json, ..Content::default() }).json,
            json!({"api_key": [MASK], "token": {"value": MASK, "kind": "bearer"}, "url": "/a?token=[REDACTED]"})
        );
        masking.header("cookie", "user=alice@example.com");
        assert_eq!(masking.found, [TOKEN]);
    }
}
