//! The screens that users read most. `SNAPSHOTS=overwrite` accepts a change.

use regex::Regex;
use snapbox::{assert_data_eq, file};

use crate::support::{Project, Run, call, passing};

/// What was shown, without what differs from run to run.
fn screen(run: &Run) -> String {
    let shown = format!("{}{}", run.stdout, run.stderr);
    let varying = [
        (r"\[ +\d+\.\d{3}s\]", "[   0.000s]"),
        (r"\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d", "WHEN"),
        (r"/\S*/agent-test-\w{8}", "WORKDIR"),
    ];
    varying.iter().fold(shown, |text, (pattern, fixed)| {
        Regex::new(pattern).unwrap().replace_all(&text, *fixed).into_owned()
    })
}

#[test]
fn a_pass() {
    let project = Project::new();
    let live = "agent = 'builtin'\nobjective = 'Hello'\nassertions = [{ type = 'responds' }]\n";
    project.case("capability/echo.plain", &passing()).case("human-live/greets", live);
    project.case("scenario/greets", &format!("{live}mocks.llm.default_response = 'Hi'"));
    assert_data_eq!(screen(&project.run("-j 1").exits(0)), file!["screens/pass.txt"].raw());
}

#[test]
fn a_failure() {
    let case = call(
        "echo",
        "{ value = 'oat milk' }",
        "\n  { type = 'output_contains', value = 'rye' },\n",
    );
    let run = Project::new().case("capability/echo.list", &case).run("").exits(100);
    assert_data_eq!(screen(&run), file!["screens/failure.txt"].raw());
}

#[test]
fn a_parse_error() {
    let case = format!("timeuot = '5s'\n{}", call("ecko", "{}", "{ type = 'responds' }"));
    let run = Project::new().case("capability/typos", &case).run("").exits(96);
    assert_data_eq!(screen(&run), file!["screens/parse-error.txt"].raw());
}

#[test]
fn the_help() {
    let project = Project::empty();
    assert_data_eq!(screen(&project.run("--help").exits(0)), file!["screens/help.txt"].raw());
    assert_data_eq!(
        screen(&project.run("run --help").exits(0)),
        file!["screens/run-help.txt"].raw()
    );
}
