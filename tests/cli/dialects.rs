//! One script serves all four model APIs, plain and streamed.

use serde_json::{Value, json};

use crate::support::api::{Api, ways};
use crate::support::{Project, has, on_file, row, with};

fn saves(path: &str) -> Value {
    json!({"name": "save", "args": {"path": path}})
}

fn script(responses: Value) -> Value {
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "cached_tokens": 40, "cache_write_tokens": 20});
    json!({"llm": {"model": "stub-model", "token_usage": usage, "responses": responses}})
}

/// Each of `rows` in each way, as `s.WAY.NAME`.
fn check_with_sdk(rows: &[Value]) -> Project {
    let project = Project::bare();
    for (_, _, way) in ways() {
        let mocks = script(
            json!([{"tool_calls": [saves("a")]}, {"match": "it is saved", "response": "It is done."}]),
        );
        project.group(
            &format!("scenario/s.{way}"),
            json!({"objective": way, "mocks": mocks}),
            rows,
        );
    }
    project.sdk().check_table("");
    project
}

/// What a raw client gets for one entry, in each way.
fn responses_to(entry: Value) -> Project {
    let rows = ways().map(|(api, is_streamed, way)| {
        row(&format!("passed.{way}"), "", json!({"objective": api.post(is_streamed, json!({}))}))
    });
    let defaults = json!({"mocks": script(json!([entry])), "assertions": [{"type": "responds"}]});
    let project = Project::bare();
    project.puppet().group("scenario/s", defaults, Vec::from_iter(rows)).check_table("");
    project
}

#[test]
fn calls_and_their_results_are_seen() {
    let called =
        |path| with(has("tool_called", "save"), json!({"args": {"path": path}, "times": 1}));
    let two = script(
        json!([{"reasoning": "Both.", "response": "Wait.", "tool_calls": [saves("a"), saves("b \"é\"")]}, {"response": "It is done."}]),
    );
    let done = has("output_equals", "It is done.");
    let project = check_with_sdk(&[
        row(
            "passed.one",
            "",
            json!({"assertions": [called("a"), on_file("file_exists", "a"), done]}),
        ),
        row(
            "passed.two",
            "",
            json!({"mocks": two, "assertions": [called("a"), called("b \"é\""), on_file("file_exists", "b \"é\""), done]}),
        ),
        row(
            "failed.forbidden",
            "tool_not_called",
            json!({"assertions": [has("tool_not_called", "save")]}),
        ),
        row(
            "failed.unasked",
            "the policy was never asked about that call",
            json!({"approval": "deny-all", "assertions": [done]}),
        ),
    ]);
    for (api, is_streamed, way) in ways() {
        let attempt = project.attempt(&format!("s.{way}.passed.one"));
        assert_eq!(attempt.each("model_request", "api"), json!([api.name(), api.name()]));
        assert_eq!(attempt.each("model_response", "streamed"), json!([is_streamed, is_streamed]));
        assert_eq!(attempt.each("tool_call_result", "output"), json!(["it is saved"]), "{way}");
        assert!(attempt.read("summary.md").contains("it is saved"), "{way}");
    }
}

