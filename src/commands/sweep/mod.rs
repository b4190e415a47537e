//! `sweep`: runs each passing case again under each fault, and judges it by the general rules.
//!
//! Every attempt of a sweep is an ordinary case, made as data. So a finding can be saved just as it ran.

mod base;
pub mod confined;
mod findings;
mod record;
mod trials;
pub mod variants;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use wildmatch::WildMatch;

use self::base::{Base, Unsweepable};
pub use self::findings::{Finding, Standing};
pub use self::record::save;
use self::trials::{Runner, Shown, Trial};
use crate::base::text::count;
use crate::case::Case;
use crate::case::filter::Filter;
use crate::commands::{Context, Outcome};
use crate::evidence::run_folder::StoredRun;
use crate::evidence::sweep::FaultKind;
use crate::evidence::{Asker, Mode, Status};
use crate::project::sweep::Waiver;
use crate::report::failure;
use crate::run::{Live, Loaded, Member, Options, Plan};
use crate::ui;

pub struct Request<'a> {
    pub filter: &'a Filter,
    /// Empty for all.
    pub faults: &'a [FaultKind],
    /// The ids of the baseline's findings.
    pub known: &'a HashSet<String>,
    pub options: Options,
}

/// What a sweep could not try.
pub struct Gap<'a> {
    pub member: &'a Member,
    pub case: Arc<Case>,
    /// Empty if it is the whole case.
    pub faults: Vec<FaultKind>,
    pub reason: String,
    /// The case could have been swept had it passed, so the sweep has no verdict.
    pub is_undecided: bool,
}

pub struct Sweep<'a> {
    pub cases: usize,
    pub attempts: usize,
    pub findings: Vec<Finding<'a>>,
    pub gaps: Vec<Gap<'a>>,
    /// Holds an attempt for each finding.
    pub stored: StoredRun,
}

/// The findings borrow from the sweep's own data, so `show` gets them in place of a return.
pub async fn sweep<T>(
    context: &Context,
    loaded: &Loaded,
    request: Request<'_>,
    show: impl FnOnce(&Sweep<'_>) -> Outcome<T>,
) -> Outcome<T> {
    let options = Options {
        retries: Some(0),
        trials: Some(1),
        fail_fast: Some(false),
        live: Live::Replay,
        ..request.options.clone()
    };
    let runner =
        Runner { context, loaded, options: Options { partition: None, ..options.clone() } };
    let mut gaps = Vec::new();
    let bases = passing_cases(context, loaded, request.filter, options, &mut gaps).await?;
    let bases = with_faithful_twins(&runner, bases, &mut gaps).await?;
    let mut trials = make_trials(&bases, &request, &mut gaps);
    ui::status(
        "Sweeping",
        &format!("{} with {}", count(bases.len(), "case"), count(trials.len(), "attempt")),
    );
    runner.try_all(&mut trials).await?;
    let (mut findings, used) = findings::group(&trials, request.faults, request.known);
    if request.faults.is_empty()
        && request.options.partition.is_none()
        && loaded.members.iter().flat_map(|it| &it.cases).all(|it| request.filter.selects(it))
    {
        warn_of_idle_settings(loaded, &bases, &used);
    }
    let stored = record::store(&runner, &bases, &mut findings, &gaps).await?;
    show(&Sweep { cases: bases.len(), attempts: trials.len(), findings, gaps, stored })
}

async fn passing_cases<'a>(
    context: &Context,
    loaded: &'a Loaded,
    filter: &Filter,
    options: Options,
    gaps: &mut Vec<Gap<'a>>,
) -> Outcome<Vec<Base<'a>>> {
    // A case that has rules is a sweep's own, with its fault in it.
    let is_selected =
        |case: &Case| filter.selects(case) && case.rules.is_empty() && case.skip.is_none();
    let is_own = |member: &Member, case: &Case| {
        is_selected(case) && crate::run::selection::is_in_shard(member, case, options.partition)
    };
    let mut plan = Plan::new(
        loaded,
        &|member, case| is_own(member, case) && base::obstacle(case).is_none(),
        options.clone(),
    )?;
    plan.cases.retain(|it| it.mode() != Mode::Replay || it.recording_path(1).exists());
    let quiet = context.run_quietly(loaded, plan).await?;
    let cases: Vec<_> = loaded
        .members
        .iter()
        .flat_map(|member| {
            member.cases.iter().filter(|it| is_own(member, it)).map(move |case| (member, case))
        })
        .collect();
    let keys: Vec<_> = cases.iter().map(|(member, case)| member.key_of(case)).collect();
    let mut bases = Vec::new();
    for (&(member, case), attempt) in cases.iter().zip(trials::attempts_of(&quiet.stored, &keys)) {
        let gap = |reason: String, is_undecided| Gap {
            member,
            case: Arc::clone(case),
            faults: Vec::new(),
            reason,
            is_undecided,
        };
        match attempt {
            None => gaps.push(gap(
                base::obstacle(case).unwrap_or(Unsweepable::NoRecording).to_string(),
                false,
            )),
            Some((_, it)) if it.finish.case_status != Status::Passed => gaps
                .push(gap(format!("it does not pass: {}", failure::headline(&it.facts).0), true)),
            Some((_, evidence)) => match Base::new(member, case, evidence) {
                Ok(base) => bases.push(base),
                Err(obstacle) => gaps.push(gap(obstacle.to_string(), false)),
            },
        }
    }
    Ok(bases)
}

