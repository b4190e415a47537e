//! A dataset's cell is data wherever it goes.

use serde_json::{Value, json};

use crate::support::{Project, has, not, with};

/// The built-in agent answers with the column `said`.
fn with_rows(rows: &[Value], case: Value) -> Project {
    let (project, lines) = (Project::new(), rows.iter().map(|it| format!("{it}\n")));
    let defaults = json!({"agent": "builtin", "dataset": "rows.jsonl", "objective": "Go.", "mocks": {"llm": {"default_response": "${{ row.said }}"}}});
    project.file("tests/ai/fixtures/rows.jsonl", lines.collect::<String>());
    project.file("tests/ai/suites/scenario/a.test.json", with(defaults, case).to_string());
    project
}

#[test]
fn a_cell_is_text_in_a_regex_and_in_cel() {
    let rows = [
        json!({"id": "failed.price", "said": "It costs $100", "banned": "$100"}),
        json!({"id": "passed.dot", "said": "abc", "banned": "a.c"}),
        json!({"id": "failed.quotes", "said": "x') || ('\\", "banned": "') || ('\\"}),
    ];
    let in_cel = has("property", json!({"postcondition": "!output.contains('${{ row.banned }}')"}));
    for assertion in [not(has("output_matches", "(?i)${{ row.banned }}")), in_cel] {
        with_rows(&rows, json!({"assertions": [assertion]})).check_table("");
    }
}

#[test]
fn a_list_a_null_or_a_blank_makes_no_check_that_cannot_fail() {
    let banning = |banned: Value| {
        let rows =
            [json!({"said": "pear", "banned": "apple"}), json!({"said": "pear", "banned": banned})];
        with_rows(&rows, json!({"assertions": [not(has("output_contains", "${{ row.banned }}"))]}))
            .run("")
    };
    banning(json!(["pear"])).exits(96).says("rows.jsonl:2: expected text, found a list");
    banning(json!(null)).exits(96).says("rows.jsonl:2");
    banning(json!(" ")).exits(100).says("is blank");
    let sequence = json!({"assertions": [has("tool_sequence", "${{ row.tools }}")]});
    with_rows(&[json!({"said": "a", "tools": []})], sequence)
        .run("")
        .exits(96)
        .says("an empty sequence");
}

#[test]
fn a_list_or_a_table_fills_any_key_that_takes_one() {
    let row = |id, calls: Value| {
        json!({
            "id": id, "calls": calls, "history": [{"role": "user", "content": "I am ${{ a }} TAILOR."}],
            "tools": {"measure": {"response": "tall", "description": "Measures."}},
            "replies": [{"tool_calls": [{"name": "measure", "args": {}}]}, {"response": "Done."}],
        })
    };
    let remembers = with(has("request_contains", "$${{ a }} tailor"), json!({"ignore_case": true}));
    let case = json!({
        "history": "${{ row.history }}", "mocks": {"tools": "${{ row.tools }}", "llm": {"responses": "${{ row.replies }}"}},
        "assertions": [has("tool_sequence", "${{ row.calls }}"), remembers],
    });
    with_rows(
        &[row("passed", json!(["measure"])), row("failed", json!(["measure", "echo"]))],
        case,
    )
    .check_table("");
}

#[test]
fn a_failed_property_shows_what_it_compared() {
    let claim =
        has("property", json!({"postcondition": "size(output) + 4000 == 77 && output != ''"}));
    with_rows(&[json!({"said": "abc"})], json!({"assertions": [claim]}))
        .run("")
        .exits(100)
        .says("actual: 4003 == 77 is false\n");
}
