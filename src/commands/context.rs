//! The steps that the commands which start subjects have in common.

use std::sync::Arc;

use anyhow::Context as _;

use crate::case::policy::Policy;
use crate::commands::{Failure, Outcome};
use crate::evidence::Mode;
use crate::evidence::observer::Observer;
use crate::evidence::observer::ReportWriter;
use crate::evidence::observer::Silent;
use crate::evidence::run_folder::StoredRun;
use crate::project::Project;
use crate::report::github;
use crate::report::writer::{NoReports, Reports};
use crate::run::{Finished, LoadFlags, Loaded, Plan, Planned};
use crate::source::Problems;
use crate::subject::sandbox::SandboxPlan;
use crate::sys::interrupts::Interrupts;
use crate::ui::{Display, Progress};
use crate::workdir::Workdir;
use crate::{run, ui};

pub struct Context {
    pub interrupts: Interrupts,
}

/// What [`Context::run_quietly`] found. The evidence lasts as long as this does.
pub struct QuietRun {
    pub stored: StoredRun,
    _folder: Workdir,
}

impl Context {
    pub fn listening() -> Outcome<Self> {
        Ok(Self { interrupts: Interrupts::listen().context("cannot listen for signals")? })
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Outcome<T> {
        tokio::select! {
            biased;
            () = self.interrupts.first() => Err(Failure::Interrupted),
            done = work => if self.interrupts.has_come() { Err(Failure::Interrupted) } else { Ok(done) },
        }
    }

    /// Builds and asks the subjects. What is wrong with them is in the problems.
    pub async fn survey(&self, project: Project, flags: &LoadFlags) -> Outcome<(Loaded, Problems)> {
        let (loaded, mut problems) =
            self.unless_interrupted(Loaded::subjects(project, flags, &ui::REDACTOR)).await??;
        for package in &loaded.project.packages {
            super::experiment::check_waivers(package, &mut problems);
        }
        Ok((loaded, problems))
    }

    /// Loads the subjects and all cases, lets `work` use them, and leaves no process behind.
    pub async fn with_cases<T>(
        &self,
        project: Project,
        flags: &LoadFlags,
        work: impl AsyncFnOnce(&Loaded) -> Outcome<T>,
    ) -> Outcome<T> {
        let (mut loaded, mut problems) = self.survey(project, flags).await?;
        loaded.read_cases(&mut problems);
        problems.note(loaded.require_suites());
        work_then_close(&loaded, problems, work).await
    }

    /// As [`Self::with_cases`], for commands that can make cases themselves.
    pub async fn with_any_cases<T>(
        &self,
        project: Project,
        flags: &LoadFlags,
        work: impl AsyncFnOnce(&Loaded) -> Outcome<T>,
    ) -> Outcome<T> {
        let (mut loaded, mut problems) = self.survey(project, flags).await?;
        loaded.read_cases(&mut problems);
        work_then_close(&loaded, problems, work).await
    }

    /// As [`Self::with_cases`], for commands that need no case.
    pub async fn with_subjects<T>(
        &self,
        project: Project,
        flags: &LoadFlags,
        work: impl AsyncFnOnce(&Loaded) -> Outcome<T>,
    ) -> Outcome<T> {
        let (loaded, problems) = self.survey(project, flags).await?;
        work_then_close(&loaded, problems, work).await
    }

    /// Runs a plan with the progress display, and ends with the summary.
    pub async fn run(
        &self,
        loaded: &Loaded,
        mut plan: Plan,
        display: Display,
    ) -> Outcome<Finished> {
        let is_unguarded = |it: &Planned| {
            it.mode == Mode::Live
                && it.is_live()
                && it.sandbox.is_none()
                && matches!(it.case.policy, Policy::AutoApprove)
        };
        if plan.cases.iter().any(is_unguarded) {
            ui::warn(
                "the sandbox is off, so a real model's calls are auto-approved and run with your rights",
            );
        }
        let mut unconfined =
            plan.cases.iter().filter(|it| it.skip.is_none() && it.sandbox.is_none());
        if let Some(obstacle) =
            unconfined.find_map(|it| SandboxPlan::obstacle(&it.launcher, &it.case.sandbox))
        {
            ui::warn(&format!("the cases run with your rights, since {}", obstacle.message));
        }
        let mut rerun = display.rerun();
        for flag in &mut rerun.flags {
            *flag = ui::REDACTOR.text(flag);
        }
        plan.origin.rerun = Some(rerun);
        let progress = Arc::new(Progress::new(display));
        let finished = run::execute(
            loaded,
            plan,
            Arc::clone(&progress) as _,
            Arc::new(Reports::default()),
            &self.interrupts,
        )
        .await
        .map_err(Failure::Evidence)?;
        let Finished { stored, lost_evidence } = &finished;
        progress.finish(&stored.run, &loaded.project.relative(&stored.folder));
        if let Some(error) = lost_evidence {
            ui::error(&super::failure::lost_evidence(error));
        }
        tell_github(stored, &loaded.project.root);
        Ok(finished)
    }

    /// For attempts that are no test of the subjects, and must not pass for one in the reports.
    pub async fn run_quietly(&self, loaded: &Loaded, mut plan: Plan) -> Outcome<QuietRun> {
        let folder = self.throw_away(loaded, &mut plan)?;
        let stored = self.run_unseen(loaded, plan, Arc::new(NoReports)).await?;
        Ok(QuietRun { stored, _folder: folder })
    }

    /// The plan's evidence then lasts as long as the folder.
    pub fn throw_away(&self, loaded: &Loaded, plan: &mut Plan) -> Outcome<Workdir> {
        let folder = Workdir::create(&loaded.project.root, false)
            .map_err(|it| Failure::Evidence(std::io::Error::other(it)))?;
        plan.options.throwaway = Some(folder.path.clone());
        Ok(folder)
    }

    /// Runs a plan with no reports.
    pub async fn run_observed(
        &self,
        loaded: &Loaded,
        plan: Plan,
        observer: Arc<dyn Observer>,
    ) -> Outcome<StoredRun> {
        uninterrupted(self.execute(loaded, plan, observer, Arc::new(NoReports)).await?)
    }

    /// Runs a plan with no progress display.
    pub async fn run_unseen(
        &self,
        loaded: &Loaded,
        plan: Plan,
        reports: Arc<dyn ReportWriter>,
    ) -> Outcome<StoredRun> {
        uninterrupted(self.execute(loaded, plan, Arc::new(Silent), reports).await?)
    }

    /// An interruption is no error here.
    pub async fn execute(
        &self,
        loaded: &Loaded,
        plan: Plan,
        observer: Arc<dyn Observer>,
        reports: Arc<dyn ReportWriter>,
    ) -> Outcome<StoredRun> {
        match run::execute(loaded, plan, observer, reports, &self.interrupts)
            .await
            .map_err(Failure::Evidence)?
        {
            Finished { lost_evidence: Some(error), stored } if !stored.run.interrupted => {
                Err(Failure::Evidence(error))
            }
            Finished { stored, .. } => Ok(stored),
        }
    }
}

fn uninterrupted(stored: StoredRun) -> Outcome<StoredRun> {
    if stored.run.interrupted { Err(Failure::Interrupted) } else { Ok(stored) }
}

async fn work_then_close<T>(
    loaded: &Loaded,
    problems: Problems,
    work: impl AsyncFnOnce(&Loaded) -> Outcome<T>,
) -> Outcome<T> {
    let outcome = match problems.or(()) {
        Ok(()) => work(loaded).await,
        Err(problems) => Err(problems.into()),
    };
    loaded.close().await;
    outcome
}

/// The annotations go to stderr, which GitHub reads too, so that stdout stays what was asked for.
pub fn tell_github(stored: &StoredRun, root: &std::path::Path) {
    use std::io::Write;
    if !github::is_active() {
        return;
    }
    let rendered = github::render(stored, root);
    let _ = std::io::stderr().write_all(rendered.annotations.as_bytes());
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let file = std::fs::OpenOptions::new().create(true).append(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(rendered.summary.as_bytes())) {
            ui::warn(&format!("cannot write the job summary: {error}"));
        }
    }
}
