//! Variants of a case: by the matrix, and by the model.

use serde_json::{Value, json};

use crate::support::{Project, Stub, stub};

const RECORDINGS: &str = "tests/ai/recordings/human-live";
const GREET: &str = r#"matrix.prompt = ["v1", "v2"]
agent.system = "${{ matrix.prompt }}"
objective = "Greet"
assertions = [{ type = "output_contains", value = "${{ matrix.prompt }}" }]
"#;

/// Answers with its name and its system prompt.
fn telling() -> Stub {
    Stub::new(|request| {
        stub::text(&format!("{} {}", request.body["model"], request.body["messages"][0]["content"]))
    })
}

fn names(project: &Project) -> Vec<String> {
    let name = |it: &Value| {
        format!("{} {} {}", it["caseId"], it["variant"], it["matrix"]).replace('"', "")
    };
    project.last_run()["cases"].as_array().unwrap().iter().map(name).collect()
}

fn files(project: &Project, folder: &str) -> Vec<String> {
    project
        .files_below(folder)
        .keys()
        .map(|it| it.file_name().unwrap().to_str().unwrap().to_owned())
        .collect()
}

#[test]
fn each_variant_and_model_has_its_own_recording_and_all_replay() {
    let (project, stub) = (Project::bare(), telling());
    project.live(&stub).case("human-live/greet", GREET);
    project
        .run("--record --model a --model org/b:1")
        .exits(0)
        .says("org/b:1, prompt=v2  100% (1 of 1)");
    let recorded = files(&project, RECORDINGS);
    assert_eq!((recorded.len(), &*recorded[0]), (4, "greet+prompt=v1@on-a.json"));
    let (live, asked) = (names(&project), stub.requests().len());
    for flags in ["--replay", "--record-stale"] {
        project.run(flags).exits(0).never_shows("no case is left");
        assert_eq!(names(&project), live);
    }
    project.run("--replay --model a --matrix prompt=v2").exits(0).says("1 case run");
    project.run("--replay --model c").exits(100).says("there is no recording");
    assert_eq!(stub.requests().len(), asked);

    project.run("--record --model a").exits(0);
    assert_eq!(files(&project, RECORDINGS), recorded);
    project.run("simulate greet --replay --model a").exits(96).says("greet (prompt=v2)");
    project.run("simulate greet --replay --model a --matrix prompt=v2").exits(0);
    let (_, without_matrix) = GREET.split_once('\n').unwrap();
    project.case("human-live/greet", without_matrix);
    project.settings("matrix.prompt = ['v1']\nprofiles.all.matrix.prompt = ['v1', 'v2']");
    project.run("recordings --prune").exits(0);
    assert_eq!(files(&project, RECORDINGS), recorded);
    project.edit("Cargo.toml", ", 'v2'", "").run("recordings --prune").exits(0);
    assert_eq!(files(&project, RECORDINGS), recorded[..2]);
}

#[test]
fn a_matrix_of_the_settings_multiplies_only_the_cases_that_it_reaches() {
    let project = Project::bare();
    project.settings("matrix = { mood = ['glad', 'sad'], size = [1, 2] }\nagents.moody.command = ['echo', '${{ matrix.mood }}']");
    let common = "objective = 'go'\nmocks.llm.default_response = 'hi'\n";
    let moody = format!(
        "{common}agent = 'moody'\nmodel_calls = 0\nassertions = [{{ type = 'output_equals', value = 'glad' }}, {{ type = 'snapshot', value = 'output' }}]"
    );
    project.case("scenario/moody", &moody).case(
        "scenario/plain",
        &format!("{common}agent = 'builtin'\nassertions = [{{ type = 'responds' }}]"),
    );
    project.case("scenario/sized", &format!("{common}agent = 'builtin'\nassertions = [{{ type = 'property', value.postcondition = 'size(output) > matrix.size' }}]"));
    project.run("--accept").exits(100).says("--matrix 'mood=sad' --exact moody");
    assert_eq!(
        names(&project),
        [
            "moody null {mood:glad}",
            "moody null {mood:sad}",
            "plain null null",
            "sized null {size:1}",
            "sized null {size:2}"
        ]
    );
    assert_eq!(
        files(&project, "tests/ai/suites/scenario/snapshots"),
        ["moody+mood=glad@output.snap", "moody+mood=sad@output.snap"]
    );
    project.assert_rescore_agrees();
    project.run("--rerun-failed").exits(100).says("2 cases run: 0 passed");
    project.run("--matrix mood=glad --matrix size=1").exits(0).says("3 cases run");
    project.run("--matrix mood=gald").exits(96).says("did you mean `mood=glad`?");
}

