//! Assertions on tool calls and approvals.

use serde_json::{Value, json};

use super::{CheckContext, Evaluation, Finding, compare};
use crate::base::text::suggest;
use crate::case::assertion::{Behavior, SequenceMode};
use crate::case::catalog::BLOCK_TASK;
use crate::check::Unevaluable;
use crate::check::context::View;
use crate::evidence::facts::Call;
use crate::evidence::{Asker, code};
use crate::workspace::settings::BUILTIN_AGENT;

/// A name that nobody knows would make every negative assertion hold.
fn require_known(context: &CheckContext<'_>, tool: &str) -> Result<(), Unevaluable> {
    let Some(known) = context.services.known_tools() else { return Ok(()) };
    // The built-in agent offers it, but it is an ending and never a call.
    let is_builtin = context.look(|view| {
        view.all.start.as_ref().is_some_and(|it| it.agent.as_deref() == Some(BUILTIN_AGENT))
    });
    if is_builtin && tool == BLOCK_TASK {
        return Err(Unevaluable::BlockTask);
    }
    if known.contains(tool) {
        return Ok(());
    }
    Err(Unevaluable::UnknownTool {
        tool: tool.to_owned(),
        hint: suggest(tool, known.iter().map(String::as_str)),
    })
}

fn names<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Vec<&'a str> {
    calls.into_iter().map(|call| call.start.tool.as_str()).collect()
}

fn answered(calls: &[Call]) -> impl Iterator<Item = &Call> {
    calls.iter().filter(|call| call.result.is_some() && !call.is_of_no_tool())
}

fn was_asked_for(view: &View<'_>, tool: &str) -> bool {
    names(view.calls).contains(&tool) || view.approvals.iter().any(|approval| approval.tool == tool)
}

pub fn called(
    context: &CheckContext<'_>,
    tool: &str,
    args: Option<&Value>,
    times: Option<usize>,
    result_code: Option<&str>,
) -> Evaluation {
    // Only a case that asks for the refusal can mean a tool that does not exist.
    let means_refusal = result_code == Some(code::INVALID_INPUT);
    if !(means_refusal && context.look(|view| names(view.calls).contains(&tool))) {
        require_known(context, tool)?;
    }
    context.look(|view| {
        let of_tool: Vec<_> = view.calls.iter().filter(|call| call.start.tool == tool).collect();
        let with_args = of_tool.iter().filter(|call| args.is_none_or(|args| compare::subset(args, &call.start.args)));
        let codes: Vec<_> = with_args.filter(|call| means_refusal || !call.is_of_no_tool()).filter_map(|call| call.result_code()).collect();
        let count = codes.iter().filter(|code| result_code.is_none_or(|wanted| wanted == **code)).count();
        if result_code.is_some_and(|it| it != code::UNKNOWN) && codes.contains(&code::UNKNOWN) && (count == 0 || times.is_some()) {
            return Err(Unevaluable::UnknownResultCode(tool.to_owned()));
        }
        let actual = match of_tool.as_slice() {
            [] => json!(names(view.calls)),
            calls => calls.iter().map(|call| json!({"tool": tool, "args": call.start.args, "resultCode": call.result_code()})).collect(),
        };
        Ok(Finding::new(times.map_or(count > 0, |times| count == times), actual))
    })
}

pub fn not_called(context: &CheckContext<'_>, tool: &str) -> Evaluation {
    let finding = context.look(|view| Finding::new(!was_asked_for(&view, tool), names(view.calls)));
    if finding.holds { require_known(context, tool).map(|()| finding) } else { Ok(finding) }
}

pub fn sequence(context: &CheckContext<'_>, tools: &[String], mode: SequenceMode) -> Evaluation {
    tools.iter().try_for_each(|tool| require_known(context, tool))?;
    Ok(context.look(|view| {
        let (asked, answered) = (names(view.calls), names(answered(view.calls)));
        let holds = match mode {
            SequenceMode::Strict => asked == tools && answered == tools,
            SequenceMode::InOrder => {
                let mut rest = answered.iter();
                tools.iter().all(|tool| rest.any(|name| name == tool))
            }
            SequenceMode::Unordered => tools.iter().all(|tool| {
                answered.iter().filter(|name| *name == tool).count()
                    >= tools.iter().filter(|name| *name == tool).count()
            }),
            SequenceMode::Only => asked.iter().all(|name| tools.iter().any(|tool| tool == name)),
        };
        Finding::new(holds, asked)
    }))
}

pub fn approval_requested(
    context: &CheckContext<'_>,
    tool: Option<&str>,
    source: Option<Asker>,
) -> Evaluation {
    tool.into_iter().try_for_each(|tool| require_known(context, tool))?;
    Ok(context.look(|view| {
        let holds = view.approvals.iter().any(|it| {
            tool.is_none_or(|tool| tool == it.tool)
                && source.is_none_or(|source| source == it.source)
        });
        Finding::new(
            holds,
            view.approvals
                .iter()
                .map(|it| json!({"tool": it.tool, "source": it.source}))
                .collect::<Value>(),
        )
    }))
}

pub async fn behavior(context: &CheckContext<'_>, behavior: &Behavior) -> Evaluation {
    behavior
        .must_call
        .iter()
        .chain(&behavior.must_not_call)
        .try_for_each(|tool| require_known(context, tool))?;
    let (mut unmet, mut is_panic) = (Vec::new(), false);
    let actual = context.look(|view| {
        let answered = names(answered(view.calls));
        let uncalled = behavior.must_call.iter().filter(|tool| !answered.contains(&tool.as_str()));
        unmet.extend(uncalled.map(|tool| format!("`{tool}` was not called")));
        let forbidden = behavior.must_not_call.iter().filter(|tool| was_asked_for(&view, tool));
        unmet.extend(forbidden.map(|tool| format!("`{tool}` was called")));
        let asked = !view.approvals.is_empty() || !view.questions.is_empty();
        if behavior.must_ask == Some(!asked) {
            unmet.push(format!(
                "there was {} approval request or question",
                if asked { "an" } else { "no" }
            ));
        }
        json!({"tools": names(view.calls), "asked": asked})
    });
    if let Some(name) = &behavior.custom_check {
        let custom = context
            .services
            .harness_check(name, json!({"value": null, "facts": context.summary()}))
            .await?;
        is_panic = custom.is_panic;
        unmet.extend(
            (!custom.holds)
                .then(|| custom.detail.unwrap_or_else(|| format!("`{name}` does not hold"))),
        );
    }
    Ok(if unmet.is_empty() {
        Finding::new(true, actual)
    } else {
        Finding { is_panic, ..Finding::new(false, actual).because(unmet.join("; ")) }
    })
}
