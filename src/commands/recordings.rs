//! Which recordings no longer match their case, and which have no case at all.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::base::files::folded_name;
use crate::base::text::count;
use crate::case::snapshot_file::SnapshotFile;
use crate::case::{Case, discover};
use crate::commands::{Context, Outcome};
use crate::evidence::case_result::{CaseKey, CaseResult};
use crate::evidence::{AttemptError, Cause, Status, Suite};
use crate::model::source::recording::Recording;
use crate::project::environment;
use crate::run::{Loaded, Member, Options, Plan, Planned, recording_path};
use crate::ui;

/// The cases whose recordings are missing, no longer match, or are of another model. Only a replay can tell, so this
/// makes one. A case that fails on a recording which matches is not stale, or the model would be asked until it passed.
pub async fn stale(
    context: &Context,
    loaded: &Loaded,
    is_selected: impl Fn(&Member, &Case) -> bool,
    options: &Options,
) -> Outcome<BTreeSet<CaseKey>> {
    let trial = Options { fail_fast: Some(false), accepts_snapshots: false, ..options.clone() };
    let mut plan = Plan::new(loaded, &is_selected, trial)?;
    plan.cases.retain(Planned::is_replayed);
    let total = plan.cases.len();
    let is_missing = |it: &mut Planned| {
        let is_row = it.case.rated_dataset().is_some();
        it.mode.is_replay() && it.recorded_trials() < if is_row { 1 } else { it.needed() }
    };
    let mut stale: BTreeSet<_> = plan.cases.extract_if(.., is_missing).map(|it| it.key).collect();
    let quiet = context.run_quietly(loaded, plan).await?;
    let env = &loaded.project.env;
    let configured = env.get(environment::LIVE[1]).filter(|_| env.live_enabled().is_ok());
    let model = options.models.first().map(String::as_str).or(configured);
    let is_stale = |case: &&CaseResult| {
        let attempts = case.attempts.iter().filter_map(|it| quiet.stored.evidence(case, it));
        let mut errors = attempts.flat_map(|it| it.facts.errors);
        let has_other_model = case.key.suite == Suite::HumanLive
            && case.key.on_model.is_none()
            && model.zip(case.model.as_ref()).is_some_and(|(wanted, used)| wanted != used);
        // A row that lost has no later trials either, but it has one that failed.
        let lacks_trials = case.judged_with().is_some() && case.case_status == Status::Error;
        let needs_asking = |it: AttemptError| match it.cause {
            Some(Cause::AsRecorded) => true,
            Some(Cause::UnrecordedTrial) => lacks_trials,
            _ => it.is_stale(),
        };
        has_other_model || case.case_status != Status::Passed && errors.any(needs_asking)
    };
    stale.extend(quiet.stored.run.cases.iter().filter(is_stale).map(|case| case.key.clone()));
    ui::status("Stale", &format!("{} of {}", stale.len(), count(total, "recorded case")));
    Ok(stale)
}

/// The recordings for which the selected packages have no case. Files that are no recordings are not among them.
pub fn orphans(loaded: &Loaded) -> Vec<PathBuf> {
    let (mut in_use, mut files) = (HashSet::new(), BTreeSet::new());
    for Member { launcher, cases, .. } in &loaded.members {
        in_use.extend(
            cases.iter().map(|case| identity(&recording_path(&launcher.package, case, None, 1))),
        );
        let folder = launcher.package.test_dir().join("recordings");
        files.extend(discover::files_below(&folder, &mut Default::default()));
    }
    let is_orphan = |path: &PathBuf| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let of_first_trial =
            path.with_file_name(format!("{}.json", stem.split('@').next().unwrap_or_default()));
        path.extension().is_some_and(|it| it == "json")
            && !in_use.contains(&identity(&of_first_trial))
            && Recording::read(path, "").is_ok()
    };
    // One that is in use may be a link to a file of another name.
    let linked: HashSet<_> =
        files.iter().filter(|it| !is_orphan(it)).flat_map(|it| it.canonicalize()).collect();
    let is_linked = |path: &PathBuf| {
        !path.is_symlink() && path.canonicalize().is_ok_and(|it| linked.contains(&it))
    };
    files.iter().filter(|it| is_orphan(it) && !is_linked(it)).cloned().collect()
}

/// The same for every way to a file, through links to its folder and on a disk that ignores letter case.
fn identity(path: &Path) -> String {
    let real = path.parent().and_then(|it| it.canonicalize().ok()).zip(path.file_name());
    folded_name(&real.map_or(path.to_owned(), |(folder, name)| folder.join(name)).to_string_lossy())
}

/// The snapshots that no case of the selected packages takes.
pub fn orphaned_snapshots(loaded: &Loaded) -> Vec<PathBuf> {
    let mut orphans = Vec::new();
    for Member { launcher, cases, .. } in &loaded.members {
        let stem_for = |case: &Case| {
            let file = SnapshotFile::beside(
                &loaded.project.root.join(&case.place.file.name),
                &case.snapshot_stem(),
                "any",
            );
            Some(identity(&SnapshotFile::stem_of(&file.path)?))
        };
        let in_use: HashSet<_> = cases
            .iter()
            .filter(|it| it.may_have_snapshot())
            .filter_map(|it| stem_for(it))
            .collect();
        let files = discover::files_below(
            &discover::suites_dir(&launcher.package),
            &mut Default::default(),
        );
        orphans.extend(files.into_iter().filter(|it| {
            SnapshotFile::stem_of(it).is_some_and(|it| !in_use.contains(&identity(&it)))
        }));
    }
    orphans
}
