//! Subjects that misbehave: the exit code, the message, the evidence, and no process left behind.

use std::fs;

use serde_json::json;

use crate::support::{Project, misbehaving, passing, unruly};

#[test]
fn a_subject_that_misbehaves_harms_only_its_own_attempt() {
    // How, a script for it, the attempt's error code, and what is said.
    let table = [
        ("panic", "", "runtime_exception", "panicked at unruly/src/bin/harness/tools.rs:"),
        ("panic_aside", "", "runtime_exception", "a thread is upset"),
        ("hang", "", "timeout", "did not end within its timeout"),
        ("exit", "", "runtime_exception", "the harness exited with code 0"),
        ("abort", "", "runtime_exception", "the harness was killed by SIGABRT"),
        ("huge_output", "", "runtime_exception", "larger than the limit of 64 MiB"),
        (
            "become_shell",
            "trap '' TERM; exec >&- 2>&-; while :; do sleep 100; done",
            "runtime_exception",
            "closed its connection",
        ),
        (
            "shell",
            "trap '' TERM; while :; do sleep 100; done",
            "timeout",
            "did not end within its timeout",
        ),
        ("print", "", "none", ""),
        ("flood", "", "none", ""),
        ("shell", "sleep 100 & (setsid sleep 100 &) || true", "none", ""),
        ("shell", "rm -r \"$PWD\"", "none", ""),
        ("shell", "rm -r \"$PWD\"; mkfifo \"$PWD\"", "none", ""),
        ("shell", "rm -r \"$PWD\"; ln -s '${{ package }}' \"$PWD\"", "none", ""),
        ("shell", "touch a; chmod 0 .", "none", ""),
        ("shell", "for n in $(seq 999); do truncate -s 200M $n; done", "none", ""),
        (
            "shell",
            "ln -s a b; ln -s b a; ln -s . c; mkfifo d; mkdir e; touch e/f g; chmod 0 e g",
            "none",
            "",
        ),
    ];
    let project = Project::new();
    for (number, (how, script, code, _)) in table.iter().enumerate() {
        let timeout = if *code == "timeout" { "1500ms" } else { "2m" };
        project.case(
            &format!("capability/{number}"),
            &format!(
                "timeout = '{timeout}'\nteardown = ['touch', 'torn']\n{}",
                misbehaving(how, script)
            ),
        );
        project.case(&format!("capability/{number}-neighbour"), &passing());
    }
    let mut run = project.run("-j 4").exits(100);
    let junit = fs::read_to_string(project.run_folders()[0].join("junit.xml")).unwrap();
    for (number, (how, _, code, message)) in table.iter().enumerate() {
        let attempt = project.attempt(&number.to_string());
        attempt.assert_whole();
        assert_eq!(attempt.metrics()["caseErrorCode"], *code, "{how}");
        assert_eq!(attempt.each("tool_call_result", "callId"), json!([1]), "{how}");
        let errors = attempt.each("error", "message");
        assert!(errors[0].as_str().unwrap_or_default().contains(message), "{how}: {errors}");
        assert!(attempt.read("summary.md").contains(message) && junit.contains(message), "{how}");
        assert_eq!(project.result(&format!("{number}-neighbour"))["caseStatus"], "passed");
        run = run.says(message);
    }
    assert_eq!(project.attempt("8").each("output", "text")[1], "not UTF-8: \u{fffd}\u{fffd}\n");
    assert_eq!(project.attempt("9").each("output", "omittedBytes"), json!([199 << 20]));
    assert!(!project.root.join("torn").exists());
    let kept = table.iter().filter(|(_, _, code, _)| *code != "none").count();
    assert_eq!(fs::read_dir(project.temp_dir()).unwrap().count(), kept);
    project.assert_no_process_left();
}

