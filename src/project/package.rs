//! A part of a project that has its own settings, suites and subjects.

use std::path::PathBuf;

use super::settings::Settings;

#[derive(Clone)]
pub struct Package {
    pub name: String,
    pub root: PathBuf,
    pub settings_file: PathBuf,
    pub settings: Settings,
    /// Its own settings name an MCP server, and not only those that it inherits.
    pub has_own_servers: bool,
}

impl Package {
    pub fn test_dir(&self) -> PathBuf {
        self.root.join(&self.settings.test_dir)
    }

    pub fn fixtures_dir(&self) -> PathBuf {
        self.test_dir().join("fixtures")
    }

    pub fn report_dir(&self) -> PathBuf {
        self.root.join(&self.settings.report_dir)
    }
}
