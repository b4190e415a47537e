//! Model traffic that `--record` saves and `--replay` serves again.

mod file;
mod migration;
mod types;

use std::io;
use std::path::Path;

use serde_json::Value;

pub use self::types::{Recorded, RecordedHttp, RecordedResponse, Recording};
use crate::base::json::strings_in;
use crate::evidence::facts::{Call, Facts};
use crate::model::common::dates;
use crate::model::common::masks::Masks;
use crate::model::dialect::route;
use crate::model::source::Incoming;

/// Recordings have a version of their own. The earlier ones are still read.
pub const FORMAT_VERSION: u32 = 3;
/// A recording with no HTTP has this one, so that more runners can read it.
pub const VERSION_WITHOUT_HTTP: u32 = 2;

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

impl Recorded {
    /// With no response yet.
    pub fn of_request(request: &Incoming, masks: &Masks) -> Self {
        Self {
            role: request.role,
            method: request.http.method.to_string(),
            path: route::normalised(&masks.portable_text(&request.http.path)),
            request: masks.comparable_for(request.role, &request.json, request.api()),
            question: request.http.question.as_deref().map(|it| masks.portable_text(it)),
            model: String::new(),
            status: 0,
            content_type: None,
            response: Value::Null,
            usage: None,
            is_aside: false,
        }
    }
}

/// The entries of [`Recording::result_codes`]. A call that has not ended has none.
pub fn result_codes(facts: &Facts) -> Vec<Option<String>> {
    let of_call = |call: &Call| Some(format!("{}: {}", call.start.tool, call.result_code()?));
    facts.calls.iter().map(of_call).collect()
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
        let recording = file::decode(document).map_err(|error| damaged(&error))?;
        let exchanges =
            recording.exchanges.into_iter().flat_map(migration::one_for_each_criterion).collect();
        Ok(Self { exchanges, ..recording })
    }

    /// Replaces the file in one step, so that no failure leaves half of it.
    pub fn write(mut self, path: &Path) -> io::Result<()> {
        let (today, mut exchanges) = (dates::today(), file::encode_exchanges(&self.exchanges)?);
        let of_tools = self.http.iter().flatten().map(|it| &it.request);
        let requests =
            exchanges.iter().flat_map(|it| [&it["request"], &it["messages"]]).chain(of_tools);
        if dates::pattern(&today)
            .is_some_and(|date| requests.flat_map(strings_in).any(|text| date.is_match(&text)))
        {
            self.today = today;
        }
        for item in &mut exchanges {
            file::split_lines(item);
        }
        let mut document = serde_json::to_value(&self)?;
        let http = document.as_object_mut().and_then(|it| it.shift_remove("http"));
        document["exchanges"] = exchanges.into();
        if let Some(mut http) = http {
            file::split_lines(&mut http);
            document["http"] = http;
        }
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        crate::base::files::replace_json(path, &document)
    }
}
