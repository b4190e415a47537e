//! Sessions on the live endpoints, outside any attempt.

use std::sync::{Arc, OnceLock};

use tempfile::TempDir;

use crate::commands::{Failure, Outcome};
use crate::evidence::observer::Silent;
use crate::evidence::recorder::Recorder;
use crate::handle::AttemptHandle;
use crate::model::common::masks::Masks;
use crate::model::gateway::session::{Session, Setup};
use crate::model::lint::Linter;
use crate::model::source::Sources;
use crate::model::source::budget::Budget;
use crate::model::source::endpoint::Endpoint;
use crate::project::Project;
use crate::project::environment::{JUDGE, LIVE, LiveSettings};
use crate::project::settings::Settings;
use crate::ui::REDACTOR;

pub struct Sessions<'a> {
    pub settings: &'a Settings,
    /// Why no further request should be made.
    pub given_up: Arc<OnceLock<String>>,
    live: &'a LiveSettings,
    folder: TempDir,
}

impl<'a> Sessions<'a> {
    pub fn new(live: &'a LiveSettings, project: &'a Project) -> Outcome<Self> {
        Ok(Self {
            settings: project
                .packages
                .first()
                .map_or(&project.settings, |package| &package.settings),
            given_up: Arc::default(),
            live,
            folder: tempfile::tempdir().map_err(Failure::Evidence)?,
        })
    }

    /// Each check has its own, since an error ends a session.
    pub fn open(&self) -> Arc<Session> {
        let Self { settings, given_up, live, folder } = self;
        let endpoint = |settings, variables| {
            Arc::new(Endpoint::new(
                settings,
                variables,
                Arc::clone(&REDACTOR),
                Arc::clone(given_up),
            ))
        };
        let (agent, judge) =
            (endpoint(live.agent.clone(), LIVE), endpoint(live.judge.clone(), JUDGE));
        let recorder = Recorder::new(0, folder.path(), Arc::clone(&REDACTOR), Arc::new(Silent));
        Session::new(Setup {
            recorder: Arc::clone(&recorder),
            sources: Sources::live(&agent, &judge, &Arc::new(Budget::new(None)), false),
            attempt: AttemptHandle::open().0,
            masks: Masks::of_secrets(&REDACTOR),
            model: live.agent.model.clone(),
            prices: settings.prices.clone(),
            max_steps: usize::MAX,
            max_cost: None,
            timeout: settings.live_timeout,
            asks_for_usage: false,
            expects_tools: false,
            has_history: false,
            linter: Linter::new(Default::default(), false, &recorder),
            watches_files: false,
        })
    }
}
