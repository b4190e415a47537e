//! `--debugger`.

use nix::sys::signal::Signal;

use crate::support::{IS_OK, Project, call, misbehaving, passing, wait_until};

#[test]
#[ignore = "needs gdb"]
fn gdb_stops_in_the_harness_for_longer_than_any_timeout_and_reads_stdin() {
    let project = Project::new();
    let case = format!(
        "timeout = '50ms'\nsteps = [{{ call = 'echo', timeout = '50ms', assertions = [{IS_OK}] }}]"
    );
    project.case("capability/slow", &case).case("capability/other", &passing());
    let commands = "break main\nrun\nshell sleep 0.3\ndelete\ncontinue\nquit\n";
    project
        .file("commands", commands)
        .shell("$0 slow --debugger 'gdb -q -nx --args' < commands")
        .exits(0)
        .prints("Breakpoint 1, ")
        .says("1 passed");
    assert!(project.attempt("slow").read("summary.md").contains("under a debugger"));
    project.assert_no_process_left();
}

#[test]
#[ignore = "needs gdb"]
fn a_crash_is_shown_by_gdb_and_is_no_pass() {
    let project = Project::new();
    project.case("capability/a", &misbehaving("abort", ""));
    project.run("--debugger 'gdb -nx -batch -ex run -ex bt --args'").exits(100).prints("SIGABRT");
    project
        .run("--debugger 'gdb -nx -batch --args'")
        .exits(100)
        .says("before it had run the harness");
    project.assert_no_process_left();
}

#[test]
fn ctrl_c_is_the_debuggers_and_the_runner_waits_for_it_to_end() {
    let project = Project::new();
    let wait_for = |name| format!("until [ -e \"$AT/{name}\" ]; do sleep 0.05; done");
    let script =
        format!("touch \"$AT/started\"; {}; \"$@\"; sleep 2.5; echo the end", wait_for("go"));
    project.case("capability/a", &passing()).file("debugger", script);
    let project = {
        let root = project.root.display().to_string();
        project.env("AT", &root)
    };
    let run = project.start(r#"--debugger "sh -c '. \"\$AT/debugger\"' sh""#);
    wait_until("the debugger starts", || project.root.join("started").exists());
    run.signal(Signal::SIGINT);
    project.file("go", "");
    run.finish().exits(0).prints("the end");
}

#[test]
fn what_cannot_be_under_a_debugger_is_refused_by_name() {
    let project = Project::new();
    let talk = "objective = 'Hi'\nmocks.llm.responses = [{ response = 'Hi' }]\nassertions = [{ type = 'responds' }]";
    project
        .settings(&format!("mcp.notes.command = [{:?}]", crate::support::unruly("mcp")))
        .settings("agents.talker.command = ['cat']")
        .case("capability/own", &call("harness/echo", "{}", IS_OK))
        .case("capability/served", &call("notes/echo", "{}", IS_OK))
        .case("scenario/talk", &format!("agent = 'talker'\n{talk}"));
    let debug = |args: &str| project.run(&format!("{args} --debugger env"));
    debug("own").exits(0);
    debug("").exits(96).says("takes one case, and 3 are selected");
    debug("served").exits(96).says("the MCP server `notes`, whose stdin");
    debug("talk").exits(96).says("the agent `talker`, whose stdin");
    debug("own --timeout 1s").exits(2);
    project.run("own --debugger ''").exits(2);
    project.run("own --debugger no-such-gdb").exits(100).says("`no-such-gdb` was not found");
}
