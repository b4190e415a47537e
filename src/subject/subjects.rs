//! The processes of one attempt, group or survey: started on first use in one directory, and stopped together.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::backlog::Backlog;
use super::harness::Harness;
use super::sandbox::Sandbox;
use super::{PackageLauncher, ToolResult, mcp, providers};
use crate::base::sync::lock;
use crate::case::Fetch;
use crate::case::catalog::{Catalog, ToolInfo};
use crate::conversation::Extra;
use crate::evidence::AttemptError;
use crate::handle::AttemptHandle;
use crate::model::gateway::server::Door;
use crate::project::settings::{HARNESS, McpTransport, Program};
use crate::protocol::{TEMPDIR_VAR, ToolDescription, WORKDIR_VAR};
use crate::source::variables::{VariableError, Variables};
use crate::sys::process::{Launch, Printed, Process};
use crate::sys::watcher::Watcher;
use crate::workdir;
use std::sync::atomic::{AtomicBool, Ordering};

/// How long a subject may take to exit once it has been told that the attempt is over.
pub(super) const EXIT_GRACE: Duration = Duration::from_secs(2);

pub struct Subjects {
    pub launcher: Arc<PackageLauncher>,
    pub directory: PathBuf,
    /// Every process here gets the `env` that is set on these.
    pub variables: Arc<Mutex<Variables>>,
    /// Names the gateway. Only the harness and command agents get it.
    pub model_env: Vec<(&'static str, String)>,
    /// What the harness and command agents do not inherit.
    pub withheld: Vec<String>,
    /// The gateway's origin and the attempt's key, if the case has an agent.
    pub gateway: Option<(String, String)>,
    /// For an agent that needs a key of its own.
    pub gateway_door: Option<Door>,
    pub sandbox: Option<Sandbox>,
    /// Only where a check needs the effects.
    pub watcher: Option<Arc<Watcher>>,
    /// Leads the subjects to the attempt's proxy, if it has one.
    pub proxy_env: OnceLock<Vec<(String, std::ffi::OsString)>>,
    /// Only in a closed run.
    pub hooks_watcher: Option<Arc<Watcher>>,
    /// The command that the harness is started under.
    pub debugger: Option<Vec<String>>,
    pub handle: AttemptHandle,
    /// Of an agent that reports on its stdout.
    pub(super) backlog: OnceLock<Arc<Backlog>>,
    /// Whether it takes and hands on the servers with `reuse = true`.
    pub may_reuse: bool,
    has_retired_servers: AtomicBool,
    harness: OnceCell<Harness>,
    servers: BTreeMap<String, OnceCell<Arc<mcp::Server>>>,
    processes: Mutex<Vec<(Arc<Process>, Lifetime)>>,
    /// Of reused servers, taken before they go on to another attempt.
    output: Mutex<Vec<Printed>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    Subject,
    /// What a set-up hook starts in the background lasts until after teardown.
    Hook,
    /// It lasts as long.
    Service,
}

impl Subjects {
    pub fn new(launcher: &Arc<PackageLauncher>, directory: PathBuf, handle: AttemptHandle) -> Self {
        let mut variables = launcher.variables();
        variables.set("workdir", directory.display().to_string());
        variables.set_env(WORKDIR_VAR, &directory.display().to_string());
        variables.set_env(TEMPDIR_VAR, &workdir::scratch_of(&directory).display().to_string());
        Self {
            launcher: Arc::clone(launcher),
            directory,
            variables: Arc::new(Mutex::new(variables)),
            model_env: Vec::new(),
            withheld: Vec::new(),
            gateway: None,
            gateway_door: None,
            sandbox: None,
            watcher: None,
            hooks_watcher: None,
            proxy_env: OnceLock::new(),
            debugger: None,
            handle,
            backlog: OnceLock::new(),
            may_reuse: true,
            has_retired_servers: AtomicBool::new(false),
            harness: OnceCell::new(),
            servers: launcher
                .package
                .settings
                .mcp
                .keys()
                .map(|name| (name.clone(), OnceCell::new()))
                .collect(),
            processes: Mutex::default(),
            output: Mutex::default(),
        }
    }

    pub fn variables(&self) -> std::sync::MutexGuard<'_, Variables> {
        lock(&self.variables)
    }

    pub fn export(&self, name: &str, value: &str) {
        self.launcher.note_variable(name, value);
        self.variables().set_env(name, value);
    }

