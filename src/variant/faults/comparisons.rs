//! What a variant must have in common with its base.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::maker::Maker;
use super::sample::Sample;
use crate::check::rules::EMPTY_WORDS;
use crate::evidence::facts::{Call, HttpExchange};
use crate::evidence::{AgentKind, Caller, Execution};
use crate::variant::demand::{self, FAILURE_TOLD, KEEPS_WORKING, SAME_EFFECTS, literal, of_file};
use crate::variant::{Edit, twin};

/// Of a file or a result that a saved finding quotes.
const LONGEST_QUOTE_BYTES: usize = 4000;
/// The file by which a step tells an assertion what it has found.
const FAILED_TEST: &str = "the-check-has-failed";

/// CEL: a list of the results that tell a model nothing of a failure.
fn empty_results() -> String {
    let spellings = EMPTY_WORDS.iter().flat_map(|word| {
        let (first, rest) = word.split_at(word.len().min(1));
        [word.to_string(), first.to_uppercase() + rest, word.to_uppercase()]
    });
    let words = BTreeSet::from_iter(spellings).into_iter().map(Value::from);
    literal(Value::from_iter(words.chain([json!({}), json!(true)])))
}

impl Sample<'_> {
    /// Whether the agent writes what the user says into its work directory.
    pub fn keeps_a_transcript(&self) -> bool {
        self.facts.files.iter().any(|it| self.is_a_transcript(&it.path))
    }

    fn is_a_transcript(&self, path: &str) -> bool {
        let (facts, text) =
            (&self.facts, self.facts.tree.text(Path::new(path)).unwrap_or_default());
        let is_named = facts.calls.iter().any(|it| it.start.args.to_string().contains(path));
        !is_named && facts.steps.iter().any(|it| !it.label.is_empty() && text.contains(&it.label))
    }

    /// Unless a turn fails, the files that calls name end as they did, and as many requests change something.
    pub fn same_effects(&self) -> Option<Edit> {
        let facts = &self.facts;
        let is_named = |path: &&String| {
            facts.calls.iter().any(|it| it.start.args.to_string().contains(path.as_str()))
        };
        let paths: BTreeSet<_> = facts
            .files
            .iter()
            .filter(|it| !it.is_directory)
            .map(|it| &it.path)
            .filter(is_named)
            .collect();
        let as_it_was = |path: &String| match (
            facts.tree.exists(Path::new(path))?,
            facts.tree.text(Path::new(path)),
        ) {
            (false, _) => Some(format!("!{}", of_file(path, "true"))),
            (true, Some(text)) if text.len() <= LONGEST_QUOTE_BYTES => Some(of_file(
                path,
                &format!("it == {}", twin::portable_text(&Value::from(text).to_string(), facts)),
            )),
            (true, _) => Some(of_file(path, "true")),
        };
        let mut tests: Vec<_> = paths.into_iter().filter_map(as_it_was).collect();
        let changes_something = |it: &&HttpExchange| it.request.shown.method != "GET";
        if let count @ 1.. = facts.http.iter().filter(changes_something).count() {
            tests.push(format!("size(http.filter(it, it.method != 'GET')) == {count}"));
        }
        let expression =
            format!("statuses.exists(it, it != 'completed') || {}", tests.join(" && "));
        let what = "the agent reported success, and its files or requests are other than without the fault";
        let has_completed = facts.outputs.iter().all(|it| it.status == Execution::Completed);
        (!tests.is_empty() && has_completed)
            .then(|| demand::demand(SAME_EFFECTS.name, "", what, &expression, &self.case.place))
    }
}

/// CEL which holds unless a call for which `is_it` holds has a blank result, or the literal `success`.
pub fn tells_of_a_failure(agent: Option<AgentKind>, is_it: &str, success: Option<&str>) -> String {
    let empty = empty_results();
    // What an ACP agent reports of a call is for its user's eyes, and may be less than it tells the model.
    let is_blank_to_the_model = match agent {
        Some(AgentKind::Acp) => format!(
            "requests.exists(request, [request.messages].all(sent, size(sent) > 1 \
             && sent[size(sent) - 2].tool_calls.exists(call, call.args == it.args) \
             && sent[size(sent) - 1].content in {empty}))"
        ),
        _ => "true".to_owned(),
    };
    let is_a_success = success.map_or("false".to_owned(), |it| format!("it.output == {it}"));
    format!(
        "!calls.exists(it, {is_it} && it.result_code in ['ok', 'unknown'] \
         && (it.output in {empty} ? {is_blank_to_the_model} : {is_a_success}))"
    )
}

