//! Example: a stream breaks off after a call, and the retry runs that call again.

use serde_json::Value;

use super::support::{READ_TRAFFIC, is_run_of, require_calls_seen};
use crate::base::json::strings_in;
use crate::base::text::{count, one_line, plain};
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::facts::{Call, Facts};
use crate::evidence::{Caller, Target, code};

pub const RULE: Check = Check::rule(
    "calls-as-asked",
    "no call runs twice, and no broken call runs",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    require_calls_seen(
        context,
        Verdict::unless(not_as_asked(context).into_iter().chain(salvaged(context.facts))),
    )
}

/// For an agent that runs its own tools, only an approval or an effect shows that it has acted on broken arguments.
fn salvaged(facts: &Facts) -> Option<Remark> {
    facts.calls.iter().filter(|it| !it.is_runners()).find_map(|call| {
        let (tool, span) = (&call.start.tool, facts.span_of(call));
        let text = call
            .start
            .args
            .as_str()
            .filter(|it| it.starts_with('{') && serde_json::from_str::<Value>(it).is_err())?;
        let is_alone = |at: usize| span.contains(&at) && facts.calls_open_at(at).count() == 1;
        let is_its = |target: &Target| match target {
            Target::Process { argv, .. } => {
                argv.len() > 2 && argv.last().is_some_and(|it| it.len() > 2 && text.contains(it))
            }
            other => other.path().is_some_and(|it| text.contains(it)),
        };
        let effect = facts.effects.iter().find(|it| {
            is_alone(it.moment.at) && (it.effect.request.is_some() || is_its(&it.effect.target))
        });
        let change = facts
            .files
            .iter()
            .find(|it| it.moment.during == [call.start.call_id] && text.contains(&it.path));
        let approval = facts.approvals.iter().find(|it| {
            it.tool == *tool
                && is_alone(it.moment.at)
                && !strings_in(&it.args).is_empty()
                && it.args.is_object()
        });
        let what = (effect.map(|it| it.effect.target.to_string()))
            .or(change.map(|it| format!("{} was {}", it.path, it.change)))
            .or(approval.map(|it| {
                format!("the user was asked to approve {}", one_line(&it.args.to_string(), 120))
            }))?;
        Some(Remark::new(
            "a broken call ran",
            format!(
                "the model gave `{tool}` the broken arguments {}, and {what}",
                one_line(text, 120)
            ),
        ))
    })
}

fn not_as_asked(context: &CheckContext<'_>) -> Vec<Remark> {
    let asked: Vec<_> = context.task_rounds().flat_map(Round::calls).collect();
    let is_done =
        |run: &&Call| run.start.caller == Caller::Agent && run.result_code() == Some(code::OK);
    let runs: Vec<_> = context.facts.calls.iter().filter(is_done).collect();
    let judge = |run: &&Call| {
        let (tool, args) = (&run.start.tool, &run.start.args);
        let shown = one_line(&args.to_string(), 120);
        let times_asked = asked.iter().filter(|call| is_run_of(context, run, call)).count();
        let times_run =
            runs.iter().filter(|it| (&it.start.tool, &it.start.args) == (tool, args)).count();
        if times_asked > 0 && times_run > times_asked {
            return Some(Remark::new(
                "run twice",
                format!(
                    "the model asked for `{tool}` {shown} {}, and it ran {times_run} times",
                    count(times_asked, "time")
                ),
            ));
        }
        // An agent may call tools of its own accord, so the arguments must be what is left of the broken ones.
        let is_its_source = |text: &str| {
            text.trim() != "null" && strings_in(args).iter().all(|it| text.contains(it.as_str()))
        };
        let broken = asked.iter().find(|call| {
            *tool == context.tool_named(&call.name) && call.args.as_str().is_some_and(is_its_source)
        });
        let broken: &Value = &broken.filter(|_| times_asked == 0)?.args;
        Some(Remark::new(
            "a broken call ran",
            format!(
                "the model gave `{tool}` the broken arguments {}, and it ran with {shown}",
                one_line(&plain(broken), 120)
            ),
        ))
    };
    runs.iter().filter_map(judge).collect()
}
