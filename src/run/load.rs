//! From a workspace to its checked cases: build once, ask the subjects, read the suites.

use std::ffi::OsString;
use std::sync::Arc;

use futures_util::future::join_all;

use crate::base::program;
use crate::base::redact::Redactor;
use crate::case::catalog::Catalog;
use crate::case::{Case, discover};
use crate::evidence::case_result::CaseKey;
use crate::evidence::run::OfferedTool;
use crate::project::Project;
use crate::project::build::{Artifacts, BuildError, BuildOptions};
use crate::project::environment::GIT_REPOSITORY_VARIABLES;
use crate::source::{Problem, Problems};
use crate::subject::PackageLauncher;
use crate::subject::survey::survey;
use crate::sys::process::{Echo, Spawner};
use crate::sys::watchdog::Watchdog;

pub enum LoadError {
    BuildFailed,
    Setup(Problems),
}

impl<P: Into<Problems>> From<P> for LoadError {
    fn from(problems: P) -> Self {
        Self::Setup(problems.into())
    }
}

#[derive(Clone, Default)]
pub struct LoadFlags {
    pub build: BuildOptions,
    pub subject_env: Vec<(String, OsString)>,
    pub echo: Option<Echo>,
}

#[derive(Clone)]
pub struct Loaded {
    pub project: Arc<Project>,
    pub artifacts: Arc<Artifacts>,
    pub spawner: Arc<Spawner>,
    pub members: Vec<Member>,
}

/// A package that has suites or subjects.
#[derive(Clone)]
pub struct Member {
    pub launcher: Arc<PackageLauncher>,
    pub catalog: Arc<Catalog>,
    pub cases: Vec<Arc<Case>>,
}

impl Member {
    pub fn key_of(&self, case: &Case) -> CaseKey {
        CaseKey {
            package: self.launcher.package.name.clone(),
            suite: case.suite,
            case_id: case.id.clone(),
            on_model: None,
            matrix: case.matrix.name.clone(),
        }
    }
}

impl Loaded {
    /// Builds and asks the subjects. What is wrong with them is in the problems; no case is read yet.
    pub async fn subjects(
        mut project: Project,
        flags: &LoadFlags,
        redactor: &Arc<Redactor>,
    ) -> Result<(Self, Problems), LoadError> {
        project.register_secrets(redactor)?;
        let selected: Vec<_> =
            project.packages.iter().map(|it| project.relative(&discover::suites_dir(it))).collect();
        project.packages.retain(|package| {
            package.test_dir().exists()
                || package.settings.harness.is_some()
                || package.has_own_servers
        });
        if project.packages.is_empty() {
            return Err(no_suites(&selected).into());
        }
        let project = Arc::new(project);
        let building = tokio::task::spawn_blocking({
            let (project, flags) = (Arc::clone(&project), flags.clone());
            move || project.builder.build(&project.packages, &project.env, &flags.build)
        });
        let artifacts = match building.await.unwrap_or(Err(BuildError::Failed)) {
            Ok(artifacts) => Arc::new(artifacts),
            Err(BuildError::Failed) => return Err(LoadError::BuildFailed),
            Err(BuildError::Setup(problem)) => return Err(problem.into()),
        };
        let spawner = Arc::new(Spawner {
            withheld: GIT_REPOSITORY_VARIABLES
                .map(str::to_owned)
                .into_iter()
                .chain(project.env.withheld.clone())
                .collect(),
            env: [loopback_without_proxy(), flags.subject_env.clone()].concat(),
            redactor: Arc::clone(redactor),
            echo: flags.echo.clone(),
            watchdog: Watchdog::new(),
        });
        let (mut members, mut problems) = (Vec::new(), Problems::default());
        for package in &project.packages {
            let launcher = PackageLauncher::new(&project, package, &artifacts, &spawner);
            let catalog = Catalog {
                rules: crate::check::rules::offered(),
                ..survey(&launcher, &mut problems).await
            };
            members.push(Member { catalog: Arc::new(catalog), launcher, cases: Vec::new() });
        }
        Ok((Self { project, artifacts, spawner, members }, problems))
    }

    /// Reads the case files, anew if they were read before.
    pub fn read_cases(&mut self, problems: &mut Problems) {
        for Member { launcher, catalog, cases } in &mut self.members {
            *cases = discover::load(&launcher.package, catalog, &self.project.root, problems)
                .into_iter()
                .map(Arc::new)
                .collect();
        }
    }

    pub fn require_suites(&self) -> Result<(), Problem> {
        let folders: Vec<_> =
            self.members.iter().map(|it| discover::suites_dir(&it.launcher.package)).collect();
        if folders.iter().any(|folder| folder.is_dir()) {
            return Ok(());
        }
        Err(no_suites(
            &folders.iter().map(|folder| self.project.relative(folder)).collect::<Vec<_>>(),
        ))
    }

    /// The tools that coverage is measured against.
    pub fn offered_tools(&self) -> Vec<OfferedTool> {
        let measured =
            self.members.iter().filter(|member| member.launcher.package.settings.coverage_enabled);
        let tools =
            measured.flat_map(|member| member.catalog.tools.iter().map(move |tool| (member, tool)));
        let offered = tools.map(|(member, tool)| OfferedTool {
            package: member.launcher.package.name.clone(),
            name: tool.name.clone(),
            risk: tool.risk,
            parameters: tool.described.parameters.clone(),
            result_codes: tool.described.result_codes.clone(),
        });
        offered.collect()
    }

    /// Stops the reused servers, and whatever else is left of the run's processes.
    pub async fn close(&self) {
        join_all(self.members.iter().map(|member| member.launcher.stop_idle_servers())).await;
        join_all(self.members.iter().map(|member| member.launcher.stop_services())).await;
        self.spawner.watchdog.sweep();
    }
}

fn no_suites(looked_in: &[String]) -> Problem {
    match looked_in {
        [] => Problem::new("no suites: every selected package has `enabled = false`")
            .help("select another with -p or --workspace"),
        folders => Problem::new(format!(
            "no suites: there is no {}",
            crate::base::text::quoted_list(folders.iter().map(String::as_str))
        ))
        .help(format!(
            "`{} init` sets a package up; -p and --workspace select others",
            program::name()
        )),
    }
}

/// HTTP clients send even 127.0.0.1 through `HTTP_PROXY`, which would hide the gateway.
fn loopback_without_proxy() -> Vec<(String, OsString)> {
    let names = ["NO_PROXY", "no_proxy"];
    let inherited = |name| std::env::var(name).ok().filter(|list| !list.is_empty());
    let extended = |name| match inherited(name).or_else(|| names.into_iter().find_map(inherited)) {
        Some(list) if list == "*" => list,
        Some(list) => format!("{list},127.0.0.1,localhost"),
        None => "127.0.0.1,localhost".to_owned(),
    };
    names.map(|name| (name.to_owned(), extended(name).into())).into()
}
