//! Model traffic that `--record` saves and `--replay` serves again.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::json::{items, strings_in};
use crate::conversation::Usage;
use crate::evidence::{FORMAT_VERSION, Role};
use crate::model::common::dates;
use crate::model::common::normalise::Normaliser;
use crate::model::dialect;
use crate::model::dialect::route;
use crate::model::source::Incoming;

/// Why a recording cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the recording {shown} {cause}")]
pub struct BadRecording {
    shown: String,
    pub cause: Flaw,
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("has merge conflict markers; take one side, or record it again")]
    Conflicted,
    #[error("has the newer format version {0}; upgrade cargo-agent-test")]
    TooNew(u64),
    #[error("is damaged ({0}); restore it, or record it again")]
    Damaged(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub format_version: u32,
    pub case_id: String,
    pub model: String,
    /// The built-in agent was told the instructions of MCP servers, which the first release did not do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub server_instructions: bool,
    /// The day on which it was made, if a request names that. A replay takes it for the same as its own day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub today: Vec<String>,
    pub exchanges: Vec<Recorded>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    pub role: Role,
    pub method: String,
    pub path: String,
    /// In the file only: the request is that of this earlier exchange, counted from 1, with the
    /// messages in `request` added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<usize>,
    pub request: Value,
    /// What the judge was asked to decide. `volatile` does not mask it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The model that the usage is priced as.
    pub model: String,
    /// 0 if the agent did not wait for the reply.
    pub status: u16,
    /// Given for a body that is not JSON, which `response` then holds as text, or as a list of bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    pub response: Value,
    /// What was billed, where the response says less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The request offered no tools, though others of the agent's did. Such a request need not come in each run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_aside: bool,
}

impl Recorded {
    /// With no response yet.
    pub fn of_request(request: &Incoming, normaliser: &Normaliser) -> Self {
        Self {
            role: request.role,
            method: request.http.method.to_string(),
            path: route::normalised(&normaliser.text(&request.http.path)),
            continues: None,
            request: normaliser.request(&request.json, request.api()),
            question: request.http.question.as_deref().map(|it| normaliser.text(it)),
            model: String::new(),
            status: 0,
            content_type: None,
            response: Value::Null,
            usage: None,
            is_aside: request.role == Role::Agent && request.is_toolless(),
        }
    }

    fn messages_key(&self) -> Option<&'static str> {
        dialect::of_path(&self.path).map(|api| api.messages_key())
    }

    /// The messages that this request adds to `earlier`, if that is all that differs.
    fn adds_to(&self, earlier: &Self) -> Option<Value> {
        let key = self
            .messages_key()
            .filter(|_| self.path == earlier.path && self.role == earlier.role)?;
        let (now, before) = (self.request.as_object()?, earlier.request.as_object()?);
        let is_same = now.len() == before.len()
            && now.iter().all(|(name, value)| name == key || before.get(name) == Some(value));
        let added = items(&self.request[key])
            .strip_prefix(items(&earlier.request[key]))
            .filter(|_| is_same)?;
        Some(serde_json::json!({ key: added }))
    }
}

impl Recording {
    /// `shown` is the file's name for messages. The file is never changed.
    pub fn read(path: &Path, shown: &str) -> Result<Self, BadRecording> {
        let refuse = |cause| BadRecording { shown: shown.to_owned(), cause };
        let damaged = |cause: &dyn std::fmt::Display| refuse(Flaw::Damaged(cause.to_string()));
        let bytes = std::fs::read(path).map_err(|error| refuse(Flaw::Unreadable(error)))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if text.lines().any(|line| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>")) {
            return Err(refuse(Flaw::Conflicted));
        }
        let document: Value =
            crate::base::json::parse(text.as_bytes()).map_err(|error| damaged(&error))?;
        if let Some(version) =
            document["formatVersion"].as_u64().filter(|it| *it > u64::from(FORMAT_VERSION))
        {
            return Err(refuse(Flaw::TooNew(version)));
        }
        let mut recording: Self =
            serde_json::from_value(document).map_err(|error| damaged(&error))?;
        for index in 0..recording.exchanges.len() {
            let (earlier, rest) = recording.exchanges.split_at_mut(index);
            let Some(number) = rest[0].continues.take() else { continue };
            let base = earlier
                .get(number.wrapping_sub(1))
                .filter(|base| base.request.is_object())
                .zip(rest[0].messages_key());
            let (base, key) = base.ok_or_else(|| {
                damaged(&format!("exchange {} continues none before it", index + 1))
            })?;
            let messages = [items(&base.request[key]), items(&rest[0].request[key])].concat();
            rest[0].request = base.request.clone();
            rest[0].request[key] = messages.into();
        }
        Ok(recording)
    }

    /// Replaces the file in one step, so that no failure leaves half of it.
    pub fn write(mut self, path: &Path) -> io::Result<()> {
        let (today, texts) =
            (dates::today(), self.exchanges.iter().flat_map(|it| strings_in(&it.request)));
        if dates::pattern(&today)
            .is_some_and(|date| texts.into_iter().any(|text| date.is_match(&text)))
        {
            self.today = today;
        }
        let is_with_tools =
            |it: &Recorded| it.role == Role::Agent && !it.is_aside && it.messages_key().is_some();
        if !self.exchanges.iter().any(is_with_tools) {
            self.exchanges.iter_mut().for_each(|it| it.is_aside = false);
        }
        for index in (0..self.exchanges.len()).rev() {
            let (earlier, rest) = self.exchanges.split_at_mut(index);
            if let Some((number, added)) =
                (1..=index).rev().find_map(|n| Some((n, rest[0].adds_to(&earlier[n - 1])?)))
            {
                (rest[0].continues, rest[0].request) = (Some(number), added);
            }
        }
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        crate::base::files::replace_json(path, &self)
    }
}