    /// The `request` setting, for the requests that the runner makes itself.
    pub fn request_fields(&self) -> Result<Extra, VariableError> {
        let variables = self.launcher.for_settings(self.variables().clone());
        let fields = self.launcher.package.settings.request.iter();
        fields.map(|(key, value)| Ok((key.clone(), variables.value(value)?))).collect()
    }

    pub fn launch_agent(
        &self,
        label: String,
        program: &Program,
        lifetime: Lifetime,
        objective: Option<&str>,
    ) -> Result<Launch, AttemptError> {
        let mut variables = self.variables().clone();
        if let Some(text) = objective {
            variables.set("objective", text);
        }
        match lifetime {
            Lifetime::Hook | Lifetime::Service => {
                let launch = self.launcher.launch(
                    label,
                    program,
                    self.with_model(variables),
                    &self.directory,
                )?;
                Ok(Launch { watcher: self.hooks_watcher.clone(), ..launch })
            }
            Lifetime::Subject => self.launch_subject(label, program, variables, false),
        }
    }

    fn with_model(&self, mut variables: Variables) -> Variables {
        for (name, value) in &self.model_env {
            if !variables.own_env().contains_key(*name) {
                variables.set_env(name, value);
            }
        }
        variables
    }

    /// `is_reached` is for a server that the runner connects to.
    pub(super) fn launch_subject(
        &self,
        label: String,
        program: &Program,
        variables: Variables,
        is_reached: bool,
    ) -> Result<Launch, AttemptError> {
        let mut variables = self.with_model(variables);
        if let Some((origin, key)) = &self.gateway {
            providers::name_the_gateway(
                &mut variables,
                program,
                &self.launcher.project.env,
                origin,
                key,
            );
        }
        let launch = self.launcher.launch(label, program, variables, &self.directory)?;
        self.confined(
            Launch { withheld: self.withheld.clone(), ..launch },
            self.sandbox.as_ref(),
            is_reached,
        )
    }

    /// Without the shell's credentials, and in the sandbox and under the watcher where there are any.
    fn confined(
        &self,
        mut launch: Launch,
        sandbox: Option<&Sandbox>,
        is_reached: bool,
    ) -> Result<Launch, AttemptError> {
        if let Some(sandbox) = sandbox {
            sandbox.confine(&self.launcher, &mut launch, is_reached)?;
        }
        launch.watcher.clone_from(&self.watcher);
        // First, so that a setting or the case can still say otherwise.
        launch.env.splice(..0, self.proxy_env.get().cloned().unwrap_or_default());
        let PackageLauncher { project, package, .. } = &*self.launcher;
        let unnamed =
            project.env.credentials.iter().filter(|it| !package.settings.secrets.contains(it));
        launch.withheld.extend(unnamed.cloned());
        Ok(launch)
    }

    /// `is_reached` is for a server that the runner connects to.
    pub(super) fn confined_server(
        &self,
        name: &str,
        launch: Launch,
        is_reached: bool,
    ) -> Result<Launch, AttemptError> {
        if !self.is_reused(name) {
            return self.confined(launch, self.sandbox.as_ref(), is_reached);
        }
        self.confined_for_reuse(launch, is_reached)
    }

    pub(super) fn confined_for_reuse(
        &self,
        launch: Launch,
        is_reached: bool,
    ) -> Result<Launch, AttemptError> {
        let launch = self.confined(launch, self.reuse_sandbox(), is_reached)?;
        self.allow_what_reused_servers_may_do();
        Ok(Launch { watcher: self.watcher.as_ref().and_then(|it| it.for_reuse()), ..launch })
    }

    fn reuse_sandbox(&self) -> Option<&Sandbox> {
        self.launcher.reuse_sandbox(self.sandbox.as_ref()?, &self.directory)
    }

    fn allow_what_reused_servers_may_do(&self) {
        if let Some((own, shared)) = self.sandbox.as_ref().zip(self.reuse_sandbox()) {
            own.allowed.include(&shared.allowed);
        }
    }

    fn is_reused(&self, server: &str) -> bool {
        self.launcher.package.settings.mcp[server].reuse && self.can_reuse()
    }

    pub(super) fn can_reuse(&self) -> bool {
        self.may_reuse && (self.sandbox.is_none() || self.reuse_sandbox().is_some())
    }

    /// For a reused server that another attempt has started, with its watcher.
    pub(super) fn take_over(&self, watcher: Option<&Watcher>) {
        self.allow_what_reused_servers_may_do();
        if let Some(watcher) = watcher {
            watcher.report_to(self.watcher.as_deref());
        }
    }

    pub(super) fn keep_output(&self, printed: Vec<Printed>) {
        lock(&self.output).extend(printed);
    }

