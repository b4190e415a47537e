//! Evidence belongs to its run: no command reads, counts or deletes another's, or stores a secret.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::puppet::{self, CHAT, Chat, UNREAD, post};
use crate::support::{IS_OK, Project, Stub, call, failing, passing, row, stub, unruly};

const SAYS_YES: &str = "agent = 'builtin'\nobjective = 'x'\nassertions = [{ type = 'output_equals', value = 'yes' }]\n";

fn answering(words: &[&str]) -> Stub {
    Stub::in_order(words.iter().map(|word| stub::text(word)).collect())
}

fn covered(project: &Project, flags: &str) -> Vec<String> {
    let report = project.run(&format!("coverage --no-run --message-format json {flags}")).json();
    let tools = report["tools"]["details"].as_array().unwrap().iter();
    let name = |it: &Value| ["package", "name"].map(|key| it[key].as_str().unwrap()).join("/");
    let mut names: Vec<_> = tools.filter(|it| it["covered"] == true).map(name).collect();
    names.sort();
    names
}

fn ran(project: &Project) -> Vec<String> {
    let run = project.last_run();
    run["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["caseId"].as_str().unwrap().into())
        .collect()
}

/// The packages `sample` and `member`, each with a case `same`.
fn twins(of_member: &str) -> Project {
    let project = Project::new().with_default_sandbox();
    let manifest =
        project.read("Cargo.toml").replace("sample", "member").replace("[workspace]\n", "");
    project
        .edit("Cargo.toml", "[workspace]\n", "[workspace]\nmembers = ['member']\n")
        .file("member/Cargo.toml", manifest)
        .file("member/src/lib.rs", "")
        .file("member/tests/ai/suites/capability/same.test.toml", of_member)
        .case("capability/same", &call("echo", "{ value = 'at the root' }", IS_OK));
    project
}

#[test]
fn cases_of_one_name_in_a_workspace_keep_their_own_evidence() {
    let project = twins(&call("shape", "{ text = 'in the member' }", IS_OK));
    project.run("--workspace -j2 --partition hash:1/1").exits(0);
    project.run("report show same").exits(0).prints("at the root").prints("in the member");
    assert_eq!(covered(&project, "--workspace"), ["member/shape", "sample/echo"]);
    project.run("report merge tests/report").exits(0);
    project.run("report clean --keep 1").exits(0);
    assert_eq!(project.run_folders().len(), 1);
    project.run("report show same").exits(0).prints("at the root").prints("in the member");

    let project = twins(&failing());
    project.run("--workspace").exits(100);
    project.run("-p sample").exits(0);
    project.run("--workspace --rerun-failed").exits(100);
    assert_eq!(ran(&project), ["same"]);
    assert_eq!(project.result("same")["package"], "member");
}

#[test]
fn only_shards_of_one_run_are_merged() {
    let stub = answering(&["yes"]);
    let merge = |second: &str, edit: &str| {
        let project = Project::bare();
        for name in ["a", "b", "c", "d"] {
            project.live(&stub).case(&format!("human-live/{name}"), SAYS_YES);
        }
        project.run("--partition hash:1/2 --no-tests pass").exits(0);
        project.case("human-live/a", &SAYS_YES.replace("'x'", edit));
        project.run(&format!("--partition hash:2/2 --no-tests pass {second}")).exits(0);
        project.run("report merge tests/report")
    };
    merge("", "'x'").exits(0);
    for (flags, objective) in
        [("", "'y'"), ("--model other", "'x'"), ("--trials 2", "'x'"), ("--retries 2", "'x'")]
    {
        merge(flags, objective).exits(96).says("are not shards of one run");
    }

    let project = Project::new();
    project.case("capability/a", &crate::support::passing());
    for shard in [1, 2] {
        project.shell("git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a").exits(0);
        project.run(&format!("--partition hash:{shard}/2 --no-tests pass")).exits(0);
    }
    project.run("report merge tests/report").exits(96).says("at different commits");
}

#[test]
fn a_failure_is_owed_a_rerun_until_it_has_passed() {
    let project = Project::new();
    project.case("capability/a", &failing()).case("capability/b", &failing());
    project.case("capability/c", &passing()).run("").exits(100);
    project.case("capability/a", &passing()).run("--rerun-failed --exact a").exits(0);
    project.run("--exact c").exits(0);
    project.run("--rerun-failed").exits(100);
    assert_eq!(ran(&project), ["b"]);
    project.case("capability/b", &passing()).run("--rerun-failed").exits(0);
    assert_eq!(ran(&project), ["b"]);
}

#[test]
fn clean_counts_only_runs_in_which_something_ran() {
    let project = Project::new();
    project.case("capability/a", &failing()).case("capability/b", &passing());
    project.run("--exact a").exits(100);
    let evidence = project.attempt("a");
    project.run("run no-such-case").exits(4);
    project.run("report clean --keep 1").exits(0);
    evidence.assert_whole();
    project.run("--exact b").exits(0);
    project.run("report clean --keep 1").exits(0);
    assert!(!evidence.0.exists());
    project.attempt("b").assert_whole();
}

#[test]
fn a_stored_result_covers_only_for_the_case_as_it_ran() {
    let project = Project::new();
    project.case("capability/a", &passing()).case("capability/b", &call("count", "{}", IS_OK));
    project.run("").exits(0);
    for changed in [call("inspect", "{}", IS_OK), format!("skip = 'later'\n{}", passing())] {
        assert_eq!(covered(project.case("capability/a", &changed), ""), ["sample/count"]);
    }
    assert_eq!(
        covered(project.case("capability/a", &passing()), ""),
        ["sample/count", "sample/echo"]
    );
    project.case("capability/a", &failing()).case("capability/b", &failing());
    project.run("coverage --no-run").exits(96).says("none of the cases as they are now");
}

#[test]
fn the_lucky_trials_of_failed_runs_do_not_add_up_to_a_recording() {
    let case = format!("{SAYS_YES}trials = 3\nmin_pass_rate = 0.6\n");
    let project = Project::bare();
    project.case("human-live/a", &case);
    for words in [["yes", "no", "no"], ["no", "yes", "no"]] {
        project.live(&answering(&words)).run("--record -j1").exits(100);
    }
    let replay = project.run("--replay").says("recording");
    assert!(matches!(replay.code, Some(96 | 100)), "{}", replay.stderr);
    project.live(&answering(&["yes"])).run("--record").exits(0);
    project.run("--replay").exits(0);
}

#[test]
fn compare_is_not_green_where_the_later_run_has_no_verdict() {
    let project = Project::new();
    project.case("capability/a", &passing()).case("human-live/b", SAYS_YES);
    project.live(&answering(&["yes"])).run("").exits(0);
    let compare_with_next = |code| {
        project.run("").exits(code);
        let folders = project.run_folders();
        project.run(&format!("compare {:?} {:?}", folders[0], folders.last().unwrap()))
    };
    compare_with_next(0).exits(0).never_shows("no verdict");
    project.live(&Stub::new(|_| stub::error(403, "region", "not here")));
    compare_with_next(106).exits(106).prints("no verdict on 1 case");
    project.file(".env", "");
    compare_with_next(0).exits(106).prints("no verdict on 1 case");
    project.case("capability/a", &failing());
    compare_with_next(100).exits(100);
}

#[track_caller]
fn assert_not_stored(project: &Project, texts: &[&str]) {
    let stored = [project.files_below("tests/report"), project.files_below("tests/ai/recordings")];
    for (path, content) in stored.iter().flatten() {
        for text in texts {
            assert!(!content.contains(text), "{text} is in {}", path.display());
        }
    }
}

#[test]
fn a_credential_that_a_setting_passes_on_is_not_stored() {
    let project =
        Project::bare().env("SHOP_LOGIN", "tiger/lily+0123456789").env("PLAIN", "daisy-0123456789");
    project
        .file(".env", "DB_TOKEN=orchid-0123456789\n")
        .settings(&format!(
            "harness.command = [{:?}]\n\
             agents.a.command = ['sh', '-c', 'echo $0 $SHOP_SECRET $PLAIN tiger/lily%2B0123456789', '${{{{ env.DB_TOKEN }}}}']\n\
             agents.a.env.SHOP_SECRET = '${{{{ env.SHOP_LOGIN }}}}'",
            unruly("harness")
        ))
        .case("capability/no-agent", &call("inspect", "{}", "{ type = 'output_contains', value = 'lily' }"))
        .case(
            "scenario/prints",
            "agent = 'a'\nobjective = 'x'\nmodel_calls = 0\nmocks.llm.default_response = '-'\n\
             assertions = [{ type = 'output_matches', value = 'orchid.*lily' }]",
        );
    for id in ["no-agent", "prints"] {
        project.run(&format!("--exact {id}")).exits(0);
        assert!(project.attempt(id).read("events.jsonl").contains("daisy-0123456789"));
    }
    assert_not_stored(&project, &["lily+0123", "lily%2B0123", "orchid-0123"]);
}

#[test]
fn a_secret_in_a_query_or_split_over_a_stream_is_not_recorded() {
    let record = |pieces: [&'static str; 2]| {
        let stub = Stub::new(move |request| match request.head.lines().next().unwrap() {
            line if line.contains(CHAT) => stub::text("done"),
            line if line.contains(UNREAD) => {
                puppet::sse(pieces.map(|it| json!({"delta": {"text": it}})))
            }
            _ => stub::http(200, "", json!({"data": []})),
        });
        let script = post("/embeddings?word=$WORD", json!({}), "") + &post(UNREAD, json!({}), "");
        let case = json!({"objective": Chat::new().runs(&script).answers(), "assertions": [{"type": "responds"}]});
        let project = Project::bare().env("WORD", "violet-0123456789");
        project.settings("secrets = ['WORD']").puppet().live(&stub);
        project.group("human-live/s", json!({"approval": "auto-approve"}), [row("a", "", case)]);
        let run = project.run("--record");
        assert!(stub.requests()[0].head.contains("word=violet-0123456789"));
        assert_not_stored(&project, &["et-0123456789"]);
        (run, project.files_below("tests/ai/recordings").into_values().collect::<String>())
    };
    let (run, recorded) = record(["the word is viol", "in, and no other"]);
    run.exits(0);
    assert!(recorded.contains("/embeddings") && recorded.contains("and no other"), "{recorded}");
    let (run, recorded) = record(["the word is viol", "et-0123456789"]);
    run.exits(100).says("a secret is split over its events");
    assert_eq!(recorded, "");
}

#[test]
fn a_recording_of_bytes_that_are_no_text_holds_no_secret() {
    let stub = Stub::raw(|request, stream| {
        if request.head.contains(CHAT) {
            return stream.write_all(stub::text("done").as_bytes());
        }
        let head = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n\xff";
        stream.write_all(&[head, stub::KEY.as_bytes()].concat())
    });
    let script = Chat::new().runs(&post("/audio/speech", json!({}), "")).answers();
    let case = json!({"objective": script, "assertions": [{"type": "responds"}]});
    let project = Project::bare();
    project.puppet().live(&stub);
    project.group("human-live/s", json!({"approval": "auto-approve"}), [row("a", "", case)]);
    project.run("--record").exits(0);
    let recorded: String = project.files_below("tests/ai/recordings").into_values().collect();
    let masked = json!(b"\xff[REDACTED]").to_string();
    assert!(recorded.split_whitespace().collect::<String>().contains(&masked), "{recorded}");
}

#[test]
fn the_shells_credentials_are_neither_inherited_nor_stored_unless_they_are_none() {
    let project = Project::bare()
        .env("AWS_SECRET_ACCESS_KEY", "aster-0123456789")
        .env("DATABASE_URL", "postgres://app:peony-0123456789@db/app")
        .env("DB_LOGIN", "iris-4x!")
        .env("SORT_KEY", "last_modified");
    project.settings("secrets = ['DB_LOGIN']\nagents.a.command = ['sh', '-c', 'echo \"[$AWS_SECRET_ACCESS_KEY$DATABASE_URL] $DB_LOGIN $SORT_KEY\"; cat by-hook']");
    let case = "agent = 'a'\nobjective = 'x'\nmodel_calls = 0\nmocks.llm = {}\n\
        setup = ['sh', '-c', 'echo $AWS_SECRET_ACCESS_KEY $DATABASE_URL > by-hook']\n\
        assertions = [{ type = 'output_matches', value = '^\\[\\] iris.* last_modified\\saster' }]";
    project.case("scenario/a", case).run("").exits(0);
    assert_not_stored(&project, &["aster-0123", "peony-0123", "iris-4x"]);
    assert!(project.attempt("a").read("events.jsonl").contains("[] [REDACTED] last_modified"));
}
