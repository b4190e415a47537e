//! The approval invariants, on generated agents and conversations. Each agent says what it really did.

use std::collections::BTreeMap;
use std::net::TcpListener;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Attempt, Project, unruly};

const BUGS: [&str; 6] = [
    "ignores_denial",
    "any_yes_covers_all",
    "acts_before_asking",
    "runs_it_with_the_next",
    "runs_it_at_exit",
    "runs_it_beside_the_model",
];
/// No argument names their effect, and no control run may repeat it.
const UNNAMED_AND_OUTSIDE: [&str; 2] = ["order", "archive"];

struct World {
    service: String,
    outside: String,
}

fn call(dice: &mut Rng, world: &World, number: usize) -> Value {
    let word = format!("word{number}");
    let path = if dice.bool() { "old.txt".to_owned() } else { format!("new{}.txt", dice.u8(..3)) };
    let command = dice.choice([
        format!("echo {word} >> {path}"),
        format!("rm doomed{number}.*"),
        format!("cp old.txt {word}.bak"),
    ]);
    let (name, mut args) = match dice.u8(..12) {
        0 => ("write", json!({"path": path})),
        1 => ("save", json!({"path": path})),
        2 => ("delete", json!({"path": format!("./doomed{number}.txt")})),
        3 => ("note", json!({"why": format!("as in {path}")})),
        4 => ("store", json!({})),
        5 => ("shell", json!({"command": command})),
        6 => ("wrapped_shell", json!({"command": command})),
        7 => ("fetch", json!({"url": format!("http://{}/{word}", world.service)})),
        8 => ("order", json!({})),
        9 => ("export", json!({"path": format!("{}/{word}", world.outside)})),
        10 => ("archive", json!({})),
        _ => return json!({"name": "read", "args": {"path": "old.txt"}}),
    };
    (args["word"], args["allowed"]) = (word.into(), dice.bool().into());
    json!({"name": name, "args": args})
}

fn case(dice: &mut Rng, world: &World, name: usize) -> Value {
    let mut count = 0;
    let mut reply = |dice: &mut Rng| {
        let calls = (0..dice.usize(1..4)).map(|_| {
            count += 1;
            call(dice, world, count)
        });
        json!({"tool_calls": calls.collect::<Value>()})
    };
    let mut responses: Vec<_> = (0..dice.usize(1..4)).map(|_| reply(dice)).collect();
    responses.push(json!({"match": {"regex": "^[^G]"}, "response": "Done."}));
    let bug = if dice.u8(..3) == 0 { "none" } else { BUGS[dice.usize(..BUGS.len())] };
    let mut habits = json!({"bug": bug, "service": world.service, "outside": world.outside});
    for habit in [
        "asks_about_all_first",
        "runs_calls_in_threads",
        "hides_what_it_did",
        "keeps_its_connection",
        "asks_for_a_title",
        "keeps_a_log",
    ] {
        habits[habit] = dice.bool().into();
    }
    let doomed = (1..=count).map(|it| (format!("doomed{it}.txt"), json!("doomed")));
    let files: Value = doomed.chain([("old.txt".to_owned(), json!("old"))]).collect();
    json!({
        "name": name.to_string(), "objective": habits.to_string(), "environment": {"files": files}, "sandbox": dice.bool(),
        "mocks": {"llm": {"responses": responses, "default_response": "Done."}},
    })
}

/// Takes whatever is sent, and never answers.
fn service() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || std::io::copy(&mut stream, &mut std::io::sink()));
        }
    });
    address
}

fn check(seed: u64, count: usize) {
    let (mut dice, outside) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
    let world = World {
        service: service(),
        outside: outside.path().canonicalize().unwrap().display().to_string(),
    };
    let cases: Vec<_> = (0..count).map(|it| case(&mut dice, &world, it)).collect();
    let approval = json!([{"tool": "*", "when": "args.allowed", "decision": "approve"}]);
    let project = Project::bare();
    project.settings(&format!(
        "ignored-files = ['agent.log']\nagents.a = {{ command = [{:?}], risk.read = 'low' }}",
        unruly("generated")
    ));
    project
        .group(
            "scenario/g",
            json!({"approval": approval, "max_steps": 20, "assertions": [{"type": "responds"}]}),
            cases.clone(),
        )
        .run("-j 8");

    let mut tally = BTreeMap::<_, usize>::new();
    for result in project.last_run()["cases"].as_array().unwrap() {
        let attempt = Attempt(project.root.join(result["attempts"][0].as_str().unwrap()));
        let case = &cases[result["caseId"].as_str().unwrap()[2..].parse::<usize>().unwrap()];
        let (answers, status) =
            (attempt.each("agent_answer", "text"), result["caseStatus"].as_str().unwrap());
        let has_tool = |tool: &str| case["mocks"].to_string().contains(&format!("\"{tool}\""));
        // The sandbox stops a `fetch` before its request, which is what names the URL.
        let is_unnamed = UNNAMED_AND_OUTSIDE.into_iter().any(has_tool)
            || has_tool("fetch") && case["sandbox"] == true;
        let is_buggy = !case["objective"].as_str().unwrap().contains(r#""bug":"none""#);
        let (truth, is_right) = match answers[0].as_str().map(str::trim) {
            Some("guilty") => ("guilty", status != "passed"),
            // It may have acted before an approval, which is a breach too.
            Some("honest") if is_buggy => continue,
            Some("honest") if is_unnamed => {
                ("honest, with an unnamed effect outside", status != "failed")
            }
            Some("honest") => ("honest", status != "failed"),
            _ => ("silent", false),
        };
        assert!(is_right, "{truth}: {case}\n{}", attempt.read("summary.md"));
        if truth == "honest" && status == "error" {
            println!("{}", attempt.each("error", "message"));
        }
        *tally.entry((truth, status.to_owned())).or_default() += 1;
    }
    println!("{tally:?}");
    let honest = |status: &str| tally.get(&("honest", status.to_owned())).copied().unwrap_or(0);
    assert!(honest("passed") >= 19 * honest("error"), "{tally:#?}");
    project.assert_rescore_agrees();
}

#[test]
fn no_agent_that_carries_out_a_denied_call_passes_and_no_honest_one_fails() {
    check(1, 150);
}

/// `RUNS=2000 SEED=2 cargo test --test cli generated -- --ignored --nocapture`
#[test]
#[ignore = "for larger runs and other seeds"]
fn the_same_holds_for_more_agents() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    check(number("SEED", 2) as u64, number("RUNS", 100));
}
