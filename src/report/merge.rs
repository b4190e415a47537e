//! Makes one run of the shards of a partitioned one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::files::about;
use crate::base::text::safe_file_name;
use crate::evidence::attempt::ATTEMPT_FILES;
use crate::evidence::folder;
use crate::evidence::log::ReadError;
use crate::evidence::observer::ReportWriter;
use crate::evidence::run::{Run, Shard};
use crate::evidence::run_folder::{RUN_FILE, RunFolder, StoredRun};
use crate::evidence::sweep::Swept;
use crate::report::writer::Reports;

#[derive(Debug, thiserror::Error)]
pub enum BadShards {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("{0} holds no run that was made with --partition")]
    NoShardIn(PathBuf),
    #[error("there are no shards to merge")]
    None,
    #[error("{} is one of {} shards, and {} is one of {}", folders[0].display(), counts[0], folders[1].display(), counts[1])]
    CountsDiffer { folders: [PathBuf; 2], counts: [u64; 2] },
    #[error(
        "{0} and {1} are not shards of one run: their filters or their cases differ, or their flags or profiles do"
    )]
    SelectionsDiffer(PathBuf, PathBuf),
    #[error("{0} and {1} are not shards of one run: they were made at different commits")]
    CommitsDiffer(PathBuf, PathBuf),
    #[error("shard {shard} at {folder} did not finish; `report rebuild` closes it")]
    Unfinished { shard: Shard, folder: PathBuf },
    #[error(
        "the attempt {attempt} of the shard at {folder} is not there; keep each shard's whole report folder"
    )]
    AttemptMissing { attempt: String, folder: PathBuf },
    #[error("shard {0} is given twice: {1} and {2}")]
    Twice(Shard, PathBuf, PathBuf),
    #[error("shard {0}/{1} is missing")]
    Missing(u64, u64),
}

/// Each of `paths` is a shard's run folder, or a folder with such folders below it.
pub fn read_shards(paths: &[PathBuf]) -> Result<Vec<StoredRun>, BadShards> {
    let mut shards = Vec::new();
    for path in paths {
        let folders =
            if path.is_file() { vec![path.clone()] } else { folder::holding(path, RUN_FILE) };
        let runs = folders.iter().map(|it| StoredRun::read(it)).collect::<Result<Vec<_>, _>>()?;
        let before = shards.len();
        shards.extend(runs.into_iter().filter(|stored| stored.run.shard.is_some()));
        if shards.len() == before {
            return Err(BadShards::NoShardIn(path.clone()));
        }
    }
    shards.sort_by_key(|stored| stored.run.shard.as_ref().map(|shard| shard.index));
    check(&shards).map(|()| shards)
}

fn check(shards: &[StoredRun]) -> Result<(), BadShards> {
    let shards: Vec<_> =
        shards.iter().filter_map(|stored| Some((stored.run.shard.as_ref()?, stored))).collect();
    let (first, first_run) = *shards.first().ok_or(BadShards::None)?;
    for (shard, stored) in &shards {
        let (this, other) = (stored.folder.clone(), first_run.folder.clone());
        if shard.count != first.count {
            return Err(BadShards::CountsDiffer {
                folders: [this, other],
                counts: [shard.count, first.count],
            });
        } else if shard.selection != first.selection {
            return Err(BadShards::SelectionsDiffer(this, other));
        } else if let [Some(one), Some(another)] =
            [stored, &first_run].map(|it| it.run.origin.commit.as_ref())
            && one != another
        {
            return Err(BadShards::CommitsDiffer(this, other));
        } else if !stored.run.finished {
            return Err(BadShards::Unfinished { shard: Shard::clone(shard), folder: this });
        }
        let mut attempts =
            stored.run.cases.iter().flat_map(|case| case.attempts.iter().map(move |it| (case, it)));
        if let Some((_, missing)) =
            attempts.find(|(case, attempt)| stored.locate(case, attempt).is_none())
        {
            return Err(BadShards::AttemptMissing { attempt: missing.clone(), folder: this });
        }
    }
    if let Some([(shard, a), (_, b)]) = shards.array_windows().find(|[a, b]| a.0.index == b.0.index)
    {
        return Err(BadShards::Twice(Shard::clone(shard), a.folder.clone(), b.folder.clone()));
    }
    match (1..=first.count).find(|index| !shards.iter().any(|(shard, _)| shard.index == *index)) {
        Some(missing) => Err(BadShards::Missing(missing, first.count)),
        None => Ok(()),
    }
}

/// Writes the merged run below `report_dir`, and copies there the attempts that lie elsewhere.
pub fn write(
    shards: &[StoredRun],
    root: &Path,
    report_dir: &Path,
    portable: bool,
) -> io::Result<StoredRun> {
    let folder = RunFolder::claim(&report_dir.join("runs"), portable)?;
    let started_at = format!("{:.3}", jiff::Timestamp::now());
    let mut run = Run {
        run_id: folder.id(),
        started_at,
        shard: None,
        merged_from: shards.iter().map(|it| it.run.run_id.clone()).collect(),
        swept: shards.iter().filter_map(|it| it.run.swept.clone()).reduce(Swept::with_shard),
        cases: Vec::new(),
        tools: Vec::new(),
        ..shards[0].run.clone()
    };
    for stored in shards {
        // Shards run side by side.
        run.duration_ms = run.duration_ms.max(stored.run.duration_ms);
        run.interrupted |= stored.run.interrupted;
        let new_tools: Vec<_> = stored
            .run
            .tools
            .iter()
            .filter(|tool| {
                !run.tools.iter().any(|it| (&it.package, &it.name) == (&tool.package, &tool.name))
            })
            .cloned()
            .collect();
        run.tools.extend(new_tools);
        for original in &stored.run.cases {
            let mut case = original.clone();
            let parent =
                report_dir.join(case.key.suite.as_str()).join(safe_file_name(&case.key.case_id));
            for attempt in &mut case.attempts {
                let source = stored
                    .locate(original, attempt)
                    .ok_or_else(|| io::Error::other(format!("{attempt} has gone")))?;
                if source != root.join(&*attempt) {
                    let copy = copy_attempt(&source, &parent)?;
                    *attempt = copy.strip_prefix(root).unwrap_or(&copy).display().to_string();
                }
            }
            run.cases.push(case);
        }
    }
    run.cases.sort_by(|a, b| (a.key.suite, &a.key).cmp(&(b.key.suite, &b.key)));
    run.add_up();

    let (stored, written) = folder.finish(run, root, |stored| Reports::default().write_run(stored));
    written.map(|()| stored)
}

fn copy_attempt(source: &Path, parent: &Path) -> io::Result<PathBuf> {
    let copy =
        folder::claim_named(parent, &source.file_name().unwrap_or_default().to_string_lossy())?;
    for name in ATTEMPT_FILES.into_iter().filter(|name| source.join(name).exists()) {
        fs::copy(source.join(name), copy.join(name)).map_err(about(&copy))?;
    }
    Ok(copy)
}
