//! Runs the cases that a sweep has made, and reads what each has shown.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::base::Base;
use super::variants::Variant;
use crate::base::text::{count, plain};
use crate::case::written::{self, Keys};
use crate::case::{Case, Scope};
use crate::commands::{Context, Outcome};
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseKey;
use crate::evidence::run_folder::StoredRun;
use crate::evidence::sweep::{FaultKind, RULE, Rule};
use crate::evidence::{ErrorCode, Status, Suite};
use crate::report::failure;
use crate::run::{Loaded, Member, Options, Plan};
use crate::ui;

/// So many are held in memory, and on disk, at once.
const BATCH: usize = 250;
const LEAST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Runner<'a> {
    pub context: &'a Context,
    pub loaded: &'a Loaded,
    pub options: Options,
}

pub struct Trial<'a> {
    pub base: &'a Base<'a>,
    pub variant: Variant,
    pub shown: Shown,
}

/// What one attempt has shown.
#[derive(Clone, Default)]
pub struct Shown {
    pub breaches: Vec<Breach>,
    pub has_timed_out: bool,
    pub has_last_call_succeeded: bool,
}

#[derive(Clone)]
pub struct Breach {
    /// `None` for an error that no rule is about.
    pub rule: Option<Rule>,
    pub cause: String,
    pub what: String,
    pub is_certain: bool,
}

impl Shown {
    pub fn by(evidence: Option<Evidence>, fault: FaultKind) -> Self {
        let doubt =
            |what: String| Breach { rule: None, cause: String::new(), what, is_certain: false };
        let Some(Evidence { facts, finish, .. }) = evidence else {
            return Self {
                breaches: vec![doubt("the attempt left no evidence".to_owned())],
                ..Self::default()
            };
        };
        let broken = facts.failed_assertions().filter(|it| it.assertion_type == RULE).map(|it| {
            let (rule, cause) = Rule::of_assertion(&it.id).unzip();
            Breach {
                rule,
                cause: cause.unwrap_or_default().to_owned(),
                what: plain(&it.actual).into_owned(),
                is_certain: it.evaluated,
            }
        });
        let mut breaches: Vec<_> = broken.collect();
        if finish.case_status != Status::Passed && breaches.is_empty() {
            let what = failure::headline(&facts).0;
            breaches.push(match fault.is_framing() {
                true => Breach {
                    rule: Some(Rule::SameVerdict),
                    cause: fault.to_string(),
                    what,
                    is_certain: true,
                },
                false => doubt(what),
            });
        }
        Self {
            breaches,
            has_last_call_succeeded: facts
                .calls
                .last()
                .is_some_and(|it| it.result_code() == Some(crate::evidence::code::OK)),
            has_timed_out: facts.errors.first().is_some_and(|it| it.code == ErrorCode::Timeout),
        }
    }
}

impl Base<'_> {
    pub fn suite(&self) -> Suite {
        if self.case.agent.is_some() { Suite::Scenario } else { Suite::Capability }
    }

    /// A case of these keys, which shares the group of the one that it is made from.
    pub fn case_of(&self, keys: Keys, id: &str) -> Outcome<Case> {
        let fixtures_dir = self.member.launcher.package.fixtures_dir();
        let scope = Scope {
            catalog: &self.member.catalog,
            suite: self.suite(),
            fixtures_dir: &fixtures_dir,
        };
        let case = written::read_at(keys, id, &self.case.place, scope)?.pop();
        let mut case = case.ok_or_else(|| anyhow::anyhow!("`{id}` is no case"))?;
        case.group.clone_from(&self.case.group);
        Ok(case)
    }

    /// Ample for the case, and short enough that a hang in many of its variants is not waited for in full.
    pub fn short_timeout(&self, full: Option<Duration>) -> Duration {
        let full =
            full.or(self.case.timeout).unwrap_or(self.member.launcher.package.settings.timeout);
        (LEAST_TIMEOUT + Duration::from_millis(self.duration_ms) * 4).min(full)
    }
}

