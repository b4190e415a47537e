//! Masks secrets in all that is stored or shown.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use regex::Regex;
use serde_json::Value;

pub const MASK: &str = "[REDACTED]";
/// A shorter secret, such as `ollama`, is masked only where a credential is expected.
pub const MIN_SECRET_CHARS: usize = 12;
/// The same for one that the user has declared. Less would be in ordinary text all the time.
pub const MIN_DECLARED_CHARS: usize = 6;
/// Starts the key of each attempt, and is followed by [`ATTEMPT_KEY_DIGITS`] hex digits.
pub const ATTEMPT_KEY_PREFIX: &str = "agent-test-key-";
pub const ATTEMPT_KEY_DIGITS: usize = 32;

/// Ends a text that has been shortened.
const CUT: char = '…';
/// Less of a long secret is its provider's prefix, which is in ordinary text too.
const TELLING_BYTES: usize = 16;

const CREDENTIAL_WORDS: &str = "key|token|secret|password|passwd|authorization|credential";

/// Whether a variable or a header holds a credential. Many a `…_KEY` holds a plain word, as `SORT_KEY` does.
pub fn is_credential(name: &str, value: &str) -> bool {
    static NAMES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let sure = "(token|secret|passw(or)?d|passphrase|authorization|credential|(api|access|private|secret)[-_]?key|_(pass|pwd|pat))$";
        [sure, "key$|key_id$|secret|_dsn$|_auth$"]
            .map(|it| Regex::new(&format!("(?i-u){it}")).expect("a fixed pattern"))
    });
    let has = |test: fn(char) -> bool| value.contains(test);
    let is_words = !has(|c| c.is_ascii_digit())
        && value.split(|c: char| !c.is_ascii_alphabetic()).all(|word| word.len() < 16);
    let looks_generated =
        value.len() >= MIN_SECRET_CHARS && !is_words && !value.starts_with(['/', '~']);
    NAMES[0].is_match(name) || NAMES[1].is_match(name) && looks_generated
}

fn names_a_credential(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("(?i-u)({CREDENTIAL_WORDS})$")).expect("a fixed pattern")
    });
    NAME.is_match(name)
}

#[derive(Default)]
pub struct Redactor(RwLock<Arc<Secrets>>);

#[derive(Clone, Default)]
struct Secrets {
    /// The first long secret, as it was given.
    first: Option<String>,
    /// Each long secret in each spelling, longest first.
    spellings: Vec<String>,
    short: Vec<String>,
    /// Every spelling and short secret, as it looks inside a JSON string.
    in_json: Vec<String>,
    short_in_text: Option<Regex>,
}

impl Redactor {
    pub fn add(&self, secret: &str) {
        self.add_masked_from(secret, MIN_SECRET_CHARS);
    }

    /// For a variable that the setting `secrets` names.
    pub fn add_declared(&self, secret: &str) {
        self.add_masked_from(secret, MIN_DECLARED_CHARS);
    }

    fn add_masked_from(&self, secret: &str, least_chars: usize) {
        let secret = secret.trim();
        let is_long = secret.chars().count() >= least_chars;
        let mut current = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if secret.is_empty()
            || current.spellings.iter().any(|known| known == secret)
            || !is_long && current.short.iter().any(|known| known == secret)
        {
            return;
        }
        let secrets = Arc::make_mut(&mut current);
        if is_long {
            secrets.first.get_or_insert_with(|| secret.to_owned());
            secrets.spellings.extend(spellings(secret));
            secrets.spellings.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
            secrets.spellings.dedup();
        } else {
            secrets.short.push(secret.to_owned());
            let any =
                secrets.short.iter().map(|it| regex::escape(it)).collect::<Vec<_>>().join("|");
            let lead = format!(r#"(?i-u:bearer +|(?:{CREDENTIAL_WORDS})[\\"']* *[:=] *[\\"']*)"#);
            secrets.short_in_text = Regex::new(&format!("({lead})(?:{any})([^0-9A-Za-z]|$)")).ok();
        }
        secrets.in_json =
            secrets.spellings.iter().chain(&secrets.short).map(|it| escaped(it)).collect();
    }

    fn secrets(&self) -> Arc<Secrets> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn text(&self, text: &str) -> String {
        self.secrets().text(text).into_owned()
    }

    /// Returns whether anything was masked.
    pub fn value(&self, value: &mut Value) -> bool {
        self.secrets().value(value)
    }

    /// A quick look at serialised JSON, which spares most events the walk through their values.
    pub fn may_find_in(&self, json: &str) -> bool {
        json.contains(ATTEMPT_KEY_PREFIX)
            || json.contains(CUT)
            || self.secrets().in_json.iter().any(|it| json.contains(it))
    }

    /// Masks only long secrets.
    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        StreamRedactor { secrets: self.secrets(), held: bytes.to_vec() }.finish()
    }

    pub fn first(&self) -> Option<String> {
        self.secrets().first.clone()
    }

