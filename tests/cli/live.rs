//! Live settings, and the secrecy of keys.

use serde_json::json;

use crate::support::stub::{self, KEY};
use crate::support::{Project, Stub, call, unruly};

pub const CASE: &str =
    "agent = 'builtin'\nobjective = 'go'\nassertions = [{ type = 'responds' }]\n";

#[test]
fn with_live_off_no_request_is_sent_and_the_reason_is_shown() {
    let (project, stub) =
        (Project::new().env("AI_LIVE_ENABLE", "0"), Stub::calling("echo", json!({})));
    project.live(&stub).case("human-live/a", CASE).run("").exits(4).says("AI_LIVE_ENABLE is off");
    project.run("--require-live").exits(96).says("--require-live needs a live model");
    assert_eq!(stub.requests().len(), 0);
    Project::new()
        .env("AI_LIVE_ENABLE", "On")
        .case("human-live/a", CASE)
        .run("")
        .exits(96)
        .says("AI_LIVE_BASE_URL is not set");
}

#[test]
fn a_flag_about_models_warns_where_no_case_uses_one() {
    let project = Project::new();
    project.case("capability/a", &crate::support::passing());
    for flags in ["--record", "--replay", "--require-live", "--model m", "--max-cost 1"] {
        let flag = flags.split(' ').next().unwrap();
        project.run(flags).exits(0).says(&format!("{flag} has no effect"));
    }
}

#[test]
fn the_gateway_sends_the_real_key_and_the_configured_model_and_nothing_unasked() {
    let stub = Stub::calling("echo", json!({"value": "pong"}));
    let project = Project::new()
        .env("AI_LIVE_MODEL_NAME", "from-shell")
        .env("AI_LIVE_API_KEY", "")
        .env("HTTP_PROXY", &stub.url);
    project
        .live(&stub)
        .case("human-live/a", &CASE.replace("builtin", "Explore"))
        .run("")
        .exits(0)
        .says("220 tokens");
    let metrics = project.attempt("a").metrics();
    assert_eq!(
        [&metrics["mode"], &metrics["inputTokens"], &metrics["costUsd"], &metrics["stepCount"]],
        [&json!("live"), &json!(200), &json!(null), &json!(2)]
    );
    let request = &stub.requests()[0];
    assert!(
        request.head.starts_with("POST /v1/chat/completions ")
            && request.head.contains(&format!("authorization: Bearer {KEY}"))
    );
    assert_eq!(request.body["model"], "from-shell");

    project.case("human-live/a", CASE).run("").exits(0);
    assert_eq!(
        stub.requests()[2].body.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["messages", "tools", "model"]
    );
    project.settings("request = { temperature = 0 }").run("--model from-flag").exits(0);
    assert_eq!(
        [&stub.requests()[4].body["temperature"], &stub.requests()[4].body["model"]],
        [&json!(0), &json!("from-flag")]
    );
}

#[test]
fn no_child_gets_a_real_key_or_anything_from_dot_env_unless_a_setting_names_it() {
    let stub = Stub::calling("echo", json!({}));
    let project = Project::new()
        .env("OPENAI_API_KEY", "sk-shell-0123456789")
        .env("ALIAS", KEY)
        .env("PLAIN", "inherited");
    project.live(&stub).file(".env", project.read(".env") + "ONLY_IN_FILE=1");
    let mcp = unruly("mcp");
    project.settings(&format!("mcp.a.command = [{mcp:?}]\nmcp.b = {{ command = [{mcp:?}], env.OPENAI_API_KEY = '${{{{ env.OPENAI_API_KEY }}}}' }}"));
    let holds = |cel: &str| format!("{{ type = 'property', value.postcondition = \"{cel}\" }}");
    let harness = "output.env.PLAIN == 'inherited' && !('ALIAS' in output.env) && !('ONLY_IN_FILE' in output.env) && \
                   output.env.OPENAI_API_KEY.startsWith('agent-test-') && output.env.AI_LIVE_API_KEY == output.env.OPENAI_API_KEY";
    project.case("capability/harness", &call("inspect", "{}", &holds(harness)));
    project.case("capability/a", &call("a/whoami", "{}", &holds("output.key == null")));
    project
        .case("capability/b", &call("b/whoami", "{}", &holds("output.key.startsWith('sk-shell')")))
        .run("")
        .exits(0);
}

