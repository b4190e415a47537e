//! Finding packages, settings and cases, and refusing what is wrong with them.

use serde_json::json;

use crate::support::{IS_OK, Project, call, failing, passing, unruly};

#[test]
fn all_mistakes_are_listed_at_once_with_their_lines_and_nothing_runs() {
    let project = Project::new();
    let mistakes = [
        (format!("descripton = 'x'\n{}", passing()), "did you mean `description`?"),
        (format!("tags = 'x'\n{}", passing()), "expected a list, found text"),
        (format!("timeout = 'soon'\n{}", passing()), "`soon` is not a duration"),
        (call("ecko", "{}", IS_OK), "did you mean `echo`?"),
        (
            call("echo", "{}", "{ type = 'output_contain', value = 'x' }"),
            "did you mean `output_contains`?",
        ),
        (
            call("echo", "{}", "{ type = 'output_matches', value = '(' }"),
            "invalid regex: unclosed group",
        ),
        (call("echo", "{}", "{ type = 'responds', value = 'x' }"), "unknown key `value`"),
        (call("echo", "{}", "{ type = 'json', path = 'a.b', value = 1 }"), "did you mean `/a/b`?"),
        (
            call("echo", "{}", "{ type = 'property', value.invariant = 'outptu == 1' }"),
            "unknown CEL variable `outptu`",
        ),
        (
            call("echo", "{}", "{ type = 'custom', name = 'counter_it' }"),
            "did you mean `counter_is`?",
        ),
        (call("echo", "{ a = '${{ workdri }}' }", IS_OK), "did you mean `workdir`?"),
        (call("echo", "{}", ""), "this case asserts nothing"),
        (format!("setup = {{ hook = 'greet' }}\n{}", passing()), "did you mean `greets`?"),
        (
            format!("environment.files.'../x' = ''\n{}", passing()),
            "the path `../x` leaves the work directory",
        ),
        (
            format!("required_fixtures = ['/etc/hosts']\n{}", passing()),
            "leaves the fixtures folder",
        ),
        (format!("trials = 0\n{}", passing()), "this must be at least 1"),
        (format!("min_pass_rate = 80\n{}", passing()), "expected a number from 0 to 1"),
        (
            format!("mocks.tools.echo.response = 1\n{}", passing()),
            "move the case to suites/scenario",
        ),
        (call("echo", "{ a = '${{ fixtures.usr }}' }", IS_OK), "did you mean `user`?"),
        (call("echo", "{ a = '${{ fixtures.user }}' }", IS_OK), "user.json:1: invalid JSON"),
        (
            call("echo", "{}", "{ type = 'json_schema', value.requird = ['a'] }"),
            "did you mean `required`?",
        ),
        (
            call(
                "shape",
                "{}",
                "{ type = 'tool_called', value = 'shape', args.txet = 1, not = true }",
            ),
            "did you mean `text`?",
        ),
        (format!("name = \"a\\u0000\"\n{}", passing()), "must not hold a NUL"),
        ("steps = = 1".to_owned(), "invalid TOML"),
    ];
    for ((text, _), n) in mistakes.iter().zip(10..) {
        project.case(&format!("capability/m{n}"), text);
    }
    project.case("capability/fine", &passing()).file("tests/ai/fixtures/data/user.json", "{");
    let mut run = project.run("").exits(96).says(&format!("{} problems", mistakes.len()));
    for ((_, message), n) in mistakes.iter().zip(10..) {
        run = run.says(message).says(&format!("tests/ai/suites/capability/m{n}.test.toml:1:"));
    }
    assert!(!project.root.join("tests/report").exists());
}

#[test]
fn each_suite_keeps_its_boundary_and_names_the_right_one() {
    let agent_case = "agent = 'builtin'\nobjective = 'x'\nassertions = [{ type = 'responds' }]\n";
    for (suite, extra, advice) in [
        ("scenario", "", "move the case to suites/human-live"),
        ("human-live", "mocks.llm.default_response = 'x'", "move the case to suites/scenario"),
        ("capability", "", "suites/scenario (a scripted model) or suites/human-live"),
    ] {
        Project::new()
            .case(&format!("{suite}/x"), &format!("{agent_case}{extra}"))
            .run("")
            .exits(96)
            .says(advice);
    }
    Project::new()
        .case("human-live/x", &passing())
        .run("")
        .exits(96)
        .says("belongs in suites/capability")
        .says("names no agent");
}

#[test]
fn a_mock_or_a_scripted_call_that_nearly_names_a_real_tool_is_refused() {
    let case = |mocks: &str| {
        format!(
            "agent = 'builtin'\nobjective = 'x'\nassertions = [{{ type = 'responds' }}]\n{mocks}"
        )
    };
    let project = Project::new();
    project.case("human-live/a", &case("mocks.tools.erasee.response = 1"));
    project.case(
        "scenario/b",
        &case("mocks.llm.responses = [{ tool_calls = [{ name = 'insepct' }] }]"),
    );
    project.run("").exits(96).says("did you mean `erase`?").says("did you mean `inspect`?");
}

#[test]
fn a_file_that_only_looks_like_a_case_and_a_doubled_id_are_refused() {
    let project = Project::new();
    project.case("capability/a/b", &passing()).case("capability/a.b", &passing());
    project
        .file("tests/ai/suites/capability/x.toml", "")
        .file("tests/ai/suites/scenario/y.test.yaml", "");
    project
        .run("list")
        .exits(96)
        .says("the id `a.b` is used twice")
        .says("x.toml looks like a case")
        .says("y.test.yaml looks like a case");
}

