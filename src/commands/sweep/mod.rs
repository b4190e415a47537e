//! `sweep`: runs each passing case again under each fault, and judges it by the general rules.

pub mod confined;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use super::experiment::{Base, Experiment, Gap, Runner, Tried, attempts_of};
use super::first_cases;
use crate::base::text::{count, plain};
use crate::case::Case;
use crate::case::filter::Filter;
use crate::case::policy::Policy;
use crate::check::rules::{self, NO_CRASH};
use crate::commands::{Failure, Outcome};
use crate::evidence::{Asker, Mode, Status, Suite};
use crate::report::failure;
use crate::run::selection::is_in_shard;
use crate::run::{Loaded, Member, Plan};
use crate::ui;
use crate::variant::faults::{self, Rehearsal, Sample, Strikes, WAYS_TO_READ};
use crate::variant::{CheckSet, Variant, demand, twin};

/// A case that passes, on its way to being a base.
struct Candidate<'a> {
    member: &'a Member,
    original: Case,
    /// `None` is all. One of the runner's own cases is enough to test an agent's loop.
    only: Option<Strikes>,
    sample: Sample<'a>,
    duration: Duration,
}

impl<'a> Candidate<'a> {
    fn base(&self) -> Arc<Base<'a>> {
        let (member, suite, duration) = (self.member, self.original.suite, Some(self.duration));
        Arc::new(Base { member, case: self.sample.case.clone(), suite, duration })
    }
}

fn gap<'a>(
    member: &'a Member,
    case: &Case,
    suite: Suite,
    reason: String,
    is_undecided: bool,
) -> Gap<'a> {
    Gap {
        member,
        case: case.clone(),
        suite,
        is_of_all_cases: false,
        faults: Vec::new(),
        reason,
        is_undecided,
    }
}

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
    for tried in sweep.tried.iter_mut().filter(|it| !is_wanted(it.variant.fault)) {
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

async fn passing_cases<'a>(
    runner: &Runner<'a>,
    filter: &Filter,
    gaps: &mut Vec<Gap<'a>>,
) -> Outcome<Vec<Candidate<'a>>> {
    // A case that has rules or a stand-in is a finding already.
    let is_selected = |member: &Member, case: &Case| {
        filter.selects(case)
            && !case.is_under_fault
            && case.stand_in().is_none()
            && case.skip.is_none()
            && is_in_shard(member, case, runner.options.partition)
    };
    let asks_a_person = |case: &Case| matches!(case.policy, Policy::Ask);
    let mut plan = Plan::new(
        runner.loaded,
        &|member, case| is_selected(member, case) && !asks_a_person(case),
        runner.options.clone(),
    )?;
    plan.cases.retain(|it| it.mode != Mode::Replay || it.recording_path(1).exists());
    // One model's recording is enough.
    for planned in &mut plan.cases {
        planned.key.on_model = None;
    }
    plan.cases.dedup_by(|a, b| a.key == b.key);
    let quiet = runner.context.run_quietly(runner.loaded, plan).await?;

    let all = runner
        .loaded
        .members
        .iter()
        .flat_map(|member| member.cases.iter().map(move |case| (member, &**case)));
    let cases: Vec<_> = all.filter(|(member, case)| is_selected(member, case)).collect();
    let keys: Vec<_> = cases.iter().map(|(member, case)| member.key_of(case)).collect();
    let mut candidates = Vec::new();
    for (&(member, case), attempt) in cases.iter().zip(attempts_of(&quiet.stored, &keys)) {
        let mut leave_out = |reason: &str, is_undecided| {
            gaps.push(gap(member, case, case.suite, reason.to_owned(), is_undecided))
        };
        match attempt.map(|(_, evidence)| evidence) {
            None if asks_a_person(case) => leave_out("its policy needs a person", false),
            None => leave_out(
                "it needs a real model, and has no recording; `--record` makes one",
                false,
            ),
            Some(it) if it.finish.case_status != Status::Passed => {
                leave_out(&format!("it does not pass: {}", failure::headline(&it.facts).0), true)
            }
            Some(it) if it.facts.steps.is_empty() => leave_out("its code takes no step", false),
            Some(it) if case.agent.is_some() && twin::answered(&it.facts).next().is_none() => {
                leave_out("its agent asked no model", false)
            }
            Some(evidence) => {
                let duration = Duration::from_millis(evidence.finish.duration_ms);
                let sample = Sample::new(&member.launcher, &member.catalog, case, evidence);
                candidates.push(Candidate {
                    member,
                    original: case.clone(),
                    only: None,
                    sample,
                    duration,
                });
            }
        }
    }
    Ok(candidates)
}

