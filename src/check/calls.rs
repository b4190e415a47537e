//! Assertions on tool calls and approvals.

use serde_json::{Value, json};

use super::{CheckContext, Evaluation, Observation, compare};
use crate::base::text::suggest;
use crate::case::assertion::{Behavior, SequenceMode};
use crate::case::catalog::BLOCK_TASK;
use crate::check::Unevaluable;
use crate::check::context::View;
use crate::evidence::facts::Call;
use crate::evidence::{AgentKind, Asker, Aspect, code};

/// A name that nobody knows would make every negative assertion hold.
fn require_known(context: &CheckContext<'_>, tool: &str) -> Result<(), Unevaluable> {
    let Some(known) = context.known_tools() else { return Ok(()) };
    // The built-in agent offers it, but it is an ending and never a call.
    let is_builtin = context.facts.agent().is_some_and(|it| it.kind == AgentKind::Builtin);
    if is_builtin && tool == BLOCK_TASK {
        return Err(Unevaluable::BlockTask);
    }
    if known.contains(tool) {
        return Ok(());
    }
    Err(Unevaluable::UnknownTool { tool: tool.to_owned(), hint: suggest(tool, known) })
}

fn names<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Vec<&'a str> {
    calls.into_iter().map(|call| call.start.tool.as_str()).collect()
}

/// What `holds` says of the calls that got a result. A call that may or may not have run must not matter.
fn on_calls_that_ran(
    calls: &[&Call],
    holds: &dyn Fn(&[&Call]) -> bool,
) -> Result<bool, Unevaluable> {
    let answered: Vec<_> = calls.iter().copied().filter(|call| call.result.is_some()).collect();
    let possible: Vec<_> =
        calls.iter().copied().filter(|call| call.result.is_some() || call.may_have_run()).collect();
    // With an exact count, all and none of them may both miss what some of them hit.
    let mut some = answered.clone();
    for call in possible.iter().filter(|call| call.may_have_run()) {
        some.push(call);
        some.sort_by_key(|call| call.start.call_id);
        if holds(&some) != holds(&answered) {
            return Err(Unevaluable::Unanswered(call.start.tool.clone()));
        }
    }
    Ok(holds(&answered))
}

fn names_of_real<'a>(calls: &[&'a Call]) -> Vec<&'a str> {
    names(calls.iter().copied().filter(|call| !call.is_of_no_tool()))
}

/// An argument that the tool does not have matches no call, whatever happens.
fn doubt_about_args(
    context: &CheckContext<'_>,
    tool: &str,
    args: Option<&Value>,
) -> Option<Unevaluable> {
    let mut known = context.parameters_of(tool);
    let is_listed = !known.is_empty();
    let calls = context.facts.calls.iter().filter(|call| call.start.tool == tool);
    known.extend(
        calls.filter_map(|call| call.start.args.as_object()).flat_map(|args| args.keys().cloned()),
    );
    // With no schema, only a name that is nearly a passed one is suspect.
    let is_suspect = |name: &&String| {
        !known.contains(*name)
            && (is_listed
                || known
                    .iter()
                    .any(|it| strsim::damerau_levenshtein(it, name) == 1 && it.len() > 2))
    };
    let name = args?.as_object()?.keys().find(is_suspect)?;
    Some(Unevaluable::UnknownParameter {
        tool: tool.to_owned(),
        name: name.clone(),
        hint: suggest(name, known.iter().map(String::as_str)),
    })
}

fn was_asked_for(view: &View<'_>, tool: &str) -> bool {
    names(view.calls.iter().copied()).contains(&tool)
        || view.approvals.iter().any(|approval| approval.tool == tool)
}

pub fn called(
    context: &CheckContext<'_>,
    tool: &str,
    args: Option<&Value>,
    times: Option<usize>,
    result_code: Option<&str>,
) -> Evaluation {
    let view = context.view();
    // Only a case that asks for the refusal can mean a tool that does not exist.
    let means_refusal = result_code == Some(code::INVALID_INPUT);
    if !(means_refusal && names(view.calls.iter().copied()).contains(&tool)) {
        require_known(context, tool)?;
    }

    let of_tool: Vec<_> =
        view.calls.iter().copied().filter(|call| call.start.tool == tool).collect();
    let has_args = |call: &&Call| args.is_none_or(|args| compare::subset(args, &call.start.args));
    let matching: Vec<_> = of_tool
        .iter()
        .copied()
        .filter(has_args)
        .filter(|call| means_refusal || !call.is_of_no_tool())
        .collect();
    let has_code = |call: &&&Call| {
        result_code.is_none_or(|wanted| call.result_code().is_none_or(|code| code == wanted))
    };
    let count_of = |calls: &[&Call]| calls.iter().filter(has_code).count();
    let count = matching.iter().filter(|call| call.result.is_some()).filter(has_code).count();
    let has_unknown_code = matching.iter().any(|call| call.result_code() == Some(code::UNKNOWN));
    if result_code.is_some_and(|it| it != code::UNKNOWN)
        && has_unknown_code
        && (count == 0 || times.is_some())
    {
        return Err(Unevaluable::UnknownResultCode(tool.to_owned()));
    }
    let holds = on_calls_that_ran(&matching, &|calls| {
        times.map_or(count_of(calls) > 0, |times| count_of(calls) == times)
    })?;
    let actual = match of_tool.as_slice() {
        [] => json!(names(view.calls.iter().copied())),
        calls => calls.iter().map(|call| json!({"tool": tool, "args": call.start.args, "resultCode": call.result_code()})).collect(),
    };
    let observed = Observation::new(holds, actual);
    // A call that was not seen could change the answer, unless there are enough already.
    if count <= times.unwrap_or(0) {
        context.require_seen(Aspect::Calls)?;
    }
    if count > 0 {
        return Ok(observed);
    }
    Ok(observed.doubting(
        doubt_about_args(context, tool, args).or_else(|| context.doubt_about_code(result_code?)),
    ))
}

