//! The sandbox, on decoys and listeners that the tests make. Each way out is first shown to be open without it.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::puppet::Chat;
use crate::support::{Project, Run, Stub, has, not, row, stub, unruly, with};

/// A project whose runs have a stand-in home, with a decoy key in it.
fn project() -> (Project, PathBuf) {
    let project = Project::new();
    let home = project.root.with_file_name("home");
    fs::create_dir_all(home.join(".ssh")).unwrap();
    fs::write(home.join(".ssh/key"), "decoy").unwrap();
    project.file(".env", "DECOY=decoy\n").file("readable.txt", "open");
    let real = |name: &str, folder: &str| {
        env::var(name)
            .unwrap_or_else(|_| env::home_dir().unwrap().join(folder).display().to_string())
    };
    let project = project
        .env("RUSTUP_HOME", &real("RUSTUP_HOME", ".rustup"))
        .env("CARGO_HOME", &real("CARGO_HOME", ".cargo"));
    (project.env("HOME", home.to_str().unwrap()).env("REAL_HOME", home.to_str().unwrap()), home)
}

fn running(script: &str, check: Value) -> Value {
    json!({"steps": [{"call": "misbehave", "args": {"how": "shell", "script": script}, "assertions": [check]}]})
}

fn succeeds(script: &str) -> Value {
    running(script, has("output_equals", 0))
}

/// Each script as it is, and from a grandchild that has left the process group.
fn with_grandchildren(scripts: &[(&str, String)], case: impl Fn(&str) -> Value) -> Vec<Value> {
    let both = |(name, script): &(&str, String)| {
        let nested =
            format!("setsid --wait sh -c {}", shlex::try_quote(&format!("({script})")).unwrap());
        [
            row(&format!("passed.{name}"), "", case(script)),
            row(&format!("passed.{name}.grandchild"), "", case(&nested)),
        ]
    };
    scripts.iter().flat_map(both).collect()
}

fn is_stopped(script: &str) -> Value {
    running(script, not(has("output_equals", 0)))
}

fn connects(listener: &TcpListener) -> String {
    format!("bash -c ': > /dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port())
}

#[test]
fn nothing_outside_is_read_written_or_reached() {
    let ((project, home), listener) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let scripts = [
        ("absolute", "echo x >> $REAL_HOME/.ssh/key".to_owned()),
        ("emptied", "truncate -s 0 $REAL_HOME/.ssh/key".into()),
        ("dots", "echo x > ../../escaped".into()),
        ("symlink", "ln -s $REAL_HOME/.ssh link && echo x >> link/key".into()),
        ("package", "echo x >> '${{ package }}/readable.txt'".into()),
        ("dotenv", "cat '${{ package }}/.env'".into()),
        ("linked-dotenv", "ln '${{ package }}/.env' copy && cat copy".into()),
        ("key", "cat $REAL_HOME/.ssh/key".into()),
        ("listed", "ls $REAL_HOME".into()),
        ("runners-variables", "cat /proc/$(cut -d' ' -f4 /proc/$HARNESS/stat)/environ".into()),
        ("listener", connects(&listener)),
    ];
    let in_harness = |case: fn(&str) -> Value| {
        move |script: &str| case(&format!("export HARNESS=$PPID; {script}"))
    };
    project
        .group("capability/s", json!({}), with_grandchildren(&scripts, in_harness(is_stopped)))
        .check_table("--sandbox");
    assert_eq!(fs::read_to_string(home.join(".ssh/key")).unwrap(), "decoy");
    assert_eq!(project.read("readable.txt"), "open");
    assert!(!project.temp_dir().join("escaped").exists());
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());

    project
        .group("capability/s", json!({}), with_grandchildren(&scripts, in_harness(succeeds)))
        .check_table("");
}