    /// Has the reused servers stopped with the other subjects.
    pub fn retire_servers(&self) {
        self.has_retired_servers.store(true, Ordering::Relaxed);
    }

    /// Whether the runner has not started the server, so that it cannot see or confine what that does.
    pub fn is_remote(&self, server: &str) -> bool {
        let transport = &self.launcher.package.settings.mcp[server].transport;
        matches!(transport, McpTransport::Http { program: None, .. })
    }

    /// Keeps a process, so that it is stopped with the others and its output is logged.
    pub fn adopt(&self, process: Process, lifetime: Lifetime) -> Arc<Process> {
        let process = Arc::new(process);
        self.adopt_shared(&process, lifetime);
        process
    }

    pub(super) fn adopt_shared(&self, process: &Arc<Process>, lifetime: Lifetime) {
        lock(&self.processes).push((Arc::clone(process), lifetime));
    }

    /// Waits until what the agent has reported so far is logged.
    pub async fn catch_up(&self) {
        if let Some(backlog) = self.backlog.get() {
            backlog.until_empty().await;
        }
    }

    pub async fn harness(&self) -> Result<&Harness, AttemptError> {
        self.harness.get_or_try_init(|| Harness::start(self, Lifetime::Subject, Vec::new())).await
    }

    /// A panic or an exit of the harness that no command has run into.
    pub fn harness_crash(&self) -> Option<AttemptError> {
        self.harness.get()?.crash()
    }

    pub(super) async fn server(&self, name: &str) -> Result<&mcp::Server, AttemptError> {
        let config = &self.launcher.package.settings.mcp[name];
        let start = || async {
            let fits = |it: &mcp::Server| {
                it.is_confined == self.sandbox.is_some()
                    && it.watcher().is_some() == self.watcher.is_some()
            };
            match self.is_reused(name).then(|| self.launcher.take_idle(name, fits)).flatten() {
                Some(server) => {
                    self.take_over(server.watcher());
                    Ok(server)
                }
                None => mcp::Server::start(self, name, config).await.map(Arc::new),
            }
        };
        if let Some(watcher) = self.watcher.as_ref().filter(|_| self.is_remote(name)) {
            watcher.miss(&format!("the runner has not started the MCP server `{name}`"));
        }
        let server = self.servers[name].get_or_try_init(start).await;
        server.map(Arc::as_ref).map_err(|error: AttemptError| error.at(&config.place))
    }

    pub async fn start_source_of(&self, tool: &ToolInfo) -> Result<(), AttemptError> {
        if tool.source == HARNESS {
            self.harness().await.map(drop)
        } else {
            self.server(&tool.source).await.map(drop)
        }
    }

    /// Of the servers that have been started.
    pub(super) fn server_instructions(&self) -> Vec<String> {
        self.servers.values().filter_map(|server| server.get()?.instructions()).collect()
    }

    /// Runs the real tool. An error is a crash.
    pub async fn call(&self, tool: &ToolInfo, args: Value) -> Result<ToolResult, AttemptError> {
        if tool.source == HARNESS {
            return self.harness().await?.call_tool(&tool.described.name, args).await;
        }
        self.server(&tool.source).await?.call(tool, args, &self.handle).await
    }

    /// Reads a resource, or gets a prompt. An error is a crash.
    pub async fn fetch(
        &self,
        fetch: &Fetch,
        name: &str,
        args: &Value,
    ) -> Result<ToolResult, AttemptError> {
        self.server(&fetch.server).await?.fetch(fetch.what, name, args).await
    }

    /// The catalog is from before the run. This refuses to go on with it once a server has changed the
    /// tool `only`, or any tool.
    pub async fn require_same_tools(
        &self,
        catalog: &Catalog,
        only: Option<&ToolInfo>,
    ) -> Result<(), AttemptError> {
        for (name, server) in
            self.servers.iter().filter_map(|(name, server)| Some((name, server.get()?)))
        {
            let Some(now) = server.changed_tools().await? else { continue };
            let config = &self.launcher.package.settings.mcp[name];
            let essence = |tool: &ToolDescription| {
                let is_risk_set = config.risks.iter().any(|it| it.tool == tool.name);
                let is_wanted = only
                    .is_none_or(|only| only.source == *name && only.described.name == tool.name);
                is_wanted.then(|| {
                    (
                        tool.name.clone(),
                        (tool.risk.filter(|_| !is_risk_set), tool.parameters.clone()),
                    )
                })
            };
            let before = catalog
                .tools
                .iter()
                .filter(|it| it.source == *name)
                .filter_map(|it| essence(&it.described));
            if before.collect::<HashMap<_, _>>() != now.iter().filter_map(essence).collect() {
                let message = format!(
                    "the MCP server `{name}` changed its tools during the attempt, and the runner knows only those that it listed before the run"
                );
                return Err(AttemptError::runtime(message).at(&config.place));
            }
        }
        Ok(())
    }

