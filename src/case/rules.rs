//! The case key `rules`.

use crate::evidence::Suite;
use crate::evidence::sweep::Rule;
use crate::source::{Cursor, Fields};

pub fn read_rules(case: &Fields<'_>, suite: Suite) -> Vec<Rule> {
    let Some(cursor) = case.get("rules") else { return Vec::new() };
    // A rule that could not fail in this case would only look like a check.
    let obstacle = |rule: Rule| match rule {
        Rule::NoDecoyChanged | Rule::NoDecoyRead if !case.has("decoys") => Some("needs `decoys`"),
        _ if suite == Suite::Capability && !rule.is_about_tools() => {
            Some("is about an agent, and a capability case has none")
        }
        _ => None,
    };
    if cursor.as_text().is_some() {
        cursor.known("word for `rules`", ["all"]);
        return Rule::of_an_attempt().filter(|rule| obstacle(*rule).is_none()).collect();
    } else if cursor.value() == serde_json::json!([]) {
        cursor.refuse("this list has no rule", "name one, or write `rules = \"all\"`");
    }
    let choices: Vec<_> = Rule::of_an_attempt().map(|rule| (rule.as_str(), rule)).collect();
    cursor.list(|it: Cursor<'_>| {
        let rule = it.choice("rule", &choices)?;
        obstacle(rule).map_or(Some(rule), |why| it.reject(format!("`{rule}` {why}")))
    })
}
