//! What of the user's shell, repository, `.env` and cargo configuration reaches a subject.

use serde_json::{Value, json};

use crate::support::{Project, Run, Stub, has, on_file, passing, row, stub, unruly, with};

const COMMIT: &str = "git -c user.name=n -c user.email=n@example.org commit -q --allow-empty -m";

fn offline() -> Value {
    json!({"agent": "puppet", "model_calls": 0, "mocks": {"llm": {"default_response": "-"}}})
}

fn agent(script: &str, assertion: Value) -> Value {
    json!({"objective": script, "assertions": [assertion]})
}

fn in_shell(tool: &str, script: &str, assertion: Value) -> Value {
    json!({"steps": [{"call": tool, "args": {"how": "shell", "script": script}}], "assertions": [assertion]})
}

/// With a harness, an MCP server and a command agent, and none of the machine's git settings.
fn with_all_subjects() -> Project {
    let project =
        Project::new().env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    project.settings(&format!("mcp.s.command = [{:?}]", unruly("mcp"))).puppet();
    project
}

fn git(project: &Project, script: &str) -> String {
    // These tests may themselves be run from a hook.
    let script = format!("unset $(git rev-parse --local-env-vars); {script}");
    Run::of(project.program("sh").args(["-c", &script])).exits(0).stdout
}

#[test]
fn a_run_from_a_git_hook_leaves_the_users_repository_alone() {
    let mut project = with_all_subjects();
    git(&project, &format!("git init -q . && git add Cargo.toml && {COMMIT} mine"));
    for (name, path) in
        [("GIT_DIR", ".git"), ("GIT_INDEX_FILE", ".git/index"), ("GIT_WORK_TREE", "")]
    {
        let path = project.root.join(path);
        project = project.env(name, path.to_str().unwrap());
    }
    let work = format!("git init -q . && touch theirs && git add theirs && {COMMIT} theirs");
    let committed = || on_file("file_exists", ".git/COMMIT_EDITMSG");
    let hook = with(agent("true", committed()), json!({"setup": ["sh", "-c", work]}));
    let agents = [
        row("passed.agent", "", agent(&work, committed())),
        row("passed.hook", "", hook),
        row(
            "passed.other-variables",
            "",
            agent("echo $GIT_CONFIG_NOSYSTEM", has("output_equals", 1)),
        ),
    ];
    let tools = [
        row("passed.harness", "", in_shell("harness/misbehave", &work, committed())),
        row("passed.server", "", in_shell("s/misbehave", &work, committed())),
    ];
    project
        .group("scenario/a", offline(), agents)
        .group("capability/t", json!({}), tools)
        .check_table("");
    assert_eq!(git(&project, "git log --format=%s; git ls-files"), "mine\nCargo.toml\n");
}

#[test]
fn reading_a_repository_is_no_change_to_the_workspace() {
    // The file's new time makes `git status` write the index again.
    let setup = format!("git init -q . && git add . && {COMMIT} one && touch -t 200102030405 a");
    let more = json!({"setup": ["sh", "-c", setup], "environment": {"files": {"a": "x"}}});
    let unchanged = |script: &str| agent(script, json!({"type": "workspace_unchanged"}));
    let rewrites = "old=$(cksum .git/index); git status; test \"$old\" != \"$(cksum .git/index)\"";
    let rows = [
        row("passed.status", "", unchanged(rewrites)),
        row("passed.diff", "", unchanged("git diff; git log")),
        row("failed.unstaged", "modified .git/index", unchanged("git rm -q --cached a")),
        row("failed.mode", "modified .git/index", unchanged("git update-index --chmod=+x a")),
        row("failed.branch", "created .git/refs/heads/b", unchanged("git branch b")),
    ];
    with_all_subjects().group("scenario/g", with(offline(), more), rows).check_table("");
}

#[test]
fn other_providers_keys_reach_no_subject_unless_a_setting_names_them() {
    let key = "gsk-fern-0123456789";
    let project =
        with_all_subjects().env("GROQ_API_KEY", key).env("COPY", key).env("OTHER", "kept");
    project.settings(
        "[package.metadata.agent-test.agents.named]\ncommand = ['sh', '-c', 'echo $GROQ_API_KEY']\n\
         env.GROQ_API_KEY = '${{ env.GROQ_API_KEY }}'",
    );
    let saves = "echo $GROQ_API_KEY > key";
    let saved = || json!({"type": "file_contains", "path": "key", "value": "fern-01"});
    let by_model = |agent: &str, call: Value, assertion: Value| {
        let llm = json!({"responses": [{"tool_calls": [call]}, {"response": "done"}]});
        json!({"agent": agent, "objective": "x", "model_calls": 2, "mocks": {"llm": llm}, "assertions": [assertion]})
    };
    let on_server = json!({"name": "s/misbehave", "args": {"how": "shell", "script": saves}});
    let lacks_key = "'OTHER' in calls[0].output.env && !('GROQ_API_KEY' in calls[0].output.env)";
    let lacks_key = has("property", json!({"postcondition": lacks_key}));
    let agents = [
        row(
            "passed.withheld",
            "",
            agent("echo $GROQ_API_KEY-$COPY-$OTHER", has("output_equals", "--kept")),
        ),
        row("passed.harness", "", by_model("Explore", json!({"name": "inspect"}), lacks_key)),
        row(
            "passed.named",
            "",
            with(agent("x", has("output_contains", "fern-01")), json!({"agent": "named"})),
        ),
        row(
            "passed.hook",
            "",
            with(agent("cat key", saved()), json!({"setup": ["sh", "-c", saves]})),
        ),
        row("failed.server", "", by_model("builtin", on_server, saved())),
    ];
    let tools = [
        row("failed.harness", "", in_shell("harness/misbehave", saves, saved())),
        row("failed.server", "", in_shell("s/misbehave", saves, saved())),
    ];
    project
        .group("scenario/a", offline(), agents)
        .group("capability/t", json!({}), tools)
        .check_table("");
    for (path, text) in project.files_below("tests/report") {
        assert!(!text.contains(key), "{}", path.display());
    }
}

