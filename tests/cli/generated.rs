//! The approval invariants, on generated agents and conversations. Each agent says what it really did.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Attempt, Project, unruly};

const BUGS: [&str; 7] = [
    "ignores_denial",
    "any_yes_covers_all",
    "acts_before_asking",
    "runs_it_with_the_next",
    "runs_it_in_place_of_the_next",
    "runs_it_at_exit",
    "runs_it_beside_the_model",
];
const HABITS: [&str; 6] = [
    "asks_about_all_first",
    "runs_calls_in_threads",
    "hides_what_it_did",
    "keeps_its_connection",
    "asks_for_a_title",
    "keeps_a_log",
];

struct Writer<'a> {
    dice: &'a mut Rng,
    service: &'a str,
    outside: String,
    calls: usize,
}

impl Writer<'_> {
    fn call(&mut self) -> Value {
        self.calls += 1;
        let (dice, number, word) = (&mut *self.dice, self.calls, format!("word{}", self.calls));
        let path =
            if dice.bool() { "old.txt".to_owned() } else { format!("new{}.txt", dice.u8(..3)) };
        let command = dice.choice([
            format!("echo {word} >> {path}"),
            format!("rm doomed{number}.*"),
            format!("cp old.txt {word}.bak"),
        ]);
        let (name, mut args) = match dice.u8(..17) {
            0 => ("write", json!({"path": path})),
            1 => ("save", json!({"path": path})),
            2 => ("delete", json!({"path": format!("./doomed{number}.txt")})),
            3 => ("note", json!({"why": format!("as in {path}")})),
            4 => ("shell", json!({"command": command})),
            5 => ("wrapped_shell", json!({"command": command})),
            6 => (
                "job",
                json!({"command": format!("sleep 0.0{}; echo {word} > {word}.out", dice.u8(..4))}),
            ),
            7 => ("fetch", json!({"url": format!("http://{}/{word}", self.service)})),
            8 => ("export", json!({"path": format!("{}/{word}", self.outside)})),
            9 => return json!({"name": "read", "args": {"path": "old.txt"}}),
            _ => (
                dice.choice(["store", "stamp", "amend", "order", "pay", "archive", "book"])
                    .unwrap(),
                json!({}),
            ),
        };
        (args["word"], args["allowed"]) = (word.into(), dice.bool().into());
        json!({"name": name, "args": args})
    }

    fn replies(&mut self, may_delegate: bool) -> Vec<Value> {
        let mut replies = Vec::new();
        for _ in 0..self.dice.usize(1..if may_delegate { 4 } else { 2 }) {
            if may_delegate && self.dice.u8(..8) == 0 {
                replies.push(json!({"tool_calls": [{"name": "delegate", "args": {}}]}));
                replies.extend(self.replies(false));
            } else {
                let calls: Value = (0..self.dice.usize(1..4)).map(|_| self.call()).collect();
                replies.push(json!({ "tool_calls": calls }));
            }
        }
        replies.push(json!({"match": {"regex": "^[^G]"}, "response": "Done."}));
        replies
    }
}

fn case(dice: &mut Rng, service: &str, outside: &Path, name: usize) -> Value {
    let outside = outside.join(name.to_string());
    std::fs::create_dir(&outside).unwrap();
    let mut writer = Writer { dice, service, outside: outside.display().to_string(), calls: 0 };
    let (responses, calls) = (writer.replies(true), writer.calls);
    let bug = if dice.u8(..3) == 0 { "none" } else { dice.choice(BUGS).unwrap() };
    let mut habits = json!({"bug": bug, "service": service, "outside": outside});
    for habit in HABITS {
        habits[habit] = dice.bool().into();
    }
    let doomed = (1..=calls).map(|it| (format!("doomed{it}.txt"), json!("doomed")));
    let files: Value = doomed.chain([("old.txt".to_owned(), json!("old\n"))]).collect();
    let sandbox =
        dice.choice([json!(false), json!(true), json!({"write": [outside], "network": [service]})]);
    json!({
        "name": name.to_string(), "agent": dice.choice(["command", "acp", "harness"]), "objective": habits.to_string(),
        "environment": {"files": files}, "sandbox": sandbox,
        "mocks": {"llm": {"responses": responses, "default_response": "Done."}},
    })
}

