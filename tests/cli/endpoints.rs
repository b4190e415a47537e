//! What real endpoints do, and what comes of it. The unit tests of `model::wire` have the shapes of replies.

use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::live::CASE;
use crate::support::stub::{self, STREAM_HEAD, delta, error, http, text, wire};
use crate::support::{Project, Run, Stub, passing};

fn run_on(stub: &Stub, case: &str) -> (Project, Run) {
    let project = Project::new();
    let run = project.live(stub).case("human-live/a", case).run("");
    (project, run)
}

#[test]
fn real_replies_of_llama_server_and_ollama_drive_the_agent() {
    for (call, answer, tool) in [
        ("llama-server-b9222/tool_call", "llama-server-b9222/text", "read_file"),
        ("llama-server-b9222/tool_call_stream", "llama-server-b9222/text_stream", "read_file"),
        (
            "llama-server-b9222/tool_call",
            "llama-server-b9222/reasoning_induced_inline",
            "read_file",
        ),
        (
            "llama-server-b9222/tool_call",
            "llama-server-b9222/reasoning_induced_stream",
            "read_file",
        ),
        ("ollama-0.24.0/tool_call_stream", "ollama-0.24.0/text", "write_file"),
    ] {
        let case = format!(
            "agent = 'builtin'\nobjective = 'go'\nmocks.tools.{tool}.response = 'x'\nassertions = [{{ type = 'responds' }}, \
             {{ type = 'tool_called', value = '{tool}', times = 1, result_code = 'ok' }}, {{ type = 'output_contains', value = 'think>', not = true }}]"
        );
        let (project, run) = run_on(&Stub::in_order(vec![wire(call), wire(answer)]), &case);
        run.exits(0);
        assert!(
            project.attempt("a").each("model_response", "usage")[0]["inputTokens"]
                .as_u64()
                .unwrap()
                > 200,
            "{call}"
        );
    }
}

#[test]
fn cut_off_arguments_and_calls_left_as_text_are_not_run() {
    let stub = Stub::in_order(vec![
        wire("llama-server-b9222/tool_call_truncated"),
        text("<tool_call>{\"name\": \"read_file\"}</tool_call>"),
    ]);
    let case = "agent = 'builtin'\nobjective = 'go'\nmocks.tools.read_file.response = 'x'\nassertions = [{ type = 'tool_called', value = 'read_file', result_code = 'ok' }]";
    let (project, run) = run_on(&stub, case);
    run.exits(100).says("tool call parser");
    assert!(project.attempt("a").read("events.jsonl").contains("cut off at its token limit"));
    assert_eq!(
        project.attempt("a").each("tool_call_result", "resultCode"),
        json!(["invalid_input"])
    );
    assert!(
        stub.requests()[1].last_message()["content"]
            .as_str()
            .unwrap()
            .contains("not a complete JSON object")
    );
}

#[test]
fn a_providers_failure_is_inconclusive_whatever_was_expected_and_even_if_swallowed() {
    let html = "Content-Type: text/html\r\n";
    for (reply, message, requests) in [
        (wire("llama-server-b9222/loading_503"), "503: Loading model (tried 4 times)", 4),
        (wire("llama-server-b9222/malformed_json"), "500: [json.exception.parse_error", 4),
        (wire("llama-server-b9222/context_overflow"), "exceeds the available context size", 1),
        (wire("ollama-0.24.0/unknown_model"), "check AI_LIVE_MODEL_NAME", 1),
        (
            http(200, html, "<h1>Welcome</h1>"),
            "<h1>Welcome</h1>; that is no model reply: check AI_LIVE_BASE_URL",
            1,
        ),
        (http(403, "", json!([{"error": {"message": "region"}}])), "403: region", 1),
        (http(200, "", json!({"error": {"code": 403, "message": "moderated"}})), "moderated", 1),
        (
            http(
                200,
                "",
                json!({"choices": [{"message": {"content": null}, "finish_reason": "content_filter"}]}),
            ),
            "content filter withheld",
            1,
        ),
        (http(429, "Retry-After: 86400\r\n", "slow"), "would outlast the attempt's timeout", 1),
        (
            format!("{STREAM_HEAD}{}", delta("half")),
            "the stream ended before the model's turn did",
            1,
        ),
        (
            format!(
                "{STREAM_HEAD}{}data: {}\n\n",
                delta("half"),
                json!({"error": {"message": "died"}})
            ),
            "in mid-reply: died",
            1,
        ),
    ] {
        let stub = Stub::in_order(vec![reply]);
        let (project, run) =
            run_on(&stub, &(CASE.replace("builtin", "swallows") + "expected_outcome = 'failure'"));
        run.exits(106).says("INCONCLUSIVE").says(message);
        assert_eq!(
            (&project.attempt("a").metrics()["caseErrorCode"], stub.requests().len()),
            (&json!("provider_error"), requests),
            "{message}"
        );
    }
}

#[test]
fn a_call_that_the_endpoint_could_not_parse_is_the_models_failure() {
    let stub = Stub::in_order(vec![error(400, "tool_use_failed", "Failed to call a function")]);
    assert_eq!(run_on(&stub, CASE).0.result("a")["caseStatus"], "failed");
}