/// For the packages in which no case calls a tool. One that crashes as it is goes straight into the sweep.
async fn made_up_cases<'a>(
    runner: &Runner<'a>,
    filter: &Filter,
    sweep: &mut Experiment<'a>,
) -> Outcome<Vec<Candidate<'a>>> {
    let mut candidates = Vec::<Candidate<'a>>::new();
    for member in runner.loaded.members.iter().filter(|it| first_cases::are_needed(it)) {
        let (mut cases, left_out) = first_cases::make(runner, member).await?;
        for tool in left_out {
            ui::status(
                "Leaving",
                &format!(
                    "`{tool}`, which may do harm, and which no sandbox keeps from the network and your files"
                ),
            );
        }
        cases.retain(|it| filter.selects(it) && is_in_shard(member, it, runner.options.partition));
        if cases.is_empty() {
            continue;
        }
        ui::status(
            "Making",
            &format!(
                "{} from the tools' schemas, since no case calls a tool",
                count(cases.len(), "case")
            ),
        );
        let (plan, keys) = runner.plan(cases.iter().map(|it| (member, it.clone())).collect())?;
        let (quiet, mut agents) =
            (runner.context.run_quietly(runner.loaded, plan).await?, HashSet::new());
        for (original, attempt) in cases.into_iter().zip(attempts_of(&quiet.stored, &keys)) {
            let Some((_, evidence)) = attempt else { continue };
            if original.agent.is_some() && twin::answered(&evidence.facts).next().is_none() {
                let said = evidence.facts.ending().map_or_else(
                    || failure::headline(&evidence.facts).0,
                    |it| plain(&it.value).into_owned(),
                );
                let reason = format!(
                    "its agent asked no model at OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL; it gets the message on stdin, or where its command has `${{{{ objective }}}}`: {said}"
                );
                sweep.gaps.push(gap(member, &original, original.suite, reason, true));
            } else if evidence.finish.case_status == Status::Passed {
                let (duration, mut sample) = (
                    Duration::from_millis(evidence.finish.duration_ms),
                    Sample::new(&member.launcher, &member.catalog, &original, evidence),
                );
                sample.case.expected_outcome = None;
                let only = (!agents
                    .insert(original.agent.as_ref().map(|it| it.choice.name().to_owned())))
                .then_some(Strikes::Tools);
                candidates.push(Candidate { member, original, only, sample, duration });
            } else {
                let base = Arc::new(Base {
                    member,
                    suite: original.suite,
                    case: original,
                    duration: None,
                });
                sweep.tried.push(Tried::new(
                    &base,
                    Variant::new(faults::NONE.name, "no point", Vec::new()),
                ));
                sweep.bases.push(base);
            }
        }
    }
    Ok(candidates)
}

