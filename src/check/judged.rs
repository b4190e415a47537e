//! Assertions that a model decides.

use serde_json::{Value, json};

use super::context::describe_call;
use super::outputs::{doubt_about_encoding, in_view};
use super::{CheckContext, Evaluation, Finding};
use crate::check::Unevaluable;
use crate::evidence::facts::Line;
use crate::model::roles::judge::Question;

/// The judge may be at another provider, which has no business with the secrets in an output.
fn redacted(context: &CheckContext<'_>, mut value: Value) -> Value {
    context.recorder.redactor.value(&mut value);
    value
}

pub async fn semantic_match(
    context: &CheckContext<'_>,
    negated: bool,
    meaning: &str,
) -> Evaluation {
    let outputs: Vec<_> =
        context.look(|view| in_view(view.outputs, negated).map(|it| it.value.clone()).collect());
    let mut finding = Err(Unevaluable::NoOutput);
    for output in outputs {
        let question = Question::SameMeaning {
            expected: meaning.to_owned(),
            output: redacted(context, output.clone()),
        };
        let verdict = context.services.judge(question).await?;
        let doubt = doubt_about_encoding(&output).filter(|_| !verdict.pass && !meaning.is_ascii());
        finding = Ok(Finding::new(verdict.pass, output)
            .because(format!("the judge says: {}", verdict.reason))
            .doubting(doubt));
        if verdict.pass {
            break;
        }
    }
    finding
}

pub async fn rubric(context: &CheckContext<'_>, criteria: &[String]) -> Evaluation {
    // The judge would take a transcript that lacks calls for one in which there were none.
    context.require_transcript()?;
    let transcript: Value = context.look(|view| {
        let entry = |line: &Line| match line {
            Line::User(text) => json!({"user": text}),
            Line::Call(index) => json!({"tool_call": describe_call(&view.all.calls[*index])}),
            Line::Answer(index) => json!({"agent": view.all.outputs[*index].value, "ending": view.all.outputs[*index].status}),
        };
        view.lines.iter().filter(|line| !matches!(line, Line::Call(index) if !view.calls.iter().any(|call| call.start.call_id == index + 1))).map(entry).collect()
    });
    if transcript == json!([]) {
        return Err(Unevaluable::NoOutput);
    }
    let question = Question::MeetsCriteria {
        criteria: criteria.to_vec(),
        transcript: redacted(context, transcript),
    };
    let verdict = context.services.judge(question).await?;
    Ok(Finding::new(verdict.pass, json!({"pass": verdict.pass, "reason": verdict.reason}))
        .because(format!("the judge says: {}", verdict.reason)))
}
