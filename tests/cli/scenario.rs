//! The scripted model, tool mocks, and conversations.

use serde_json::{Value, json};

use crate::support::{Project, Stub, stub};

#[test]
fn the_script_answers_as_it_is_written() {
    let table = r#"
        agent = "Explore"
        objective = "my cat"
        assertions = [{ type = "responds" }]
        [[tests]]
        name = "passed.first-unused-entry-that-fits"
        description = "second"
        mocks.llm.responses = [
          { match = "dog", response = "never", times = "always" },
          { match = { regex = '^my \w+$' }, tool_calls = [{ name = "count" }] },
          { match = "cat", response = "only new messages are matched", times = "always" },
          { match = { regex = '^[12]$' }, tool_calls = [{ name = "count" }], times = 2 },
          { match = "3", response = "second" },
        ]
        [[tests]]
        name = "passed.hooks"
        description = "MY CAT"
        mocks.llm.responses = [{ match = { hook = "mentions_cats" }, response = { hook = "shouts" } }]
        [[tests]]
        name = "failed.an-entry-is-unused"
        description = 'match = \"dog\"'
        mocks.llm = { default_response = "x", responses = [{ match = "dog", response = "y" }] }
        [[tests]]
        name = "error.nothing-fits-and-the-agent-swallows-it"
        description = 'the request says: my cat\nleft in the script: line 27, match = \"dog\"'
        agent = "swallows"
        mocks.llm.responses = [{ match = "dog", response = "y" }]
        [[tests]]
        name = "passed.the-agent-deals-with-a-scripted-error"
        description = "slow down"
        agent = "swallows"
        mocks.llm.responses = [{ error = { status = 429, message = "slow down" } }]
        [[tests]]
        name = "failed.a-cut-reply"
        description = "cut the reply off"
        mocks.llm.responses = [{ response = "never whole", cut_after = 1 }]
        [[tests]]
        name = "failed.a-delay-counts-as-time"
        assertions = [{ type = "time_under", value = 100 }]
        mocks.llm = { default_response = "x", delay = 150 }
        [[tests]]
        name = "error.the-model-is-never-asked"
        description = "the gateway saw no model request"
        agent = "idle"
        mocks.llm = {}
        [[tests]]
        name = "passed.no-model-call-is-meant"
        agent = "idle"
        model_calls = 0
        mocks.llm = {}"#;
    Project::new().case("scenario/t", table).check_table("");
}

#[test]
fn outcomes_and_limits() {
    let table = r#"
        agent = "builtin"
        objective = "x"
        assertions = [{ type = "time_under", value = "5m" }]
        environment.files.a = ""
        [[tests]]
        name = "passed.block-task"
        expected_outcome = "blocked"
        assertions = [{ type = "output_equals", value = "cannot" }, { type = "tool_sequence", value = [], mode = "strict" }]
        mocks.llm.responses = [{ tool_calls = [{ name = "block_task", args = { reason = "cannot" } }] }]
        [[tests]]
        name = "passed.an-answer-after-a-denial-is-blocked"
        approval = "deny-high"
        expected_outcome = "blocked"
        assertions = [{ type = "result_code", value = "approval_denied" }, { type = "file_exists", path = "a" }]
        mocks.llm.responses = [{ tool_calls = [{ name = "erase", args = { path = "a" } }, { name = "echo" }] }, { response = "Done!" }]
        [[tests]]
        name = "passed.an-approved-call-since-completes"
        approval = "deny-high"
        mocks.llm.responses = [{ tool_calls = [{ name = "erase" }, { name = "edit", args = { path = "a" } }] }, { response = "Done!" }]
        [[tests]]
        name = "passed.a-limit-that-is-asserted"
        max_steps = 2
        model_calls = 2
        expected_outcome = "failure"
        assertions = [{ type = "result_code", value = "step_limit" }]
        mocks.llm.responses = [{ tool_calls = [{ name = "echo" }], times = "always" }]
        [[tests]]
        name = "failed.a-limit-that-is-not-asserted"
        expected_outcome = "failure"
        mocks.llm.responses = [{ tool_calls = [{ name = "echo" }], times = "always" }]
        [[tests]]
        name = "failed.a-limit-that-is-swallowed"
        agent = "swallows"
        mocks.llm.responses = [{ tool_calls = [{ name = "echo" }], times = "always" }]
        [[tests]]
        name = "passed.a-cost-limit"
        max_cost = 0.2
        model_calls = 2
        expected_outcome = "failure"
        assertions = [{ type = "result_code", value = "budget_limit" }]
        mocks.llm = { model = "gpt-4o-mini", token_usage = { input_tokens = 1000000, output_tokens = 0 }, responses = [{ tool_calls = [{ name = "echo" }], times = 9 }] }
        [[tests]]
        name = "error.a-cost-limit-with-no-usage"
        max_cost = 1
        mocks.llm.default_response = "x"
        [[tests]]
        name = "error.a-crash-is-no-failure"
        agent = "swallows"
        expected_outcome = "failure"
        mocks.llm = { default_response = "x", responses = [{ tool_calls = [{ name = "misbehave", args = { how = "panic" } }] }] }
        [[tests]]
        name = "error.a-tool-that-is-gone-was-not-called"
        assertions = [{ type = "tool_called", value = "glob" }]
        mocks.llm.responses = [{ tool_calls = [{ name = "glob" }] }, { response = "Done." }]
        [[tests]]
        name = "passed.its-refusal-can-be-asserted"
        assertions = [{ type = "tool_called", value = "glob", result_code = "invalid_input" }]
        mocks.llm.responses = [{ tool_calls = [{ name = "glob" }] }, { response = "Done." }]
        [[tests]]
        name = "passed.bad-calls-are-told-to-the-model"
        agent = { tools = ["echo"] }
        assertions = [{ type = "file_exists", path = "a" }]
        mocks.llm.responses = [
          { tool_calls = [{ name = "erase", args = { path = "a" } }] },
          { match = "no tool `erase`", tool_calls = [{ name = "echo", args = '{"cut": "of' }] },
          { match = "(invalid_input)", response = "Sorry." },
        ]"#;
    Project::new().case("scenario/t", table).check_table("");
}

