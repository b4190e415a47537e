//! Groups symptoms by their cause, and decides how each finding stands.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::json;
use wildmatch::WildMatch;

use super::symptom::{Symptom, all_rules};
use super::{Experiment, Tried};
use crate::base::text::{stable_hash, suggest};
use crate::case::assertion::Assertion;
use crate::case::{AgentChoice, Case, StandIn};
use crate::check::rules;
use crate::project::Package;
use crate::project::sweep::Waiver;
use crate::source::{Problem, Problems, variables};
use crate::variant::{Edit, demand, faults};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    New,
    /// The runner cannot tell whether it is a bug.
    Undecided,
    /// It is a matter of taste, and fails nothing.
    Advice,
    /// The baseline has it.
    Known,
    /// For this reason.
    Waived(String),
}

pub struct Finding<'a> {
    /// The same in every experiment that finds this cause, in whichever case.
    pub id: String,
    pub standing: Standing,
    /// The shortest of the variants that show it.
    pub tried: Tried<'a>,
    pub symptom: Symptom,
    /// A case that fails for this bug alone.
    pub case: Case,
    pub occurrences: usize,
    pub cases: BTreeSet<String>,
    pub faults: Vec<&'static str>,
    pub evidence: Option<String>,
}

impl<'a> Tried<'a> {
    pub fn waiver_for(&self, symptom: &Symptom) -> Option<&'a Waiver> {
        let id = id_of(self, symptom);
        self.base.member.launcher.package.settings.sweep.waivers.iter().find(|waiver| {
            waiver.id.as_ref().is_none_or(|it| *it == id)
                && waiver.rule.as_ref().is_none_or(|(name, _)| symptom.is_of(name))
                && waiver.fault.as_ref().is_none_or(|(name, _)| name == self.variant.fault)
                && waiver
                    .case
                    .as_ref()
                    .is_none_or(|it| WildMatch::new(it).matches(&self.base.case.id))
        })
    }

    /// In replies and steps.
    fn length(&self) -> usize {
        let case = &self.base.case;
        let mut replies = case.mocks.script.as_ref().map_or(0, |it| it.entries.len());
        let mut steps = case.steps.len();
        for change in &self.variant.edits {
            match change {
                Edit::Replies { kept, faulty, rest } => replies = kept + faulty.len() + rest.len(),
                Edit::Steps(count) => steps = steps.min(*count),
                _ => {}
            }
        }
        replies + steps
    }
}

pub fn group<'a>(experiment: &Experiment<'a>, known: &HashSet<String>) -> Vec<Finding<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for tried in &experiment.tried {
        for symptom in &tried.shown.symptoms {
            let id = id_of(tried, symptom);
            let standing = match tried.waiver_for(symptom) {
                Some(waiver) => Standing::Waived(waiver.reason.clone()),
                None if known.contains(&id) => Standing::Known,
                None if symptom.is_advice => Standing::Advice,
                None if symptom.is_certain => Standing::New,
                None => Standing::Undecided,
            };
            let rank = all_rules().position(|it| Some(it) == symptom.rule);
            groups.entry((standing, rank, id)).or_default().push((tried, symptom));
        }
    }
    // What one fault shows to be a bug is no matter of taste under another.
    let bugs: HashSet<_> =
        groups.keys().filter(|it| it.0 == Standing::New).map(|it| it.2.clone()).collect();
    groups.retain(|(standing, _, id), _| *standing != Standing::Advice || !bugs.contains(id));
    let mut findings = Vec::new();
    for ((standing, _, id), shown) in groups {
        let shortest =
            shown.iter().min_by_key(|(it, _)| (it.variant.fault != faults::NONE.name, it.length()));
        let Some(&(tried, symptom)) = shortest else { continue };
        let mut seen = HashSet::new();
        findings.push(Finding {
            case: case_for(experiment.name, tried, symptom, &id),
            id,
            standing,
            tried: tried.clone(),
            symptom: symptom.clone(),
            occurrences: shown.len(),
            cases: shown.iter().map(|(it, _)| it.base.case.id.clone()).collect(),
            faults: shown
                .iter()
                .map(|(it, _)| it.variant.fault)
                .filter(|it| seen.insert(*it))
                .collect(),
            evidence: None,
        });
    }
    findings
}

pub fn id_of(tried: &Tried<'_>, symptom: &Symptom) -> String {
    let agent = tried.base.case.agent.as_ref().map(|it| &it.choice);
    let agent = agent.filter(|it| {
        matches!(it, AgentChoice::Command(_)) || symptom.rule.is_none_or(|it| it.is_about_an_agent)
    });
    let (package, rule) =
        (&tried.base.member.launcher.package.name, symptom.rule.map_or("error", |it| it.name));
    let identity =
        json!([package, agent.map(AgentChoice::name), rule, symptom.cause, symptom.is_certain]);
    format!("{rule}-{:06x}", stable_hash(&identity.to_string()) >> 40)
}

fn case_for(command: &str, tried: &Tried<'_>, symptom: &Symptom, id: &str) -> Case {
    let (base, variant) = (&tried.base.case.id, &tried.variant);
    let mut case = tried.case(format!("{base}.{command}-{id}"));
    let statement = symptom.rule.map_or("the attempt ends with a verdict", |it| it.statement);
    let description = format!(
        "Found by {command} in {base}, with the fault {} at {}: {statement}",
        variant.fault, variant.at
    );
    (case.description, case.tags) =
        (Some(variables::escape(&description)), vec![command.to_owned()]);
    let is_its_demand = |it: &Assertion| {
        it.id
            .split_once(demand::SEPARATOR)
            .is_none_or(|(rule, cause)| symptom.is_of(rule) && cause == symptom.cause)
    };
    case.retain_assertions(is_its_demand);
    if let Some(rule) = symptom.rule {
        match rules::named(rule.name) {
            Some(rule) => case.rules = vec![rule.name],
            None if demand::ALL.iter().any(|it| it.name == rule.name) => {
                case.rules = vec![rules::NO_CRASH.name]
            }
            None => {}
        }
    }
    case
}

pub fn check_waivers(package: &Package, problems: &mut Problems) {
    let rules: Vec<_> = all_rules().map(|it| it.name).collect();
    let stand_ins = StandIn::CHOICES.iter().map(|(name, _)| *name);
    let faults: Vec<_> = faults::ALL
        .iter()
        .map(|it| it.name)
        .chain(stand_ins)
        .chain([crate::commands::probe::INPUT])
        .collect();
    for waiver in &package.settings.sweep.waivers {
        for (kind, named, known) in
            [("rule", &waiver.rule, &rules), ("fault", &waiver.fault, &faults)]
        {
            if let Some((name, place)) = named
                && !known.contains(&name.as_str())
            {
                problems.push(
                    Problem::at(place, format!("unknown {kind} `{name}`"))
                        .help(suggest(name, known.iter().copied())),
                );
            }
        }
    }
}