impl Runner<'_> {
    /// Also gives the keys of the cases, in their order.
    pub fn plan(
        &self,
        cases: Vec<(&Member, Case)>,
        options: Options,
    ) -> Outcome<(Plan, Vec<CaseKey>)> {
        let keys = cases.iter().map(|(member, case)| member.key_of(case)).collect();
        let with_own_cases = |member: &Member| {
            let own = cases.iter().filter(|(it, _)| Arc::ptr_eq(&it.launcher, &member.launcher));
            let cases = own
                .map(|(_, case)| {
                    let mut case = case.clone();
                    case.timeout = case.timeout.or(options.timeout);
                    Arc::new(case)
                })
                .collect();
            Member {
                launcher: Arc::clone(&member.launcher),
                catalog: Arc::clone(&member.catalog),
                cases,
            }
        };
        let Loaded { project, artifacts, spawner, members } = self.loaded;
        let loaded = Loaded {
            project: Arc::clone(project),
            artifacts: Arc::clone(artifacts),
            spawner: Arc::clone(spawner),
            members: members.iter().map(with_own_cases).collect(),
        };
        Ok((Plan::new(&loaded, &|_, _| true, Options { timeout: None, ..options })?, keys))
    }

    /// `read` gets each case's index and evidence.
    pub async fn run<T>(
        &self,
        cases: Vec<(&Member, Case)>,
        read: impl Fn(usize, Option<Evidence>) -> T,
    ) -> Outcome<Vec<T>> {
        let (plan, keys) = self.plan(cases, self.options.clone())?;
        let quiet = self.context.run_quietly(self.loaded, plan).await?;
        Ok(attempts_of(&quiet.stored, &keys)
            .enumerate()
            .map(|(index, it)| read(index, it.map(|(_, evidence)| evidence)))
            .collect())
    }

    async fn try_each(
        &self,
        trials: &mut [Trial<'_>],
        chosen: &[usize],
        is_hurried: bool,
    ) -> Outcome<()> {
        for (batch, number) in chosen.chunks(BATCH).zip(0..) {
            if number > 0 {
                ui::status(
                    "Sweeping",
                    &format!("{} of {} are done", number * BATCH, count(chosen.len(), "attempt")),
                );
            }
            let case_of = |&index: &usize| {
                let Trial { base, variant, .. } = &trials[index];
                let mut case =
                    base.case_of(variant.keys.clone(), &format!("{}.sweep-{index}", base.case.id))?;
                let short = (is_hurried && variant.fault != FaultKind::EndlessCalls)
                    .then(|| base.short_timeout(self.options.timeout));
                case.timeout = short.or(self.options.timeout).or(case.timeout);
                Ok((base.member, case))
            };
            let cases = batch.iter().map(case_of).collect::<Outcome<_>>()?;
            let shown = self
                .run(cases, |at, evidence| Shown::by(evidence, trials[batch[at]].variant.fault))
                .await?;
            batch.iter().zip(shown).for_each(|(&index, shown)| trials[index].shown = shown);
        }
        Ok(())
    }

    /// Of the attempts that run out of their short time, one of each kind gets the full time. Only if that is enough do the others.
    pub async fn try_all(&self, trials: &mut [Trial<'_>]) -> Outcome<()> {
        self.try_each(trials, &Vec::from_iter(0..trials.len()), true).await?;
        let kind = |it: &Trial<'_>| {
            let agent = it.base.case.agent.as_ref().map(|it| it.choice.name().to_owned());
            (
                it.base.member.launcher.package.name.clone(),
                agent,
                it.variant.fault,
                it.shown.breaches.first().map(|it| it.cause.clone()),
            )
        };
        let late = (0..trials.len()).filter(|&index| {
            trials[index].shown.has_timed_out
                && trials[index].variant.fault != FaultKind::EndlessCalls
        });
        let late: Vec<_> = late.map(|index| (index, kind(&trials[index]))).collect();
        let mut seen = HashSet::new();
        let (first, others): (Vec<_>, Vec<_>) =
            late.iter().partition(|(_, kind)| seen.insert(kind));
        if !first.is_empty() {
            ui::status(
                "Waiting",
                &format!("for {} with the full timeout", count(first.len(), "slow attempt")),
            );
        }
        self.try_each(trials, &Vec::from_iter(first.iter().map(|(index, _)| *index)), false)
            .await?;
        let only_slow: HashSet<_> = first
            .iter()
            .filter(|(index, _)| !trials[*index].shown.has_timed_out)
            .map(|(_, kind)| kind)
            .collect();
        let again: Vec<_> = others
            .iter()
            .filter(|(_, kind)| only_slow.contains(kind))
            .map(|(index, _)| *index)
            .collect();
        self.try_each(trials, &again, false).await
    }
}

/// Each case's folder and evidence, in the order of `keys`.
pub fn attempts_of<'a>(
    stored: &'a StoredRun,
    keys: &'a [CaseKey],
) -> impl Iterator<Item = Option<(&'a str, Evidence)>> {
    let by_key: HashMap<_, _> = stored.run.cases.iter().map(|case| (&case.key, case)).collect();
    keys.iter().map(move |key| stored.deciding_attempt(by_key.get(key)?))
}
