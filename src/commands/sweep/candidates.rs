//! The cases that a sweep can start from: those that pass, also as a scripted twin.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::base::stack_trace::gist;
use crate::base::text::{count, plain};
use crate::case::Case;
use crate::case::filter::Filter;
use crate::case::policy::Policy;
use crate::check::rules::NO_CRASH;
use crate::commands::experiment::{Base, Experiment, Gap, Runner, Tried, attempts_of};
use crate::commands::{Outcome, first_cases};
use crate::evidence::facts::TakenStep;
use crate::evidence::{Decision, Mode, Status, Suite};
use crate::report::failure;
use crate::run::selection::is_in_shard;
use crate::run::{Member, Plan};
use crate::ui;
use crate::variant::faults::{self, Rehearsal, Sample, Strikes};
use crate::variant::{CheckSet, Variant, demand, twin};

/// A case that passes, on its way to being a base.
pub struct Candidate<'a> {
    pub member: &'a Member,
    pub original: Case,
    /// `None` is all. One of the runner's own cases is enough to test an agent's loop.
    pub only: Option<Strikes>,
    pub sample: Sample<'a>,
    pub duration: Duration,
}

impl<'a> Candidate<'a> {
    /// A fault that is tried once for each agent goes into the case that has the least of this.
    pub fn peculiarity(&self) -> impl Ord + use<> {
        let (facts, surroundings) = (&self.sample.facts, &self.original.surroundings);
        (
            facts.steps.iter().any(TakenStep::is_a_slash_command),
            !surroundings.env.is_empty(),
            facts.decisions(Decision::Deny) > 0,
            facts.calls.is_empty(),
        )
    }

    pub fn base(&self) -> Arc<Base<'a>> {
        let (member, suite, duration) = (self.member, self.original.suite, Some(self.duration));
        Arc::new(Base { member, case: self.sample.case.clone(), suite, duration })
    }
}

pub fn gap<'a>(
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

pub async fn passing_cases<'a>(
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
pub async fn made_up_cases<'a>(
    runner: &Runner<'a>,
    filter: &Filter,
    sweep: &mut Experiment<'a>,
) -> Outcome<Vec<Candidate<'a>>> {
    let mut candidates = Vec::<Candidate<'a>>::new();
    for member in runner.loaded.members.iter().filter(|it| first_cases::are_needed(it)) {
        let (mut cases, left_out) = first_cases::make(runner, member).await?;
        for (case, reason) in left_out.into_iter().filter(|(it, _)| filter.selects(it)) {
            sweep.gaps.push(gap(member, &case, case.suite, reason.to_owned(), false));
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
                    || {
                        evidence
                            .facts
                            .errors
                            .first()
                            .map(|it| it.message.clone())
                            .unwrap_or_default()
                    },
                    |it| plain(&it.value).into_owned(),
                );
                let reason = format!(
                    "its agent asked no model: {}; it must use OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, and a command gets the message on stdin, or where it has `${{{{ objective }}}}`",
                    gist(&said, 400)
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
pub async fn with_faithful_twins<'a>(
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
pub async fn rehearse(runner: &Runner<'_>, candidates: &mut [Candidate<'_>]) -> Outcome<()> {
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
    let resuming = candidates.iter().filter(|it| it.sample.remembers());
    let resuming: HashSet<_> = resuming.map(|it| it.base().agent_name()).collect();
    for candidate in candidates {
        candidate.sample.agent_resumes = resuming.contains(&candidate.base().agent_name());
    }
    Ok(())
}
