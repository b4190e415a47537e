//! Writes the report files of attempts and runs.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use super::html::Page;
use super::{attempt, junit};
use crate::base::files;
use crate::base::sync::lock;
use crate::evidence::attempt::Evidence;
use crate::evidence::observer::ReportWriter;
use crate::evidence::run::Run;
use crate::evidence::run_folder::{JUNIT_FILE, PAGE_FILE, StoredRun};

#[derive(Default)]
pub struct Reports {
    /// Holds the cases that were offered while the run lasted.
    page: Mutex<Option<Page>>,
}

impl ReportWriter for Reports {
    fn write_attempt(&self, evidence: &Evidence, folder: &Path) -> io::Result<()> {
        attempt::write_files(evidence, folder)
    }

    fn case_decided(&self, run: &Run, index: usize, folder: &str, evidence: Evidence) {
        let mut page = lock(&self.page);
        page.get_or_insert_with(|| Page::new(run)).prepare(
            index,
            &run.cases[index],
            [(folder, evidence)],
        );
    }

    fn write_run(&self, stored: &StoredRun) -> io::Result<()> {
        let page = lock(&self.page).take().unwrap_or_else(|| Page::new(&stored.run));
        files::replace(&stored.folder.join(JUNIT_FILE), |file| junit::write(stored, file))?;
        files::replace(&stored.folder.join(PAGE_FILE), |file| page.write(stored, file))
    }
}

/// For a run whose logs are read once and thrown away.
pub struct NoReports;

impl ReportWriter for NoReports {
    fn write_attempt(&self, _: &Evidence, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn case_decided(&self, _: &Run, _: usize, _: &str, _: Evidence) {}

    fn write_run(&self, _: &StoredRun) -> io::Result<()> {
        Ok(())
    }
}
