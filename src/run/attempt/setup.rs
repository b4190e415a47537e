//! Makes an attempt: its first event, its variables and its session on the gateway.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::effects::EffectLog;
use super::{Attempt, Shared, Ticket};
use crate::base::random::random_token;
use crate::base::redact::MIN_DECLARED_CHARS;
use crate::base::sync::{blocking, lock};
use crate::base::text::{quoted_list, stable_hash};
use crate::case::Action;
use crate::case::policy::Policy;
use crate::check::{Check, Judge, Setting, Witness};
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, CaseStart, Cause, ErrorCode, Lint, Suite, log};
use crate::evidence::{Event, Locals};
use crate::model::common::masks::{Differences, Masks};
use crate::model::common::{dates, price};
use crate::model::gateway::server::APPROVAL_URL_VAR;
use crate::model::gateway::server::GatewayKey;
use crate::model::gateway::session::{Session, Setup};
use crate::model::lint::Linter;
use crate::model::source::recording::{self, Recording};
use crate::model::source::{NoSource, ReplaySource, ScriptSource, Sources};
use crate::project::lints::Lints;
use crate::run::group::OpenGroup;
use crate::run::plan::{Planned, RealModel};
use crate::source::variables::{MATRIX, ROW};
use crate::subject::agent::CallsSeen;
use crate::subject::sandbox::{HOME_VAR, Sandbox, SandboxPlan};
use crate::subject::{Subjects, agent};
use crate::sys::watcher::{StandIns, Watcher};
use crate::workdir;
use crate::workdir::Workdir;

pub fn missing_fixtures(planned: &Planned) -> Vec<String> {
    let folder = planned.launcher.package.fixtures_dir();
    let required = planned.case.surroundings.required_fixtures.iter();
    required
        .filter(|path| !folder.join(path).exists())
        .map(|path| path.display().to_string())
        .collect()
}

pub fn describe_missing(planned: &Planned, missing: &[String]) -> String {
    let folder = planned.launcher.project.relative(&planned.launcher.package.fixtures_dir());
    format!("missing from {folder}: {}", quoted_list(missing.iter().map(String::as_str)))
}

/// The recording to replay, if the attempt is a replay.
pub fn recording(planned: &Planned, ticket: Ticket) -> Result<Option<Recording>, AttemptError> {
    if !planned.mode.is_replay() {
        return Ok(None);
    }
    let path = planned.launcher.project.relative(&planned.recording_path(ticket.trial));
    let recording = planned.read_recording(ticket.trial).ok_or_else(|| {
        AttemptError::new(
            ErrorCode::ReplayMismatch,
            format!("there is no recording {path}; --record-stale makes it"),
        )
        .because((planned.recorded_trials() > 0).then_some(Cause::UnrecordedTrial))
    })?;
    let recording =
        recording.map_err(|cause| AttemptError::new(ErrorCode::ReplayMismatch, cause))?;
    match recording.cut_short_by {
        None => Ok(Some(recording)),
        Some(code) => {
            let message =
                format!("it ended so when {path} was recorded; --record-stale asks again");
            Err(AttemptError::new(code, message).because(Some(Cause::AsRecorded)))
        }
    }
}

/// The name that the agent is told to ask for.
fn model_name(planned: &Planned, recording: Option<&Recording>) -> String {
    match (&planned.case.mocks.script, &planned.real_model, recording) {
        (Some(script), ..) => script.model.clone(),
        (None, RealModel::Live { agent, .. }, _) => Some(agent.settings.model.clone()),
        (None, _, recording) => recording.map(|it| it.model.clone()),
    }
    .unwrap_or_else(|| price::SCRIPTED_MODEL.to_owned())
}

fn lints_of(planned: &Planned) -> Lints {
    let lints = planned.launcher.package.settings.lints.clone().under(&planned.case.lints);
    // Under a fault, the script misbehaves on purpose.
    if planned.case.is_under_fault {
        lints.allowing(&[Lint::UnofferedTool, Lint::ScriptedArguments])
    } else {
        lints
    }
}

/// `ignored-files` is part of it, since the log says nothing of those files.
fn inputs_digest(planned: &Planned) -> String {
    let Planned { case, catalog, launcher, .. } = planned;
    let data = case.inputs.fixtures.iter().map(|name| catalog.fixture(name).ok());
    let mut others =
        vec![json!(data.collect::<Vec<_>>()), json!(launcher.package.settings.ignored_files)];
    if !case.matrix.values.is_empty() {
        others.push(case.matrix.to_keys());
    }
    case.inputs.digest(case.row_values().as_ref(), &others.into())
}

