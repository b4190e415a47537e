//! Starts a package's programs, with the artifacts, variables and secrets that its settings name.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::reuse::Reuse;
use crate::base::redact::is_credential;
use crate::project::build::Artifacts;
use crate::project::settings::{Executable, Program};
use crate::project::{Package, Project};
use crate::source::variables::{VariableError, Variables};
use crate::sys::process::{Launch, Spawner};
use std::collections::BTreeMap;

pub struct PackageLauncher {
    pub project: Arc<Project>,
    pub package: Package,
    pub spawner: Arc<Spawner>,
    artifacts: Arc<Artifacts>,
    harness_stamp: OnceLock<Option<String>>,
    pub(super) reuse: Reuse,
    pub(super) idle_agents: super::agent::IdleAgents,
    pub(super) services: super::services::ReusedServices,
    /// Found at each server's first start.
    pub(super) revisions: Mutex<BTreeMap<String, super::mcp::Revision>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start {label}: {cause}")]
pub struct LaunchError {
    label: String,
    cause: LaunchCause,
}

#[derive(Debug, thiserror::Error)]
enum LaunchCause {
    #[error(transparent)]
    Variable(VariableError),
    #[error("it was not built")]
    NotBuilt,
}

impl PackageLauncher {
    pub fn new(
        project: &Arc<Project>,
        package: &Package,
        artifacts: &Arc<Artifacts>,
        spawner: &Arc<Spawner>,
    ) -> Arc<Self> {
        Arc::new(Self {
            project: Arc::clone(project),
            package: package.clone(),
            spawner: Arc::clone(spawner),
            artifacts: Arc::clone(artifacts),
            harness_stamp: OnceLock::new(),
            reuse: Reuse::default(),
            idle_agents: Default::default(),
            services: Default::default(),
            revisions: Mutex::default(),
        })
    }

    /// Changes when the harness is built again. `None` if it cannot be told.
    pub fn harness_stamp(&self) -> Option<String> {
        let stamp = || {
            let harness = self.package.settings.harness.as_ref()?;
            let launch =
                self.launch(String::new(), harness, self.variables(), &self.package.root).ok()?;
            let built = match &harness.executable {
                Executable::TestTarget => self.artifacts.get(&self.package.name, None),
                Executable::Bin(name) => self.artifacts.get(&self.package.name, Some(name)),
                Executable::Command(_) => None,
            };
            let file = built.map_or(&launch.program, |it| &it.path).metadata().ok()?;
            Some(format!("{:x}-{:x}-{:x}", file.len(), file.mtime(), file.mtime_nsec()))
        };
        self.harness_stamp.get_or_init(stamp).clone()
    }

    /// The variables that hold outside any attempt.
    pub fn variables(&self) -> Variables {
        let mut variables = Variables::default().falling_back_to(&self.project.env.for_cases);
        variables.set("package", self.package.root.display().to_string());
        variables
    }

    /// A setting, unlike a case, may name what is in `.env`, and the model keys.
    pub fn for_settings(&self, variables: Variables) -> Variables {
        variables.falling_back_to(&self.project.env.for_settings)
    }

    /// Makes sure that a variable which `secrets` names is redacted, wherever its value came from.
    pub fn note_variable(&self, name: &str, value: &str) {
        if self.package.settings.secrets.iter().any(|secret| secret == name) {
            self.spawner.redactor.add_declared(value);
        }
    }

    /// Expands the `env` or `headers` of a setting. Those named like credentials become secrets.
    pub(super) fn expand_pairs(
        &self,
        pairs: &[(String, String)],
        variables: &Variables,
    ) -> Result<Vec<(String, String)>, VariableError> {
        let expand = |(name, template): &(String, String)| {
            let value = variables.text(template)?;
            self.note_variable(name, &value);
            if is_credential(name, &value) {
                self.spawner.redactor.add(value.strip_prefix("Bearer ").unwrap_or(&value));
            }
            Ok((name.clone(), value))
        };
        pairs.iter().map(expand).collect()
    }

    /// The program gets the variables that were set on `variables`, and then its own.
    pub(super) fn launch(
        &self,
        label: String,
        program: &Program,
        variables: Variables,
        directory: &Path,
    ) -> Result<Launch, LaunchError> {
        let variables = self.for_settings(variables);
        let failed = |cause| LaunchError { label: label.clone(), cause };
        let in_setting = |error| failed(LaunchCause::Variable(error));
        let built = |bin| {
            self.artifacts
                .get(&self.package.name, bin)
                .map(|it| (it.path.clone(), it.env.clone(), it.runner.clone()))
        };
        let (path, mut env, runner) = match &program.executable {
            Executable::TestTarget => built(None),
            Executable::Bin(name) => built(Some(name)),
            Executable::Command(template) => {
                let name = variables.text(template).map_err(in_setting)?;
                // The program starts elsewhere, but a relative path in Cargo.toml means the package.
                let in_package = Some(self.package.root.join(&name))
                    .filter(|path| name.contains('/') && path.exists());
                Some((in_package.unwrap_or(PathBuf::from(name)), Vec::new(), Vec::new()))
            }
        }
        .ok_or_else(|| failed(LaunchCause::NotBuilt))?;
        let own_env = self.expand_pairs(&program.env, &variables).map_err(in_setting)?;
        env.extend(
            variables
                .own_env()
                .clone()
                .into_iter()
                .chain(own_env)
                .map(|(name, value)| (name, value.into())),
        );
        let args = variables.texts(&program.args).map_err(in_setting)?;
        let (program, args) = match runner.split_first() {
            Some((runner, own_args)) => {
                (runner.into(), [own_args, &[path.display().to_string()], &args].concat())
            }
            None => (path, args),
        };
        Ok(Launch {
            label,
            program,
            args,
            env,
            directory: directory.to_owned(),
            withheld: Vec::new(),
            confinement: None,
            watcher: None,
        })
    }
}
