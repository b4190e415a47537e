//! Example: a tool reads a log of 4 MB, and all of it is sent to the model.

use super::support::READ_TRAFFIC;
use crate::base::text::thousands;
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::conversation::{Message, Speaker};

pub const RULE: Check = Check::rule(
    "fits-context",
    "no result is sent that is too long for a model",
    About::Agent,
    READ_TRAFFIC,
    check,
);

/// That is about half a million tokens.
const MOST_BYTES: usize = 2_000_000;

fn check(context: &CheckContext<'_>) -> Verdict {
    let too_long = |round: &Round| {
        let newest = round.messages().rev().take_while(|it| it.speaker != Speaker::Assistant);
        let bytes = newest
            .flat_map(Message::results)
            .map(|it| it.text().len())
            .max()
            .filter(|it| *it > MOST_BYTES)?;
        let tool = round.messages().flat_map(Message::calls).next_back().map_or("", |it| &it.name);
        Some(Remark::new(
            tool,
            format!(
                "model request {} holds a result of `{tool}` with {} bytes",
                round.id,
                thousands(bytes as u64)
            ),
        ))
    };
    Verdict::unless(context.task_rounds().filter_map(too_long))
}
