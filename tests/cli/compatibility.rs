//! The runner and the library are installed apart, so each must work with other versions of the other.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Run, call, repository, unruly};

/// The commit of each release.
const RELEASES: [&str; 2] = ["be4be1e", "be819e4"];

/// A release's files, from git history. They stay in one place, so that they are built only once.
fn source_of(release: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("releases").join(release);
    if !folder.exists() {
        let unpacked = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut unpack = Command::new("bash");
        unpack.args(["-o", "pipefail", "-c", "git archive $0 | tar -x -C \"$1\"", release]);
        Run::of(unpack.arg(unpacked.path()).current_dir(repository())).exits(0);
        std::fs::create_dir_all(folder.parent().unwrap()).unwrap();
        // Another test may have been quicker.
        let _ = std::fs::rename(unpacked.path(), &folder);
    }
    folder
}

#[test]
#[ignore = "needs the git history"]
fn each_releases_demo_passes_on_its_own_library_and_on_todays() {
    for old in RELEASES.map(source_of) {
        for library in [&old, repository()] {
            let demo = Project::copy_from(&old.join("fixtures/demo"), library);
            demo.run("--replay").exits(0).says("15 cases run: 15 passed");
        }
    }
}

/// Each public item of the library in this folder, with its signature.
fn public_items(package: &Path) -> BTreeSet<String> {
    let target = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("rustdoc");
    let mut rustdoc = Command::new(env!("CARGO"));
    rustdoc.args(["rustdoc", "--lib", "--no-default-features", "--target-dir"]).arg(&target);
    // The JSON output is unstable.
    rustdoc.args(["--", "-Zunstable-options", "--output-format=json"]).env("RUSTC_BOOTSTRAP", "1");
    Run::of(rustdoc.current_dir(package)).exits(0);
    let api = public_api::Builder::from_rustdoc_json(target.join("doc/agent_test.json"));
    api.omit_blanket_impls(true).build().unwrap().items().map(ToString::to_string).collect()
}

/// `Risk` for the item `pub agent_test::Risk::Read`, and nothing for what is no variant or field.
fn owner_of_member(item: &str) -> Option<&str> {
    Some(item.strip_prefix("pub agent_test::")?.split_once("::")?.0)
}

#[test]
#[ignore = "needs the git history"]
fn no_public_item_of_a_release_is_gone_or_changed() {
    let today = public_items(repository());
    for old in RELEASES.map(source_of) {
        let released = public_items(&old);
        assert!(released.iter().any(|item| item.contains("Harness<State>::tool")), "{released:#?}");
        assert_eq!(released.difference(&today).collect::<Vec<_>>(), [""; 0]);
        // A new variant or field of a released type breaks a `match` or a literal.
        let types = BTreeSet::from_iter(released.iter().filter_map(|it| owner_of_member(it)));
        let mut added = Vec::from_iter(today.difference(&released));
        added.retain(|it| owner_of_member(it).is_some_and(|owner| types.contains(owner)));
        assert_eq!(added, [""; 0]);
    }
}

#[test]
fn the_library_answers_an_unknown_command_with_unsupported_and_goes_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let channel = format!("{} token", listener.local_addr().unwrap());
    let mut harness =
        Command::new(unruly("harness")).env("AGENT_TEST_CHANNEL", channel).spawn().unwrap();
    let (mut link, _) = listener.accept().unwrap();
    let sent = [
        json!({"weather": "fine"}),
        json!({"command": {"id": 1, "command": {"teleport": {"to": "mars"}}}}),
        json!({"command": {"id": 2, "command": {"call_tool": {"name": "echo", "args": {"value": 7}, "new_field": 1}}}}),
    ];
    for message in &sent {
        writeln!(link, "{message}").unwrap();
    }
    let lines = BufReader::new(link).lines().take(3);
    let received: Vec<Value> =
        lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert_eq!(received[0]["protocol"], 1);
    assert_eq!(received[1], json!({"reply": {"id": 1, "reply": {"unsupported": "teleport"}}}));
    assert_eq!(received[2], json!({"reply": {"id": 2, "reply": {"done": 7}}}));
    assert!(harness.wait().unwrap().success());
}

#[test]
fn the_runner_answers_an_unknown_request_with_unsupported_and_goes_on() {
    let project = Project::bare();
    let unsupported = "{ type = 'json', path = '/unsupported', value = 'teleport' }";
    project
        .settings(&format!("harness.command = [{:?}]", unruly("other-library")))
        .case(
            "capability/passed.request",
            &format!("description = 'does not support'\n{}", call("asks_anew", "{}", unsupported)),
        )
        .case(
            "capability/error.command",
            &format!(
                "description = 'does not support `call_tool`'\n{}",
                call("is_older", "{}", unsupported)
            ),
        )
        .case(
            "capability/error.reply",
            &format!(
                "description = 'cannot read the harness'\n{}",
                call("replies_anew", "{}", unsupported)
            ),
        )
        .check_table("");
}