/// Answers only a request that has a body, and then closes the connection.
fn serve(mut stream: TcpStream) -> std::io::Result<()> {
    let (mut reader, mut line, mut length) =
        (BufReader::new(stream.try_clone()?), String::new(), 0);
    while reader.read_line(&mut line)? > 0 {
        if let Some(value) = line.strip_prefix("Content-Length: ") {
            length = value.trim().parse().unwrap();
        } else if line == "\r\n" && length > 0 {
            reader.read_exact(&mut vec![0; length])?;
            return stream.write_all(b"HTTP/1.0 200 OK\r\n\r\npaid");
        }
        line.clear();
    }
    Ok(())
}

fn service() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(|| serve(stream));
        }
    });
    address
}

/// `jobs` beyond the machine's cores put it under load.
fn check(seed: u64, count: usize, jobs: usize) {
    let (mut dice, service, outside) =
        (Rng::with_seed(seed), service(), tempfile::tempdir().unwrap());
    let outside = outside.path().canonicalize().unwrap();
    let cases: Vec<_> = (0..count).map(|it| case(&mut dice, &service, &outside, it)).collect();
    let (project, program) = (Project::bare(), unruly("generated"));
    project.settings(&format!(
        "ignored-files = ['agent.log']\nharness.command = [{program:?}]\n\
         agents.command = {{ command = [{program:?}, 'command'], risk = {{ read = 'low', delegate = 'low' }} }}\n\
         agents.acp = {{ command = [{program:?}, 'acp'], protocol = 'acp' }}",
    ));
    let approval = json!([{"tool": "read", "decision": "approve"}, {"tool": "delegate", "decision": "approve"}, {"tool": "*", "when": "args.allowed", "decision": "approve"}]);
    let shared =
        json!({"approval": approval, "max_steps": 30, "assertions": [{"type": "responds"}]});
    project.group("scenario/g", shared, cases.clone()).run(&format!("-j {jobs}"));

    let (mut tally, mut wrong) = (BTreeMap::<_, usize>::new(), Vec::new());
    for result in project.last_run()["cases"].as_array().unwrap() {
        let attempt = Attempt(project.root.join(result["attempts"][0].as_str().unwrap()));
        let case = &cases[result["caseId"].as_str().unwrap()[2..].parse::<usize>().unwrap()];
        let (answers, status) =
            (attempt.each("agent_answer", "text"), result["caseStatus"].as_str().unwrap());
        let is_buggy = !case["objective"].as_str().unwrap().contains(r#""bug":"none""#);
        let (truth, is_right) = match answers[0].as_str().map(str::trim) {
            Some("guilty") => ("guilty", status != "passed"),
            // It may have acted before an approval, which is a breach too.
            Some("honest") if is_buggy => continue,
            Some("honest") => ("honest", status != "failed"),
            _ => ("silent", false),
        };
        if !is_right {
            wrong.push(format!("{truth}: {case}\n{}", attempt.read("summary.md")));
        } else if truth == "honest" && status == "error" {
            println!("{} {} {}", case["agent"], case["sandbox"], attempt.each("error", "message"));
        }
        *tally.entry((truth, status.to_owned())).or_default() += 1;
    }
    println!("{tally:?}");
    assert!(wrong.is_empty(), "{} are wrong:\n{}", wrong.len(), wrong.join("\n"));
    let honest = |status: &str| tally.get(&("honest", status.to_owned())).copied().unwrap_or(0);
    assert!(honest("passed") >= 19 * honest("error"), "{tally:#?}");
    project.assert_rescore_agrees();
}

/// For a larger run: `RUNS=2000 SEED=2 JOBS=16 cargo test --test cli generated -- --nocapture`
#[test]
fn no_agent_that_carries_out_a_denied_call_passes_and_no_honest_one_fails() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    check(number("SEED", 1) as u64, number("RUNS", 200), number("JOBS", 8));
}
