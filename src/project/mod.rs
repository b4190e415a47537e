//! What is tested, and where its settings, suites and programs are. Only `cargo/` knows that it is a cargo workspace.

pub mod build;
pub mod cargo;
pub mod dotenv;
pub mod environment;
pub mod lints;
mod package;
pub mod profiles;
pub mod sandbox;
pub mod settings;
pub mod sweep;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::build::Builder;
use self::environment::Environment;
pub use self::package::Package;
use self::settings::Settings;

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
    /// `--sandbox` or `--no-sandbox`.
    pub sandbox_flag: Option<bool>,
}

impl Project {
    pub fn has_several_packages(&self) -> bool {
        self.package_roots.len() > 1
    }

    /// Switches `reuse` off.
    pub fn start_servers_per_attempt(&mut self) {
        for server in self.packages.iter_mut().flat_map(|package| package.settings.mcp.values_mut())
        {
            server.reuse = false;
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
