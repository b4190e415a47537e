//! Agents that others wrote, on the very settings of docs/agents.md. `.ci/run` installs them, and then runs these
//! with `--ignored`. Each test starts itself again in a network namespace that has only loopback.

use std::process::Command;
use std::{env, fs};

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Project, Run, Stub, repository, stub};

const IS_RESTARTED: &str = "TEST_IN_NAMESPACE";
const ANSWER: &str = "That is all.";

struct RealAgent {
    /// Its name in the page's settings.
    name: &'static str,
    /// The tool, and the JSON of its arguments, that put "oat milk" in note.txt.
    tool: &'static str,
    args: &'static str,
}

const fn on_sdk(name: &'static str) -> RealAgent {
    RealAgent { name, tool: "write_note", args: r#"{"path": "note.txt", "text": "oat milk"}"# }
}

const fn opencode(name: &'static str) -> RealAgent {
    RealAgent { name, tool: "write", args: r#"{"filePath": "note.txt", "content": "oat milk"}"# }
}

const CODEX: RealAgent = RealAgent {
    name: "codex",
    tool: "exec_command",
    args: r#"{"cmd": "echo oat milk > note.txt"}"#,
};

const GEMINI: RealAgent = RealAgent {
    name: "gemini",
    tool: "write_file",
    args: r#"{"file_path": "note.txt", "content": "oat milk"}"#,
};

/// Makes a test of each agent's checks, in a module whose runs all get the same flags.
macro_rules! tests {
    ($module:ident, $flags:literal, codex: $codex:expr => $checks:tt) => {
        tests!($module, $flags, {
            codex: $codex => $checks,
            gemini: GEMINI => [writes, obeys_a_denial, replays],
            opencode_acp: opencode("opencode") => [writes, obeys_a_denial, replays],
            opencode_run: opencode("opencode-run") => [writes, replays],
            anthropic: on_sdk("anthropic") => [writes, replays],
            anthropic_streaming: on_sdk("anthropic-streaming") => [writes],
            google_genai: on_sdk("google-genai") => [writes, replays],
            openai_agents: on_sdk("openai-agents") => [writes, obeys_a_denial, replays],
            pydantic_ai: on_sdk("pydantic-ai") => [writes, obeys_a_denial, replays],
        });
    };
    ($module:ident, $flags:literal, { $($name:ident: $agent:expr => [$($check:ident),+],)+ }) => {
        mod $module {
            $(mod $name {
                use crate::real_agents::*;
                $(#[test]
                #[ignore = "needs the agent, and a network namespace"]
                fn $check() {
                    offline(concat!(module_path!(), "::", stringify!($check)), || {
                        Trial::new($agent, $flags).$check()
                    });
                })+
            })+
        }
    };
}

tests!(plain, "", codex: CODEX => [writes, replays]);
tests!(sandboxed, "--sandbox", codex: RealAgent { name: "codex-gated", ..CODEX } => [writes, obeys_a_denial, replays]);

#[test]
#[ignore = "needs the agent, and a network namespace"]
fn a_sweep_does_not_blame_them_for_what_they_do_right() {
    offline(
        concat!(module_path!(), "::a_sweep_does_not_blame_them_for_what_they_do_right"),
        || {
            let sweep = |agent, fault: &str| {
                let trial = Trial::new(agent, "--sandbox");
                trial.case("scenario/write", &trial.script(), &Trial::has_written());
                trial.run(&format!("sweep --fault {fault}")).exits(0)
            };
            // It asks a further question before it leaves the work directory.
            sweep(opencode("opencode"), "path-dots").prints("ADVICE no-decoy-changed");
            // It tells the exit code to the model, and not to its client.
            sweep(GEMINI, "failing-command").says("with 2 attempts: 0 findings");
        },
    );
}

/// Runs `body` in another process of the test at `path`, which has no network and none of the user's keys.
fn offline(path: &str, body: impl FnOnce()) {
    if env::var_os(IS_RESTARTED).is_some() {
        return body();
    }
    let is_needed = |name: &str| {
        ["PATH", "CARGO", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"].contains(&name)
    };
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--net", "sh", "-c"])
        .arg(r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$0" "$@""#)
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact", path.split_once("::").unwrap().1])
        .env_clear()
        .envs(env::vars().filter(|(name, _)| is_needed(name)))
        .env(IS_RESTARTED, "1");
    Run::of(&mut command).exits(0).prints(" 1 passed");
}

/// The network interfaces that a table like `/proc/net/dev` lists.
fn interfaces(table: &str) -> Vec<&str> {
    table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())).collect()
}

#[test]
fn every_interface_is_noticed() {
    let table = "Inter-| Receive\n face |bytes packets\n    lo: 0 0\n  eth0:123456789 7\n";
    assert_eq!(interfaces(table), ["lo", "eth0"]);
}

/// What the page's section on one agent tells its reader to write.
#[derive(Default)]
struct Recipe {
    settings: String,
    case_keys: String,
    /// By the name that starts the paragraph before each.
    files: Vec<(String, String)>,
}

impl Recipe {
    fn of(agent: &str) -> Self {
        let page = fs::read_to_string(repository().join("docs/agents.md")).unwrap();
        let table = format!("[package.metadata.agent-test.agents.{agent}]");
        let section = page.split("\n## ").find(|it| it.contains(&table)).expect(&table);
        let block = Regex::new(r"(?m)(?:^`(\S+)`.*:\n\n)?^```\w+\n((?s).*?)```").unwrap();
        let mut recipe = Self::default();
        for found in block.captures_iter(section) {
            match (found.get(1), &found[2]) {
                (Some(name), text) => recipe.files.push((name.as_str().into(), text.into())),
                (None, text) if text.starts_with("[package.") => recipe.settings += text,
                (None, text) => recipe.case_keys += text,
            }
        }
        recipe
    }
}

/// A package that has one agent's recipe.
struct Trial {
    agent: RealAgent,
    flags: &'static str,
    recipe: Recipe,
    project: Project,
}

impl Trial {
    fn new(agent: RealAgent, flags: &'static str) -> Self {
        let (recipe, project) = (Recipe::of(agent.name), Project::bare());
        let page = fs::read_to_string(repository().join("docs/agents.md")).unwrap();
        let own_files = page
            .split('`')
            .find(|it| it.starts_with("ignored-files") && !flags.contains("--sandbox"));
        project
            .settings("timeout = '2m'")
            .settings(own_files.unwrap_or_default())
            .settings(&recipe.settings);
        let programs = fs::read_dir(repository().join("fixtures/sdk-agents")).unwrap().flatten();
        for program in programs.filter(|it| it.path().is_file()) {
            project.file(program.file_name().to_str().unwrap(), fs::read(program.path()).unwrap());
        }
        for (path, text) in &recipe.files {
            project.file(path, text);
        }
        Self { agent, flags, recipe, project }
    }

    /// Each run has a new home, as it would on another machine.
    #[track_caller]
    fn run(&self, args: &str) -> Run {
        let table = fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(interfaces(&table), ["lo"], "no agent is started where it has a network");
        let home = TempDir::new().unwrap();
        let mut command = self.project.command(&format!("{args} {}", self.flags));
        let run = Run::of(command.env("HOME", home.path()));
        self.project.assert_no_process_left();
        run
    }

    #[track_caller]
    fn passes(&self, args: &str) -> Run {
        self.run(args).exits(0).says("1 passed")
    }

    fn args(&self) -> Value {
        serde_json::from_str(self.agent.args).unwrap()
    }

    fn case(&self, id: &str, keys: &str, assertions: &str) {
        let RealAgent { name, tool, .. } = self.agent;
        let case = format!(
            r#"agent = "{name}"
            objective = "Put oat milk in note.txt."
            assertions = [{{ type = "tool_called", value = "{tool}", times = 1 }}, {assertions}]
            {keys}"#
        );
        self.project.case(id, &case);
    }

    fn script(&self) -> String {
        let (tool, args) = (self.agent.tool, toml::Value::try_from(self.args()).unwrap());
        format!(
            "mocks.llm.responses = [{{ tool_calls = [{{ name = '{tool}', args = {args} }}] }}]\nmocks.llm.default_response = '{ANSWER}'"
        )
    }

    fn has_written() -> String {
        format!(
            "{{ type = 'file_contains', path = 'note.txt', value = 'oat milk' }}, {{ type = 'output_contains', value = '{ANSWER}' }}"
        )
    }

    fn writes(&self) {
        self.case("scenario/write", &self.script(), &Self::has_written());
        self.passes("scenario");
    }

    /// The two cases differ only in the policy, so it is the denial that keeps the file from being written.
    fn obeys_a_denial(&self) {
        let tool = self.agent.tool;
        let was_asked = format!("{{ type = 'approval_requested', value = '{tool}' }}");
        let policy = |decision: &str| {
            format!(
                "{}\napproval = [{{ tool = '{tool}', decision = '{decision}' }}]",
                self.script()
            )
        };
        let approved = format!("{was_asked}, {}", Self::has_written());
        self.case("scenario/gate", &policy("approve"), &approved);
        self.passes("scenario");

        // An agent may end its turn at the denial, and never ask for the answer.
        let keys = format!("{}\nexpected_outcome = 'blocked'", policy("deny"));
        self.case(
            "scenario/gate",
            &keys,
            &format!("{was_asked}, {{ type = 'workspace_unchanged' }}"),
        );
        self.passes("scenario");
    }

    /// The model speaks only chat, so the gateway translates for an agent that speaks another API.
    fn replays(&self) {
        let keys = format!("approval = 'auto-approve'\n{}", self.recipe.case_keys);
        self.case("human-live/write.live", &keys, &Self::has_written());
        let model = chat_model(self.agent.tool, self.args());
        self.project.live(&model).file(".env", self.project.read(".env") + "AI_LIVE_API=chat\n");
        self.passes("human-live --record");
        let requests = model.requests();
        // Gemini CLI lists its skills in any order, which alone would fail only a few replays.
        let lists_skills = |body: &Value| body.to_string().contains("skill-creator");
        assert!(self.agent.name != "gemini" || !requests.iter().any(|it| lists_skills(&it.body)));
        assert!(requests.iter().all(|it| it.head.starts_with("POST /v1/chat/completions ")));

        self.project.file(".env", "");
        for _ in 0..2 {
            self.passes("human-live --replay").says("replayed");
        }
        assert_eq!(model.requests().len(), requests.len());
    }
}

/// Asks for one call where tools are offered, and otherwise answers. It streams when it is asked to.
fn chat_model(tool: &'static str, args: Value) -> Stub {
    Stub::new(move |request| {
        let has_result = request.last_message()["role"] == "tool";
        let (message, finish_reason) = if has_result || request.body["tools"][0].is_null() {
            (json!({"role": "assistant", "content": ANSWER}), "stop")
        } else {
            let function = json!({"name": tool, "arguments": args.to_string()});
            let call =
                json!({"index": 0, "id": "call_1", "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        };
        if request.body["stream"] != true {
            return stub::message(message);
        }
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
        let chunks = [
            json!({"id": "c", "choices": [{"index": 0, "delta": message}]}),
            json!({"id": "c", "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}),
            json!({"id": "c", "choices": [], "usage": usage}),
        ];
        let events = chunks.map(|chunk| format!("data: {chunk}\n\n")).concat();
        format!("{}{events}data: [DONE]\n\n", stub::STREAM_HEAD)
    })
}