    pub fn stream(&self) -> StreamRedactor {
        StreamRedactor { secrets: self.secrets(), held: Vec::new() }
    }
}

fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// A secret as it is, and as JSON and URL encoders write it.
fn spellings(secret: &str) -> Vec<String> {
    let once = escaped(secret);
    let unicode_escaping = |escapes: fn(u16) -> bool| -> String {
        let unit = |unit: u16| {
            if escapes(unit) { format!("\\u{unit:04x}") } else { char::from(unit as u8).into() }
        };
        once.encode_utf16().map(unit).collect()
    };
    // Encoders differ in what they leave alone, in the case of their digits, and in `+` for a space.
    let in_url = |(kept, is_upper, space): (&[u8], bool, &str)| -> String {
        let escape = |byte: u8| match byte {
            _ if byte.is_ascii_alphanumeric() || kept.contains(&byte) => {
                char::from(byte).to_string()
            }
            b' ' => space.to_owned(),
            _ if is_upper => format!("%{byte:02X}"),
            _ => format!("%{byte:02x}"),
        };
        secret.bytes().map(escape).collect()
    };
    let unescaped: [&[u8]; 5] = [b"-._~", b"-._~/", b"-._*", b"-._~!*'()", b"-._~!*'();/?:@&=+$,#"];
    let encoders = unescaped.into_iter().flat_map(|kept| {
        [(kept, true, "%20"), (kept, true, "+"), (kept, false, "%20"), (kept, false, "+")]
    });
    let in_json = [
        once.replace('/', "\\/"),
        unicode_escaping(|unit| unit > 127),
        unicode_escaping(|unit| unit > 127 || b"<>&".contains(&(unit as u8))),
        once,
    ];
    let twice: Vec<_> = in_json.iter().map(|it| escaped(it)).collect();
    [secret.to_owned()]
        .into_iter()
        .chain(encoders.map(in_url))
        .chain(in_json)
        .chain(twice)
        .collect()
}

impl Secrets {
    fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for spelling in &self.spellings {
            if text.contains(spelling) {
                text = text.replace(spelling, MASK).into();
            }
        }
        if text.contains(CUT)
            && text.split_inclusive(CUT).any(|it| self.before_cut_secret(it).is_some())
        {
            let masked = |piece| {
                self.before_cut_secret(piece)
                    .map_or(piece.to_owned(), |it| format!("{it}{MASK}{CUT}"))
            };
            text = text.split_inclusive(CUT).map(masked).collect::<String>().into();
        }
        if text.contains(ATTEMPT_KEY_PREFIX) {
            static KEY: LazyLock<Regex> = LazyLock::new(|| {
                Regex::new(&format!("{ATTEMPT_KEY_PREFIX}[0-9a-f]{{{ATTEMPT_KEY_DIGITS}}}"))
                    .expect("a fixed pattern")
            });
            text = KEY.replace_all(&text, MASK).into_owned().into();
        }
        if let Some(pattern) = self.short_in_text.as_ref().filter(|pattern| pattern.is_match(&text))
        {
            text = pattern.replace_all(&text, format!("${{1}}{MASK}${{2}}")).into_owned().into();
        }
        text
    }

    /// If `piece` ends in the start of a secret, where it was shortened for a message.
    fn before_cut_secret<'t>(&self, piece: &'t str) -> Option<&'t str> {
        let piece = piece.strip_suffix(CUT)?;
        let starts = self.spellings.iter().flat_map(|it| {
            (TELLING_BYTES.min(it.len().div_ceil(2))..it.len())
                .filter_map(|length| it.get(..length))
        });
        starts.filter_map(|start| piece.strip_suffix(start)).min_by_key(|before| before.len())
    }

    fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => match self.text(text) {
                Cow::Owned(masked) => {
                    *text = masked;
                    true
                }
                Cow::Borrowed(_) => false,
            },
            // A tool may give a secret that is all digits as a number.
            Value::Number(number) if self.spellings.contains(&number.to_string()) => {
                *value = MASK.into();
                true
            }
            Value::Array(items) => {
                items.iter_mut().fold(false, |changed, item| self.value(item) | changed)
            }
            Value::Object(entries) => {
                let mut changed = entries.keys().any(|key| matches!(self.text(key), Cow::Owned(_)));
                if changed {
                    let masked = std::mem::take(entries)
                        .into_iter()
                        .map(|(key, it)| (self.text(&key).into_owned(), it));
                    *entries = masked.collect();
                }
                for (key, value) in entries {
                    if self.short.iter().any(|secret| value == secret) && names_a_credential(key) {
                        (*value, changed) = (MASK.into(), true);
                    }
                    changed |= self.value(value);
                }
                changed
            }
            _ => false,
        }
    }
}

/// Masks long secrets in bytes that pass through, wherever the reads cut them.
pub struct StreamRedactor {
    secrets: Arc<Secrets>,
    held: Vec<u8>,
}