#[test]
fn a_key_that_is_echoed_is_in_no_file_and_on_no_screen() {
    const TOKEN: &str = "ghp_token0123456789";
    let stub = Stub::new(|request| match request.last_message()["content"].as_str().unwrap() {
        "refuse" => stub::error(400, "x", &format!("bad key {KEY}")),
        "stream" => {
            stub::STREAM_HEAD.to_owned()
                + &KEY.chars().map(|c| stub::delta(&c.to_string())).collect::<String>()
                + "data: [DONE]\n\n"
        }
        _ => stub::text(&format!("{KEY} {}", json!(KEY))),
    });
    let project = Project::new().env("TOKEN", TOKEN);
    project.live(&stub).settings("secrets = ['TOKEN']");
    for objective in ["refuse", "stream", "plain"] {
        project.case(&format!("human-live/{objective}"), &CASE.replace("go", objective));
        project.case(
            &format!("human-live/{objective}-fails"),
            &CASE.replace("go", objective).replace("'responds'", "'responds', not = true"),
        );
    }
    let script = "echo $TOKEN; echo $TOKEN >&2; echo $TOKEN > $TOKEN";
    project.case("capability/tool", &call("misbehave", &format!("{{ how = 'shell', script = '{script}' }}"), "{ type = 'file_contains', path = '${{ env.TOKEN }}', value = '${{ env.TOKEN }}', not = true }"));
    for args in ["--record --no-capture --message-format json", "report show", "simulate stream"] {
        project.run(args).never_shows("0123456789");
    }
    let stored = project.files_below("tests");
    assert!(stored.keys().any(|path| path.ends_with("recordings/human-live/stream.json")));
    for (path, text) in &stored {
        assert!(!text.contains("0123456789"), "{}", path.display());
    }
    project.run("run tool").exits(100).says("[REDACTED]");
}

#[test]
fn assertions_see_a_secret_that_the_model_gives_away_live_and_replayed() {
    let stub = Stub::new(|_| stub::text("it is token-0123456789"));
    let case = CASE.replace("'responds'", "'output_contains', value = '${{ env.TOKEN }}'");
    let project = Project::new().env("TOKEN", "token-0123456789");
    project
        .live(&stub)
        .settings("secrets = ['TOKEN']")
        .case("human-live/a", &case)
        .run("--record")
        .exits(0);
    assert!(project.read("tests/ai/recordings/human-live/a.json").contains("it is «env.TOKEN»"));
    project.env("TOKEN", "another-9876543210").run("--replay").exits(0);
}

#[test]
fn doctor_checks_each_part_and_gives_each_problem_a_fix() {
    let stub = Stub::new(|request| {
        match request.last_message() {
        _ if request.head.starts_with("GET /v1/models") => stub::wire("llama-server-b9222/models"),
        data if request.is_for_the_judge() => stub::text(&json!({"reason": "r", "pass": !["failed", "Friday"].iter().any(|it| data.to_string().contains(it))}).to_string()),
        result if result["role"] == "tool" => stub::text("Oat milk."),
        _ => stub::wire("llama-server-b9222/tool_call"),
    }
    });
    let project = Project::new();
    project.live(&stub).case("human-live/a", CASE).shell("git init -q").exits(0);
    let run = project
        .run("doctor")
        .exits(96)
        .prints("git would commit .env")
        .prints("fix: add the line `.env`")
        .prints("does not list the model `stub-model`");
    run.prints("AI_LIVE_API_KEY is set, from .env").never_shows("0123456789");
    let project = project.env("AI_LIVE_MODEL_NAME", "smollm2-1.7b-instruct");
    let run = project
        .file(".gitignore", ".env")
        .run("doctor")
        .exits(0)
        .prints("smollm2-1.7b-instruct, from the shell");
    run.prints("the harness starts, and has 10 tools")
        .prints("calls a tool, and answers")
        .prints("4 known pairs right");
}
