//! Files as people save them.

use crate::support::{Project, Stub, passing, stub};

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
