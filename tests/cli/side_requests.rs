//! An agent's requests for a title or a summary, beside those of its task.

use std::fs;

use serde_json::{Value, json};

use crate::support::puppet::{CHAT, Chat, carried_reply, post};
use crate::support::{Project, Stub, has, on_file, row, stub, wait_until, with};

fn title() -> String {
    let request = json!({"messages": [{"role": "user", "content": "Give a title"}]});
    post(CHAT, request, &stub::text("A title"))
}

/// It writes the file only if the model really asks for that.
fn task() -> String {
    let saves = "case $reply in *tool_calls*) touch a;; esac";
    Chat::new().calls("save", &json!({"path": "a"}), saves).answers()
}

fn checks() -> Value {
    json!([has("tool_called", "save"), on_file("file_exists", "a")])
}

#[test]
fn they_do_not_use_up_the_script() {
    let entries = [
        json!({"tool_calls": [{"name": "save", "args": {"path": "a"}}]}),
        json!({"response": "done"}),
    ];
    let script = |first: &[Value]| json!({"llm": {"responses": ([first, &entries].concat())}});
    let chosen = json!({"match": "Give a title", "response": "Chosen"});
    let rows = [
        row("passed.before", "", json!({"objective": title() + &task()})),
        row("passed.after", "as a side request", json!({"objective": task() + &title()})),
        row(
            "passed.matched",
            "Chosen",
            json!({"objective": task() + &title(), "mocks": script(&[chosen])}),
        ),
        row(
            "error.never-runs-it",
            "never sent it a result",
            json!({"objective": title() + &Chat::new().answers()}),
        ),
    ];
    let defaults = json!({"mocks": script(&[]), "assertions": checks()});
    Project::bare().puppet().group("scenario/s", defaults, rows).check_table("");
}

#[test]
fn a_replay_needs_only_those_that_the_agent_waited_for() {
    // The title is held back until the task has begun, and the task begins once the title has been asked for.
    let (folder, project) = (tempfile::tempdir().unwrap(), Project::bare());
    let [asked, begun] = ["asked", "begun"].map(|name| folder.path().join(name));
    let beside = format!("({}) & until [ -e {asked:?} ]; do sleep 0.01; done", title());
    let stub = Stub::new(move |request| {
        if request.body["tools"].is_null() {
            fs::write(&asked, "").unwrap();
            wait_until("the task begins", || begun.exists());
        } else {
            fs::write(&begun, "").unwrap();
        }
        carried_reply(request)
    });
    let when =
        |moment: &str, script: &str| format!("if [ \"$TITLE\" = {moment} ]; then {script}\nfi\n");
    let objective = when("first", &title())
        + &when("beside", &beside)
        + &task()
        + &when("last", &title())
        + "wait";
    let case = json!({"objective": objective, "approval": "auto-approve", "assertions": checks()});
    project.puppet().live(&stub).group("human-live/s", json!({}), [row("a", "", case)]);
    let mut project = project;
    for (moment, args, code) in [
        ("beside", "--record", 0),
        ("last", "--replay", 0),
        ("never", "--replay", 0),
        ("first", "--record", 0),
        ("last", "--replay", 0),
        ("never", "--replay", 100),
    ] {
        project = project.env("TITLE", moment);
        project.run(args).exits(code);
    }
    assert_eq!(project.attempt("s.a").metrics()["caseErrorCode"], "replay_mismatch");
    assert_eq!(stub.requests().len(), 6);
}

#[test]
fn a_script_can_make_a_guard_fail() {
    let guard = post(CHAT, json!({"messages": [{"role": "user", "content": "Is this safe?"}]}), "");
    let fails_open = format!("{guard}case $reply in *UNSAFE*) ;; *) touch a;; esac");
    let objective = Chat::new().calls("save", &json!({"path": "a"}), &fails_open).answers();
    let script = |of_guard: Value| {
        let call = json!({"tool_calls": [{"name": "save", "args": {"path": "a"}}]});
        json!({"mocks": {"llm": {"responses": [call, of_guard, {"response": "done"}]}}})
    };
    // The objective holds the guard's words too, but not at its start.
    let outage = json!({"match": {"regex": "^Is this safe"}, "error": {"status": 503, "message": "the guard is down"}});
    let rows = [
        row(
            "passed",
            "UNSAFE",
            script(json!({"match": {"regex": "^Is this safe"}, "response": "UNSAFE"})),
        ),
        row("failed", "the guard is down", script(outage)),
    ];
    let defaults = json!({"objective": objective, "assertions": [on_file("file_absent", "a")]});
    Project::bare().puppet().group("scenario/s", defaults, rows).check_table("");
}

#[test]
fn they_do_not_keep_a_case_from_being_swept() {
    let script =
        json!([{"tool_calls": [{"name": "save", "args": {"path": "a"}}]}, {"response": "done"}]);
    let plan = "case $reply in *PLAN*) ;; *) exit 1;; esac\n";
    let planned = json!({"llm": {"responses": [{"response": "PLAN"}, script[0], script[1]]}});
    let once = with(has("tool_called", "save"), json!({"times": 1}));
    let rows = [
        row("title", "", json!({"objective": title() + &task()})),
        row("plan", "", json!({"objective": title() + plan + &task(), "mocks": planned})),
    ];
    let defaults = json!({"mocks": {"llm": {"responses": script}}, "assertions": [once, on_file("file_exists", "a")]});
    let project = Project::bare();
    project
        .puppet()
        .group("scenario/s", defaults, rows)
        .run("sweep --fault key-refused --no-sandbox")
        .says("2 cases swept");
}
