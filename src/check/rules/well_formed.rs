//! Example: a tool puts `<` into the XML of a Word document as it is.

use super::support::describe;
use crate::base::json::strings_in;
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::facts::Call;
use crate::evidence::{Aspect, Malformed};

pub const RULE: Check = Check::rule(
    "well-formed",
    "a file that was well-formed still is",
    About::Tools,
    &[Aspect::Files],
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    let Some(malformed) = &context.facts.malformed else {
        return Verdict::Unknown(Remark::gap("nobody looked at the documents"));
    };
    Verdict::unless(malformed.iter().map(|it| blame(context, it)))
}

fn blame(context: &CheckContext<'_>, Malformed { path, flaw }: &Malformed) -> Remark {
    let facts = context.facts;
    let names_it =
        |call: &&Call| strings_in(&call.start.args).iter().any(|it| it.contains(path.as_str()));
    let change = facts.files.iter().rfind(|it| it.path == *path);
    let during = change.and_then(|it| facts.calls.get(it.moment.during.last()?.index()));
    match during.or(facts.calls.iter().rfind(names_it)).or(facts.calls.last()) {
        Some(call) => Remark::new(
            &call.start.tool,
            format!("after {}, {path} is not well-formed: {flaw}", describe(call)),
        ),
        None => Remark::new("", format!("{path} is no longer well-formed: {flaw}")),
    }
}
