//! What could never have tested anything is refused before the run, and its honest twin is not.

use crate::support::{Project, call, misbehaving, passing};

/// A file that is refused for `cause` at the line marked `# here`, and its twin, which passes.
struct Pair {
    suite: &'static str,
    cause: &'static str,
    refused: String,
    honest: String,
}

#[track_caller]
fn check(pairs: &[Pair]) {
    let (refused, honest) = (Project::new(), Project::new());
    for (number, pair) in pairs.iter().enumerate() {
        refused.case(&format!("{}/n{number}", pair.suite), &pair.refused);
        honest.case(&format!("{}/passed.n{number}", pair.suite), &pair.honest);
    }
    let stderr = refused.run("").exits(96).stderr;
    assert!(!refused.root.join("tests/report/runs").exists(), "a case ran");
    for (number, pair) in pairs.iter().enumerate() {
        let line = pair.refused.lines().position(|line| line.ends_with("# here")).unwrap() + 1;
        let place = format!("/n{number}.test.toml:{line}:");
        let is_named = |problem: &str| {
            problem.contains(&place) && problem.lines().next().unwrap().contains(pair.cause)
        };
        assert!(stderr.split("error: ").any(is_named), "{} at {place}\n{stderr}", pair.cause);
    }
    honest.check_table("");
}

/// Two assertions on the output `{ at = "2026-01-31", list = [1] }`.
fn assertions(cause: &'static str, refused: &str, honest: &str) -> Pair {
    let case = |assertion| {
        format!(
            "environment.files.a = 'x'\nsteps = [{{ call = 'echo', args = {{ at = '2026-01-31', list = [1] }} }}]\n\
             assertions = [\n  {{ {assertion} }}, # here\n]\n"
        )
    };
    Pair { suite: "capability", cause, refused: case(refused), honest: case(honest) }
}

fn values(kind: &str, cause: &'static str, refused: &str, honest: &str) -> Pair {
    let [refused, honest] = [refused, honest].map(|it| format!("type = '{kind}', value = {it}"));
    assertions(cause, &refused, &honest)
}

#[test]
fn a_key_below_the_wrong_header_is_refused() {
    let scenario = "agent = 'builtin'\nobjective = 'x'\nmocks.llm.default_response = 'y'\n";
    let responds = "assertions = [{ type = 'responds' }]";
    let moved = |suite, cause, top: &str, table: &str, key: &str| Pair {
        suite,
        cause,
        refused: format!("{top}\n{table}\n{key} # here\n"),
        honest: format!("{top}\n{key}\n{table}\n"),
    };
    let (top, step) =
        (format!("{scenario}{responds}"), format!("{responds}\n[[steps]]\ncall = 'shape'"));
    let (args, files) = ("[steps.args]\ntext = 'a'", "[environment.files]\na = 'x'");
    check(&[
        moved("capability", "`assertions` stands below [steps.args]", &step, args, responds),
        moved("capability", "`timeout` stands below [steps.args]", &step, args, "timeout = '20s'"),
        moved("scenario", "`approval` stands below", &top, files, "approval = 'deny-all'"),
        moved(
            "scenario",
            "`expectedOutcome` stands below [environment.env]",
            &top,
            "[environment.env]\nA = 'x'",
            "expectedOutcome = 'success'",
        ),
        moved(
            "scenario",
            "`max_steps` stands below [mocks.tools.echo.response]",
            &top,
            "[mocks.tools.echo.response]\na = 1",
            "max_steps = 2",
        ),
        Pair {
            honest: format!("{top}\n{files}\n\"approval\" = 'deny-all'\n"),
            ..moved("scenario", "`approval` stands below", &top, files, "approval = 'deny-all'")
        },
    ]);
}

#[test]
fn an_assertion_that_cannot_fail_is_refused() {
    let nothing = "checks nothing";
    check(&[
        values("output_contains", "every text contains the empty text", "''", "'2026'"),
        values("output_matches", "matches every text", "'2026|'", "'2026|2027'"),
        values("output_matches", "matches every text", "'^(at)?'", "'^(at)?2'"),
        values("output_matches", "matches every text", "'.*'", "'.+'"),
        values("json_schema", "everything fits", "{}", "{ type = 'object' }"),
        values(
            "json_schema",
            "everything fits",
            "{ title = 't' }",
            "{ title = 't', required = ['at'] }",
        ),
        values("tool_sequence", "an empty sequence", "[]", "['echo']"),
        values("behavior", nothing, "{ must_call_tools = [] }", "{ must_call_tools = ['echo'] }"),
        values(
            "property",
            "reads no variable",
            "{ invariant = '1 < 2' }",
            "{ invariant = 'steps < 2' }",
        ),
        assertions(
            "the work directory itself",
            "type = 'file_exists', path = './'",
            "type = 'file_exists', path = './a'",
        ),
    ]);
}