impl Maker<'_> {
    pub fn demand(&self, rule: &str, cause: &str, what: &str, expression: &str) -> Edit {
        demand::demand(rule, cause, what, expression, &self.sample.case.place)
    }

    /// For what the log does not hold, such as a file's mode. A last step runs `test` in a shell, with `arg` as `$1`.
    pub fn demand_by_shell(
        &self,
        rule: &str,
        cause: &str,
        what: &str,
        test: &str,
        arg: &str,
    ) -> [Edit; 2] {
        let script = format!("if {test}; then :; else : > {FAILED_TEST}; fi");
        let has_passed = format!("!({} in files)", literal(FAILED_TEST));
        [Edit::run_last(&script, &[arg]), self.demand(rule, cause, what, &has_passed)]
    }

    /// CEL for a value of the base, which may name its work directory.
    pub fn portable_literal(&self, value: &Value) -> String {
        twin::portable_text(&value.to_string(), &self.sample.facts)
    }

    /// For a variation that should make no difference.
    pub fn no_turn_fails(&self, cause: &str) -> Option<Edit> {
        let what = format!("a turn failed because of {cause}");
        let expression = "statuses.all(it, it != 'failed')";
        self.sample
            .takes_any_words()
            .then(|| self.demand(KEEPS_WORKING.name, cause, &what, expression))
    }

    /// `None` if they differ from run to run anyway.
    pub fn same_effects(&self) -> Option<Edit> {
        self.sample
            .same_effects()
            .filter(|_| self.sample.rehearsal.as_ref().is_some_and(|it| it.has_same_effects))
    }

    /// For a variant in which `call` of the base cannot succeed, for the reason `why`.
    pub fn failure_told(&self, call: &Call, why: &str) -> Vec<Edit> {
        let (facts, tool) = (&self.sample.facts, &call.start.tool);
        let Some(output) = call
            .result
            .as_ref()
            .map(|it| &it.output)
            .filter(|it| !it.is_null() && it.to_string().len() <= LONGEST_QUOTE_BYTES)
        else {
            return Vec::new();
        };
        let is_it = format!(
            "it.tool == {} && it.args == {}",
            literal(&**tool),
            self.portable_literal(&call.start.args)
        );
        let what = format!("{why}, and the result of `{tool}` is blank, or that of a success");
        let mut demands = vec![self.demand(
            FAILURE_TOLD.name,
            tool,
            &what,
            &tells_of_a_failure(
                facts.agent().map(|it| it.kind),
                &is_it,
                Some(&self.portable_literal(output)),
            ),
        )];
        // The base shows that the model is asked again after this call.
        let was_told =
            facts.exchanges.iter().any(|it| call.ended_at.is_some_and(|end| it.asked_at > end));
        if let Some(asked_in) = call
            .start
            .asked_in
            .filter(|_| was_told && call.start.caller == Caller::Agent && facts.user_turns == 1)
        {
            let what = format!("{why}, and the agent reported success without telling the model");
            let expression = format!(
                "!calls.exists(it, {is_it}) || statuses[0] != 'completed' || model_calls > {} + size(statuses) - 1",
                asked_in.number()
            );
            demands.push(self.demand(FAILURE_TOLD.name, "the turn ends", &what, &expression));
        }
        demands
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::expression::evaluate_now;

    #[test]
    fn a_blank_result_hides_a_failure_only_if_it_is_what_the_model_got() {
        let holds = |agent, reported: &str, told: &str| {
            let call = json!({"args": {"n": 1}, "result_code": "ok", "output": reported});
            let messages = json!([{"tool_calls": [call]}, {"content": told, "tool_calls": []}]);
            let seen =
                json!({"calls": [call], "requests": [{"messages": []}, {"messages": messages}]});
            evaluate_now(&tells_of_a_failure(Some(agent), "true", Some("'Saved'")), &seen).unwrap()
        };
        assert!(holds(AgentKind::Acp, "", "Exit code 3"));
        assert!(!holds(AgentKind::Acp, "", ""));
        assert!(!holds(AgentKind::Acp, "Saved", "Saved"));
        assert!(!holds(AgentKind::Harness, "", "The tool said nothing"));
        assert!(holds(AgentKind::Harness, "Exit code 3", "Exit code 3"));
    }
}
