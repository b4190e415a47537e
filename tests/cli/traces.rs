//! `promote --trace`, on what real instrumentations have written.

use serde_json::{Value, json};

use crate::support::{Project, Run, repository};

const DRAFTS: &str = "tests/ai/suites/scenario";

fn stored(kind: &str) -> String {
    std::fs::read_to_string(repository().join(format!("tests/data/traces/{kind}.jsonl"))).unwrap()
}

fn promote(project: &Project, trace: &str) -> Run {
    project.file("trace.json", trace).run("promote --trace trace.json")
}

/// Those in which a tool is called, in the order of their text.
fn drafts(project: &Project) -> Vec<String> {
    let mut drafts: Vec<_> =
        project.files_below(DRAFTS).into_values().filter(|it| it.contains("tool_calls")).collect();
    drafts.sort();
    drafts
}

#[test]
fn interleaved_conversations_become_drafts_that_pass_only_once_they_are_accepted() {
    for kind in ["gen-ai", "gen-ai-events", "openinference", "pydantic-ai"] {
        let (project, backwards) =
            (Project::bare(), stored(kind).lines().rev().collect::<Vec<_>>().join("\r\n"));
        promote(&project, &backwards).exits(0);
        let drafts = drafts(&project);
        assert_eq!(drafts.len(), 2, "{kind}");
        for (draft, [own, other]) in drafts.iter().zip([["A", "B"], ["B", "A"]]) {
            assert_eq!(draft.matches("user_input").count(), 2, "{draft}");
            assert!(!draft.contains(&format!("{other}1")) && !draft.contains("made-up"), "{draft}");
            assert!(
                draft.contains(&format!("{own}2 is shipped.")) && draft.contains("bicycle shop"),
                "{draft}"
            );
        }
        project.run("").exits(100).says(" 0 passed");
        project.run("--accept").exits(0);
        let shown =
            project.files_below(&format!("{DRAFTS}/snapshots")).into_values().collect::<String>();
        assert!(shown.contains("\"packed\"") && shown.contains("\"shipped\""), "{shown}");
        promote(&project, &stored(kind)).exits(96).says("it has been written before");
    }
}

