//! Runs variants as ordinary cases, a batch at a time.

use crate::base::sync::lock;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Base, Tried};
use crate::base::text::count;
use crate::case::Case;
use crate::commands::{Context, Outcome};
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseKey;
use crate::evidence::run_folder::StoredRun;
use crate::project::sandbox::SandboxSetting;
use crate::run::{Live, Loaded, Member, Options, Plan};
use crate::subject::sandbox::SandboxPlan;
use crate::ui;

/// So many are held in memory, and on disk, at once.
const BATCH: usize = 250;
const LEAST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Runner<'a> {
    pub context: &'a Context,
    pub loaded: &'a Loaded,
    pub options: Options,
    /// The ids of the findings that have been printed, while they are printed as they come.
    pub(super) announced: Mutex<Option<HashSet<String>>>,
}

impl<'a> Runner<'a> {
    pub fn new(context: &'a Context, loaded: &'a Loaded, options: Options) -> Self {
        let options = Options {
            retries: Some(0),
            trials: Some(1),
            fail_fast: Some(false),
            live: Live::Replay,
            starts_beside_waiting: options.jobs.is_none()
                && loaded.members.iter().all(|it| it.launcher.package.settings.jobs.is_none()),
            ..options
        };
        Self { context, loaded, options, announced: Mutex::default() }
    }

    /// From now on, a finding that is not one of `known` is printed as soon as it shows.
    pub fn announce_findings(&self, known: &HashSet<String>) {
        *lock(&self.announced) = Some(known.clone());
    }

    /// For an experiment that makes up arguments, or that repeats a case many times.
    pub fn require_the_sandbox(&self) -> Outcome<()> {
        for member in &self.loaded.members {
            let none = SandboxSetting::default();
            let mut settings = member.cases.iter().map(|it| &it.sandbox).chain([&none]);
            if let Some(problem) =
                settings.find_map(|it| SandboxPlan::obstacle(&member.launcher, it))
            {
                return Err(problem.into());
            }
        }
        Ok(())
    }

    /// Also gives the keys of the cases, in their order. Cases of one key get a number.
    pub fn plan(&self, cases: Vec<(&Member, Case)>) -> Outcome<(Plan, Vec<CaseKey>)> {
        let Loaded { project, artifacts, spawner, members } = self.loaded;
        let without_cases = |it: &Member| Member {
            launcher: Arc::clone(&it.launcher),
            catalog: Arc::clone(&it.catalog),
            cases: Vec::new(),
        };
        let mut members: Vec<_> = members.iter().map(without_cases).collect();
        let (mut keys, mut counts) = (Vec::new(), HashMap::new());
        for (member, mut case) in cases {
            let number =
                *counts.entry(member.key_of(&case)).and_modify(|count| *count += 1).or_insert(1);
            if number > 1 {
                case.id = format!("{}-{number}", case.id);
            }
            keys.push(member.key_of(&case));
            if let Some(own) =
                members.iter_mut().find(|it| Arc::ptr_eq(&it.launcher, &member.launcher))
            {
                own.cases.push(Arc::new(case));
            }
        }
        let loaded = Loaded {
            project: Arc::clone(project),
            artifacts: Arc::clone(artifacts),
            spawner: Arc::clone(spawner),
            members,
        };
        let options = Options { timeout: None, partition: None, ..self.options.clone() };
        Ok((Plan::new(&loaded, &|_, _| true, options)?, keys))
    }

    /// In a hurry it is ample for the base, and short enough that a hang in many variants is not waited for in full.
    pub fn timeout(&self, base: &Base<'_>, is_hurried: bool) -> Option<Duration> {
        let given = self.options.timeout.or(base.case.timeout);
        match base.duration.filter(|_| is_hurried) {
            Some(duration) => Some(
                (LEAST_TIMEOUT + duration * 4)
                    .min(given.unwrap_or(base.member.launcher.package.settings.timeout)),
            ),
            None => given,
        }
    }

    /// Those that may wait for long start first. Then each fault is tried once at each kind of point, before it is tried again.
    pub async fn try_all(&self, tried: &mut [Tried<'_>]) -> Outcome<()> {
        let (mut tried, mut counts) = (Vec::from_iter(tried), HashMap::new());
        tried.sort_by_cached_key(|it| {
            let point = it.variant.at.replace(|it: char| it.is_ascii_digit(), "");
            let count = counts.entry((it.base.agent_name(), it.variant.fault, point)).or_insert(0);
            *count += 1;
            (!it.variant.is_slow, *count)
        });
        // Two plans at once know nothing of each other's locks and groups.
        let is_exclusive = |it: &&mut Tried<'_>| {
            it.base.case.serial.is_some()
                || it
                    .base
                    .case
                    .group
                    .as_ref()
                    .is_some_and(|it| !it.before_all.is_empty() || !it.after_all.is_empty())
        };
        let apart = if self.options.starts_beside_waiting && !tried.iter().any(is_exclusive) {
            tried.partition_point(|it| it.variant.is_slow)
        } else {
            0
        };
        let others = tried.split_off(apart);
        let (slow, others) = tokio::join!(self.try_each(tried, false), self.try_in_a_hurry(others));
        slow.and(others)
    }

    /// Of the attempts that run out of their short time, one of each kind gets the full time. Only if that is enough do the others.
    async fn try_in_a_hurry(&self, mut tried: Vec<&mut Tried<'_>>) -> Outcome<()> {
        self.try_each(tried.iter_mut().map(|it| &mut **it).collect(), true).await?;
        let kind = |Tried { base, variant, shown }: &Tried<'_>| {
            (base.agent_name(), variant.fault, shown.symptoms.first().map(|it| it.cause.clone()))
        };
        let mut kinds = HashSet::new();
        let late =
            tried.into_iter().filter(|it| it.shown.needs_more_time()).map(|it| (kind(it), it));
        let (mut first, others): (Vec<_>, Vec<_>) =
            late.partition(|(kind, _)| kinds.insert(kind.clone()));
        if !first.is_empty() {
            ui::status(
                "Waiting",
                &format!("for {} with the full timeout", count(first.len(), "slow attempt")),
            );
        }
        self.try_each(first.iter_mut().map(|(_, it)| &mut **it).collect(), false).await?;
        let only_slow: HashSet<_> =
            first.iter().filter(|(_, it)| !it.shown.has_timed_out).map(|(kind, _)| kind).collect();
        let (again, hanging): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|(kind, _)| only_slow.contains(kind));
        for (_, it) in hanging {
            it.shown.was_hurried = false;
        }
        self.try_each(again.into_iter().map(|(_, it)| it).collect(), false).await
    }

    pub async fn try_each(&self, mut tried: Vec<&mut Tried<'_>>, is_hurried: bool) -> Outcome<()> {
        let total = tried.len();
        for (number, batch) in tried.chunks_mut(BATCH).enumerate() {
            if number > 0 {
                ui::status(
                    "Running",
                    &format!("{} of {} are done", number * BATCH, count(total, "attempt")),
                );
            }
            self.try_batch(batch, is_hurried).await?;
        }
        Ok(())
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
