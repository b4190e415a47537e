//! Input past a limit is refused by name, with little memory.

use crate::support::{Project, Run, bomb, call, passing};

fn capped(project: &Project) -> Run {
    project.shell("ulimit -d 400000; exec \"$0\"")
}

#[test]
fn input_past_a_limit_is_refused_by_name_within_a_memory_cap() {
    let deep =
        |open: &str, close: &str| format!("{}1{}", open.repeat(100_000), close.repeat(100_000));
    for (path, text, message) in [
        (
            "tests/ai/suites/capability/a.test.toml",
            "#".repeat((8 << 20) + 1),
            "larger than the limit of 8 MiB",
        ),
        (".env", "#".repeat((8 << 20) + 1), ".env is larger than the limit of 8 MiB"),
        (
            "tests/ai/suites/capability/a.test.toml",
            format!("steps = {}", "[".repeat(8_000_000)),
            "nested deeper than the limit of 64",
        ),
        (
            "tests/ai/suites/capability/a.test.toml",
            "a.".repeat(4_000_000) + "a = 1",
            "nested deeper than the limit of 64",
        ),
        (
            "tests/ai/suites/capability/a.test.json",
            deep("{\"a\":", "}"),
            "nested deeper than the limit of 64",
        ),
        (
            "tests/ai/suites/capability/a.test.json",
            format!("{}1{}", "[".repeat(66), "]".repeat(66)),
            "nested deeper than the limit of 64",
        ),
        (
            "tests/ai/suites/capability/a.test.toml",
            call(
                "echo",
                "{}",
                &format!(
                    "{{ type = 'property', value.invariant = '{}1{}' }}",
                    "(".repeat(1900),
                    ")".repeat(1900)
                ),
            ),
            "CEL",
        ),
    ] {
        let run = capped(Project::new().file(path, text)).exits(96).says(message);
        assert!(run.stderr.len() < 2000, "{}", run.stderr);
    }
}

#[test]
fn an_answer_or_a_document_past_the_limit_is_an_error_within_a_memory_cap() {
    let project = Project::bare();
    project.settings("agents.a.command = ['yes']").case(
        "scenario/a",
        "objective = 'x'\nmocks.llm = {}\nassertions = [{ type = 'responds' }]",
    );
    capped(&project)
        .exits(100)
        .says("the answer of the agent `a` is larger than the limit of 64 MiB");
    project.attempt("a").assert_whole();
    project.assert_no_process_left();

    let project = Project::new();
    let case = "fixture_copies = [{ from = 'a.docx', to = 'a.docx' }]\n\
                assertions = [{ type = 'file_contains', path = 'a.docx', value = 'x', not = true }]";
    project.case("capability/a", &format!("{}{case}", passing()));
    for states_its_size in [true, false] {
        project.file("tests/ai/fixtures/a.docx", bomb::docx(states_its_size));
        capped(&project).exits(100).says("cannot read a.docx");
        project.attempt("a").assert_whole();
        assert_eq!(project.result("a")["caseStatus"], "error");
    }
}
