//! Which HTTP requests a mock or an assertion means, as in `POST https://*.example.com/orders/*?expand=items`.

use serde_json::Value;
use url::Url;
use wildmatch::WildMatchPattern;

use crate::base::compare;
use crate::base::json::items;
use crate::base::text::{nearest, plain};
use crate::evidence::Sent;
use crate::source::variables::{VariableError, Variables};
use crate::source::{InvalidRegex, compile_regex};

/// In a URL, `?` is no wildcard.
type Glob = WildMatchPattern<'*', '\0'>;

const METHODS: [&str; 10] =
    ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE", "QUERY", "*"];

#[derive(Debug, thiserror::Error)]
pub enum BadPattern {
    #[error("`{0}` is no HTTP method")]
    Method(String),
    #[error(
        "expected a method and a URL or a path, such as `POST https://pay.example.com/refunds` or `POST /refunds`"
    )]
    Target,
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error(transparent)]
    Regex(#[from] InvalidRegex),
}

/// As it is written, with variables.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub request: String,
    /// A subset of the body.
    pub json: Option<Value>,
    pub headers: Vec<(String, String)>,
    /// This and the next are sought in the body.
    pub text: Option<String>,
    pub regex: Option<String>,
}

#[derive(Debug)]
pub struct Target {
    method: Option<String>,
    /// The scheme, the host and any port but the usual one. `None` for a path alone.
    origin: Option<String>,
    pub path: String,
    query: Vec<(String, String)>,
}

pub struct RequestPattern {
    pub target: Target,
    wanted: Wanted,
    regex: Option<std::sync::Arc<regex::Regex>>,
}

/// So that two spellings of one origin are equal.
fn usual(origin: &str) -> String {
    let origin = origin.to_lowercase().replace("://localhost", "://127.0.0.1");
    let port = if origin.starts_with("https:") { ":443" } else { ":80" };
    origin.strip_suffix(port).unwrap_or(&origin).to_owned()
}

fn decoded(path: &str) -> String {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, BadPattern> {
        let text = text.trim();
        let (method, url) = match text.split_once(char::is_whitespace) {
            Some((method, url)) if !method.contains('/') => {
                (Some(method.to_uppercase()), url.trim_start())
            }
            _ => (None, text),
        };
        if let Some(method) = method.as_ref().filter(|it| !METHODS.contains(&it.as_str())) {
            return Err(BadPattern::Method(method.clone()));
        }
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (origin, path) = match url.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))
        {
            Some((scheme, rest))
                if ["http", "https", "http*", "*"].contains(&&*scheme.to_lowercase()) =>
            {
                let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let whole_host = if host.ends_with('*') { "*" } else { "/" };
                (
                    Some(usual(&format!("{scheme}://{host}"))),
                    if path.is_empty() { whole_host } else { path },
                )
            }
            None if url.starts_with(['/', '*']) => (None, url),
            _ => return Err(BadPattern::Target),
        };
        let query = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Ok(Self { method: method.filter(|it| it != "*"), origin, path: decoded(path), query })
    }

    pub fn names_a_host(&self) -> bool {
        self.origin.is_some()
    }

    /// With any scheme and any port.
    pub fn names(&self, host: &str) -> bool {
        let named = self.origin.as_ref().and_then(|it| it.split_once("://")?.1.split(':').next());
        named.is_some_and(|it| Glob::new(it).matches(&host.replace("localhost", "127.0.0.1")))
    }

    pub fn takes(&self, method: &str) -> bool {
        self.method.as_ref().is_none_or(|it| it == method)
    }

    /// Only one that is written out.
    pub fn port(&self) -> Option<u16> {
        self.origin.as_ref()?.rsplit(':').next()?.parse().ok()
    }

    pub fn is_on_loopback(&self) -> bool {
        self.origin.as_ref().is_some_and(|it| it.contains("://127.") || it.contains("://[::1]"))
    }

    pub fn may_be_at(&self, origin: &str) -> bool {
        self.origin.as_ref().is_none_or(|it| Glob::new(it).matches(&usual(origin)))
    }

    /// The request's path, if its method and its origin fit.
    pub fn path_of(&self, sent: &Sent) -> Option<String> {
        let url = Url::parse(&sent.url).ok()?;
        let fits = self.takes(&sent.method) && self.may_be_at(&url.origin().ascii_serialization());
        fits.then(|| decoded(url.path()))
    }

    pub fn fits(&self, sent: &Sent) -> bool {
        let query = sent.url.split_once('?').map_or("", |(_, query)| query);
        let has = |(name, value): &(String, String)| {
            let is_any = name == "*" && value.is_empty();
            is_any
                || url::form_urlencoded::parse(query.as_bytes())
                    .any(|it| it.0 == **name && Glob::new(value).matches(&it.1))
        };
        self.path_of(sent).is_some_and(|it| Glob::new(&self.path).matches(&it))
            && self.query.iter().all(has)
    }
}

impl Wanted {
    pub fn expand(&self, variables: &Variables) -> Result<Self, VariableError> {
        let header =
            |(name, value): &(String, String)| Ok((name.to_lowercase(), variables.text(value)?));
        Ok(Self {
            request: variables.sought(&self.request)?,
            json: self.json.as_ref().map(|it| variables.value(it)).transpose()?,
            headers: self.headers.iter().map(header).collect::<Result<_, _>>()?,
            text: self.text.as_ref().map(|it| variables.sought(it)).transpose()?,
            regex: self.regex.as_ref().map(|it| variables.regex(it)).transpose()?,
        })
    }

