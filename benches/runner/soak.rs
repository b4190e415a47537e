//! 10,000 attempts, of which every tenth meets a fault. Panics at a wrong verdict, a lost report,
//! a key that got out, or a process or work directory that is left.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::package::{KEY, Package, runner, unruly};
use crate::{CAPABILITY, LIVE, bomb, endpoint};

const ATTEMPTS: usize = 10_000;
const CRASH: &str = "runtime_exception";

/// A suite, a case, and the error code that is due.
type Kind = (&'static str, String, &'static str);

fn faults() -> Vec<Kind> {
    let tool = |source: &str, how: &str, script: &str, code| {
        let call =
            format!("call = '{source}/misbehave', args = {{ how = '{how}', script = {script:?} }}");
        (
            "capability",
            format!("steps = [{{ {call}, assertions = [{{ type = 'no_error' }}] }}]"),
            code,
        )
    };
    let shell = |script, code| tool("harness", "shell", script, code);
    let agent = |script: &str, code| {
        let rest = "mocks.llm = {}\nmodel_calls = 0\nassertions = [{ type = 'no_error' }]";
        ("scenario", format!("agent = 'sh'\nobjective = {script:?}\n{rest}"), code)
    };
    let endpoint = |fault, code| ("human-live", live().replace("Call the tool.", fault), code);
    let docx = "fixture_copies = [{ from = 'a.docx', to = 'a.docx' }]\n\
                assertions = [{ type = 'file_contains', path = 'a.docx', value = 'x', not = true }]";
    vec![
        tool("harness", "panic", "", CRASH),
        tool("harness", "abort", "", CRASH),
        tool("harness", "exit", "", CRASH),
        tool("harness", "hang", "", "timeout"),
        tool("harness", "print", "", "none"),
        tool("harness", "flood", "", "none"),
        tool("harness", "become_shell", "exec >&- 2>&-; sleep 100", CRASH),
        shell("sleep 100 & (setsid sleep 100 &)", "none"),
        shell("rm -r \"$PWD\"", "none"),
        shell("ln -s a a; mkfifo b; mkdir c; chmod 0 c", "none"),
        tool("s", "crash", "", CRASH),
        tool("s", "hang", "", "timeout"),
        agent("trap '' TERM; while :; do sleep 100; done", "timeout"),
        agent("yes", CRASH),
        endpoint("stall", "provider_error"),
        endpoint("drip", "provider_error"),
        endpoint("reset", "provider_error"),
        endpoint("endless", "provider_error"),
        endpoint("echo the key", "none"),
        ("capability", format!("{}{docx}", capability("harness")), CRASH),
    ]
}

fn capability(source: &str) -> String {
    CAPABILITY.replace("'echo'", &format!("'{source}/echo'"))
}

fn live() -> String {
    LIVE.replace("'echo'", "'harness/echo'")
}

/// One of them fails, so that a wrong pass shows too.
fn ordinary() -> [Kind; 9] {
    let passing = |source| ("capability", capability(source), "none");
    let failing = capability("harness").replace("args.value = 'hi'", "args.value = 'no'");
    [0, 1, 2, 3, 4, 5, 6, 7, 8].map(|n| match n {
        0 => ("capability", failing.clone(), "assertion_failed"),
        1 | 2 => ("human-live", live(), "none"),
        3 | 4 => passing("s"),
        _ => passing("harness"),
    })
}

pub fn run() {
    let package = Package::new(&format!(
        "[package.metadata.agent-test]\nharness.command = [{:?}]\nmcp.s = {{ command = [{:?}], reuse = true }}\n\
         agents.sh.command = ['sh', '-c', '${{{{ objective }}}}']",
        unruly("harness"),
        unruly("mcp"),
    ));
    let package = package.live(&endpoint::start(Duration::ZERO));
    package.write("tests/ai/fixtures/a.docx", bomb::docx(false));
    let (faults, ordinary) = (faults(), ordinary());
    for n in 0..ATTEMPTS {
        let (suite, case, code) = ordinary.get(n % 10).unwrap_or(&faults[n / 10 % faults.len()]);
        let never_ends = *code == "timeout" || ["stall", "drip"].iter().any(|it| case.contains(it));
        let timeout = if never_ends { "3s" } else { "1m" };
        let path = format!("tests/ai/suites/{suite}/{n}.{code}.test.toml");
        package.write(&path, format!("timeout = '{timeout}'\n{case}"));
    }

    let (root, temp_dir, started) =
        (package.root.path(), tempfile::tempdir().unwrap(), Instant::now());
    let mut command = Command::new(runner());
    command.args(["-j", "32", "--message-format", "json"]).env("TMPDIR", temp_dir.path());
    let output = command.current_dir(root).output().unwrap();
    let seconds = started.elapsed().as_secs();
    assert!(!is_any_process_in(temp_dir.path()), "a process is left");

    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let attempts: Vec<_> =
        messages.flatten().filter(|it| it["type"] == "attempt_finished").collect();
    assert_eq!((output.status.code(), attempts.len()), (Some(100), ATTEMPTS));
    for attempt in &attempts {
        let due = attempt["caseId"].as_str().unwrap().split_once('.').unwrap().1;
        let folder = root.join(attempt["folder"].as_str().unwrap());
        let metrics: Value =
            serde_json::from_slice(&fs::read(folder.join("metrics.json")).unwrap()).unwrap();
        assert_eq!([&attempt["caseErrorCode"], &metrics["caseErrorCode"]], [due; 2], "{attempt}");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 5);
    }
    let kept = attempts.iter().filter(|attempt| attempt["caseStatus"] != "passed").count();
    assert_eq!(fs::read_dir(&temp_dir).unwrap().count(), kept);
    let stored = walkdir::WalkDir::new(root.join("tests/report")).into_iter().flatten();
    let mut written =
        stored.filter_map(|it| fs::read(it.path()).ok()).chain([output.stdout, output.stderr]);
    assert!(!written.any(|bytes| String::from_utf8_lossy(&bytes).contains(KEY)));
    println!(
        "soak: {ATTEMPTS} attempts in {seconds} s; every verdict right, every report whole, nothing left"
    );
}

fn is_any_process_in(temp_dir: &Path) -> bool {
    let environments = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("environ"));
    environments
        .filter_map(|path| fs::read(path).ok())
        .any(|bytes| String::from_utf8_lossy(&bytes).contains(temp_dir.to_str().unwrap()))
}
