//! `init`, `new`, `schema` and `completions`.

use crate::support::{Project, Run, repository, unruly};

#[test]
fn init_gives_a_member_with_no_library_passing_cases_and_changes_nothing_the_second_time() {
    let project = Project::empty().built_with_the_fixtures();
    project
        .file(
            "Cargo.toml",
            "[workspace]\nresolver = '3'\nmembers = ['app', 'other']\n[profile.dev]\ndebug = false",
        )
        .file(".gitignore", "target");
    for name in ["app", "other"] {
        project.file(
            &format!("{name}/Cargo.toml"),
            format!("# Mine\n[package]\nname = '{name}' # too\nedition = '2021'\n"),
        );
        project.file(&format!("{name}/src/main.rs"), "fn main() {}");
    }
    // Known versions, so that the build needs nothing that the other tests do not.
    project.file("Cargo.lock", std::fs::read(repository().join("fixtures/Cargo.lock")).unwrap());
    project.run("init").exits(96).says("choose with -p");
    project.run("init -p app").exits(0);
    assert!(project.read("app/Cargo.toml").starts_with("# Mine\n[package]\nname = 'app' # too\n"));
    assert_eq!(project.read(".gitignore"), "target\n.env\n/tests/report/\n/app/tests/report/\n");
    project.run("").exits(0).says("2 passed, 1 skipped");
    Run::of(project.program(env!("CARGO")).args(["test", "-p", "app"])).exits(0);
    assert_eq!(
        Run::of(project.program(env!("CARGO")).args([
            "test",
            "--test",
            "agent-test",
            "--",
            "--list",
            "--format",
            "terse"
        ]))
        .exits(0)
        .stdout,
        ""
    );

    let before = project.edit("app/tests/ai/harness/main.rs", "A sample", "Mine").files_below(".");
    project.run("init -p app").exits(0).says("set up already");
    assert_eq!(project.files_below("."), before);
}

#[test]
fn init_can_set_up_a_server_or_another_source_of_the_library() {
    let project = Project::bare();
    let init = format!("init --mcp \"'{}' --stateless\"", unruly("mcp"));
    project.run(&init).exits(0);
    project.run(&init).exits(0).says("set up already");
    project.run("").exits(0).says("1 passed");
    assert!(!project.root.join("tests/ai/harness").exists());

    let project = Project::bare();
    project.run("init --library https://example.com/a.git#abc").exits(0);
    assert!(project.read("Cargo.toml").contains(
        r#"{ git = "https://example.com/a.git", rev = "abc", default-features = false }"#
    ));
}

#[test]
fn init_changes_the_source_of_a_library_that_it_added_earlier() {
    let project = Project::bare();
    project.run("init").exits(0);
    project.run("init --library 0.1").exits(0).says("Updated");
    assert!(
        project.read("Cargo.toml").contains(r#"{ default-features = false, version = "0.1" }"#)
    );
    project.run("init --library 0.1").exits(0).says("set up already");

    let project = Project::bare();
    project.run("init --mcp server").exits(0);
    project.run("init --library 0.1").exits(0).says("--library has no effect");
}

#[test]
fn init_leads_an_interpreter_to_a_servers_script() {
    for script in ["serve.sh", "./serve.sh", "${{ package }}/serve.sh"] {
        let project = Project::bare();
        project.file("serve.sh", format!("exec '{}'", unruly("mcp"))).file("data.db", "");
        project.run(&format!("init --mcp 'sh {script} data.db'")).exits(0);
        let written = r#"command = ["sh", "${{ package }}/serve.sh", "data.db"]"#;
        assert!(project.read("Cargo.toml").contains(written), "{script}");
        project.run("tools --no-sandbox").exits(0).prints("echo");
    }
}

#[test]
fn init_knows_a_server_whose_script_is_named_without_the_packages_path() {
    let project = Project::bare();
    project.file("serve.sh", "").run("init --mcp 'sh serve.sh'").exits(0);
    project.edit("Cargo.toml", "${{ package }}/serve.sh", "serve.sh");
    project.run("init --mcp 'sh serve.sh'").exits(0).says("set up already");
}

#[test]
fn init_from_a_release_archive_uses_the_library_in_it() {
    let (archive, project) = (Project::empty(), Project::bare());
    archive.file("cargo-agent-test-library/Cargo.toml", "");
    let program = archive.root.join("cargo-agent-test");
    project
        .shell(&format!("cp '{}' '{}'", env!("CARGO_BIN_EXE_cargo-agent-test"), program.display()))
        .exits(0);
    project.shell(&format!("ln -s '{}' linked && ./linked init", program.display())).exits(0);
    let library = archive.root.join("cargo-agent-test-library");
    assert!(project.read("Cargo.toml").contains(&format!("path = {library:?}")));
}

#[test]
fn new_writes_cases_that_load_and_never_overwrites() {
    let project = Project::new();
    project
        .run("new capability text/shape.plain")
        .exits(0)
        .prints("tests/ai/suites/capability/text/shape.plain.test.toml");
    assert!(
        project
            .read("tests/ai/suites/capability/text/shape.plain.test.toml")
            .contains("args = { text = \"text\" }")
    );
    project.run("new scenario first").exits(0);
    project.run("new human-live first").exits(0).prints("first.live.test.toml");
    project.run("").exits(0).says("2 passed, 1 skipped");
    project.run("new scenario first").exits(96).says("is there already");
    project.run("new capability shap.x").exits(96).says("did you mean `shape`?");
    project.run("new scenario ../x").exits(2);
}

#[test]
fn the_schema_accepts_every_case_of_the_fixtures_and_refuses_wrong_keys() {
    let validator =
        jsonschema::validator_for(&Project::empty().run("schema").exits(0).json()).unwrap();
    let files = ["fixtures", "templates"]
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(repository().join(folder)))
        .flatten();
    let cases: Vec<_> =
        files.filter(|entry| entry.file_name().to_string_lossy().ends_with(".test.toml")).collect();
    assert!(cases.len() > 10);
    for entry in cases {
        let case: serde_json::Value =
            toml::from_str(&std::fs::read_to_string(entry.path()).unwrap()).unwrap();
        assert_eq!(
            validator.validate(&case).map_err(|error| error.to_string()),
            Ok(()),
            "{}",
            entry.path().display()
        );
    }
    assert!(validator.is_valid(&serde_json::json!({"requiredFixtures": []})));
    assert!(
        !validator
            .is_valid(&serde_json::json!({"assertions": [{"type": "responds", "path": "x"}]}))
    );
    Project::empty().run("completions zsh").exits(0).prints("--rerun-failed");
}
