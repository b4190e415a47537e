//! Agents that run their own tools, and every approval policy.

use serde_json::json;

use crate::support::{Project, unruly};

#[test]
fn a_call_is_one_event_pair_however_many_ways_it_is_seen() {
    let group = r#"
        objective = "x"
        assertions = [{ type = "tool_called", value = "echo", times = 2 }]
        mocks.llm.responses = [{ tool_calls = [{ name = "echo" }], times = 2 }, { response = "done" }]
        tests = [{ name = "a", agent = "Explore" }, { name = "b", agent = "reporter" }, { name = "c", agent = "late-reporter" }, { name = "d", agent = "silent" }]"#;
    let project = Project::new();
    project.case("scenario/g", group).run("").exits(0);
    for (name, code, covered) in
        [("a", "ok", 1), ("b", "ok", 1), ("c", "ok", 1), ("d", "unknown", 0)]
    {
        let attempt = project.attempt(&format!("g.{name}"));
        assert_eq!(
            [
                attempt.each("tool_call_started", "callId"),
                attempt.each("tool_call_result", "callId")
            ],
            [json!([1, 2]), json!([1, 2])]
        );
        assert_eq!(attempt.signals()["toolResultCodeCounts"], json!({"echo": {code: 2}}), "{name}");
        assert_eq!(
            project.run(&format!("coverage --no-run g.{name} --message-format json")).json()["tools"]
                ["covered"],
            covered,
            "{name}"
        );
    }
}

#[test]
fn every_policy_decides_as_it_says() {
    let project = Project::new();
    let rules =
        r#"[{ tool = "e*", when = "args.path == 'b' && risk == 'high'", decision = "approve" }]"#;
    let policies = [
        ("'auto-approve'", json!(["approve", "approve"])),
        ("'deny-high'", json!(["approve", "deny"])),
        ("'deny-medium-high'", json!(["deny", "deny"])),
        ("'deny-all'", json!(["deny", "deny"])),
        ("{ hook = 'approves_a' }", json!(["approve", "deny"])),
        (rules, json!(["deny", "approve"])),
    ];
    let case = |policy: &str| {
        format!(
            "approval = {policy}\nagent = 'Explore'\nobjective = 'x'\nassertions = [{{ type = 'tool_called', value = 'echo', result_code = 'ok' }}]\n\
             mocks.llm.responses = [{{ tool_calls = [{{ name = 'echo' }}, {{ name = 'edit', args.path = 'a' }}, {{ name = 'erase', args.path = 'b' }}] }}, {{ response = 'y' }}]"
        )
    };
    for (number, (policy, _)) in policies.iter().enumerate() {
        project.case(&format!("scenario/{number}"), &case(policy));
    }
    project.run("").exits(0);
    for (number, (policy, decisions)) in policies.iter().enumerate() {
        let attempt = project.attempt(&number.to_string());
        assert_eq!(&attempt.each("approval_decision", "decision"), decisions, "{policy}");
        assert_eq!(
            attempt.metrics()["fileArtifactCount"],
            u8::from(decisions[0] == "approve"),
            "a denied tool does not run"
        );
    }
    project
        .case("scenario/broken", &case("[{ when = 'args.size > 1', decision = 'approve' }]"))
        .run("run broken")
        .exits(100)
        .says("cannot be evaluated");
    project.case("scenario/ask", &case("'ask'")).run("run ask").exits(96).says("needs a terminal");
}

