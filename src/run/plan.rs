//! Settles for each selected case how it will run, before any does.

use std::collections::{BTreeSet, HashMap};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::attempt::{Performer, RunSubjects};
use super::http_mode::HttpMode;
use super::models::models_of;
use super::recordings::{Recorded, refuse_lucky_rows};
use super::selection::{identity, is_in_shard, sample};
use super::{Loaded, Member, debugging};
use crate::base::text::{count, stable_hash};
use crate::case::Case;
use crate::case::catalog::Catalog;
use crate::case::policy::Policy;
use crate::check::{self, Check};
use crate::conversation::Usage;
use crate::evidence::case_result::{CaseKey, Trials};
use crate::evidence::run::{Origin, Shard};
use crate::evidence::{Mode, Suite};
use crate::model::common::price;
use crate::model::source::budget::Budget;
use crate::model::source::endpoint::Endpoint;
use crate::model::source::recording::Flaw;
use crate::project::agents::AgentProtocol;
use crate::project::environment;
use crate::project::environment::{EndpointSettings, LiveOff};
use crate::project::sandbox::Host;
use crate::source::{Problem, Problems};
use crate::subject::PackageLauncher;
use crate::subject::sandbox::SandboxPlan;

/// What the flags say. They win over every setting and key.
#[derive(Clone, Default)]
pub struct Options {
    pub jobs: Option<usize>,
    /// An attempt whose processes all sleep takes up no job.
    pub starts_beside_waiting: bool,
    pub fail_fast: Option<bool>,
    pub retries: Option<usize>,
    pub timeout: Option<Duration>,
    pub trials: Option<usize>,
    /// A case's trials go on after it is lost.
    pub all_trials: bool,
    /// The most rows of each dataset.
    pub sample: Option<usize>,
    pub max_cost: Option<f64>,
    pub models: Vec<String>,
    pub live: Live,
    /// A replay answers also where the wording has changed.
    pub is_loose: bool,
    /// With [`Live::RecordStale`], the cases that go live.
    pub stale: BTreeSet<CaseKey>,
    pub seed: u64,
    /// This shard, and how many there are.
    pub partition: Option<(u64, u64)>,
    /// Only these, for `--rerun-failed`.
    pub only: Option<BTreeSet<CaseKey>>,
    /// Where instrumented subjects write, for `coverage --lines`.
    pub profile_dir: Option<PathBuf>,
    pub accepts_snapshots: bool,

    /// The command that the harness is started under.
    pub debugger: Option<Vec<String>>,

    /// For runs that are no test of the subjects: evidence goes here, and no directory is kept.
    pub throwaway: Option<PathBuf>,
}

impl Options {
    pub(super) fn replays(&self, key: &CaseKey) -> bool {
        self.live == Live::Replay || self.live == Live::RecordStale && !self.stale.contains(key)
    }
}

/// What answers the cases that need a real model.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Live {
    #[default]
    IfEnabled,
    Required,
    Record,
    /// The stale cases are recorded, and the others replayed.
    RecordStale,
    Replay,
    /// They are skipped, for this reason.
    Never(&'static str),
}

impl Live {
    pub fn records(self) -> bool {
        matches!(self, Self::Record | Self::RecordStale)
    }

    fn flag(self) -> &'static str {
        match self {
            Self::Record => "--record",
            Self::RecordStale => "--record-stale",
            _ => "--require-live",
        }
    }
}

#[derive(Clone)]
pub struct Plan {
    pub cases: Vec<Planned>,
    pub options: Options,
    pub performer: Arc<dyn Performer>,
    pub origin: Origin,
    pub shard: Option<Shard>,
    pub budget: Arc<Budget>,
    /// Why no further live case should start.
    pub given_up: Arc<OnceLock<String>>,
}

#[derive(Clone)]
pub struct Planned {
    pub key: CaseKey,
    pub case: Arc<Case>,
    pub launcher: Arc<PackageLauncher>,
    pub catalog: Arc<Catalog>,
    pub skip: Option<String>,
    /// Why the judged assertions have been taken out of `case`, if they have.
    pub unjudged: Option<String>,
    pub real_model: RealModel,
    pub sandbox: Option<SandboxPlan>,
    pub http: HttpMode,
    /// Those that the proxy may reach, or replay. `None` stands for all.
    pub allowed_hosts: Option<Vec<Host>>,
    pub timeout: Duration,
    pub retries: usize,
    pub trials: usize,
    pub mode: Mode,
    /// The real model that its result is of, if that is known beforehand.
    pub model: Option<String>,
    /// The model that its recordings are named after, where each has its own.
    pub recorded_as: Option<String>,
    /// What judges its attempts, besides its assertions.
    pub checks: Vec<&'static Check>,
}

