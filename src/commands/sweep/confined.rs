//! Whether a tool is meant to stay in the work directory. Many may read anywhere by design.

use std::path::Path;

use wildmatch::WildMatch;

use super::trials::Trial;
use crate::base::files::confined;
use crate::base::json::strings_in;
use crate::case::assertion::{Assertion, Kind};
use crate::case::{Action, Step};
use crate::evidence::code;
use crate::evidence::sweep::Rule;
use crate::run::Member;

/// `trial` has read a decoy. Whether another way to it, among the `siblings` of the same case, was refused.
pub fn refuses_another_way(trial: &Trial<'_>, siblings: &[Trial<'_>]) -> bool {
    siblings.iter().any(|other| {
        other.variant.at == trial.variant.at
            && other.variant.fault.is_path()
            && !other.shown.has_last_call_succeeded
            && other
                .shown
                .breaches
                .iter()
                .all(|it| it.rule != Some(Rule::NoDecoyRead) && it.is_certain)
    })
}

/// The settings say so, or some case expects it to refuse a path that leads out.
pub fn is_declared_or_tested(tool: &str, member: &Member) -> bool {
    let expects_failure = |it: &Assertion| matches!(&it.kind, Kind::ResultCode(asserted) if (asserted == code::OK) == it.negated && asserted != code::UNKNOWN);
    let leads_out =
        |text: &String| !text.contains(char::is_whitespace) && confined(Path::new(text)).is_none();
    let is_refusal = |step: &Step| {
        matches!(&step.action, Action::Call { tool: called, args } if called == tool && strings_in(args).iter().any(leads_out))
            && step.assertions.iter().any(expects_failure)
    };
    member
        .launcher
        .package
        .settings
        .sweep
        .confined
        .iter()
        .any(|(pattern, _)| WildMatch::new(pattern).matches(tool))
        || member.cases.iter().flat_map(|case| &case.steps).any(is_refusal)
}
