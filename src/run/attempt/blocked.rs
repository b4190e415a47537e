//! Names what the sandbox has blocked in an attempt that did not pass.
//!
//! The kernel does not tell, and to watch every read of every attempt would be slow. So a closed run does it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use super::closed_run::Original;
use super::effects::World;
use crate::base::sync::lock;
use crate::evidence::denials::DENIAL_HINT;
use crate::evidence::facts::Facts;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Aspect, ErrorCode, Event, Target};

const MOST_NAMED: usize = 3;

fn allowance(what: &str, key: &str, value: &str) -> String {
    format!(
        "the sandbox blocked {what}; to allow it, add to the settings: sandbox.{key} = [{}]",
        json!(value)
    )
}

fn blocked_effects(facts: &Facts) -> impl Iterator<Item = String> {
    let blocked =
        facts.effects.iter().filter(|it| it.effect.is_blocked && it.effect.request.is_none());
    blocked.filter_map(|it| match &it.effect.target {
        // One that is made can be allowed only through a folder that is there.
        Target::File { path, .. } => {
            let folder = Path::new(path).ancestors().skip(1).find(|it| it.is_dir())?;
            Some(allowance(&format!("a change to {path}"), "write", folder.to_str()?))
        }
        other => {
            other.host().map(|host| allowance(&format!("a connection to {host}"), "network", host))
        }
    })
}

fn blocked_read(path: &Path) -> Option<String> {
    // Many programs look at the folders above their own, and do without.
    let path = path.to_str().filter(|_| path.is_file())?;
    Some(allowance(&format!("a read of {path}"), "read", path))
}

pub async fn explain(original: &Original<'_>) {
    let (attempt, facts) = (original.attempt, original.attempt.recorder.log_and_share(None));
    if has_passed(&facts) {
        return;
    } else if let Some(because) = facts.visibility.gap(Aspect::Http) {
        return attempt.recorder.log(Event::Blocked { text: because.to_owned() });
    } else if attempt.subjects.sandbox.is_none() {
        return;
    }
    let mut blocked: BTreeSet<_> = blocked_effects(&facts).collect();
    let could_be_the_cause = facts.errors.iter().all(|it| it.code == ErrorCode::RuntimeException);
    // Most variants of an experiment are meant to fail.
    let may_repeat = attempt.shared.plan.options.throwaway.is_none();
    let is_explained = !facts.allowances.is_empty() || !facts.unanswered_requests.is_empty();
    drop(facts);
    if blocked.is_empty()
        && !is_explained
        && could_be_the_cause
        && may_repeat
        && let Some(closed) = original.run_closed(&[], World::StandIns).await
    {
        blocked.extend(blocked_effects(&closed.facts));
        let reads = lock(&closed.effects.blocked_reads);
        blocked.extend(reads.iter().filter_map(|it| blocked_read(it)));
    }
    attempt
        .recorder
        .log_all(blocked.into_iter().take(MOST_NAMED).map(|text| Event::Blocked { text }));
}

/// Where nothing could be named, this goes by what the subjects have said.
pub fn hint(recorder: &Recorder) {
    if recorder.facts(|it| !has_passed(it) && it.mentions_a_denial && it.allowances.is_empty()) {
        recorder.note_once(DENIAL_HINT.to_owned());
    }
}

fn has_passed(facts: &Facts) -> bool {
    facts.errors.is_empty() && facts.failed_assertions().next().is_none()
}
