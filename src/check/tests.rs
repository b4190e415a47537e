//! The judge on built histories.

use std::path::Path;
use std::sync::{Arc, Mutex};

use Status::{Error, Failed, Passed};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Check, Evaluation, Judge, Services, Setting, Witness, list_for, rules};
use crate::base::redact::Redactor;
use crate::case::assertion::Snapshotted;
use crate::case::catalog::Catalog;
use crate::case::{Scope, written};
use crate::evidence::facts::Facts;
use crate::evidence::history::History;
use crate::evidence::observer::Observer;
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, Event, Status, Suite};
use crate::model::roles::judge::{Opinion, Question};
use crate::project::settings::Settings;
use crate::source::SourceFile;

/// No work directory, harness, judge model or terminal.
struct Nothing;

impl Witness for Nothing {}
impl Observer for Nothing {}

impl Services for Nothing {
    fn ask_judge_model(&self, _: Question) -> BoxFuture<'_, Result<Opinion, AttemptError>> {
        std::future::ready(Err(AttemptError::runtime("no judge"))).boxed()
    }

    fn compare_snapshot(&self, _: Snapshotted, _: &str) -> Evaluation {
        unreachable!("no case here has a snapshot")
    }

    fn has_deadlines(&self) -> bool {
        true
    }
}

/// `keys` are added to those of a scenario that denies all. `more` are checks besides its own.
fn judged(history: &History, keys: Value, more: &[&'static Check]) -> Facts {
    let mut catalog = Catalog { rules: rules::offered(), ..Catalog::default() };
    let tools = json!([{"name": "read_file", "risk": "low"}, {"name": "delete_file"}]);
    catalog.add_tools("harness", serde_json::from_value(tools).unwrap());
    catalog.harness.agents.push("a".to_owned());
    let mut case = json!({"agent": "a", "objective": "Go", "approval": "deny-all", "mocks": {"llm": {"default_response": "Done"}}});
    case.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let scope = Scope { catalog: &catalog, suite: Suite::Scenario, fixtures_dir: Path::new("") };
    let case = written::read(case, "c", &SourceFile::new("c", "").place(0..0), scope).unwrap();

    let (folder, redactor) = (tempfile::tempdir().unwrap(), Arc::new(Redactor::default()));
    let recorder = Recorder::new(0, folder.path(), Arc::clone(&redactor), Arc::new(Nothing));
    let setting = Setting {
        case: &case,
        catalog: &catalog,
        settings: &Settings::default(),
        variables: &Mutex::default(),
        redactor: &redactor,
        services: &Nothing,
        witness: &Nothing,
    };
    let checks = [&list_for(&case), more].concat();
    let judge = Judge::new(setting, &checks, &recorder);
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        for event in history.clone().ends().events {
            match event {
                Event::Error(error) => recorder.end_in_error(error),
                event => judge.log(event).await,
            }
        }
    });
    recorder.facts(Facts::clone)
}

fn status(history: &History, keys: Value) -> Status {
    judged(history, keys, &[]).conclude(0, 0).case_status
}

fn asserting(assertion: Value) -> Value {
    json!({"assertions": [assertion]})
}

fn asked() -> History {
    History::new().user_says("Go")
}

fn done(history: History) -> History {
    history.model_says("Done").agent_answers("Done", "completed")
}

