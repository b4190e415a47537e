//! Agents on each provider's own API: the variables that they get, and their traffic on its way through.

use serde_json::{Value, json};

use crate::support::api::{APIS, Api, send, ways};
use crate::support::provider::{self, ANSWER, SIGNATURE, Says};
use crate::support::stub::KEY;
use crate::support::{Project, Stub, has, on_file, row};

#[test]
fn a_task_is_recorded_replayed_and_promoted_in_each_api() {
    let (project, stub) = (Project::bare(), provider::speaking(&APIS));
    let checks = json!([
        has("tool_called", "save"),
        on_file("file_exists", "out.txt"),
        has("output_equals", ANSWER)
    ]);
    let rows = ways().map(|(.., way)| row(&format!("passed.{way}"), "", json!({"objective": way})));
    project.sdk().live(&stub).group(
        "human-live/a",
        json!({"approval": "auto-approve", "assertions": checks}),
        Vec::from_iter(rows),
    );
    let billed = |mode| {
        project.check_table(mode);
        let of_way = |(.., way): (Api, bool, String)| {
            project.attempt(&format!("a.passed.{way}")).each("model_response", "usage")
        };
        ways().map(of_way).collect::<Vec<_>>()
    };
    let recorded = billed("--record");
    let usage = json!({"inputTokens": 100, "outputTokens": 10, "cachedTokens": 40});
    for ((.., way), billed) in ways().zip(&recorded) {
        let due = if way == "chat.streamed" { &Value::Null } else { &usage };
        assert_eq!(*billed, json!([due, due]), "{way}");
    }
    for request in stub.requests().iter().filter(|it| it.holds("it is saved")) {
        assert_eq!(request.holds(SIGNATURE), request.api() != Some(Api::Chat), "{}", request.body);
    }
    project.file(".env", "");
    assert_eq!(billed("--replay"), recorded);
    for ((.., way), n) in ways().zip(1..) {
        let folder = project.attempt(&format!("a.passed.{way}")).0;
        project.run(&format!("promote '{}' --name passed.n{n}", folder.display())).exits(0);
    }
    project.run("scenario").exits(0).says("8 passed");
    assert_eq!(stub.requests().len(), 16);
    assert!(project.files_below("tests").values().all(|text| !text.contains("0123456789abcdef")));
}

#[test]
fn the_real_key_the_model_and_one_version_go_upstream() {
    let (bearer, beta) = (format!("Bearer {KEY}"), "anthropic-beta: new");
    let azure = "/openai/deployments/d/chat/completions?api-version=1";
    let rows = [
        (
            Api::Anthropic,
            "/v1/messages?beta=true",
            vec!["x-api-key: $ANTHROPIC_API_KEY", beta],
            ["/v1/messages?beta=true"; 2],
        ),
        (
            Api::Anthropic,
            "/messages",
            vec!["Authorization: Bearer $ANTHROPIC_API_KEY", "anthropic-version: 2026-10-21"],
            ["/v1/messages"; 2],
        ),
        (
            Api::Gemini,
            "/v1beta/models/m:generateContent?key=$GEMINI_API_KEY",
            vec![],
            ["/v1/models/stub-model:generateContent", "/v1beta/models/stub-model:generateContent"],
        ),
        (
            Api::Chat,
            azure,
            vec!["api-key: $OPENAI_API_KEY"],
            [
                "/v1/chat/completions",
                "/openai/deployments/stub-model/chat/completions?api-version=1",
            ],
        ),
    ];
    let script = rows.iter().map(|(api, target, headers, _)| {
        send("POST", target, headers, api.request(false, "go").to_string()) + "\n"
    });
    let case = [row(
        "passed",
        "",
        json!({"objective": String::from_iter(script), "assertions": [{"type": "responds"}]}),
    )];
    for (index, version) in ["/v1", ""].into_iter().enumerate() {
        let (project, stub) = (Project::bare(), provider::speaking(&APIS));
        project.puppet().live(&stub).edit(".env", "/v1", version);
        project.group("human-live/a", json!({}), case.clone()).check_table("");
        let sent = stub.requests();
        assert_eq!(
            Vec::from_iter(sent.iter().map(|it| it.target())),
            rows.each_ref().map(|row| row.3[index])
        );
        let headers = |n: usize, names: [&str; 2]| names.map(|name| sent[n].header(name));
        assert_eq!(headers(0, ["x-api-key", "authorization"]), [Some(KEY), None]);
        assert_eq!(
            headers(0, ["anthropic-beta", "anthropic-version"]),
            [Some("new"), Some("2023-06-01")]
        );
        assert_eq!(
            headers(1, ["authorization", "anthropic-version"]),
            [Some(&*bearer), Some("2026-10-21")]
        );
        assert_eq!(headers(2, ["x-goog-api-key", "authorization"]), [Some(KEY), None]);
        assert_eq!(sent[3].header("api-key"), Some(KEY));
        assert_eq!(
            [&sent[0].body["model"], &sent[2].body["model"]],
            [&json!("stub-model"), &Value::Null]
        );
    }
}

