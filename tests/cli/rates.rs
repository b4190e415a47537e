//! What a pass rate may excuse and what it may not, in recordings, reruns, rescores and comparisons.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::{Project, Stub, stub};

const ROWS: &str = "tests/ai/fixtures/rows.csv";
const ASKS: &str =
    "agent = 'reporter'\nassertions = [{ type = 'output_contains', value = 'yes' }]\n";

fn parrot() -> Stub {
    Stub::new(|request| match request.last_message()["content"].as_str().unwrap() {
        "down" => stub::error(400, "bad", "no"),
        "erase" => stub::tool_call("erase", &json!({"path": "a"})),
        text => stub::text(text),
    })
}

fn wrong_at_every(nth: usize, start: usize) -> Stub {
    let asked = AtomicUsize::new(start);
    Stub::new(move |_| {
        stub::text(if asked.fetch_add(1, Ordering::SeqCst).is_multiple_of(nth) {
            "no"
        } else {
            "yes"
        })
    })
}

fn with_rows<'a>(project: &'a Project, rows: &str) -> &'a Project {
    let dataset =
        "dataset = { file = 'rows.csv', min_pass_rate = 0.6 }\nobjective = '${{ row.say }}'";
    project
        .file(ROWS, format!("say\n{}", rows.replace(' ', "\n")))
        .case("human-live/qa", &format!("{ASKS}{dataset}"))
}

fn last_run(project: &Project) -> String {
    format!("'{}/index.html'", project.run_folders().last().unwrap().display())
}

#[test]
fn recording_again_and_again_does_not_raise_a_rate() {
    let project = Project::new();
    with_rows(&project, "a b c d");
    for (flag, start) in [("--record", 0), ("--record", 1), ("--record-stale", 0)] {
        let run = project.live(&wrong_at_every(2, start)).run(&format!("{flag} -j 1"));
        run.exits(100).says("2 of 4 passed").says("nothing was recorded of the 1 case");
    }
    project.run("--replay").exits(100).says("there is no recording");
}

#[test]
fn a_replay_has_the_recorded_rate_and_no_rate_excuses_a_mismatch() {
    let (project, stub) = (Project::new(), parrot());
    with_rows(project.live(&stub), "yes yes yes no").run("--record").exits(0);
    project.run("--replay").exits(0).says("3 of 4 passed");
    project.run("--record-stale").exits(0).says("Stale 0 of 4").says("3 of 4 passed");
    with_rows(&project, "yes yes yes yes!");
    project.run("--replay").exits(100).says("`qa.4` could not be tested").says("+ yes!");
    project.run("--record-stale").exits(0).says("Stale 1 of 4").says("4 of 4 passed");
    assert_eq!(stub.requests().len(), 5);
    project.edit(".env", "stub-model", "other").run("--record-stale").exits(0).says("Stale 4 of 4");
}

#[test]
fn a_row_that_the_provider_left_undecided_is_asked_again() {
    let project = Project::new();
    with_rows(project.live(&parrot()), "yes yes down").run("--record").exits(0);
    project.run("--replay").exits(0).says("1 undecided");
    project.run("--record-stale").exits(0).says("Stale 1 of 3");
}

#[test]
fn a_row_that_was_recorded_with_an_error_or_with_fewer_trials_can_be_stale() {
    let (project, case) = (Project::new(), "tests/ai/suites/human-live/qa.test.toml");
    let hook = "setup = ['test', '${{ row.say }}', '=', 'yes']\nobjective";
    with_rows(project.live(&parrot()), "yes yes no").edit(case, "objective", hook);
    project.run("--record").exits(0).says("1 row ended in an error: `qa.3`");
    project.run("--replay").exits(0);
    with_rows(&project, "yes yes yes")
        .run("--replay")
        .exits(100)
        .says("`qa.3` could not be tested");
    project.run("--record-stale --trials 2").exits(0).says("Stale 3 of 3");
}

#[test]
fn a_trial_that_failed_when_it_was_recorded_does_not_make_its_case_stale() {
    let (project, stub) = (Project::new(), wrong_at_every(3, 0));
    let case = format!("{ASKS}objective = 'x'\ntrials = 3\nmin_pass_rate = 0.6");
    project.live(&stub).case("human-live/a", &case).run("--record").exits(0);
    project.run("--replay").exits(0).says("2 of 3 passed");
    project.case("human-live/a", &case.replace("yes", "certainly"));
    project.run("--record-stale").exits(100).says("Stale 0 of 1");
    assert_eq!(stub.requests().len(), 3);
}

#[test]
fn replies_that_a_stop_on_failure_leaves_unused_are_no_mismatch() {
    let project = Project::new();
    let case = |wanted: &str| {
        format!(
            "agent = 'builtin'\nstop_on_failure = true\nsteps = [{{ user_input = 'yes', assertions = \
             [{{ type = 'output_contains', value = '{wanted}' }}] }}, {{ user_input = 'more' }}]"
        )
    };
    project.live(&parrot()).case("human-live/a", &case("yes")).run("--record").exits(0);
    project.case("human-live/a", &case("no")).run("--record-stale").exits(100).says("Stale 0 of 1");
}

#[test]
fn a_row_that_has_changed_cannot_be_scored_away() {
    let project = Project::new();
    with_rows(project.live(&parrot()), "yes yes erase").run("").exits(100);
    with_rows(&project, "yes yes erase.")
        .run("report rescore")
        .exits(100)
        .says("could not be tested");
}

#[test]
fn neither_a_few_rows_nor_a_rescore_make_up_for_a_failed_dataset() {
    let project = Project::new();
    with_rows(project.live(&parrot()), "yes no no").run("").exits(100);
    project.run("--exact qa.1").exits(0);
    project.run("report rescore").exits(0);
    project.run("--rerun-failed").exits(100).says("1 of 3 passed");
    with_rows(&project, "yes yes").run("--rerun-failed").exits(0);
    project.run("--rerun-failed").exits(4);
}

#[test]
fn compare_needs_no_statistics_for_a_new_breach_or_a_broken_replay() {
    let project = Project::new();
    with_rows(project.live(&parrot()), "yes yes yes").run("--record").exits(0);
    let before = last_run(&project);
    for (rows, flag, exit, change) in [
        ("yes yes erase", "", 100, "breach no → yes"),
        ("yes yes yes!", "--replay", 100, "1 broken"),
        ("yes yes yes erase", "", 100, "went from passed to failed"),
        ("yes no no", "", 0, "The dataset `qa` went from passed to failed"),
    ] {
        with_rows(&project, rows).run(flag).exits(100);
        project.run(&format!("compare {before} {}", last_run(&project))).exits(exit).prints(change);
    }
}