    /// Why what this call does to files would not show in the directory, if it would not.
    pub fn works_elsewhere(&self, tool: &ToolInfo, args: &Value) -> Option<String> {
        let server = self.launcher.package.settings.mcp.get(&tool.source)?;
        let is_relative_path = |(key, value): (&String, &Value)| {
            ["path", "file", "dir"].iter().any(|word| key.to_lowercase().ends_with(word))
                && value.as_str().is_some_and(|it| !it.contains(&*self.directory.to_string_lossy()))
        };
        let names_workdir = args.to_string().contains(&*self.directory.to_string_lossy());
        let is_told_where = args.as_object().into_iter().flatten().any(|(_, it)| {
            it.as_str().is_some_and(|it| Path::new(it).starts_with(&self.directory))
        });
        let current_dir = || self.servers[&tool.source].get()?.process()?.current_dir();
        let place = match &server.transport {
            _ if is_told_where
                || names_workdir
                    && !args.as_object().into_iter().flatten().any(is_relative_path) =>
            {
                return None;
            }
            McpTransport::Http { program: None, .. } => "is at a `url`",
            _ if server.reuse => "has `reuse = true`, and so runs in the package",
            _ if current_dir()
                .is_some_and(|it| it.exists() && !it.starts_with(&self.directory)) =>
            {
                "has changed to another directory"
            }
            _ => return None,
        };
        Some(format!(
            "the MCP server `{}` {place}, and `{}` was given no path in the work directory",
            tool.source, tool.name
        ))
    }

    /// After an orderly end the subjects may exit by themselves, and reused servers are handed on.
    pub async fn stop_subjects(&self, is_orderly: bool) {
        if let Some(harness) = self.harness.get() {
            harness.hang_up();
        }
        let servers = self.servers.iter().filter_map(|(name, server)| Some((name, server.get()?)));
        let stop_server = |(name, server): (&String, &Arc<mcp::Server>)| {
            let (name, server) = (name.clone(), Arc::clone(server));
            async move {
                let is_reused =
                    self.is_reused(&name) && !self.has_retired_servers.load(Ordering::Relaxed);
                if !is_reused || !is_orderly || !server.is_usable() {
                    server.stop(is_orderly).await;
                }
                lock(&self.output).extend(server.take_output());
                if is_reused && is_orderly && server.is_usable() {
                    if let Some(watcher) = server.watcher() {
                        watcher.report_to(None);
                    }
                    self.launcher.put_idle(name, server);
                }
            }
        };
        join_all(servers.map(stop_server)).await;
        self.stop_processes(
            Lifetime::Subject,
            if is_orderly { EXIT_GRACE } else { Duration::ZERO },
        )
        .await;
    }

    pub fn process_ids(&self) -> Vec<i32> {
        lock(&self.processes)
            .iter()
            .filter(|(it, _)| !it.has_exited())
            .map(|(it, _)| it.id())
            .collect()
    }

    /// What each subject has written to stderr, with its secrets.
    pub fn unmasked_stderr(&self) -> Vec<Vec<u8>> {
        let processes = lock(&self.processes);
        let subjects = processes.iter().filter(|(_, lifetime)| *lifetime == Lifetime::Subject);
        subjects.map(|(it, _)| it.stderr.unmasked()).collect()
    }

    async fn stop_processes(&self, lifetime: Lifetime, grace: Duration) {
        let processes = lock(&self.processes).clone();
        join_all(
            processes
                .iter()
                .filter(|(_, its)| *its == lifetime)
                .map(|(process, _)| process.stop(grace)),
        )
        .await;
    }

    /// Stops what hooks left running, and returns what all the processes printed.
    pub async fn close(&self) -> Vec<Printed> {
        self.stop_processes(Lifetime::Hook, Duration::ZERO).await;
        self.stop_processes(Lifetime::Service, Duration::ZERO).await;
        self.take_output()
    }

    pub fn take_output(&self) -> Vec<Printed> {
        let mut output: Vec<_> =
            lock(&self.processes).iter().flat_map(|(process, _)| process.take_output()).collect();
        output.append(&mut lock(&self.output));
        output
    }
}