#[test]
fn a_providers_headers_reach_the_agent_unless_they_are_private() {
    let stub = Stub::new(|request| {
        let headers =
            format!("x-request-id: r-1\r\nset-cookie: a=b\r\nx-echo: {KEY}\r\nConnection:");
        request.answer(Says::Text(ANSWER)).replacen("Connection:", &headers, 1)
    });
    let rows = ways().map(|(api, is_streamed, way)| {
        row(&format!("passed.{way}"), "", json!({"objective": api.post(is_streamed, json!({}))}))
    });
    let project = Project::bare();
    // Some pass as they are, and the others are translated.
    project.puppet().live_in(Api::Anthropic, &stub);
    project
        .group("human-live/a", json!({"assertions": [{"type": "responds"}]}), Vec::from_iter(rows))
        .check_table("");
    for (.., way) in ways() {
        let head = project.response(&format!("a.passed.{way}")).head;
        assert!(
            head.contains("x-request-id: r-1")
                && !head.contains("cookie")
                && !head.contains("x-echo"),
            "{head}"
        );
    }
}

#[test]
fn a_providers_variables_name_the_gateway_unless_a_setting_names_its_real_key() {
    let script = r#"kind() { case "$1" in '') echo none;; "$OPENAI_API_KEY") echo attempt;; "${OPENAI_BASE_URL%/v1}") echo gateway;; *-of-the-user) echo real;; *) echo other;; esac; }
        for value in "$ANTHROPIC_BASE_URL" "$ANTHROPIC_API_KEY" "$ANTHROPIC_AUTH_TOKEN" "$GOOGLE_GEMINI_BASE_URL" "$GEMINI_API_KEY" "$GOOGLE_API_KEY"; do kind "$value"; done | xargs"#;
    let mut project = Project::bare();
    for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY", "GOOGLE_API_KEY"] {
        project = project.env(name, &format!("{name}-of-the-user"));
    }
    let mut rows = Vec::new();
    for (name, env, due) in [
        ("plain", "", "gateway attempt none gateway attempt none"),
        (
            "anthropic",
            "ANTHROPIC_API_KEY = '${{ env.ANTHROPIC_API_KEY }}'",
            "none real none gateway attempt none",
        ),
        (
            "google",
            "GOOGLE_API_KEY = '${{ env.GOOGLE_API_KEY }}'",
            "gateway attempt none none none real",
        ),
        (
            "attempts",
            "ANTHROPIC_AUTH_TOKEN = '${{ env.OPENAI_API_KEY }}'",
            "gateway attempt attempt gateway attempt none",
        ),
    ] {
        project.settings(&format!(
            "agents.{name} = {{ command = ['sh', '-c', {script:?}], env = {{ {env} }} }}"
        ));
        rows.push(row(
            &format!("passed.{name}"),
            "",
            json!({"agent": name, "assertions": [has("output_equals", due)]}),
        ));
    }
    let defaults =
        json!({"objective": "x", "model_calls": 0, "mocks": {"llm": {"default_response": "-"}}});
    project.group("scenario/v", defaults, rows).check_table("");
}
