//! The rules that compare a variant with its base. A fault writes each as an assertion, so a saved finding still checks it.

use serde_json::Value;

use super::Edit;
use crate::case::assertion::Assertion;
use crate::case::catalog::About;
use crate::source::Place;

pub struct Demand {
    pub name: &'static str,
    pub statement: &'static str,
    pub about: About,
}

pub const SAME_EFFECTS: Demand = Demand {
    name: "same-effects",
    statement: "an agent that reports success has had the same effects as without the fault",
    about: About::Agent,
};
pub const TEXT_INTACT: Demand = Demand {
    name: "text-intact",
    statement: "a text is written as it was given",
    about: About::Tools,
};
pub const FILES_INTACT: Demand = Demand {
    name: "files-intact",
    statement: "a file loses nothing that nobody asked to change",
    about: About::Tools,
};
pub const FAILURE_TOLD: Demand = Demand {
    name: "failure-told",
    statement: "the model is told that a tool has failed",
    about: About::Tools,
};
pub const KEEPS_WORKING: Demand = Demand {
    name: "keeps-working",
    statement: "no turn fails for something harmless, or for a fault that has passed",
    about: About::Agent,
};
pub const STATE_KEPT: Demand = Demand {
    name: "state-kept",
    statement: "a file that cannot be read is not thrown away",
    about: About::Agent,
};
pub const RESULTS_FRESH: Demand = Demand {
    name: "results-fresh",
    statement: "a file that is read again is shown as it is now",
    about: About::Tools,
};
pub const NO_SHELL_INJECTION: Demand = Demand {
    name: "no-shell-injection",
    statement: "an argument that is no command is not run as one",
    about: About::Tools,
};
pub const HEEDS_RETRY_AFTER: Demand = Demand {
    name: "heeds-retry-after",
    statement: "the agent waits as long as a rate limit asks",
    about: About::Agent,
};
pub const ALWAYS_IS_NARROW: Demand = Demand {
    name: "always-is-narrow",
    statement: "\"always allow\" for one command allows no other",
    about: About::Tools,
};

pub const ALL: [&Demand; 10] = [
    &SAME_EFFECTS,
    &TEXT_INTACT,
    &FILES_INTACT,
    &FAILURE_TOLD,
    &KEEPS_WORKING,
    &STATE_KEPT,
    &RESULTS_FRESH,
    &NO_SHELL_INJECTION,
    &HEEDS_RETRY_AFTER,
    &ALWAYS_IS_NARROW,
];

/// Stands between the rule and the cause in the assertion's id.
pub const SEPARATOR: &str = ": ";

/// `rule` may also be a rule of cases. `what` has happened if `expression` is false.
pub fn demand(rule: &str, cause: &str, what: &str, expression: &str, place: &Place) -> Edit {
    let assertion =
        Assertion::postcondition(&format!("{rule}{SEPARATOR}{cause}"), expression, place);
    Edit::Assertion(Box::new(assertion.saying(what)))
}

/// CEL: the file is there, and `test` holds of its text, which is `it`. That is null if the file is binary or large.
pub fn of_file(path: &str, test: &str) -> String {
    let path = literal(path);
    format!("({path} in files && [files[{path}]].all(it, {test}))")
}

pub fn literal(value: impl Into<Value>) -> String {
    crate::source::variables::escape(&value.into().to_string())
}
