//! What the code under test can see of its attempt, and ask of the runner.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::calls::{Calls, code_and_output};
use super::failure::Failure;
use super::link::{Link, Pending};
use crate::protocol::{self, Ask, Reply, Risk, code};

/// One attempt, as the code under test sees it. Cheap to clone, and usable from any thread.
#[derive(Clone)]
pub struct Context(Arc<Attempt>);

struct Attempt {
    link: Arc<Link>,
    workdir: PathBuf,
    tempdir: PathBuf,
    now: Option<SystemTime>,
    model_url: String,
    model_name: String,
    api_key: String,
}

impl Context {
    pub(super) fn from_env(link: Arc<Link>) -> Self {
        let text = |name| env::var(name).unwrap_or_default();
        let millis = text(protocol::NOW_MILLIS_VAR).parse().ok();
        Self(Arc::new(Attempt {
            link,
            workdir: env::var_os(protocol::WORKDIR_VAR).unwrap_or_default().into(),
            tempdir: env::var_os(protocol::TEMPDIR_VAR).unwrap_or_default().into(),
            now: millis.map(|millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis)),
            model_url: text("AI_LIVE_BASE_URL"),
            model_name: text("AI_LIVE_MODEL_NAME"),
            api_key: text("AI_LIVE_API_KEY"),
        }))
    }

    pub(super) fn link(&self) -> &Link {
        &self.0.link
    }

    /// The attempt's own directory, which is also the directory that the harness starts in.
    pub fn workdir(&self) -> &Path {
        &self.0.workdir
    }

    /// Writes a file outside the work directory, where `workspace_unchanged` does not see it. It is
    /// removed with the attempt.
    pub fn temp_file(&self, name: &str, contents: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(io::Error::other(format!("`{name}` is not a plain file name")));
        }
        fs::create_dir_all(&self.0.tempdir)?;
        let path = self.0.tempdir.join(name);
        fs::write(&path, contents).map(|()| path)
    }

    /// Named data: built in, from `fixtures/data/<name>.json`, or registered in the harness.
    ///
    /// # Panics
    /// If the data is not a `T`.
    pub fn fixture<T: DeserializeOwned>(&self, name: &str) -> Pending<Result<T, Failure>> {
        self.link().ask(Ask::Fixture { name: name.to_owned() }, read_reply)
    }

    /// The case's `environment.time`, or the system's time if it has none.
    pub fn now(&self) -> SystemTime {
        self.0.now.unwrap_or_else(SystemTime::now)
    }

    /// The base URL for an OpenAI-compatible client: the runner's gateway, ending in `/v1`.
    pub fn model_url(&self) -> &str {
        &self.0.model_url
    }

    /// The model name to ask the gateway for.
    pub fn model_name(&self) -> &str {
        &self.0.model_name
    }

    /// The gateway's key, good for this attempt alone.
    pub fn api_key(&self) -> &str {
        &self.0.api_key
    }

    /// Puts a production gate's question to the case's approval policy. True means approved.
    ///
    /// With `None` the risk is the one that the tool was registered with, else high.
    pub fn approve(&self, tool: &str, args: Value, risk: impl Into<Option<Risk>>) -> Pending<bool> {
        let ask = Ask::Approve { tool: tool.to_owned(), args, risk: risk.into() };
        self.link().ask(
            ask,
            |reply| matches!(reply, Reply::Done(answer) if answer["decision"] == "approve"),
        )
    }

    /// As [`approve`](Self::approve), for a gate that offers "always allow".
    pub fn consent(
        &self,
        tool: &str,
        args: Value,
        risk: impl Into<Option<Risk>>,
    ) -> Pending<Consent> {
        let ask = Ask::Approve { tool: tool.to_owned(), args, risk: risk.into() };
        self.link().ask(ask, |reply| match reply {
            Reply::Done(answer) if answer["always"] == true => Consent::Always,
            Reply::Done(answer) if answer["decision"] == "approve" => Consent::Once,
            _ => Consent::Refused,
        })
    }

    /// Has the runner call a tool for the agent, so that mocks, approvals and MCP servers apply.
    pub fn call_tool(&self, name: &str, args: Value) -> Pending<Result<Value, Failure>> {
        self.link().ask(Ask::CallTool { name: name.to_owned(), args }, read_reply)
    }

    /// Tells the runner of a tool that the agent ran itself, which then counts as executed.
    pub fn report_tool(&self, name: &str, args: Value, result: Result<Value, Failure>) {
        let (code, output) = code_and_output(result);
        self.tell(Ask::ReportTool {
            name: name.to_owned(),
            args,
            code,
            output,
            id: None,
            risk: None,
        });
    }

    /// For an agent that tells of its calls in events, which may come late and in any order.
    pub fn calls(&self) -> Calls {
        Calls { context: self.clone(), open: Default::default() }
    }

    /// Tells the runner that the agent put a question to the user, which satisfies `must_ask`.
    pub fn report_question(&self, text: &str) {
        self.tell(Ask::ReportQuestion { text: text.to_owned() });
    }

    /// Waits, so that the event is logged before whatever the agent does next.
    pub(super) fn tell(&self, news: Ask) {
        self.link().ask(news, drop).wait();
    }
}

pub(super) fn read_reply<T: DeserializeOwned>(reply: Reply) -> Result<T, Failure> {
    match reply {
        // As an `Err`, this would pass for the failure that a case expects.
        Reply::Done(value) => Ok(serde_json::from_value(value).unwrap_or_else(|error| {
            panic!("the output is not a `{}`: {error}", std::any::type_name::<T>())
        })),
        Reply::Failed { code, message } => Err(Failure::new(code, message)),
        Reply::BadInput(message) => Err(Failure::new(code::INVALID_INPUT, message)),
        Reply::Panicked(panic) => Err(Failure::plain(panic.message)),
        Reply::Broken(message) => Err(Failure::plain(message)),
        Reply::Unsupported(name) => Err(Failure::plain(format_args!(
            "this runner does not support `{name}`; upgrade it with `cargo install cargo-agent-test`"
        ))),
    }
}

/// The user's answer to a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// The call must not run.
    Refused,
    /// This call may run.
    Once,
    /// The gate need not ask about this tool again.
    Always,
}