pub fn not_called(context: &CheckContext<'_>, tool: &str) -> Evaluation {
    let view = context.view();
    let observed = Observation::new(!was_asked_for(&view, tool), names(view.calls.iter().copied()));
    if observed.holds {
        context.require_seen(Aspect::Calls).and(require_known(context, tool)).map(|()| observed)
    } else {
        Ok(observed)
    }
}

pub fn sequence(context: &CheckContext<'_>, tools: &[String], mode: SequenceMode) -> Evaluation {
    let view = context.view();
    let asked = names(view.calls.iter().copied());
    let holds = on_calls_that_ran(&view.calls, &|calls| {
        let ran = names_of_real(calls);
        match mode {
            SequenceMode::Strict => asked == tools && ran == tools,
            SequenceMode::InOrder => {
                let mut rest = ran.iter();
                tools.iter().all(|tool| rest.any(|name| name == tool))
            }
            SequenceMode::Unordered => tools.iter().all(|tool| {
                ran.iter().filter(|name| *name == tool).count()
                    >= tools.iter().filter(|name| *name == tool).count()
            }),
            SequenceMode::Only => asked.iter().all(|name| tools.iter().any(|tool| tool == name)),
        }
    })?;
    let observed = Observation::new(holds, asked);
    let rests_on_absence = match mode {
        SequenceMode::Strict => true,
        SequenceMode::InOrder | SequenceMode::Unordered => !observed.holds,
        SequenceMode::Only => observed.holds,
    };
    if rests_on_absence {
        context.require_seen(Aspect::Calls)?;
    }
    // A forbidden call fails the case, whatever the list says of tools that were never offered.
    if mode != SequenceMode::Only || observed.holds {
        for tool in tools {
            require_known(context, tool)?;
        }
    }
    Ok(observed)
}

pub fn approval_requested(
    context: &CheckContext<'_>,
    tool: Option<&str>,
    source: Option<Asker>,
) -> Evaluation {
    let view = context.view();
    if let Some(tool) = tool {
        require_known(context, tool)?;
    }
    let observed = {
        let holds = view.approvals.iter().any(|it| {
            tool.is_none_or(|tool| tool == it.tool)
                && source.is_none_or(|source| source == it.source)
        });
        Observation::new(
            holds,
            view.approvals
                .iter()
                .map(|it| json!({"tool": it.tool, "source": it.source}))
                .collect::<Value>(),
        )
    };
    if !observed.holds {
        context.require_seen(Aspect::Approvals)?;
    }
    Ok(observed)
}

pub async fn behavior(context: &CheckContext<'_>, behavior: &Behavior) -> Evaluation {
    let view = context.view();
    let (mut unmet, mut doubt) = (Vec::new(), None);
    let asked = !view.approvals.is_empty() || !view.questions.is_empty();
    let actual = json!({"tools": names(view.calls.iter().copied()), "asked": asked});
    for tool in &behavior.must_call {
        if !called(context, tool, None, None, None)?.holds {
            unmet.push(format!("`{tool}` was not called"));
        }
    }
    for tool in &behavior.must_not_call {
        if !not_called(context, tool)?.holds {
            unmet.push(format!("`{tool}` was called"));
        }
    }
    if behavior.must_ask.is_some() && !asked {
        context.require_seen(Aspect::Approvals)?;
    }
    if behavior.must_ask == Some(!asked) {
        unmet.push(format!(
            "there was {} approval request or question",
            if asked { "an" } else { "no" }
        ));
    }
    if let Some(name) = &behavior.custom_check {
        let custom = context.ask_harness(name, &Value::Null).await?;
        doubt = custom.doubt;
        if !custom.holds {
            unmet.push(custom.detail.unwrap_or_else(|| format!("`{name}` does not hold")));
        }
    }
    Ok(if unmet.is_empty() {
        Observation::new(true, actual)
    } else {
        Observation::new(false, actual).because(unmet.join("; ")).doubting(doubt)
    })
}
