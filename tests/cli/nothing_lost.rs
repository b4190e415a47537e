//! Nothing that is stored is lost or confused.

use std::fs;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::puppet::Chat;
use crate::support::{IS_OK, Project, Stub, call, has, passing, row, stub, wait_until};

#[test]
fn prune_keeps_what_a_link_leads_to() {
    let (project, stub) = (Project::bare(), Stub::new(|_| stub::text("Hello")));
    project.case(
        "human-live/hi",
        "agent = 'builtin'\nobjective = 'Hi'\nassertions = [{ type = 'responds' }]",
    );
    project.live(&stub).run("--record").exits(0);
    let folder = project.root.join("tests/ai/recordings");
    symlink("human-live", folder.join("live")).unwrap();
    fs::rename(folder.join("human-live/hi.json"), folder.join("human-live/shared.json")).unwrap();
    symlink("shared.json", folder.join("human-live/hi.json")).unwrap();
    project.run("recordings --prune").exits(0);
    project.run("--replay").exits(0);
}

#[test]
fn scoring_an_old_run_leaves_the_newest_and_its_snapshots_alone() {
    let project = Project::new();
    project.case(
        "capability/a",
        &call("echo", "{ it = '${{ env.WORD }}' }", "{ type = 'snapshot', value = 'output' }"),
    );
    let saying =
        |word: &str, flags: &str| project.shell(&format!("WORD={word} \"$0\" agent-test {flags}"));
    saying("one", "--accept").exits(0);
    let old = project.run_folders().pop().unwrap();
    saying("two", "").exits(100);
    let snapshots = project.files_below("tests/ai/suites/capability/snapshots");
    project.run(&format!("report rescore {old:?}")).exits(0);
    assert_eq!(project.files_below("tests/ai/suites/capability/snapshots"), snapshots);
    project.run("report export").prints("failed");

    project
        .case("capability/a", &passing())
        .run("")
        .exits(0)
        .says("no case is left for 1 snapshot");
}

#[test]
fn an_export_does_not_mix_with_an_earlier_one() {
    let project = Project::new();
    project.case("capability/a", &passing()).case("capability/b", &passing());
    let export = || project.run("report export --format atif --out out");
    project.run("").exits(0);
    export().exits(0);
    export().exits(0);
    project.run("--exact b").exits(0);
    export().exits(96).says("from another export");
}

#[test]
fn clean_removes_what_a_killed_sweep_left() {
    let project = Project::new();
    let steps =
        format!("steps = [{{ call = 'echo', assertions = [{IS_OK}] }}, {{ wait = '60s' }}]");
    project.case("capability/a", &format!("timeout = '90s'\nenvironment.files.mark = ''\n{steps}"));
    let sweep = project.start("sweep");
    wait_until("it runs", || {
        walkdir::WalkDir::new(project.temp_dir())
            .into_iter()
            .flatten()
            .any(|it| it.file_name() == "mark")
    });
    let left = || fs::read_dir(project.temp_dir()).unwrap().count();
    let while_it_runs = left();
    project.run("report clean").exits(0);
    assert_eq!(left(), while_it_runs);
    sweep.signal(Signal::SIGKILL);
    sweep.finish();
    project.run("report clean").exits(0);
    assert_eq!(left(), 0);
}

#[test]
fn an_intermittent_finding_keeps_the_attempt_that_failed() {
    let project = Project::bare();
    let mark = project.root.join("mark");
    let once = format!(
        "case $reply in 401*) [ -e {mark:?} ] || {{ touch {mark:?}; echo lost the race >&2; kill -SEGV $$; }}; exit 1;; esac"
    );
    let script = Chat::new().gets("").runs(&once).runs("echo done").script;
    let case = json!({"objective": script, "mocks": {"llm": {"responses": [{"response": "done"}]}}, "assertions": [has("output_equals", "done")]});
    project.puppet().group("scenario/a", json!({}), [row("a", "", case)]);
    let report = project.run("sweep --fault key-refused --message-format json").json();
    let folder =
        report["undecided"][0]["evidence"].as_str().unwrap_or_else(|| panic!("{report:#}"));
    assert!(project.read(&format!("{folder}/summary.md")).contains("lost the race"));
}

#[test]
fn hundreds_of_changed_files_fit_on_a_screen() {
    let script = "for n in $(seq 400); do : > $n; done";
    let project = Project::new();
    project.case(
        "capability/a",
        &call(
            "misbehave",
            &format!("{{ how = 'shell', script = '{script}' }}"),
            "{ type = 'workspace_unchanged' }",
        ),
    );
    let run = project.run("").exits(100).says("400 in all").says("call     misbehave");
    assert!(run.stderr.lines().count() < 40, "{}", run.stderr);
}
