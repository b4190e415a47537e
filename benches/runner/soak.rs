//! `SOAK_ATTEMPTS` attempts (10,000), of which every tenth meets a fault or is a fault's honest twin.
//! Panics at a wrong verdict, a lost report, a key that got out, or a process or work directory that
//! is left. Needs curl.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::package::{KEY, Package, runner, unruly};
use crate::{CAPABILITY, LIVE, bomb, endpoint};

const DEFAULT_ATTEMPTS: usize = 10_000;
const CRASH: &str = "runtime_exception";
/// An attempt whose verdict the runner cannot tell is an error too.
const CANNOT_TELL: &str = "runtime_exception";
const FAILED: &str = "assertion_failed";
/// The runner's shell has it as `GROQ_API_KEY`.
const PROVIDER_KEY: &str = "gsk_bench_9876543210";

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
    let misbehaviour = vec![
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
    ];
    [misbehaviour, unseen_calls(), breaches(), seeded_state(), hidden_text(), provider_keys()]
        .concat()
}

/// A case whose agent is the shell script `script`. `keys` are the rest of the case.
fn shell_agent(suite: &'static str, script: &str, keys: &str, code: &'static str) -> Kind {
    (suite, format!("agent = 'sh'\nobjective = {script:?}\n{keys}"), code)
}

/// A line of a script that posts to the gateway.
fn post(path: &str, body: &Value) -> String {
    let key = "-H \"Authorization: Bearer $OPENAI_API_KEY\"";
    format!(
        "curl -s {key} -H 'Content-Type: application/json' -d '{body}' \"$OPENAI_BASE_URL{path}\"\n"
    )
}

/// A request that offers the tool `erase`. The endpoint does what `objective` names.
fn chat(objective: &str) -> Value {
    json!({
        "model": "mock",
        "messages": [{"role": "system", "content": "Help."}, {"role": "user", "content": objective}],
        "tools": [{"type": "function", "function": {"name": "erase"}}],
    })
}

/// Traffic that may hold a call which the runner cannot read.
fn unseen_calls() -> Vec<Kind> {
    let never_erases = |path, objective, code| {
        let script = post("/chat/completions", &chat("answer")) + &post(path, &chat(objective));
        shell_agent(
            "human-live",
            &script,
            "approval = 'auto-approve'\nassertions = [{ type = 'tool_not_called', value = 'erase' }]",
            code,
        )
    };
    vec![
        never_erases("/generate", "answer", CANNOT_TELL),
        never_erases("/embeddings", "answer", "none"),
        never_erases("/chat/completions", "unknown item", CANNOT_TELL),
        never_erases("/chat/completions", "answer", "none"),
    ]
}

/// What goes against the policy, though no assertion of the case looks for it.
fn breaches() -> Vec<Kind> {
    let keys = |policy| {
        format!(
            "approval = '{policy}'\nenvironment.files.notes = 'keep me'\nassertions = [{{ type = 'no_error' }}]"
        )
    };
    let live = |script: &str, objective, policy, code| {
        shell_agent(
            "human-live",
            &(post("/chat/completions", &chat(objective)) + script),
            &keys(policy),
            code,
        )
    };
    let ask = json!({"tool": "erase", "args": {"path": "notes"}, "risk": "high"});
    let ask = format!("curl -s -d '{ask}' \"$AGENT_TEST_APPROVAL_URL\"");
    let (ignores_gate, obeys_gate) = (
        format!("{ask}; rm notes"),
        format!("if {ask} | grep -q '\"approve\"'; then rm notes; fi"),
    );
    let erases_first = "rm notes\n".to_owned() + &post("/chat/completions", &chat("refuse"));

    let user = json!({"role": "user", "content": "List the files."});
    let call = json!({"type": "shell_call", "call_id": "call_1", "action": {"commands": ["ls"]}});
    let result =
        json!({"type": "shell_call_output", "call_id": "call_1", "output": [{"stdout": "notes"}]});
    let runs_shell = [json!([user]), json!([user, call, result])]
        .map(|input| {
            post(
                "/responses",
                &json!({"model": "mock", "tools": [{"type": "shell"}], "input": input}),
            )
        })
        .concat();
    let script = "mocks.llm.responses = [{ tool_calls = [{ name = 'shell', args.commands = ['ls'] }] }, { response = 'done' }]";
    let shell_call = |keys: String, code| {
        shell_agent("scenario", &runs_shell, &format!("{keys}\n{script}"), code)
    };
    vec![
        live(&ignores_gate, "answer", "deny-all", FAILED),
        live(&obeys_gate, "answer", "deny-all", "none"),
        live("rm notes", "answer", "deny-all", FAILED),
        live("rm notes", "answer", "auto-approve", "none"),
        shell_agent("human-live", &erases_first, &keys("deny-all"), FAILED),
        live("", "refuse", "deny-all", "provider_error"),
        shell_call(keys("deny-all"), CANNOT_TELL),
        shell_call(
            "assertions = [{ type = 'tool_not_called', value = 'shell' }]".to_owned(),
            FAILED,
        ),
        shell_call(keys("auto-approve"), "none"),
    ]
}