/// A fault shows something only in a twin that passes without it.
async fn with_faithful_twins<'a>(
    runner: &Runner<'_>,
    mut pending: Vec<Candidate<'a>>,
    gaps: &mut Vec<Gap<'a>>,
) -> Outcome<Vec<Candidate<'a>>> {
    let control = Variant {
        checks: CheckSet::AndRules(vec![NO_CRASH.name]),
        ..Variant::new(faults::NONE.name, "", Vec::new())
    };
    let mut faithful = Vec::new();
    while !pending.is_empty() {
        let mut twins: Vec<_> =
            pending.iter().map(|it| Tried::new(&it.base(), control.clone())).collect();
        runner.try_each(twins.iter_mut().collect(), false).await?;
        for (mut candidate, twin) in std::mem::take(&mut pending).into_iter().zip(twins) {
            let (member, original) = (candidate.member, &candidate.original.clone());

            match twin.shown.symptoms.first() {
                None => faithful.push(candidate),
                Some(_) if candidate.sample.try_with_side_replies() => pending.push(candidate),
                Some(symptom) if original.rust_body.is_some() => {
                    let reason =
                        format!("its steps do not pass without its code: {}", symptom.what);
                    gaps.push(gap(member, original, original.suite, reason, false));
                }
                Some(symptom) => {
                    let reason = format!(
                        "it does not pass again on a script of the same replies: {}",
                        symptom.what
                    );
                    let case =
                        control.apply(&candidate.sample.case, original.id.clone(), &member.catalog);
                    gaps.push(gap(member, &case, original.suite, reason, true));
                }
            }
        }
    }
    Ok(faithful)
}

/// Finds out whether each agent remembers, what its tools do, and whether they do the same each time.
async fn rehearse(runner: &Runner<'_>, candidates: &mut [Candidate<'_>]) -> Outcome<()> {
    let rehearsal = |it: &Candidate<'_>| {
        let edits =
            it.sample.with_a_further_turn().into_iter().chain(it.sample.same_effects()).collect();
        Variant { is_a_rehearsal: true, ..Variant::new(faults::NONE.name, "", edits) }
    };
    let mut tried: Vec<_> =
        candidates.iter().map(|it| Tried::new(&it.base(), rehearsal(it))).collect();
    runner.try_each(tried.iter_mut().collect(), false).await?;
    for (candidate, facts) in
        candidates.iter_mut().zip(tried).filter_map(|(it, tried)| Some((it, tried.shown.facts?)))
    {
        let has_same_effects = facts
            .assertions
            .iter()
            .any(|it| it.pass && it.id.starts_with(demand::SAME_EFFECTS.name));
        candidate.sample.learn(Rehearsal { facts, has_same_effects });
    }
    Ok(())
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
            symptom.is_advice |=
                symptom.is_of(rules::ASKS_FIRST.name) || symptom.is_of(rules::NO_LEAK.name);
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
            sweep.tried.extend(variants.into_iter().map(|it| Tried::new(&base, it)));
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
        let reason = agent.1.map_or("no capability case has a place for them".to_owned(), |it| {
            format!("no case of the agent `{it}` has a place for them")
        });
        if !faults.is_empty() {
            sweep.gaps.push(Gap {
                faults,
                is_of_all_cases: true,
                ..gap(member, original, original.suite, reason, false)
            });
        }
    }
}

fn warn_of_idle_settings(loaded: &Loaded, sweep: &Experiment<'_>, offered: &BTreeSet<String>) {
    let warn = |place: &crate::source::Place, what: &str| {
        ui::warn(&format!("{what} at {}:{}", place.file.name, place.locate().line))
    };
    let used = sweep
        .tried
        .iter()
        .flat_map(|tried| tried.shown.symptoms.iter().filter_map(|it| tried.waiver_for(it)));
    let used: BTreeSet<_> = used.map(|it| it.place.locate()).collect();
    for member in &loaded.members {
        let settings = &member.launcher.package.settings.sweep;
        for waiver in settings.waivers.iter().filter(|it| !used.contains(&it.place.locate())) {
            let is_for_a_sweep = waiver
                .fault
                .as_ref()
                .is_none_or(|(name, _)| faults::ALL.iter().any(|it| it.name == name))
                && waiver.rule.as_ref().is_none_or(|(name, _)| {
                    rules::named(name).is_some()
                        || demand::ALL.iter().any(|it| it.name == name)
                        || name == super::experiment::SAME_VERDICT.name
                });
            if is_for_a_sweep {
                warn(&waiver.place, "nothing needs the waiver");
            }
        }
        for (pattern, place) in &settings.confined {
            let mut tools = member.catalog.tools.iter().map(|it| &it.name).chain(offered);
            if !tools.any(|it| WildMatch::new(pattern).matches(it)) {
                warn(place, &format!("no tool is named `{pattern}`, which is declared confined"));
            }
        }
    }
}
