//! Assertions that a model decides.

use serde_json::{Value, json};

use super::outputs::{NO_OUTPUT, in_view};
use super::scene::describe_call;
use super::{Evaluation, Finding, Scene};
use crate::evidence::facts::Line;
use crate::model::judge::Question;

/// The judge may be at another provider, which has no business with the secrets in an output.
fn redacted(scene: &Scene<'_>, mut value: Value) -> Value {
    scene.journal.redactor.value(&mut value);
    value
}

pub async fn semantic_match(scene: &Scene<'_>, negated: bool, meaning: &str) -> Evaluation {
    let outputs: Vec<_> =
        scene.look(|seen| in_view(seen.outputs, negated).map(|it| it.value.clone()).collect());
    let mut finding = Err(NO_OUTPUT.to_owned());
    for output in outputs {
        let question = Question::SameMeaning {
            expected: meaning.to_owned(),
            output: redacted(scene, output.clone()),
        };
        let verdict = scene.outside.judge(question).await?;
        finding = Ok(Finding::new(verdict.pass, output)
            .because(format!("the judge says: {}", verdict.reason)));
        if verdict.pass {
            break;
        }
    }
    finding
}

pub async fn rubric(scene: &Scene<'_>, criteria: &[String]) -> Evaluation {
    let transcript: Value = scene.look(|seen| {
        let entry = |line: &Line| match line {
            Line::User(text) => json!({"user": text}),
            Line::Call(index) => json!({"tool_call": describe_call(&seen.all.calls[*index])}),
            Line::Answer(index) => json!({"agent": seen.all.outputs[*index].value, "ending": seen.all.outputs[*index].status}),
        };
        seen.lines.iter().map(entry).collect()
    });
    if transcript == json!([]) {
        return Err(NO_OUTPUT.to_owned());
    }
    let question = Question::MeetsCriteria {
        criteria: criteria.to_vec(),
        transcript: redacted(scene, transcript),
    };
    let verdict = scene.outside.judge(question).await?;
    Ok(Finding::new(verdict.pass, json!({"pass": verdict.pass, "reason": verdict.reason}))
        .because(format!("the judge says: {}", verdict.reason)))
}
