//! Takes out of model traffic what differs from one machine or attempt to the next.
//!
//! The masks are one ordered list. To compare two texts, as a replay and a snapshot do, apply the list once to each.
//! With the work directory `/tmp/w1` and the volatile pattern `\d+ms`, "/tmp/w1/a took 3ms" becomes
//! "«workdir»/a took «volatile»". No mask takes a placeholder apart, so a stored text that has some is masked as any other.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use regex::{Captures, Regex};
use serde_json::Value;

use super::shared::{Parts, SharedRequest};
use super::spellings::{Local, add_forms};
use crate::base::json::each_string;
use crate::base::redact::Redactor;
use crate::base::sync::lock;
use crate::evidence::Role;
use crate::model::dialect::{Api, joined_chunks};
use std::path::Path;
use wildmatch::WildMatch;

pub const VOLATILE: &str = "«volatile»";

static TEMP_DIR: LazyLock<PathBuf> = LazyLock::new(std::env::temp_dir);

/// What an attempt's masks are made of.
#[derive(Default)]
pub struct Differences {
    /// Names, and this attempt's values for them.
    pub named: Vec<(String, String)>,
    pub workdir: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub redactor: Arc<Redactor>,
    pub volatile: Vec<Regex>,
}

enum Mask {
    Local {
        text: String,
        placeholder: String,
    },
    Secrets(Arc<Redactor>),
    /// A spelling that differs from the path on one machine may be the path itself on another.
    Spelling,
    Volatile(Regex),
    /// One of these placeholders, in which a volatile pattern has matched.
    Nested(Vec<String>),
}

impl Mask {
    /// The others lose what a replay would have to put back into a reply.
    fn suits_a_reply(&self) -> bool {
        matches!(self, Self::Local { .. } | Self::Secrets(_))
    }

    fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        static SPELLING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(":(?:url|query|ascii|json|shell)»").expect("it is valid"));
        static NESTED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new("«+[a-z._]*(?:«volatile»[a-z._]*)+»+").expect("it is valid")
        });
        match self {
            Self::Local { text: local, placeholder } => replace_whole(text, local, placeholder),
            Self::Secrets(redactor) => redactor.text(text).into(),
            Self::Spelling => SPELLING.replace_all(text, "»"),
            Self::Volatile(pattern) => replace_volatile(text, pattern),
            Self::Nested(placeholders) => NESTED.replace_all(text, |found: &Captures<'_>| {
                let pattern =
                    WildMatch::new(&found[0].replace(VOLATILE, "*").replace(['«', '»'], ""));
                let is_ours = placeholders
                    .iter()
                    .any(|it| pattern.matches(it.trim_matches(['«', '»', '/', '.'])));
                if is_ours { VOLATILE } else { &found[0] }.to_owned()
            }),
        }
    }
}

/// Not inside a longer name: the package at `/app` is not part of `/apple`, or of `src/app`.
fn replace_whole<'a>(text: &'a str, local: &str, placeholder: &str) -> Cow<'a, str> {
    if !text.contains(local) {
        return text.into();
    }
    // An attempt's folder has a random name, so it is meant even in git's `a/tmp/…`.
    let is_the_users = ["«package", "«workspace"].iter().any(|it| placeholder.starts_with(it));
    let is_random = !is_the_users && Path::new(local).starts_with(&*TEMP_DIR);
    let could_end_a_path = local.starts_with('/') && !is_random;
    let mut parts = text.split(local);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let goes_on = part.starts_with(char::is_alphanumeric) && !local.ends_with("/.");
        // What ends in a letter may be an escape, such as `\n` or `%20`, or a flag, such as `-I`.
        let word = replaced
            .rsplit(|c: char| !c.is_alphanumeric() && !"\\%-[;".contains(c))
            .next()
            .unwrap_or_default();
        let is_below = could_end_a_path
            && word.ends_with(|c: char| c.is_ascii_alphanumeric())
            && !word.starts_with('-')
            && !word.contains(['\\', '%', '[']);
        replaced += if goes_on || is_below { local } else { placeholder };
        replaced += part;
    }
    replaced.into()
}

fn replace_volatile<'a>(text: &'a str, pattern: &Regex) -> Cow<'a, str> {
    let is_in_a_placeholder = |at: usize| {
        let mut starts = at.saturating_sub(VOLATILE.len() - 1)..at;
        starts.any(|start| text.as_bytes()[start..].starts_with(VOLATILE.as_bytes()))
    };
    pattern.replace_all(text, |found: &Captures<'_>| {
        let found = found.get_match();
        let cuts_one = is_in_a_placeholder(found.start()) || is_in_a_placeholder(found.end());
        if cuts_one { found.as_str() } else { VOLATILE }.to_owned()
    })
}