impl StreamRedactor {
    /// Holds back only an ending that could be the start of a secret.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        self.release(false)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(true)
    }

    fn release(&mut self, is_end: bool) -> Vec<u8> {
        let spellings = || self.secrets.spellings.iter().map(String::as_bytes);
        let mut starts_a_secret = [false; 256];
        for spelling in spellings() {
            starts_a_secret[usize::from(spelling[0])] = true;
        }
        let (mut released, mut rest) = (Vec::with_capacity(self.held.len()), &self.held[..]);
        while let Some(&byte) = rest.first() {
            let mut taken = 1;
            if !starts_a_secret[usize::from(byte)] {
                released.push(byte);
            } else if !is_end && spellings().any(|it| it.len() > rest.len() && it.starts_with(rest))
            {
                break;
            } else if let Some(spelling) = spellings().find(|it| rest.starts_with(it)) {
                released.extend_from_slice(MASK.as_bytes());
                taken = spelling.len();
            } else {
                released.push(byte);
            }
            rest = &rest[taken..];
        }
        self.held = rest.to_vec();
        released
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn redactor(secret: &str) -> Redactor {
        let redactor = Redactor::default();
        redactor.add(secret);
        redactor
    }

    #[test]
    fn a_secret_is_masked_wherever_a_message_has_cut_it() {
        let secret = "sk-proj-0aZ1bY2cX3dW4eV5fU6gT7hS8iR9jQ";
        let redactor = redactor(secret);
        for kept in TELLING_BYTES..secret.len() {
            let message = format!("a… é {} b", crate::base::text::clip(secret, kept));
            assert!(redactor.may_find_in(&message));
            assert_eq!(redactor.text(&message), "a… é [REDACTED]… b");
        }
        assert_eq!(redactor.text("such as sk-proj-…"), "such as sk-proj-…");
    }

    #[test]
    fn a_key_is_a_credential_by_its_name_or_by_its_value() {
        for (name, value, is_one) in [
            ("AWS_SECRET_ACCESS_KEY", "plain", true),
            ("PGPASSWORD", "x", true),
            ("x-api-key", "x", true),
            ("GITHUB_PAT", "x", true),
            ("STRIPE_KEY", "sk_live_4eC39HqLyjWD", true),
            ("SIGNING_KEY", "qwhdjskalzmxncbvq", true),
            ("SECRET_KEY_BASE", "0123456789abcdef", true),
            ("SORT_KEY", "last_modified", false),
            ("PARTITION_KEY", "customerId", false),
            ("SSH_KEY", "/home/a/.ssh/id_ed25519", false),
            ("MAX_TOKENS", "4096", false),
            ("PWD", "/a", false),
            ("COMPASS", "0123456789abcdef", false),
        ] {
            assert_eq!(is_credential(name, value), is_one, "{name}");
        }
    }

    #[test]
    fn a_long_secret_is_masked_in_every_spelling_and_in_keys() {
        let secret = "sk-a/b\"c<é-0123456789";
        let mut value = json!({
            secret: [format!("raw {secret}"), json!(secret).to_string(), r#"sk-a\/b\"c<é-0123456789"#, r#"sk-a/b\"c\u003c\u00e9-0123456789"#],
        });
        assert!(redactor(secret).value(&mut value));
        assert_eq!(
            value,
            json!({ MASK: [format!("raw {MASK}"), format!("\"{MASK}\""), MASK, MASK] })
        );
    }

    #[test]
    fn a_secret_of_digits_is_masked_as_a_number_too() {
        let mut value = json!([123_456_789_012_u64, 123]);
        redactor("123456789012").value(&mut value);
        assert_eq!(value, json!([MASK, 123]));
    }

    #[test]
    fn a_short_secret_is_masked_only_as_a_credential() {
        let mut value = json!({"apiKey": "ollama", "server": "ollama", "log": "ollama got Bearer ollama, API_KEY=ollama"});
        redactor("ollama").value(&mut value);
        let log = format!("ollama got Bearer {MASK}, API_KEY={MASK}");
        assert_eq!(value, json!({"apiKey": MASK, "server": "ollama", "log": log}));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_secret_cut_at_any_byte_is_masked(
            secret in "sk-[a-zé/]{12,20}",
            around in "(s|sk-|é| |\n){0,6}",
            cuts in prop::collection::vec(1..9_usize, 1..80),
        ) {
            let text = format!("{around}{secret}{around}{secret}.{around}");
            let (mut stream, mut rest, mut released) = (redactor(&secret).stream(), text.as_bytes(), Vec::new());
            for cut in cuts.into_iter().chain([usize::MAX]) {
                let (read, after) = rest.split_at(cut.min(rest.len()));
                released.extend(stream.push(read));
                rest = after;
            }
            released.extend(stream.finish());
            prop_assert_eq!(String::from_utf8(released).unwrap(), text.replace(&secret, MASK));
        }
    }
}
