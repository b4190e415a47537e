//! What each format stored. A folder of tests/data is a package as a runner left it, and is never written again.

use std::fs;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use crate::support::{Project, read_json, repository};

fn package(folder: &str) -> Project {
    let (project, stored) = (Project::new(), repository().join("tests/data").join(folder));
    let entries = walkdir::WalkDir::new(&stored).into_iter().flatten();
    for entry in entries.filter(|it| it.file_type().is_file()) {
        let path = entry.path().strip_prefix(&stored).unwrap();
        project.file(&format!("tests/{}", path.display()), fs::read(entry.path()).unwrap());
    }
    project
}

/// What a file says. The page's script and style are today's, and not its data.
fn content(path: &Path, text: &str) -> Value {
    // A failure now also says how its assertion compares.
    let text = &text.replace(" to contain ", " ");
    let data = Regex::new(r#"(?m)^<script type="application/json"[^>]*>(.*)</script>$"#).unwrap();
    match path.extension().unwrap().to_str().unwrap() {
        "html" => data
            .captures_iter(text)
            .map(|it| in_todays_words(&it[1]).parse::<Value>().unwrap())
            .collect(),
        "json" => text.parse().unwrap(),
        _ => text.lines().collect(),
    }
}

/// A page's data is for its own script, which once had a table of models where it now has one of variants.
fn in_todays_words(data: &str) -> String {
    let empty_table = Regex::new(r#","modelColumns":\[[^\]]*\]|,"models":\[\]"#).unwrap();
    empty_table.replace_all(data, "").replace(r#""model":null"#, r#""variant":null"#)
}

/// Today's may say more, and keeps the order.
fn has_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            old.iter().all(|(key, it)| has_all_of(&new[key], it))
        }
        (Value::Array(new), Value::Array(old)) => {
            let mut rest = new.iter();
            old.iter().all(|old| rest.any(|new| has_all_of(new, old)))
        }
        _ => new == old,
    }
}

/// `unanswered` are the cases whose log cannot be judged again.
fn check_is_read_whole(project: &Project, unanswered: &[&str]) {
    let (old_runs, before) = (project.run_folders(), project.files_below("tests/report"));
    project.run("report rebuild").exits(0);
    for (path, old) in &before {
        let (new, old) = (content(path, &fs::read_to_string(path).unwrap()), content(path, old));
        assert!(has_all_of(&new, &old), "{}\n{new}\n{old}", path.display());
    }
    let verdicts = |run: &Path| {
        let cases = read_json(&run.join("run.json"))["cases"].take();
        let verdict =
            |it: &Value| (it["caseId"].as_str().unwrap().to_owned(), it["caseStatus"].clone());
        Vec::from_iter(cases.as_array().unwrap().iter().map(verdict))
    };
    for run in &old_runs {
        project.run(&format!("report rescore '{}'", run.display()));
        for (id, status) in verdicts(run).into_iter().filter(|(_, status)| status != "skipped") {
            let due = if unanswered.contains(&id.as_str()) { "error".into() } else { status };
            assert_eq!(project.result(&id)["caseStatus"], due, "{id}, judged again");
        }
    }
    project.run("--replay").exits(100);
    for run in &old_runs {
        for (id, status) in verdicts(run) {
            assert_eq!(project.result(&id)["caseStatus"], status, "{id}, run again");
        }
        let compare = format!("compare '{}' tests/report --message-format json", run.display());
        let comparison = project.run(&compare).json();
        let changes = comparison["cases"].as_array().unwrap().iter();
        assert!(changes.filter(|it| it["change"] == "same").count() >= 2, "{comparison}");
    }
}

#[test]
fn format_1_is_read_whole() {
    let project = package("format-1");
    project.run("report show stored").exits(0).prints("edit: ok").prints("+fresh");
    project.run("report show steps").exits(0).prints("greets").prints("{\"counter\":2}");
    check_is_read_whole(&project, &["steps"]);
}

#[test]
fn recording_format_2_and_the_evidence_of_its_release_are_read_whole() {
    check_is_read_whole(&package("recording-format-2"), &[]);
}

#[test]
fn evidence_format_2_is_read_whole() {
    check_is_read_whole(&package("evidence-format-2"), &[]);
}
