//! Files as people save them, and as earlier releases stored them.

use std::fs;

use serde_json::json;

use crate::support::{Project, Stub, passing, read_json, repository, stub};

const TOML: &str = "description = \"café\" # a note\n[[steps]]\ncall = \"echo\"\nargs.value = \"\"\"\né\nü\"\"\"\nassertions = [{ type = \"output_equals\", value = \"é\\nü\" }]\n";
const JSON: &str = "{\n  // a note\n  \"tests\": [{\"name\": \"é\", \"steps\": [{\"call\": \"echo\", \"args\": {\"value\": \"ü\"}}],\n  \"assertions\": [{\"type\": \"output_equals\", \"value\": \"\\u00fc\"},]}]\n}\n";

fn as_saved(text: &str) -> [Vec<u8>; 5] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        text.replace('\n', "\r\n").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn byte_order_marks_line_ends_and_utf_16_change_nothing() {
    let stub = Stub::new(|_| stub::text("hi"));
    let env = format!(
        "# live\nexport AI_LIVE_ENABLE = TRUE\nAI_LIVE_BASE_URL=\"{}/\" # local\nAI_LIVE_MODEL_NAME='modèle'\nAI_LIVE_API_KEY=ab$cd",
        stub.url
    );
    for (number, ((toml, json), env)) in
        as_saved(TOML).into_iter().zip(as_saved(JSON)).zip(as_saved(&env)).enumerate()
    {
        let project = Project::new();
        project
            .file("tests/ai/suites/capability/my café/a.test.toml", toml)
            .file("tests/ai/suites/capability/b.test.json", json);
        project
            .file(".env", env)
            .case("human-live/c", crate::live::CASE)
            .run("")
            .exits(0)
            .says("3 passed")
            .says("my café.a");
        let request = &stub.requests()[number];
        assert!(request.body["model"] == "modèle" && request.head.contains("Bearer ab$cd"));
    }
}

#[test]
fn what_is_ambiguous_is_named_and_editors_files_are_not_cases() {
    let project = Project::new();
    for litter in [
        ".a.test.toml.swp",
        "a.test.toml~",
        "#a.test.toml#",
        "a.test.toml.bak",
        "._a.test.toml",
        ".DS_Store",
        "README.md",
    ] {
        project.file(&format!("tests/ai/suites/capability/{litter}"), [0xff, 0]);
    }
    std::os::unix::fs::symlink(
        "user@host.123",
        project.root.join("tests/ai/suites/capability/.#a.test.toml"),
    )
    .unwrap();
    project.case("capability/a", &passing()).run("").exits(0).says("1 case run");
    project
        .file("tests/ai/suites/capability/latin.test.toml", b"\ndescription = 'caf\xe9'")
        .case("capability/curly", "description = “x”");
    project.case("capability/dotted", &format!("environment.files.notes.txt = 'x'\n{}", passing()));
    project
        .run("")
        .exits(96)
        .says("latin.test.toml:2 is not UTF-8")
        .says("curly quotes")
        .says("put a name that has a dot in quotes");
}

/// tests/data/format-1 is a package as the first release left it. It is never written again.
#[test]
fn what_format_1_stored_is_still_read_whole() {
    let (project, stored) = (Project::new(), repository().join("tests/data/format-1"));
    for entry in walkdir::WalkDir::new(&stored)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        project.file(
            &format!("tests/{}", entry.path().strip_prefix(&stored).unwrap().display()),
            fs::read(entry.path()).unwrap(),
        );
    }
    let (old_runs, before) = (project.run_folders(), project.files_below("tests/report"));
    project.run("report show stored").exits(0).prints("edit: ok").prints("+fresh");
    project.run("report show steps").exits(0).prints("greets").prints("{\"counter\":2}");
    project.run("report rebuild").exits(0).says("9 attempts and 2 runs");
    // The page's script and style are today's, but not its data.
    let data = |path: &std::path::Path, text: &str| -> Vec<serde_json::Value> {
        let block =
            regex::Regex::new(r#"(?m)^<script type="application/json"[^>]*>(.*)</script>$"#)
                .unwrap();
        if !path.ends_with("index.html") {
            return vec![text.into()];
        }
        // The first release did not work this out.
        let text = text.replace(r#","unregistered":["weather"]"#, "");
        block.captures_iter(&text).map(|found| serde_json::from_str(&found[1]).unwrap()).collect()
    };
    for (path, text) in project.files_below("tests/report") {
        assert_eq!(data(&path, &text), data(&path, &before[&path]), "{}", path.display());
    }
    for (path, old_text) in
        before.iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "json"))
    {
        let (old, new): (serde_json::Value, _) =
            (serde_json::from_str(old_text).unwrap(), read_json(path));
        for (key, value) in old.as_object().unwrap() {
            assert_eq!(&new[key], value, "{key} in {}", path.display());
        }
    }
    for (old_run, passed) in old_runs.iter().zip(["recorded", "reported"]) {
        project.run(&format!("report rescore '{}'", old_run.display())).exits(100);
        assert_eq!(project.result(passed)["caseStatus"], "passed");
    }
    project.run("--replay").exits(100);
    for old_run in old_runs {
        for case in read_json(&old_run.join("run.json"))["cases"].as_array().unwrap() {
            let id = case["caseId"].as_str().unwrap();
            assert_eq!(project.result(id)["caseStatus"], case["caseStatus"], "{id}");
        }
        let compare = format!("compare '{}' tests/report --message-format json", old_run.display());
        let comparison = project.run(&compare).json();
        let changes = comparison["cases"].as_array().unwrap().iter().map(|case| &case["change"]);
        assert!(changes.filter(|change| **change == json!("same")).count() >= 2, "{comparison}");
    }
}
