//! What `sweep`, `probe` and `audit` share.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Project, misbehaving, wait_until};
use crate::sweep::planted;

const HOLLOW: &str = "agent = 'Explore'\nobjective = 'Count.'\n\
    mocks.llm.responses = [{ tool_calls = [{ name = 'count' }] }, { response = 'One.' }]\n\
    assertions = [{ type = 'tool_not_called', value = 'erase' }]";

fn ids(findings: &Value) -> Vec<&str> {
    findings.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect()
}

/// `command` has one finding, which breaks `rule`.
fn check_a_finding(project: &Project, command: &str, rule: &str) {
    let as_json = |flags: &str| project.run(&format!("{command} {flags} --message-format json"));
    let first = as_json("--write").exits(100);
    let found = first.json();
    let [id] = ids(&found["findings"])[..] else { panic!("{found:#}") };
    let finding = &found["findings"][0];
    assert_eq!(finding["rule"], rule);
    assert!(project.read(found["junit"].as_str().unwrap()).contains("<failure"));
    assert!(project.read(found["page"].as_str().unwrap()).contains(id));

    let again = finding["command"].as_str().unwrap().strip_prefix("cargo agent-test ").unwrap();
    project.run(again).exits(100).prints(&format!("FINDING {id}"));
    let written = finding["written"].as_str().unwrap();
    project.run(&format!("run '{written}'")).exits(100).says("1 case run").says(rule);

    project.file(written, project.read(written) + "# mine\n");
    let kept = as_json("--write").says("is there already").json();
    assert!(
        kept["findings"][0]["written"].is_null() && project.read(written).ends_with("# mine\n")
    );

    project.file("known.json", first.stdout);
    assert_eq!(ids(&as_json("--baseline known.json").exits(0).json()["known"]), [id]);
    project.settings(&format!("sweep.waive = [{{ rule = '{rule}', reason = 'it is meant' }}]"));
    assert_eq!(ids(&as_json("").exits(0).json()["waived"]), [id]);
}

#[test]
fn a_finding_of_each_is_reported_repeated_written_known_and_waived() {
    check_a_finding(Project::new().case("scenario/a", HOLLOW), "audit", "not-hollow");
    check_a_finding(&Project::new(), "probe first_char --inputs 12", "no-crash");
    let project = planted().env("BUG", "ignores-denial");
    check_a_finding(&project, "sweep notes --fault denial", "denial-holds");
}

#[test]
fn a_case_with_a_stand_in_passes_only_if_it_catches_it() {
    let project = Project::new();
    let case = format!("stand_in = 'idle'\n{HOLLOW}");
    project.case("scenario/a", &case).run("").exits(100).says("not-hollow");
    project.case(
        "scenario/a",
        &case.replace("'tool_not_called', value = 'erase'", "'tool_called', value = 'count'"),
    );
    project.run("").exits(0);
    project.assert_rescore_agrees();
    project.case(
        "scenario/b",
        &HOLLOW.replace(
            "'tool_not_called', value = 'erase'",
            "'file_contains', path = 'none', value = 'x', not = true",
        ),
    );
    project
        .run("audit")
        .exits(0)
        .prints("NOT TRIED b: only `file_contains.1` could fail the stand-in");
    project.case(
        "scenario/b",
        &(project.read("tests/ai/suites/scenario/b.test.toml") + "\nstand_in = 'idle'"),
    );
    project.run("--exact b").exits(100).says("could not be evaluated");
    // The production code has not run.
    let coverage = project.run("coverage --no-run --message-format json").json();
    assert_eq!(coverage["tools"]["covered"], json!(0));
}

#[test]
fn a_case_in_rust_is_swept_by_the_steps_that_it_took() {
    let project = Project::copy_of("unruly");
    let swept = project.run("sweep dialogue --fault key-refused --message-format json").json();
    assert_eq!(json!([swept["cases"], swept["notTried"]]), json!([1, []]), "{swept:#}");
    assert!(swept["attempts"].as_u64().unwrap() >= 2, "{swept:#}");
}

#[test]
fn an_attempt_whose_short_timeout_passed_while_the_runner_stood_still_is_tried_again() {
    // Three attempts come before the first that has a short timeout.
    let script =
        "cd \"${{ package }}\"; mkdir base || mkdir twin || mkdir rehearsal || ! mkdir variant ||
        until [ -e go-on ]; do sleep 0.1; done";
    let project = Project::new();
    project.case("capability/a", &format!("timeout = '5s'\n{}", misbehaving("shell", script)));
    let sweep = project.start("sweep --fault none");
    wait_until("the variant runs", || project.root.join("variant").exists());
    sweep.signal(Signal::SIGSTOP);
    project.file("go-on", "");
    std::thread::sleep(Duration::from_secs(6));
    sweep.signal(Signal::SIGCONT);
    sweep.finish().exits(0).says("1 slow attempt with the full timeout").says(": 0 findings\n");
}