pub struct Masks {
    differences: Differences,
    /// Most attempts never need it.
    list: OnceLock<Vec<Mask>>,
    /// Messages and fields, by the hash of what they were. Each comes again in every later request.
    masked: Mutex<HashMap<u64, Value>>,
    parts: Mutex<Parts>,
}

impl Masks {
    pub fn new(differences: Differences) -> Self {
        let (list, masked, parts) = Default::default();
        Self { differences, list, masked, parts }
    }

    pub fn of_secrets(redactor: &Arc<Redactor>) -> Self {
        Self::new(Differences { redactor: Arc::clone(redactor), ..Differences::default() })
    }

    fn list(&self) -> &[Mask] {
        self.list.get_or_init(|| {
            let locals = self.locals();
            let placeholders =
                locals.iter().map(|(_, it)| it.clone()).chain([VOLATILE.to_owned()]).collect();
            let mut list: Vec<_> = locals
                .into_iter()
                .map(|(text, placeholder)| Mask::Local { text, placeholder })
                .collect();
            list.push(Mask::Secrets(Arc::clone(&self.differences.redactor)));
            list.push(Mask::Spelling);
            list.extend(self.differences.volatile.iter().cloned().map(Mask::Volatile));
            list.push(Mask::Nested(placeholders));
            list
        })
    }

    /// In every spelling, longest first.
    fn locals(&self) -> Vec<Local> {
        let Differences { named, workdir, home, .. } = &self.differences;
        let named = named.iter().filter(|(_, text)| text.len() > 1);
        let mut locals: Vec<_> =
            named.map(|(name, text)| (text.clone(), format!("«{name}»"))).collect();
        // The sort is stable, so a spelling that is the path itself never takes the path's place.
        let longest_first = |(text, _): &Local| std::cmp::Reverse(text.len());
        locals.sort_by_key(longest_first);
        if let Some(workdir) = workdir {
            add_forms(&mut locals, workdir, home.as_deref());
            locals.sort_by_key(longest_first);
        }
        locals
    }

    fn apply(&self, text: &str, is_wanted: fn(&Mask) -> bool) -> String {
        let mut text = text.to_owned();
        let wanted = || self.list().iter().filter(|it| is_wanted(it));
        for mask in wanted() {
            if let Cow::Owned(masked) = mask.apply(&text) {
                text = masked;
            }
        }
        // One pattern may match only once a later one has. What is stored must not change when it is masked again.
        if self.differences.volatile.len() > 1 && text.contains(VOLATILE) {
            for mask in wanted().filter(|it| matches!(it, Mask::Volatile(_) | Mask::Nested(_))) {
                text = mask.apply(&text).into_owned();
            }
        }
        text
    }

    fn apply_within(&self, mut value: Value, is_wanted: fn(&Mask) -> bool) -> Value {
        each_string(&mut value, &|text| self.apply(text, is_wanted));
        // A secret can also be a key or a number.
        self.differences.redactor.value(&mut value);
        value
    }

    /// One side of a comparison.
    pub fn comparable(&self, text: &str) -> String {
        self.apply(text, |_| true)
    }

    /// As [`Self::comparable`]. The API drops the fields that no model reads.
    pub fn comparable_request(&self, request: &Value, api: Option<Api>) -> SharedRequest {
        let Some((api, fields)) = api.zip(request.as_object()) else {
            return lock(&self.parts).split(self.apply_within(request.clone(), |_| true), api);
        };
        let mask = |(name, value): (&String, &Value)| match value {
            Value::Array(messages) if name == api.messages_key() => (
                name.clone(),
                joined_chunks(messages).iter().map(|it| self.comparable_part(it)).collect(),
            ),
            _ => (name.clone(), self.comparable_part(value)),
        };
        let mut masked = fields.iter().map(mask).collect();
        api.normalise(&mut masked);
        lock(&self.parts).split(masked, Some(api))
    }

    /// The judge is sent JSON as text. A pattern that is anchored to a prompt has to find that prompt in there too.
    pub fn comparable_for(&self, role: Role, request: &Value, api: Option<Api>) -> SharedRequest {
        if role != Role::Judge || self.differences.volatile.is_empty() {
            return self.comparable_request(request, api);
        }
        let mut request = request.clone();
        each_string(&mut request, &|text| match text.parse() {
            Ok(shown @ Value::Object(_)) => self.apply_within(shown, |_| true).to_string(),
            _ => text.to_owned(),
        });
        self.comparable_request(&request, api)
    }

