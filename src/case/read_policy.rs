//! Reads the key `approval`.

use super::policy::{NAMED, Policy, PolicyRule};
use super::scope::{Scope, compilable};
use super::{expression, keys};
use crate::evidence::{Consent, Decision};
use crate::source::{Cursor, Problem};

const RULE_VARIABLES: &[&str] = &["tool", "args", "risk", "number"];

pub fn read_policy(cursor: Cursor<'_>, scope: Scope<'_>) -> Option<Policy> {
    if cursor.is_table() {
        return scope.hook(cursor).map(Policy::Hook);
    }
    if cursor.is_list() {
        let rules = cursor.list(|it| rule(it, scope));
        refuse_shadowed_denials(&rules, cursor);
        return Some(Policy::Rules(rules));
    }
    let word = cursor.known("approval policy", NAMED.map(|(word, _)| word))?;
    NAMED.into_iter().find(|(known, _)| *known == word).map(|(_, policy)| policy)
}

/// The first rule that matches decides, so a denial behind a wider approval would never deny.
fn refuse_shadowed_denials(rules: &[PolicyRule], list: Cursor<'_>) {
    for (index, denial) in
        rules.iter().enumerate().filter(|(_, it)| it.consent.decision() == Decision::Deny)
    {
        let covers = |it: &PolicyRule| {
            it.consent.decision() == Decision::Approve
                && it.when.is_none()
                && denial.tool.as_ref().is_some_and(|tool| it.is_about(tool))
        };
        if let Some(earlier) = rules[..index].iter().position(covers) {
            let message = format!(
                "this rule never denies, since rule {} approves all that it is about",
                earlier + 1
            );
            list.note(Problem::at(&denial.place, message).help("move it above that rule"));
        }
    }
}

fn rule(table: Cursor<'_>, scope: Scope<'_>) -> Option<PolicyRule> {
    let fields = table.fields(keys::RULE)?;

    Some(PolicyRule {
        tool: fields.read("tool", |it| scope.any_tool(it)),
        when: fields
            .read("when", |it| compilable(it, |text| expression::check(text, RULE_VARIABLES))),
        consent: fields.require("decision")?.choice("decision", Consent::CHOICES)?,
        place: fields.get("when").or(fields.get("tool")).unwrap_or(table).place(),
    })
}