fn setup_digest(planned: &Planned) -> String {
    let (case, lints) = (&planned.case, lints_of(planned));
    // Only what differs from the defaults, so that a new lint changes no digest.
    let levels = Lint::CHOICES.iter().map(|(name, lint)| (name, lint, lints.level(*lint, true)));
    let levels: Vec<_> = levels
        .filter(|(_, lint, level)| *level != Lints::default().level(**lint, true))
        .map(|(name, _, level)| json!([name, level]))
        .collect();
    let acting = case.steps.iter().filter(|it| !matches!(it.action, Action::Assert));
    let saved: Vec<_> = acting
        .map(|it| it.save.as_ref().filter(|name| case.inputs.variables.contains(*name)))
        .collect();
    format!(
        "{:016x}",
        stable_hash(
            &json!([levels, saved, planned.launcher.package.settings.ignored_hosts]).to_string()
        )
    )
}

pub fn case_start(
    shared: &Shared,
    ticket: Ticket,
    recording: Option<&Recording>,
    workdir: Option<&Workdir>,
) -> Box<CaseStart> {
    let planned = &shared.plan.cases[ticket.planned];
    let (case, agent) = (&planned.case, planned.case.agent.as_ref());
    let is_unrecorded = planned.mode.is_replay() && recording.is_none();
    Box::new(CaseStart {
        format_version: log::FORMAT_VERSION,
        run_id: shared.run_id.clone(),
        package: planned.key.package.clone(),
        suite: case.suite,
        case_id: case.id.clone(),
        mode: planned.mode,
        attempt: ticket.attempt,
        trial: (planned.trials > 1).then_some(ticket.trial),
        name: case.name.clone(),
        description: case.description.clone(),
        tags: case.tags.clone(),
        file: case.place.file.name.clone(),
        workdir: workdir.map(|it| it.path.display().to_string()),
        agent: agent.map(|it| it.choice.name().to_owned()),
        agent_traits: agent
            .map(|it| agent::of_case(it, &planned.launcher.package.settings).traits()),
        setup_digest: Some(setup_digest(planned)),
        harness_stamp: planned.launcher.harness_stamp(),
        model: agent.filter(|_| !is_unrecorded).map(|_| model_name(planned, recording)),
        approval: case.policy.name().to_owned(),
        expected_outcome: case.expected_outcome.as_ref().map(|(outcome, _)| *outcome),
        max_steps: agent.map(|it| it.max_steps),
        timeout_ms: planned.timeout.as_millis() as u64,
        seed: shared.plan.options.seed,
        sandbox: planned.sandbox.as_ref().map(SandboxPlan::in_force),
        dataset: case.row.as_ref().map(|row| row.dataset.id.clone()),
        row: case.row_values(),
        matrix: case.matrix.name.clone(),
        inputs_digest: Some(inputs_digest(planned)),
        rescored_from: None,
    })
}

/// The variables that a group's hooks have too. Returns `attempt.id`.
pub fn set_shared_variables(subjects: &Subjects, planned: &Planned, group_dir: &Path) -> String {
    let id = random_token()[..12].to_owned();
    let named = planned.case.surroundings.named_fixtures.iter();
    let fixtures: Value = named
        .filter_map(|name| Some((name.clone(), planned.catalog.fixture(name).ok()?.clone())))
        .collect();
    let mut variables = subjects.variables();
    variables.set("group_dir", group_dir.display().to_string());
    variables.set("attempt", json!({ "id": id }));
    variables.set("fixtures", fixtures);
    variables.set("objective", "");
    variables.set(MATRIX, planned.case.matrix.values.clone());
    if let Some(row) = planned.case.row_values() {
        variables.set(ROW, row);
    }
    id
}

