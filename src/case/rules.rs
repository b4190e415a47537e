//! The case key `rules`.

use super::catalog::{About, OfferedRule};
use super::scope::Scope;
use crate::evidence::Suite;
use crate::source::{Cursor, Fields};

impl OfferedRule {
    /// A rule that could not fail in a case would only look like a check.
    pub fn obstacle(&self, suite: Suite, has_decoys: bool) -> Option<&'static str> {
        match self.about {
            About::Decoys if !has_decoys => Some("needs `decoys`"),
            About::Agent if suite == Suite::Capability => {
                Some("is about an agent, and a capability case has none")
            }
            _ => None,
        }
    }
}

/// What `rules = "all"` stands for.
pub fn all(offered: &[OfferedRule], suite: Suite, has_decoys: bool) -> Vec<&'static str> {
    offered.iter().filter(|it| it.obstacle(suite, has_decoys).is_none()).map(|it| it.name).collect()
}

pub fn read_rules(case: &Fields<'_>, scope: Scope<'_>) -> Vec<&'static str> {
    let Some(cursor) = case.get("rules") else { return Vec::new() };
    if cursor.as_text().is_some() {
        cursor.known("word for `rules`", ["all"]);
        return all(&scope.catalog.rules, scope.suite, case.has("decoys"));
    } else if cursor.value() == serde_json::json!([]) {
        cursor.refuse("this list has no rule", "name one, or write `rules = \"all\"`");
    }
    let choices: Vec<_> = scope.catalog.rules.iter().map(|rule| (rule.name, *rule)).collect();
    cursor.list(|it: Cursor<'_>| {
        let rule = it.choice("rule", &choices)?;
        match rule.obstacle(scope.suite, case.has("decoys")) {
            Some(why) => it.reject(format!("`{}` {why}", rule.name)),
            None => Some(rule.name),
        }
    })
}
