//! An agent's requests for a title or a summary, beside those of its task.

use serde_json::{Value, json};

use crate::support::puppet::{CHAT, Chat, mirror, post};
use crate::support::{Project, has, on_file, row, stub, with};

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
fn they_do_not_break_a_replay_wherever_they_come() {
    let (project, stub) = (Project::bare(), mirror());
    let objective = format!(
        "[ \"$TITLE\" = first ] && {}{}[ \"$TITLE\" = last ] && {}true",
        title(),
        task(),
        title()
    );
    let case = json!({"objective": objective, "approval": "auto-approve", "assertions": checks()});
    project.puppet().live(&stub).group("human-live/s", json!({}), [row("passed", "", case)]);
    let project = project.env("TITLE", "first");
    project.check_table("--record");
    ["last", "never"].into_iter().fold(project, |project, when| {
        let project = project.env("TITLE", when);
        project.check_table("--replay");
        project
    });
    assert_eq!(stub.requests().len(), 3);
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