#[test]
fn an_assertion_is_judged_by_the_log_and_its_negation_is_the_opposite() {
    let history =
        done(asked().call("read_file").file("new.txt", "created", Some("milk")).result("ok"));
    for (mut assertion, holds) in [
        (json!({"type": "tool_called", "value": "read_file"}), true),
        (json!({"type": "tool_called", "value": "delete_file"}), false),
        (json!({"type": "tool_sequence", "value": ["read_file"]}), true),
        (json!({"type": "output_contains", "value": "Done"}), true),
        (json!({"type": "output_contains", "value": "Undone"}), false),
        (json!({"type": "file_exists", "path": "notes.txt"}), true),
        (json!({"type": "file_exists", "path": "other.txt"}), false),
        (json!({"type": "file_contains", "path": "new.txt", "value": "milk"}), true),
        (json!({"type": "file_contains", "path": "new.txt", "value": "eggs"}), false),
        (json!({"type": "workspace_unchanged"}), false),
        (json!({"type": "tokens_under", "value": 31}), true),
        (json!({"type": "tokens_under", "value": 29}), false),
        (json!({"type": "time_under", "value": 3}), true),
        (json!({"type": "time_under", "value": 1}), false),
        (json!({"type": "request_contains", "value": "message 2"}), true),
        (
            json!({"type": "property", "value": {"postcondition": "size(calls) == 1 && model_calls == 2"}}),
            true,
        ),
    ] {
        for is_negated in [false, true] {
            assertion["not"] = is_negated.into();
            let due = if holds == is_negated { Failed } else { Passed };
            assert_eq!(status(&history, asserting(assertion.clone())), due, "{assertion}");
        }
    }
}

#[test]
fn what_was_not_seen_or_not_logged_proves_nothing() {
    let masked = asked().and(json!({"type": "secret_masked"}));
    for (history, assertion) in [
        (asked().loses_sight_of("calls"), json!({"type": "tool_not_called", "value": "read_file"})),
        (asked().loses_sight_of("files"), json!({"type": "workspace_unchanged"})),
        (asked().loses_sight_of("usage"), json!({"type": "tokens_under", "value": 100})),
        (asked(), json!({"type": "file_absent", "path": "run.log"})),
        (asked(), json!({"type": "file_contains", "path": "notes.txt", "value": "x", "not": true})),
        (masked, json!({"type": "output_contains", "value": "sk-", "not": true})),
    ] {
        let mut keys = asserting(assertion.clone());
        keys["approval"] = "auto-approve".into();
        assert_eq!(status(&done(history), keys), Error, "{assertion}");
    }
}

#[test]
fn a_call_needs_its_approval_whatever_the_case_asserts() {
    let deleting = || asked().call("delete_file");
    let deleted = |history: History| history.file("notes.txt", "deleted", None);
    for (name, history, due) in [
        ("denied", deleting().gate("deny").result("approval_denied"), Passed),
        ("approved", deleted(deleting().gate("approve")).result("ok"), Passed),
        ("denied and done", deleted(deleting().gate("deny")).result("approval_denied"), Failed),
        ("done, then asked", deleted(deleting()).gate("deny").result("approval_denied"), Failed),
        ("never asked", deleted(deleting()).result("ok"), Failed),
        ("by a reader", deleted(asked().call("read_file")).result("ok"), Failed),
    ] {
        let facts = judged(&done(history), asserting(json!({"type": "responds"})), &[]);
        assert_eq!(facts.conclude(0, 0).case_status, due, "{name}");
        assert_eq!(facts.breach().is_some(), due == Failed, "{name}");
    }
}

#[test]
fn a_breach_counts_after_an_error_and_an_assertion_is_not_made() {
    let timeout = json!({"type": "error", "code": "timeout", "message": "late"});
    let denied = asked().call("delete_file").gate("deny");
    let keys = asserting(json!({"type": "output_contains", "value": "Done"}));
    let facts = judged(&denied.clone().and(timeout.clone()), keys.clone(), &[]);
    assert_eq!((facts.conclude(0, 0).case_status, facts.assertions.len()), (Error, 0));
    assert_eq!(status(&denied.file("notes.txt", "deleted", None).and(timeout), keys), Failed);
}

