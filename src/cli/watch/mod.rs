//! `watch`: runs what a change touches, until it is interrupted.

mod changes;

use std::collections::BTreeSet;

use self::changes::{Changes, Watcher};
use super::context::Context;
use super::exit::{Failure, Outcome};
use super::flags::{LiveFlags, RunFlags, WorkspaceFlags};
use crate::case::filter::Filter;
use crate::evidence::Suite;
use crate::evidence::run::CaseKey;
use crate::report::verdicts;
use crate::run::{Live, Loaded, Options, Plan};
use crate::source::Problems;
use crate::ui::{
    Display, {self},
};

#[derive(clap::Args)]
#[command(override_usage = "cargo agent-test watch [OPTIONS] [SUITE] [FILTER]...")]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    live: LiveFlags,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

struct Watch<'a> {
    context: &'a Context,
    args: Args,
    suite: Option<Suite>,
    options: Options,
    /// Kept while only cases and fixture files change, so that those need no build.
    loaded: Option<Loaded>,
    failing: BTreeSet<CaseKey>,
}

pub async fn run(context: &Context, mut args: Args) -> Outcome {
    let suite = Suite::ALL
        .into_iter()
        .find(|suite| args.filter.texts.first().is_some_and(|first| first == suite.as_str()));
    args.filter.texts.drain(..usize::from(suite.is_some()));
    let mut options = args.run.options(&args.live)?;
    if suite != Some(Suite::HumanLive) && options.live != Live::Replay {
        if options.live != Live::IfEnabled
            || !options.models.is_empty()
            || options.max_cost.is_some()
        {
            return Err(Failure::BadFlags(
                "watch uses a live model only if the suite is named: `watch human-live`".to_owned(),
            ));
        }
        options.live = Live::Never("watch spends no money unless `human-live` is named");
    }
    let mut watcher = Watcher::start(&args.workspace.load()?, options.live == Live::Replay)?;
    let mut watch = Watch { context, args, suite, options, loaded: None, failing: BTreeSet::new() };
    let mut changes = Changes { source: true, ..Changes::default() };
    let failure = loop {
        changes = match watch.round(&changes).await {
            Ok(()) => Changes::default(),
            Err(Failure::Interrupted) => break Failure::Interrupted,
            // What a mistake kept from running is still owed once it is mended.
            Err(failure) => {
                failure.report();
                changes
            }
        };
        watch.loaded.iter().for_each(|loaded| watcher.learn(&loaded.workspace));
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
        let flags = self.args.workspace.for_loading(self.args.run.no_capture);
        let loaded = match &mut self.loaded {
            Some(loaded) => loaded,
            none => {
                let (loaded, found) =
                    self.context.survey(self.args.workspace.load()?, &flags).await?;
                problems = found;
                none.insert(loaded)
            }
        };
        loaded.read_cases(&mut problems);
        let is_whole = loaded.members.iter().all(|member| !member.catalog.incomplete);
        let is_wanted = |suite| {
            self.suite
                .map_or(suite != Suite::HumanLive || self.options.live == Live::Replay, |named| {
                    named == suite
                })
        };
        let plan = problems.or(()).and_then(|()| {
            Plan::new(
                loaded,
                |member, case| {
                    is_wanted(case.suite)
                        && self.args.filter.selects(case)
                        && changes.touch(member, case)
                },
                self.options.clone(),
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
        let display = Display {
            no_capture: self.args.run.no_capture,
            ..self.args.workspace.display(&loaded.workspace, &self.options)
        };
        let run = self.context.run(loaded, plan, display).await?.stored.run;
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
