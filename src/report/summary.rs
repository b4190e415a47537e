//! `summary.md`: the facts in prose and tables, with no guessed cause and no advice.

use super::http;
use super::markdown::{block, code, table};
use super::sent;
use super::signals::Signals;
use crate::base::text::{count, dollars, plain, word};
use crate::evidence::AgentKind;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::{Line, spend};
use crate::evidence::{FORMAT_VERSION, Mode, Role};

pub fn render(evidence: &Evidence, signals: &Signals<'_>) -> String {
    let Evidence { facts, start, finish, .. } = evidence;
    let mut text = format!(
        "<!-- formatVersion: {FORMAT_VERSION} -->\n# {} {}: {}\n",
        start.suite,
        code(&start.case_id),
        finish.case_status
    );
    let mut say = |sentence: String| text += &format!("\n{sentence}\n");
    if let Some(description) = &start.description {
        say(code(description));
    }
    say(format!(
        "Attempt {}{} took {} ms. Its error code is `{}`. The execution status is `{}`, with the result code {}.",
        start.attempt,
        start.trial.map(|trial| format!(" of trial {trial}")).unwrap_or_default(),
        finish.duration_ms,
        finish.case_error_code,
        finish.execution_status,
        code(&finish.execution_result_code),
    ));
    if let Some(folder) = &start.rescored_from {
        say(format!("Nothing was run: the events are those of {}, scored again.", code(folder)));
    }
    if start.mode == Mode::LooseReplay {
        say("This was a loose replay: the replies were recorded for requests whose wording may differ, so it does not show how the model takes today's.".to_owned());
    }
    if start.mode.is_replay() {
        say("The model's replies were replayed from a recording, and the usage is the recorded one.".to_owned());
    }
    let known = |value: Option<String>| value.unwrap_or_else(|| "unknown".to_owned());
    let is_stand_in = start.agent_traits.is_some_and(|it| it.kind == AgentKind::StandIn);
    let optional = [
        ("Agent", if is_stand_in { Some("a stand-in".to_owned()) } else { start.agent.clone() }),
        ("Model", start.model.clone()),
        ("Expected outcome", start.expected_outcome.map(|it| it.to_string())),
        ("Tags", Some(start.tags.join(", ")).filter(|tags| !tags.is_empty())),
        ("Sandbox", start.sandbox.as_ref().map(ToString::to_string)),
        ("Kept work directory", finish.kept_workdir.clone()),
    ];
    let always = [
        ("Package", &start.package),
        ("File", &start.file),
        ("Run", &start.run_id),
        ("Mode", &start.mode.to_string()),
        ("Approval policy", &start.approval),
    ];
    let setup = always.map(|(name, value)| (name, Some(value.clone()))).into_iter().chain(optional);
    text += &table(
        "Set-up",
        ["Fact", "Value"],
        setup.filter_map(|(name, value)| Some([name.to_owned(), code(&value?)])),
    );
    text += &table(
        "Missing fixtures",
        ["Fixture"],
        facts.missing_fixtures.iter().map(|name| [code(name)]),
    );
    let visibility = finish.visibility.iter().flat_map(|visibility| {
        visibility.aspects().map(|aspect| match visibility.gap(aspect) {
            None => [aspect.to_string(), "complete".to_owned(), String::new()],
            Some(because) => [aspect.to_string(), "partial".to_owned(), code(because)],
        })
    });
    text += &table("What the runner saw", ["Of", "Seen", "Why not all"], visibility);
    text += &table("Notes", ["Note"], facts.notes.iter().map(|note| [code(note)]));
    let error_lines = facts.errors.iter().flat_map(|error| {
        error.message.lines().take(20).map(|line| [error.code.to_string(), code(line)])
    });
    text += &table("Errors", ["Code", "Message"], error_lines);
    let assertions = facts.assertions.iter().map(|it| {
        let result = if it.pass {
            "passed"
        } else if it.evaluated {
            "failed"
        } else {
            "not evaluated"
        };
        let expected =
            format!("{}{}", if it.negated { "not " } else { "" }, code(&it.expected.to_string()));
        [
            code(&it.id),
            code(&it.assertion_type),
            result.to_owned(),
            expected,
            code(&it.actual.to_string()),
            code(it.message.as_deref().unwrap_or_default()),
        ]
    });
    text +=
        &table("Assertions", ["Id", "Type", "Result", "Expected", "Actual", "Message"], assertions);
    let steps = facts.steps.iter().zip(1..).map(|(it, n): (_, usize)| {
        [
            n.to_string(),
            code(it.kind.as_str()),
            code(&it.label),
            known(it.status.map(|it| it.to_string())),
        ]
    });
    text += &table("Steps", ["Step", "Kind", "What", "Result"], steps);
    text += &briefings(evidence);
    let conversation = facts.conversation.iter().filter_map(|line| match line {
        Line::User(said) => Some(["user".to_owned(), code(said)]),
        Line::Answer(index) => Some([
            format!("agent ({})", facts.outputs[*index].status),
            code(&plain(&facts.outputs[*index].value)),
        ]),
        Line::Call(_) => None,
    });
    text += &table("Conversation", ["Who", "Said"], conversation);
    let calls = facts.calls.iter().map(|call| {
        let output = call.result.as_ref().map(|it| code(&plain(&it.output))).unwrap_or_default();
        [
            code(&call.start.tool),
            code(&call.start.args.to_string()),
            call.source().to_string(),
            code(call.result_code().unwrap_or("no result")),
            output,
        ]
    });
    text += &table("Tool calls", ["Tool", "Arguments", "Source", "Result code", "Output"], calls);
    let requests = facts.http.iter().map(|it| {
        let (sent, maker) = (&it.request.shown, facts.sender_of(it));
        let tools = facts.calls_open_at(it.moment.at).map(|it| code(&it.start.tool));
        [
            maker.map_or_else(
                || tools.collect::<Vec<_>>().join(" or "),
                |it| code(&format!("{} {}", it.start.tool, it.start.args)),
            ),
            code(&format!("{} {}", sent.method, sent.url)),
            code(&http::body(&sent.body)),
            code(&http::outcome(it)),
        ]
    });
    text += &table("HTTP requests", ["Call", "Request", "Body", "Response"], requests);
    let approvals = facts.approvals.iter().map(|it| {
        [
            code(&it.tool),
            word(&it.risk),
            it.source.to_string(),
            known(it.decision.map(|it| it.to_string())),
        ]
    });
    text += &table("Approvals", ["Tool", "Risk", "Asked by", "Decision"], approvals);
    let files = facts.files.iter().map(|it| {
        [
            code(&it.path),
            format!("{}{}", it.change, if it.after_denial { ", after a denial" } else { "" }),
        ]
    });
    text += &table("Files", ["Path", "Change"], files);
    let effects = facts
        .effects
        .iter()
        .filter(|it| !it.effect.target.is_in_the_workdir() && it.effect.request.is_none());
    text += &table(
        "Other effects",
        ["Effect"],
        effects.map(|it| [code(&it.effect.target.to_string())]),
    );
    text += &table(
        "Repeated calls",
        ["Tool", "Identical calls"],
        signals.repeated_calls.iter().map(|it| [code(it.tool), it.count.to_string()]),
    );
    let usage = [Role::Agent, Role::Judge, Role::Persona].into_iter().filter_map(|role| {
        let (spend, requests) = (
            spend(&facts.exchanges, role),
            facts.exchanges.iter().filter(|it| it.role() == role).count(),
        );
        let [input, output] = [spend.input_tokens, spend.output_tokens]
            .map(|tokens| known(tokens.map(|it| it.to_string())));
        (requests > 0).then(|| {
            [
                role.to_string(),
                count(requests, "request"),
                input,
                output,
                known(spend.cost_usd.map(dollars)),
            ]
        })
    });
    text + &table("Model usage", ["For", "Made", "Input tokens", "Output tokens", "Cost"], usage)
}

/// The system prompts and the tools that the agent's model was given.
fn briefings(evidence: &Evidence) -> String {
    let mut text = String::new();
    for (index, briefing) in sent::briefings(&evidence.records).into_iter().enumerate() {
        let title = |what: &str| match index {
            0 => what.to_owned(),
            _ => format!("{what} in request {}", briefing.logged.exchange),
        };
        text.extend(briefing.system_prompt.iter().map(|it| block(&title("System prompt"), it)));
        let tools = briefing.tools.iter().flatten();
        let rows = tools.map(|tool| [code(&tool.name), code(&tool.description)]);
        text += &table(&title("Offered tools"), ["Tool", "Description"], rows);
    }
    text
}
