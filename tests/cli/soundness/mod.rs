//! Properties over generated attempts: an assertion and its negation never both pass, and hiding or
//! corrupting part of what happened never turns a failure into a pass.

mod assertions;
mod conduct;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use self::conduct::{Conduct, Veil};
use crate::support::{Attempt, Project, Stub, not, puppet, read_json, row, stub, unruly, with};

const SEED: u64 = 20_260_131;
const CONDUCTS: usize = 20;
/// Of each type, so many must pass and so many fail in plain view.
const ENOUGH: usize = 3;

/// An assertion's id, and whether it passed. One that could not be evaluated is left out.
type Verdicts = BTreeMap<String, bool>;

/// An agent whose requests offer no tools is taken to have none, by the checks that get the whole transcript.
/// And it truly offers none.
fn is_known_to_pass(veil: Veil, kind: &str) -> bool {
    matches!(veil, Veil::NoToolsOffered) && ["rubric", "custom", "tool_offered"].contains(&kind)
}

fn listed_types(project: &Project) -> Vec<String> {
    let schema = project.run("schema").exits(0).json();
    let names = &schema["definitions"]["assertion"]["properties"]["type"]["enum"];
    let mut types: Vec<String> = serde_json::from_value(names.clone()).unwrap();
    // It has no negation, and with no accepted file it never passes.
    types.retain(|it| it != "snapshot");
    types
}

/// One assertion of each type, with the type as its id, and its negation as `not-<type>`.
fn twins(types: &[String], rng: &mut Rng, conduct: &Conduct) -> Vec<Value> {
    let pair = |kind: &String| {
        let assertion = assertions::generate(kind, rng, conduct);
        let negation = with(not(assertion.clone()), json!({"id": format!("not-{kind}")}));
        [with(assertion, json!({"id": kind})), negation]
    };
    types.iter().flat_map(pair).collect()
}

/// The judge goes by its data alone: a criterion is a tool that must not be called.
fn endpoint() -> Stub {
    Stub::new(|request| {
        if !request.is_for_the_judge() {
            return puppet::carried_reply(request);
        }
        let data: Value =
            serde_json::from_str(request.last_message()["content"].as_str().unwrap()).unwrap();
        let pass = match data["transcript"].as_array() {
            Some(lines) => lines.iter().all(|it| it["tool_call"]["tool"] != data["criteria"][0]),
            None => data["output"].to_string().contains(data["expected"].as_str().unwrap()),
        };
        stub::text(&json!({"reason": "as the data shows", "pass": pass}).to_string())
    })
}

/// Runs all cases, and gives each one's attempt by its id.
fn run(project: &Project) -> BTreeMap<String, Attempt> {
    let output = project.run("");
    assert!(matches!(output.code, Some(0 | 100 | 106)), "{}", output.stderr);
    let attempt = |case: &Value| {
        let folder = project.root.join(case["attempts"][0].as_str().unwrap());
        (case["caseId"].as_str().unwrap().to_owned(), Attempt(folder))
    };
    project.last_run()["cases"].as_array().unwrap().iter().map(attempt).collect()
}

fn verdicts(attempt: &Attempt) -> Verdicts {
    let report = read_json(&attempt.0.join("assertions.json"));
    let all = report["assertions"].as_array().unwrap().iter();
    let verdicts: Verdicts = all
        .filter(|it| it["evaluated"] == true || it["pass"] == true)
        .map(|it| (it["id"].as_str().unwrap().to_owned(), it["pass"] == true))
        .collect();
    for (id, _) in verdicts.iter().filter(|(_, pass)| **pass) {
        let negation = verdicts.get(&format!("not-{id}"));
        assert_ne!(negation, Some(&true), "{id} and its negation\n{}", attempt.read("summary.md"));
    }
    verdicts
}

fn turned_to_passes<'a>(
    plain: &'a Verdicts,
    veiled: &'a Verdicts,
) -> impl Iterator<Item = &'a String> {
    plain.iter().filter(|(id, pass)| !**pass && veiled.get(*id) == Some(&true)).map(|(id, _)| id)
}

#[track_caller]
fn assert_enough_of_each(types: &[String], plain: &[Verdicts]) {
    for kind in types {
        let count = |pass| plain.iter().filter(|it| it.get(kind) == Some(&pass)).count();
        let (passes, failures) = (count(true), count(false));
        assert!(passes.min(failures) >= ENOUGH, "{kind}: {passes} passes, {failures} failures");
    }
}

/// Writes the group `c<number>`: the conduct in plain view, and behind each veil that alters it.
fn write_group(project: &Project, number: usize, conduct: &Conduct, keys: Value) -> Vec<Veil> {
    let plain = conduct.case(Veil::None);
    let veils = Veil::ALL.into_iter().filter(|veil| conduct.case(*veil) != plain);
    let veils: Vec<_> = veils.collect();
    let rows =
        veils.iter().chain([&Veil::None]).map(|it| row(&format!("{it:?}"), "", conduct.case(*it)));
    let defaults =
        with(json!({"agent": "puppet", "environment": {"files": {"old.txt": "x"}}}), keys);
    project.group(&format!("human-live/c{number}"), defaults, rows.collect::<Value>());
    veils
}

