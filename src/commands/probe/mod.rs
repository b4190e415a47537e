//! `probe`: calls tools with generated arguments, and shrinks those that do harm.

mod inputs;
mod target;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use self::target::Target;
use super::experiment::{Base, Gap};
use super::experiment::{Experiment, Runner, Symptom, Tried};
use crate::base::text::count;
use crate::case::Case;
use crate::case::catalog::ToolInfo;
use crate::case::policy::Policy;
use crate::check::rules::NO_HANG;
use crate::commands::Outcome;
use crate::evidence::Suite;
use crate::protocol::Risk;
use crate::run::{Loaded, Member};
use crate::source::Problem;
use crate::ui;
use crate::variant::{CheckSet, Variant};

/// The fault of every variant of a probe.
pub const INPUT: &str = "input";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// So that a tool which always hangs is not waited for sixty times.
const BATCH: usize = 8;
/// In the search for one to start from.
const MOST_CASES_TRIED: usize = 8;
const SHRINK_ROUNDS: usize = 12;
const SHRINK_CANDIDATES: usize = 16;
/// Each input that hangs costs a whole timeout.
const HANG_SHRINK_ROUNDS: usize = 2;

struct Call<'a> {
    input: Value,
    is_denied: bool,
    tried: Tried<'a>,
}

/// `count` is how many inputs each tool gets, and `timeout` how long a call may take.
pub async fn probe<'a>(
    runner: &Runner<'a>,
    names: &[String],
    count: usize,
    timeout: Option<Duration>,
) -> Outcome<Experiment<'a>> {
    let mut probe =
        Experiment { name: "probe", bases: Vec::new(), tried: Vec::new(), gaps: Vec::new() };
    for (member, tool) in choose(runner.loaded, names)? {
        ui::status("Probing", &tool.name);
        let timeout =
            timeout.unwrap_or(DEFAULT_TIMEOUT.min(member.launcher.package.settings.timeout));
        let target = Target::new(member, tool, timeout)?;
        if !target.sees_files {
            ui::status("Leaving", "its files unchecked, since its server runs elsewhere");
        }
        let prepared = within_a_passing_case(runner, &target).await?;
        let near = prepared
            .iter()
            .flat_map(|it| inputs::near(&tool.described.parameters, &it.given, count / 2))
            .collect::<Vec<_>>();
        let mut calls = call_with_all_inputs(runner, &target, count - near.len()).await?;
        if let Some(prepared) = &prepared {
            calls.extend(call_each(runner, prepared, &near, false).await?);
        }
        if calls.iter().all(|it| !it.tried.shown.has_last_call_succeeded) {
            let reason = "no input got past its first checks, since every call failed; a passing capability case that calls it gives the probe a start".to_owned();
            probe.gaps.push(Gap {
                is_of_all_cases: false,
                member,
                case: target.base.case.clone(),
                suite: Suite::Capability,
                faults: vec![INPUT],
                reason,
                is_undecided: false,
            });
        }
        // The first call that shows a symptom stands for the others.
        let mut known = Vec::<Symptom>::new();
        for call in &mut calls {
            for mut symptom in std::mem::take(&mut call.tried.shown.symptoms) {
                if known.iter().any(|it| is_alike(it, &symptom)) {
                    continue;
                }
                known.push(symptom.clone());
                let mut smallest = shrink(
                    runner,
                    prepared
                        .as_ref()
                        .filter(|it| Arc::ptr_eq(&it.base, &call.tried.base))
                        .unwrap_or(&target),
                    call,
                    &mut symptom,
                )
                .await?;
                if symptom.rule.is_none() {
                    symptom.cause.clone_from(&tool.name);
                }
                smallest.shown.symptoms = vec![symptom];
                probe.tried.push(smallest);
            }
        }
        probe.tried.extend(calls.into_iter().map(|it| it.tried));
        probe.bases.push(Arc::clone(&target.base));
    }
    Ok(probe)
}

async fn within_a_passing_case<'a>(
    runner: &Runner<'_>,
    target: &Target<'a>,
) -> Outcome<Option<Target<'a>>> {
    let member = target.base.member;
    let is_plain = |it: &&Arc<Case>| {
        it.suite == Suite::Capability
            && it.skip.is_none()
            && it.rust_body.is_none()
            && !it.is_under_fault
            && !matches!(it.policy, Policy::Ask)
    };
    let callers =
        member.cases.iter().filter(is_plain).filter_map(|it| Some((it, target.within(it)?)));
    for (case, prepared) in callers.take(MOST_CASES_TRIED) {
        let base =
            Arc::new(Base { member, case: Case::clone(case), suite: case.suite, duration: None });
        let mut tried = Tried::new(
            &base,
            Variant { checks: CheckSet::Own, ..Variant::new(INPUT, "", Vec::new()) },
        );
        let mut call = prepared.with(&prepared.given, false);
        runner.try_each(vec![&mut tried, &mut call], false).await?;
        if tried.shown.symptoms.is_empty() && call.shown.has_last_call_succeeded {
            return Ok(Some(prepared));
        }
    }
    Ok(None)
}

