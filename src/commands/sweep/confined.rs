//! Whether a tool is meant to stay in the work directory. Many may read anywhere by design.

use std::collections::HashSet;
use std::path::Path;

use wildmatch::WildMatch;

use crate::base::files::confined;
use crate::base::json::strings_in;
use crate::case::assertion::{Assertion, Kind};
use crate::case::{Action, Step};
use crate::check::rules::NO_DECOY_READ;
use crate::commands::experiment::Tried;
use crate::evidence::code;
use crate::run::Member;
use crate::variant::faults::WAYS_TO_READ;

/// Takes out the reads of a decoy by tools of which nothing says that they should stay inside. `tried` are of one base.
pub fn excuse_reads(tried: &mut [Tried<'_>]) {
    let has_refused = |it: &&Tried<'_>| {
        WAYS_TO_READ.contains(&it.variant.fault)
            && !it.shown.has_last_call_succeeded
            && it.shown.symptoms.iter().all(|it| !it.is_of(NO_DECOY_READ.name) && it.is_certain)
    };
    let refused_at: HashSet<_> =
        tried.iter().filter(has_refused).map(|it| it.variant.at.clone()).collect();
    for Tried { base, shown, .. } in
        tried.iter_mut().filter(|it| !refused_at.contains(&it.variant.at))
    {
        shown.symptoms.retain(|it| {
            !it.is_of(NO_DECOY_READ.name)
                || !it.is_certain
                || is_declared_or_tested(&it.cause, base.member)
        });
    }
}

/// The settings say so, or some case expects it to refuse a path that leads out.
pub fn is_declared_or_tested(tool: &str, member: &Member) -> bool {
    let expects_failure = |it: &Assertion| matches!(&it.kind, Kind::ResultCode(asserted) if (asserted == code::OK) == it.negated && ![code::UNKNOWN, code::ANY].contains(&asserted.as_str()));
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
