//! An agent that speaks one API, on an endpoint that speaks another.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::api::{APIS, Api, send, ways};
use crate::support::provider::{self, ANSWER, FIRST_WORD, SIGNATURE, Says};
use crate::support::stub::{self, KEY};
use crate::support::{Project, Stub, has, on_file, row, wait_until, with};

fn responds() -> Value {
    json!({"assertions": [{"type": "responds"}]})
}

fn others(endpoint: Api) -> impl Iterator<Item = Api> {
    APIS.into_iter().filter(move |api| *api != endpoint)
}

#[test]
fn a_task_with_a_call_is_finished_between_any_two_apis() {
    for endpoint in APIS {
        let (project, stub) = (Project::bare(), provider::speaking(&[endpoint]));
        let once =
            with(has("tool_called", "save"), json!({"times": 1, "args": {"path": "out.txt"}}));
        let checks = json!([
            once,
            on_file("file_exists", "out.txt"),
            has("output_equals", ANSWER),
            has("cost_under", 0.221)
        ]);
        let ways = Vec::from_iter(ways().filter(|(api, ..)| *api != endpoint).map(|(.., way)| way));
        let rows =
            ways.iter().map(|way| row(&format!("passed.{way}"), "", json!({"objective": way})));
        project.sdk().live_in(endpoint, &stub).group(
            "human-live/a",
            json!({"approval": "auto-approve", "assertions": checks}),
            Vec::from_iter(rows),
        );
        let usage = json!({"inputTokens": 100, "outputTokens": 10, "cachedTokens": 40});
        for mode in ["--record", "--replay"] {
            project.check_table(mode);
            for way in &ways {
                let billed =
                    project.attempt(&format!("a.passed.{way}")).each("model_response", "usage");
                assert_eq!(billed, json!([usage, usage]), "{way} on {endpoint:?} with {mode}");
            }
        }
        let sent = stub.requests();
        assert_eq!(sent.len(), 12);
        for request in &sent {
            let key = ["authorization", "authorization", "x-api-key", "x-goog-api-key"]
                [endpoint as usize];
            assert!(request.header(key).unwrap().ends_with(KEY));
            assert_eq!(request.head.matches(KEY).count(), 1, "{}", request.head);
            assert_eq!(request.is_streamed(), request.holds(".streamed"));
            assert!(
                format!("{}{}", request.head, request.body).contains("stub-model")
                    && !request.holds("own-choice")
            );
        }
        for request in sent.iter().filter(|it| it.holds("it is saved")) {
            let body = request.body.to_string();
            assert_eq!(body.contains(SIGNATURE), endpoint != Api::Chat, "{body}");
            // The call and its result have the endpoint's own id, or none where it gave none.
            let (id, times) =
                [("\"save:0\"", 2), ("\"call_a\"", 2), ("\"toolu_a\"", 2), ("\"id\"", 0)]
                    [endpoint as usize];
            assert_eq!(body.matches(id).count(), times, "{body}");
        }
    }
}

#[test]
fn text_arrives_before_the_endpoints_stream_has_ended() {
    for endpoint in APIS {
        let project = Project::bare();
        let root = project.root.clone();
        let stub = Stub::raw(move |request, stream| {
            let ([first, rest], agent) = (
                provider::halves(endpoint),
                APIS.into_iter().find(|it| request.holds(&format!("from-{}", it.name()))),
            );
            stream.write_all(first.as_bytes())?;
            let got =
                || std::fs::read_to_string(root.join(agent.unwrap().name())).unwrap_or_default();
            wait_until("the agent has the first word", || got().contains(FIRST_WORD.trim()));
            stream.write_all(rest.as_bytes())
        });
        let rows = others(endpoint).map(|api| {
            let (name, body) = (api.name(), api.request(true, &format!("from-{}", api.name())));
            let post = send("POST", api.path(true), api.headers(), body.to_string());
            row(&format!("passed.{name}"), ANSWER, json!({"objective": format!("{post} | tee '${{{{ package }}}}/{name}'"), "timeout": "30s"}))
        });
        project
            .puppet()
            .live_in(endpoint, &stub)
            .group("human-live/a", responds(), Vec::from_iter(rows))
            .check_table("");
    }
}