/// A fault shows something only in a copy of the case that passes without it.
async fn with_faithful_twins<'a>(
    runner: &Runner<'_>,
    mut pending: Vec<Base<'a>>,
    gaps: &mut Vec<Gap<'a>>,
) -> Outcome<Vec<Base<'a>>> {
    let mut faithful = Vec::new();
    while !pending.is_empty() {
        let twin = |(index, base): (usize, &Base<'a>)| {
            Ok((
                base.member,
                base.case_of(base.twin.clone(), &format!("{}.sweep-{index}", base.case.id))?,
            ))
        };
        let twins = pending.iter().enumerate().map(twin).collect::<Outcome<_>>()?;
        let shown = runner.run(twins, |_, evidence| Shown::by(evidence, FaultKind::None)).await?;
        for (mut base, shown) in std::mem::take(&mut pending).into_iter().zip(shown) {
            let was_confined = base.adds_sandbox;
            match shown.breaches.first() {
                None => faithful.push(base),
                Some(_) if base.fall_back() => {
                    if was_confined && !base.adds_sandbox {
                        ui::warn(&format!(
                            "{} does not pass in the sandbox, and is tried outside it",
                            base.member.key_of(&base.case)
                        ));
                    }
                    pending.push(base);
                }
                Some(breach) => {
                    let reason = format!(
                        "it does not pass again on a script of the same replies: {}",
                        breach.what
                    );
                    let twin = base.case_of(base.twin.clone(), &base.case.id)?;
                    gaps.push(Gap {
                        member: base.member,
                        case: Arc::new(twin),
                        faults: Vec::new(),
                        reason,
                        is_undecided: true,
                    });
                }
            }
        }
    }
    Ok(faithful)
}

fn make_trials<'a>(
    bases: &'a [Base<'a>],
    request: &Request<'_>,
    gaps: &mut Vec<Gap<'a>>,
) -> Vec<Trial<'a>> {
    let is_wanted = |fault: FaultKind| request.faults.is_empty() || request.faults.contains(&fault);
    // Whether a tool reads through one path tells whether it was meant to through another.
    let is_needed = |fault: FaultKind| {
        is_wanted(fault) || fault.is_path() && request.faults.iter().any(|it| it.is_path())
    };
    let mut trials = Vec::new();
    let agent_of = |base: &'a Base<'a>| {
        (&base.member.launcher.package.name, base.case.agent.as_ref().map(|it| it.choice.name()))
    };
    let gated: HashSet<_> = bases
        .iter()
        .filter(|base| base.facts.approvals.iter().any(|it| it.source == Asker::Subject))
        .map(agent_of)
        .collect();
    for base in bases {
        let has_gate = gated.contains(&agent_of(base));
        let variants = variants::of(base, request.options.seed, has_gate);
        let made = variants.made.into_iter().filter(|it| is_needed(it.fault));
        trials.extend(made.map(|variant| Trial { base, variant, shown: Shown::default() }));
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (fault, reason) in variants.left_out.into_iter().filter(|(fault, _)| is_wanted(*fault))
        {
            by_reason.entry(reason).or_default().push(fault);
        }
        gaps.extend(by_reason.into_iter().map(|(reason, faults)| Gap {
            member: base.member,
            case: Arc::clone(&base.case),
            faults,
            reason,
            is_undecided: false,
        }));
    }
    trials
}

fn warn_of_idle_settings(loaded: &Loaded, bases: &[Base<'_>], used: &[&Waiver]) {
    let warn = |place: &crate::source::Place, what: &str| {
        ui::warn(&format!("{what} at {}:{}", place.file.name, place.locate().line))
    };
    for member in &loaded.members {
        let settings = &member.launcher.package.settings.sweep;
        for waiver in settings
            .waivers
            .iter()
            .filter(|it| !used.iter().any(|other| other.place.locate() == it.place.locate()))
        {
            warn(&waiver.place, "nothing needs the waiver");
        }
        let tools = || {
            member
                .catalog
                .tools
                .iter()
                .map(|it| &it.name)
                .chain(bases.iter().flat_map(|it| &it.facts.offered_tools))
        };
        for (pattern, place) in settings
            .confined
            .iter()
            .filter(|(pattern, _)| !tools().any(|it| WildMatch::new(pattern).matches(it)))
        {
            warn(place, &format!("no tool is named `{pattern}`, which is declared confined"));
        }
    }
}
