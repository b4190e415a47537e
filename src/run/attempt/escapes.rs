//! What a subject did at the edge of its sandbox.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;

use super::Attempt;
use crate::base::sync::{blocking, lock};
use crate::case::Case;
use crate::evidence::Event;
use crate::evidence::denials::DENIAL_HINT;
use crate::evidence::recorder::Recorder;
use crate::evidence::{SandboxInForce, Target};
use crate::project::sandbox::Host;
use crate::subject::Subjects;
use crate::subject::sandbox::Sandbox;
use crate::sys::sandbox::Network;
use crate::workdir::{self, Snapshot};
use serde_json::json;

pub struct Escapes<'a> {
    case: &'a Case,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    /// The parent after set-up, without the work directory.
    before: Mutex<Option<Snapshot>>,
}

const MOST_NAMED: usize = 3;

/// `None` unless the sandbox has blocked it.
fn allowance_for(target: &Target, sandbox: &SandboxInForce) -> Option<String> {
    let (key, value) = match target {
        Target::File { path, .. }
            if path.starts_with('/')
                && !sandbox.write.iter().any(|it| Path::new(path).starts_with(it)) =>
        {
            ("write", Path::new(path).parent()?.to_str()?)
        }
        Target::Connection { address }
            if sandbox.network != Network::Open && !address.starts_with('/') =>
        {
            ("network", address.as_str())
        }
        _ => return None,
    };
    let host = Host::of(value);
    let is_listed = |it: Host| {
        it.local_port().is_some() && it.local_port() == host.local_port() || it.name == host.name
    };
    (!sandbox.hosts.iter().map(|it| Host::of(it)).any(is_listed)).then(|| format!("the sandbox does not allow {value}; if it should, add to the settings: sandbox.{key} = [{}]", json!(value)))
}

impl<'a> Escapes<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self {
            case: attempt.case,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            before: Mutex::default(),
        }
    }

    pub async fn start(&self) {
        if self.subjects.sandbox.is_none() && self.case.surroundings.decoys.is_empty() {
            return;
        }
        for path in self.subjects.sandbox.iter().flat_map(Sandbox::missing_paths) {
            self.recorder.note_once(format!(
                "the sandbox's `read` names {}, which is not there",
                path.display()
            ));
        }
        let name =
            self.subjects.directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let before = self.scan(Snapshot::ignoring(&[name])).await;
        *lock(&self.before) = Some(before);
    }

    async fn scan(&self, last: Snapshot) -> Snapshot {
        let parent = workdir::outermost(&self.subjects.directory).to_owned();
        match last.of_empty(&parent) {
            Some(empty) => empty,
            None => blocking(move || last.again(&parent)).await,
        }
    }

    /// Logs what the subjects have changed beside the work directory. A change counts though a later step undoes it.
    pub async fn look(&self) {
        let Some(before) = lock(&self.before).clone() else { return };
        let changes = self.scan(before.clone()).await.changes_since(&before, Path::new(""));
        let own_name = self.subjects.directory.file_name().unwrap_or_default().to_string_lossy();
        let decoys = format!("{own_name}{}", workdir::decoys::SUFFIX);
        let logged: BTreeSet<_> =
            self.recorder.facts(|facts| facts.changes_outside.iter().cloned().collect());
        for (path, change) in changes {
            let path = format!("../{}", path.replacen(&decoys, workdir::decoys::BESIDE, 1));
            if !logged.contains(&(path.clone(), change)) {
                self.recorder.log(Event::ChangedOutside { path, change });
            }
        }
    }

    /// The kernel does not tell what it denied. So this goes by the effects, or else by what the subjects have said.
    pub fn explain_denials(&self) {
        let has_failed = || {
            self.recorder.facts(|facts| {
                !facts.errors.is_empty() || facts.failed_assertions().next().is_some()
            })
        };
        let Some(sandbox) = self.recorder.facts(|facts| facts.start.as_ref()?.sandbox.clone())
        else {
            return;
        };
        if !has_failed() {
            return;
        }
        let blocked: BTreeSet<_> = self.recorder.facts(|facts| {
            facts
                .effects
                .iter()
                .filter_map(|it| allowance_for(&it.effect.target, &sandbox))
                .take(MOST_NAMED)
                .collect()
        });
        if blocked.is_empty() && self.recorder.facts(|facts| facts.mentions_a_denial) {
            self.recorder.note_once(DENIAL_HINT.to_owned());
        }
        self.recorder.log_all(blocked.into_iter().map(|text| Event::Blocked { text }));
    }
}
