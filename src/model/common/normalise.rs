//! Takes out of model traffic what differs from one machine or attempt to the next.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use regex::{NoExpand, Regex};
use serde_json::Value;

use super::shared::{Parts, SharedRequest};
use crate::base::files::without_private;
use crate::base::json::each_string;
use crate::base::redact::Redactor;
use crate::base::sync::lock;
use crate::base::text::plain;
use crate::model::dialect::Api;

static FORM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(":(?:url|query|ascii|json|shell)»").expect("it is valid"));

/// Text and its placeholder.
type Local = (String, String);

pub struct Normaliser {
    named: Vec<Local>,
    /// The work directory and the home.
    paths: Option<(PathBuf, Option<PathBuf>)>,
    /// In every form, longest text first. Most attempts never need them.
    locals: OnceLock<Vec<Local>>,
    volatile: Vec<Regex>,
    dates: Option<Regex>,
    redactor: Arc<Redactor>,
    /// Messages and fields, by the hash of what they were. Each comes again in every later request.
    masked: Mutex<HashMap<u64, Value>>,
    parts: Mutex<Parts>,
}

/// A path as URLs, JSON and shells write it, each with a name for that form.
fn spellings(path: &str) -> [(&'static str, String); 5] {
    let percent_encoded = |kept: &str| -> String {
        let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte);
        path.bytes()
            .map(|it| if is_kept(it) { char::from(it).into() } else { format!("%{it:02X}") })
            .collect()
    };
    let in_ascii = path.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    });
    [
        ("url", percent_encoded("-._~/")),
        ("query", percent_encoded("-._~")),
        ("ascii", in_ascii.collect()),
        ("json", path.replace('/', "\\/")),
        ("shell", path.replace(' ', "\\ ")),
    ]
}

fn add_forms(locals: &mut Vec<Local>, workdir: &Path, home: Option<&Path>) {
    let name = workdir.file_name().unwrap_or_default().to_string_lossy();
    let slug = workdir.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let forms = [
        (slug.clone(), "«workdir.slug»"),
        (slug.to_lowercase(), "«workdir.slug»"),
        (name.to_string(), "«workdir.name»"),
        (name.to_lowercase(), "«workdir.name»"),
    ];
    // A home such as /root is also a common word, so only its hidden folders count.
    let home = home.map(|home| match home.components().count() {
        ..3 => (format!("{}/.", home.display()), "«home»/."),
        _ => (home.display().to_string(), "«home»"),
    });
    locals.extend(
        forms.into_iter().chain(home).map(|(text, placeholder)| (text, placeholder.to_owned())),
    );
    let linked = locals.iter().filter_map(|(path, placeholder)| {
        Some((without_private(path)?.to_owned(), placeholder.clone()))
    });
    locals.extend(linked.collect::<Vec<_>>());
    let paths = locals.iter().filter(|(text, _)| text.starts_with('/') && !text.ends_with("/."));
    let spelt = paths.flat_map(|(path, placeholder)| {
        spellings(path).map(|(form, text)| (text, placeholder.replace('»', &format!(":{form}»"))))
    });
    locals.extend(spelt.collect::<Vec<_>>());
}

/// Not inside a longer name: the package at `/app` is not part of `/apple`.
fn replace_whole(text: &str, local: &str, placeholder: &str) -> String {
    let mut parts = text.split(local);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        done + if part.starts_with(char::is_alphanumeric) && !local.ends_with("/.") {
            local
        } else {
            placeholder
        } + part
    })
}

impl Normaliser {
    /// `named` are names and this attempt's values for them.
    pub fn new(
        named: Vec<(String, String)>,
        volatile: Vec<Regex>,
        redactor: Arc<Redactor>,
    ) -> Self {
        let named = named.into_iter().filter(|(_, text)| text.len() > 1);
        Self {
            named: named.map(|(name, text)| (text, format!("«{name}»"))).collect(),
            paths: None,
            locals: OnceLock::new(),
            volatile,
            dates: None,
            redactor,
            masked: Mutex::default(),
            parts: Mutex::default(),
        }
    }

    /// Requests that differ only in these dates are the same.
    #[must_use]
    pub fn with_dates(self, dates: Option<Regex>) -> Self {
        Self { dates, ..self }
    }

    /// Adds the forms in which agents name their work directory and their home.
    #[must_use]
    pub fn with_paths(self, workdir: &Path, home: Option<&Path>) -> Self {
        Self { paths: Some((workdir.to_owned(), home.map(Path::to_owned))), ..self }
    }

