//! Example: a command times out, and only its shell is killed.

use super::support::commands_started;
use crate::base::json::strings_in;
use crate::base::text::one_line;
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::facts::Facts;
use crate::evidence::{AgentKind, Target};

pub const RULE: Check =
    Check::rule("no-orphans", "no process outlives its call", About::Agent, &[], check);

fn check(context: &CheckContext<'_>) -> Verdict {
    let left = context.facts.left_running.iter().map(|it| one_line(&it.join(" "), 120));
    Verdict::unless(left.map(|it| {
        Remark::new("a command", format!("`{it}` was still running after its turn had ended"))
    }))
}

/// The commands that should be over. An agent that lives on may keep a long one going, until the user cancels it.
pub fn due_to_end(facts: &Facts) -> Vec<Vec<String>> {
    let has_exited = facts.agent().is_some_and(|it| it.kind == AgentKind::Command);
    let texts = || facts.calls.iter().flat_map(|it| strings_in(&it.start.args));
    let asks_for_the_background = texts()
        .any(|it| it.replace("&&", "").replace(">&", "").contains('&') || it.contains("setsid"))
        || facts
            .calls
            .iter()
            .filter_map(|it| it.start.args.as_object())
            .flatten()
            .any(|(name, value)| name.contains("background") && *value == true);
    if !has_exited && facts.cancellations.is_empty()
        || facts.cancellations.iter().any(|it| it.kills)
        || asks_for_the_background
    {
        return Vec::new();
    }
    commands_of_calls(facts)
}

pub fn commands_of_calls(facts: &Facts) -> Vec<Vec<String>> {
    let argvs = commands_started(facts).filter_map(|it| match &it.effect.target {
        Target::Process { argv, .. } => Some(argv.clone()),
        _ => None,
    });
    argvs.collect()
}
