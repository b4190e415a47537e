//! Takes out of model traffic what differs from one machine or attempt to the next.

use std::path::Path;
use std::sync::Arc;

use regex::{NoExpand, Regex};
use serde_json::Value;

use crate::base::json::each_string;
use crate::base::redact::Redactor;
use crate::base::text::plain;
use crate::model::dialect::Api;

pub struct Normaliser {
    /// Text and its placeholder, longest text first.
    locals: Vec<(String, String)>,
    volatile: Vec<Regex>,
    redactor: Arc<Redactor>,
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
    /// `locals` are names and this attempt's values for them.
    pub fn new(
        locals: Vec<(String, String)>,
        volatile: Vec<Regex>,
        redactor: Arc<Redactor>,
    ) -> Self {
        let mut locals: Vec<_> = locals
            .into_iter()
            .filter(|(_, text)| text.len() > 1)
            .map(|(name, text)| (text, format!("«{name}»")))
            .collect();
        locals.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Self { locals, volatile, redactor }
    }

    /// Adds the forms in which agents name their work directory and their home.
    #[must_use]
    pub fn with_paths(mut self, workdir: &Path, home: Option<&Path>) -> Self {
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
        self.locals.extend(
            forms.into_iter().chain(home).map(|(text, placeholder)| (text, placeholder.to_owned())),
        );
        self.locals.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        self
    }

    pub fn reply(&self, mut value: Value) -> Value {
        each_string(&mut value, &|text| {
            self.locals.iter().fold(text.to_owned(), |text, (local, placeholder)| {
                replace_whole(&text, local, placeholder)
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
            self.locals.iter().fold(text.to_owned(), |text, (local, placeholder)| {
                text.replace(placeholder, local)
            })
        });
        value
    }

    pub fn request(&self, request: &Value, api: Option<Api>) -> Value {
        let mut request = self.mask_volatile(self.reply(request.clone()));
        if let Some(api) = api {
            api.normalise(&mut request);
        }
        request
    }

    pub fn mask_volatile(&self, mut value: Value) -> Value {
        for regex in &self.volatile {
            each_string(&mut value, &|text| {
                regex.replace_all(text, NoExpand("«volatile»")).into_owned()
            });
        }
        value
    }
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
        assert_eq!(machine("/tmp/b").restore(machine("/app").reply(json!("/app/a"))), "/tmp/b/a");
    }
}