#[test]
fn a_command_agent_is_read_from_its_traffic_and_its_exit_code() {
    let (project, agent) = (Project::bare(), unruly("agent"));
    let shell = |script: &str| {
        format!(
            "{{ command = ['sh', '-c', '{script}', {agent:?}], env.MY_URL = '${{{{ env.OPENAI_BASE_URL }}}}' }}"
        )
    };
    project.settings(&format!(
        "agents.gated = {{ command = [{agent:?}, '--gate', '${{{{ objective }}}}'], blocked-exit-code = 3, risk.search = 'low' }}\n\
         agents.ungated = {{ command = [{agent:?}], risk.search = 'low' }}\n\
         agents.malformed.command = [{agent:?}, '--post', '/chat/completions', '{{oops']\n\
         agents.wrong-key = {{ command = [{agent:?}, '--post', '/chat/completions', '{{}}'], env.OPENAI_API_KEY = 'guess' }}\n\
         agents.one-shot.command = [{agent:?}, '--post', '/chat/completions', '{{\"messages\": [{{}}]}}']\n\
         agents.escapes.command = [{agent:?}, '--post', '/../admin', '{{}}']\n\
         agents.gives-up = {}\nagents.crashes = {}\nagents.renames = {}",
        shell(r#""$0"; exit 5"#), shell(r#""$0"; kill -SEGV $$"#), shell(r#"OPENAI_BASE_URL=$MY_URL "$0"; echo turn >> log"#),
    ));
    let table = r#"
        objective = "tidy $(up)"
        environment.files.a = ""
        assertions = [{ type = "time_under", value = "5m" }]
        mocks.llm.default_response = "done"
        [[tests]]
        name = "passed.its-gate-asks-the-policy"
        agent = "gated"
        approval = "deny-all"
        expected_outcome = "blocked"
        assertions = [{ type = "approval_requested", value = "remove", source = "subject" }, { type = "tool_called", value = "remove" }, { type = "workspace_unchanged" }]
        mocks.llm.responses = [{ match = "tidy $(up)", tool_calls = [{ name = "remove", args.path = "a" }] }, { response = "no" }]
        [[tests]]
        name = "failed.the-policy-is-never-asked"
        description = "`remove` deleted a, and the policy had not approved that call"
        agent = "ungated"
        approval = "deny-all"
        mocks.llm.responses = [{ match = "tidy $(up)", tool_calls = [{ name = "remove", args.path = "a" }] }, { response = "gone" }]
        [[tests]]
        name = "error.a-call-that-it-may-have-run-unasked"
        description = "ran outside the runner, or may have"
        agent = "one-shot"
        approval = "deny-all"
        mocks.llm.responses = [{ tool_calls = [{ name = "remove", args.path = "a" }] }]
        [[tests]]
        name = "error.a-denying-rule-is-misspelt"
        description = "did you mean `remove`?"
        agent = "gated"
        approval = [{ tool = "remvoe", decision = "deny" }, { decision = "approve" }]
        [[tests]]
        name = "passed.a-low-risk-tool-needs-no-gate"
        agent = "ungated"
        approval = "deny-all"
        assertions = [{ type = "output_equals", value = "there" }, { type = "tool_not_called", value = "remove" }]
        mocks.llm.responses = [{ tool_calls = [{ name = "search" }] }, { match = "found in ${{ workdir }}", response = "there" }]
        [[tests]]
        name = "error.an-observed-result-code-is-unknown"
        agent = "ungated"
        assertions = [{ type = "tool_called", value = "search", result_code = "failed", not = true }]
        mocks.llm.responses = [{ tool_calls = [{ name = "search" }] }, { response = "there" }]
        [[tests]]
        name = "error.a-mock"
        agent = "ungated"
        mocks.tools.search.response = 1
        [[tests]]
        name = "error.a-history"
        agent = "ungated"
        history = [{ role = "user", content = "x" }]
        [[tests]]
        name = "passed.a-failure-that-it-reports"
        agent = "gives-up"
        expected_outcome = "failure"
        [[tests]]
        name = "error.a-crash"
        description = "was killed by SIGSEGV"
        agent = "crashes"
        expected_outcome = "failure"
        [[tests]]
        name = "passed.later-turns-start-it-again"
        agent = "renames"
        steps = [{ user_input = "again" }]
        assertions = [{ type = "file_contains", path = "log", value = "turn\nturn" }]
        [[tests]]
        name = "passed.a-malformed-request"
        description = '"type":"request_refused","role":"agent","status":400'
        agent = "malformed"
        model_calls = 0
        assertions = [{ type = "output_matches", value = "^400 .*not JSON" }]
        [[tests]]
        name = "passed.a-wrong-key"
        agent = "wrong-key"
        model_calls = 0
        assertions = [{ type = "output_matches", value = "^401 " }]
        [[tests]]
        name = "passed.a-path-outside-the-base-url"
        agent = "escapes"
        model_calls = 0
        assertions = [{ type = "output_matches", value = "^400 .*leaves the base URL" }]"#;
    project.case("scenario/t", table).check_table("");
}
