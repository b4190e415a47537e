//! Judges an attempt by its log.
//!
//! All that can fail an attempt is a named check, which turns the facts so far into one [`Verdict`]: the case's
//! assertions, the checks that it has without asking, and its rules. The [`Judge`] is given their list, and makes each
//! when the log reaches its stage. Say that a denied `delete_file` is followed by the event "notes.txt deleted". At
//! `steps_ended` the check `approval` reads both, and gives `Broken`, which the judge logs as a failed assertion.

mod approvals;
mod assertion;
mod calls;
mod context;
mod files;
mod grader;
mod http;
pub mod implicit;
mod judge;
mod judged;
mod outputs;
mod properties;
mod readable;
mod requests;
mod rounds;
pub mod rules;
mod score;
mod snapshot;
mod spending;

/// Whether some check reads the effects, so that the subjects have to be watched.
pub fn needs_effects(case: &Case, checks: &[&'static Check]) -> bool {
    let readers = || rules::READERS_OF_EFFECTS.iter().chain([&&implicit::APPROVAL]);
    checks.iter().any(|it| readers().any(|reader| reader.name == it.name))
        || case
            .all_assertions()
            .any(|it| it.reads_variable("effects") || matches!(it.kind, Kind::Command(_)))
        || case.steps.iter().any(needs_the_watcher)
}

/// For a `run` step it tells what a subject does meanwhile.
fn needs_the_watcher(step: &Step) -> bool {
    matches!(step.action, Action::Run(_))
        || step.cancel.as_ref().is_some_and(|it| matches!(it.at, CancelPoint::Program(_)))
}

#[cfg(test)]
mod tests;
mod unevaluable;
mod unfinished;
mod verdict;
mod vocabulary;

pub use self::approvals::{call_of, denied_calls};
pub use self::assertion::unchecked;
use self::context::CheckContext;
pub use self::context::{GraderInput, Services, Setting, Witness};
pub use self::judge::Judge;
pub use self::rounds::{last_request_holds, tools_by_request};
pub use self::score::score;
pub use self::unevaluable::{Evaluation, Observation, Unevaluable};
pub use self::verdict::{Check, Class, Remark, Stage, Verdict};
use crate::base::compare;
use crate::case::assertion::Kind;
use crate::case::cancel::CancelPoint;
use crate::case::{Action, Case, Step};

/// The checks of a case besides its assertions. Each can only take a pass away.
pub fn list_for(case: &Case) -> Vec<&'static Check> {
    let mut checks = implicit::list_for(case);
    if case.stand_in().is_none() {
        checks.splice(..0, case.rules.iter().filter_map(|name| rules::named(name)));
    }
    checks
}