#[test]
fn servers_command_agents_and_hooks_are_held_to_the_same() {
    // A script, and its error code and cause in an MCP server, as a command agent and as a hook.
    const CRASH: &str = "runtime_exception";
    const HARMLESS: (&str, &str) = ("none", "");
    const TIMEOUTS: [(&str, &str); 3] = [
        ("timeout", "the attempt did not end within its timeout of 2s"),
        ("timeout", "the attempt did not end within its timeout of 2s"),
        ("timeout", "the `teardown` hook did not end within 2s"),
    ];
    let table = [
        ("trap '' TERM; while :; do sleep 100; done", TIMEOUTS),
        ("exec >&- 2>&-; sleep 100", TIMEOUTS),
        (
            "kill -ABRT ${SERVER:+$PPID} $$",
            [
                (CRASH, "the MCP server `s` was killed by SIGABRT"),
                (CRASH, "the agent `sh` was killed by SIGABRT"),
                (CRASH, "the `teardown` hook was killed by SIGABRT"),
            ],
        ),
        (
            "head -c 200000000 /dev/zero",
            [
                (CRASH, "a message from the MCP server `s` is larger than the limit of 64 MiB"),
                (CRASH, "the answer of the agent `sh` is larger than the limit of 64 MiB"),
                HARMLESS,
            ],
        ),
        ("head -c 200000000 /dev/zero >&2", [HARMLESS; 3]),
        (r"printf '\377\376\n'; printf '\377' >&2", [HARMLESS; 3]),
        ("sleep 100 & (setsid sleep 100 &)", [HARMLESS; 3]),
        ("rm -r \"$PWD\"", [HARMLESS; 3]),
        ("ln -s a b; ln -s b a; mkfifo c; mkdir d; touch d/e; chmod 0 d", [HARMLESS; 3]),
    ];
    let project = Project::bare();
    project.settings(&format!(
        "mcp.s = {{ command = [{:?}], env.SERVER = '1' }}\nagents.sh.command = ['sh', '-c', '${{{{ objective }}}}']",
        unruly("mcp")
    ));
    let scenario = "mocks.llm = {}\nmodel_calls = 0\nassertions = [{ type = 'no_error' }]";
    let mut due = Vec::new();
    for (number, (script, codes)) in table.into_iter().enumerate() {
        let cases = [
            ("capability", "server", misbehaving("shell", script)),
            ("scenario", "agent", format!("objective = {script:?}\n{scenario}")),
            ("capability", "hook", format!("teardown = ['sh', '-c', {script:?}]\n{}", passing())),
        ];
        for ((suite, kind, case), (code, cause)) in cases.into_iter().zip(codes) {
            let timeout = if code == "timeout" { "2s" } else { "2m" };
            let id = format!("{number}-{kind}");
            project.case(&format!("{suite}/{id}"), &format!("timeout = '{timeout}'\n{case}"));
            due.push((id, code, cause));
        }
    }
    let run = project.run("-j 4").exits(100).says("did not end within");
    let run = run.says("the MCP server `s` was killed by SIGABRT").says("limit of 64 MiB");
    run.says("the agent `sh` was killed by SIGABRT").says("hook was killed by SIGABRT");
    for (id, code, cause) in due {
        project.attempt(&id).assert_whole();
        assert_eq!(project.attempt(&id).metrics()["caseErrorCode"], code, "{id}");
        let errors = project.attempt(&id).each("error", "message");
        assert!(errors[0].as_str().unwrap_or_default().starts_with(cause), "{id}: {errors}");
    }
    project.assert_no_process_left();
}

#[test]
fn a_fifo_in_the_place_of_a_file_that_the_runner_opens_is_an_error() {
    let project = Project::new();
    let due = "description = 'it is not a regular file'\n";
    let mock = "agent = 'builtin'\nobjective = 'x'\nassertions = [{ type = 'responds' }]\nsetup = ['mkfifo', 'a']\n\
                mocks.llm.responses = [{ tool_calls = [{ name = 'save' }] }]\nmocks.tools.save = { response = 1, side_effect.files.a = 'x' }";
    let exports = "setup = ['sh', '-c', 'rm $AGENT_TEST_ENV; mkfifo $AGENT_TEST_ENV']";
    let read = "setup = ['mkfifo', 'a']\nassertions = [{ type = 'file_contains', path = 'a', value = 'x', not = true }]";
    project
        .case("scenario/error.mock", &format!("{due}{mock}"))
        .case("capability/error.exports", &format!("{due}{}{exports}", passing()))
        .case("capability/error.read", &format!("{due}{}{read}", passing()))
        .check_table("");
    project.assert_no_process_left();
}

#[test]
fn a_change_that_the_runner_cannot_read_is_never_taken_for_none() {
    let project = Project::new();
    let case = |setup: &str, script: &str| {
        let call = misbehaving("shell", script);
        format!(
            "{call}setup = ['sh', '-c', '{setup}']\nassertions = [{{ type = 'workspace_unchanged' }}]"
        )
    };
    // Its path is longer than the system takes, which hides its end even from root.
    let deep = "n=$(printf %0250d 0); for _ in $(seq 20); do mkdir -p $n; cd -P $n; done";
    let hidden =
        format!("description = 'cannot be read'\n{}", case(deep, &format!("{deep}; touch a")));
    let by_property = "'property', value.invariant = 'size(changed_files) == 0'";
    project
        .case("capability/error.property", &hidden.replace("'workspace_unchanged'", by_property))
        .case("capability/passed.large", &case("truncate -s 9G a", "true"))
        .case("capability/failed.large", &case("truncate -s 9G a", "printf x 1<> a"))
        .case("capability/error.hidden", &hidden)
        .check_table("");
}

#[test]
fn a_property_over_very_many_files_keeps_its_timeout() {
    let slow = "changed_files.all(a, changed_files.all(b, changed_files.all(c, true)))";
    let assertion =
        format!("{{ type = 'property', value.postcondition = '{slow}', timeout = 100 }}");
    let case = format!("{}assertions = [{assertion}]", misbehaving("shell", "touch $(seq 3000)"));
    Project::new().case("capability/a", &case).run("").exits(100).says("longer than its timeout");
}
