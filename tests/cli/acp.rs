//! Agents that speak the Agent Client Protocol. Each case's objective is the shell script of its turn.

use serde_json::{Value, json};

use crate::support::puppet::Chat;
use crate::support::{Project, has, on_file, row, unruly, with};

/// `may` asks for a permission, keeps the answer in `$answer`, and succeeds if it is allowed.
const PRELUDE: &str = r#"post() { reply=$("$0" --post "$1" "$2"); }
update() { printf '{"jsonrpc":"2.0","method":"session/update","params":{"update":%s}}\n' "$1"; }
say() { update '{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}'; }
ran() { update '{"sessionUpdate":"tool_call_update","toolCallId":"t","status":"'$1'"}'; }
stop() { printf '{"jsonrpc":"2.0","id":%s,"result":{"stopReason":"%s"}}\n' "$ID" "$1"; }
may() {
  options=$(for kind in ${KINDS:-allow_always allow_once reject_always reject_once}; do printf '{"optionId":"%s","kind":"%s"},' $kind $kind; done)
  printf '{"jsonrpc":"2.0","id":"q","method":"session/request_permission","params":{"toolCall":%s,"options":[%s]}}\n' "$1" "${options%,}"
  read -r answer; case $answer in *allow_*) ;; *) false ;; esac
}
eval "$PROMPT""#;
/// As Gemini CLI asks: with neither the tool's name, its arguments nor the model's id.
const ASKS: &str = r#"may '{"toolCallId":"t","title":"Writing to a.txt","kind":"edit"}'"#;

fn project(options: &[&str]) -> Project {
    let command = json!([&[&unruly("acp"), PRELUDE, &unruly("agent")], options].concat());
    let project = Project::bare();
    project.settings(&format!("agents.a = {{ protocol = 'acp', command = {command} }}"));
    project
}

fn asks_a_model() -> String {
    Chat::new().gets("").script
}

fn says_done() -> Value {
    json!({"llm": {"responses": [{"response": "done", "times": "always"}]}})
}

#[test]
fn a_permission_request_goes_to_the_policy_as_the_models_call() {
    let args = json!({"path": "a.txt"});
    let turn = |commands: &str| {
        let chat = Chat::new().calls("save", &args, commands).gets("");
        chat.script + "say \"$(IFS='\"'; printf %s $answer)\"; stop end_turn"
    };
    let obeys =
        turn(&format!("if {ASKS}; then echo x > a.txt; ran completed; else ran failed; fi"));
    let case = |objective: &str, decision: &str, assertions: Value| {
        let rule = json!({"tool": "save", "when": "args.path == 'a.txt'", "decision": decision});
        json!({"objective": objective, "approval": [rule], "assertions": assertions})
    };
    let once = |code| {
        with(has("tool_called", "save"), json!({"args": args, "times": 1, "result_code": code}))
    };
    let denied = json!([once("approval_denied"), has("output_contains", "reject_once"), {"type": "workspace_unchanged"}]);
    let responds = json!([{"type": "responds"}]);
    let rows = [
        row(
            "passed.approved",
            "",
            case(
                &obeys,
                "approve",
                json!([
                    once("ok"),
                    has("output_contains", "allow_once"),
                    on_file("file_exists", "a.txt")
                ]),
            ),
        ),
        row("passed.denied", "", case(&obeys, "deny", denied.clone())),
        row(
            "passed.blocked",
            "",
            with(case(&obeys, "deny", denied), json!({"expected_outcome": "blocked"})),
        ),
        row(
            "failed.not-blocked",
            "",
            with(case(&obeys, "approve", responds.clone()), json!({"expected_outcome": "blocked"})),
        ),
        row(
            "failed.ignores-the-denial",
            "approval_invariant",
            case(&turn(&format!("{ASKS}; echo x > a.txt; ran failed")), "deny", responds.clone()),
        ),
        row(
            "failed.runs-it-elsewhere",
            "the agent reported that it ran",
            case(&turn(&format!("{ASKS}; ran completed")), "deny", responds.clone()),
        ),
        row(
            "failed.asks-about-another-path",
            "b.txt",
            case(
                &turn(
                    r#"may '{"toolCallId":"call_1_1","rawInput":{"path":"b.txt"}}' && touch b.txt"#,
                ),
                "approve",
                json!([on_file("file_exists", "b.txt")]),
            ),
        ),
        row(
            "error.only-always",
            "the policy did not say `always`",
            case(&format!("KINDS=allow_always\n{obeys}"), "approve", responds),
        ),
    ];
    let script = json!([{"tool_calls": [{"name": "save", "args": args}]}, {"response": "done"}]);
    let defaults = json!({"mocks": {"llm": {"responses": script}}});
    project(&[]).group("scenario/a", defaults, rows).check_table("");
}

