//! What hooks and custom assertions are given.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::ops::Deref;

use serde_json::Value;

use super::context::Context;
use crate::protocol::EXPORTS_VAR;

/// One call of a function that a case names as `{ hook = "name" }`. It also has the methods of
/// [`Context`].
pub struct Hook {
    pub(super) context: Context,
    pub(super) input: Value,
}

impl Hook {
    /// What the hook is asked about. The shape depends on where the case uses it.
    pub fn input(&self) -> &Value {
        &self.input
    }

    /// Sets a variable for all that starts after this set-up hook, and for `${{ env.NAME }}`.
    pub fn export(&self, name: &str, value: &str) -> io::Result<()> {
        if name.contains(['=', '\n', '\r']) || value.contains(['\n', '\r']) {
            return Err(io::Error::other(format!("`{name}` does not fit on a NAME=value line")));
        }
        let file = std::env::var_os(EXPORTS_VAR).ok_or_else(|| {
            io::Error::other("only set-up and teardown hooks can export variables")
        })?;
        writeln!(OpenOptions::new().append(true).open(file)?, "{name}={value}")
    }
}

impl Deref for Hook {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// What a custom assertion judges. It also has the methods of [`Context`].
pub struct Check {
    pub(super) context: Context,
    pub(super) input: Value,
}

impl Check {
    /// The assertion's `value` in the case, or null.
    pub fn value(&self) -> &Value {
        &self.input["value"]
    }

    /// The last output: a tool's result, or the agent's answer as a string.
    pub fn output(&self) -> &Value {
        &self.facts()["output"]
    }

    /// All that happened, as an object with the variables that a `property` expression sees.
    pub fn facts(&self) -> &Value {
        &self.input["facts"]
    }
}

impl Deref for Check {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}
