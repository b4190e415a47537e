//! Groups what the trials have shown by its cause, and decides which of it counts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::confined::{is_declared_or_tested, refuses_another_way};
use super::trials::{Breach, Trial};
use crate::base::json::items;
use crate::base::text::stable_hash;
use crate::case::AgentChoice;
use crate::case::written::Keys;
use crate::evidence::sweep::{FaultKind, Rule};
use crate::project::sweep::Waiver;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    New,
    /// The runner cannot tell whether it is a bug.
    Undecided,
    /// The baseline has it.
    Known,
    /// For this reason.
    Waived(String),
}

pub struct Finding<'a> {
    /// The same in every sweep that finds this cause, in whichever case.
    pub id: String,
    pub standing: Standing,
    /// The shortest of those that show it.
    pub trial: &'a Trial<'a>,
    pub breach: &'a Breach,
    pub occurrences: usize,
    pub cases: BTreeSet<&'a str>,
    pub faults: BTreeSet<FaultKind>,
    pub evidence: Option<String>,
}

/// Also gives the waivers that were needed.
pub fn group<'a>(
    trials: &'a [Trial<'a>],
    wanted: &[FaultKind],
    known: &HashSet<String>,
) -> (Vec<Finding<'a>>, Vec<&'a Waiver>) {
    let (mut groups, mut used) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let mut confined = HashMap::new();
    let by_case = trials.chunk_by(|a, b| std::ptr::eq(a.base, b.base));
    for (trial, siblings) in
        by_case.flat_map(|siblings| siblings.iter().map(move |it| (it, siblings)))
    {
        let member = trial.base.member;
        let counts = |breach: &&'a Breach| match breach.rule {
            _ if !wanted.is_empty() && !wanted.contains(&trial.variant.fault) => false,
            Some(Rule::NoDecoyRead) if breach.is_certain => {
                let known = confined.entry((&member.launcher.package.name, &breach.cause));
                *known.or_insert_with(|| is_declared_or_tested(&breach.cause, member))
                    || refuses_another_way(trial, siblings)
            }
            Some(rule) => rule.is_about_tools() || trial.base.has_own_agent(),
            None => true,
        };
        for breach in trial.shown.breaches.iter().filter(counts) {
            let id = id_of(trial, breach);
            let waiver = trial
                .base
                .member
                .launcher
                .package
                .settings
                .sweep
                .waivers
                .iter()
                .find(|it| covers(it, &id, trial, breach));
            used.extend(waiver);
            let standing = match waiver {
                Some(waiver) => Standing::Waived(waiver.reason.clone()),
                None if known.contains(&id) => Standing::Known,
                None if breach.is_certain => Standing::New,
                None => Standing::Undecided,
            };
            groups.entry((standing, breach.rule, id)).or_default().push((trial, breach));
        }
    }
    let finding =
        |((standing, _, id), shown): ((_, _, String), Vec<(&'a Trial<'a>, &'a Breach)>)| {
            let &(trial, breach) = shown.iter().min_by_key(|(it, _)| {
                (it.variant.fault != FaultKind::None, length_of(&it.variant.keys))
            })?;
            Some(Finding {
                id,
                standing,
                trial,
                breach,
                occurrences: shown.len(),
                cases: shown.iter().map(|(it, _)| it.base.case.id.as_str()).collect(),
                faults: shown.iter().map(|(it, _)| it.variant.fault).collect(),
                evidence: None,
            })
        };
    (groups.into_iter().filter_map(finding).collect(), used)
}

fn id_of(trial: &Trial<'_>, breach: &Breach) -> String {
    // The package's tools have the same bugs under each of its agents.
    let agent = trial.base.case.agent.as_ref().map(|it| &it.choice);
    let agent = agent.filter(|it| {
        matches!(it, AgentChoice::Command(_)) || !breach.rule.is_some_and(Rule::is_about_tools)
    });
    let (rule, cause) = breach
        .rule
        .map_or(("error", trial.variant.fault.as_str()), |rule| (rule.as_str(), &breach.cause));
    let identity = json!([
        trial.base.member.launcher.package.name,
        agent.map(AgentChoice::name),
        rule,
        cause,
        breach.is_certain
    ]);
    format!("{rule}-{:06x}", stable_hash(&identity.to_string()) >> 40)
}

fn covers(waiver: &Waiver, id: &str, trial: &Trial<'_>, breach: &Breach) -> bool {
    waiver.id.as_ref().is_none_or(|it| it == id)
        && waiver.rule.is_none_or(|it| Some(it) == breach.rule)
        && waiver.fault.is_none_or(|it| it == trial.variant.fault)
        && waiver.case.as_ref().is_none_or(|it| WildMatch::new(it).matches(&trial.base.case.id))
}

fn length_of(keys: &Keys) -> usize {
    let responses = keys.get("mocks").map_or(&Value::Null, |it| &it["llm"]["responses"]);
    items(responses).len()
        + keys.get("steps").map_or(0, |it| items(it).len())
        + usize::from(keys.contains_key("agent"))
}

impl Finding<'_> {
    pub fn case_id(&self) -> String {
        format!("{}.sweep-{}", self.trial.base.case.id, self.id)
    }

    /// A case that fails for this bug alone.
    pub fn keys(&self) -> Keys {
        let Trial { base, variant, .. } = self.trial;
        let statement = self.breach.rule.map_or("the attempt ends with a verdict", Rule::statement);
        let description = format!(
            "Found by sweep in {}, with the fault {} at {}: {statement}",
            base.case.id, variant.fault, variant.at
        );
        let mut keys = variant.keys.clone();
        keys.insert(
            "description".to_owned(),
            crate::source::variables::escape(&description).into(),
        );
        keys.insert("tags".to_owned(), json!(["sweep"]));
        if let Some(rule) = self.breach.rule.filter(|it| *it != Rule::SameVerdict) {
            keys.insert("rules".to_owned(), json!([rule]));
        }
        keys
    }
}