#[derive(Clone)]
pub enum RealModel {
    NotNeeded,
    Live {
        agent: Arc<Endpoint>,
        judge: Arc<Endpoint>,
    },
    Replay {
        is_loose: bool,
    },
    /// A request to it is an error, with this message.
    Unavailable(&'static str),
}

impl RealModel {
    fn mode_in(&self, suite: Suite) -> Mode {
        match (suite, self) {
            (_, Self::Replay { is_loose: true }) => Mode::LooseReplay,
            (_, Self::Replay { .. }) => Mode::Replay,
            (Suite::Capability, _) => Mode::Direct,
            (Suite::Scenario, _) => Mode::Scripted,
            (Suite::HumanLive, _) => Mode::Live,
        }
    }
}

impl Planned {
    pub fn is_live(&self) -> bool {
        matches!(self.real_model, RealModel::Live { .. })
    }

    /// Whether its model or its hosts answer from a recording.
    pub fn is_replayed(&self) -> bool {
        self.mode.is_replay() || self.http == HttpMode::Replay
    }

    pub fn is_recorded(&self, options: &Options) -> bool {
        self.is_live() && options.live.records() || self.http == HttpMode::Record
    }

    /// How many trials must pass.
    pub fn needed(&self) -> usize {
        Trials::needed(self.case.min_pass_rate, self.trials)
    }
}

/// Why a selected case is not run.
#[derive(Debug, thiserror::Error)]
enum Skip {
    #[error("{0}")]
    ByCase(String),
    #[error("{0}")]
    ByCommand(&'static str),
    #[error(transparent)]
    LiveOff(#[from] LiveOff),
    #[error("the live settings are wrong")]
    WrongSettings,
}

struct Planner<'a> {
    loaded: &'a Loaded,
    plan: Plan,
    endpoints: HashMap<Option<String>, RealModel>,
    recorded: Recorded,
    problems: Problems,
}

impl Plan {
    pub fn new(
        loaded: &Loaded,
        is_selected: &dyn Fn(&Member, &Case) -> bool,
        options: Options,
    ) -> Result<Self, Problems> {
        let budget = Arc::new(Budget::new(options.max_cost));
        let plan = Self {
            cases: Vec::new(),
            performer: Arc::new(RunSubjects),
            origin: Origin::default(),
            options,
            shard: None,
            budget,
            given_up: Arc::default(),
        };
        let mut planner = Planner {
            loaded,
            plan,
            endpoints: HashMap::new(),
            recorded: Recorded::default(),
            problems: Problems::default(),
        };
        let options = planner.plan.options.clone();
        let mut selection = String::new();
        // Suite by suite, so that the cheap cases of every package come first.
        for suite in Suite::ALL {
            for member in &loaded.members {
                let of_suite = member.cases.iter().filter(|case| case.suite == suite);
                let mut cases: Vec<_> = of_suite.filter(|case| is_selected(member, case)).collect();
                sample(&mut cases, options.sample, options.seed);
                if options.live.records() {
                    refuse_lucky_rows(member, &cases, &mut planner.recorded, &mut planner.problems);
                }
                for case in cases {
                    selection.push_str(&identity(member, case, &case.id));
                    selection.push_str(&case.fingerprint());
                    if is_in_shard(member, case, options.partition) {
                        planner.add(member, case, &options);
                    }
                }
            }
        }
        if options.debugger.is_some() {
            planner.problems.note(debugging::check(&planner.plan.cases));
        }
        let env = &loaded.project.env;
        let live_model = env
            .get(environment::LIVE[1])
            .filter(|_| env.live_enabled().is_ok() && options.models.is_empty());
        let source = if options.live == Live::Replay {
            Some(if options.is_loose { "loose replay" } else { "replay" })
        } else {
            live_model
        };
        let Options { models, trials, all_trials, retries, timeout, seed, .. } = &options;
        let profile = &loaded.project.profile;
        selection += &serde_json::json!([
            models, source, trials, all_trials, retries, timeout, seed, profile
        ])
        .to_string();
        if options.only.is_some() {
            selection += " only those that failed";
        }
        let selection = format!("{:016x}", stable_hash(&selection));
        planner.plan.shard =
            options.partition.map(|(index, count)| Shard { index, count, selection });
        planner.problems.or(planner.plan)
    }

    /// The live model of the environment, for a caller that plans some cases by itself.
    pub fn live_model(&self, loaded: &Loaded) -> Result<Option<RealModel>, Problems> {
        let plan = Self { cases: Vec::new(), ..self.clone() };
        let mut planner = Planner {
            loaded,
            plan,
            endpoints: HashMap::new(),
            recorded: Recorded::default(),
            problems: Problems::default(),
        };
        let model = planner.real_model(None, &Options::default()).ok();
        planner.problems.or(model)
    }