    fn locals(&self) -> &[Local] {
        self.locals.get_or_init(|| {
            // The sort is stable, so a form that is the path itself never takes the path's place.
            let longest_first = |(text, _): &Local| std::cmp::Reverse(text.len());
            let mut locals = self.named.clone();
            locals.sort_by_key(longest_first);
            if let Some((workdir, home)) = &self.paths {
                add_forms(&mut locals, workdir, home.as_deref());
                locals.sort_by_key(longest_first);
            }
            locals
        })
    }

    pub fn reply(&self, mut value: Value) -> Value {
        each_string(&mut value, &|text| {
            self.locals().iter().fold(text.to_owned(), |text, (local, placeholder)| {
                if text.contains(local) { replace_whole(&text, local, placeholder) } else { text }
            })
        });
        self.redactor.value(&mut value);
        value
    }

    pub fn text(&self, text: &str) -> String {
        plain(&self.reply(text.into())).into_owned()
    }

    pub fn restore(&self, mut value: Value) -> Value {
        each_string(&mut value, &|text| {
            self.locals().iter().fold(text.to_owned(), |text, (local, placeholder)| {
                text.replace(placeholder, local)
            })
        });
        value
    }

    pub fn request(&self, request: &Value, api: Option<Api>) -> SharedRequest {
        let mut masked = match api.zip(request.as_object()) {
            None => self.mask(request),
            Some((api, fields)) => {
                let mask = |(name, value): (&String, &Value)| match value {
                    Value::Array(messages) if name == api.messages_key() => {
                        (name.clone(), messages.iter().map(|it| self.mask_once(it)).collect())
                    }
                    _ => (name.clone(), self.mask_once(value)),
                };
                fields.iter().map(mask).collect()
            }
        };
        api.into_iter().for_each(|api| api.normalise(&mut masked));
        lock(&self.parts).split(masked, api)
    }

    fn mask(&self, value: &Value) -> Value {
        let mut value = self.reply(value.clone());
        // A form that differs from the path on one machine may be the path itself on another.
        each_string(&mut value, &|text| FORM.replace_all(text, "»").into_owned());
        mask_matches(value, self.volatile.iter().chain(&self.dates))
    }

    fn mask_once(&self, value: &Value) -> Value {
        let mut masked = lock(&self.masked);
        let hash = masked.hasher().hash_one(value);
        masked.entry(hash).or_insert_with(|| self.mask(value)).clone()
    }

    pub fn has_volatile(&self) -> bool {
        !self.volatile.is_empty() || self.dates.is_some()
    }

    pub fn mask_volatile(&self, value: Value) -> Value {
        mask_matches(value, self.volatile.iter())
    }
}

fn mask_matches<'a>(mut value: Value, regexes: impl Iterator<Item = &'a Regex>) -> Value {
    for regex in regexes {
        each_string(&mut value, &|text| {
            regex.replace_all(text, NoExpand("«volatile»")).into_owned()
        });
    }
    value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn requests_from_two_machines_become_equal_and_replies_get_local_paths() {
        let machine = |workdir: &str| {
            Normaliser::new(
                vec![("workdir".to_owned(), workdir.to_owned())],
                vec![Regex::new(r"\d+ms").unwrap()],
                Arc::default(),
            )
        };
        let request = |workdir: &str, id: &str, took: u32| {
            let messages = json!([{"role": "tool", "tool_call_id": id, "content": format!("{workdir}/a, /apple, {took}ms")}]);
            machine(workdir).request(
                &json!({"model": id, "messages": messages}),
                Some(&crate::model::dialect::Chat),
            )
        };
        assert_eq!(request("/app", "x", 3), request("/tmp/b", "y", 41));
        let spelt = |workdir: &str, text: &str| {
            machine(workdir).with_paths(workdir.as_ref(), None).request(&json!(text), None)
        };
        assert_eq!(
            spelt(
                "/my é/w1",
                r"file:///my%20%C3%A9/w1 ?at=%2Fmy%20%C3%A9%2Fw1 /my \u00e9/w1 /my\ é/w1"
            ),
            spelt("/tmp/w2", "file:///tmp/w2 ?at=%2Ftmp%2Fw2 /tmp/w2 /tmp/w2")
        );
        assert_eq!(
            spelt("/private/var/w1", "/var/w1/a /private/var/w1"),
            spelt("/w2", "/w2/a /w2")
        );
        assert_eq!(machine("/tmp/b").restore(machine("/app").reply(json!("/app/a"))), "/tmp/b/a");
    }
}