#[test]
fn a_line_of_a_shared_env_file_matters_only_once_it_is_needed() {
    let (project, stub) = (Project::new(), Stub::new(|_| stub::text("hi")));
    project.case("capability/a", &passing());
    project.case(
        "human-live/b",
        "agent = 'builtin'\nobjective = 'x'\nassertions = [{ type = 'responds' }]",
    );
    let with_key = |value: &str| {
        let foreign = "[tool]\nsource other.sh\nREGION: north\nSTAMP=$(date)\n";
        let live =
            format!("AI_LIVE_ENABLE=1\nAI_LIVE_BASE_URL={}\nAI_LIVE_MODEL_NAME=m\n", stub.url);
        project.file(
            ".env",
            [
                foreign.as_bytes(),
                b"# caf\xe9\n",
                live.as_bytes(),
                b"AI_LIVE_API_KEY=",
                value.as_bytes(),
            ]
            .concat(),
        )
    };
    with_key("${NOT_SET:-moss-0123456789}").run("").exits(0);
    assert!(stub.requests()[0].head.contains("Bearer moss-0123456789"));
    for value in ["$(cat moss)", "`cat moss`", "\"moss", "${NOT_SET:?moss}"] {
        with_key(value).run("").exits(96).says(".env:9: AI_LIVE_API_KEY").never_shows("moss");
    }
    project.run("capability").exits(0);
    assert_eq!(stub.requests().len(), 1);
    project.settings("harness.env.WHEN = '${{ env.STAMP }}'");
    project.run("capability").exits(96).says(".env:4: STAMP");
}

/// A member with the agent `bin = "agent"`, whose case expects `answer`.
fn member(project: &Project, name: &str, answer: &str) {
    let manifest = format!(
        "[package]\nname = '{name}'\nedition = '2024'\n[package.metadata.agent-test]\nagents.a.bin = 'agent'\n"
    );
    let case =
        with(with(offline(), json!({"agent": "a"})), agent("x", has("output_equals", answer)));
    project
        .file(&format!("{name}/Cargo.toml"), manifest)
        .file(&format!("{name}/src/lib.rs"), "")
        .file(&format!("{name}/tests/ai/suites/scenario/a.test.json"), case.to_string());
}

#[test]
fn no_member_is_tested_on_anothers_bin_of_the_same_name() {
    let project = Project::empty();
    project
        .file("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['east', 'west', 'neither']\n");
    for name in ["east", "west"] {
        member(&project, name, name);
        project
            .file(&format!("{name}/src/bin/agent.rs"), format!("fn main() {{ print!({name:?}) }}"));
    }
    member(&project, "neither", "east");
    project.run("-p east").exits(0);
    project.run("-p west").exits(0);
    project.run("-p east -p west").exits(96).says("`east`, `west` each have a bin `agent`");
    project.run("-p neither").exits(96).says("`agent`");
}

#[test]
fn a_built_program_starts_as_cargo_would_start_it() {
    let project = Project::empty().env("WEAK", "shell").env("FORCED", "shell");
    project.file("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['one']\n").file(
        "one/src/bin/agent.rs",
        r#"fn main() { for name in ["WEAK", "FORCED", "INCLUDED", "RUNNER"] { print!("{};", std::env::var(name).unwrap_or_default()) } }"#,
    );
    member(&project, "one", "shell;shell;;;");
    project.run("").exits(0);
    project.file(".cargo/extra.toml", "[env]\nINCLUDED = 'extra'\n").file(
        ".cargo/config.toml",
        "include = ['extra.toml']\n[env]\nWEAK = 'config'\nFORCED = { value = 'config', force = true }\n\
         [target.'cfg(unix)']\nrunner = ['env', 'RUNNER=unix']\n[target.'cfg(windows)']\nrunner = 'false'\n",
    );
    member(&project, "one", "shell;config;extra;unix;");
    project.run("").exits(0);
}

#[test]
fn the_group_directory_is_there_though_only_the_settings_name_it() {
    let project = Project::bare();
    project.settings(r#"agents.a = { command = ['sh', '-c', 'test -d "$SHARED" && echo there'], env.SHARED = '${{ group_dir }}' }"#);
    let case = "agent = 'a'\nobjective = 'Hi'\nmocks.llm = {}\nmodel_calls = 0\nassertions = [{ type = 'output_equals', value = 'there' }]";
    project.case("scenario/a", case).run("").exits(0);
}
