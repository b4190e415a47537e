//! What built histories add up to.

use std::path::Path;

use serde_json::{Value, json};

use super::facts::Purpose;
use super::file_tree::TreeMark;
use super::history::History;
use super::migration::from_format_1;
use super::{Aspect, Change, ErrorCode, ExchangeId, Status};
use crate::protocol::Risk;

fn checked(pass: bool, evaluated: bool, breach: bool) -> Value {
    json!({
        "type": "assertion", "id": "a", "assertionType": "t", "pass": pass, "evaluated": evaluated, "breach": breach,
        "negated": false, "expected": 1, "actual": 2,
    })
}

fn error(code: &str) -> Value {
    json!({"type": "error", "code": code, "message": "m"})
}

#[test]
fn an_attempt_passes_only_if_something_held_and_nothing_else_happened() {
    let (held, broken) = (checked(true, true, false), checked(false, true, false));
    let (unknown, breach) = (checked(false, false, false), checked(false, true, true));
    let failed = (Status::Failed, ErrorCode::AssertionFailed);
    let undecided = (Status::Error, ErrorCode::RuntimeException);
    for (events, due) in [
        (vec![&held], (Status::Passed, ErrorCode::None)),
        (vec![], undecided),
        (vec![&held, &broken], failed),
        (vec![&held, &unknown], undecided),
        (vec![&held, &error("timeout")], (Status::Error, ErrorCode::Timeout)),
        (vec![&broken, &error("timeout")], (Status::Error, ErrorCode::Timeout)),
        (vec![&error("timeout"), &breach], failed),
        (vec![&broken, &error("provider_error")], failed),
        (vec![&unknown, &error("provider_error")], (Status::Error, ErrorCode::ProviderError)),
    ] {
        let history = events.iter().fold(History::new(), |history, it| history.and((*it).clone()));
        let finish = history.facts().conclude(0, 0);
        assert_eq!((finish.case_status, finish.case_error_code), due, "{events:?}");
    }
}

#[test]
fn a_request_is_a_side_request_by_its_thread_and_not_by_its_own_tools() {
    let purposes = |history: &History| {
        let facts = history.facts();
        Vec::from_iter((0..facts.exchanges.len()).map(|it| facts.purpose_of(ExchangeId::after(it))))
    };
    let title = History::new().user_says("Go").request(1, &[]);
    assert_eq!(purposes(&title), [Purpose::Undecided]);
    let last_word = title.request(2, &["read_file"]).request(2, &[]);
    assert_eq!(purposes(&last_word), [Purpose::Side, Purpose::Task, Purpose::Task]);
}

#[test]
fn a_tool_of_the_agents_own_is_of_low_risk_only_while_all_its_calls_read() {
    let described =
        |only_reads| json!({"type": "tool_described", "tool": "shell", "onlyReads": only_reads});
    let history = History::new();
    assert_eq!(history.facts().risk_of("delete_file"), Some(Risk::High));
    assert_eq!(history.facts().risk_of("shell"), None);
    let history = history.and(described(true));
    assert_eq!(history.facts().risk_of("shell"), Some(Risk::Low));
    assert_eq!(history.and(described(false)).and(described(true)).facts().risk_of("shell"), None);
}

#[test]
fn usage_is_partial_once_a_reply_has_none() {
    let gap = |history: &History| {
        history.facts().conclude(0, 0).visibility.unwrap().gap(Aspect::Usage).is_some()
    };
    let history = History::new().user_says("Go").model_says("a").model_says("b");
    assert_eq!((history.facts().total_spend().tokens(), gap(&history)), (Some(30), false));
    assert!(gap(&history.exchange(json!({"stopped": "finished", "usage": null}))));
}

#[test]
fn a_change_that_is_undone_is_none() {
    let changes = |history: &History| {
        history.facts().tree.changes_since(TreeMark::default(), Path::new(""), true).unwrap()
    };
    let history =
        History::new().file("notes.txt", "modified", Some("second")).file("a", "created", Some(""));
    assert_eq!(
        changes(&history),
        [("a".to_owned(), Change::Created), ("notes.txt".to_owned(), Change::Modified)]
    );
    let history = history.file("notes.txt", "modified", Some("first")).file("a", "deleted", None);
    assert_eq!(changes(&history), []);
}

#[test]
fn a_path_is_known_to_be_absent_only_where_the_runner_looks() {
    let link =
        json!({"type": "file_artifact", "path": "link", "change": "created", "kind": "symlink"});
    let history = History::new()
        .file("deep/a.txt", "created", Some("a"))
        .and(link)
        .and(json!({"type": "folders_hidden", "paths": ["locked"]}));
    let tree = history.facts().tree;
    for (path, due) in [
        ("notes.txt", Some(true)),
        ("deep", Some(true)),
        ("dee", Some(false)),
        ("run.log", None),
        ("link/a.txt", None),
        ("locked/a.txt", None),
    ] {
        assert_eq!(tree.exists(Path::new(path)), due, "{path}");
    }
    assert_eq!(tree.text(Path::new("deep/a.txt")), Some("a"));
    assert_eq!((tree.text(Path::new("notes.txt")), tree.texts()), (None, None));
}

fn types(events: &[Value]) -> Vec<&str> {
    events.iter().map(|it| it["type"].as_str().unwrap()).collect()
}

#[test]
fn format_1_gets_the_stages_that_its_attempt_reached() {
    let step = json!({"type": "step_started", "step": 1});
    let of_step = json!({"type": "assertion", "step": 1});
    let of_case = json!({"type": "assertion"});
    let end = json!({"type": "case_finished"});
    assert_eq!(
        types(&from_format_1(vec![step.clone(), of_step, of_case, end.clone()])),
        [
            "step_started",
            "step_acted",
            "assertion",
            "steps_ended",
            "assertion",
            "subjects_stopped",
            "case_finished"
        ]
    );
    assert_eq!(
        types(&from_format_1(vec![step, error("timeout"), end])),
        ["step_started", "error", "subjects_stopped", "case_finished"]
    );
}

#[test]
fn what_format_1_had_in_words_becomes_a_field_or_an_event() {
    let events = from_format_1(vec![
        json!({"type": "note", "text": "the folder a b cannot be read, so a change in it is not seen"}),
        json!({"type": "agent_answer", "text": "it is [REDACTED]", "resultCode": "step_limit"}),
        json!({"type": "file_artifact", "change": "created", "bytes": 3, "diff": "@@ -0,0 +1,2 @@\n+a\n+b\n"}),
        json!({"type": "file_artifact", "change": "created", "bytes": 900, "diff": "@@ -0,0 +1 @@\n+cut\n"}),
        json!({"type": "assertion", "step": 1, "assertionType": "rule", "id": "no-crash: a: b", "evaluated": true, "pass": false}),
    ]);
    assert_eq!(types(&events[..3]), ["folders_hidden", "agent_answer", "secret_masked"]);
    assert_eq!(
        json!([events[0]["paths"], events[1]["hitLimit"], events[3]["text"], events[4]["text"]]),
        json!([["a b"], true, "a\nb", null])
    );
    assert_eq!(events[5]["rule"], json!({"name": "no-crash", "cause": "a: b"}));
    assert_eq!(events[5]["breach"], true);
}