#[test]
fn a_trace_that_gives_no_case_is_refused_with_the_cause() {
    let project = Project::bare();
    promote(&project, &stored("no-content"))
        .exits(96)
        .says("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
    promote(&project, &stored("openinference").replace("llm.input_messages", "other"))
        .exits(96)
        .says("OPENINFERENCE_HIDE_INPUTS");
    promote(&project, &stored("gen-ai")[..3000]).exits(96).says("it is not JSON").says("line 2");
    promote(&project, r#"{"spans": []}"#).exits(96).says("neither OTLP JSON");
    promote(&project, r#"{"resourceSpans": []}"#).exits(96).says("no span of a request to a model");
    assert!(project.files_below(DRAFTS).is_empty());
}

#[test]
fn side_requests_and_sub_agents_are_left_out() {
    let span = |id: u32, parent: u32, attributes: Value| {
        let attributes = attributes
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, it)| json!({"key": key, "value": {"stringValue": it}}));
        json!({"traceId": "t", "spanId": id.to_string(), "parentSpanId": parent.to_string(), "startTimeUnixNano": id, "attributes": attributes.collect::<Value>()})
    };
    let chat = |system: &str, said: &str, reply: Value| {
        json!({
            "gen_ai.operation.name": "chat", "gen_ai.system_instructions": system, "gen_ai.output.messages": json!([{"parts": [reply]}]).to_string(),
            "gen_ai.input.messages": json!([{"role": "user", "parts": [{"type": "text", "content": said}]}]).to_string(),
        })
    };
    let (text, call) = (
        |it: &str| json!({"type": "text", "content": it}),
        |it: &str| json!({"type": "tool_call", "name": it}),
    );
    let spans = [
        span(1, 0, json!({"gen_ai.conversation.id": "c"})),
        span(2, 1, chat("Give titles", "the title?", text("A title"))),
        span(3, 1, chat("Help", "Research this", call("delegate"))),
        span(4, 1, json!({"gen_ai.operation.name": "execute_tool"})),
        span(5, 4, chat("Help", "inner task", call("browse"))),
    ];
    let project = Project::bare();
    promote(&project, &json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string())
        .exits(0)
        .says("left out: 2 requests")
        .says("ends before the agent's answer");
    let [draft] = &drafts(&project)[..] else { panic!() };
    assert!(
        draft.contains("delegate") && !draft.contains("title") && !draft.contains("browse"),
        "{draft}"
    );
}

#[test]
fn a_trajectory_keeps_its_text_and_loses_its_secrets() {
    let secrets = [
        "sk-proj-abcDEF0123456789abcDEF",
        "hunter2-hunter2",
        "ghp_0123456789abcdefghij",
        "pa55word",
        "from-the-shell-123",
    ];
    let said = format!(
        "Use {} with Authorization: Bearer {}. Keep ${{{{ env.HOME }}}}. The token is wrong.",
        secrets[0], secrets[1]
    );
    let result = format!("GITHUB={}\nDB_PASSWORD={}\n{}", secrets[2], secrets[3], secrets[4]);
    let trajectory = json!({"schema_version": "ATIF-v1.8", "steps": [
        {"source": "user", "message": [{"type": "text", "text": said}]},
        {"source": "agent", "message": "Let me look."},
        {"source": "agent", "message": "", "tool_calls": [{"tool_call_id": "1", "function_name": "env", "arguments": {}}],
            "observation": {"results": [{"source_call_id": "1", "content": result}]}},
        {"source": "agent", "message": format!("I saw {}.", secrets[1])},
    ]});
    let project = Project::bare().env("OPENAI_API_KEY", secrets[4]);
    promote(&project, &format!("\u{feff}{trajectory:#}")).exits(0);
    let [draft] = &drafts(&project)[..] else { panic!() };
    assert!(
        secrets.iter().all(|it| !draft.contains(it)) && draft.contains("The token is wrong."),
        "{draft}"
    );
    project.run("--accept").exits(0);
    project.run("report show").prints("Keep ${{ env.HOME }}.");
}

#[test]
fn conversations_that_open_alike_stay_apart_and_a_request_with_no_content_is_counted() {
    let span = |id: u32, messages: &[(&str, Value)]| {
        let attribute = |(key, it): &(&str, Value)| json!({"key": format!("gen_ai.{key}.messages"), "value": {"stringValue": it.to_string()}});
        let operation = json!({"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}});
        let attributes: Value = messages.iter().map(attribute).chain([operation]).collect();
        json!({"traceId": id.to_string(), "spanId": "s", "startTimeUnixNano": id, "attributes": attributes})
    };
    let message = |role: &str, part: Value| json!({"role": role, "parts": [part]});
    let asked = message("user", json!({"type": "text", "content": "My balance?"}));
    let call = |who: &str| {
        message(
            "assistant",
            json!({"type": "tool_call", "name": "balance", "arguments": {"of": who}}),
        )
    };
    let first = |id, who| span(id, &[("input", json!([asked])), ("output", json!([call(who)]))]);
    let second = |id, who: &str| {
        let result = message("tool", json!({"type": "tool_call_response", "response": who}));
        let answer = message("assistant", json!({"type": "text", "content": who}));
        span(id, &[("input", json!([asked, call(who), result])), ("output", json!([answer]))])
    };
    let spans =
        [first(1, "alice"), first(2, "bob"), second(3, "bob"), second(4, "alice"), span(5, &[])];
    let project = Project::bare();
    promote(&project, &json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string())
        .exits(0)
        .says("holds no messages of 1 request");
    let names =
        drafts(&project).into_iter().map(|it| ["alice", "bob"].map(|who| it.matches(who).count()));
    assert_eq!(Vec::from_iter(names), [[3, 0], [0, 3]]);
}
