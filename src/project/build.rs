//! The programs of a project that have to be built before they run.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::environment::Environment;
use super::package::Package;
use crate::source::Problem;

pub trait Builder: Send + Sync {
    /// Builds the harnesses and the bins that the settings of `packages` name.
    fn build(
        &self,
        packages: &[Package],
        env: &Environment,
        options: &BuildOptions,
    ) -> Result<Artifacts, BuildError>;
}

#[derive(Clone, Default)]
pub struct BuildOptions {
    pub color: bool,
    pub env: Vec<(String, OsString)>,
    /// In the place of the project's own.
    pub build_dir: Option<PathBuf>,
}

#[derive(Debug)]
pub enum BuildError {
    /// The builder has shown why.
    Failed,
    Setup(Problem),
}

#[derive(Clone, Debug)]
pub struct Artifact {
    pub path: PathBuf,
    pub env: Vec<(String, OsString)>,
    /// What the builder's configuration starts it through, with arguments.
    pub runner: Vec<String>,
}

/// What was built, by the package that asked for it and the bin's name; `None` is its harness target.
#[derive(Default)]
pub struct Artifacts(pub(super) HashMap<(String, Option<String>), Artifact>);

impl Artifacts {
    pub fn get(&self, package: &str, bin: Option<&str>) -> Option<&Artifact> {
        self.0.get(&(package.to_owned(), bin.map(str::to_owned)))
    }

    pub fn all(&self) -> impl Iterator<Item = &Artifact> {
        self.0.values()
    }
}