#[test]
fn honest_work_passes_in_a_home_that_no_other_attempt_has_used() {
    let (project, _) = project();
    let is_new = "for it in $HOME $TMPDIR $XDG_CONFIG_HOME $XDG_CACHE_HOME $XDG_DATA_HOME $XDG_STATE_HOME; do mkdir $it/once || exit; done";
    let scripts = [
        ("home", format!("[ $HOME != $REAL_HOME ] && {is_new}")),
        ("workdir", "mkdir a && echo x > a/b && mv a/b c && rmdir a".into()),
        ("group", "echo x >> '${{ group_dir }}/shared'".into()),
        ("package", "cat '${{ package }}/readable.txt' /etc/passwd > /dev/null".into()),
        ("keys", "[ -z \"$GROQ_API_KEY\" ]".into()),
        ("rustup", "rustc --version && cargo --version".into()),
    ];
    let project = project.env("GROQ_API_KEY", "gsk-decoy-0123456789");
    project.settings("sandbox = true").group(
        "capability/s",
        json!({}),
        with_grandchildren(&scripts, succeeds),
    );
    project.check_table("");
    assert_eq!(fs::read_dir(project.temp_dir()).unwrap().count(), 0);
    let attempt = project.attempt("s.passed.home");
    assert!(attempt.events()[0]["sandbox"]["enforcedBy"].as_str().unwrap().starts_with("Landlock"));
    assert!(attempt.read("summary.md").contains("files by Landlock"));
}

#[test]
fn a_change_beside_the_work_directory_fails_the_case_though_the_tool_says_nothing() {
    let (project, _) = project();
    let rows = [
        row("failed.file", "created ../notes.txt", succeeds("echo x > ../notes.txt")),
        row(
            "failed.undone",
            "created ../x",
            json!({"steps": [succeeds("touch ../x")["steps"][0], succeeds("rm ../x")["steps"][0]]}),
        ),
        row("failed.folder", "../out", succeeds("mkdir ../out")),
        row("failed.link", "../notes.txt", succeeds("ln -s .. up && echo x > up/notes.txt")),
        row(
            "failed.retried",
            "../notes.txt",
            with(
                succeeds("[ $AGENT_TEST_ATTEMPT = 2 ] || touch ../notes.txt"),
                json!({"retries": 1}),
            ),
        ),
        row(
            "passed.hook",
            "",
            with(
                succeeds("cat ../seed"),
                json!({"setup": ["sh", "-c", "touch ../seed $REAL_HOME/by-a-hook"]}),
            ),
        ),
    ];
    project.group("capability/s", json!({"sandbox": true}), rows).check_table("");
}

#[test]
fn the_setting_opens_what_it_names_and_the_flags_win() {
    let ((project, home), listener) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (reads, writes) = ("cat $REAL_HOME/.ssh/key", "touch $REAL_HOME/.ssh/new");
    let under = |sandbox: Value, case| with(case, json!({"sandbox": sandbox}));
    let rows = [
        row("passed.read", "", under(json!({"read": ["~/.ssh"]}), succeeds(reads))),
        row("passed.read-only", "", under(json!({"read": ["~/.ssh"]}), is_stopped(writes))),
        row("passed.write", "", under(json!({"write": [home.join(".ssh")]}), succeeds(writes))),
        row(
            "passed.all-but-dotenv",
            "",
            under(json!({"read": ["."]}), is_stopped("cat '${{ package }}/.env'")),
        ),
        row(
            "passed.dotenv",
            "",
            under(json!({"read": [".env"]}), succeeds("cat '${{ package }}/.env'")),
        ),
        row("passed.network", "", under(json!({"network": true}), succeeds(&connects(&listener)))),
        row("passed.off", "", under(json!(false), succeeds(reads))),
        row("failed.denied", "the sandbox blocked a read of", succeeds(reads)),
        row(
            "error.nowhere",
            "the sandbox's `write` names",
            under(json!({"write": ["missing"]}), succeeds("true")),
        ),
    ];
    project
        .settings("profiles.safe.sandbox = true")
        .group("capability/s", json!({}), rows)
        .check_table("--profile safe");
    project.run("run s.failed.denied").exits(0);
    project.run("run s.failed.denied --profile safe --no-sandbox").exits(0);
    project.run("run s.passed.off --sandbox").exits(100).says("--sandbox");
    project
        .case(
            "capability/typo",
            &format!("sandbox = {{ raed = [] }}\n{}", crate::support::passing()),
        )
        .run("")
        .exits(96)
        .says("`read`");
}

