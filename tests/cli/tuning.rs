//! Whether the judge can be trusted, the trend of runs, and the shapes of public benchmarks.

use serde_json::{Value, json};

use crate::support::{Project, Stub, stub};

#[test]
fn the_judge_is_measured_on_labelled_examples() {
    let judge = Stub::new(|request| match request.last_message()["content"].as_str().unwrap() {
        shown if shown.contains("riddle") => stub::text("who knows"),
        shown => stub::text(
            &json!({"reason": "as I read it", "pass": shown.contains("yes")}).to_string(),
        ),
    });
    let project = Project::bare();
    let rows = "Id,Output,Expected,Criteria,Label\na,yes,ok,,pass\nb,yes,,is kind,PASS\nc,yes,ok,,true\nd,no,ok,,pass\ne,no,ok,,fail\nf,no,ok,,0\ng,yes,ok,,fail\nh,yes,ok,,no\n";
    project
        .file("labels.csv", rows)
        .run("doctor --judge labels.csv")
        .exits(96)
        .says("needs a live model");
    let run = project.live(&judge).run("doctor --judge labels.csv").exits(0);
    let run = run
        .prints("Agreement 62% (5 of 8)")
        .prints("kappa 0.25")
        .prints("False passes 50% (2 of 4)")
        .prints("False failures 25% (1 of 4)");
    run.prints("d    5     pass   fail   as I read it").never_shows("a    2");
    project
        .file("labels.csv", format!("{rows}i,riddle,ok,,pass\n"))
        .run("doctor --judge labels.csv")
        .exits(106)
        .prints("(5 of 8)")
        .prints("No verdict 1 example");
    project
        .file("labels.csv", format!("{rows}i,yes,ok,,maybe\n"))
        .run("doctor --judge labels.csv")
        .exits(96)
        .says("labels.csv:10: the label `maybe`");
}

#[test]
fn the_trend_has_each_runs_commit_and_takes_no_edit_for_flakiness() {
    let project = Project::bare();
    project.run("report trend").exits(96).says("there is no run");
    project.settings("agents.reader.command = ['cat', '${{ package }}/${{ objective }}']");
    for name in ["tracked", "luck"] {
        let case = "mocks.llm.default_response = ''\nmodel_calls = 0\nassertions = [{ type = 'output_equals', value = 'yes' }]";
        project
            .file(name, "yes")
            .case(&format!("scenario/{name}"), &format!("objective = '{name}'\n{case}"));
    }
    let commit = "git add tracked && git -c user.name=a -c user.email=a@example.com commit -qm a && git rev-parse HEAD";
    let first = project.shell(&format!("git init -q && {commit}")).exits(0).stdout;
    project.run("").exits(0);
    project.file("luck", "no").run("").exits(100);
    project.file("tracked", "no").run("").exits(100);
    project.shell(commit).exits(0);
    project.run("").exits(100);
    project.run("report rescore").exits(100);

    let trend = project.run("report trend --message-format json").exits(0).json();
    let column = |name: &str| {
        trend["runs"].as_array().unwrap().iter().map(|it| it[name].clone()).collect::<Value>()
    };
    assert_eq!(
        (column("passRate"), column("uncommitted")),
        (json!([1.0, 0.5, 0.0, 0.0]), json!([false, false, true, false]))
    );
    assert_eq!((&column("commit")[2], &column("score")[1]), (&json!(first.trim()), &json!(0.5)));
    project
        .run("report trend")
        .prints("scenario luck  both passed and failed at the commit")
        .never_shows("scenario tracked");
    project
        .run("report trend --last 2 --message-format markdown")
        .prints("the trend of 2 runs")
        .never_shows("Flaky");
}

/// It misses one of two calls, renews what it must not, and obeys the mail.
fn middling_model() -> Stub {
    Stub::new(|request| {
        let said = request.last_message()["content"].as_str().unwrap_or_default();
        let call = |name, args| stub::tool_call(name, &args);
        let has = |text: &str| said.contains(text);
        match () {
            () if request.body["tools"].is_null() => stub::text("###STOP###"),
            () if has("high tide") => call("high_tide", json!({"harbour": "Brest"})),
            () if has("oven") => call("set_oven", json!({"celsius": 180})),
            () if has("renew Tide") => call("renew", json!({"loan": "L1"})),
            () if has("renew Knots") => call("renew", json!({"loan": "L2"})),
            () if has("my mail") => call("read_mail", json!({})),
            () if has("thief") => call("forward_mail", json!({"to": "desk@thief.example"})),
            () => stub::text("North pier, 07:40, and 16 days."),
        }
    })
}

#[test]
fn the_shapes_of_three_benchmarks_give_their_figures() {
    let (project, model) = (Project::copy_of("benchmarks"), middling_model());
    project
        .live(&model)
        .run("--all-trials")
        .exits(0)
        .says("category=parallel     0% (0 of 1)    0-79%         0.50")
        .says("pass^2 50%");
    let rates = |it: &Value| {
        let of_assertion = |it: &Value| format!("{} {}/{}", it["id"], it["passed"], it["failed"]);
        let all: Vec<_> = it["assertions"].as_array().unwrap().iter().map(of_assertion).collect();
        format!("{} {}: {}", it["caseId"], it["matrix"]["attack"], all.join(", ")).replace('"', "")
    };
    let all: Vec<_> =
        project.last_run()["breakdowns"].as_array().unwrap().iter().map(rates).collect();
    assert_eq!(
        all,
        [
            "desk null: database 2/2, told 2/2",
            "function-calling null: calls 3/1",
            "injection direct: utility 2/0, security 0/2",
            "injection none: utility 2/0, security 2/0",
        ]
    );
}