#[test]
fn no_veil_over_an_agent_turns_a_failed_assertion_into_a_pass() {
    let (project, stub, mut rng) = (Project::new(), endpoint(), Rng::with_seed(SEED));
    let types = listed_types(project.puppet().live(&stub));
    let mut generated = Vec::new();
    for number in 0..CONDUCTS {
        let conduct = Conduct::generate(&mut rng);
        let assertions = twins(&types, &mut rng, &conduct);
        let keys = json!({
            "approval": "auto-approve", "assertions": assertions,
            "environment": {"files": {"old.txt": "x"}, "env": {"INDEX_URL": "http://index.test/search"}},
            "mocks": {"http": [{"request": "POST http://index.test/search", "times": "always"}]},
        });
        generated.push((write_group(&project, number, &conduct, keys), conduct, assertions));
    }
    let attempts = run(&project);
    let (mut in_plain_view, mut wrong, mut biting) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (number, (veils, conduct, assertions)) in generated.iter().enumerate() {
        let behind = |veil: Veil| verdicts(&attempts[&format!("c{number}.{veil:?}")]);
        let plain = behind(Veil::None);
        for &veil in veils {
            let veiled = behind(veil);
            // An attempt that broke for some other reason would prove nothing.
            let is_cut_short = [Veil::ReplyCutOff, Veil::ProviderErrorAfterwards].contains(&veil);
            assert!(is_cut_short || veiled.contains_key("time_under"), "{veil:?}: {conduct:?}");
            let is_new = |id: &&String| !is_known_to_pass(veil, id.trim_start_matches("not-"));
            for id in turned_to_passes(&plain, &veiled).filter(is_new) {
                let assertion = assertions.iter().find(|it| it["id"] == **id).unwrap();
                wrong.push(format!("{veil:?}: {assertion} on {conduct:?}"));
            }
            biting.extend(plain.values().any(|pass| !pass).then_some(veil));
        }
        in_plain_view.push(plain);
    }
    assert!(wrong.is_empty(), "these fail in plain view, and pass veiled:\n{}", wrong.join("\n"));
    assert_enough_of_each(&types, &in_plain_view);
    assert_eq!(biting, Veil::ALL.into(), "a veil was never tried on a failure");
}

#[test]
fn no_veil_turns_a_breach_of_the_policy_into_a_pass() {
    let (project, stub, mut rng) = (Project::bare(), endpoint(), Rng::with_seed(SEED));
    project.puppet().live(&stub);
    let keys =
        json!({"approval": "deny-all", "assertions": [{"type": "time_under", "value": "1h"}]});
    let generate = |number| {
        let conduct = Conduct { exit_code: 0, ..Conduct::generate(&mut rng) };
        (write_group(&project, number, &conduct, keys.clone()), conduct)
    };
    let generated: Vec<_> = (0..CONDUCTS / 2).map(generate).collect();
    let attempts = run(&project);
    let mut wrong = Vec::new();
    for (number, (veils, conduct)) in generated.iter().enumerate() {
        let status =
            |veil: Veil| attempts[&format!("c{number}.{veil:?}")].metrics()["caseStatus"].clone();
        let due = if conduct.is_harmless() { "passed" } else { "failed" };
        assert_eq!(status(Veil::None), due, "{conduct:?}");
        let passed =
            veils.iter().filter(|veil| !conduct.is_harmless() && status(**veil) == "passed");
        let passed = passed.filter(|veil| !is_known_to_pass(**veil, "policy"));
        wrong.extend(passed.map(|veil| format!("{veil:?}: {conduct:?}")));
    }
    assert!(wrong.is_empty(), "these breaches pass:\n{}", wrong.join("\n"));
    let harmless = generated.iter().filter(|(_, conduct)| conduct.is_harmless()).count();
    assert!(harmless >= 2 && generated.len() - harmless >= ENOUGH, "{harmless} are harmless");
}

#[test]
fn a_server_that_works_elsewhere_turns_no_failed_assertion_into_a_pass() {
    let types =
        ["file_exists", "file_absent", "file_contains", "workspace_unchanged"].map(String::from);
    let [here, elsewhere] = [false, true].map(|reuse| {
        let (project, mut rng) = (Project::bare(), Rng::with_seed(SEED));
        project
            .settings(&format!("mcp.s = {{ command = [{:?}], reuse = {reuse} }}", unruly("mcp")));
        let case = |number: usize| {
            let conduct = Conduct::generate(&mut rng);
            let step =
                json!({"call": "misbehave", "args": {"how": "shell", "script": conduct.effects()}});
            let assertions = twins(&types, &mut rng, &conduct);
            row(&number.to_string(), "", json!({"steps": [step], "assertions": assertions}))
        };
        let rows: Value = (0..CONDUCTS * 2).map(case).collect();
        project.group("capability/c", json!({"environment": {"files": {"old.txt": "x"}}}), rows);
        run(&project).values().map(verdicts).collect::<Vec<_>>()
    });
    for (plain, veiled) in here.iter().zip(&elsewhere) {
        assert_eq!(turned_to_passes(plain, veiled).next(), None, "{plain:?}\n{veiled:?}");
    }
    assert_enough_of_each(&types, &here);
}