#[test]
fn ids_that_would_share_a_folder_on_a_mac_are_refused() {
    for names in [["Notes", "notes"], ["caf\u{e9}", "cafe\u{301}"]] {
        let project = Project::new();
        let cases = names.map(|name| format!("[[tests]]\nname = '{name}'\n{}", passing()));
        project.case("capability/a", &cases.concat());
        project.run("list").exits(96).says("is used twice");
    }
}

#[test]
fn what_is_missing_from_the_set_up_is_named_with_the_way_out() {
    Project::empty()
        .run("")
        .exits(96)
        .says("no agent-test.toml and no Cargo.toml")
        .says("--manifest-path");
    Project::bare().run("").exits(96).says("no suites").says("cargo agent-test init");
    Project::bare()
        .file("tests/ai/harness/main.rs", "")
        .run("")
        .exits(96)
        .says("is in no cargo target")
        .says("harness = false");
    let project = Project::new();
    project
        .case("capability/a", &passing())
        .run("--profile ci")
        .exits(96)
        .says("unknown profile `ci`");
    project.run("capabilty").exits(2).says("capability");
    project
        .settings("live_timeout = 5\nprofiles.ci.retires = 1")
        .run("")
        .exits(96)
        .says("did you mean `live-timeout`?")
        .says("did you mean `retries`?")
        .says("Cargo.toml:10");
}

#[test]
fn groups_pass_on_defaults_and_filters_select_by_id_path_and_tag() {
    let project = Project::new();
    let group = json!({
        "tags": ["shared"], "stopOnFailure": true, "assertions": [{"type": "output_contains", "value": "userKey"}],
        "steps": [{"call": "echo", "args": {"userKey": 1}}],
        "tests": [{"name": "one", "tags": ["own"]}, {"name": "two words"}, {"name": "off", "skip": "not today"}],
    });
    project
        .file("tests/ai/suites/capability/deep/g.test.json", group.to_string())
        .case("capability/single", &passing());
    let listed = |args: &str| project.run(&format!("list {args}")).exits(0).stdout;
    assert_eq!(listed("--tag own"), "capability deep.g.one  [shared, own]\n");
    assert_eq!(listed("deep/g --skip one --skip off"), "capability deep.g.two words  [shared]\n");
    assert_eq!(listed("--exact deep.g"), "");
    assert_eq!(
        project.run("list single --message-format json").json()["cases"][0]["caseId"],
        "single"
    );
    project.run("").exits(0).says("3 passed, 1 skipped").says("not today");
    project.run("run singel").exits(4).says("did you mean `single`?");
    project.run("run off").exits(4).says("every selected case was skipped");
    project.run("run nothing --no-tests pass").exits(0);
    project
        .run("tools")
        .exits(0)
        .prints("shape  (low risk, from harness)")
        .prints("- style?: loud | quiet");
}

#[test]
fn packages_are_selected_as_cargo_does_and_settings_are_layered() {
    let project = Project::empty();
    let shared = format!(
        "harness.command = [{:?}]\nretries = 1\nprofiles.ci.retries = 3",
        unruly("harness")
    );
    project.file("Cargo.toml", format!("[workspace]\nresolver = '3'\nmembers = ['a', 'b', 'off']\ndefault-members = ['a']\n[workspace.metadata.agent-test]\n{shared}"));
    for (name, settings) in [
        ("a", "retries = 2"),
        ("b", "report-dir = 'out'\nportable-paths = true"),
        ("off", "enabled = false"),
    ] {
        project.file(&format!("{name}/Cargo.toml"), format!("[package]\nname = '{name}'\nedition = '2024'\n[package.metadata.agent-test]\n{settings}"));
        project
            .file(&format!("{name}/src/lib.rs"), "")
            .file(&format!("{name}/tests/ai/suites/capability/x.test.toml"), failing());
    }
    let attempts = |run: crate::support::Run| {
        run.exits(100);
        let cases = project.last_run()["cases"].as_array().unwrap().clone();
        cases
            .iter()
            .map(|case| {
                format!(
                    "{}:{}",
                    case["package"].as_str().unwrap(),
                    case["attempts"].as_array().unwrap().len()
                )
            })
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(attempts(project.run("").says("cargo agent-test capability -p a --exact x")), "a:3");
    assert_eq!(attempts(project.run("--workspace")), "a:3 b:2");
    assert_eq!(attempts(project.run("--workspace --exclude b --profile ci")), "a:4");
    assert_eq!(attempts(project.shell("cd b && \"$0\" --profile ci --retries 0")), "b:1");
    let folder = project.result("x")["attempts"][0].as_str().unwrap().to_owned();
    assert!(folder.starts_with("b/out/capability/x/") && !folder.contains(':'), "{folder}");
    project.run("-p c").exits(96).says("no package of this workspace matches `c`");
}

#[test]
fn a_first_word_that_is_no_command_is_a_filter() {
    let project = Project::new();
    project.case("capability/tool.echo", &passing()).case("capability/refund", &passing());
    project.run("refund --jobs 1").exits(0).says("1 case run");
    project.run("tool refund").exits(0).says("2 cases run");
    project.run("nothing-like-it").exits(4);
    project.run("covrage refund").exits(2).says("did you mean `coverage`?");
    project.run("covrage --threshold 80").exits(2).says("'coverage'");
    project.run("report shw").exits(2).says("'show'");
    Project::bare().run("inti").exits(96).says("did you mean the command `init`?");
}
