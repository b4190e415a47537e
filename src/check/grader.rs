//! The assertion `command`: a program reads the attempt on stdin, and prints its verdict.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{CheckContext, Evaluation, GraderInput, Observation, Unevaluable, properties};
use crate::base::limits::MESSAGE_BYTES;
use crate::base::sync::lock;
use crate::base::text::{one_line, stable_hash_of_bytes};
use crate::case::assertion::PROPERTY_VARIABLES;
use crate::case::expression::{LazyList, REQUESTS};
use crate::evidence::Aspect;
use crate::source::variables::ROW;
use crate::sys::files::read_regular;

/// A misspelt `score` must not count as full marks.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grade {
    pass: bool,
    score: Option<f64>,
    reason: Option<String>,
}

pub async fn grade(context: &CheckContext<'_>, argv: &[String]) -> Evaluation {
    let (summary, mut given, mut unseen) = (context.summary(), Map::new(), Vec::new());
    for name in PROPERTY_VARIABLES {
        match properties::variable(name, &summary, context) {
            Ok(value) => drop(given.insert((*name).to_owned(), value)),
            Err(_) if *name == ROW => drop(given.insert(ROW.to_owned(), Value::Null)),
            // An empty list or a null would read as "nothing happened".
            Err(cause) => unseen.push((name, cause)),
        }
    }
    let printed = context
        .witness
        .run_grader(argv, in_pieces(given, properties::lazy_requests(context).ok()))
        .await
        .map_err(|error| {
            let Unevaluable::Grader(said) = &error else { return error };
            match unseen.iter().find(|(name, _)| said.contains(**name)) {
                Some((name, cause)) => {
                    Unevaluable::Grader(format!("{said}\nit was not given `{name}`, since {cause}"))
                }
                None => error,
            }
        })?;
    let Grade { pass, score, reason } = read(&printed).map_err(|cause| {
        let printed = one_line(&context.redactor.text(&String::from_utf8_lossy(&printed)), 300);
        Unevaluable::Grader(format!(
            "the grader must print one object such as {{\"pass\": true, \"score\": 0.5, \"reason\": \"…\"}}, and all else to stderr ({cause}); it printed `{printed}`"
        ))
    })?;
    let observed =
        Observation::new(pass, json!({"pass": pass, "score": score.unwrap_or(f64::from(pass))}));
    // Most graders read the calls, and many would take a missing list for an empty one.
    let doubt = context.require_seen(Aspect::Calls).err();
    Ok(Observation { detail: reason, ..observed.scoring(score).doubting(doubt) })
}

fn in_pieces(mut given: Map<String, Value>, requests: Option<LazyList>) -> GraderInput {
    given.shift_remove(REQUESTS);
    let whole = Value::from(given).to_string();
    let Some(LazyList { length, make }) = requests else { return Box::new([whole].into_iter()) };
    let opening = format!("{},\"{REQUESTS}\":[", &whole[..whole.len() - 1]);
    let entries = (0..length)
        .map(move |index| format!("{}{}", if index > 0 { "," } else { "" }, make(index)));
    Box::new([opening].into_iter().chain(entries).chain(["]}".to_owned()]))
}

#[derive(Debug, thiserror::Error)]
enum NoGrade {
    #[error("this is no JSON object")]
    NoObject,
    #[error(transparent)]
    Invalid(#[from] serde_json::Error),
    #[error("a score is from 0 to 1")]
    ScoreOutOfRange,
}

fn read(printed: &[u8]) -> Result<Grade, NoGrade> {
    let text = encoding_rs::UTF_8.decode(printed).0;
    // Serde would also take a list of three.
    if !text.trim_start().starts_with('{') {
        return Err(NoGrade::NoObject);
    }
    let grade: Grade = serde_json::from_str(&text)?;
    match grade.score {
        Some(score) if !(0.0..=1.0).contains(&score) => Err(NoGrade::ScoreOutOfRange),
        _ => Ok(grade),
    }
}

/// Of the files that the command names, so that a rescore keeps no verdict of a grader that has been edited.
pub fn digest(argv: &[String], context: &CheckContext<'_>) -> Vec<u64> {
    let args = argv.iter().filter_map(|it| lock(context.variables).text(it).ok());
    // An argument may be a line for a shell.
    let words = args.flat_map(|arg| {
        let inner = shlex::split(&arg).filter(|words| words.len() > 1).unwrap_or_default();
        inner.into_iter().chain([arg])
    });
    let workdir = context.facts.start.as_ref().and_then(|it| it.workdir.as_deref());
    let lasting = words
        .filter(|it| it.starts_with('/') && workdir.is_none_or(|workdir| !it.starts_with(workdir)));
    let contents = lasting.filter_map(|path| read_regular(path.as_ref(), MESSAGE_BYTES).ok());
    contents.map(|bytes| stable_hash_of_bytes(&bytes)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_object_with_a_boolean_pass_is_a_verdict() {
        assert!(read(b"\xef\xbb\xbf{\"pass\": true, \"score\": null}\r\n").unwrap().pass);
        for text in [
            "",
            "true",
            "[true, 1, null]",
            r#"{"pass": "true"}"#,
            r#"{"pass": 1}"#,
            r#"{"score": 1}"#,
            r#"{"pass": true, "score": 1.5}"#,
            r#"{"pass": true, "score": NaN}"#,
            r#"{"pass": true, "scroe": 0.1}"#,
            r#"{"pass": false, "pass": true}"#,
            r#"{"pass": false} {"pass": true}"#,
            r#"checking {"pass": true}"#,
        ] {
            assert!(read(text.as_bytes()).is_err(), "{text}");
        }
    }
}