#[test]
fn a_bad_key_a_spent_quota_or_a_dead_endpoint_stops_the_live_suite_with_one_message() {
    for (reply, message) in [
        (wire("llama-server-b9222/bad_key"), "check AI_LIVE_API_KEY"),
        (error(429, "insufficient_quota", "pay"), "its quota is spent"),
    ] {
        let (project, stub) = (Project::new(), Stub::in_order(vec![reply]));
        project
            .live(&stub)
            .case("human-live/a", CASE)
            .case("human-live/b", CASE)
            .case("capability/c", &passing());
        let run = project.run("-j 1 --retries 2").exits(106).says("1 passed, 2 inconclusive");
        assert_eq!((run.stderr.matches(message).count(), stub.requests().len()), (1, 1));
    }
    // Bound and not listening, so that the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let project = Project::new()
        .env("AI_LIVE_BASE_URL", &format!("http://{}/v1", closed.local_addr().unwrap()));
    let run = project
        .live(&Stub::in_order(Vec::new()))
        .case("human-live/a", CASE)
        .case("human-live/b", CASE)
        .run("")
        .exits(106);
    assert_eq!(
        run.says("cannot reach http://127.0.0.1")
            .stderr
            .matches("start the server, or correct AI_LIVE_BASE_URL")
            .count(),
        1
    );
}

#[test]
fn a_rate_limit_holds_back_every_attempt_and_is_not_counted_as_their_time() {
    static ARRIVALS: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
    let stub = Stub::new(|request| {
        ARRIVALS.lock().unwrap().push(Instant::now());
        if request.number == 0 {
            http(429, "retry-after-ms: 3000\r\n", "slow down")
        } else {
            text("hi")
        }
    });
    let project = Project::new();
    let until_held = "until grep -qs model_wait \"$0\"/tests/report/human-live/a/*/events.jsonl; do sleep 0.01; done";
    project.live(&stub).case("human-live/a", CASE).case(
        "human-live/late",
        &format!("{CASE}setup = ['sh', '-c', '{until_held}', '${{{{ package }}}}']"),
    );
    project.run("").exits(0).says("WAIT").says("answered 429: slow down");
    let arrivals = ARRIVALS.lock().unwrap();
    assert!(arrivals.len() == 3 && arrivals[1] - arrivals[0] >= Duration::from_secs(3));
    let (attempt, number) = (project.attempt("a"), |value: &Value| value.as_u64().unwrap());
    let (waited, whole) =
        (number(&attempt.metrics()["waitedMs"]), number(&attempt.metrics()["durationMs"]));
    let busy = number(&attempt.each("step_acted", "busyUs")[0]) / 1000;
    assert!(waited > 0 && busy + waited <= whole, "{busy} + {waited} of {whole}");
}

#[test]
fn an_endpoint_that_stalls_drips_or_never_ends_is_given_up_on() {
    let keep_writing = |head: &'static str, piece: String, pause: u64| {
        Stub::raw(move |_, stream| {
            stream.write_all(head.as_bytes())?;
            for _ in 0..6000 {
                stream.write_all(piece.as_bytes())?;
                std::thread::sleep(Duration::from_millis(pause));
            }
            Ok(())
        })
    };
    for (stub, timeout, message) in [
        (keep_writing("", String::new(), 10), "2s", "had not ended its reply"),
        (
            keep_writing("HTTP/1.1 200 OK\r\n\r\n", " ".to_owned(), 10),
            "2s",
            "had not ended its reply",
        ),
        (
            keep_writing(STREAM_HEAD, ": keep-alive\n\n".to_owned(), 10),
            "2s",
            "had not ended its reply",
        ),
        (
            keep_writing("HTTP/1.1 200 OK\r\n\r\n", " ".repeat(1 << 20), 0),
            "2m",
            "larger than the limit of 64 MiB",
        ),
        (
            keep_writing(STREAM_HEAD, format!(": {}\n\n", "x".repeat(1 << 20)), 0),
            "2m",
            "larger than the limit of 64 MiB",
        ),
    ] {
        let (project, run) = run_on(&stub, &format!("{CASE}timeout = '{timeout}'"));
        run.exits(106).says(message);
        project.attempt("a").assert_whole();
        project.assert_no_process_left();
    }
}

#[test]
fn a_connection_that_is_reset_is_tried_again_but_not_in_mid_stream() {
    let before_any_reply = Stub::in_order(vec![String::new(), text("hi")]);
    run_on(&before_any_reply, CASE).1.exits(0);
    let head =
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
    let in_mid_stream = Stub::raw(move |_, stream| {
        write!(stream, "{head}ffffffff\r\n{}", stub::delta("half"))?;
        // A reset discards what the gateway has not read. This is more than sockets hold, so it has read the start.
        for _ in 0..256 {
            write!(stream, ": {}\n\n", "x".repeat(64 << 10))?;
        }
        tokio::net::TcpSocket::from_std_stream(stream.try_clone()?).set_zero_linger()
    });
    let (project, run) = run_on(&in_mid_stream, CASE);
    run.exits(106).says("the stream ended before").says("reset");
    project.attempt("a").assert_whole();
    assert_eq!(in_mid_stream.requests().len(), 1);
    project.assert_no_process_left();
}

#[test]
fn the_deepest_json_that_a_model_can_send_is_stored_and_replayed() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({ "a": inner }));
    let stub = Stub::new(move |request| match request.number {
        0 => stub::tool_call("deep", &nested(127)),
        _ => stub::message(json!({"role": "assistant", "content": "hi", "extra": nested(123)})),
    });
    let project = Project::new();
    project.live(&stub).case("human-live/a", &format!("{CASE}mocks.tools.deep.response = 1"));
    for args in ["--record", "--replay", "report rebuild", "report show a"] {
        project.run(args).exits(0);
    }
}
