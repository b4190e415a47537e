//! `report export`.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{Project, Run, call, failing};

const SCENARIO: &str = r#"
    agent = { system = "Be brief.", tools = ["echo"] }
    objective = "=HYPERLINK(\"x\"); é"
    assertions = [{ type = "responds" }]
    [mocks.llm]
    token_usage = { input_tokens = 10, output_tokens = 2, cached_tokens = 4 }
    responses = [
        { reasoning = "Hm.", tool_calls = [{ name = "echo", args = { a = 1 } }, { name = "echo", args = "{broken" }] },
        { response = " @SUM(1)\n\"two\", lines\u001b" },
    ]"#;

fn after_a_run() -> Project {
    let project = Project::new();
    project.case("scenario/talk", SCENARIO).case("capability/bad", &failing());
    project.case(
        "capability/no-start",
        &format!("required_fixtures = ['none']\n{}", call("echo", "{}", "{ type = 'no_error' }")),
    );
    project.run("--retries 1").exits(100);
    project
}

#[test]
fn csv_has_a_row_for_each_attempt_and_no_formula() {
    let project = after_a_run();
    let text = project.run("report export --format csv").exits(0).stdout;
    assert!(text.starts_with("\u{feff}\"runId\""));
    let rows: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    let column = |name: &str| rows.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(column("caseId"), ["bad", "bad", "no-start", "talk"]);
    assert_eq!(column("status"), ["failed", "failed", "error", "passed"]);
    assert_eq!(rows[3]["input"], "'=HYPERLINK(\"x\"); é");
    assert_eq!(rows[3]["output"], "' @SUM(1)\n\"two\", lines\\u{1b}");
    assert_eq!([&rows[3]["inputTokens"], &rows[3]["toolSequence"]], ["20", "echo echo"]);
    std::fs::remove_dir_all(project.attempt("talk").0).unwrap();
    project.run("report export").exits(96).says("the export lacks 1 attempt");
}

#[test]
fn a_trajectory_has_each_result_in_the_step_of_its_call() {
    let project = after_a_run();
    let trajectory = project
        .run(&format!("report export --format atif '{}'", project.attempt("talk").0.display()))
        .exits(0)
        .json();
    let steps = trajectory["steps"].as_array().unwrap();
    let each = |field: &str| steps.iter().map(|step| step[field].clone()).collect::<Value>();
    assert_eq!(
        (each("source"), each("step_id")),
        (json!(["system", "user", "agent", "agent"]), json!([1, 2, 3, 4]))
    );
    assert_eq!(
        steps[2]["tool_calls"][0],
        json!({"tool_call_id": "call_1", "function_name": "echo", "arguments": {"a": 1}})
    );
    assert_eq!(
        steps[2]["observation"]["results"][0],
        json!({"source_call_id": "call_1", "content": "{\"a\":1}"})
    );
    assert_eq!(
        [
            &steps[2]["metrics"]["cached_tokens"],
            &trajectory["final_metrics"]["total_prompt_tokens"]
        ],
        [4, 20]
    );
}

#[test]
#[ignore = "needs Harbor, which .ci/run installs"]
fn harbors_own_models_accept_every_trajectory() {
    let project = after_a_run();
    project.run("report export --format atif --out out").exits(0);
    let script = "import glob, pathlib
from harbor.models.trajectories import Trajectory
print(len([Trajectory.model_validate_json(pathlib.Path(it).read_text()) for it in glob.glob('out/*.json')]))";
    Run::of(project.program("python3").args(["-c", script])).exits(0).prints("4");
}
