//! Runs variants as ordinary cases, a batch at a time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Base, Shown, Tried};
use crate::base::text::count;
use crate::case::Case;
use crate::commands::{Context, Outcome};
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseKey;
use crate::evidence::log;
use crate::evidence::run_folder::StoredRun;
use crate::project::sandbox::SandboxSetting;
use crate::run::{Live, Loaded, Member, Options, Plan};
use crate::subject::sandbox::SandboxPlan;
use crate::ui;
use flate2::Compression;
use flate2::read::DeflateEncoder;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// So many are held in memory, and on disk, at once.
const BATCH: usize = 250;
const LEAST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Runner<'a> {
    pub context: &'a Context,
    pub loaded: &'a Loaded,
    pub options: Options,
}

impl<'a> Runner<'a> {
    pub fn new(context: &'a Context, loaded: &'a Loaded, options: Options) -> Self {
        let options = Options {
            retries: Some(0),
            trials: Some(1),
            fail_fast: Some(false),
            live: Live::Replay,
            ..options
        };
        Self { context, loaded, options }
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

    /// Of the attempts that run out of their short time, one of each kind gets the full time. Only if that is enough do the others.
    pub async fn try_all(&self, tried: &mut [Tried<'_>]) -> Outcome<()> {
        self.try_each(tried.iter_mut().collect(), true).await?;
        let kind = |Tried { base, variant, shown }: &Tried<'_>| {
            let agent = base.case.agent.as_ref().map(|it| it.choice.name().to_owned());
            (
                base.member.launcher.package.name.clone(),
                agent,
                variant.fault,
                shown.symptoms.first().map(|it| it.cause.clone()),
            )
        };
        let was_hurried = |it: &&mut Tried<'_>| {
            it.shown.has_timed_out && it.base.duration.is_some() && !it.variant.is_slow
        };
        let mut kinds = HashSet::new();
        let late = tried.iter_mut().filter(was_hurried).map(|it| (kind(it), it));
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
        let again = others.into_iter().filter(|(kind, _)| only_slow.contains(kind));
        self.try_each(again.map(|(_, it)| it).collect(), false).await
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
            let mut cases = Vec::new();
            for it in batch.iter() {
                let mut case = it.case(it.base.case.id.clone());
                case.timeout = self.timeout(&it.base, is_hurried && !it.variant.is_slow);
                cases.push((it.base.member, case));
            }
            let (plan, keys) = self.plan(cases)?;
            let quiet = self.context.run_quietly(self.loaded, plan).await?;
            for (it, attempt) in batch.iter_mut().zip(attempts_of(&quiet.stored, &keys)) {
                it.shown = Shown::by(&it.variant, attempt.as_ref().map(|(_, evidence)| evidence));
                if let Some((folder, _)) = attempt.filter(|_| !it.shown.symptoms.is_empty()) {
                    it.shown.log =
                        deflated(&self.loaded.project.root.join(folder).join(log::FILE_NAME)).ok();
                }
            }
        }
        Ok(())
    }
}

fn deflated(path: &Path) -> io::Result<Arc<[u8]>> {
    let mut bytes = Vec::new();
    DeflateEncoder::new(File::open(path)?, Compression::fast()).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// Each case's folder and evidence, in the order of `keys`.
pub fn attempts_of<'a>(
    stored: &'a StoredRun,
    keys: &'a [CaseKey],
) -> impl Iterator<Item = Option<(&'a str, Evidence)>> {
    let by_key: HashMap<_, _> = stored.run.cases.iter().map(|case| (&case.key, case)).collect();
    keys.iter().map(move |key| stored.deciding_attempt(by_key.get(key)?))
}
