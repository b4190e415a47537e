//! A control run: the attempt once more, on the same replies, without the calls that were denied.
//!
//! Say that `clear_todos` is denied, `add_todo` is approved, and todos.json changes. Either may have changed it. If the
//! file ends the same with no `clear_todos`, that call had no part in it. The watcher refuses all that would reach the world.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{Attempt, Ticket, setup};
use crate::base::sync::blocking;
use crate::check;
use crate::evidence::facts::Facts;
use crate::evidence::facts::Happened;
use crate::evidence::observer::Observer;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Aspect, ControlRun, Decision, Event};
use crate::handle::AttemptHandle;
use crate::run::group::OpenGroup;
use crate::run::plan::{Planned, RealModel};
use crate::subject::Subjects;
use crate::variant::twin;
use crate::workdir::Workdir;

struct Unobserved;

impl Observer for Unobserved {}

/// `None` if it cannot be made, or shows nothing.
pub async fn run(
    real: &Attempt<'_>,
    ticket: Ticket,
    group: Option<&OpenGroup>,
) -> Option<ControlRun> {
    let launcher = &real.planned.launcher;
    if launcher.package.settings.mcp.keys().any(|it| real.subjects.is_shared(it)) {
        return None;
    }
    let facts = real.recorder.log_and_share(None);
    let left_out = check::denied_calls(&facts);
    if left_out.is_empty() || facts.visibility.gap(Aspect::Processes).is_some() {
        return None;
    }
    let case = Arc::new(twin::without_calls(real.case, &facts, &left_out));
    let planned = Planned {
        case,
        real_model: RealModel::NotNeeded,
        checks: Vec::new(),
        ..real.planned.clone()
    };

    let has_own_parent =
        crate::workdir::outermost(&real.subjects.directory) != real.subjects.directory;
    let (workdir, folder) = (
        Workdir::create(&launcher.project.root, has_own_parent).ok()?,
        Workdir::create(&launcher.project.root, false).ok()?,
    );
    let recorder = Recorder::new(
        ticket.id,
        &folder.path,
        Arc::clone(&real.recorder.redactor),
        Arc::new(Unobserved),
    );
    recorder.log(Event::CaseStarted(setup::case_start(real.shared, ticket, None, Some(&workdir))));
    let (handle, queue) = AttemptHandle::open();
    let subjects = Subjects::new(launcher, workdir.path.clone(), handle);
    let (mut control, _gateway_key) =
        Attempt::new(real.shared, &planned, ticket, &recorder, subjects, group, None);
    control.watch_effects(true);
    control.carry_out(queue, None).await;
    blocking(move || drop((workdir, folder))).await;

    let again = recorder.log_and_share(None);
    // A denial means that what was denied has not been left out.
    if again.decisions(Decision::Deny) > 0 {
        return None;
    }
    let (files, files_again) =
        (counts(&facts, path_in_the_workdir), counts(&again, path_in_the_workdir));
    let (programs, programs_again) = (counts(&facts, program), counts(&again, program));
    let is_same_file = |path: &&str| {
        files_again.get(path) == files.get(path)
            && facts.tree.is_alike_at(&again.tree, Path::new(path))
    };
    let is_same_program = |name: &&str| programs_again.get(name) >= programs.get(name);
    Some(ControlRun {
        left_out,
        same_files: files.keys().copied().filter(is_same_file).map(str::to_owned).collect(),
        programs: programs.keys().copied().filter(is_same_program).map(str::to_owned).collect(),
    })
}

fn path_in_the_workdir(happened: &Happened) -> Option<&str> {
    happened.effect.target.path().filter(|_| happened.is_in_the_workdir())
}

fn program(happened: &Happened) -> Option<&str> {
    happened.effect.target.program()
}

/// How many effects each target has had. How many writes are logged depends on timing, so they count for none.
fn counts(facts: &Facts, target_of: fn(&Happened) -> Option<&str>) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for happened in &facts.effects {
        if let Some(target) = target_of(happened) {
            *counts.entry(target).or_default() += usize::from(!happened.effect.is_write);
        }
    }
    counts
}
