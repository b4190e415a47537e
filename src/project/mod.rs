//! What is tested, and where its settings, suites and programs are. Only `cargo/` knows that it is a cargo workspace.

pub mod agents;
pub mod build;
pub mod cargo;
pub mod commit;
pub mod dotenv;
pub mod environment;
pub mod lints;
pub mod matrix;
mod misplaced;
mod package;
pub mod profiles;
pub mod sandbox;
pub mod settings;
pub mod standalone;
pub mod sweep;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::agents::AgentProtocol;
use self::build::Builder;
use self::cargo::CargoFlags;
use self::environment::Environment;
pub use self::package::Package;
use self::settings::Settings;
use crate::base::program;
use crate::base::redact::Redactor;
use crate::source::{Problem, Problems};

pub struct Project {
    pub root: PathBuf,
    pub env: Environment,
    /// The settings of the root, which say where a run's own files go.
    pub settings: Settings,
    /// Those that are selected and enabled.
    pub packages: Vec<Package>,
    /// The folders of all packages, selected or not.
    pub package_roots: Vec<PathBuf>,
    pub build_dir: PathBuf,
    pub builder: Arc<dyn Builder>,
    /// The one in use.
    pub profile: Option<String>,
    /// The names of all.
    pub profiles: Vec<String>,
    /// `--sandbox` or `--no-sandbox`.
    pub sandbox_flag: Option<bool>,
}

pub fn load(flags: &CargoFlags, profile: Option<&str>) -> Result<Project, Problems> {
    match standalone::nearest_file(flags) {
        Some(file) if file.ends_with(standalone::FILE) => standalone::load(&file, flags, profile),
        Some(_) => cargo::load(flags, profile),
        None => Err(Problem::new(format!(
            "there is no {} and no Cargo.toml here, or in a folder above",
            standalone::FILE
        ))
        .help(format!(
            "`{} init` sets a project up; --manifest-path names one elsewhere",
            program::name()
        ))
        .into()),
    }
}

impl Project {
    pub fn has_several_packages(&self) -> bool {
        self.package_roots.len() > 1
    }

    /// All that are known before any subject starts.
    pub fn register_secrets(&self, redactor: &Redactor) -> Result<(), Problem> {
        let named = self.packages.iter().flat_map(|package| &package.settings.secrets);
        for secret in self.env.values_of(&Vec::from_iter(named.map(String::as_str))) {
            redactor.add_declared(secret);
        }
        for secret in &self.env.secrets() {
            redactor.add(secret);
        }
        for package in &self.packages {
            for secret in &self.env.secrets_in(&package.settings)? {
                redactor.add(secret);
            }
        }
        Ok(())
    }

    /// Switches `reuse` off.
    pub fn start_servers_per_attempt(&mut self) {
        for server in self.packages.iter_mut().flat_map(|package| package.settings.mcp.values_mut())
        {
            server.reuse = false;
        }
        for agent in self.packages.iter_mut().flat_map(|it| it.settings.agents.values_mut()) {
            if let AgentProtocol::Web(web) = &mut agent.protocol {
                web.reuse = false;
            }
        }
    }

    pub fn report_dir(&self) -> PathBuf {
        self.root.join(&self.settings.report_dir)
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.report_dir().join("runs")
    }

    pub fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }
}