#[test]
fn the_run_says_which_variants_differ_by_more_than_noise() {
    let project = Project::bare();
    let case = "dataset = { file = 'rows.csv', min_score = 0.01 }\nmatrix.says = ['abcdefghij', 'abcdefghi', 'a']\nagent = 'builtin'\nobjective = 'go'\n\
        mocks.llm.default_response = '${{ matrix.says }}'\nassertions = [{ type = 'output_contains', value = '${{ row.letter }}' }]";
    project
        .file("tests/ai/fixtures/rows.csv", "letter\na\nb\nc\nd\ne\nf\ng\nh\ni\nj")
        .case("scenario/letters", case);
    project
        .run("")
        .exits(0)
        .says("(says=abcdefghij) beats (says=a) in pass rate by 90 points")
        .never_shows("beats (says=abcdefghi)");
    let run = project.last_run();
    assert_eq!(run["datasets"].as_array().unwrap().len(), 3);
    // Nine rows of nine differ one way, and three pairs are tested.
    assert_eq!(run["variants"]["differences"][1]["pValue"], json!(3.0 * 2.0 / 512.0));
    project.run("--sample 3").says("No difference between the variants is more than noise");
}

#[test]
fn a_matrix_that_cannot_be_meant_is_refused() {
    let project = Project::bare();
    for (from, to, cause) in [
        ("[\"v1\", \"v2\"]", "[]", "this list is empty"),
        ("[\"v1\", \"v2\"]", "[\"v1\", \"V1\"]", "two values go by the name `V1`"),
        ("[\"v1\", \"v2\"]", "\"v1\"", "expected a list"),
        ("[\"v1\", \"v2\"]", "[\"${{ workdir }}\"]", "is data"),
        ("objective", "matrix.other = [1, 2]\nobjective", "nothing uses `matrix.other`"),
        ("objective", "matrix.exclude = [{ prompt = 'v3' }]\nobjective", "excludes nothing"),
        (
            "objective",
            "matrix.include = [{ prompt = { name = 'v1' } }]\nobjective",
            "two combinations go by the name `prompt=v1`",
        ),
        (
            "objective",
            "matrix.other = [1, 2]\nsteps = [{ user_input = 'Is matrix[i][j] or matrix.other right?' }]\nobjective",
            "nothing uses `matrix.other`",
        ),
        ("Greet", "${{ matrix.promt }}", "did you mean `prompt`?"),
        (
            "objective",
            "skip = '${{ matrix.prompt }}'\nobjective",
            "cannot take its value from the matrix",
        ),
    ] {
        project
            .case("human-live/greet", &GREET.replace(from, to))
            .run("list")
            .exits(96)
            .says(cause);
    }
}

#[test]
fn a_finding_in_one_variant_is_written_with_that_variants_values() {
    let project = Project::new();
    project.settings("matrix.how = ['fine', 'not fine']");
    project.case("scenario/idle", "agent = 'builtin'\nobjective = '${{ matrix.how }}'\nmocks.llm.default_response = 'hi'\nassertions = [{ type = 'no_error' }]");
    project.run("audit").exits(100).prints("idle (how=not fine)");
    project.run("--matrix 'how=not fine'").exits(0);
    project.run("promote idle").exits(0);
    assert!(
        project
            .read("tests/ai/suites/scenario/idle.promoted.test.toml")
            .contains("matrix = { how = [\"not fine\"] }")
    );
    project.run("idle.promoted").exits(0).says("1 case run");
}
