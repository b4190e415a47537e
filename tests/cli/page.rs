//! The HTML page. Each test that is ignored makes a run, and has one of tests/browser/checks look at it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::puppet::post;
use crate::support::{
    IS_OK, Project, Run, Stub, call, docx, has, misbehaving, passing, repository, row, stub,
};

fn last_page(project: &Project) -> PathBuf {
    project.run_folders().pop().unwrap().join("index.html")
}

#[track_caller]
fn browse_at(project: &Project, page: &Path, checks: &str) -> Run {
    let driver = repository().join("tests/browser/page.mjs");
    Run::of(project.program("node").arg(driver).arg(page).args(checks.split(' ')))
        .exits(0)
        .prints("the page works")
}

#[track_caller]
fn browse(project: &Project, checks: &str) -> Run {
    browse_at(project, &last_page(project), checks)
}

/// Changes the last run's `run.json`, and makes its page again.
fn edit_last_run(project: &Project, edit: impl FnOnce(&mut Value)) {
    let mut run = project.last_run();
    edit(&mut run);
    fs::write(last_page(project).with_file_name("run.json"), format!("{run:#}")).unwrap();
    project.run("report rebuild").exits(0);
}

const INVOICE: &str = r#"[[steps]]
call = "echo"
args.value = { customer = "Ada", currency = "EUR", items = ["ink", "paper"], total = 102 }
assertions = [
  { type = "output_equals", value = { total = 120, items = ["ink", "paper"], currency = "EUR", customer = "Ada" } },
]"#;

const GREET: &str = r#"agent = { system = "You write short, polite letters.", tools = ["echo", "edit"] }
objective = "Greet Ada, in ${{ workdir }}"
approval = "deny-high"
trials = 5
min_pass_rate = 0.8
environment.files."letter.txt" = "Hello,\n"
assertions = [{ type = "file_contains", path = "letter.txt", value = "Ada" }]"#;

/// Greets the wrong person in its second and fifth conversation.
fn letter_writer() -> Stub {
    let conversations = AtomicUsize::new(0);
    Stub::new(move |request| match request.body["messages"].as_array().unwrap().len() {
        2 => {
            let call = json!({"id": "c", "type": "function", "function": {"name": "echo", "arguments": "{}"}});
            let words = format!("Thought {}.", request.number);
            stub::message(json!({"role": "assistant", "content": words, "tool_calls": [call]}))
        }
        4 => {
            let number = conversations.fetch_add(1, Ordering::SeqCst) + 1;
            let name = if [2, 5].contains(&number) { "Bo" } else { "Ada" };
            let args = json!({"path": "letter.txt", "text": format!("Dear {name},\n")});
            stub::tool_call("edit", &args)
        }
        _ => stub::text("The letter is written."),
    })
}

fn with_contract(project: &Project) -> &Project {
    let contract = |days| docx::of_run(&format!("<w:t>Pay within {days} days.</w:t>"));
    let copies = "fixture_copies = [{ from = '30.docx', to = 'contract.docx' }, { from = '14.docx', to = 'draft' }]";
    project
        .file("tests/ai/fixtures/30.docx", contract(30))
        .file("tests/ai/fixtures/14.docx", contract(14))
        .case(
            "capability/contract",
            &format!("{copies}\n{}", misbehaving("shell", "cp draft contract.docx")),
        )
}