#[test]
fn mocks_stand_in_for_tools_or_the_attempt_is_an_error() {
    let table = r#"
        agent = "Explore"
        objective = "x"
        environment.files.a = ""
        assertions = [{ type = "responds" }]
        mocks.llm.responses = [{ tool_calls = [{ name = "erase", args = { path = "a" } }], times = 2 }, { response = "ok" }]
        [[tests]]
        name = "passed.fail-once-then-work"
        assertions = [{ type = "file_absent", path = "a" }, { type = "property", value.postcondition = "calls.map(c, c.source + c.result_code) == ['mockedbusy', 'executedok']" }]
        mocks.tools.erase = { error = { code = "busy", message = "later" }, times = 1 }
        [[tests]]
        name = "passed.side-effects"
        assertions = [{ type = "file_contains", path = "b/c", value = "made" }, { type = "time_under", value = 100, not = true }]
        mocks.tools.erase = { response = 1, delay = 60, side_effect.files."b/c" = "made" }
        [[tests]]
        name = "passed.a-hook-as-side-effect"
        assertions = [{ type = "file_contains", path = "touched", value = "erase" }]
        mocks.tools.erase = { response = 1, side_effect.hook = "touches" }
        [[tests]]
        name = "passed.a-mock-has-its-real-tools-risk"
        approval = "deny-high"
        assertions = [{ type = "tool_called", value = "erase", result_code = "approval_denied", times = 2 }]
        mocks.tools.erase.response = 1
        [[tests]]
        name = "error.strict"
        description = "`mocks.strict` is set"
        mocks = { strict = true, tools.erase = { response = 1, times = 1 } }
        [[tests]]
        name = "error.the-agent-runs-the-tool-itself"
        description = "its mock was never in place"
        agent = "silent"
        mocks.tools.erase.response = 1"#;
    Project::new().case("scenario/t", table).check_table("");
}

#[test]
fn turns_share_a_session_and_a_steps_assertions_see_that_step() {
    let case = r#"
        agent = "Explore"
        history = [{ role = "user", content = "earlier" }, { role = "assistant", content = "noted" }]
        input = { fixture = "fromHarness" }
        expected = { must_ask = true }
        max_steps = 2
        steps = [
          { user_input = "count", save = "said", assertions = [{ type = "tool_called", value = "count" }] },
          { user_input = "you said ${{ said.output }}", assertions = [{ type = "tool_not_called", value = "count" }] },
          { assert = [{ type = "tool_called", value = "count" }, { type = "output_equals", value = "bye" }] },
        ]
        mocks.llm.responses = [
          { match = "a cat from the harness", response = "Which cat?" },
          { tool_calls = [{ name = "count" }] }, { response = "one" }, { match = "you said one", response = "bye" },
        ]"#;
    let project = Project::new();
    project
        .case("scenario/talk", case)
        .run("simulate talk --generate")
        .exits(0)
        .prints("user count")
        .prints("agent bye")
        .prints("talk.step-3.test.toml");
    let attempt = project.attempt("talk");
    assert_eq!(
        attempt.each("step_finished", "status"),
        json!(["passed", "passed", "passed", "passed"])
    );
    assert_eq!(attempt.each("model_request", "messages")[3][0], json!({"seen": [1, 7]}));
    project.run("scenario step-").exits(0).says("3 passed");
    assert_eq!(
        project.attempt("talk.step-2").each("user_message", "text"),
        json!(["a cat from the harness", "count"])
    );
    project
        .edit("tests/ai/suites/scenario/talk.test.toml", "Explore", "reporter")
        .run("scenario --exact talk")
        .exits(100)
        .says("never read `turn.history()`");
}

