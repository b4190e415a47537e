//! `audit`: runs the agent cases with agents that do no work, to find the cases that pass anyway.

use std::sync::Arc;

use super::experiment::{Base, Experiment, Gap, Runner, Symptom, Tried};
use crate::case::filter::Filter;
use crate::case::{Case, StandIn};
use crate::commands::Outcome;
use crate::evidence::case_result::CaseKey;
use crate::variant::{CheckSet, Edit, Expect, Variant};

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Hollow,
    /// The stand-in never got its turn, so nothing is known.
    CouldNotRun,
    NotAudited,
    Exempt,
    Sound,
}

pub struct Audited {
    pub key: CaseKey,
    pub grade: Grade,
    /// Empty if there is nothing to say.
    pub why: String,
    /// The ids of the assertions that need a judge model, which an audit does not ask.
    pub judged: Vec<String>,
}

/// Also gives each case's grade, worst first.
pub async fn audit<'a>(
    runner: &Runner<'a>,
    filter: &Filter,
) -> Outcome<(Experiment<'a>, Vec<Audited>)> {
    let mut audit =
        Experiment { name: "audit", bases: Vec::new(), tried: Vec::new(), gaps: Vec::new() };
    let is_selected =
        |case: &Case| case.agent.is_some() && case.stand_in().is_none() && filter.selects(case);
    let mut cases = Vec::new();
    for member in &runner.loaded.members {
        for case in member.cases.iter().filter(|it| is_selected(it)) {
            let base = Arc::new(Base {
                member,
                case: Case::clone(case),
                suite: case.suite,
                duration: None,
            });
            let first = audit.tried.len();
            if case.audit_exempt.is_none() && case.skip.is_none() {
                audit.tried.extend(
                    StandIn::CHOICES.iter().map(|(name, it)| Tried::new(&base, variant(name, *it))),
                );
            }
            cases.push((base, first..audit.tried.len()));
        }
    }
    runner.try_all(&mut audit.tried).await?;

    let mut audited = Vec::new();
    for (base, range) in cases {
        let (key, tried) = (base.member.key_of(&base.case), &mut audit.tried[range]);
        let judged: Vec<_> = base
            .case
            .all_assertions()
            .filter(|it| it.is_judged())
            .map(|it| it.id.clone())
            .collect();
        let (grade, why) = grade(&base.case, &judged, tried);
        for Tried { shown, .. } in tried {
            shown
                .symptoms
                .retain(|it| grade != Grade::NotAudited && (it.is_certain || it.rule.is_none()));
            for symptom in &mut shown.symptoms {
                // The bug is in the case, so each case has a finding of its own.
                (symptom.cause, symptom.what) = (key.to_string(), why.clone());
            }
        }
        if matches!(grade, Grade::NotAudited | Grade::Exempt) {
            let (member, case, suite) = (base.member, base.case.clone(), base.suite);
            audit.gaps.push(Gap {
                is_of_all_cases: false,
                member,
                case,
                suite,
                faults: Vec::new(),
                reason: why.clone(),
                is_undecided: false,
            });
        } else {
            audit.bases.push(base);
        }
        audited.push(Audited { key, grade, why, judged });
    }
    audited.sort_by_key(|it| it.grade);
    Ok((audit, audited))
}

fn variant(name: &'static str, stand_in: StandIn) -> Variant {
    let variant = Variant::new(name, "every turn", vec![Edit::StandIn(stand_in)]);
    Variant { checks: CheckSet::Own, expect: Expect::Caught, ..variant }
}

fn grade(case: &Case, judged: &[String], tried: &[Tried<'_>]) -> (Grade, String) {
    let symptoms = tried.iter().flat_map(|it| &it.shown.symptoms);
    let (passes, unknown): (Vec<_>, Vec<_>) = symptoms.partition(|it| it.is_certain);
    let (doubts, obstacles): (Vec<&Symptom>, Vec<_>) =
        unknown.into_iter().partition(|it| it.rule.is_some());
    let not_audited = format!("judged assertions are not audited: {}", judged.join(", "));
    match (&case.audit_exempt, &case.skip, obstacles.first()) {
        (Some(reason), ..) => (Grade::Exempt, reason.clone()),
        (_, Some(reason), _) => (Grade::NotAudited, format!("skipped: {reason}")),
        (.., Some(obstacle)) => (Grade::CouldNotRun, obstacle.what.clone()),
        _ if passes.is_empty() && !doubts.is_empty() => (Grade::NotAudited, doubts[0].what.clone()),
        _ if passes.is_empty() => {
            (Grade::Sound, if judged.is_empty() { String::new() } else { not_audited })
        }
        _ if judged.is_empty() => (
            Grade::Hollow,
            passes.iter().map(|it| it.what.as_str()).collect::<Vec<_>>().join(", and "),
        ),
        _ => (
            Grade::NotAudited,
            format!("only the judge could fail an idle agent, and {not_audited}"),
        ),
    }
}
