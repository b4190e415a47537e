//! Answers from a case's `mocks.http`.

use std::sync::{Arc, Mutex};

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue};

use super::exchange::Stored;
use super::masking::Masking;
use crate::base::sync::lock;
use crate::base::text::clip;
use crate::case::http_mocks::HttpMock;
use crate::case::request_pattern::{BadPattern, RequestPattern, Target};
use crate::evidence::{AttemptError, Sent, Unused};
use crate::source::variables::Variables;

pub struct Mocks {
    entries: Vec<HttpMock>,
    /// How often each entry has answered.
    uses: Mutex<Vec<usize>>,
    variables: Arc<Mutex<Variables>>,
}

impl Mocks {
    pub fn new(entries: Vec<HttpMock>, variables: Arc<Mutex<Variables>>) -> Self {
        Self { uses: vec![0; entries.len()].into(), entries, variables }
    }

    fn pattern_of(&self, entry: &HttpMock) -> Result<RequestPattern, BadPattern> {
        entry.wanted.expand(&lock(&self.variables))?.compile()
    }

    /// `None` if one names what a later step saves.
    pub fn targets(&self) -> Option<Vec<Target>> {
        self.entries.iter().map(|it| self.target_of(it)).collect()
    }

    fn target_of(&self, entry: &HttpMock) -> Option<Target> {
        Target::parse(&lock(&self.variables).text(&entry.wanted.request).ok()?).ok()
    }

    pub fn names(&self, host: &str) -> bool {
        self.entries.iter().filter_map(|it| self.target_of(it)).any(|it| it.names(host))
    }

    /// The first entry that fits, and is not used up.
    pub fn take(&self, sent: &Sent) -> Result<Option<&HttpMock>, AttemptError> {
        let mut uses = lock(&self.uses);
        let open = self
            .entries
            .iter()
            .zip(uses.iter_mut())
            .filter(|(it, uses)| it.times.is_none_or(|times| **uses < times));
        for (entry, uses) in open {
            match self.pattern_of(entry) {
                Ok(pattern) if pattern.fits(sent) => {
                    *uses += 1;
                    return Ok(Some(entry));
                }
                // It may name what a later step saves. If it never can, it goes unused.
                Ok(_) | Err(BadPattern::Variable(_)) => {}
                Err(cause) => return Err(AttemptError::runtime(cause).at(&entry.place)),
            }
        }
        Ok(None)
    }

    pub fn response_of(&self, entry: &HttpMock) -> Result<Stored, AttemptError> {
        let (variables, mut headers) = (lock(&self.variables), HeaderMap::new());
        let (kind, body) = match (&entry.json, &entry.body) {
            (Some(json), _) => (Some("application/json"), variables.value(json)?.to_string()),
            (None, Some(text)) => (Some("text/plain; charset=utf-8"), variables.text(text)?),
            (None, None) => (None, String::new()),
        };
        headers.extend(kind.map(|it| (CONTENT_TYPE, HeaderValue::from_static(it))));
        for (name, template) in &entry.headers {
            headers.insert(
                HeaderName::try_from(name)?,
                HeaderValue::try_from(variables.text(template)?)?,
            );
        }
        Ok(Stored { status: entry.status, headers, body: body.into(), ..Stored::default() })
    }

    /// Why no entry has answered `sent`, if some entry is for such a request.
    pub fn near_miss(&self, sent: &Sent) -> Option<String> {
        let is_near = |it: &&HttpMock| self.pattern_of(it).is_ok_and(|it| it.target.fits(sent));
        let entry = self.entries.iter().rfind(is_near)?;
        let why = if self.pattern_of(entry).is_ok_and(|it| it.fits(sent)) {
            "is used up".to_owned()
        } else {
            format!(
                "has a `match` that does not fit {}",
                clip(&Masking::default().content(&sent.body).as_text(), 200)
            )
        };
        Some(format!("the entry on line {} {why}", entry.place.locate().line))
    }

    pub fn unused(&self) -> Option<Unused> {
        let uses = lock(&self.uses);
        let unused =
            self.entries.iter().zip(&*uses).filter(|(it, uses)| it.times.is_some() && **uses == 0);
        let unused: Vec<_> = unused.map(|(it, _)| it).collect();
        let describe = |it: &&HttpMock| match self.pattern_of(it) {
            Ok(_) => format!("line {}, {}", it.place.locate().line, it.wanted.request),
            Err(cause) => format!("line {}, where {cause}", it.place.locate().line),
        };
        Some(Unused::Mocks {
            entries: unused.iter().map(describe).collect(),
            location: unused.first()?.place.locate(),
        })
    }
}