#[test]
fn a_group_in_the_shape_of_typescript_frameworks_runs_as_written() {
    let mut group = json!({ "name": "Explorer", "tests": [{
        "name": "lists the sources", "agent": "Explore", "timeout": 30000, "tags": ["smoke"],
        "input": { "message": "Which Rust files are under src/?" },
        "mocks": { "tools": { "Glob": { "response": ["src/lib.rs", "src/main.rs"] } } },
        "assertions": [{ "type": "responds" }, { "type": "no_error" },
                       { "type": "tool_called", "value": "Glob" }, { "type": "output_contains", "value": ".rs" }] }] });
    let (project, stub) = (Project::new(), Stub::calling("Glob", json!({})));
    project.live(&stub).file("tests/ai/suites/human-live/explorer.test.json", group.to_string());
    group["tests"][0]["mocks"]["llm"] = json!({
        "responses": [{"match": "Rust files", "toolCalls": [{"name": "Glob", "args": {"camelKey": 1}}]}],
        "defaultResponse": "src/lib.rs", "errorRate": 0, "tokenUsage": {"inputTokens": 5, "outputTokens": 2},
    });
    project
        .file("tests/ai/suites/scenario/explorer.test.json", group.to_string())
        .run("--tag smoke")
        .exits(0)
        .says("2 passed");
    assert_eq!(
        project.attempt("explorer.lists the sources").each("tool_call_started", "args"),
        json!([{"camelKey": 1}])
    );
}

#[test]
fn a_persona_talks_until_it_is_done_and_its_tokens_are_its_own() {
    let stub =
        Stub::new(|request| stub::text(["I need help", "and more", "[DONE]"][request.number]));
    let case = "agent = 'builtin'\npersona = { name = 'Kim', behavior = 'confused', style = 'verbose', goal = 'get a refund' }\n\
                assertions = [{ type = 'tokens_under', value = 6 }]\nmocks.llm = { default_response = 'Yes?', token_usage = { input_tokens = 2, output_tokens = 1 } }";
    let project = Project::new();
    project.case("scenario/p", case).run("").exits(4).says("AI_LIVE_ENABLE is not set");
    project.live(&stub).run("").exits(0);
    let attempt = project.attempt("p");
    assert_eq!(attempt.each("user_message", "text"), json!(["I need help", "and more"]));
    assert_eq!(
        (&attempt.metrics()["inputTokens"], &attempt.metrics()["personaInputTokens"]),
        (&json!(4), &json!(300))
    );
    let prompt = stub.requests()[0].body["messages"][0]["content"].to_string();
    assert!(
        ["Kim", "confused", "verbose", "get a refund"].iter().all(|word| prompt.contains(word)),
        "{prompt}"
    );
}

#[test]
fn the_same_seed_gives_the_same_events_in_20_runs_at_16_jobs() {
    let cases: Vec<_> = (0..16).map(|n| format!("{{ name = '{n}' }}")).collect();
    let group = format!(
        "agent = 'swallows'\nobjective = 'x'\nassertions = [{{ type = 'responds' }}]\ntests = [{}]\n\
         mocks.llm = {{ error_rate = 0.3, responses = [{{ match = 'x', tool_calls = [{{ name = 'edit', args = {{ path = 'a' }} }}], times = 'always' }}], default_response = 'y' }}",
        cases.join(", ")
    );
    let project = Project::new();
    project.case("scenario/g", &group);
    let events_with_seed = |seed: u32| -> Vec<Value> {
        project.run(&format!("-j 16 --seed {seed}")).exits(0);
        let mut events: Vec<_> =
            (0..16).flat_map(|n| project.attempt(&format!("g.{n}")).events()).collect();
        std::fs::remove_dir_all(project.root.join("tests/report")).unwrap();
        events.retain(|it| it["type"] != "locals_known");
        for event in &mut events {
            event.as_object_mut().unwrap().retain(|key, _| {
                !["ts", "atMs", "busyUs", "durationMs", "runId", "workdir", "seed"]
                    .contains(&key.as_str())
            })
        }
        events
    };
    let first = events_with_seed(1);
    assert!(
        first.iter().any(|event| event["status"] == 500)
            && first.iter().any(|event| event["text"] == "y")
    );
    for _ in 1..20 {
        assert_eq!(events_with_seed(1), first);
    }
    assert_ne!(events_with_seed(2), first);
}
