//! `report show`, `open`, `rebuild` and `clean`, and text that must stay text.

use std::fs;

use crate::support::{Project, call, failing, misbehaving, passing, wait_until};

const NASTY: &str = r#""</script><img src=x onerror=alert(1)> ]]> | `x` \u0000\u001b[2J\n::error::forged\n##[error]forged""#;

pub fn project_with_nasty_output() -> Project {
    let project = Project::new();
    let case = format!(
        "[[tests]]\nname = '<b>name'\ndescription = {NASTY}\n{}",
        call(
            "echo",
            &format!("{{ value = {NASTY} }}"),
            &format!("{{ type = 'responds', not = true, message = {NASTY} }}")
        )
    );
    project.case("capability/nasty", &case).case(
        "capability/stderr",
        &misbehaving("become_shell", "printf '::error::forged\\n\\033[2J' >&2"),
    );
    project
}

#[test]
fn others_text_stays_text_everywhere() {
    let project = project_with_nasty_output().env("GITHUB_ACTIONS", "true");
    let project = project.env("GITHUB_STEP_SUMMARY", "summary.md");
    let runs = [project.run("--no-capture").exits(100), project.run("report show").exits(0)];
    let screens: String = runs
        .into_iter()
        .map(|run| run.never_shows("\x1b").never_shows("\0").never_shows("##["))
        .map(|run| run.stdout + &run.stderr)
        .collect();
    let commands: Vec<_> =
        screens.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert!(
        commands.len() == 2
            && commands[0]
                .starts_with("::error file=tests/ai/suites/capability/nasty.test.toml,line=4,"),
        "{commands:#?}"
    );

    let folder = project.run_folders().remove(0);
    let page = fs::read_to_string(folder.join("index.html")).unwrap();
    assert!(
        !page.contains("<img") && !page.contains("<b>name") && page.contains("\\u003cimg src=x")
    );
    let junit = fs::read_to_string(folder.join("junit.xml")).unwrap();
    let mut reader = quick_xml::Reader::from_str(&junit);
    while reader.read_event().unwrap() != quick_xml::events::Event::Eof {}
    assert!(
        !junit.contains(['\0', '\x1b'])
            && !junit.contains("<img")
            && junit.contains("failures=\"1\" errors=\"1\""),
        "{junit}"
    );
    let code_spans = regex::Regex::new("``.*?``|`[^`]*`").unwrap();
    for markdown in
        [project.read("summary.md"), project.attempt("nasty.<b>name").read("summary.md")]
    {
        let outside_code = code_spans.replace_all(&markdown, "").into_owned();
        assert!(
            markdown.contains("<img")
                && !outside_code.contains("<img")
                && !outside_code.contains("<b>"),
            "{markdown}"
        );
    }
}

#[test]
fn rebuild_gives_the_same_bytes_and_reads_a_torn_log_as_interrupted() {
    let project = Project::new();
    project
        .case(
            "capability/a",
            &call(
                "echo",
                "{ value = 0.1000000000000003 }",
                "{ type = 'output_equals', value = 1e-7 }",
            ),
        )
        .run("")
        .exits(100);
    let (before, attempt) = (project.files_below("tests/report"), project.attempt("a"));
    for path in
        before.keys().filter(|path| !path.ends_with("events.jsonl") && !path.ends_with("run.json"))
    {
        fs::remove_file(path).unwrap();
    }
    fs::remove_dir_all(project.root.join("tests/ai")).unwrap();
    project.run("report rebuild").exits(0);
    assert_eq!(project.files_below("tests/report"), before);

    let (log, rebuild) =
        (attempt.read("events.jsonl"), format!("report rebuild '{}'", attempt.0.display()));
    let with_log = |text: &str| fs::write(attempt.0.join("events.jsonl"), text).unwrap();
    with_log(&log.replacen(
        "\"type\":\"step_started\"",
        "\"type\":\"from_the_future\",\"more\":1",
        1,
    ));
    project.run(&rebuild).exits(0);
    assert_eq!(attempt.metrics()["caseErrorCode"], "assertion_failed");
    with_log(&log[..log.len() - 9]);
    project.run(&rebuild).exits(0);
    assert_eq!(attempt.metrics()["caseErrorCode"], "interrupted");
    with_log(&log.replacen("\"formatVersion\":2", "\"formatVersion\":3", 1));
    project.run(&rebuild).exits(96).says("has format version 3");
    assert_eq!(attempt.metrics()["caseErrorCode"], "interrupted");
}

#[test]
fn show_and_open_find_the_last_run() {
    let project =
        Project::new().env("BROWSER", "sh -c 'echo \"$0\" > opened.tmp; mv opened.tmp opened'");
    project
        .case("capability/good", &passing())
        .case("capability/bad", &failing())
        .run("report show")
        .exits(96)
        .says("no run to show");
    project.run("").exits(100);
    project
        .run("report show")
        .exits(0)
        .prints("FAIL capability bad")
        .prints("fail: failed it failed")
        .never_shows("capability good");
    project.run("report show good").exits(0).prints("PASS capability good");
    project.run("report open").exits(0);
    wait_until("the browser starts", || project.root.join("opened").exists());
    assert_eq!(
        project.read("opened").trim(),
        project.run_folders()[0].join("index.html").to_str().unwrap()
    );
}

#[test]
fn clean_keeps_the_newest_spares_a_run_in_progress_and_removes_only_its_own() {
    let project = Project::new();
    project.case("capability/a", &failing()).case(
        "capability/waits",
        &misbehaving(
            "shell",
            "cd \"${{ package }}\"; touch started; until [ -e go ]; do sleep 0.02; done",
        ),
    );
    let runner = project.start("run waits");
    wait_until("the tool runs", || project.root.join("started").exists());
    let attempts =
        [(); 3].map(|()| (project.run("run --exact a").exits(100), project.attempt("a")).1);
    fs::write(attempts[0].0.join("my-notes.txt"), "mine").unwrap();
    project
        .run("report clean --keep 1")
        .exits(0)
        .says("2 runs, 2 attempts and 3 kept work folders");
    assert_eq!(fs::read_dir(&attempts[0].0).unwrap().count(), 1);
    assert!(!attempts[1].0.exists());
    attempts[2].assert_whole();
    project.file("go", "");
    runner.finish().exits(0);
    assert_eq!(
        (project.run_folders().len(), fs::read_dir(project.temp_dir()).unwrap().count()),
        (2, 0)
    );
}