#[test]
fn tokens_are_counted_priced_and_capped() {
    let capped = |limit: Value| with(limit, json!({"assertions": [{"type": "responds"}]}));
    let project = check_with_sdk(&[
        row(
            "passed.within",
            "",
            json!({"max_cost": 0.12, "max_steps": 2, "assertions": [has("tokens_under", 220), has("cost_under", 0.221)]}),
        ),
        row("failed.over", r#""actual":220"#, json!({"assertions": [has("tokens_under", 219)]})),
        row("failed.max-cost", "budget_limit", capped(json!({"max_cost": 0.11}))),
        row("failed.max-steps", "step_limit", capped(json!({"max_steps": 1}))),
    ]);
    for (_, _, way) in ways() {
        let attempt = project.attempt(&format!("s.{way}.passed.within"));
        let usage = &attempt.each("model_response", "usage")[0];
        assert_eq!(
            [&usage["inputTokens"], &usage["cachedTokens"], &usage["cacheWriteTokens"]],
            [100, 40, 20],
            "{way}"
        );
        assert_eq!(attempt.each("model_response", "costUsd"), json!([0.11, 0.11]), "{way}");
    }
}

#[test]
fn a_reply_that_is_cut_never_passes_for_a_whole_one() {
    let cut = |entry: Value, events: usize| {
        let mocks = script(json!([with(entry, json!({"cut_after": events}))]));
        json!({"mocks": mocks, "expected_outcome": "failure", "assertions": [on_file("file_absent", "a")]})
    };
    let cause = "the stream ended before the model's turn did";
    check_with_sdk(&[
        row("passed.text", cause, cut(json!({"response": "It is done."}), 1)),
        row("passed.call", cause, cut(json!({"tool_calls": [saves("a")]}), 1000)),
    ]);
}

#[test]
fn an_error_has_the_shape_of_the_api_and_the_scripted_headers() {
    let entry =
        json!({"error": {"status": 429, "message": "slow down"}, "headers": {"Retry-After": 7}});
    let project = responses_to(entry);
    for (api, _, way) in ways() {
        let response = project.response(&format!("s.passed.{way}"));
        assert_eq!(api.error_in(&response, 429), "slow down");
        assert!(response.head.contains("retry-after: 7"), "{response:?}");
        let word = ["", "", "rate_limit_error", "RESOURCE_EXHAUSTED"][api as usize];
        assert!(response.body.contains(word), "{response:?}");
    }
}

#[test]
fn a_finish_reason_is_said_in_the_words_of_the_api() {
    for (reason, words) in [
        ("length", ["length", "max_output_tokens", "max_tokens", "MAX_TOKENS"]),
        ("SAFETY", ["content_filter", "content_filter", "refusal", "SAFETY"]),
        ("end_turn", ["stop", "completed", "end_turn", "STOP"]),
    ] {
        let project = responses_to(json!({"response": "a", "finish_reason": reason}));
        for (api, _, way) in ways() {
            let (id, word) = (format!("s.passed.{way}"), words[api as usize]);
            let field = ["finish_reason", "", "stop_reason", "finishReason"][api as usize];
            let body = project.response(&id).body;
            assert!(body.contains(&format!("{field}\":\"{word}\"")), "{way}: {body}");
            assert_eq!(project.attempt(&id).each("model_response", "finishReason"), json!([word]));
        }
    }
}

#[test]
fn reasoning_headers_and_cache_tokens_reach_the_client() {
    let project = responses_to(
        json!({"reasoning": "Hm", "response": "Yes", "headers": {"x-request-id": "r-1"}}),
    );
    for (api, is_streamed, way) in ways() {
        let id = format!("s.passed.{way}");
        let (response, attempt) = (project.response(&id), project.attempt(&id));
        let mut due = match api {
            Api::Chat => vec![
                r#""reasoning_content":"Hm""#,
                r#""prompt_tokens":100"#,
                r#""cached_tokens":40"#,
            ],
            Api::Responses => vec![
                r#""summary_text","text":"Hm""#,
                r#""input_tokens":100"#,
                r#""cached_tokens":40"#,
            ],
            Api::Anthropic => vec![
                r#""thinking":"Hm""#,
                r#""input_tokens":40"#,
                r#""cache_read_input_tokens":40"#,
                r#""cache_creation_input_tokens":20"#,
            ],
            Api::Gemini => vec![
                r#""text":"Hm","thought":true"#,
                r#""promptTokenCount":100"#,
                r#""cachedContentTokenCount":40"#,
            ],
        };
        if api == Api::Chat && is_streamed {
            // It did not ask for the usage.
            assert!(due.drain(1..).all(|count| !response.body.contains(count)), "{response:?}");
        }
        assert!(due.iter().all(|text| response.body.contains(text)), "{response:?}");
        assert!(response.head.contains("x-request-id: r-1"), "{response:?}");
        assert_eq!(response.body.contains("[DONE]"), api == Api::Chat && is_streamed, "{way}");
        assert_eq!(attempt.each("model_response", "reasoning"), json!(["Hm"]), "{way}");
        assert_eq!(attempt.each("model_response", "text"), json!(["Yes"]), "{way}");
    }
}

#[test]
fn an_entry_that_no_api_could_send_is_refused() {
    let project = Project::bare();
    let entries = [
        (
            "the cache's tokens are part of `input_tokens`",
            json!({"response": "a", "token_usage": {"input_tokens": 5, "output_tokens": 1, "cached_tokens": 3, "cache_write_tokens": 3}}),
        ),
        (
            "the gateway sets this header itself",
            json!({"response": "a", "headers": {"Content-Length": 1}}),
        ),
        ("this is no name of an HTTP header", json!({"response": "a", "headers": {"a b": "c"}})),
        ("an HTTP header cannot carry", json!({"response": "a", "headers": {"a": "b\nc"}})),
        ("beside `error`", json!({"error": {}, "finish_reason": "length"})),
    ];
    let rows = entries
        .iter()
        .zip(1..)
        .map(|((_, entry), n)| row(&format!("n{n}"), "", json!({"mocks": script(json!([entry]))})));
    let defaults = json!({"objective": "chat", "assertions": [{"type": "responds"}]});
    let run = project.sdk().group("scenario/s", defaults, Vec::from_iter(rows)).run("").exits(96);
    entries.iter().fold(run, |run, (cause, _)| run.says(cause));
}