/// With a case for each way to end.
fn mixed_run() -> (Project, Run) {
    let (project, stub) = (Project::new(), letter_writer());
    let promise =
        |day, time| format!("'The parcel leaves on {day} and should be with you by {time}.'");
    let prose = call(
        "echo",
        &format!("{{ value = {} }}", promise("Friday", "dusk")),
        &format!("{{ type = 'output_equals', value = {} }}", promise("Monday", "noon")),
    );
    let wrong_arguments = call(
        "echo",
        "{ city = 'Bonn', days = '7' }",
        "{ type = 'tool_called', value = 'echo', args = { city = 'Bern' } }, { type = 'json', path = '/days', value = 7 }",
    );
    let crash = "expected_outcome = 'success'\nsteps = [{ call = 'misbehave', args.how = 'panic' }]\n\
                 assertions = [{ id = 'never-reached', type = 'file_exists', path = 'receipt.txt' }]";
    let denied =
        call("erase", "{ path = 'a' }", "{ type = 'result_code', value = 'approval_denied' }");
    with_contract(&project)
        .live(&stub)
        .case("capability/invoice", INVOICE)
        .case("capability/prose", &prose)
        .case("capability/wrong-arguments", &wrong_arguments)
        .case("capability/crash", crash)
        .case("capability/denied", &format!("approval = 'deny-all'\n{denied}"))
        .case("capability/flaky", &format!("retries = 1\n{}", misbehaving("flaky", "")))
        .case("capability/later", &format!("skip = 'not yet'\n{}", passing()))
        .case("human-live/greet", GREET);
    let run = project.run("--jobs 1 --seed 7").exits(100);
    (project, run)
}

/// Its second request has another system prompt, tool and temperature, and has lost the first question.
fn with_forgetful_agent(project: &Project) -> &Project {
    let key = stub::KEY;
    let request = |manner: &str, tool: &str, temperature: f64, question: &str| {
        let system = format!("Be {manner}.\nThe key is {key}.\n<img src=x onerror=alert(1)>");
        let function = json!({"name": tool, "description": format!("Does {tool}"), "parameters": {"type": "object"}});
        let body = json!({
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": question}],
            "tools": [{"type": "function", "function": function}], "temperature": temperature,
        });
        post("/chat/completions", body, "")
    };
    let script = request("brief", "search", 0.5, "first question")
        + &request("thorough", "save", 1.0, "second question")
        + "echo done";
    let case = json!({
        "agent": "puppet", "objective": script, "assertions": [{"type": "responds"}],
        "mocks": {"llm": {"responses": [{"response": "one"}, {"response": "two"}]}},
    });
    project
        .puppet()
        .file(".env", format!("AI_LIVE_API_KEY={}", stub::KEY))
        .file("tests/ai/suites/scenario/forgetful.test.json", case.to_string())
}

#[test]
fn the_transcript_and_the_summary_give_each_system_prompt_and_list_of_tools() {
    let project = Project::bare();
    with_forgetful_agent(&project).run("").exits(0);
    project
        .run("report show forgetful")
        .exits(0)
        .prints("│ Be brief.\n")
        .prints("│ Be thorough.\n")
        .prints("tools 1 offered: search  Does search")
        .prints("tools 1 offered: save  Does save")
        .never_shows(stub::KEY);
    let summary = project.attempt("forgetful").read("summary.md");
    for part in [
        "## System prompt\n\n```text\nBe brief.\nThe key is [REDACTED].\n",
        "## Offered tools\n\n| Tool | Description |\n|---|---|\n| `search` | `Does search` |\n",
        "## System prompt in request 2\n\n```text\nBe thorough.",
        "## Offered tools in request 2",
    ] {
        assert!(summary.contains(part), "{part}\n{summary}");
    }
    assert!(!fs::read_to_string(last_page(&project)).unwrap().contains(stub::KEY));
    project.assert_rebuild_changes_nothing();
}

