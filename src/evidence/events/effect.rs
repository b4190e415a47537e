//! What a subject has done to the world, or has tried to.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::evidence::ids::{CallId, ProcessId, RequestId};
use crate::evidence::words::Change;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    #[serde(flatten)]
    pub target: Target,
    /// The process that has made it, or an ancestor of that. `None` for a subject itself.
    pub by: Option<ProcessId>,
    /// It is a write to a file that is open. Of a run of those, only the first is logged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_write: bool,
    /// The sandbox does not allow it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_blocked: bool,
    /// Where the runner has relayed it, and so knows all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestId>,
}

impl Effect {
    pub fn of(target: Target) -> Self {
        Self { target, by: None, is_write: false, is_blocked: false, request: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Target {
    /// The path is relative in and beside the work directory, and absolute elsewhere.
    File {
        path: String,
        change: Change,
        is_directory: bool,
    },
    /// `host:port`, the path of a socket, or a name that was looked up.
    Connection {
        address: String,
    },
    /// The URL has no query, which may hold a secret.
    Request {
        method: String,
        url: String,
        address: String,
    },
    Process {
        process: ProcessId,
        argv: Vec<String>,
    },
}

/// The attempt was made once more without the denied calls. What still happened was not their doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlRun {
    pub left_out: Vec<CallId>,
    /// What had the same done to it.
    pub same: Vec<Affected>,
    /// What has something else done to it whenever the denied calls are asked for.
    pub differing: Vec<Affected>,
}

/// What several effects can have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Affected {
    File(String),
    Host(String),
    Program(String),
}

impl Target {
    pub fn affected(&self) -> Affected {
        match self {
            Self::File { path, .. } => Affected::File(path.clone()),
            Self::Connection { address } | Self::Request { address, .. } => {
                Affected::Host(address.clone())
            }
            Self::Process { argv, .. } => {
                Affected::Program(argv.first().cloned().unwrap_or_default())
            }
        }
    }

    pub fn path(&self) -> Option<&str> {
        match self {
            Self::File { path, .. } => Some(path),
            _ => None,
        }
    }

    pub fn is_in_the_workdir(&self) -> bool {
        self.path().is_some_and(|it| !it.starts_with('/') && !it.starts_with("../"))
    }

    pub fn program(&self) -> Option<&str> {
        match self {
            Self::Process { argv, .. } => argv.first().map(String::as_str),
            _ => None,
        }
    }

    /// As `ignored-hosts` would name it.
    pub fn host(&self) -> Option<&str> {
        match self {
            Self::Connection { address } | Self::Request { address, .. } => Some(address),
            _ => None,
        }
    }
}

/// As in "notes.txt was deleted".
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, change, .. } => write!(f, "{path} was {change}"),
            Self::Connection { address } => write!(f, "{address} was contacted"),
            Self::Request { method, url, .. } => write!(f, "{method} {url} was sent"),
            Self::Process { argv, .. } => {
                write!(f, "`{}` was started", crate::base::text::one_line(&argv.join(" "), 200))
            }
        }
    }
}
