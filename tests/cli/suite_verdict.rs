//! Figures over all live cases: `compare`'s test of the suite, and its pass^k.

use serde_json::json;

use crate::support::{Project, Stub, stub};

/// Twelve rows at three trials. The first `weak` rows fail one trial each.
fn run_with(project: &Project, weak: usize, flags: &str) -> String {
    let seen = std::sync::Mutex::new(std::collections::HashSet::new());
    let stub = Stub::new(move |request| {
        let row: usize = request.last_message()["content"].as_str().unwrap().parse().unwrap();
        stub::text(if row < weak && seen.lock().unwrap().insert(row) { "no" } else { "yes" })
    });
    let rows: String = (0..12).map(|row| format!("{row}\n")).collect();
    let case = "dataset = 'rows.csv'\ntrials = 3\nagent = 'builtin'\nobjective = '${{ row.n }}'
        assertions = [{ type = 'output_equals', value = 'yes' }]";
    project
        .live(&stub)
        .file("tests/ai/fixtures/rows.csv", format!("n\n{rows}"))
        .case("human-live/qa", case);
    project.run(flags).exits(if weak == 0 { 0 } else { 100 });
    format!("'{}'", project.run_folders().last().unwrap().display())
}

#[test]
fn a_small_fall_in_many_cases_is_a_regression_of_the_suite() {
    let project = Project::bare();
    let good = run_with(&project, 0, "");
    let slightly_worse = run_with(&project, 2, "--all-trials");
    project.run(&format!("compare {good} {slightly_worse}")).exits(0).prints("no significant fall");
    let worse = run_with(&project, 6, "--all-trials");
    let run = project.last_run();
    let chances: Vec<_> = run["passHatK"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it.as_f64().unwrap() * 6.0).round())
        .collect();
    assert_eq!((chances, &run["approximate"]), (vec![5.0, 4.0, 3.0], &json!(null)));
    project
        .run(&format!("compare {good} {worse}"))
        .exits(100)
        .prints("12 live cases together: regressed")
        .prints("by -16.7 points");
    let suite = &project
        .run(&format!("compare {good} {worse} --drop 30 --message-format json"))
        .exits(100)
        .json()["suite"];
    assert!((suite["pValue"].as_f64().unwrap() - 0.5_f64.powi(6)).abs() < 1e-12, "{suite}");
    assert_eq!([&suite["approximate"], &suite["trialsNeeded"]], [&json!(false), &json!(3)]);
    let stopped_early = run_with(&project, 6, "-j 1");
    assert_eq!(project.last_run()["approximate"], true);
    project.run(&format!("compare {good} {stopped_early}")).prints("These figures are approximate");
}
