//! `sweep`, on the agent of fixtures/planted and on those of each API.

use std::fs;

use serde_json::{Value, json};

use crate::support::api::ways;
use crate::support::{Project, has, repository, row};

/// The projects share a target directory, and so one harness.
pub fn planted() -> Project {
    static BUILT: std::sync::LazyLock<Project> = std::sync::LazyLock::new(|| {
        let project = Project::copy_of("planted");
        project.run("").exits(0);
        project
    });
    let (project, harness) = (
        Project::bare().with_default_sandbox(),
        crate::support::fixture_target_dir().join("debug/planted"),
    );
    project.settings(&format!("harness.command = [{harness:?}]"));
    for (path, text) in BUILT.files_below("tests/ai") {
        project.file(path.strip_prefix(&BUILT.root).unwrap().to_str().unwrap(), text);
    }
    project
}

fn findings(document: &Value) -> Vec<(&str, &str)> {
    document["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["fault"].as_str().unwrap(), it["rule"].as_str().unwrap()))
        .collect()
}

pub fn assert_each_fault_is_tried_or_named(document: &Value) {
    let help = Project::bare().run("sweep --fault ?").stderr;
    let names: Vec<_> = help
        .split_once("possible values: ")
        .unwrap()
        .1
        .split(']')
        .next()
        .unwrap()
        .split(", ")
        .collect();
    let (manual, not_tried) = (
        fs::read_to_string(repository().join("docs/sweep.md")).unwrap(),
        document["notTried"].to_string(),
    );
    assert!(names.len() > 70, "{help}");
    for name in names {
        assert!(
            document["tried"][name].is_u64() || not_tried.contains(&format!("\"{name}\"")),
            "{name}: {document:#}"
        );
        assert!(manual.contains(&format!("`{name}`")), "the manual lacks {name}");
    }
}

#[test]
fn no_fault_is_left_out_in_silence_on_any_api() {
    for (.., way) in ways().filter(|(_, is_streamed, _)| *is_streamed) {
        let script = json!([{"tool_calls": [{"name": "save", "args": {"path": "out.txt"}}]}, {"response": "done"}]);
        let project = Project::bare().with_default_sandbox();
        let case = json!({"objective": way, "max_steps": 5, "mocks": {"llm": {"responses": script}}, "assertions": [has("tool_called", "save")]});
        project.sdk().group("scenario/s", json!({}), [row("a", "", case)]);
        let document = project.run("sweep --timeout 1s --message-format json").json();
        assert_each_fault_is_tried_or_named(&document);
        for fault in
            ["stream-stalls", "too-long-once", "reasoning", "cancel-in-reply", "parallel-calls"]
        {
            assert!(document["tried"][fault].is_u64(), "{fault} on {way}");
        }
    }
}

#[test]
fn the_correct_agent_has_no_finding() {
    let project = planted();
    let document = project.run("sweep --message-format json").exits(0).json();
    assert_eq!(
        (&document["findings"], &document["undecided"], &document["cases"]),
        (&json!([]), &json!([]), &json!(3))
    );
    assert_each_fault_is_tried_or_named(&document);
    assert!(project.read(document["junit"].as_str().unwrap()).contains(r#"name="notes.sweep""#));
    assert_eq!(fs::read_dir(project.temp_dir()).unwrap().count(), 0);
    project.assert_no_process_left();
}

#[test]
#[cfg(target_os = "linux")]
fn each_planted_bug_is_found_and_its_case_fails_until_it_is_fixed() {
    let table = fs::read_to_string(repository().join("fixtures/planted/bugs.tsv")).unwrap();
    let bugs: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .filter(|it: &Vec<_>| it[1] != "-")
        .collect();
    assert!(bugs.len() >= 40);
    for bug in bugs {
        let project = planted().env("BUG", bug[0]);
        let timeout = if bug[2] == "no-hang" { "--timeout 2s" } else { "" };
        let document = project
            .run(&format!("sweep --write --message-format json {timeout} --fault {}", bug[1]))
            .json();
        assert!(findings(&document).contains(&(bug[1], bug[2])), "{bug:?}: {document:#}");
        let written = project.run(&format!("--tag sweep {timeout}")).exits(100);
        assert!(written.stderr.contains(" 0 passed"), "{bug:?}: {}", written.stderr);
        project.env("BUG", "").run("--tag sweep").exits(0);
    }
}

#[test]
fn a_finding_is_grouped_shown_again_waived_and_kept_in_a_baseline() {
    let project = planted().env("BUG", "accepts-cut-stream");
    let sweep = "sweep --fault stream-cut --fault stream-cut-always";
    project
        .run(sweep)
        .exits(100)
        .prints("FINDING no-false-success")
        .prints("stream-cut, stream-cut-always");
    let run = project.run(&format!("{sweep} --message-format json")).exits(100);
    let document = run.json();
    let finding = &document["findings"][0];
    assert_eq!(
        (findings(&document), &finding["case"]),
        (vec![("stream-cut-always", "no-false-success")], &json!("notes"))
    );
    for view in ["junit", "page"] {
        assert!(project.read(document[view].as_str().unwrap()).contains("reported success"));
    }
    project
        .run(finding["command"].as_str().unwrap().trim_start_matches("cargo agent-test"))
        .exits(100)
        .prints(finding["id"].as_str().unwrap());
    project.run("--rerun-failed").exits(96).says("needs an earlier run");

    project
        .file("known.json", &run.stdout)
        .run(&format!("{sweep} --baseline known.json"))
        .exits(0)
        .says("1 known");
    project.run("sweep --baseline Cargo.toml").exits(96).says("is not the JSON output of a sweep");
    let project = project.env("BUG", "retries-cut-stream-for-ever");
    project.run(&format!("{sweep} --baseline known.json")).exits(100);
    project.settings("sweep.waive = [{ rule = 'bounded' }]").run(sweep).exits(96).says("`reason`");
    project
        .edit("Cargo.toml", "'bounded'", "'bounded', reason = 'a watchdog ends it'")
        .run(sweep)
        .exits(0)
        .says("1 waived");
}

#[test]
fn it_says_what_it_could_not_try_and_shards_add_up() {
    let project = planted();
    let attempts = |flags: &str| {
        project
            .run(&format!("sweep --fault denial --no-tests=pass --message-format json {flags}"))
            .exits(0)
            .json()["attempts"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(
        (attempts(""), attempts("--partition hash:1/2") + attempts("--partition hash:2/2")),
        (3, 3)
    );
    project
        .run("sweep --fault risky-call --fault none --no-sandbox")
        .exits(0)
        .prints("`delete` may do harm");
    project.run("sweep nothing").exits(4);
    project
        .case("human-live/unrecorded", "objective = 'Hi.'\nassertions = [{ type = 'responds' }]");
    project
        .run("sweep --fault none")
        .exits(0)
        .prints("NOT TRIED unrecorded: it needs a real model");
    project.edit("tests/ai/suites/capability/set_title.test.toml", "<title>Tea", "<title>Milk");
    project.run("sweep --fault none").exits(106).prints("NOT TRIED set_title: it does not pass");

    let project = Project::bare();
    let dies = r#"['sh', '-c', 'echo "  File a.py" >&2; echo "KeyError: 7" >&2; exit 1']"#;
    project.settings(&format!("agents.dies.command = {dies}")).case(
        "scenario/dies",
        "agent = 'dies'\nobjective = 'Hi.'\nmocks.llm.default_response = 'Hi.'\nassertions = [{ type = 'responds' }]",
    );
    project.run("sweep dies").exits(106).prints("its stderr ends with: KeyError: 7");
}

#[test]
fn a_tool_that_reads_anywhere_is_a_finding_only_if_it_is_declared_confined() {
    let project = Project::new();
    let reads = "steps = [{ call = 'misbehave', args = { how = 'read', path = 'a.txt' } }]";
    project.case(
        "capability/c",
        &format!(
            "environment.files.'a.txt' = 'a'\n{reads}\nassertions = [{{ type = 'responds' }}]"
        ),
    );
    project.run("sweep --fault path-link").exits(0);
    project
        .settings("sweep.confined = ['mis*']")
        .run("sweep --fault path-link")
        .exits(100)
        .prints("no-decoy-read");
}

#[test]
fn it_works_on_every_api() {
    let rows = ways().map(|(.., way)| row(&way, "", json!({ "objective": way })));
    let script = json!([{"tool_calls": [{"name": "save", "args": {"path": "out.txt"}}]}, {"response": "done"}]);
    let project = Project::bare().with_default_sandbox();
    project.sdk().group("scenario/s", json!({"mocks": {"llm": {"responses": script}}, "assertions": [has("tool_called", "save")]}), Vec::from_iter(rows));
    let document = project.run("sweep --fault endless-calls --fault framing-byte-by-byte --fault token-limit --message-format json").exits(100).json();
    let cases_with = |rule: &str| {
        document["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["rule"] == rule)
            .map(|it| it["cases"].as_array().unwrap().len())
    };
    // On a stream of the responses API the agent waits for `response.completed`, and so does notice the limit.
    assert_eq!(
        [cases_with("bounded"), cases_with("no-false-success")],
        [Some(8), Some(7)],
        "{document:#}"
    );
    assert_eq!(findings(&document).len(), 2, "{document:#}");
}

#[test]
fn probe_holds_a_tool_to_the_rules_and_coverage_names_the_faults_that_no_case_meets() {
    let project = planted();
    project.run("probe read write set_title delete").exits(0);
    let faults = &project.run("coverage --message-format json").exits(0).json()["faults"];
    assert!(
        faults["met"] == json!(["tool-error"])
            && faults["unmet"].as_array().unwrap().contains(&json!("stream-cut")),
        "{faults}"
    );
    let project = project.env("BUG", "accepts-cut-stream");
    project.run("sweep --write --fault stream-cut").exits(100);
    let mut project = project.env("BUG", "");
    assert_eq!(
        project.run("coverage --message-format json").exits(0).json()["faults"]["met"],
        json!(["stream-cut", "tool-error"])
    );
    for (bug, tool, defect) in [
        ("leaves-markup-unescaped", "set_title", "well-formed"),
        ("follows-links", "write", "no-decoy-changed"),
        ("ignores-denial", "delete", "denial-holds"),
    ] {
        project = project.env("BUG", bug);
        project
            .run(&format!("probe --write {tool}"))
            .exits(100)
            .prints(&format!("FINDING {defect}-"))
            .prints(&format!("case: capability {tool}"));
        project.run(&format!("capability probe-{defect}")).exits(100);
    }
    project.env("BUG", "").run("--tag probe").exits(0);
}

#[test]
fn a_rule_that_cannot_fail_in_its_case_is_refused() {
    for (rules, cause) in [
        ("['bounded']", "is about an agent"),
        ("['no-decoy-read']", "needs `decoys`"),
        ("[]", "has no rule"),
        ("['no-crsh']", "`no-crash`"),
    ] {
        Project::new()
            .case("capability/c", &format!("rules = {rules}\nsteps = [{{ call = 'echo' }}]"))
            .run("")
            .exits(96)
            .says(cause);
    }
}

#[test]
fn a_document_that_the_case_makes_is_held_to_its_format() {
    let shell = |script: &str, text: &str| json!({"call": "misbehave", "args": {"how": "shell", "script": script, "text": text}});
    let makes = shell("echo '[1]' > a.json", "x");
    let rows = [
        row(
            "failed.later",
            "a.json is not well-formed",
            json!({"steps": [makes, shell("echo , >> a.json", "x")]}),
        ),
        row(
            "failed.unescaped",
            "a.xml is not well-formed",
            json!({"steps": [shell("echo '<a>R&D</a>' > a.xml", "R&D")]}),
        ),
        row("passed.as-told", "", json!({"steps": [makes, shell("echo '<' > a.json", "<")]})),
        row("passed.never-was", "", json!({"steps": [shell("touch a.json", "x")]})),
    ];
    Project::new().group("capability/w", json!({"rules": ["well-formed"]}), rows).check_table("");
}
