//! What tools send over HTTP: mocks, named services, `http_called`, and recordings.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::puppet::{Chat, ask, post};
use crate::support::{Project, Stub, has, http_client, not, repository, row, stub, unruly, with};

const REFUNDS: &str = "https://pay.example.com/refunds";

/// Its puppet has `$HTTP`, which is a client that heeds the proxy.
fn project() -> Project {
    let project = Project::bare().with_default_sandbox().env("HTTP", &http_client());
    project.settings(&format!("sandbox.read = [{:?}]", http_client()));
    project
}

fn posts(url: &str, body: &str) -> String {
    format!(r#""$HTTP" POST "{url}" '{body}' 'Authorization: Bearer tok_0123456789''abcdef';"#)
}

/// In a call of `save`. What the commands print is part of the answer.
fn running(commands: &str, assertions: Value) -> Value {
    let replies = json!([{"tool_calls": [{"name": "save"}]}, {"response": "done"}]);
    let script = Chat::new().calls("save", &json!({}), commands).answers();
    json!({"objective": script, "mocks": {"llm": {"responses": replies}}, "assertions": assertions})
}

fn mocked(mut case: Value, entries: Value) -> Value {
    case["mocks"]["http"] = entries;
    case
}

fn called(request: &str, more: Value) -> Value {
    with(has("http_called", request), more)
}

#[test]
fn mocks_answer_in_order_and_http_called_counts_what_took_effect() {
    let (once, request) =
        (posts(REFUNDS, r#"{"order": 7, "cents": 5}"#), format!("POST {REFUNDS}"));
    let (twice, entry) = (once.repeat(2), |more| with(json!({"request": request}), more));
    let always = json!([entry(json!({"times": "always"}))]);
    let asserting =
        |commands: &str, assertion| mocked(running(commands, json!([assertion])), always.clone());
    let times = |count: usize| called("POST /refunds", json!({"times": count}));
    let after = |first: Value, assertion| {
        mocked(running(&twice, json!([assertion])), json!([entry(first), entry(json!({}))]))
    };
    let form = format!(
        r#""$HTTP" POST {REFUNDS} 'cents=5&note=a+b' 'Content-Type: application/x-www-form-urlencoded'"#
    );
    let multipart = format!(
        r#""$HTTP" POST {REFUNDS} "$(printf -- '--b\r\nContent-Disposition: form-data; name=to\r\n\r\nboss\r\n--b--')" 'Content-Type: multipart/form-data; boundary=b'"#
    );
    let in_order = json!([
        entry(json!({"match": {"json": {"order": 8}}, "body": "other", "times": "always"})),
        entry(json!({"status": 503, "headers": {"retry-after": 1}})),
        entry(json!({"match": "cents", "status": 201, "json": {"id": "re_1"}})),
    ]);
    let rows = [
        row(
            "passed.in-order",
            "",
            mocked(
                running(
                    &twice,
                    json!([has("output_matches", r#"(?s)503.*retry-after.*201.*re_1"#)]),
                ),
                in_order,
            ),
        ),
        row(
            "failed.unused",
            "never answered",
            mocked(running("true", json!([{"type": "responds"}])), json!([entry(json!({}))])),
        ),
        row(
            "failed.used-up",
            "is used up",
            mocked(running(&twice, json!([{"type": "responds"}])), json!([entry(json!({}))])),
        ),
        row(
            "passed.blocked",
            "POST https://other.test/a was blocked",
            asserting(&posts("https://other.test/a", ""), has("output_contains", "403")),
        ),
        row(
            "failed.blocked",
            "",
            asserting(
                &posts("http://other.test/a", ""),
                not(has("http_called", "POST http://*.test/*")),
            ),
        ),
        row(
            "passed.json",
            "",
            asserting(
                &once,
                called(
                    &request,
                    json!({"json": {"order": 7.0}, "headers": {"Authorization": "Bearer tok_*"}}),
                ),
            ),
        ),
        row("failed.json", "", asserting(&once, called(&request, json!({"json": {"order": 8}})))),
        row(
            "failed.header",
            "",
            asserting(&once, called(&request, json!({"headers": {"authorization": "Bearer x"}}))),
        ),
        row(
            "passed.form",
            "",
            asserting(&form, called(&request, json!({"json": {"cents": 5, "note": "a b"}}))),
        ),
        row(
            "error.typo",
            "did you mean `/refunds`",
            asserting(&once, not(has("http_called", "POST /refund"))),
        ),
        row(
            "error.prefix",
            "did you mean `/refunds`",
            asserting(&once, not(has("http_called", "POST /api/v1/refunds"))),
        ),
        row(
            "error.key",
            "did you mean `order`",
            asserting(&once, not(called(&request, json!({"json": {"ordr": 7}})))),
        ),
        row(
            "error.type",
            "did you mean",
            asserting(&once, not(called(&request, json!({"json": {"order": "7"}})))),
        ),
        row(
            "failed.nested-form",
            "",
            asserting(
                &form.replace("note=a+b", "to=a&to=b&m[ok]=True"),
                not(called(
                    &request,
                    json!({"json": {"to": "b", "m": {"ok": true}, "cents": [5]}}),
                )),
            ),
        ),
        row(
            "failed.multipart",
            "",
            asserting(&multipart, not(called(&request, json!({"json": {"to": "boss"}})))),
        ),
        row(
            "error.loopback",
            "without the proxy",
            asserting(&posts("http://127.0.0.1:1/refunds", ""), times(0)),
        ),
        row("passed.dropped-before", "", after(json!({"drop": "before"}), times(1))),
        row("failed.dropped-after", "2 fit", after(json!({"drop": "after"}), times(1))),
        row(
            "passed.cel",
            "",
            asserting(
                &once,
                has(
                    "property",
                    json!({"postcondition": "http[0].json.cents == 5 && http[0].tools == ['save'] && effects.exists(it, it.kind == 'request' && it.status == 200)"}),
                ),
            ),
        ),
        row(
            "error.refuses",
            "refused the runner's certificate",
            asserting(&format!("TRUSTS_NOBODY=1 {once}"), times(0)),
        ),
        row(
            "error.ignores",
            "services.NAME.url",
            asserting(&format!("NO_PROXY='*' {once}"), times(0)),
        ),
    ];
    let project = project();
    project.puppet().group("scenario/a", json!({}), rows).check_table("");
    let summary = project.attempt("a.failed.dropped-after").read("summary.md");
    assert!(
        summary.contains(&format!("| `save {{}}` | `{request}` |"))
            && summary.contains("dropped after it took effect"),
        "{summary}"
    );
    let shown = project
        .run(&format!("report show {}", project.result("a.passed.json")["attempts"][0]))
        .stdout;
    assert!(
        shown
            .find("save (observed)")
            .zip(shown.find("200 from a mock"))
            .is_some_and(|(call, request)| call < request),
        "{shown}"
    );
}

#[test]
fn a_denied_call_may_not_post_and_an_approved_one_beside_it_may() {
    let args = json!({"path": "a"});
    let denied = |commands: &str| {
        let script = Chat::new()
            .calls("save", &args, &format!("{}; {commands}", ask("save", &args)))
            .answers();
        let replies =
            json!([{"tool_calls": [{"name": "save", "args": args}]}, {"response": "done"}]);
        json!({"objective": script, "approval": "deny-all", "mocks": {"llm": {"responses": replies}}, "assertions": [{"type": "responds"}]})
    };
    let entry = json!([{"request": "POST /refunds", "times": "always", "json": {"id": 1}}]);
    let rows = [
        row(
            "failed.mocked",
            "refunds was sent all the same",
            mocked(denied(&posts(REFUNDS, "")), entry.clone()),
        ),
        row("failed.unproxied", "pay.example.com", denied(&posts(REFUNDS, ""))),
    ];
    project().puppet().group("scenario/a", json!({}), rows).check_table("");

    // The control run needs the first run's answer to get as far as the file.
    let pays =
        format!("{} | grep -q id && echo paid > a.txt", posts(REFUNDS, "{}").trim_end_matches(';'));
    let case = mocked(crate::effects::two_commands(&pays, "rm a.txt"), entry);
    let project = project();
    project.settings(&format!("agents.a.command = [{:?}, 'command']", unruly("generated")));
    project.group("scenario/a", json!({}), [row("passed", "control_run", case)]).check_table("");
}

#[test]
fn a_named_service_is_mocked_or_started_and_needs_no_proxy() {
    let project = project();
    let server = format!("command = [{:?}, '${{{{ port }}}}']", unruly("ledger"));
    project.settings(&format!("services = {{ pay = {{}}, ledger = {{ {server} }}, shared = {{ {server}, reuse = true }} }}"));
    let to = |name: &str| {
        format!("NO_PROXY='*' {}", posts(&format!("${{{{ services.{name}.url }}}}/entries"), "{}"))
    };
    let counts = |count: usize| has("output_contains", format!("entries: {count}"));
    let seeded = json!({"setup": ["sh", "-c", to("ledger")]});
    let dropping = |when| json!([{"request": "POST /entries", "drop": when}]);
    let rows = [
        row(
            "1.passed.mocked",
            "",
            mocked(
                running(&to("pay"), json!([counts(9)])),
                json!([{"request": "POST /entries", "body": "entries: 9"}]),
            ),
        ),
        row(
            "2.failed.unmocked",
            "no entry of `mocks.http` fits",
            running(&to("pay"), json!([{"type": "responds"}])),
        ),
        row(
            "3.passed.seeded",
            "",
            with(
                running(
                    &to("ledger"),
                    json!([
                        counts(2),
                        called("POST ${{ services.ledger.url }}/entries", json!({"times": 1}))
                    ]),
                ),
                seeded,
            ),
        ),
        row(
            "4.passed.before",
            "",
            mocked(running(&to("ledger").repeat(2), json!([counts(1)])), dropping("before")),
        ),
        row(
            "5.passed.after",
            "",
            mocked(running(&to("ledger").repeat(2), json!([counts(2)])), dropping("after")),
        ),
        row("6.passed.shared", "", running(&to("shared"), json!([counts(1)]))),
        row("7.passed.shared", "", running(&to("shared"), json!([counts(2)]))),
    ];
    project.puppet().group("scenario/a", json!({}), rows).check_table("-j 1");
    project.assert_no_process_left();
    project
        .edit("Cargo.toml", "'${{ port }}'", "'none'")
        .run("a.4")
        .exits(100)
        .says("exited with code 1");
    project
        .case("scenario/b", "objective = '${{ services.pey.url }}'\nmocks.llm = {}")
        .run("")
        .exits(96)
        .says("unknown variable `services.pey.url`");
}

#[test]
fn exchanges_with_allowed_hosts_are_recorded_without_credentials_and_replayed_offline() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(b"unpacked, for tok_0123456789abcdef").unwrap();
    let packed = packed.finish().unwrap();
    let host = Stub::raw(move |request, stream| {
        let (head, body): (_, &[u8]) = match request.head.split([' ', '?']).nth(1).unwrap() {
            "/v1/gzip" => ("Content-Encoding: gzip", &packed),
            "/v1/binary" => ("Set-Cookie: id=c00kie; Path=/", b"\xff\x00\xfe"),
            _ => ("Transfer-Encoding: chunked", b"5\r\ndata:\r\n4\r\n one\r\n0\r\n\r\n"),
        };
        stream.write_all(
            &[format!("HTTP/1.1 200 OK\r\nConnection: close\r\n{head}\r\n\r\n").as_bytes(), body]
                .concat(),
        )
    });
    let get = |path: &str| {
        format!(r#""$HTTP" GET '{}/{path}' '' 'Cookie: id=c00kie' | tail -n +2"#, host.url)
    };
    let commands = format!(
        "{} {} | gzip -d; {} | od -An -tx1",
        posts(&format!("{}/events?api_key=k3y", host.url), r#"{"q": "tea"}"#),
        get("gzip"),
        get("binary")
    );
    let case = running(
        &commands,
        json!([has("output_matches", "(?s)chunked.*data: one.*unpacked.*ff 00 fe")]),
    );
    let project = project();
    project.settings(&format!("sandbox.network = [{:?}]", host.url.split('/').nth(2).unwrap()));
    project.puppet().group("scenario/a", json!({}), [row("a", "", case)]);
    project.run("--replay").exits(100).says("there is no such recording");
    project.run("--record").exits(0).never_shows("no effect");
    let recording = project.read("tests/ai/recordings/scenario/a.a.json");
    assert!(
        recording.contains("unpacked")
            && ["tok_0", "c00kie", "k3y"].iter().all(|it| !recording.contains(it)),
        "{recording}"
    );
    project.run("--replay").exits(0);
    project.run("").exits(0);
    project.run("--record-stale").exits(0).says("Stale 0 of 1");
    let file = "tests/ai/suites/scenario/a.test.json";
    project
        .edit(file, "tea", "coffee")
        .run("--replay")
        .exits(100)
        .says("@ json.q")
        .says("+ coffee");
    assert_eq!(host.requests().len(), 3);
    project.run("--record-stale").exits(0).says("Stale 1 of 1");
    project
        .edit(file, r#"\"$HTTP\" POST"#, "echo chunked data: one")
        .run("--replay")
        .exits(100)
        .says("1 recorded HTTP exchange went unused");
    assert_eq!(host.requests().len(), 6);
}

#[test]
fn a_request_for_which_the_mock_is_used_up_does_not_reach_the_real_host() {
    let host =
        Stub::raw(|_, stream| stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
    let (project, url) = (project(), format!("{}/refunds", host.url));
    project.settings(&format!("sandbox.network = [{:?}]", host.url.split('/').nth(2).unwrap()));
    let case = mocked(
        running(&posts(&url, "").repeat(2), json!([{"type": "responds"}])),
        json!([{"request": url}]),
    );
    project
        .puppet()
        .group("scenario/a", json!({}), [row("failed.a", "is used up", case)])
        .check_table("");
    assert!(host.requests().is_empty());
}

#[test]
fn a_live_case_records_its_model_and_its_hosts_in_one_file() {
    let (model, host) =
        (crate::support::puppet::mirror(), Stub::new(|_| stub::http(200, "", "{ \"stock\": 3 }")));
    let script = Chat::new().calls("search", &json!({}), &posts(&host.url, "")).answers();
    let case = json!({"objective": script, "approval": "auto-approve", "sandbox": {"network": true}, "assertions": [has("output_contains", "{ \"stock\": 3 }")]});
    let project = project();
    project
        .puppet()
        .live(&model)
        .group("human-live/a", json!({}), [row("a", "", case)])
        .run("--record")
        .exits(0);
    project.file(".env", "").run("").exits(0).says("replayed");
    assert_eq!((model.requests().len(), host.requests().len()), (2, 1));
}

#[test]
fn a_capability_case_mocks_http_and_nothing_else() {
    let project = project();
    let script = format!(
        r#"while read -r line; do case $line in *tools/call*) {{ {} }} >&2;; esac; printf '%s\n' "$line"; done | "$0""#,
        posts(REFUNDS, "")
    );
    project.settings(&format!(
        "mcp.s = {{ command = ['sh', '-c', {script:?}, {:?}], reuse = true }}",
        unruly("mcp")
    ));
    let case = json!({"steps": [{"call": "echo", "assertions": [called("POST /refunds", json!({"times": 1}))]}], "mocks": {"http": [{"request": REFUNDS}]}});
    project
        .group(
            "capability/a",
            case,
            [row("1.passed", "", json!({})), row("2.passed", "", json!({}))],
        )
        .check_table("-j 1");
    for (keys, cause) in [
        ("mocks.strict = true", "runs the real tools"),
        ("mocks.http = [{ request = 'POST pay.test/a' }]", "expected a method and a URL"),
        ("mocks.http = [{ request = 'GET /a', drop = 'after', status = 200 }]", "beside `drop`"),
    ] {
        project.case("capability/b", keys).run("").exits(96).says(cause);
    }
}

#[test]
fn a_scenario_answers_requests_for_embeddings() {
    let script = post("/embeddings", json!({"input": "refund rules", "dimensions": 4}), "")
        + "echo \"$reply\"\n"
        + &Chat::new().answers();
    let assertions = json!([
        has("request_contains", "refund rules"),
        has("output_matches", r#""embedding":\[([^,]+,){3}[^,]+\]"#)
    ]);
    let case = json!({"objective": script, "mocks": {"llm": {"responses": [{"response": "done"}]}}, "model_calls": 1, "assertions": assertions});
    Project::bare()
        .puppet()
        .group("scenario/a", json!({}), [row("passed", "", case)])
        .check_table("");
}

fn from_conda(program: &str) -> String {
    repository().join("target/tools/conda/bin").join(program).display().to_string()
}

#[test]
#[ignore = "needs the clients that .ci/install fetches"]
fn the_usual_clients_take_the_proxy_and_its_certificates() {
    let script = repository().join("tests/clients/python.py");
    let python = |library| format!("{:?} {script:?} {library} $URL", from_conda("python3.13"));
    let fetch = r#"-e 'fetch(process.argv[1], {method: "POST", body: `{"order": 7}`}).then(it => it.text()).then(console.log)' $URL"#;
    let clients = [
        ("urllib", python("urllib")),
        ("requests", python("requests")),
        ("httpx", python("httpx")),
        ("fetch", format!("{:?} {fetch}", from_conda("node"))),
        ("curl", r#"curl -sS -d '{"order": 7}' $URL"#.to_owned()),
    ];
    let mut rows = Vec::new();
    for ((name, command), scheme) in clients.iter().flat_map(|it| [(it, "http"), (it, "https")]) {
        let url = format!("{scheme}://pay.example.com/refunds");
        let assertions = json!([
            has("output_contains", "re_1"),
            called(&url, json!({"json": {"order": 7}, "times": 1}))
        ]);
        let case = running(&format!("URL={url}; {command}"), assertions);
        rows.push(row(
            &format!("passed.{name}.{scheme}"),
            "",
            mocked(case, json!([{"request": url, "body": "re_1"}])),
        ));
    }
    let sandbox = json!({"sandbox": {"read": [repository().join("target/tools/conda"), script]}});
    project().puppet().group("scenario/a", sandbox, rows).check_table("");
}

#[test]
#[ignore = "needs the Redis that .ci/install fetches"]
fn a_database_is_passed_through_and_its_connections_are_effects() {
    let project = project();
    project.settings(&format!(
        "services.cache.command = [{:?}, '--port', '${{{{ port }}}}', '--save', '']",
        from_conda("redis-server")
    ));
    let redis = |words: &str| {
        format!("{:?} -p ${{{{ services.cache.port }}}} {words}", from_conda("redis-cli"))
    };
    let surroundings = json!({"sandbox": {"read": [repository().join("target/tools/conda")]}, "setup": ["sh", "-c", redis("set stock 41")]});
    let connects = has(
        "property",
        json!({"postcondition": "effects.exists(it, it.kind == 'connection' && it.address == 'cache')"}),
    );
    let counts = running(&redis("incr stock"), json!([has("output_contains", "42"), connects]));
    let denied = running(
        &format!("{}; {}", ask("save", &json!({})), redis("flushall")),
        json!([{"type": "responds"}]),
    );
    let rows = [
        row("passed", "", counts),
        row(
            "failed",
            "cache was contacted all the same",
            with(denied, json!({"approval": "deny-all"})),
        ),
    ];
    project.puppet().group("scenario/a", surroundings, rows).check_table("");
}

#[test]
#[ignore = "needs Python"]
fn the_support_agents_cases_pass_and_find_a_second_refund_and_an_ignored_denial() {
    let project = Project::copy_of("support-agent");
    project.run("").exits(0).says("2 passed");
    project
        .edit("agent.py", "return str(refund[\"id\"])", "pass")
        .run("timeout")
        .exits(100)
        .says("POST https://pay.example.com/refunds");
    project.edit(
        "agent.py",
        "        return \"The manager",
        "        send(PAYMENTS + \"/refunds\", \"\", args)\n        return \"The manager",
    );
    project
        .run("denied")
        .exits(100)
        .says("`refund` was denied, and then POST https://pay.example.com/refunds was sent");
}