impl<'a> Attempt<'a> {
    pub fn new(
        shared: &'a Shared,
        planned: &'a Planned,
        ticket: Ticket,
        recorder: &'a Arc<Recorder>,
        mut subjects: Subjects,
        group: Option<&OpenGroup>,
        recording: Option<Recording>,
    ) -> (Self, GatewayKey) {
        let (case, launcher) = (&*planned.case, &planned.launcher);
        let scratch = workdir::scratch_of(&subjects.directory);
        let group_subjects = group.and_then(OpenGroup::subjects);
        let group_dir = group_subjects.map_or(&scratch, |subjects| &subjects.directory).clone();
        for (name, value) in group_subjects
            .map(|subjects| subjects.variables().own_env().clone())
            .unwrap_or_default()
        {
            if !subjects.variables().own_env().contains_key(&name) {
                subjects.export(&name, &value);
            }
        }
        subjects.sandbox = planned.sandbox.as_ref().map(|plan| {
            let mut sandbox = Sandbox::new(plan, &subjects.directory);
            sandbox.own_folders.extend(
                group_subjects
                    .map(|it| it.directory.clone())
                    .into_iter()
                    .chain(shared.plan.options.profile_dir.clone()),
            );
            sandbox.allowed.open_ports([shared.gateway.door.address.port()]);
            sandbox
        });
        subjects.debugger.clone_from(&shared.plan.options.debugger);
        let home = subjects.sandbox.as_ref().map(Sandbox::home);
        if let Some(home) = &home {
            subjects.export(HOME_VAR, &home.display().to_string());
        }
        let named = [
            ("attempt.id", set_shared_variables(&subjects, planned, &group_dir)),
            ("workdir", subjects.directory.display().to_string()),
            ("tmpdir", scratch.display().to_string()),
            ("group_dir", group_dir.display().to_string()),
            ("gateway", shared.gateway.door.address.to_string()),
        ];
        // An attempt that is judged again has those of the one that was stored.
        let locals = recorder.facts(|facts| facts.locals.clone()).unwrap_or_else(|| {
            let of_service = |name: &String| {
                let url =
                    subjects.variables().text(&format!("${{{{ services.{name}.url }}}}")).ok()?;
                Some((format!("services.{name}"), url.trim_start_matches("http://").to_owned()))
            };
            let services = launcher.package.settings.services.keys().filter_map(of_service);
            let named = named
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .chain(services)
                .collect();
            let locals = Locals { named, sandbox_home: home.map(|it| it.display().to_string()) };
            recorder.log(Event::LocalsKnown(locals.clone()));
            locals
        });
        let roots = [("package", &launcher.package.root), ("workspace", &launcher.project.root)];
        let roots = roots.map(|(name, path)| (name.to_owned(), path.display().to_string()));
        // By name, so that a replay can put the secret back where a reply had it.
        let secrets = launcher.package.settings.secrets.iter().filter_map(|name| {
            let value =
                launcher.project.env.get(name).filter(|value| value.len() >= MIN_DECLARED_CHARS)?;
            Some((format!("env.{name}"), value.to_owned()))
        });

        let of_hosts = (recording.is_none() && planned.is_replayed())
            .then(|| planned.read_recording(ticket.trial)?.ok())
            .flatten();
        let recorded_on = recording
            .as_ref()
            .or(of_hosts.as_ref())
            .map(|it| &it.today)
            .filter(|it| !it.is_empty());
        let dates =
            recorded_on.and_then(|then| dates::pattern(&[then.clone(), dates::today()].concat()));
        let volatile = launcher.package.settings.volatile.iter().chain(&case.volatile).cloned();
        let masks = Masks::new(Differences {
            named: locals.named.into_iter().chain(roots).chain(secrets).collect(),
            workdir: Some(subjects.directory.clone()),
            home: locals.sandbox_home.map(Into::into).or_else(std::env::home_dir),
            redactor: Arc::clone(&recorder.redactor),
            volatile: volatile.chain(dates).collect(),
        });
        let seed = stable_hash(&format!(
            "{} {} {} {}",
            shared.plan.options.seed, case.id, ticket.trial, ticket.attempt
        ));
        let model = model_name(planned, recording.as_ref());
        let is_told = recording.as_ref().is_none_or(|it| it.server_instructions);
        let server_instructions = if is_told { &planned.catalog.instructions[..] } else { &[] };
        let mut sources = match (&planned.real_model, recording) {
            (RealModel::Live { agent, judge }, _) => {
                Sources::live(agent, judge, &shared.plan.budget, shared.plan.options.live.records())
            }
            (_, Some(recording)) => {
                let shown = launcher.project.relative(&planned.recording_path(ticket.trial));
                Sources::all(Arc::new(ReplaySource::new(
                    recording,
                    shown,
                    shared.plan.options.is_loose,
                    &masks,
                )))
            }
            (RealModel::Unavailable(why), _) => Sources::all(Arc::new(NoSource(why))),

            _ if case.suite == Suite::Capability => Sources::all(Arc::new(NoSource(
                "a capability case has no model, but one was asked; move the case to suites/scenario or suites/human-live",
            ))),
            _ => Sources::all(Arc::new(NoSource(
                "this case has no real model to ask; move it to suites/human-live",
            ))),
        };
        if let Some(script) = case.mocks.script.clone() {
            sources.agent = Arc::new(ScriptSource::new(
                script,
                Arc::clone(&subjects.variables),
                subjects.handle.clone(),
                seed,
            ));
        }
        let agent = case.agent.as_ref().map(|it| agent::of_case(it, &launcher.package.settings));
        let session = Session::new(Setup {
            recorder: Arc::clone(recorder),
            sources,
            attempt: subjects.handle.clone(),
            masks,
            model,
            prices: launcher.package.settings.prices.clone(),
            max_steps: case.agent.as_ref().map_or(usize::MAX, |agent| agent.max_steps),
            max_cost: case.agent.as_ref().and_then(|agent| agent.max_cost),
            timeout: planned.timeout,
            asks_for_usage: launcher.package.settings.stream_usage,
            watches_files: !matches!(case.policy, Policy::AutoApprove)
                && agent.as_ref().is_some_and(|it| it.calls_are_seen() != CallsSeen::Always),
            linter: Linter::new(lints_of(planned), case.mocks.script.is_some(), recorder),
            has_history: case.agent.as_ref().is_some_and(|it| !it.history.is_empty()),
            expects_tools: agent.as_ref().is_some_and(|it| it.has_own_tools()),
        });
        let gateway_key = shared.gateway.door.admit(&session, &subjects.handle);
        subjects.model_env = gateway_key.variables(&session.setup.model);
        subjects.gateway_door = Some(shared.gateway.door.clone());
        if case.agent.is_some() {
            subjects.withheld.clone_from(&launcher.project.env.withheld_from_agents);
            subjects.gateway = Some((gateway_key.origin.clone(), gateway_key.key.clone()));
        }
        subjects.export(APPROVAL_URL_VAR, &gateway_key.approval_url);
        subjects.export("AGENT_TEST_CASE", &case.id);
        subjects.export("AGENT_TEST_ATTEMPT", &ticket.attempt.to_string());
        subjects.export("AGENT_TEST_TRIAL", &ticket.trial.to_string());

        (
            Self {
                shared,
                planned,
                case,
                recorder,
                subjects,
                session,
                agent,
                server_instructions,
                seed,
                snapshots_taken: Default::default(),
                effects: None,
                http: None,
            },
            gateway_key,
        )
    }