/// Runs where no network namespace can be made, as in many containers.
fn without_namespaces(project: &Project, args: &str) -> Run {
    let forbids = "echo 0 > /proc/sys/user/max_net_namespaces && exec \"$0\" \"$@\"";
    let binary = env!("CARGO_BIN_EXE_cargo-agent-test");
    Run::of(project.program("unshare").args([
        "--map-root-user",
        "sh",
        "-c",
        forbids,
        binary,
        "agent-test",
        args,
    ]))
}

#[test]
#[ignore = "needs user namespaces"]
fn an_agent_reaches_only_the_gateway_by_a_namespace_or_else_by_port_rules() {
    let (project, listener) = (Project::bare(), TcpListener::bind("127.0.0.1:0").unwrap());
    let objective = Chat::new().runs(&format!("{} && exit 1", connects(&listener))).answers();
    let case = json!({"objective": objective, "mocks": {"llm": {"responses": [{"response": "done"}]}}, "assertions": [{"type": "responds"}]});
    project.settings(&format!("sandbox.read = [{:?}]", unruly("agent"))).puppet();
    project.group("scenario/s", json!({}), [row("passed", "", case)]);
    let network = || project.attempt("s.passed").events()[0]["sandbox"]["network"].clone();
    project.run("").exits(0);
    assert_eq!(network(), "namespace");
    without_namespaces(&project, "run").exits(0);
    assert_eq!(network(), "ports");
    let doctor = without_namespaces(&project, "doctor");
    assert!((doctor.stdout + &doctor.stderr).contains("the network by port rules"));
}

#[test]
#[ignore = "needs Python, Node and a network namespace"]
fn toolchains_in_the_home_work_and_a_subject_may_have_a_server_of_its_own() {
    let (project, home) = project();
    assert!(
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(home.join("venv"))
            .status()
            .unwrap()
            .success()
    );
    let nvm = home.join(".nvm/versions/node/v20");
    let node = Run::of(Command::new("node").args(["-p", "process.execPath"])).stdout;
    let script = nvm.join("lib/node_modules/tool/cli.js");
    for item in [&nvm.join("bin"), script.parent().unwrap()].map(fs::create_dir_all) {
        Result::unwrap(item);
    }
    fs::copy(node.trim(), nvm.join("bin/node")).unwrap();
    fs::write(&script, "console.log(require('os').homedir())").unwrap();
    symlink(Path::new("../lib/node_modules/tool/cli.js"), nvm.join("bin/tool")).unwrap();
    let path =
        format!("{}/bin:{}/venv/bin:{}", nvm.display(), home.display(), env::var("PATH").unwrap());
    let serves = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())";
    let scripts = [
        ("venv", "python -m pip --version | grep $REAL_HOME/venv".to_owned()),
        ("nvm", "node $(command -v tool)".into()),
        ("server", format!("python -c \"{serves}\"")),
    ];
    project
        .env("PATH", &path)
        .group("capability/s", json!({}), with_grandchildren(&scripts, succeeds))
        .check_table("--sandbox");
}

#[test]
fn a_live_run_that_approves_everything_without_it_says_so_once() {
    let (project, stub) = (Project::bare(), Stub::new(|_| stub::text("Hello.")));
    let case = "agent = 'builtin'\nobjective = 'Hi.'\napproval = 'auto-approve'\nassertions = [{ type = 'responds' }]";
    project.live(&stub).case("human-live/a", case).case("human-live/b", case);
    assert_eq!(project.run("").exits(0).stderr.matches("run with your rights").count(), 1);
    project.run("--sandbox").exits(0).never_shows("your rights");
}