    pub fn comparable_value(&self, value: Value) -> Value {
        self.apply_within(value, |_| true)
    }

    fn comparable_part(&self, value: &Value) -> Value {
        let mut masked = lock(&self.masked);
        let hash = masked.hasher().hash_one(value);
        masked.entry(hash).or_insert_with(|| self.apply_within(value.clone(), |_| true)).clone()
    }

    /// True on any machine, and with nothing volatile left out.
    pub fn portable_text(&self, text: &str) -> String {
        self.apply(text, Mask::suits_a_reply)
    }

    pub fn portable(&self, value: Value) -> Value {
        self.apply_within(value, Mask::suits_a_reply)
    }

    /// Undoes [`Self::portable`], with this attempt's values.
    pub fn restore(&self, mut value: Value) -> Value {
        each_string(&mut value, &|text| {
            let mut text = text.to_owned();
            for mask in self.list() {
                if let Mask::Local { text: local, placeholder } = mask {
                    text = text.replace(placeholder, local);
                }
            }
            text
        });
        value
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn masks(workdir: &str, volatile: &[&str]) -> Masks {
        Masks::new(Differences {
            named: vec![("workdir".to_owned(), workdir.to_owned())],
            workdir: Some(workdir.into()),
            volatile: volatile.iter().map(|it| Regex::new(it).unwrap()).collect(),
            ..Differences::default()
        })
    }

    #[test]
    fn quoted_words_stay_apart_and_masking_again_changes_nothing() {
        let volatile = [r"\bms\b", r"\d+"].map(|it| Regex::new(it).unwrap()).into();
        let masks = Masks::new(Differences { volatile, ..Differences::default() });
        assert_ne!(masks.comparable("«allow1»"), masks.comparable("«deny1»"));
        let once = masks.comparable("took 30ms");
        assert_eq!(masks.comparable(&once), once);
    }

    #[test]
    fn requests_from_two_machines_become_equal_and_replies_get_local_paths() {
        let request = |workdir: &str, id: &str, took: u32| {
            let content = format!("{workdir}/a, /w1000, {took}ms");
            let messages = json!([{"role": "tool", "tool_call_id": id, "content": content}]);
            let (body, api) =
                (json!({"model": id, "messages": messages}), crate::model::dialect::DEFAULT_API);
            masks(workdir, &[r"\d+ms"]).comparable_request(&body, Some(api))
        };
        assert_eq!(request("/w1", "x", 3), request("/tmp/w2", "y", 41));
        let spelt = |workdir: &str, text: &str| masks(workdir, &[]).comparable(text);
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
        let reply = masks("/w1", &["took"]).portable(json!("/w1/a took"));
        assert_eq!(masks("/tmp/w2", &[]).restore(reply), "/tmp/w2/a took");
    }

    #[test]
    fn a_package_in_the_temporary_folder_is_not_found_inside_a_longer_path() {
        let folder = TEMP_DIR.join("app").display().to_string();
        let text = format!("src{folder} {folder}");
        assert_eq!(replace_whole(&text, &folder, "«package»"), format!("src{folder} «package»"));
        assert_eq!(replace_whole(&text, &folder, "«workdir»"), "src«workdir» «workdir»");
    }

    const PATTERNS: [&str; 9] = [
        r"\d+",
        r"\w+",
        r"[a-f]+",
        r"\d+ms",
        r"id: \S+",
        r"at .*",
        r"\S+",
        r"[a-z]{4}",
        r"ses_\w+",
    ];

    proptest! {
        #[test]
        fn a_stored_text_compares_equal_to_the_text_that_it_was_made_of(
            patterns in proptest::sample::subsequence(&PATTERNS[..], 0..3).prop_shuffle(),
            words in proptest::collection::vec("/tmp/w1|id:|at|ses_[a-f0-9]{3}|[0-9]{1,3}(ms)?|[a-z]{1,6}", 0..8),
        ) {
            let (masks, text) = (masks("/tmp/w1", &patterns), words.join(" "));
            let stored = masks.comparable(&text);
            prop_assert_eq!(masks.comparable(&stored), stored);
        }
    }

    #[test]
    fn a_stored_placeholder_inside_another_is_one_but_quoted_words_stay() {
        let masks = masks("/tmp/w1", &[r"\d+", "[a-f]{1,2}"]);
        assert_eq!(masks.comparable("«vol«volatile»til«volatile»» x"), masks.comparable("12 x"));
        assert_ne!(masks.comparable("«no 12»"), masks.comparable("«ok 12»"));
    }
}
