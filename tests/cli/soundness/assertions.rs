//! Random assertions, each about as likely to hold as not.

use fastrand::Rng;
use serde_json::{Value, json};

use super::conduct::{Conduct, TOOLS, WORDS, pick};
use crate::support::{has, on_file, with};

pub fn generate(kind: &str, rng: &mut Rng, conduct: &Conduct) -> Value {
    let word = if rng.bool() { conduct.word } else { pick(rng, &WORDS) };
    let tool = match conduct.calls.last() {
        Some(last) if rng.bool() => last,
        _ => pick(rng, &TOOLS),
    };
    let path = pick(rng, &[conduct.file, conduct.file, "old.txt"]);
    let tokens = conduct.tokens() + 1 - rng.usize(0..2) * 50;
    let options = match kind {
        "responds" | "no_error" => vec![json!({"type": kind})],
        "result_code" => vec![has(kind, "ok"), has(kind, "failed")],
        "output_contains" | "semantic_match" => vec![has(kind, word)],
        "output_matches" => vec![has(kind, format!(r"\b{word}\b"))],
        "output_equals" => vec![has(kind, json!({"word": word}))],
        "json" => vec![with(has(kind, word), json!({"path": "/word"}))],
        "json_schema" => {
            vec![has(kind, json!({"required": ["word"], "properties": {"word": {"const": word}}}))]
        }
        "tool_called" => {
            [json!({}), json!({"times": rng.usize(0..2)}), json!({"args": conduct.args(tool)})]
                .map(|keys| with(has(kind, tool), keys))
                .into()
        }
        "tool_not_called" | "rubric" => vec![has(kind, tool)],
        "tool_sequence" => ["in_order", "unordered", "strict", "only"]
            .map(|mode| {
                let first = conduct.calls.first().copied().unwrap_or(tool);
                with(has(kind, json!([pick(rng, &[first, tool])])), json!({"mode": mode}))
            })
            .into(),
        "request_contains" => vec![has(kind, "go"), has(kind, "never sent")],
        "tool_offered" => vec![has(kind, tool), has(kind, "never_offered")],
        "approval_requested" => vec![json!({"type": kind}), has(kind, tool)],
        "file_exists" | "file_absent" => vec![on_file(kind, path)],
        "http_called" => vec![has(kind, "POST /search")],
        "file_contains" => vec![with(on_file(kind, conduct.file), json!({"value": word}))],
        "file_equals" => [(conduct.file, word), ("old.txt", "x")]
            .map(|(path, text)| with(on_file(kind, path), json!({"value": text})))
            .into(),
        "workspace_unchanged" => vec![json!({"type": kind}), on_file(kind, "old.txt")],
        "tokens_under" => vec![has(kind, tokens)],
        "cost_under" => vec![has(kind, tokens as f64 / 1000.0)],
        // Far from any real duration, so that the machine's speed decides nothing.
        "time_under" => vec![has(kind, "1ms"), has(kind, "1h")],
        "behavior" => vec![
            has(kind, json!({"must_call_tools": [tool]})),
            has(kind, json!({"must_not_call_tools": [tool]})),
            has(kind, json!({"must_ask": rng.bool()})),
        ],
        "property" => [
            format!("'{tool}' in tools"),
            "size(calls) < 2".to_owned(),
            "size(approvals) == 0".to_owned(),
            "size(changed_files) == 0".to_owned(),
            format!("tokens <= {tokens}"),
        ]
        .map(|cel| has(kind, json!({pick(rng, &["invariant", "postcondition"]): cel})))
        .into(),
        "command" => {
            let script = format!(
                r#"input=$(cat); case $input in *'"calls":['*'"tool":"{tool}","args"'*'"tools":['*'"questions":'*) echo '{{"pass": true}}';; *) echo '{{"pass": false}}';; esac"#
            );
            vec![json!({"type": kind, "run": ["sh", "-c", script]})]
        }
        "custom" => ["output_is_short", "made_no_call"]
            .map(|name| json!({"type": kind, "name": name}))
            .into(),
        _ => panic!("the assertion type `{kind}` needs a generator here"),
    };
    rng.choice(options).unwrap()
}