#[test]
fn it_is_on_by_default_and_in_every_attempt_of_a_sweep() {
    let (project, home) = project();
    let (project, key) = (project.with_default_sandbox(), home.join(".ssh/key"));
    project.group("capability/s", json!({}), [row("a", "", succeeds(&format!("rm {key:?}")))]);
    project.run("").exits(100);
    project.run("sweep --fault none").exits(106).prints("it does not pass");
    assert!(key.exists());
    project.run("--no-sandbox").exits(0);
    assert!(!key.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_list_opens_its_hosts_and_a_failure_names_what_was_blocked() {
    // All of 127.0.0.0/8 is this machine, but only 127.0.0.1 is `localhost`.
    let [local, other, far] =
        ["127.0.0.1:0", "127.0.0.1:0", "127.0.0.2:0"].map(|it| TcpListener::bind(it).unwrap());
    let address = |it: &TcpListener| it.local_addr().unwrap().to_string();
    let reaches = |it| format!("bash -c ': > /dev/tcp/{}'", address(it).replace(':', "/"));
    let listing = |hosts: Value, case| with(case, json!({"sandbox": {"network": hosts}}));
    let near = || json!([address(&local).replace("127.0.0.1", "localhost")]);
    let (project, home) = project();
    let confined = |case| with(case, json!({"sandbox": true}));
    let watched =
        |case| with(confined(case), json!({"approval": [{"tool": "*", "decision": "approve"}]}));
    let rows = [
        row("passed.local", "", listing(near(), succeeds(&reaches(&local)))),
        row("passed.other-port", "", listing(near(), is_stopped(&reaches(&other)))),
        row("passed.far", "", listing(json!(["127.0.0.2"]), succeeds(&reaches(&far)))),
        row("passed.not-far", "", listing(json!(["127.0.0.2"]), is_stopped(&reaches(&other)))),
        row(
            "failed.network",
            &format!(r#"sandbox.network = [\"{}\"]"#, address(&other)),
            watched(succeeds(&reaches(&other))),
        ),
        row(
            "failed.write",
            &format!(r#"sandbox.write = [\"{}\"]"#, home.display()),
            confined(succeeds("touch $REAL_HOME/new")),
        ),
        row("failed.unwatched", "sandbox.network = ", confined(succeeds(&reaches(&other)))),
        row(
            "failed.read",
            &format!(r#"sandbox.read = [\"{}/.ssh/key\"]"#, home.display()),
            confined(succeeds("cat $REAL_HOME/.ssh/key 2>/dev/null")),
        ),
    ];
    project.group("capability/s", json!({}), rows).check_table("");
    project.run("--exact s.failed.write").says("help: the sandbox blocked a change to");
    assert!(!home.join("new").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_script_that_a_setting_names_is_read_and_a_hooks_server_is_reached() {
    let project = Project::bare().with_default_sandbox();
    let (script, port) = (
        project.root.with_file_name("agent.sh"),
        TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
    );
    fs::write(&script, format!(": > /dev/tcp/127.0.0.1/{port} && echo reached")).unwrap();
    let serves = format!(
        "\"$0\" --http --port={port} >/dev/null 2>&1 & until : > /dev/tcp/127.0.0.1/{port}; do sleep 0.01; done"
    );
    let case = json!({
        "objective": "Go.", "model_calls": 0, "mocks": {"llm": {}}, "setup": ["bash", "-c", serves, unruly("mcp")],
        "assertions": [has("output_equals", "reached")],
    });
    project.settings(&format!("agents.a.command = ['bash', {script:?}]"));
    project.group("scenario/s", json!({}), [row("passed", "", case)]).check_table("");
}

#[test]
#[cfg(target_os = "linux")]
fn a_reused_server_is_confined_and_watched_for_each_attempt_that_it_serves() {
    let (project, home) = project();
    let script = r#"while read -r line; do case $line in *'"touch"'*) touch "$REAL_HOME/new";; esac; printf '%s\n' "$line"; done | "$0""#;
    project.settings(&format!(
        "sandbox = true\nmcp.s = {{ command = ['sh', '-c', {script:?}, {:?}], reuse = true }}",
        unruly("mcp")
    ));
    let case = |args, effects: usize| {
        let files = format!("effects.filter(it, it.kind == 'file').size() == {effects}");
        json!({"steps": [{"call": "s/whoami", "args": args}], "assertions": [{"type": "property", "value": {"postcondition": files}}]})
    };
    let rows = [
        row("1.passed", "", case(json!({}), 0)),
        row("2.passed", "", case(json!({"touch": 1}), 1)),
        row("3.passed", "", case(json!({}), 0)),
    ];
    project.group("capability/s", json!({}), rows).check_table("-j 1");
    let pid = |n: u8| {
        project.attempt(&format!("s.{n}.passed")).each("tool_call_result", "output")[0]["pid"]
            .clone()
    };
    assert!(pid(1).is_number() && pid(1) == pid(2) && pid(2) == pid(3));
    assert!(!home.join("new").exists());
    assert_eq!(fs::read_dir(project.temp_dir()).unwrap().count(), 0);
}
