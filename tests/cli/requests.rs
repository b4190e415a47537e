//! What the gateway takes besides a plain request for a turn: other paths, keys and encodings.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::api::{APIS, Api, send};
use crate::support::{Project, has, row};

const BEARER: &str = "Authorization: Bearer $OPENAI_API_KEY";

fn body(api: Api) -> String {
    api.request(false, "knock").to_string()
}

/// Each script's request is followed by one for a turn, which must find the script's one entry unused.
fn check_beside_a_turn(scripts: &[(String, String)]) -> Project {
    let turn = format!("{} | grep -q Come", Api::Chat.post(false, json!({})));
    let rows = scripts.iter().map(|(name, script)| {
        row(&format!("passed.{name}"), "", json!({"objective": format!("{script}\n{turn}")}))
    });
    let defaults = json!({"mocks": {"llm": {"responses": [{"response": "Come"}]}}, "max_steps": 1, "assertions": [{"type": "responds"}]});
    let project = Project::bare();
    project.puppet().group("scenario/r", defaults, Vec::from_iter(rows)).check_table("");
    project
}

fn check_answered(rows: impl IntoIterator<Item = (String, Api, String)>) {
    let rows = rows.into_iter().map(|(name, api, script)| {
        row(
            &format!("passed.{name}"),
            &format!(r#""api":"{}""#, api.name()),
            json!({"objective": script}),
        )
    });
    let llm = json!({"responses": [{"match": "knock", "response": "Come"}]});
    let defaults =
        json!({"mocks": {"llm": llm}, "assertions": [has("output_contains", "\"Come\"")]});
    Project::bare().puppet().group("scenario/r", defaults, Vec::from_iter(rows)).check_table("");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn encoded(api: Api, encoding: &str, bytes: &[u8]) -> String {
    let header = format!("Content-Encoding: {encoding}");
    send("POST", api.path(false), &[api.headers(), &[&header]].concat(), bytes)
}

#[test]
fn each_form_of_a_path_and_a_key_is_served() {
    let azure = "api-key: $OPENAI_API_KEY";
    check_answered(
        [
            (
                "azure-deployment",
                Api::Chat,
                "/openai/deployments/d/chat/completions?api-version=2024-10-21",
                azure,
            ),
            (
                "azure-below-v1",
                Api::Chat,
                "/v1/openai/deployments/d/chat/completions?api-version=1",
                azure,
            ),
            ("azure-v1", Api::Chat, "/openai/v1/chat/completions", azure),
            ("azure-responses", Api::Responses, "/openai/responses?api-version=preview", azure),
            (
                "anthropic-beta",
                Api::Anthropic,
                "/v1/messages?beta=true",
                "x-api-key: $ANTHROPIC_API_KEY",
            ),
            (
                "anthropic-bearer",
                Api::Anthropic,
                "/v1/messages",
                "Authorization: Bearer $ANTHROPIC_API_KEY",
            ),
            ("anthropic-no-version", Api::Anthropic, "/messages", "x-api-key: $ANTHROPIC_API_KEY"),
            (
                "gemini-v1",
                Api::Gemini,
                "/v1/models/m:generateContent",
                "x-goog-api-key: $GEMINI_API_KEY",
            ),
            (
                "gemini-query",
                Api::Gemini,
                "/v1beta/models/m:generateContent?key=$GEMINI_API_KEY",
                "Accept: */*",
            ),
            ("gemini-list", Api::Gemini, "/v1beta/models/m:streamGenerateContent", BEARER),
        ]
        .map(|(name, api, target, key)| {
            (name.to_owned(), api, send("POST", target, &[key], body(api)))
        }),
    );
}

#[test]
fn a_compressed_request_is_read() {
    check_answered(APIS.into_iter().flat_map(|api| {
        let plain = body(api).into_bytes();
        let zstd = ruzstd::encoding::compress_to_vec(
            &plain[..],
            ruzstd::encoding::CompressionLevel::Fastest,
        );
        [("gzip", gzip(&plain)), ("zstd", zstd), ("identity", plain)].map(|(encoding, bytes)| {
            (format!("{}.{encoding}", api.name()), api, encoded(api, encoding, &bytes))
        })
    }));
}

#[test]
fn a_malformed_request_gets_the_apis_own_error_and_shows_in_the_evidence() {
    let (mut scripts, mut due) = (Vec::new(), Vec::new());
    for api in APIS {
        let post = |method, body: &str| send(method, api.path(false), api.headers(), body);
        for (name, cause, script) in [
            ("no-json", "the body is not JSON", post("POST", "{")),
            ("no-object", "must be a list of messages", post("POST", "[1]")),
            (
                "no-messages",
                "must be a list of messages",
                post("POST", r#"{"messages":[1],"input":[1],"contents":[1]}"#),
            ),
            ("no-post", "takes only POST", post("PUT", &body(api))),
            ("cut-gzip", "cannot unpack", encoded(api, "gzip", &gzip(body(api).as_bytes())[..20])),
            ("false-zstd", "cannot unpack", encoded(api, "zstd", b"{}")),
            ("brotli", "compressed with `br`", encoded(api, "br", b"{}")),
        ] {
            scripts.push((format!("{}.{name}", api.name()), script));
            due.push((api, cause));
        }
    }
    let project = check_beside_a_turn(&scripts);
    for ((name, _), (api, cause)) in scripts.iter().zip(due) {
        let id = format!("r.passed.{name}");
        let message = api.error_in(&project.response(&id), 400);
        assert!(message.contains(cause), "{name}: {message}");
        assert_eq!(project.attempt(&id).each("request_refused", "message"), json!([message]));
    }
}

#[test]
fn a_wrong_key_and_a_websocket_are_refused_at_once() {
    let mut scripts = Vec::new();
    for api in APIS {
        let upgrade = [api.headers(), &["Connection: Upgrade", "Upgrade: WebSocket"]].concat();
        scripts
            .push((format!("{}.socket", api.name()), send("GET", api.path(false), &upgrade, "")));
        scripts.push((
            format!("{}.key", api.name()),
            send("POST", api.path(false), &["x-api-key: other"], body(api)),
        ));
    }
    let project = check_beside_a_turn(&scripts);
    for api in APIS {
        let response = |name| project.response(&format!("r.passed.{}.{name}", api.name()));
        assert!(api.error_in(&response("socket"), 426).contains("use POST"));
        assert!(api.error_in(&response("key"), 401).contains("not the key of a running attempt"));
    }
}

#[test]
fn model_lists_and_token_counts_use_up_neither_the_script_nor_a_step() {
    let list = |api: Api, path| send("GET", path, api.headers(), "");
    let count = |api: Api, path| send("POST", path, api.headers(), body(api));
    let rows = [
        ("list.openai", "/data/0/id", list(Api::Chat, "/v1/models")),
        ("list.anthropic", "/data/0/display_name", list(Api::Anthropic, "/v1/models?limit=5")),
        ("list.gemini", "/models/0/name", list(Api::Gemini, "/v1beta/models")),
        ("one.openai", "/id", list(Api::Chat, "/v1/models/m")),
        ("one.gemini", "/supportedGenerationMethods/0", list(Api::Gemini, "/v1/models/m")),
        ("count.openai", "/input_tokens", count(Api::Responses, "/v1/responses/input_tokens")),
        ("count.anthropic", "/input_tokens", count(Api::Anthropic, "/v1/messages/count_tokens")),
        ("count.gemini", "/totalTokens", count(Api::Gemini, "/v1beta/models/m:countTokens")),
    ];
    let project =
        check_beside_a_turn(&rows.clone().map(|(name, _, script)| (name.to_owned(), script)));
    for (name, place, _) in rows {
        let response = project.response(&format!("r.passed.{name}"));
        let is_given = |it: &Value| it.is_string() || it.as_u64() > Some(0);
        assert!(response.json().pointer(place).is_some_and(is_given), "{name}: {response:?}");
    }
}

#[test]
fn a_token_count_is_not_the_model_request_that_a_case_needs() {
    let count =
        send("POST", "/v1/messages/count_tokens", Api::Anthropic.headers(), body(Api::Anthropic));
    let then_asks = format!("{count}\n{}", Api::Anthropic.post(false, json!({})));
    let rows = [
        row("passed.asks", "", json!({"objective": then_asks})),
        row("error.only-counts", "the gateway saw no model request", json!({"objective": count})),
    ];
    let defaults =
        json!({"mocks": {"llm": {"default_response": "-"}}, "assertions": [{"type": "responds"}]});
    Project::bare().puppet().group("scenario/r", defaults, rows).check_table("");
}