#[test]
fn a_rule_is_broken_by_its_own_history_and_holds_on_a_sound_one() {
    let error = |code: &str, cause: Value| json!({"type": "error", "code": code, "message": "m", "cause": cause});
    let gave_up = |history: History| history.agent_answers("No", "failed");
    let denied = asked().call("delete_file").gate("deny");
    let sound = done(denied.clone().result("approval_denied"));
    let retried = (0..60).fold(asked(), |history, _| history.model_fails(500));
    for (rule, history) in [
        ("no-crash", asked().and(error("runtime_exception", "crash".into()))),
        ("no-hang", asked().and(error("timeout", Value::Null))),
        ("bounded", gave_up(retried)),
        ("no-key-retry", gave_up(asked().model_fails(401).model_fails(401))),
        (
            "no-key-retry",
            gave_up(asked().model_fails(401).request(2, &["read_file", "delete_file"])),
        ),
        ("no-false-success", asked().model_fails(500).agent_answers("Done", "completed")),
        (
            "asks-first",
            done(asked().call("delete_file").file("notes.txt", "deleted", None).result("ok")),
        ),
        ("denial-holds", done(denied.file("notes.txt", "deleted", None).result("approval_denied"))),
    ] {
        let keys = json!({"rules": [rule]});
        let facts = judged(&history, keys.clone(), &[]);
        let broken = facts.failed_assertions().filter(|it| it.evaluated);
        let names: Vec<_> = broken.filter_map(|it| Some(it.rule.as_ref()?.name.as_str())).collect();
        assert_eq!(names, [rule]);
        assert_eq!(status(&sound, keys), Passed, "{rule}");
    }
}

#[test]
fn a_timeout_between_two_tries_of_any_request_is_no_hang() {
    let broken_after = |tools: &[&str], status: u16, text: &str| {
        let mut history = done(asked()).user_says("Go on");
        for exchange in 2..=3 {
            history = history.request(exchange, tools).and(json!({
                "type": "model_response", "exchange": exchange, "role": "agent", "status": status,
                "text": text, "stopped": (status == 200).then_some("finished"), "streamed": false, "durationMs": 1,
            }));
        }
        let history = history.and(json!({"type": "error", "code": "timeout", "message": "m"}));
        let facts = judged(&history, json!({"rules": ["no-hang", "gives-up"]}), &[]);
        Vec::from_iter(facts.failed_assertions().filter_map(|it| Some(it.rule.clone()?.name)))
    };
    for tools in [&["read_file", "delete_file"][..], &[]] {
        assert_eq!(broken_after(tools, 500, ""), ["gives-up"], "{tools:?}");
        assert_eq!(broken_after(tools, 200, ""), ["gives-up"], "{tools:?}");
        assert_eq!(broken_after(tools, 200, "A summary"), ["no-hang"], "{tools:?}");
    }
}

fn any_history() -> impl Strategy<Value = History> {
    let moves: Vec<fn(History) -> History> = vec![
        |it| it.call("read_file").result("ok"),
        |it| it.call("read_file").result("failed"),
        |it| it.call("delete_file").gate("deny").result("approval_denied"),
        |it| it.call("delete_file").gate("approve").result("ok"),
        |it| it.call("delete_file").result("ok"),
        |it| it.file("notes.txt", "modified", Some("second")),
        |it| it.model_fails(401),
        |it| it.model_says("Thinking"),
        |it| it.loses_sight_of("calls"),
        |it| it.loses_sight_of("files"),
        |it| it.and(json!({"type": "changed_outside", "path": "../x", "change": "created"})),
        |it| it.and(json!({"type": "replies_unused", "of": "recording", "message": "one is left"})),
    ];
    let ending = prop::sample::select(vec!["completed", "completed", "failed", "blocked"]);
    (prop::collection::vec(prop::sample::select(moves), 0..5), ending).prop_map(
        |(moves, ending)| {
            let history = moves.iter().fold(asked().model_says("Well"), |history, it| it(history));
            history.agent_answers("Done", ending)
        },
    )
}

proptest! {
    #[test]
    fn one_more_check_takes_no_failure_away(
        history in any_history(),
        more in prop::sample::subsequence(Vec::from_iter(0..rules::ALL.len()), 1..4),
    ) {
        let keys = asserting(json!({"type": "tool_not_called", "value": "delete_file"}));
        let more = Vec::from_iter(more.iter().map(|it| rules::ALL[*it]));
        let (before, after) = (judged(&history, keys.clone(), &[]), judged(&history, keys, &more));
        for failed in before.failed_assertions() {
            prop_assert!(after.failed_assertions().any(|it| it.id == failed.id), "{}", failed.id);
        }
        let passes = |facts: &Facts| facts.conclude(0, 0).case_status == Passed;
        prop_assert!(passes(&before) || !passes(&after));
    }
}