    pub fn fails_fast(&self, planned: &Planned) -> bool {
        self.options.fail_fast.unwrap_or(planned.launcher.package.settings.fail_fast)
    }
}

impl Planner<'_> {
    fn add(&mut self, member: &Member, case: &Arc<Case>, options: &Options) {
        let settings = &member.launcher.package.settings;
        let needs_model = case.needs_real_model();
        // To run only its failed rows again would raise a dataset's rate.
        let case_id = case.rated_dataset().map_or(&case.id, |it| &it.id).clone();
        let recorded =
            if needs_model { self.recorded.models(member, case) } else { Default::default() };
        let replays_all = match options.live {
            Live::Replay | Live::RecordStale => true,
            Live::IfEnabled => self.loaded.project.env.live_enabled().is_err(),
            _ => false,
        };
        for on in
            models_of(&CaseKey { case_id, ..member.key_of(case) }, options, &recorded, replays_all)
        {
            let (key, model, recorded_as) =
                (member.key_of(case).with_model(on.name()), on.model.clone(), on.recorded_as());

            let real_model = match &case.skip {
                Some(reason) => Err(Skip::ByCase(reason.clone())),
                None if needs_model && options.replays(&key) => {
                    Ok(RealModel::Replay { is_loose: options.is_loose })
                }
                None if needs_model => self.real_model(model.as_ref(), options),
                None => Ok(RealModel::NotNeeded),
            };
            let (mut case, mut unjudged) = (Arc::clone(case), None);
            let real_model = match real_model {
                Err(Skip::LiveOff(_))
                    if options.live == Live::IfEnabled && recorded.contains(&recorded_as) =>
                {
                    Ok(RealModel::Replay { is_loose: false })
                }
                Err(Skip::LiveOff(why))
                    if options.live == Live::IfEnabled && case.needs_only_a_judge() =>
                {
                    let judged = case.all_assertions().filter(|it| it.is_judged()).count();
                    unjudged =
                        Some(format!("{} skipped, since {why}", count(judged, "judged assertion")));
                    Arc::make_mut(&mut case).retain_assertions(|it| !it.is_judged());
                    Ok(RealModel::NotNeeded)
                }
                other => other,
            };
            let case = &case;
            let default_timeout =
                if needs_model { settings.live_timeout } else { settings.timeout };
            let sandbox =
                real_model.is_ok().then(|| SandboxPlan::new(&member.launcher, &case.sandbox));
            let skip = real_model.as_ref().err().map(Skip::to_string);
            let real_model = real_model.unwrap_or(RealModel::NotNeeded);
            let mut planned = Planned {
                key,
                mode: real_model.mode_in(case.suite),
                model: match &real_model {
                    RealModel::Live { agent, .. } if case.suite == Suite::HumanLive => {
                        Some(agent.settings.model.clone())
                    }
                    _ => None,
                },
                recorded_as,
                checks: check::list_for(case),
                http: HttpMode::Direct,
                allowed_hosts: None,
                sandbox: sandbox.and_then(|it| self.problems.note(it)).flatten(),
                case: Arc::clone(case),
                launcher: Arc::clone(&member.launcher),
                catalog: Arc::clone(&member.catalog),
                skip,
                unjudged,
                real_model,
                timeout: options.timeout.or(case.timeout).unwrap_or(default_timeout),
                retries: options.retries.or(case.retries).unwrap_or(settings.retries),
                trials: options.trials.or(case.trials).unwrap_or(1),
            };
            planned.settle_http(options);
            if options.live.records() && (needs_model || planned.http == HttpMode::Record) {
                self.problems.note(planned.require_all_trials());
            }
            // Nobody has read the arguments that a real model will give.
            if planned.mode == Mode::Live
                && planned.skip.is_none()
                && planned.sandbox.is_none()
                && let Some(problem) = SandboxPlan::obstacle(&member.launcher, &case.sandbox)
            {
                self.problems.push(problem);
            }
            if options.debugger.is_some() {
                (planned.timeout, planned.retries, planned.trials) = (debugging::NEVER, 0, 1);
            }
            if planned.skip.is_none() {
                self.check(&planned, options);
            }
            self.plan.cases.push(planned);
        }
    }