#[test]
fn a_schema_keyword_that_would_be_ignored_is_refused() {
    let schemas =
        |cause, refused: &str, honest: &str| values("json_schema", cause, refused, honest);
    let draft_7 = "'$schema' = 'http://json-schema.org/draft-07/schema#'";
    let list = |keywords: &str| format!("properties.list = {{ {keywords} }}");
    let (tuple, closed) =
        (list("prefixItems = [{ const = 1 }]"), list("items = [{}], additionalItems = false"));
    let beside_ref =
        format!("definitions.a = {{}}, {}", list("'$ref' = '#/definitions/a', maxItems = 1"));
    check(&[
        schemas(
            "maxItem",
            "{ anyOf = [{ properties.list.maxItem = 1 }] }",
            "{ anyOf = [{ properties.list.maxItems = 1 }] }",
        ),
        schemas(
            "requires",
            "{ '$ref' = '#/$defs/a', '$defs'.a.requires = ['at'] }",
            "{ '$ref' = '#/$defs/a', '$defs'.a.required = ['at'] }",
        ),
        schemas(
            "`prefixItems` is of another draft",
            &format!("{{ {draft_7}, {tuple} }}"),
            &format!("{{ {tuple} }}"),
        ),
        schemas(
            "`additionalItems` is of another draft",
            &format!("{{ {closed} }}"),
            &format!("{{ {draft_7}, {closed} }}"),
        ),
        schemas(
            "ignored beside `$ref`",
            &format!("{{ {draft_7}, {beside_ref} }}"),
            &format!("{{ {beside_ref} }}"),
        ),
        schemas("day", "{ properties.at.format = 'day' }", "{ properties.at.format = 'date' }"),
    ]);
}

#[test]
fn cel_time_is_refused_by_name() {
    let cel = |cause, refused: &str, honest: &str| {
        let [refused, honest] = [refused, honest].map(|it| format!("{{ postcondition = {it:?} }}"));
        values("property", cause, &refused, &honest)
    };
    check(&[
        cel(
            "timestamp",
            "timestamp(output.at).getFullYear() == 2026",
            "output.at != 'timestamp(1)'",
        ),
        cel("duration", "duration('1h') > duration(output.at)", "duration_ms < 3600000"),
    ]);
}

#[test]
fn a_gate_that_cannot_bite_is_refused_or_named() {
    let rate = |cause, refused: &str, honest: &str| Pair {
        suite: "capability",
        cause,
        refused: format!("{}{refused} # here\n", passing()),
        honest: format!("{}{honest}\n", passing()),
    };
    check(&[rate(
        "could never fail",
        "trials = 2\nmin_pass_rate = 0",
        "trials = 2\nmin_pass_rate = 0.5",
    )]);

    let project = Project::new();
    project.case("capability/a", &format!("{}min_pass_rate = 0.9\n", passing()));
    project.run("").says("`min_pass_rate` of capability a has no effect without `trials`");
    project.run("--trials 2").exits(0).never_shows("has no effect");
    let flaky = format!("{}retries = 1\n", misbehaving("flaky", ""));
    project.case("capability/a", &flaky).run("").exits(0);
    project.case("capability/a", &format!("{flaky}min_pass_rate = 0.9\n")).run("").exits(100);

    let project = Project::new();
    project
        .case("capability/a", &passing())
        .run("coverage")
        .exits(0)
        .never_shows("lines-threshold");
    project.settings("coverage.lines-threshold = 90");
    project.run("coverage").says("`coverage.lines-threshold` is not checked");
}

#[test]
fn a_misspelling_cannot_make_a_negative_check_hold() {
    let called = |keys: &str| format!("type = 'tool_called', value = 'shape', {keys}");
    check(&["not = true", "times = 0"].map(|never| {
        let [refused, honest] =
            ["test", "text"].map(|name| called(&format!("{never}, args.{name} = 'a'")));
        assertions("unknown parameter `test`", &refused, &honest)
    }));
    let project = Project::new().env("NOTHING", "");
    let code = |code: &str| format!("type = 'result_code', not = true, value = '{code}'");
    for (name, cause, assertion) in [
        ("passed.code", "", code("too_long")),
        ("error.code", "nothing gives the result code `to_long`", code("to_long")),
        ("error.call-code", "the result code `Ok`", called("not = true, result_code = 'Ok'")),
        (
            "error.path",
            "in its path is empty",
            "type = 'file_absent', path = 'a${{ env.NOTHING }}'".into(),
        ),
    ] {
        let step = call("shape", "{ text = 'a' }", &format!("{{ {assertion} }}"));
        project.case(&format!("capability/{name}"), &format!("description = {cause:?}\n{step}"));
    }
    project.check_table("");
}

#[test]
fn a_case_file_that_would_not_run_is_named() {
    let project = Project::new();
    project.case("capability/a", &passing());
    for harmless in [
        "suites/capability/#a.test.toml#",
        "suites/capability/a.test.toml~",
        "fixtures/b.test.toml",
    ] {
        project.file(&format!("tests/ai/{harmless}"), "not a case");
    }
    project.case("capability/#7", &passing()).run("").exits(0);
    assert_eq!(project.last_run()["cases"].as_array().unwrap().len(), 2);
    let strays = [
        "b.test.toml",
        "scenario/c.test.toml",
        "suits/capability/d.test.toml",
        "suites/capabilities/e.test.toml",
        "suites/capability/f.tests.toml",
        "suites/capability/g.test.yaml",
    ];
    for stray in strays {
        project.file(&format!("tests/ai/{stray}"), passing());
    }
    strays
        .iter()
        .fold(project.run("").exits(96), |run, stray| run.says(&format!("tests/ai/{stray}")));
}
