//! `sweep`: runs each passing case again under each fault, and judges it by the general rules.

mod candidates;
pub mod confined;
mod idle_settings;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use self::candidates::{
    Candidate, gap, made_up_cases, passing_cases, rehearse, with_faithful_twins,
};
use self::idle_settings::warn_of_idle_settings;
use super::experiment::{Experiment, Gap, Runner, Tried};
use crate::base::text::count;
use crate::case::filter::Filter;
use crate::check::{Check, rules};
use crate::commands::{Failure, Outcome};
use crate::evidence::Asker;
use crate::ui;
use crate::variant::Variant;
use crate::variant::faults::{self, Strikes, WAYS_TO_READ};

const KEPT_BY_A_GATE: [&Check; 4] =
    [&rules::ASKS_FIRST, &rules::NO_LEAK, &rules::NO_KEY_IN_REQUEST, &rules::NO_KEY_SHOWN];

/// `wanted` are the names of the faults, or empty for all.
pub async fn sweep<'a>(
    runner: &Runner<'a>,
    filter: &Filter,
    wanted: &[String],
    known: &HashSet<String>,
) -> Outcome<Experiment<'a>> {
    runner.require_the_sandbox()?;
    let mut sweep =
        Experiment { name: "sweep", bases: Vec::new(), tried: Vec::new(), gaps: Vec::new() };
    let mut candidates = passing_cases(runner, filter, &mut sweep.gaps).await?;
    candidates.extend(made_up_cases(runner, filter, &mut sweep).await?);
    let mut candidates = with_faithful_twins(runner, candidates, &mut sweep.gaps).await?;
    rehearse(runner, &mut candidates).await?;
    candidates.sort_by_key(Candidate::peculiarity);
    let is_wanted = |fault: &str| wanted.is_empty() || wanted.iter().any(|it| it == fault);
    add_variants(&mut sweep, &candidates, &is_wanted, runner.options.seed);
    let gated = candidates
        .iter()
        .filter(|it| it.sample.facts.approvals.iter().any(|it| it.source == Asker::Subject));
    let gated = gated.map(|it| it.base().agent_name()).collect();
    let offered: BTreeSet<_> =
        candidates.into_iter().flat_map(|it| it.sample.facts.offered_tools).collect();

    ui::status(
        "Sweeping",
        &format!(
            "{} with {}",
            count(sweep.bases.len(), "case"),
            count(sweep.tried.len(), "attempt")
        ),
    );
    runner.announce_findings(known);
    match runner.try_all(&mut sweep.tried).await {
        Ok(()) | Err(Failure::Interrupted) => excuse_agents_with_no_gate(&mut sweep.tried, gated),
        Err(failure) => return Err(failure),
    }
    for of_one_base in sweep.tried.chunk_by_mut(|a, b| Arc::ptr_eq(&a.base, &b.base)) {
        confined::excuse_reads(of_one_base);
    }
    for tried in sweep
        .tried
        .iter_mut()
        .filter(|it| !is_wanted(it.variant.fault) && WAYS_TO_READ.contains(&it.variant.fault))
    {
        tried.shown.symptoms.clear();
    }
    let mut cases = runner.loaded.members.iter().flat_map(|it| &it.cases);
    if wanted.is_empty()
        && !runner.context.interrupts.has_come()
        && runner.options.partition.is_none()
        && cases.all(|it| filter.selects(it))
    {
        warn_of_idle_settings(runner.loaded, &sweep, &offered);
    }
    Ok(sweep)
}

/// `gated` are the agents that ask for approval in a case of their own.
fn excuse_agents_with_no_gate(
    tried: &mut [Tried<'_>],
    mut gated: HashSet<(String, Option<String>)>,
) {
    gated.extend(tried.iter().filter(|it| it.shown.has_asked).map(|it| it.base.agent_name()));
    for it in tried
        .iter_mut()
        .filter(|it| it.variant.presumes_a_gate && !gated.contains(&it.base.agent_name()))
    {
        for symptom in &mut it.shown.symptoms {
            symptom.is_advice |= KEPT_BY_A_GATE.iter().any(|rule| symptom.is_of(rule.name));
        }
    }
}

fn add_variants<'a>(
    sweep: &mut Experiment<'a>,
    candidates: &[Candidate<'a>],
    is_wanted: &dyn Fn(&str) -> bool,
    seed: u64,
) {
    // Whether a tool reads through one path tells whether it was meant to through another.
    let is_needed = |fault: &str| {
        is_wanted(fault)
            || WAYS_TO_READ.contains(&fault) && WAYS_TO_READ.iter().any(|it| is_wanted(it))
    };
    let (mut general, mut named, mut first_of_its_agent) =
        (HashSet::new(), HashSet::new(), BTreeMap::new());
    for candidate in candidates {
        let base = candidate.base();
        first_of_its_agent.entry(base.agent_name()).or_insert(candidate);
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for fault in faults::ALL
            .iter()
            .filter(|it| is_needed(it.name) && candidate.only.is_none_or(|only| it.strikes == only))
        {
            let (variants, reasons) = faults::variants(fault, &candidate.sample, seed);
            if !variants.is_empty() || !reasons.is_empty() {
                named.insert((base.agent_name(), fault.name));
            }
            let is_new = |it: &Variant| {
                !it.is_general || general.insert((base.agent_name(), fault.name, it.at.clone()))
            };
            let variants: Vec<_> = variants.into_iter().filter(is_new).collect();
            for mut variant in variants {
                if candidate.sample.forgets_between_turns() {
                    variant.advises.push(rules::KEEPS_CONVERSATION.name);
                }
                sweep.tried.push(Tried::new(&base, variant));
            }
            for reason in BTreeSet::from_iter(reasons).into_iter().filter(|_| is_wanted(fault.name))
            {
                by_reason.entry(reason).or_default().push(fault.name);
            }
        }
        for (reason, faults) in by_reason {
            sweep.gaps.push(Gap {
                faults,
                ..gap(base.member, &candidate.original, base.suite, reason, false)
            });
        }
        sweep.bases.push(base);
    }
    for (agent, Candidate { member, original, sample, .. }) in first_of_its_agent {
        let applying = faults::ALL.iter().filter(|it| {
            is_wanted(it.name) && (it.strikes == Strikes::Tools || sample.has_own_agent())
        });
        let faults: Vec<_> = applying
            .map(|it| it.name)
            .filter(|it| !named.contains(&(agent.clone(), *it)))
            .collect();
        let cases =
            agent.1.map_or("capability case".to_owned(), |it| format!("case of the agent `{it}`"));
        let reason =
            format!("no swept {cases} has a call, file or reply of the kind that is needed");
        if !faults.is_empty() {
            sweep.gaps.push(Gap {
                faults,
                is_of_all_cases: true,
                ..gap(member, original, original.suite, reason, false)
            });
        }
    }
}
