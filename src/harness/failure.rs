//! Errors of the code under test, and the result codes that they stand for.

use std::any::Any;
use std::error::Error;
use std::fmt;

use crate::protocol::{Reply, code};

/// A result that takes any error through `?`.
pub type Result<T = (), E = Box<dyn Error>> = std::result::Result<T, E>;

/// `Ok`, with the error type filled in, for closures that cannot fail or that use `?`.
pub fn ok<T>(value: T) -> Result<T> {
    Ok(value)
}

/// An error with a result code. Return one to choose the code; calls through the runner fail with one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    code: String,
    message: String,
}

impl Failure {
    /// A failure with one of the standard result codes, or one of your own. `ok` becomes `failed`.
    pub fn new(code: impl Into<String>, message: impl fmt::Display) -> Self {
        let code = Some(code.into()).filter(|code| code != code::OK);
        Self { code: code.unwrap_or_else(|| code::FAILED.to_owned()), message: message.to_string() }
    }

    /// The result code, such as `failed` or `approval_denied`.
    pub fn code(&self) -> &str {
        &self.code
    }

    pub(super) fn plain(message: impl fmt::Display) -> Self {
        Self::new(code::FAILED, message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Failure {}

/// Why a handler gave no value.
pub enum Raised {
    Error { message: String, error: Box<dyn Any> },
    BadInput(String),
    Unserializable(String),
}

pub type CodeMap = Box<dyn Fn(&dyn Any) -> Option<String> + Send + Sync>;

impl Raised {
    pub fn error(error: impl fmt::Display + 'static) -> Self {
        // The alternate form makes anyhow and eyre print their causes.
        Self::Error { message: format!("{error:#}"), error: Box::new(error) }
    }

    pub fn into_reply(self, maps: &[CodeMap]) -> Reply {
        match self {
            Self::Error { message, error } => {
                let code = own_code(&*error).or_else(|| maps.iter().find_map(|map| map(&*error)));
                let Failure { code, message } =
                    Failure::new(code.unwrap_or_else(|| code::FAILED.to_owned()), message);
                Reply::Failed { code, message }
            }
            Self::BadInput(message) => Reply::BadInput(message),
            Self::Unserializable(cause) => {
                Reply::Broken(format!("the value that it returned is not JSON: {cause}"))
            }
        }
    }
}

/// Also inside the boxes that `?` puts a failure in.
fn own_code(error: &dyn Any) -> Option<String> {
    let failure = error
        .downcast_ref::<Failure>()
        .or_else(|| error.downcast_ref::<Box<dyn Error>>()?.downcast_ref())
        .or_else(|| error.downcast_ref::<Box<dyn Error + Send + Sync>>()?.downcast_ref());
    failure.map(|failure| failure.code.clone())
}