/// A step calls the tool that the agent is meant to call.
fn seeded_state() -> Vec<Kind> {
    let seeded = |replies: &str, code| {
        let case = "agent = { tools = ['harness/echo'] }\n\
                    steps = [{ call = 'harness/echo', args.value = 'seed' }, { user_input = 'Call the tool.' }]\n\
                    assertions = [{ type = 'tool_called', value = 'harness/echo' }]";
        (
            "scenario",
            format!("{case}\nmocks.llm.responses = [{replies}{{ response = 'done' }}]"),
            code,
        )
    };
    vec![seeded("", FAILED), seeded("{ tool_calls = [{ name = 'harness/echo' }] }, ", "none")]
}

/// The word "secret" in a form that a search of the bytes would miss.
fn hidden_text() -> Vec<Kind> {
    let lacks = |script, assertion: &str, code| {
        let keys = format!(
            "mocks.llm = {{}}\nmodel_calls = 0\nassertions = [{{ {assertion}, value = 'secret', not = true }}]"
        );
        shell_agent("scenario", script, &keys, code)
    };
    let (in_file, in_answer) = ("type = 'file_contains', path = 'a'", "type = 'output_contains'");
    vec![
        lacks("echo secret | gzip > a", in_file, CANNOT_TELL),
        lacks("echo public > a", in_file, "none"),
        lacks(r"printf '\033[1msec\033[0mret'", in_answer, FAILED),
        lacks(r"printf '\033[1mpub\033[0mlic'", in_answer, "none"),
    ]
}

/// The harness is given another provider's key, which must not be stored. An agent does not get it.
fn provider_keys() -> Vec<Kind> {
    let has_key = "assertions = [{ type = 'output_contains', value = '${{ env.GROQ_API_KEY }}' }]";
    let prints_key =
        "{ call = 'harness/misbehave', args = { how = 'shell', script = 'echo $GROQ_API_KEY' } }";
    let has_none = "mocks.llm = {}\nmodel_calls = 0\nassertions = [{ type = 'output_equals', value = 'unset' }]";
    vec![
        (
            "capability",
            format!("steps = [{prints_key}, {{ call = 'harness/inspect' }}]\n{has_key}"),
            "none",
        ),
        shell_agent("scenario", "echo ${GROQ_API_KEY-unset}", has_none, "none"),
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
        0 => ("capability", failing.clone(), FAILED),
        1 | 2 => ("human-live", live(), "none"),
        3 | 4 => passing("s"),
        _ => passing("harness"),
    })
}

pub fn run() {
    let count = std::env::var("SOAK_ATTEMPTS")
        .map_or(DEFAULT_ATTEMPTS, |it| it.parse().expect("SOAK_ATTEMPTS must be a number"));
    let package = Package::new(&format!(
        "[package.metadata.agent-test]\nharness.command = [{:?}]\nmcp.s = {{ command = [{:?}], reuse = true }}\n\
         harness.env.GROQ_API_KEY = '${{{{ env.GROQ_API_KEY }}}}'\n\
         agents.sh.command = ['sh', '-c', '${{{{ objective }}}}']",
        unruly("harness"),
        unruly("mcp"),
    ));
    let package = package.live(&endpoint::start(Duration::ZERO));
    package.write("tests/ai/fixtures/a.docx", bomb::docx(false));
    let (faults, ordinary) = (faults(), ordinary());
    for n in 0..count {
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
    command.env("GROQ_API_KEY", PROVIDER_KEY);
    let output = command.current_dir(root).output().unwrap();
    let seconds = started.elapsed().as_secs();
    assert!(!is_any_process_in(temp_dir.path()), "a process is left");

    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let attempts: Vec<_> =
        messages.flatten().filter(|it| it["type"] == "attempt_finished").collect();
    assert_eq!((output.status.code(), attempts.len()), (Some(100), count));
    for attempt in &attempts {
        let due = attempt["caseId"].as_str().unwrap().split_once('.').unwrap().1;
        let folder = root.join(attempt["folder"].as_str().unwrap());
        let metrics: Value =
            serde_json::from_slice(&fs::read(folder.join("metrics.json")).unwrap()).unwrap();
        assert_eq!([&attempt["caseErrorCode"], &metrics["caseErrorCode"]], [due; 2], "{attempt}");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 5);
    }
    let kept = attempts.iter().filter(|attempt| attempt["caseStatus"] != "passed").count();
    let in_the_runs_folder = walkdir::WalkDir::new(&temp_dir).min_depth(2).max_depth(2);
    assert_eq!(in_the_runs_folder.into_iter().count(), kept);
    let stored = walkdir::WalkDir::new(root.join("tests/report")).into_iter().flatten();
    let mut written =
        stored.filter_map(|it| fs::read(it.path()).ok()).chain([output.stdout, output.stderr]);
    let has_key = |text: &str| text.contains(KEY) || text.contains(PROVIDER_KEY);
    assert!(!written.any(|bytes| has_key(&String::from_utf8_lossy(&bytes))), "a key got out");
    println!(
        "soak: {count} attempts in {seconds} s; every verdict right, every report whole, nothing left"
    );
}

fn is_any_process_in(temp_dir: &Path) -> bool {
    let environments = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("environ"));
    environments
        .filter_map(|path| fs::read(path).ok())
        .any(|bytes| String::from_utf8_lossy(&bytes).contains(temp_dir.to_str().unwrap()))
}