#[test]
fn a_stream_that_fails_or_is_cut_decides_nothing() {
    for endpoint in APIS {
        let stub = Stub::new(move |request| {
            let [first, _] = provider::halves(endpoint);
            if request.holds("cut") {
                first
            } else {
                first + &provider::error_event(endpoint, "it overheated")
            }
        });
        let mut rows = Vec::new();
        for api in APIS {
            for (how, cause) in [
                ("cut", "the stream ended before the model's turn did"),
                ("fails", "it overheated"),
            ] {
                let post =
                    send("POST", api.path(true), api.headers(), api.request(true, how).to_string());
                rows.push(row(
                    &format!("inconclusive.{}.{how}.on-{}", api.name(), endpoint.name()),
                    cause,
                    json!({"objective": post}),
                ));
            }
        }
        Project::bare()
            .puppet()
            .live_in(endpoint, &stub)
            .group("human-live/a", responds(), rows)
            .check_table("");
    }
}

#[test]
fn a_refusal_comes_in_the_agents_shape_and_can_be_recovered_from() {
    for endpoint in APIS {
        let stub = Stub::new(move |request| match request.holds("shorter") {
            true => request.answer(Says::Text(ANSWER)),
            false => stub::http(400, "", provider::error(endpoint, 400, "too long")),
        });
        let (mut rows, project) = (Vec::new(), Project::bare());
        for api in others(endpoint) {
            let (name, first) = (api.name(), api.post(true, json!({})));
            let again = send(
                "POST",
                api.path(false),
                api.headers(),
                api.request(false, "shorter").to_string(),
            );
            rows.push(row(
                &format!("passed.{name}"),
                ANSWER,
                json!({"objective": format!("{first}\n{again} >&2")}),
            ));
            rows.push(row(
                &format!("inconclusive.{name}"),
                "refused the request with 400: too long",
                json!({"objective": first}),
            ));
        }
        project
            .puppet()
            .live_in(endpoint, &stub)
            .group("human-live/a", responds(), rows)
            .check_table("");
        for api in others(endpoint) {
            assert_eq!(
                api.error_in(&project.response(&format!("a.passed.{}", api.name())), 400),
                "too long"
            );
        }
    }
}

#[test]
fn what_would_change_the_task_is_refused_by_name_and_what_tunes_it_is_noted() {
    let user = |part: Value| json!({"messages": [{"role": "user", "content": [part]}]});
    let image = |url: &str| user(json!({"type": "image_url", "image_url": {"url": url}}));
    let document = json!({"type": "document", "source": {"type": "text", "data": "a"}});
    let case =
        |name, cause, api: Api, more| row(name, cause, json!({"objective": api.post(false, more)}));
    let on_gemini = vec![
        case(
            "error.choices",
            "the field `n` cannot be written in the gemini API",
            Api::Chat,
            json!({"n": 2}),
        ),
        case("passed.one-choice", "", Api::Chat, json!({"n": 1})),
        case(
            "passed.tuned",
            "left out in translating from chat to gemini: `seed`",
            Api::Chat,
            json!({"seed": 7}),
        ),
        case(
            "passed.serial",
            "the ban on parallel calls",
            Api::Chat,
            json!({"parallel_tool_calls": false}),
        ),
        case(
            "error.linked-image",
            "an image that is given by its URL",
            Api::Chat,
            image("https://example.invalid/a.png"),
        ),
        case("passed.inline-image", "", Api::Chat, image("data:image/png;base64,AAAA")),
        case(
            "error.hosted-tool",
            "web_search",
            Api::Responses,
            json!({"tools": [{"type": "web_search"}]}),
        ),
        case(
            "error.stored-prompt",
            "the field `prompt`",
            Api::Responses,
            json!({"prompt": {"id": "p"}}),
        ),
        case("error.document", "document", Api::Anthropic, user(document)),
        case("passed.top-k", "`top_k`", Api::Anthropic, json!({"top_k": 3})),
    ];
    let on_anthropic = vec![
        case(
            "error.any-json",
            "a `json_object` format with no schema",
            Api::Chat,
            json!({"response_format": {"type": "json_object"}}),
        ),
        case("passed.plain-text", "", Api::Chat, json!({"response_format": {"type": "text"}})),
        case(
            "error.cache",
            "the field `cachedContent`",
            Api::Gemini,
            json!({"cached_content": "c"}),
        ),
        case(
            "error.candidates",
            "generationConfig.candidateCount",
            Api::Gemini,
            json!({"generationConfig": {"candidateCount": 2}}),
        ),
        case(
            "passed.top-k",
            "`generationConfig.topK`",
            Api::Gemini,
            json!({"generationConfig": {"topK": 2}}),
        ),
    ];
    for (endpoint, rows, passing) in
        [(Api::Gemini, on_gemini, 5), (Api::Anthropic, on_anthropic, 2)]
    {
        let (project, stub) = (Project::bare(), provider::speaking(&[endpoint]));
        project
            .puppet()
            .live_in(endpoint, &stub)
            .group("human-live/a", responds(), rows)
            .check_table("");
        assert_eq!(stub.requests().len(), passing);
    }
}

