//! Where a case's recordings are, and which may be replaced together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Member, Planned};
use crate::base::files::{about, folded_name};
use crate::base::text::{safe_file_name, stable_hash};
use crate::case::Case;
use crate::evidence::Suite;
use crate::evidence::case_result::CaseKey;
use crate::model::source::recording::{BadRecording, Recording};
use crate::project::Package;
use crate::source::{Problem, Problems};

/// A trial that failed has no file, so the search for those of further trials looks past so many.
const LONGEST_GAP: usize = 100;
const OF_MODEL: &str = "@on-";
const LONGEST_MODEL: usize = 70;

fn folder_of(package: &Package, suite: Suite) -> PathBuf {
    package.test_dir().join("recordings").join(suite.as_str())
}

/// Such as `greet+prompt=v1@on-small@2.json`. `model` is given where each model has its own.
pub fn recording_path(
    package: &Package,
    case: &Case,
    model: Option<&str>,
    trial: usize,
) -> PathBuf {
    let model = model.map(|it| format!("{OF_MODEL}{}", model_in_a_name(it))).unwrap_or_default();
    let trial = if trial > 1 { format!("@{trial}") } else { String::new() };
    folder_of(package, case.suite)
        .join(format!("{}{model}{trial}.json", case.matrix.name.file_stem(&case.id)))
}

fn model_in_a_name(model: &str) -> String {
    let name = safe_file_name(model);
    if name.len() > LONGEST_MODEL { format!("{:016x}", stable_hash(model)) } else { name }
}

impl Planned {
    pub fn recording_path(&self, trial: usize) -> PathBuf {
        recording_path(&self.launcher.package, &self.case, self.recorded_as.as_deref(), trial)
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

/// All the rows of the dataset that `case` is one of.
fn rows_beside<'a>(member: &'a Member, case: &'a Case) -> impl Iterator<Item = &'a Arc<Case>> {
    let dataset_of = |it: &Case| it.row.as_ref().map(|row| Arc::as_ptr(&row.dataset));
    member
        .cases
        .iter()
        .filter(move |it| dataset_of(it) == dataset_of(case) && it.matrix.name == case.matrix.name)
}

/// The models that something has recordings of. `None` is the recording that is of no model in particular.
pub type Models = BTreeSet<Option<String>>;

/// Tells what can be replayed.
#[derive(Default)]
pub struct Recorded {
    /// By the folder, and the start of the files' names.
    listed: HashMap<PathBuf, HashMap<String, Models>>,
    of_datasets: HashMap<CaseKey, Models>,
}

impl Recorded {
    /// A rated dataset is replayed whole, or its missing rows would not count against it.
    pub fn models(&mut self, member: &Member, case: &Case) -> Models {
        let Some(dataset) = case.rated_dataset() else { return self.of_one(member, case) };
        let key = CaseKey { case_id: dataset.id.clone(), ..member.key_of(case) };
        if !self.of_datasets.contains_key(&key) {
            let models = rows_beside(member, case).flat_map(|it| self.of_one(member, it)).collect();
            self.of_datasets.insert(key.clone(), models);
        }
        self.of_datasets[&key].clone()
    }

    pub fn of_one(&mut self, member: &Member, case: &Case) -> Models {
        let folder = folder_of(&member.launcher.package, case.suite);
        let listed = self.listed.entry(folder).or_insert_with_key(|folder| list(folder));
        listed.get(&folded_name(&case.matrix.name.file_stem(&case.id))).cloned().unwrap_or_default()
    }
}

fn list(folder: &Path) -> HashMap<String, Models> {
    let (mut listed, mut models) = (HashMap::<_, Models>::new(), HashMap::new());
    for path in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(name) = name.strip_suffix(".json") else { continue };
        let in_name = name.split_once(OF_MODEL).and_then(|(_, rest)| rest.split('@').next());
        // A file's name cannot hold every model's. A damaged file is named when it is replayed.
        let model_of = |it: &String| {
            Recording::read(&path, "")
                .ok()
                .map(|it| it.model)
                .filter(|model| model_in_a_name(model) == *it)
                .unwrap_or(it.clone())
        };
        let model =
            in_name.map(|it| models.entry(it.to_owned()).or_insert_with_key(model_of).clone());
        listed
            .entry(folded_name(name.split('@').next().unwrap_or(name)))
            .or_default()
            .insert(model);
    }
    listed
}

/// To record some rows until they pass, and keep the others, would raise a dataset's rate.
pub fn refuse_lucky_rows(
    member: &Member,
    selected: &[&Arc<Case>],
    recorded: &mut Recorded,
    problems: &mut Problems,
) {
    let (ids, mut seen): (HashSet<_>, _) =
        (selected.iter().map(|it| (&it.id, &it.matrix.name)).collect(), HashSet::new());
    for case in selected.iter().filter(|it| it.needs_real_model()) {
        let Some(dataset) =
            case.rated_dataset().filter(|it| seen.insert((&it.id, &case.matrix.name)))
        else {
            continue;
        };
        if let Some(other) = rows_beside(member, case).find(|it| {
            !ids.contains(&(&it.id, &it.matrix.name)) && !recorded.of_one(member, it).is_empty()
        }) {
            let message = format!(
                "only some rows of `{}` are selected, and `{}` has a recording from another run",
                dataset.id, other.id
            );
            let help = "the rows of a dataset with `min_pass_rate` or `min_score` are recorded together; select them all, with --record-stale to ask only about those that have changed";
            problems.push(Problem::new(message).help(help));
        }
    }
}