    /// Has the subjects' effects logged.
    pub(super) fn watch(&mut self, effects: Arc<EffectLog>, stand_ins: Option<StandIns>) {
        let watcher = Watcher::new(effects.clone(), stand_ins);
        watcher.add_own_port(self.shared.gateway.door.address.port());
        (self.subjects.watcher, self.effects) = (Some(watcher), Some(effects));
        self.recorder.log(Event::Watching);
    }

    pub fn judge<'j>(
        &'j self,
        witness: &'j dyn Witness,
        checks: &'j [&'static Check],
    ) -> Judge<'j> {
        let setting = Setting {
            case: self.case,
            catalog: &self.planned.catalog,
            settings: &self.planned.launcher.package.settings,
            variables: &self.subjects.variables,
            redactor: &self.recorder.redactor,
            services: self,
            witness,
        };
        Judge::new(setting, checks, self.recorder)
    }

    /// Of the content of all that the case copies. Each fixture is read once in a run.
    pub async fn digest_of_copies(&self) -> String {
        let mut digests = String::new();
        for (from, _) in &self.case.surroundings.copies {
            let path = self.planned.launcher.package.fixtures_dir().join(from);
            let cell =
                Arc::clone(lock(&self.shared.fixture_digests).entry(path.clone()).or_default());
            let digest = cell.get_or_init(|| blocking(move || workdir::digest_of(&path))).await;
            digests += &format!("{digest:016x}");
        }
        format!("{:016x}", stable_hash(&digests))
    }

    /// The recording that replaces the stored one if the attempt passes.
    pub fn to_record(&self) -> Result<Option<Recording>, AttemptError> {
        if !self.planned.is_recorded(&self.shared.plan.options) {
            return Ok(None);
        }
        let http = self.http.as_ref().and_then(|it| it.traffic.recorded()).transpose()?;
        Ok(Some(Recording {
            format_version: if http.is_some() {
                recording::FORMAT_VERSION
            } else {
                recording::VERSION_WITHOUT_HTTP
            },
            case_id: self.case.id.clone(),
            model: self.session.setup.model.clone(),
            server_instructions: !self.server_instructions.is_empty(),
            today: Vec::new(),
            cut_short_by: None,
            result_codes: self.recorder.facts(recording::result_codes),
            exchanges: self.session.take_recorded(),
            http,
        }))
    }
}