#[test]
fn instructions_and_parameters_are_carried_over() {
    let (schema, config) = (json!({"type": "object"}), "/generationConfig");
    let request = json!({
        "system": "Be brief", "temperature": 0.5, "stop_sequences": ["END"],
        "tools": [{"name": "save", "input_schema": schema}], "tool_choice": {"type": "tool", "name": "save"},
    });
    for (endpoint, due) in [
        (
            Api::Chat,
            json!({"/messages/0/content": "Be brief", "/temperature": 0.5, "/stop/0": "END", "/tool_choice/function/name": "save"}),
        ),
        (
            Api::Responses,
            json!({"/instructions": "Be brief", "/max_output_tokens": 99, "/tool_choice/name": "save"}),
        ),
        (
            Api::Gemini,
            json!({"/systemInstruction/parts/0/text": "Be brief", config: {"maxOutputTokens": 99, "temperature": 0.5, "stopSequences": ["END"]}, "/toolConfig/functionCallingConfig/allowedFunctionNames/0": "save"}),
        ),
    ] {
        let (project, stub) = (Project::bare(), provider::speaking(&[endpoint]));
        let rows = [row(
            "passed",
            "",
            json!({"approval": "auto-approve", "objective": Api::Anthropic.post(false, request.clone())}),
        )];
        project
            .puppet()
            .live_in(endpoint, &stub)
            .group("human-live/a", responds(), rows)
            .check_table("");
        let body = &stub.requests()[0].body;
        for (place, value) in due.as_object().unwrap() {
            assert_eq!(body.pointer(place), Some(value), "{body}");
        }
    }
}

#[test]
fn a_reply_that_was_filtered_or_cut_at_its_limit_stays_so() {
    let stub = Stub::new(|request| {
        let reason = if request.holds("filtered") { "\"SAFETY\"" } else { "\"MAX_TOKENS\"" };
        let response = request.answer(Says::Text(ANSWER));
        let body = response.split_once("\r\n\r\n").unwrap().1.replace("\"STOP\"", reason);
        if request.is_streamed() {
            format!("{}{body}", stub::STREAM_HEAD)
        } else {
            stub::http(200, "", body)
        }
    });
    let mut rows = Vec::new();
    for (api, is_streamed, way) in ways() {
        let case = |text| json!({"objective": send("POST", api.path(is_streamed), api.headers(), api.request(is_streamed, text).to_string())});
        rows.push(row(&format!("inconclusive.{way}"), "content filter withheld", case("filtered")));
        rows.push(row(&format!("passed.{way}"), "cut off at its token limit", case("long")));
    }
    Project::bare()
        .puppet()
        .live_in(Api::Gemini, &stub)
        .group("human-live/a", responds(), rows)
        .check_table("");
}

#[test]
fn a_reply_that_broke_off_is_not_passed_on_as_a_finished_one() {
    let stub = Stub::new(|request| {
        let response = request.answer(Says::Text(ANSWER));
        stub::http(
            200,
            "",
            response.split_once("\r\n\r\n").unwrap().1.replace("STOP", "MALFORMED_FUNCTION_CALL"),
        )
    });
    let case = |api: Api| json!({"objective": api.post(false, json!({}))});
    let rows = [
        row("error", "ends with `MALFORMED_FUNCTION_CALL`", case(Api::Chat)),
        row("passed", "ended with `MALFORMED_FUNCTION_CALL`", case(Api::Gemini)),
    ];
    Project::bare()
        .puppet()
        .live_in(Api::Gemini, &stub)
        .group("human-live/a", responds(), rows)
        .check_table("");
}
