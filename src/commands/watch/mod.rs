//! `watch`: runs what a change touches, until it is interrupted.

mod changes;

use std::collections::BTreeSet;
use std::convert::Infallible;

use self::changes::{Changes, Watcher};
use crate::case::filter::Filter;
use crate::commands::{Context, Failure, Outcome};
use crate::evidence::Suite;
use crate::evidence::case_result::CaseKey;
use crate::project::Project;
use crate::report::verdicts;
use crate::run::{Live, LoadFlags, Loaded, Options, Plan};
use crate::source::Problems;
use crate::ui;
use crate::ui::Display;

/// What to watch and run, as the flags say.
pub struct Selection<'a> {
    /// Called again whenever a source file changes.
    pub load: &'a dyn Fn() -> Outcome<Project>,
    pub display: &'a dyn Fn(&Project) -> Display,
    pub flags: LoadFlags,
    pub suite: Option<Suite>,
    pub filter: &'a Filter,
    pub options: &'a Options,
}

struct Watch<'a> {
    context: &'a Context,
    selection: Selection<'a>,
    /// Kept while only cases and fixture files change, so that those need no build.
    loaded: Option<Loaded>,
    failing: BTreeSet<CaseKey>,
}

/// Ends only in a failure, such as an interrupt.
pub async fn watch(context: &Context, selection: Selection<'_>) -> Outcome<Infallible> {
    let mut watcher = Watcher::start(&(selection.load)()?, selection.options.live == Live::Replay)?;
    let mut watch = Watch { context, selection, loaded: None, failing: BTreeSet::new() };
    let mut changes = Changes { source: true, ..Changes::default() };
    let failure = loop {
        changes = match watch.round(&changes).await {
            Ok(()) => Changes::default(),
            Err(Failure::Interrupted) => break Failure::Interrupted,
            // What a mistake kept from running is still owed once it is mended.
            Err(failure) => {
                failure.show();
                changes
            }
        };
        if let Some(loaded) = &watch.loaded {
            watcher.learn(&loaded.project);
        }
        ui::status("Watching", "for changes; Ctrl-C ends this");
        match context.unless_interrupted(watcher.next(&mut changes)).await {
            Ok(first) => ui::status("Changed", &first),
            Err(failure) => break failure,
        }
    };
    watch.unload().await;
    Err(failure)
}

impl Watch<'_> {
    async fn unload(&mut self) {
        if let Some(loaded) = self.loaded.take() {
            loaded.close().await;
        }
    }

    async fn round(&mut self, changes: &Changes) -> Outcome<()> {
        let mut problems = Problems::default();
        if changes.source || changes.has_named_data() {
            self.unload().await;
        }
        let Selection { load, display, flags, suite: named_suite, filter, options } =
            &self.selection;
        let loaded = match &mut self.loaded {
            Some(loaded) => loaded,
            none => {
                let (loaded, found) = self.context.survey(load()?, flags).await?;
                problems = found;
                none.insert(loaded)
            }
        };
        loaded.read_cases(&mut problems);
        let is_whole = loaded.members.iter().all(|member| !member.catalog.incomplete);
        let is_wanted = |suite| {
            named_suite.map_or(suite != Suite::HumanLive || options.live == Live::Replay, |named| {
                named == suite
            })
        };
        let plan = problems.or(()).and_then(|()| {
            Plan::new(
                loaded,
                &|member, case| {
                    is_wanted(case.suite) && filter.selects(case) && changes.touches(member, case)
                },
                Options::clone(options),
            )
        });
        let mut plan = match plan {
            Ok(plan) => plan,
            Err(problems) => {
                if !is_whole {
                    self.unload().await;
                }
                return Err(problems.into());
            }
        };
        if plan.cases.is_empty() {
            ui::status("Nothing", "to run: no selected case is touched");
            return Ok(());
        }
        plan.cases.sort_by_key(|planned| !self.failing.contains(&planned.key));

        let run = self.context.run(loaded, plan, display(&loaded.project)).await?.stored.run;
        for case in run.cases.iter().filter(|case| !case.attempts.is_empty()) {
            if verdicts::is_trouble(case) {
                self.failing.insert(case.key.clone())
            } else {
                self.failing.remove(&case.key)
            };
        }
        if run.interrupted { Err(Failure::Interrupted) } else { Ok(()) }
    }
}