    /// For one whose variables are expanded.
    pub fn compile(self) -> Result<RequestPattern, BadPattern> {
        let regex = self.regex.as_deref().map(compile_regex).transpose()?;
        Ok(RequestPattern { target: Target::parse(&self.request)?, regex, wanted: self })
    }
}

/// A form has only text, repeats a name for a list, and writes a table as `name[key]`.
fn form_has(fields: &Value, name: &str, wanted: &Value) -> bool {
    let inner = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}[{key}]") };
    let is_it = |sent: &Value| match (wanted, sent.as_str()) {
        (Value::Bool(_), Some(sent)) => sent.eq_ignore_ascii_case(&plain(wanted)),
        (_, sent) => sent == Some(&plain(wanted)),
    };
    match wanted {
        Value::Object(wanted) => wanted.iter().all(|(key, it)| form_has(fields, &inner(key), it)),
        Value::Array(wanted) => wanted.iter().enumerate().all(|(index, it)| {
            form_has(fields, name, it) || form_has(fields, &inner(&index.to_string()), it)
        }),
        _ => [&fields[name], &fields[inner("")]]
            .into_iter()
            .any(|sent| is_it(sent) || items(sent).iter().any(is_it)),
    }
}

fn as_text(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.clone(), as_text(it))).collect()
        }
        Value::Array(items) => items.iter().map(as_text).collect(),
        other => plain(other).into(),
    }
}

impl RequestPattern {
    /// Whether it asks for more than a method, a host and a path.
    pub fn reads_details(&self) -> bool {
        let Wanted { request: _, json, headers, text, regex } = &self.wanted;
        json.is_some()
            || !headers.is_empty()
            || text.is_some()
            || regex.is_some()
            || !self.target.query.is_empty()
    }

    /// How `json` may be a slip for what was sent: a misspelt key, or a number for a text.
    pub fn slip_for(&self, sent: &Sent) -> Option<(String, String)> {
        let (wanted, fields) = (self.wanted.json.as_ref()?, sent.body.json.as_object()?);
        if !sent.body.is_form
            && compare::subset(&as_text(wanted), &as_text(&sent.body.json))
            && !compare::subset(wanted, &sent.body.json)
        {
            let sent: Value =
                wanted.as_object()?.keys().map(|it| (it.clone(), fields[it].clone())).collect();
            return Some((wanted.to_string(), sent.to_string()));
        }
        wanted.as_object()?.iter().filter(|(key, _)| !fields.contains_key(*key)).find_map(
            |(key, value)| {
                let alike = fields.iter().filter(|(name, it)| {
                    as_text(it) == as_text(value) && wanted.get(name).is_none()
                });
                Some((key.clone(), nearest(key, alike.map(|(name, _)| name.as_str()))?.to_owned()))
            },
        )
    }

    pub fn fits(&self, sent: &Sent) -> bool {
        let (Wanted { json, headers, text, .. }, body) = (&self.wanted, &sent.body);
        let has_header = |(name, value): &(String, String)| {
            sent.headers.get(name).is_some_and(|it| Glob::new(value).matches(it))
        };
        let has_json = |it: &Value| {
            if body.is_form {
                form_has(&body.json, "", it)
            } else {
                compare::subset(it, &body.json)
            }
        };
        // JSON may spell a letter as an escape.
        let spellings = || {
            [
                body.text.clone(),
                if body.json.is_null() { String::new() } else { body.json.to_string() },
            ]
        };
        self.target.fits(sent)
            && headers.iter().all(has_header)
            && json.as_ref().is_none_or(has_json)
            && text.as_ref().is_none_or(|text| spellings().iter().any(|it| it.contains(text)))
            && self
                .regex
                .as_ref()
                .is_none_or(|regex| spellings().iter().any(|it| regex.is_match(it)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_fits_each_spelling_of_its_url_and_no_other_url() {
        for (pattern, url, due) in [
            ("POST /refunds", "https://pay.test/refunds?x=1", true),
            ("post /refunds", "https://pay.test/refunds/1", false),
            ("GET /refunds", "https://pay.test/refunds", false),
            ("https://PAY.test:443/a b/*", "https://pay.test/a%20b/1/2", true),
            ("POST http://pay.test/refunds", "https://pay.test/refunds", false),
            ("POST https://*.test/a", "https://evil.example/x.test/a", false),
            ("POST https://*.test/a", "https://pay.test/a", true),
            ("* http://localhost:81*", "http://127.0.0.1:81/a", true),
            ("POST /a?q=x y&n=*", "http://h/a?n=1&other=2&q=x+y", true),
            ("POST /a?q=x", "http://h/a?q=xy", false),
            ("POST /a?*", "http://h/a?q=1", true),
            ("POST /a?to=http://b/", "http://h/a?to=http%3A%2F%2Fb%2F", true),
        ] {
            let sent = Sent { method: "POST".to_owned(), url: url.to_owned(), ..Sent::default() };
            assert_eq!(Target::parse(pattern).unwrap().fits(&sent), due, "{pattern}");
        }
        for wrong in ["", "POST", "PSOT /a", "POST pay.test/a", "GET ftp://a/"] {
            assert!(Target::parse(wrong).is_err(), "{wrong}");
        }
    }
}
