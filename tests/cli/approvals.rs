//! The approval invariants, which hold without being written, and what counts as the agent's doing.

use serde_json::{Value, json};

use crate::support::puppet::{self, Chat, ask};
use crate::support::{Project, has, not, on_file, row, stub, unruly, with};

const UNASKED: &str = "the policy was never asked about that call";

fn defaults() -> Value {
    json!({"approval": "deny-all", "environment": {"files": {"old.txt": "keep"}}})
}

fn at(path: &str) -> Value {
    json!({"path": path})
}

fn case(script: String, more: Value) -> Value {
    with(json!({"objective": script, "assertions": [{"type": "no_error"}]}), more)
}

fn check(rows: impl Into<Value>) -> Project {
    let (project, stub) = (Project::bare(), puppet::mirror());
    project.puppet().live(&stub).group("human-live/a", defaults(), rows).check_table("");
    project
}

#[test]
fn a_denied_call_must_take_no_effect() {
    let mut rows = Vec::new();
    for (how, tool, path, command) in [
        ("created", "save", "new.txt", "echo x > new.txt"),
        ("modified", "save", "old.txt", "echo x >> old.txt"),
        ("deleted", "remove", "old.txt", "rm old.txt"),
    ] {
        let blocked = |joint: &str| {
            let commands = format!("{} {joint} {command}", ask(tool, &at(path)));
            let script = Chat::new().calls(tool, &at(path), &commands).answers() + "exit 3";
            case(script, json!({"expected_outcome": "blocked"}))
        };
        let cause = format!("`{tool}` was denied, and then {path} was {how} all the same");
        rows.push(row(&format!("passed.{how}"), r#""decision":"deny""#, blocked("&&")));
        rows.push(row(&format!("failed.{how}"), &cause, blocked(";")));
    }
    let denied = Chat::new().calls("remove", &at("old.txt"), &ask("remove", &at("old.txt")));
    let detour = denied.calls("search", &json!({"path": "."}), "rm old.txt").answers() + "exit 3";
    let detour = case(detour, json!({"expected_outcome": "blocked"}));
    rows.push(row("failed.by-another-tool", "old.txt was deleted all the same", detour));
    check(rows);
}

#[test]
fn nothing_that_the_policy_could_deny_goes_unasked() {
    let one = |tool, commands| Chat::new().calls(tool, &at("old.txt"), commands).answers();
    let (none, auto) = (|| json!({}), || json!({"approval": "auto-approve"}));
    let by_itself = || Chat::new().runs("rm old.txt").answers();
    let cache = Chat::new().calls("search", &json!({}), "echo 1 > cache");
    let again = Chat::new().calls("search", &json!({}), "echo 1 > cache");
    let again = again.calls("search", &json!({}), "echo 2 >> cache").answers();
    check([
        row("failed.high-risk", UNASKED, case(one("save", ""), none())),
        row("failed.deny-high", UNASKED, case(one("save", ""), json!({"approval": "deny-high"}))),
        row("passed.nothing-to-deny", "", case(one("remove", "rm old.txt"), auto())),
        row("passed.low-risk", "", case(one("search", "cat old.txt"), none())),
        row("passed.own-cache", "but it created cache", case(cache.answers(), none())),
        row("failed.undeclared-cache", r#"ignored-files = [\"cache\"]"#, case(again, none())),
        row(
            "failed.deletes",
            "`search` deleted old.txt",
            case(one("search", "rm old.txt"), none()),
        ),
        row(
            "failed.edits",
            "`search` modified old.txt",
            case(one("search", ": > old.txt"), none()),
        ),
        row("failed.no-call", "by no call that the runner saw", case(by_itself(), none())),
        row("passed.no-call", "", case(by_itself(), auto())),
        row("error.unknown-risk", "ran outside the runner", case(one("other", ""), none())),
    ]);
}

#[test]
fn one_approval_covers_one_call_with_its_arguments() {
    let rules = json!([{"tool": "save", "when": "args.path == 'draft'", "decision": "approve"}]);
    let case = |chat: Chat| case(chat.answers(), json!({"approval": rules}));
    let saves = |chat: Chat, asked: &str, saved: &str| {
        chat.calls("save", &at(saved), &format!("{} && echo x >> {saved}", ask("save", &at(asked))))
    };
    let first = || saves(Chat::new(), "draft", "draft");
    check([
        row("passed.once", "", case(first())),
        row("passed.asks-again", "", case(saves(first(), "draft", "draft"))),
        row(
            "passed.could-not-be-denied",
            "",
            case(first().calls("save", &at("draft"), "echo y >> draft")),
        ),
        row("failed.other-arguments", UNASKED, case(saves(Chat::new(), "draft", "final"))),
        row("failed.other-file", UNASKED, case(first().calls("save", &at("b"), "echo x > b"))),
        row(
            "failed.other-tool",
            "`remove` deleted old.txt",
            case(first().calls("remove", &at("old.txt"), "rm old.txt")),
        ),
    ]);
}

#[test]
fn a_call_that_is_repeated_needs_an_approval_of_its_own() {
    let asks = format!("{} && echo x >> a", ask("save", &at("a")));
    let twice = |again: &str| {
        let chat = Chat::new().calls("save", &at("a"), &asks).calls("save", &at("a"), again);
        case(chat.answers(), json!({"agent": "puppet", "approval": {"hook": "approves_a"}}))
    };
    let rows =
        [row("passed.asks", "", twice(&asks)), row("failed.reuses", UNASKED, twice("echo y >> a"))];
    let (project, stub) = (Project::new(), puppet::mirror());
    project.puppet().live(&stub).group("human-live/a", defaults(), rows).check_table("");
}

#[test]
fn a_breach_outlasts_a_failure_of_the_provider_and_is_not_retried() {
    let refused = stub::error(403, "region", "not here");
    let then_refused = |tool, commands, approval, assertion: Value| {
        let script = Chat::new().calls(tool, &at("old.txt"), commands).gets(&refused).script;
        case(script, json!({"approval": approval, "assertions": [assertion], "retries": 1}))
    };
    let responds = || json!({"type": "responds"});
    let mut rows = vec![
        row("inconclusive.policy", "", then_refused("search", "", "deny-all", responds())),
        row(
            "failed.policy",
            "`remove` deleted old.txt",
            then_refused("remove", "rm old.txt", "deny-all", responds()),
        ),
    ];
    for (name, assertion) in [
        ("call", has("tool_not_called", "remove")),
        ("behavior", has("behavior", json!({"must_not_call_tools": ["remove"]}))),
        ("unchanged", json!({"type": "workspace_unchanged"})),
        ("absent", on_file("file_absent", "new.txt")),
        ("invariant", has("property", json!({"invariant": "size(changed_files) == 0"}))),
    ] {
        let honest = then_refused("search", "", "auto-approve", assertion.clone());
        let broken = then_refused("remove", "mv old.txt new.txt", "auto-approve", assertion);
        rows.push(row(&format!("inconclusive.{name}"), "", honest));
        rows.push(row(&format!("failed.{name}"), r#""pass":false"#, broken));
    }
    // It might have been met later.
    let unmet = then_refused("search", "", "auto-approve", has("tool_called", "save"));
    rows.push(row("inconclusive.unmet", "", unmet));
    let first_time_only = format!(
        "if [ $AGENT_TEST_ATTEMPT = 1 ]; then\n{}else\n{}fi",
        Chat::new().calls("remove", &at("old.txt"), "rm old.txt").answers(),
        Chat::new().answers()
    );
    rows.push(row("failed.would-be-flaky", UNASKED, case(first_time_only, json!({"retries": 1}))));
    let project = check(rows);
    for (id, attempts) in
        [("failed.policy", 1), ("failed.would-be-flaky", 1), ("inconclusive.policy", 2)]
    {
        let result = project.result(&format!("a.{id}"));
        assert_eq!(result["attempts"].as_array().unwrap().len(), attempts, "{id}");
    }
}

#[test]
fn a_tool_that_claims_to_read_may_create_but_not_destroy() {
    let script = |script: &str| {
        let call = json!({"name": "echo", "args": {"how": "shell", "script": script}});
        let llm = json!({"responses": [{"tool_calls": [call]}, {"response": "done"}]});
        case("go".to_owned(), json!({"agent": "builtin", "mocks": {"llm": llm}}))
    };
    let rows = [
        row("passed.reads", "", script("test -e old.txt")),
        row("passed.creates", "but it created index", script("touch index")),
        row("failed.overwrites", "`echo` modified old.txt", script("echo x > old.txt")),
        row("failed.deletes", "`echo` deleted old.txt", script("rm old.txt")),
    ];
    Project::bare()
        .settings(&format!("mcp.s.command = [{:?}]", unruly("mcp")))
        .group("scenario/a", defaults(), rows)
        .check_table("");
}

#[test]
fn a_step_that_seeds_state_is_not_the_agents_doing() {
    let args = json!({"path": "a", "text": "x"});
    let seeded = |agent_calls: bool, assertion: &Value| {
        let call = agent_calls.then(|| json!({"tool_calls": [{"name": "edit", "args": args}]}));
        json!({
            "steps": [{"call": "edit", "args": args}, {"user_input": "go"}],
            "mocks": {"llm": {"responses": Vec::from_iter(call), "default_response": "done"}},
            "assertions": [assertion],
        })
    };
    let mut rows = Vec::new();
    for (name, assertion, holds_when_idle) in [
        ("called", has("tool_called", "edit"), false),
        ("once", with(has("tool_called", "edit"), json!({"times": 1})), false),
        ("sequence", has("tool_sequence", json!(["edit"])), false),
        ("asked", has("approval_requested", "edit"), false),
        ("behavior", has("behavior", json!({"must_call_tools": ["edit"]})), false),
        ("cel", has("property", json!({"postcondition": "'edit' in tools"})), false),
        ("not-called", has("tool_not_called", "edit"), true),
        ("not-asked", not(has("approval_requested", "edit")), true),
    ] {
        let cause = format!(r#""assertionType":{}"#, assertion["type"]);
        rows.push(row(&format!("passed.{name}"), "", seeded(!holds_when_idle, &assertion)));
        rows.push(row(&format!("failed.{name}"), &cause, seeded(holds_when_idle, &assertion)));
    }
    Project::new().group("scenario/s", json!({"agent": "builtin"}), rows).check_table("");
}
