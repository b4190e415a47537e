//! Where a case's recordings are, and which may be replaced together.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Member, Planned};
use crate::base::files::about;
use crate::base::text::safe_file_name;
use crate::case::Case;
use crate::evidence::case_result::CaseKey;
use crate::model::source::recording::{BadRecording, Recording};
use crate::project::Package;
use crate::source::{Problem, Problems};

/// A trial that failed has no file, so the search for those of further trials looks past so many.
const LONGEST_GAP: usize = 100;

pub fn recording_path(package: &Package, case: &Case, trial: usize) -> PathBuf {
    let trial = if trial > 1 { format!("@{trial}") } else { String::new() };
    let name = format!("{}{trial}.json", safe_file_name(&case.id));
    package.test_dir().join("recordings").join(case.suite.as_str()).join(name)
}

impl Planned {
    pub fn recording_path(&self, trial: usize) -> PathBuf {
        recording_path(&self.launcher.package, &self.case, trial)
    }

    pub fn recorded_trials(&self) -> usize {
        (1..=self.trials).filter(|&trial| self.recording_path(trial).exists()).count()
    }

    /// To record fewer trials than the case has would remove the recordings of the others.
    pub fn require_all_trials(&self) -> Result<(), Problem> {
        let of_case = self.case.trials.unwrap_or(1);
        if (self.trials + 1..=of_case).any(|it| self.recording_path(it).exists()) {
            let message = format!(
                "`{}` has recordings of {of_case} trials, which are replaced together",
                self.case.id
            );
            return Err(
                Problem::new(message).help("leave out --trials, or change the case's `trials`")
            );
        }
        Ok(())
    }

    /// Replaces the recordings of all trials, so that none is left from another run.
    pub fn save_recordings(&self, mut recordings: BTreeMap<usize, Recording>) -> io::Result<()> {
        let mut last = self.trials;
        while let Some(further) =
            (last + 1..last + LONGEST_GAP).find(|it| self.recording_path(*it).exists())
        {
            last = further;
        }
        for trial in 1..=last {
            let path = self.recording_path(trial);
            // A case that asks no real model, and has sent nothing, needs none.
            let holds_something = |it: &Recording| {
                self.is_live() || it.http.as_ref().is_some_and(|it| !it.is_empty())
            };
            match recordings.remove(&trial).filter(holds_something) {
                Some(recording) => recording.write(&path),
                None if path.exists() => std::fs::remove_file(&path),
                None => Ok(()),
            }
            .map_err(about(&path))?;
        }
        Ok(())
    }

    /// `None` if there is no such file.
    pub fn read_recording(&self, trial: usize) -> Option<Result<Recording, BadRecording>> {
        let path = self.recording_path(trial);
        path.exists().then(|| Recording::read(&path, &self.launcher.project.relative(&path)))
    }
}

fn has_a_recording(member: &Member, case: &Case) -> bool {
    (1..=case.trials.unwrap_or(1))
        .any(|trial| recording_path(&member.launcher.package, case, trial).exists())
}

/// All the rows of the dataset that `case` is one of.
fn rows_beside<'a>(member: &'a Member, case: &'a Case) -> impl Iterator<Item = &'a Arc<Case>> {
    let dataset_of = |it: &Case| it.row.as_ref().map(|row| Arc::as_ptr(&row.dataset));
    member.cases.iter().filter(move |it| dataset_of(it) == dataset_of(case))
}

/// Tells which cases can be replayed. A rated dataset is replayed whole, or its missing rows would not count against it.
#[derive(Default)]
pub struct Recorded(HashMap<CaseKey, bool>);

impl Recorded {
    pub fn has(&mut self, member: &Member, case: &Case) -> bool {
        let Some(dataset) = case.rated_dataset() else { return has_a_recording(member, case) };
        let key = CaseKey { case_id: dataset.id.clone(), ..member.key_of(case) };
        *self
            .0
            .entry(key)
            .or_insert_with(|| rows_beside(member, case).any(|it| has_a_recording(member, it)))
    }
}

/// To record some rows until they pass, and keep the others, would raise a dataset's rate.
pub fn refuse_lucky_rows(member: &Member, selected: &[&Arc<Case>], problems: &mut Problems) {
    let (ids, mut seen): (HashSet<_>, _) =
        (selected.iter().map(|it| &it.id).collect(), HashSet::new());
    for case in selected.iter().filter(|it| it.needs_real_model()) {
        let Some(dataset) = case.rated_dataset().filter(|it| seen.insert(&it.id)) else { continue };
        if let Some(other) = rows_beside(member, case)
            .find(|it| !ids.contains(&it.id) && has_a_recording(member, it))
        {
            let message = format!(
                "only some rows of `{}` are selected, and `{}` has a recording from another run",
                dataset.id, other.id
            );
            let help = "the rows of a dataset with `min_pass_rate` are recorded together; select them all, with --record-stale to ask only about those that have changed";
            problems.push(Problem::new(message).help(help));
        }
    }
}