fn is_alike(a: &Symptom, b: &Symptom) -> bool {
    let site = |it: &Symptom| it.site.as_ref().map(|it| (it.file.clone(), it.line));
    (a.rule, a.is_certain, site(a)) == (b.rule, b.is_certain, site(b))
        || !a.is_certain && !b.is_certain
}

async fn call_each<'a>(
    runner: &Runner<'_>,
    target: &Target<'a>,
    inputs: &[Value],
    is_denied: bool,
) -> Outcome<Vec<Call<'a>>> {
    let call = |input: &Value| Call {
        input: input.clone(),
        is_denied,
        tried: target.with(input, is_denied),
    };
    let mut calls: Vec<_> = inputs.iter().map(call).collect();
    runner.try_each(calls.iter_mut().map(|it| &mut it.tried).collect(), false).await?;
    Ok(calls)
}

async fn call_with_all_inputs<'a>(
    runner: &Runner<'_>,
    target: &Target<'a>,
    count: usize,
) -> Outcome<Vec<Call<'a>>> {
    let described = &target.tool.described;
    let mut inputs =
        inputs::generate(&described.parameters, &target.documents(), count, runner.options.seed);
    inputs.retain(|input| target.can_take(input));
    // A tool with a gate gets some inputs once more, under a denial.
    let repeated = if described.own_gate { (count / 3).min(2 * BATCH) } else { 0 };
    inputs.truncate(count - repeated);
    let denied = inputs[..repeated.min(inputs.len())].chunks(BATCH);
    let mut calls = Vec::new();
    for (batch, is_denied) in
        inputs.chunks(BATCH).map(|it| (it, false)).chain(denied.map(|it| (it, true)))
    {
        let made = call_each(runner, target, batch, is_denied).await?;
        let hangs = made.iter().filter(|it| it.tried.shown.has_timed_out).count();
        calls.extend(made);
        if hangs > batch.len() / 2 {
            break;
        }
    }
    Ok(calls)
}

/// The smallest input that still shows `symptom`, which becomes what that input shows.
async fn shrink<'a>(
    runner: &Runner<'_>,
    target: &Target<'a>,
    call: &Call<'a>,
    symptom: &mut Symptom,
) -> Outcome<Tried<'a>> {
    let (mut input, mut tried) = (call.input.clone(), call.tried.clone());
    let rounds = if !symptom.is_certain {
        0
    } else if symptom.is_of(NO_HANG.name) {
        HANG_SHRINK_ROUNDS
    } else {
        SHRINK_ROUNDS
    };
    for _ in 0..rounds {
        let candidates: Vec<_> =
            inputs::smaller(&input).into_iter().take(SHRINK_CANDIDATES).collect();
        let calls = call_each(runner, target, &candidates, call.is_denied).await?;
        let showing = |it: Call<'a>| {
            Some((
                it.tried.shown.symptoms.iter().find(|it| is_alike(it, symptom))?.clone(),
                it.input,
                it.tried,
            ))
        };
        let Some(smaller) = calls.into_iter().find_map(showing) else { break };
        (*symptom, input, tried) = smaller;
    }
    Ok(tried)
}

fn choose<'a>(loaded: &'a Loaded, names: &[String]) -> Outcome<Vec<(&'a Member, &'a ToolInfo)>> {
    let all = || {
        loaded
            .members
            .iter()
            .flat_map(|member| member.catalog.tools.iter().map(move |tool| (member, tool)))
    };
    if all().next().is_none() {
        return Err(Problem::new("there are no tools to probe")
            .help("register tools in a harness, or configure an MCP server")
            .into());
    }
    if names.is_empty() {
        let (low, others): (Vec<_>, Vec<_>) = all().partition(|(_, tool)| tool.risk == Risk::Low);
        if !others.is_empty() {
            ui::status(
                "Leaving",
                &format!("{} above low risk; name one to probe it", count(others.len(), "tool")),
            );
        }
        return Ok(low);
    }
    let mut chosen = Vec::new();
    for name in names {
        let (found, errors): (Vec<_>, Vec<_>) = loaded
            .members
            .iter()
            .map(|it| it.catalog.tool(name).map(|tool| (it, tool)))
            .partition(Result::is_ok);
        if let Some(Err(error)) = errors.into_iter().next().filter(|_| found.is_empty()) {
            return Err(Problem::new(error).into());
        }
        chosen.extend(found.into_iter().flatten());
    }
    Ok(chosen)
}
