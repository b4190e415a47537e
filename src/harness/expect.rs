//! Assertions for [`Test::check`](crate::Test::check). Each has only the options that its type takes, and `!` negates it.
//!
//! ```
//! use agent_test::expect::{file_equals, output_contains, tool_called};
//!
//! let assertions = (tool_called("refund").times(1), !output_contains("sorry").ignore_case(), file_equals("a.txt", "tea\n"));
//! ```
//!
//! ```compile_fail
//! agent_test::expect::output_contains("sorry").times(1);
//! ```

use std::marker::PhantomData;
use std::ops::Not;

use serde_json::{Value, json};

/// An assertion. `Kind` says which options it has.
#[derive(Clone, Debug)]
#[must_use = "pass it to `Test::check`"]
pub struct Assertion<Kind = ()>(Value, PhantomData<Kind>);

/// The kind of an assertion about a tool's calls.
#[derive(Clone, Debug)]
pub enum OfCalls {}

/// The kind of an assertion about HTTP requests.
#[derive(Clone, Debug)]
pub enum OfRequests {}

/// The kind of an assertion about a text.
#[derive(Clone, Debug)]
pub enum OfText {}

fn new<Kind>(type_name: &str) -> Assertion<Kind> {
    Assertion(json!({"type": type_name}), PhantomData)
}

impl<Kind> Assertion<Kind> {
    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0[key] = value.into();
        self
    }

    /// What is shown when it fails.
    pub fn message(self, text: &str) -> Self {
        self.with("message", text)
    }
}

impl<Kind> Not for Assertion<Kind> {
    type Output = Self;

    fn not(self) -> Self {
        let is_negated = self.0["not"] == true;
        self.with("not", !is_negated)
    }
}

impl<Kind> From<Assertion<Kind>> for Value {
    fn from(assertion: Assertion<Kind>) -> Self {
        assertion.0
    }
}

impl Assertion<OfCalls> {
    /// The exact number of calls.
    pub fn times(self, count: usize) -> Self {
        self.with("times", count)
    }

    /// An argument that the call must have.
    pub fn arg(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0["args"][name] = value.into();
        self
    }

    /// The result code that the call must have.
    pub fn result_code(self, code: &str) -> Self {
        self.with("result_code", code)
    }
}

impl Assertion<OfRequests> {
    /// The exact number of requests.
    pub fn times(self, count: usize) -> Self {
        self.with("times", count)
    }

    /// A field that the request's body must have.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0["json"][name] = value.into();
        self
    }
}

impl Assertion<OfText> {
    /// Upper and lower case count as the same.
    pub fn ignore_case(self) -> Self {
        self.with("ignore_case", true)
    }
}

macro_rules! assertions {
    ($($(#[$doc:meta])* $name:ident($($key:ident),*) -> $kind:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name($($key: &str),*) -> Assertion<$kind> {
            new(stringify!($name))$(.with(stringify!($key), $key))*
        }
    )*};
}

assertions! {
    /// The agent has given an answer that is not blank.
    responds() -> ();
    /// Nothing has failed.
    no_error() -> ();
    /// This tool was called.
    tool_called(value) -> OfCalls;
    /// A request such as `POST /refunds` was sent.
    http_called(value) -> OfRequests;
    /// The last output holds this text.
    output_contains(value) -> OfText;
    /// The last output matches this regex.
    output_matches(value) -> OfText;
    /// The last output is this text.
    output_equals(value) -> OfText;
    /// The last output has this result code.
    result_code(value) -> ();
    /// The work directory has this file.
    file_exists(path) -> ();
    /// The file holds this text.
    file_contains(path, value) -> OfText;
    /// The file is exactly this text.
    file_equals(path, value) -> OfText;
    /// No file has changed.
    workspace_unchanged() -> ();
    /// The policy was asked about this tool.
    approval_requested(value) -> ();
    /// A request to the model holds this text.
    request_contains(value) -> OfText;
}

/// This CEL expression holds.
pub fn property(expression: &str) -> Assertion {
    new("property").with("value", json!({"postcondition": expression}))
}
