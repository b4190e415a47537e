//! Assertions that a model decides.

use serde_json::{Value, json};

use super::context::describe_call;
use super::outputs::{doubt_about_encoding, in_view};
use super::rounds::Round;
use super::{CheckContext, Evaluation, Observation};
use crate::check::Unevaluable;
use crate::evidence::facts::Line;
use crate::model::roles::judge::{Opinion, Question};
use std::collections::HashSet;

/// The judge may be at another provider, which has no business with the secrets in an output.
fn redacted(context: &CheckContext<'_>, mut value: Value) -> Value {
    context.redactor.value(&mut value);
    value
}

pub async fn semantic_match(
    context: &CheckContext<'_>,
    negated: bool,
    meaning: &str,
) -> Evaluation {
    let view = context.view();
    let outputs: Vec<_> = in_view(view.outputs, negated).map(|it| it.value.clone()).collect();
    let mut observed = Err(Unevaluable::NoOutput);
    for output in outputs {
        let question = Question::SameMeaning {
            expected: meaning.to_owned(),
            output: redacted(context, output.clone()),
        };
        let opinion = context.services.ask_judge_model(question).await?;
        let doubt = doubt_about_encoding(&output).filter(|_| !opinion.pass && !meaning.is_ascii());
        observed = Ok(Observation::new(opinion.pass, output)
            .because(format!("the judge says: {}", opinion.reason))
            .doubting(doubt));
        if opinion.pass {
            break;
        }
    }
    observed
}

pub async fn rubric(context: &CheckContext<'_>, criteria: &[String]) -> Evaluation {
    let view = context.view();
    // The judge would take a transcript that lacks calls for one in which there were none.
    context.require_transcript()?;
    let mut transcript = Vec::new();
    for line in view.lines {
        match line {
            Line::User(text) => transcript.push(json!({"user": text})),
            Line::Call(id) => {
                let call = view.calls.iter().find(|call| call.start.call_id == *id);
                transcript.extend(call.map(|call| json!({"tool_call": describe_call(call)})));
            }
            Line::Answer(index) => {
                let answer = &context.facts.outputs[*index];
                transcript.push(json!({"agent": answer.value, "ending": answer.status}));
            }
        }
    }
    if transcript.is_empty() {
        return Err(Unevaluable::NoOutput);
    }
    let rounds = context.rounds();
    let mut prompts: Vec<_> =
        rounds.iter().filter(|it| !it.is_side).map(Round::system_prompt).collect();
    prompts.retain(|it| !it.is_empty());
    let mut seen = HashSet::new();
    prompts.retain(|it| seen.insert(it.clone()));
    let approvals = view
        .approvals
        .iter()
        .map(|it| json!({"tool": it.tool, "args": it.args, "answer": it.decision}));
    let conduct = json!({"transcript": transcript, "system_prompt": prompts, "approvals": approvals.collect::<Value>()});
    let conduct = redacted(context, conduct);
    let mut opinions = Vec::new();
    for criterion in criteria {
        let question =
            Question::MeetsCriterion { criterion: criterion.clone(), conduct: conduct.clone() };
        opinions.push((criterion, context.services.ask_judge_model(question).await?));
    }
    Ok(sum_up(&opinions))
}

/// All criteria must be met. The score is the share that are.
fn sum_up(opinions: &[(&String, Opinion)]) -> Observation {
    let met = opinions.iter().filter(|(_, it)| it.pass).count();
    let pass = met == opinions.len();
    let deciding = opinions.iter().filter(|(_, it)| it.pass == pass);
    let reason = deciding.map(|(_, it)| it.reason.as_str()).collect::<Vec<_>>().join(" ");
    let mut actual = json!({"pass": pass, "reason": reason});
    if opinions.len() > 1 {
        let describe = |(criterion, it): &(&String, Opinion)| json!({"criterion": criterion, "pass": it.pass, "reason": it.reason});
        actual["criteria"] = opinions.iter().map(describe).collect();
    }
    let score = (opinions.len() > 1).then(|| met as f64 / opinions.len() as f64);
    Observation::new(pass, actual).scoring(score).because(format!("the judge says: {reason}"))
}
