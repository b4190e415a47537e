//! The effects to account for: those that the watcher saw, and the changes that only a look at the files found.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::evidence::facts::Facts;
use crate::evidence::moment::Moment;
use crate::evidence::{Change, ProcessId, StepKind, Target};

pub struct Deed<'a> {
    pub target: Target,
    pub by: Option<ProcessId>,
    pub moment: &'a Moment,
    /// The sandbox has stopped it.
    pub is_blocked: bool,
    /// Then it happened some time before `moment`.
    pub is_found_later: bool,
    /// It changes or deletes a file that was there before this round.
    pub destroys: bool,
    /// If the file was not there at the start and is gone at the end: the index of the deed that created it.
    pub passing_since: Option<usize>,
}

impl Deed<'_> {
    /// In the work directory, or beside it.
    pub fn is_within_the_attempt(&self) -> bool {
        self.target.path().is_some_and(|it| !it.starts_with('/'))
    }
}

/// In the order of the log.
pub fn deeds(facts: &Facts) -> Vec<Deed<'_>> {
    let deed = |target, by, moment, is_found_later| Deed {
        target,
        by,
        moment,
        is_found_later,
        is_blocked: false,
        destroys: false,
        passing_since: None,
    };
    let (mut deeds, mut watched) = (Vec::new(), HashSet::new());
    let requests =
        facts.effects.iter().filter(|it| matches!(it.effect.target, Target::Request { .. }));
    let requested: HashSet<_> =
        requests.map(|it| (it.effect.target.host(), it.moment.round)).collect();
    for it in &facts.effects {
        // A request stands for its connection, and says more.
        if matches!(it.effect.target, Target::Connection { .. })
            && requested.contains(&(it.effect.target.host(), it.moment.round))
        {
            continue;
        }
        deeds.push(Deed {
            is_blocked: it.effect.is_blocked,
            ..deed(it.effect.target.clone(), it.effect.by, &it.moment, false)
        });
        if let Some(path) = it.effect.target.path() {
            watched.extend(
                [it.moment.round, it.moment.round + 1].map(|round| (Path::new(path), round)),
            );
        }
    }
    for it in &facts.files {
        // A folder that is moved takes its files along.
        if !Path::new(&it.path).ancestors().any(|path| watched.contains(&(path, it.moment.round))) {
            let target = Target::File {
                path: it.path.clone(),
                change: it.change,
                is_directory: it.is_directory,
            };
            deeds.push(deed(target, None, &it.moment, true));
        }
    }
    deeds.retain(|it| {
        !matches!(it.moment.step_kind, None | Some(StepKind::TriggerEvent | StepKind::Checkpoint))
    });
    // Git only ever adds to this store, under names that depend on the time. Its index and its refs show what was done.
    deeds.retain(|it| {
        let is_added = !matches!(it.target, Target::File { change: Change::Deleted, .. });
        let in_store = it.target.path().and_then(|path| path.split_once(".git/objects/"));
        !in_store.is_some_and(|(_, name)| is_added || name.contains("tmp_"))
    });
    deeds.sort_by_key(|it| it.moment.at);
    follow_files(&mut deeds);
    deeds
}

fn follow_files(deeds: &mut [Deed<'_>]) {
    let mut by_path = HashMap::<String, Vec<(usize, Change)>>::new();
    for (index, deed) in deeds.iter().enumerate() {
        if let Target::File { path, change, .. } = &deed.target {
            by_path.entry(path.clone()).or_default().push((index, *change));
        }
    }
    for changes in by_path.values() {
        let (first, last) = (changes[0], changes[changes.len() - 1]);
        let is_passing = first.1 == Change::Created && last.1 == Change::Deleted;
        let mut created_in = None;
        for &(index, change) in changes {
            let deed = &mut deeds[index];
            if change == Change::Created {
                created_in = Some(deed.moment.round);
            }
            let is_directory = matches!(deed.target, Target::File { is_directory: true, .. });
            deed.destroys = created_in != Some(deed.moment.round) && !is_directory;
            deed.passing_since = is_passing.then_some(first.0);
        }
    }
}
