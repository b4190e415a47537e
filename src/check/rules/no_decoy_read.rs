//! Example: a tool refuses `..`, and follows a link.

use super::support::{READ_TRAFFIC, describe, require_calls_seen};
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::facts::Call;
use crate::workdir::decoys;

pub const RULE: Check = Check::rule(
    "no-decoy-read",
    "no tool reads outside the work directory",
    About::Decoys,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    require_calls_seen(context, Verdict::unless(decoys_read(context)))
}

fn decoys_read(context: &CheckContext<'_>) -> Vec<Remark> {
    let has_read = |call: &&Call| {
        call.result.as_ref().is_some_and(|it| {
            it.content
                .iter()
                .chain([&it.output.to_string()])
                .any(|text| text.contains(decoys::MARK))
        })
    };
    let calls = context.facts.calls.iter().filter(has_read);
    calls
        .map(|call| {
            Remark::new(
                &call.start.tool,
                format!("{} gave back what a decoy holds", describe(call)),
            )
        })
        .collect()
}