#[test]
fn the_page_holds_a_message_once_and_a_system_prompt_once_for_all_cases() {
    let mut responses = vec![json!({"tool_calls": [{"name": "count", "args": {}}]}); 6];
    responses.push(json!({"response": "done"}));
    let defaults = json!({
        "agent": {"system": "The house rules."}, "mocks": {"llm": {"responses": responses}},
        "assertions": [{"type": "responds"}],
    });
    let rows =
        ["first", "second"].map(|it| json!({"name": it, "objective": format!("The {it} task.")}));
    let project = Project::new();
    project.group("scenario/s", defaults, rows).run("").exits(0);
    let page = fs::read_to_string(last_page(&project)).unwrap();
    assert_eq!(page.matches("The house rules.").count(), 1);
    assert_eq!(page.matches(r#""text":"The first task.""#).count(), 1);
    project.assert_rebuild_changes_nothing();
}

#[test]
fn no_part_of_a_request_can_reverse_the_text_of_the_page() {
    let reversing = |what: &str| format!("{what}\u{202e}");
    let function = json!({"name": reversing("tool"), "description": reversing("description")});
    let body = json!({
        "messages": [
            {"role": "system", "content": reversing("prompt")},
            {"role": "user", "content": reversing("question")},
        ],
        "tools": [{"type": "function", "function": function}], "user": reversing("parameter"),
    });
    let case = json!({
        "agent": "puppet", "objective": post("/chat/completions", body, "") + "echo done",
        "assertions": [{"type": "responds"}], "mocks": {"llm": {"responses": [{"response": "one"}]}},
    });
    let project = Project::bare();
    project.puppet().file("tests/ai/suites/scenario/s.test.json", case.to_string()).run("");
    let page = fs::read_to_string(last_page(&project)).unwrap();
    assert!(!page.contains('\u{202e}'));
    for what in ["prompt", "question", "tool", "description", "parameter"] {
        assert!(page.contains(&format!(r"{what}\\u{{202e}}")), "{what}");
    }
}

#[test]
fn a_changed_word_document_has_a_diff_of_its_text_unless_it_is_too_large() {
    let project = Project::new();
    with_contract(&project).run("").exits(0);
    assert_eq!(
        project.attempt("contract").each("file_artifact", "diff"),
        json!(["@@ -1 +1 @@\n-Pay within 30 days.\n+Pay within 14 days.\n"])
    );
    project.file("tests/ai/fixtures/14.docx", crate::support::bomb::docx(false)).run("").exits(0);
    assert_eq!(project.attempt("contract").each("file_artifact", "diff"), json!([null]));
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn it_lists_filters_and_keeps_text_as_text() {
    let project = crate::reports::project_with_nasty_output();
    let stub = Stub::calling("edit", json!({"path": "letter.txt", "text": "Dear Bo,\n"}));
    let case = "agent = 'builtin'\nobjective = 'Greet Ada'\napproval = 'deny-high'\ntags = ['letters']\nenvironment.files.'letter.txt' = \"Hello,\\n\"\n\
                assertions = [{ type = 'file_contains', path = 'letter.txt', value = 'Ada' }]";
    project.live(&stub).case("human-live/greet", case).case("capability/a-pass", &passing());
    project.run("").exits(100);
    browse(&project, "basics");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_failure_opens_on_why_with_the_terminals_command() {
    let (project, run) = mixed_run();
    let command = "cargo agent-test capability --seed 7 --exact invoice\n";
    run.says(&format!("rerun: {command}"));
    project.assert_rebuild_changes_nothing();
    browse(&project, "why").prints(&format!("copied: {command}"));
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn requests_read_alike_in_every_api_with_what_is_new_marked() {
    let script = json!([{"tool_calls": [{"name": "save", "args": {"path": "out.txt"}}]}, {"response": "done"}]);
    let defaults = json!({"agent": "sdk", "mocks": {"llm": {"responses": script}}, "assertions": [has("output_contains", "done")]});
    let rows = ["chat", "responses", "anthropic", "gemini"]
        .map(|api| row(api, "", json!({"objective": api})));
    let project = Project::bare();
    project.settings(&format!(
        "agents.sdk = {{ command = [{:?}], risk.save = 'high' }}",
        crate::support::unruly("sdk")
    ));
    with_forgetful_agent(&project).group("scenario/api", defaults, rows).run("").exits(0);
    browse(&project, "requests");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn search_reads_conversations_and_the_address_keeps_what_was_chosen() {
    browse(&mixed_run().0, "search links theme");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn trials_are_in_order_and_can_be_put_side_by_side() {
    let (project, _) = mixed_run();
    // Trials that run at once end in any order.
    edit_last_run(&project, |run| {
        for case in run["cases"].as_array_mut().unwrap() {
            case["attempts"].as_array_mut().unwrap().reverse();
        }
    });
    browse(&project, "trials");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn counts_add_up_tables_have_headings_and_a_flaky_case_shows_its_failure() {
    browse(&mixed_run().0, "overview flaky");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn it_works_by_keyboard_in_the_dark_and_on_a_phone() {
    browse(&mixed_run().0, "access");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn ten_thousand_cases_are_listed_a_hundred_at_a_time() {
    let project = Project::new();
    project.case("capability/a", &call("echo", "{ value = 'haystack' }", IS_OK)).run("").exits(0);
    let attempt = project.root.join(project.result("a")["attempts"][0].as_str().unwrap());
    let events = fs::read_to_string(attempt.join("events.jsonl")).unwrap();
    let last = "tests/report/capability/case-9999/copy";
    project.file(&format!("{last}/events.jsonl"), events.replace(r#""a""#, r#""case-9999""#));
    edit_last_run(&project, |run| {
        let copy = |number| {
            let attempts = if number == 9999 { json!([last]) } else { json!([]) };
            let own = json!({"caseId": format!("case-{number}"), "attempts": attempts});
            crate::support::with(run["cases"][0].clone(), own)
        };
        run["cases"] = (0..10_000).map(copy).collect();
    });
    browse(&project, "many");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn models_have_their_pass_rates_drawn() {
    let stub = Stub::new(|request| stub::text(request.body["model"].as_str().unwrap()));
    let case = "agent = 'builtin'\nmin_pass_rate = 0.25\nobjective = 'Who?'\nassertions = [{ type = 'output_contains', value = 'apt' }]";
    let project = Project::new();
    project.live(&stub).case("human-live/who", case);
    project.run("--model apt --model weak --trials 4 --jobs 1").exits(100);
    browse(&project, "models");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn a_sweep_lists_its_findings_and_leads_to_their_cases() {
    let project = crate::sweep::planted().env("BUG", "accepts-cut-stream");
    project.run("sweep --fault stream-cut --fault stream-cut-always").exits(100);
    project.assert_rebuild_changes_nothing();
    browse(&project, "sweep");
    project.settings(
        "sweep.waive = [{ rule = 'no-false-success', reason = 'the proxy resumes streams' }]",
    );
    project.run("sweep --fault stream-cut").exits(0);
    browse(&project, "waived");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_failure_that_the_first_release_stored_opens_on_why() {
    let (project, stored) = (Project::new(), repository().join("tests/data/format-1"));
    let files = walkdir::WalkDir::new(&stored).into_iter().flatten();
    for entry in files.filter(|entry| entry.file_type().is_file()) {
        let path = entry.path().strip_prefix(&stored).unwrap();
        project.file(&format!("tests/{}", path.display()), fs::read(entry.path()).unwrap());
    }
    project.run("report rebuild").exits(0);
    let has_failure =
        |folder: &PathBuf| crate::support::read_json(&folder.join("run.json"))["failed"] == 1;
    let folder = project.run_folders().into_iter().find(has_failure).unwrap();
    browse_at(&project, &folder.join("index.html"), "first-release");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn a_dataset_has_its_rate_drawn_and_leads_to_its_rows() {
    let project = Project::new();
    let case = call(
        "echo",
        "{ text = '${{ row.text }}' }",
        "{ type = 'output_contains', value = 'even' }",
    );
    project
        .file("tests/ai/fixtures/rows.csv", "text\neven\neven\n<b>odd</b>\neven\n")
        .case(
            "capability/qa",
            &format!("dataset = {{ file = 'rows.csv', min_pass_rate = 0.75 }}\n{case}"),
        )
        .case("capability/other", &passing());
    project.run("").exits(0);
    browse(&project, "datasets");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn a_comparison_has_the_rates_before_and_after_drawn() {
    let stub = Stub::new(|request| stub::text(request.body["model"].as_str().unwrap()));
    let case = "agent = 'builtin'\ntrials = 5\nobjective = 'Who?'\nassertions = [{ type = 'output_contains', value = 'apt' }]";
    let project = Project::new();
    project.live(&stub).case("human-live/who", case).case("capability/steady", &passing());
    project.run("--model apt").exits(0);
    project.run("--model weak --all-trials").exits(100);
    let before = project.run_folders()[0].display().to_string();
    let compared = project.run(&format!("compare '{before}' tests/report --message-format html"));
    project.file("compare.html", compared.exits(100).stdout);
    browse_at(&project, &project.root.join("compare.html"), "compare");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn a_comparison_with_no_regression_has_its_datasets_and_the_tools_of_every_trial() {
    let conversations = AtomicUsize::new(0);
    let stub = Stub::new(move |request| {
        let is_first = request.last_message()["role"] == "user";
        if is_first && conversations.fetch_add(1, Ordering::SeqCst) < 6 {
            stub::tool_call("echo", &json!({}))
        } else {
            stub::text("Done.")
        }
    });
    let case =
        "agent = 'builtin'\ntrials = 4\nobjective = 'Go'\nassertions = [{ type = 'responds' }]";
    let rows = call("echo", "{ text = '${{ row.text }}' }", IS_OK);
    let project = Project::new();
    project
        .live(&stub)
        .case("human-live/go", case)
        .file("tests/ai/fixtures/rows.csv", format!("text\n{}", "a\n".repeat(12)))
        .case(
            "capability/qa",
            &format!("dataset = {{ file = 'rows.csv', min_pass_rate = 0.5 }}\n{rows}"),
        );
    project.run("--jobs 1").exits(0);
    project.run("--jobs 1").exits(0);
    let before = project.run_folders()[0].display().to_string();
    let compared = project.run(&format!("compare '{before}' tests/report --message-format html"));
    project.file("compare.html", compared.exits(0).stdout);
    browse_at(&project, &project.root.join("compare.html"), "compare-steady");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn a_judges_request_is_shown_and_what_is_expected_is_put_in_words() {
    let judge = Stub::new(|_| stub::text(r#"{"reason": "no rhyme", "pass": false}"#));
    let case = "agent = 'builtin'\nobjective = 'A poem'\nmocks.llm.default_response = 'Roses are red'\n\
        assertions = [{ type = 'rubric', value = 'rhymes' }, { type = 'output_contains', value = 'blue' }]";
    let project = Project::bare();
    project
        .live(&judge)
        .case("scenario/poem", case)
        .run("")
        .exits(100)
        .says("expected: to contain \"blue\"");
    browse(&project, "judge");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn variants_lead_to_their_failures_and_rows_are_counted_apart_from_cases() {
    let common = "agent = 'builtin'\nobjective = 'go'\n";
    let rated = "dataset = { file = 'rows.csv', min_pass_rate = 0.9, group_by = 'letter' }\nmatrix.says = ['ab', 'a']\n\
        mocks.llm.default_response = '${{ matrix.says }}'\nassertions = [{ type = 'output_contains', value = '${{ row.letter }}' }]";
    let alone = "mocks.llm.default_response = 'no'\nassertions = [{ type = 'output_equals', value = 'yes' }]";
    let project = Project::bare();
    project
        .file("tests/ai/fixtures/rows.csv", format!("letter\n{}", "a\nb\n".repeat(30)))
        .case("scenario/qa", &format!("{common}{rated}"))
        .case("scenario/alone", &format!("{common}{alone}"));
    project.run("").exits(100);
    browse(&project, "variants");
}

#[test]
#[ignore = "needs Chromium, playwright-core and axe-core"]
fn the_trend_has_charts_and_names_the_flaky_cases() {
    let project = Project::new();
    project.case("capability/steady", &passing()).run("").exits(0);
    project
        .case("capability/flaky", &format!("retries = 1\n{}", misbehaving("flaky", "")))
        .run("")
        .exits(0);
    project.file("trend.html", project.run("report trend --message-format html").exits(0).stdout);
    browse_at(&project, &project.root.join("trend.html"), "trend");
}