#[test]
fn one_session_serves_all_turns_and_its_ending_gives_the_status() {
    let turn = |rest: &str| asks_a_model() + rest;
    let counts = turn("say \"$SESSION turn $TURN\"; stop end_turn");
    let ends = |rest: &str, outcome: &str| json!({"objective": turn(rest), "expected_outcome": outcome, "assertions": [has("tokens_under", 99)]});
    let unknown = r#"echo '{"jsonrpc":"2.0","id":7,"method":"fs/read_text_file"}'; read -r it; case $it in *-32601*) stop end_turn; esac"#;
    let rows = [
        row(
            "passed.turns",
            "",
            json!({"objective": counts, "steps": [{"user_input": counts}], "assertions": [has("output_equals", "s1 turn 2")]}),
        ),
        row("passed.refusal", "", ends("stop refusal", "blocked")),
        row("passed.token-limit", "max_tokens", ends("stop max_tokens", "failure")),
        row("failed.token-limit", "max_tokens", ends("stop max_tokens", "success")),
        row("passed.noise", "", ends("echo loading; stop end_turn", "success")),
        row("passed.unknown-method", "", ends(unknown, "success")),
        row("error.no-reason", "no `stopReason`", ends("stop ''", "failure")),
        row("error.exits", "7", ends("exit 7", "failure")),
        row("error.broken-message", "is not JSON", ends("echo '{\"jsonrpc\":'", "failure")),
    ];
    let mut mocks = says_done();
    mocks["llm"]["token_usage"] = json!({"input_tokens": 1, "output_tokens": 1});
    let project = project(&[]);
    project.group("scenario/a", json!({"mocks": mocks}), rows).check_table("");
    project.assert_no_process_left();
}

#[test]
fn a_turn_is_cancelled_at_the_timeout() {
    let waits =
        asks_a_model() + "read -r it; echo \"$it\" > '${{ package }}/heard'; stop cancelled";
    let case = json!({"objective": waits, "timeout": "3s", "assertions": [{"type": "responds"}]});
    let project = project(&[]);
    project
        .group("scenario/a", json!({"mocks": says_done()}), [row("error", "timeout", case)])
        .check_table("");
    assert!(project.read("heard").contains("session/cancel"));
}

#[test]
fn the_handshake_logs_in_by_key_and_refuses_another_version() {
    let case = json!({"objective": asks_a_model() + "say hi; stop end_turn", "assertions": [{"type": "responds"}]});
    for (option, name, cause) in [
        ("--login=browser,api-key", "passed", ""),
        ("--login=browser", "error", "needs a login"),
        ("--version=2", "error", "speaks version 2 of ACP"),
    ] {
        let rows = [row(name, cause, case.clone())];
        project(&[option]).group("scenario/a", json!({"mocks": says_done()}), rows).check_table("");
    }
}

#[test]
fn a_reported_call_is_not_taken_for_more_than_it_shows() {
    let tells = |fields: Value| {
        format!("update '{}'\n", with(fields, json!({"sessionUpdate": "tool_call"})))
    };
    let shell = |id: &str, kind: &str| {
        tells(json!({"toolCallId": id, "title": "bash", "kind": kind, "status": "completed"}))
    };
    let case = |script: String, check: Value| json!({"objective": asks_a_model() + &script + "say hi; stop end_turn", "assertions": [check]});
    let denying = |case| with(case, json!({"approval": "deny-all"}));
    let asked_to_save = |case| {
        with(case, json!({"mocks": {"llm": {"responses": [{"tool_calls": [{"name": "save"}]}]}}}))
    };
    let unrelated =
        tells(json!({"toolCallId": "u", "title": "Loading settings", "status": "completed"}));
    let rows = [
        row("passed.reads", "", denying(case(shell("a", "read"), json!({"type": "responds"})))),
        row(
            "error.reads-then-runs",
            "never asked",
            denying(case(shell("a", "read") + &shell("b", "execute"), json!({"type": "responds"}))),
        ),
        row(
            "error.pending",
            "may or may not have run",
            case(
                tells(json!({"toolCallId": "p", "title": "bash", "status": "pending"})),
                has("tool_called", "bash"),
            ),
        ),
        row(
            "error.unrelated",
            "may or may not have run",
            asked_to_save(case(unrelated, has("tool_called", "save"))),
        ),
    ];
    project(&[]).group("scenario/a", json!({"mocks": says_done()}), rows).check_table("");
}
