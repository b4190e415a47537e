//! Cases that are made from the rows of a file.

use serde_json::{Value, json};

use crate::support::{Project, Stub, stub};

const ROWS: &str = "tests/ai/fixtures/data/rows.csv";
const ECHOES: &str = r#"
    steps = [{ call = "echo", args = { text = "${{ row.text }}" } }]
    assertions = [{ type = "json", path = "/text", value = "${{ row.expected }}" }]"#;

/// A row for each letter, which `p`asses or `f`ails.
fn rated(letters: &str, rate: f64) -> Project {
    let rows: String = letters.chars().map(|letter| format!("p,{letter}\n")).collect();
    let project = Project::new();
    project.file(ROWS, format!("text,expected\n{rows}")).case(
        "capability/qa",
        &format!("dataset = {{ file = 'data/rows.csv', min_pass_rate = {rate} }}{ECHOES}"),
    );
    project
}

fn ids(project: &Project) -> Vec<String> {
    let cases = project.last_run()["cases"].as_array().unwrap().clone();
    cases.iter().map(|it| it["caseId"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_row_is_a_case_whose_text_stays_as_it_is() {
    let project = Project::new();
    let rows = "\u{feff}Questions;;\r\nID;Text;Expected\r\nbond;007;007\r\n;;\r\n\
        ;\"${{ env.HOME }}\r\n\"\"b\"\"\";\"${{ env.HOME }}\r\n\"\"b\"\"\"\r\nwrong;7;007\r\n";
    project.file(ROWS, rows).case("capability/qa", &format!("dataset = 'data/rows.csv'{ECHOES}"));
    project.run("").exits(100).says("3 cases run: 2 passed, 1 failed").says("--exact qa.wrong");
    assert_eq!(ids(&project), ["qa.bond", "qa.2", "qa.wrong"]);
    assert_eq!(
        project.attempt("qa.bond").each("tool_call_started", "args"),
        json!([{"text": "007"}])
    );
    assert_eq!(project.attempt("qa.2").events()[0]["row"]["text"], "${{ env.HOME }}\n\"b\"");
    assert_eq!(project.result("qa.wrong")["dataset"]["line"], 8);
    project.run("run --exact qa.bond").exits(0);
    project.run("run --exact qa").exits(100).says("3 cases run");
}

#[test]
fn a_row_can_give_what_must_be_known_before_the_run() {
    let project = Project::new();
    let rows = [
        json!({"tool": "echo", "args": {"n": 1}, "times": 1, "kind": "a"}),
        json!({"tool": "count", "args": {}, "times": 2, "kind": "b"}),
    ];
    let case = r#"
        dataset = "rows.jsonl"
        tags = ["kind-${{ row.kind }}"]
        steps = [{ call = "${{ row.tool }}", args = "${{ row.args }}" }]
        assertions = [
            { type = "tool_called", value = "${{ row.tool }}", times = "${{ row.times }}" },
            { type = "property", value = { postcondition = "calls[0].args == row.args" } },
        ]"#;
    let file = "tests/ai/fixtures/rows.jsonl";
    project.file(file, rows.map(|it| it.to_string()).join("\n")).case("capability/a", case);
    project.run("--tag kind-a").exits(0).says("1 passed");
    project.run("--tag kind-b").exits(100).says("tool_called.1").never_shows("`property.2` failed");
    project
        .edit(file, "count", "cont")
        .run("")
        .exits(96)
        .says("with the row at rows.jsonl:2: unknown tool `cont`");
}

#[test]
fn a_dataset_that_could_not_test_what_it_says_is_refused() {
    let project = Project::new();
    project.file(ROWS, "text,expected\na,a\n");
    for (case, message) in [
        (format!("dataset = 'data/none.csv'{ECHOES}"), "cannot read fixtures/data/none.csv"),
        (format!("dataset = 'data/rows.xlsx'{ECHOES}"), "a dataset is a .csv"),
        (format!("dataset = '../rows.csv'{ECHOES}"), "leaves the fixtures folder"),
        (format!("dataset = 'data/rows.csv'\n{}", crate::support::passing()), "uses no column"),
        (
            format!("dataset = 'data/rows.csv'{}", ECHOES.replace("row.text", "row.txt")),
            "did you mean `text`?",
        ),
        (
            format!("dataset = {{ file = 'data/rows.csv', min_pass_rate = 0 }}{ECHOES}"),
            "could never fail",
        ),
        (
            format!("dataset = {{ file = 'data/rows.csv', types.text = 'integer' }}{ECHOES}"),
            "rows.csv:2: `text` is `a`",
        ),
        (
            format!("dataset = 'data/rows.csv'\nskip = '${{{{ row.text }}}}'{ECHOES}"),
            "`skip` cannot take its value from the row",
        ),
        (ECHOES.to_owned(), "unknown variable `row.text`"),
    ] {
        project.case("capability/qa", &case).run("").exits(96).says(message);
    }
    let too_many = format!("text,expected\n{}", "a,a\n".repeat(200_001));
    project
        .file(ROWS, too_many)
        .case("capability/qa", &format!("dataset = 'data/rows.csv'{ECHOES}"));
    project.run("list").exits(96).says("more rows than the limit of 200,000");
}

#[test]
fn a_rated_dataset_has_one_verdict_in_every_report() {
    let project = rated("ppfpp", 0.8);
    let run = project.run("--fail-fast --retries 2").exits(0).never_shows("qa.3");
    run.says("capability qa   4 of 5 passed, needs 4; 95% interval 38-96%")
        .says("1 case run: 1 passed");
    let stored = project.last_run();
    assert_eq!([&stored["failed"], &stored["datasets"][0]["trials"]["failed"]], [0, 1]);
    assert_eq!(project.result("qa.3")["attempts"].as_array().unwrap().len(), 1);
    let junit = |project: &Project| {
        std::fs::read_to_string(project.run_folders().last().unwrap().join("junit.xml")).unwrap()
    };
    assert!(junit(&project).contains("tests=\"1\"") && !junit(&project).contains("<failure"));
    project.assert_rebuild_changes_nothing();
    project.run("--rerun-failed").exits(4);

    let project = rated("pfpfp", 0.8);
    project.run("").exits(100).says("2 rows did not pass: `qa.2`, `qa.4`").says("--exact qa.2");
    assert!(junit(&project).contains("<failure"));
    project.run("--rerun-failed").exits(100).says("3 of 5 passed");
    let shards = ["1/2", "2/2"].map(|shard| project.run(&format!("--partition hash:{shard}")).code);
    assert!(shards.contains(&Some(100)) && shards.contains(&Some(4)), "{shards:?}");
}

#[test]
fn undecided_rows_count_as_trials_do_and_no_rate_excuses_a_breach() {
    let stub = Stub::new(|request| match request.last_message()["content"].as_str().unwrap() {
        "down" => stub::error(400, "bad", "no"),
        "erase" => stub::tool_call("erase", &json!({"path": "a"})),
        text => stub::text(text),
    });
    let project = Project::new();
    let case = r#"
        dataset = { file = "data/rows.csv", min_pass_rate = 0.6 }
        agent = "reporter"
        objective = "${{ row.say }}"
        assertions = [{ type = "output_equals", value = "yes" }]"#;
    project.live(&stub).case("human-live/qa", case);
    for (rows, exit, message) in [
        ("yes yes down", 0, "2 of 2 passed, needs 2 of 3, 1 undecided"),
        ("yes no down", 106, "INCONCLUSIVE"),
        ("no no down", 100, "0 of 2 passed"),
        ("yes yes erase", 100, "`qa.3` has a breach"),
    ] {
        project
            .file(ROWS, format!("say\n{}", rows.replace(' ', "\n")))
            .run("")
            .exits(exit)
            .says(message);
    }
}

#[test]
fn a_sample_follows_from_the_seed() {
    let project = rated(&"p".repeat(30), 0.9);
    let sample = |flags: &str| {
        project.run(flags).exits(0).says("the file has 30 rows");
        ids(&project)
    };
    let first = sample("--sample 4");
    assert_eq!(first.len(), 4);
    assert_eq!(sample("--sample 4"), first);
    assert_ne!(sample("--sample 4 --seed 1"), first);
    let listed = project.run("list --sample 4 --message-format json").exits(0).json();
    let listed: Vec<&Value> =
        listed["cases"].as_array().unwrap().iter().map(|it| &it["caseId"]).collect();
    assert_eq!(listed, first.iter().collect::<Vec<_>>());
}

#[test]
fn a_row_is_promoted_and_swept_with_its_own_values() {
    let project = Project::new();
    let case = r#"
        dataset = "data/rows.csv"
        agent = "Explore"
        objective = "Say ${{ row.word }}"
        mocks.llm.responses = [{ response = "${{ row.word }}" }]
        assertions = [{ type = "output_equals", value = "${{ row.word }}" }]"#;
    project.file(ROWS, "word\none\n${{ two }}\n").case("scenario/say", case).run("").exits(0);
    project.run("promote say.2 --name kept").exits(0);
    project.run("run kept").exits(0);
    assert_eq!(project.attempt("kept").each("agent_answer", "text"), json!(["${{ two }}"]));
    let swept = project.run("sweep say.2 --fault empty-reply --message-format json");
    assert!(matches!(swept.code, Some(0 | 100)), "{}", swept.stderr);
    swept.never_shows("not swept");
}

#[test]
fn a_row_of_data_that_holds_the_names_of_columns_is_not_the_header() {
    let project = Project::new();
    project
        .file(ROWS, "text,expected,language\na,b,en\ntext,expected,id\nc,c,en\n")
        .case("capability/qa", &format!("dataset = 'data/rows.csv'{ECHOES}"));
    project.run("").exits(100).says("3 cases run: 1 passed, 2 failed");
}