    fn real_model(&mut self, model: Option<&String>, options: &Options) -> Result<RealModel, Skip> {
        let env = &self.loaded.project.env;
        if !matches!(options.live, Live::Never(_)) {
            self.problems.note(env.require_clear_switch());
        }
        match (options.live, env.live_enabled()) {
            (Live::Never(reason), _) => return Err(Skip::ByCommand(reason)),
            (Live::Required | Live::Record | Live::RecordStale, Err(reason)) => {
                let flag = options.live.flag();
                let help = format!(
                    "set {}=1, {} and {} in the shell or in `.env`",
                    environment::ENABLE,
                    environment::LIVE[0],
                    environment::LIVE[1]
                );
                self.problems.push(
                    Problem::new(format!("{flag} needs a live model, but {reason}")).help(help),
                );
                return Err(reason.into());
            }
            (_, enabled) => enabled?,
        }
        if let Some(known) = self.endpoints.get(&model.cloned()) {
            return Ok(known.clone());
        }
        let settings = self
            .problems
            .note(env.live_settings(model.map(String::as_str)))
            .ok_or(Skip::WrongSettings)?;
        let endpoint = |settings: EndpointSettings, variables| {
            Arc::new(Endpoint::new(
                settings,
                variables,
                Arc::clone(&self.loaded.spawner.redactor),
                Arc::clone(&self.plan.given_up),
            ))
        };
        let is_shared = settings.judge == settings.agent;
        let agent = endpoint(settings.agent, environment::LIVE);
        let judge = if is_shared {
            Arc::clone(&agent)
        } else {
            endpoint(settings.judge, environment::JUDGE)
        };
        Ok(self.endpoints.entry(model.cloned()).or_insert(RealModel::Live { agent, judge }).clone())
    }

    /// What would go wrong only once money had been spent.
    fn check(&mut self, planned: &Planned, options: &Options) {
        let case = &planned.case;
        if matches!(case.policy, Policy::Ask) && !std::io::stdin().is_terminal() {
            self.problems.push(
                Problem::at(
                    &case.place,
                    "`approval = \"ask\"` needs a terminal, and stdin is none",
                )
                .help("use another policy, or leave the case out with --skip"),
            );
        }
        let settings = &planned.launcher.package.settings;
        let is_reused = case
            .agent
            .as_ref()
            .and_then(|it| settings.agents.get(it.choice.name()))
            .is_some_and(|it| matches!(&it.protocol, AgentProtocol::Web(web) if web.reuse));
        let has_files = !case.surroundings.files.is_empty() || !case.surroundings.copies.is_empty();
        // A denied call would then fail for want of its file, and the denial would seem to hold.
        if is_reused
            && !matches!(case.policy, Policy::AutoApprove)
            && has_files
            && !case.inputs.variables.contains("workdir")
        {
            let problem = Problem::at(
                &case.place,
                "this case's agent has `reuse = true`, so it does not run in the work directory, and would never find the case's files",
            );
            self.problems
                .push(problem.help("remove `reuse`, or tell the agent of `${{ workdir }}`"));
        }
        if let Some(wanted) = options.models.first().filter(|_| {
            options.live == Live::Replay
                && planned.recorded_as.is_none()
                && case.suite == Suite::HumanLive
        }) && let Some(Ok(recording)) = planned.read_recording(1)
            && recording.model != *wanted
        {
            let message = format!(
                "{} is recorded on `{}`, and not on `{wanted}`",
                planned.key, recording.model
            );
            self.problems.push(Problem::new(message).help("leave out --model, or record it"));
        }
        if planned.is_replayed() || planned.is_recorded(options) {
            for refusal in
                (1..=planned.trials).filter_map(|trial| planned.read_recording(trial)?.err())
            {
                // Recording again is the way out of a damaged file, but must not lose a newer one.
                if !options.live.records() || matches!(refusal.cause, Flaw::TooNew(_)) {
                    self.problems.push(Problem::new(refusal));
                }
            }
        }
        let has_own_cap = case.agent.as_ref().is_some_and(|agent| agent.max_cost.is_some());
        let mut priced = Vec::new();
        if let RealModel::Live { agent, judge } = &planned.real_model
            && (has_own_cap || options.max_cost.is_some())
        {
            let has_persona = case.agent.as_ref().is_some_and(|agent| agent.persona.is_some());
            if case.suite == Suite::HumanLive || has_persona {
                priced.push(&agent.settings.model);
            }
            if case.all_assertions().any(|it| it.is_judged()) {
                priced.push(&judge.settings.model);
            }
        }
        priced.extend(
            case.mocks
                .script
                .as_ref()
                .and_then(|script| script.model.as_ref())
                .filter(|_| has_own_cap),
        );
        let prices = &planned.launcher.package.settings.prices;
        if planned.model.as_ref().is_some_and(|it| !prices.contains_key(it)) {
            price::load_list();
        }
        for model in priced
            .into_iter()
            .filter(|model| price::cost(prices, model, Usage::default(), None).is_none())
        {
            self.problems
                .push(Problem::new(format!("a cost cap is set, but {}", price::how_to_set(model))));
        }
    }
}
