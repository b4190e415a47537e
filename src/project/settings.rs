//! The settings, from `agent-test.toml` or from the metadata in Cargo.toml.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};

use super::agents::{self, AgentProtocol, AgentSettings, WebSettings};
use super::lints::Lints;
use super::matrix::{self, KeysInSettings, Matrix};
use super::sandbox::SandboxSetting;
use super::sweep::SweepSettings;
use crate::base::text::suggest;
use crate::protocol::Risk;
use crate::source::{Cursor, Fields, Place, Problem, variables};
use std::path::Path;

/// The source of the tools that the harness registers. The others are named by their MCP server.
pub const HARNESS: &str = "harness";
pub const BUILTIN_AGENT: &str = "builtin";

pub(super) const KEYS: &[&str] = &[
    "enabled",
    "test-dir",
    "report-dir",
    "portable-paths",
    "timeout",
    "live-timeout",
    "slow-after",
    "retries",
    "fail-fast",
    "jobs",
    "live-jobs",
    "coverage",
    "prices",
    "request",
    "stream-usage",
    "ignored-files",
    "ignored-hosts",
    "volatile",
    "sandbox",
    "lint",
    "sweep",
    "secrets",
    "matrix",
    "harness",
    "mcp",
    "agents",
    "services",
    "profiles",
];
pub(super) const ATTEMPT_VARIABLES: &[&str] =
    &["package", "env.", "workdir", "group_dir", "objective", "attempt.id", "services.", "matrix."];
const RUN_VARIABLES: &[&str] = &["package", "env."];
pub const RISKS: &[(&str, Risk)] =
    &[("low", Risk::Low), ("medium", Risk::Medium), ("high", Risk::High)];

#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: bool,
    pub test_dir: PathBuf,
    pub report_dir: PathBuf,
    pub portable_paths: bool,
    pub timeout: Duration,
    pub live_timeout: Duration,
    pub slow_after: Option<Duration>,
    pub retries: usize,
    pub fail_fast: bool,
    pub jobs: Option<usize>,
    pub live_jobs: Option<usize>,
    pub coverage_enabled: bool,
    pub tool_threshold: Option<f64>,
    pub line_threshold: Option<f64>,
    pub prices: BTreeMap<String, Price>,
    pub request: Map<String, Value>,
    pub stream_usage: bool,
    pub ignored_files: Vec<String>,
    pub ignored_hosts: Vec<String>,
    pub volatile: Vec<regex::Regex>,
    pub sandbox: SandboxSetting,
    pub lints: Lints,
    pub sweep: SweepSettings,
    pub secrets: Vec<String>,
    pub matrix: Matrix,
    pub matrix_keys: KeysInSettings,
    pub harness: Option<Program>,
    pub mcp: BTreeMap<String, McpServer>,
    pub agents: BTreeMap<String, AgentSettings>,
    pub services: BTreeMap<String, ServiceSettings>,
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// For a thousand searches of the provider's own.
    pub searches: Option<f64>,
}

/// Something to start. Its strings may hold variables.
#[derive(Clone, Debug)]
pub struct Program {
    pub executable: Executable,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Executable {
    Command(String),
    /// A bin target of the workspace.
    Bin(String),
    /// The package's `agent-test` test target.
    TestTarget,
}

#[derive(Clone, Debug)]
pub struct McpServer {
    pub transport: McpTransport,
    pub risks: Vec<ToolRisk>,
    pub reuse: bool,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum McpTransport {
    Stdio(Program),
    /// With a program, the runner starts the server itself.
    Http {
        url: String,
        headers: Vec<(String, String)>,
        program: Option<Program>,
    },
}

#[derive(Clone, Debug)]
pub struct ServiceSettings {
    /// With none, `mocks.http` answers.
    pub program: Option<Program>,
    pub reuse: bool,
}

#[derive(Clone, Debug)]
pub struct ToolRisk {
    pub tool: String,
    pub risk: Risk,
    pub place: Place,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            test_dir: "tests/ai".into(),
            report_dir: "tests/report".into(),
            portable_paths: cfg!(windows),
            timeout: Duration::from_secs(30),
            live_timeout: Duration::from_secs(300),
            slow_after: None,
            retries: 0,
            fail_fast: false,
            jobs: None,
            live_jobs: None,
            coverage_enabled: true,
            tool_threshold: None,
            line_threshold: None,
            prices: BTreeMap::new(),
            request: Map::new(),
            stream_usage: false,
            ignored_files: Vec::new(),
            ignored_hosts: Vec::new(),
            volatile: Vec::new(),
            sandbox: SandboxSetting::default(),
            lints: Lints::default(),
            sweep: SweepSettings::default(),
            secrets: Vec::new(),
            matrix: Matrix::default(),
            matrix_keys: KeysInSettings::default(),
            harness: None,
            mcp: BTreeMap::new(),
            agents: BTreeMap::new(),
            services: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// Whether tools of this source work on a server that the runner does not start.
    pub fn is_remote(&self, source: &str) -> bool {
        let server = self.mcp.get(source);
        server.is_some_and(|it| matches!(it.transport, McpTransport::Http { program: None, .. }))
    }

    /// `tables` from weakest to strongest; the chosen profile of each then goes over them all.
    pub fn read(tables: &[Cursor<'_>], profile: Option<&str>) -> Self {
        let mut settings = Self::default();
        for table in tables {
            settings.apply(*table, KEYS);
        }
        let profile_keys = &KEYS[..KEYS.len() - 1];
        for (name, table) in tables.iter().flat_map(|table| profiles(*table)) {
            // A mistake in a profile shows now, not on the day that CI first uses it.
            let mut unused = Self::default();
            (if Some(name) == profile { &mut settings } else { &mut unused })
                .apply(table, profile_keys);
        }
        settings
    }

    fn apply(&mut self, table: Cursor<'_>, keys: &[&'static str]) {
        fn set<T>(setting: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *setting = value;
            }
        }
        let Some(fields) = table.fields(keys) else { return };
        for key in ["harness", "mcp", "services"] {
            self.matrix_keys
                .of_tools
                .extend(fields.get(key).into_iter().flat_map(matrix::keys_named_in));
        }
        self.matrix_keys
            .of_requests
            .extend(fields.get("request").into_iter().flat_map(matrix::keys_named_in));
        self.matrix_keys
            .by_agent
            .extend(named(&fields, "agents", |_, it| Some(matrix::keys_named_in(it))));
        set(&mut self.enabled, fields.read("enabled", Cursor::flag));
        set(&mut self.test_dir, fields.read("test-dir", folder));
        set(&mut self.report_dir, fields.read("report-dir", folder));
        set(&mut self.portable_paths, fields.read("portable-paths", Cursor::flag));
        set(&mut self.timeout, fields.read("timeout", Cursor::timeout));
        set(&mut self.live_timeout, fields.read("live-timeout", Cursor::timeout));
        set(&mut self.slow_after, fields.read("slow-after", Cursor::timeout).map(Some));
        set(&mut self.retries, fields.read("retries", Cursor::count));
        set(&mut self.fail_fast, fields.read("fail-fast", Cursor::flag));
        set(&mut self.jobs, fields.read("jobs", Cursor::positive).map(Some));
        set(&mut self.live_jobs, fields.read("live-jobs", Cursor::positive).map(Some));
        if let Some(coverage) =
            fields.read("coverage", |it| it.fields(&["enabled", "threshold", "lines-threshold"]))
        {
            set(&mut self.coverage_enabled, coverage.read("enabled", Cursor::flag));
            set(
                &mut self.tool_threshold,
                coverage.read("threshold", |it| it.up_to(100.0)).map(Some),
            );
            set(
                &mut self.line_threshold,
                coverage.read("lines-threshold", |it| it.up_to(100.0)).map(Some),
            );
        }
        self.prices.extend(named(&fields, "prices", |_, it| price(it)));
        self.request.extend(named(&fields, "request", request_field));
        set(&mut self.stream_usage, fields.read("stream-usage", Cursor::flag));
        self.ignored_files.extend(fields.list("ignored-files", ignored_pattern));
        self.ignored_hosts.extend(fields.list("ignored-hosts", host_pattern));
        self.volatile.extend(fields.list("volatile", Cursor::regex));
        self.sandbox =
            self.sandbox.under(&fields.read("sandbox", SandboxSetting::read).unwrap_or_default());
        self.lints =
            self.lints.clone().under(&fields.get("lint").map(Lints::read).unwrap_or_default());
        if let Some(table) = fields.get("sweep") {
            self.sweep.add(table);
        }
        if let Some(table) = fields.get("matrix") {
            self.matrix = std::mem::take(&mut self.matrix).under(Matrix::read(table));
        }
        self.secrets.extend(fields.list("secrets", Cursor::name));
        let harness = fields.read("harness", |it| it.fields(&["bin", "command", "args", "env"]));
        set(&mut self.harness, harness.and_then(|it| program(&it, ATTEMPT_VARIABLES)).map(Some));
        self.mcp.extend(named(&fields, "mcp", mcp_server));
        self.agents.extend(named(&fields, "agents", agents::read));
        self.services.extend(named(&fields, "services", service));
    }

    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        let servers = self.mcp.values().filter_map(|server| match &server.transport {
            McpTransport::Stdio(program) => Some(program),
            McpTransport::Http { program, .. } => program.as_ref(),
        });
        let services = self.services.values().filter_map(|it| it.program.as_ref());
        self.harness
            .iter()
            .chain(servers)
            .chain(services)
            .chain(self.agents.values().map(|agent| &agent.program))
    }

    /// Every text of the settings that is given to a subject, with the name that it goes under, if any.
    pub fn passed_on(&self) -> impl Iterator<Item = (&str, &str)> {
        fn pairs(pairs: &[(String, String)]) -> impl Iterator<Item = (&str, &str)> {
            pairs.iter().map(|(name, text)| (name.as_str(), text.as_str()))
        }
        let of_programs = self
            .programs()
            .flat_map(|it| pairs(&it.env).chain(it.args.iter().map(|arg| ("", arg.as_str()))));
        let urls = self.mcp.values().filter_map(|server| match &server.transport {
            McpTransport::Http { url, headers, .. } => {
                Some(pairs(headers).chain([("", url.as_str())]))
            }
            McpTransport::Stdio(_) => None,
        });
        of_programs.chain(urls.flatten()).chain(self.web_agents().flat_map(|it| pairs(&it.headers)))
    }

    pub fn web_agents(&self) -> impl Iterator<Item = &WebSettings> {
        self.agents.values().filter_map(|it| match &it.protocol {
            AgentProtocol::Web(web) => Some(&**web),
            _ => None,
        })
    }
}

pub fn profiles_in(tables: &[Cursor<'_>]) -> Vec<String> {
    tables.iter().flat_map(|it| profiles(*it)).map(|(name, _)| name.to_owned()).collect()
}

pub fn require_profile(profile: Option<&str>, known: &[String]) -> Result<(), Problem> {
    let Some(name) = profile.filter(|name| !known.iter().any(|it| it == name)) else {
        return Ok(());
    };
    let hint = suggest(name, known.iter().map(String::as_str));
    Err(Problem::new(format!("unknown profile `{name}`"))
        .help(format!("{hint} (for a build profile, use --cargo-profile)")))
}

pub fn profiles(table: Cursor<'_>) -> Vec<(&str, Cursor<'_>)> {
    let entries = table.child("profiles").map(Cursor::entries).unwrap_or_default();
    entries.into_iter().filter_map(|(name, table)| Some((name.as_text()?, table))).collect()
}

pub(super) fn named<'a, T>(
    fields: &Fields<'a>,
    key: &str,
    read: impl Fn(Cursor<'a>, Cursor<'a>) -> Option<T>,
) -> Vec<(String, T)> {
    let entries = fields.get(key).map(Cursor::entries).unwrap_or_default();
    entries
        .into_iter()
        .filter_map(|(name, value)| Some((name.name()?, read(name, value)?)))
        .collect()
}

fn folder(cursor: Cursor<'_>) -> Option<PathBuf> {
    variables::check(cursor, &[]);
    cursor.name().map(PathBuf::from)
}

fn ignored_pattern(cursor: Cursor<'_>) -> Option<String> {
    let pattern = cursor.name()?.trim_start_matches("./").trim_end_matches('/').to_owned();
    if pattern.chars().all(|c| "*?/.".contains(c)) {
        cursor.reject("this would ignore every file")
    } else {
        Some(pattern)
    }
}

fn host_pattern(cursor: Cursor<'_>) -> Option<String> {
    let pattern = cursor.name()?;
    if pattern.contains("://") {
        cursor.reject("this is a URL; give only its host, or its host and port")
    } else if pattern.chars().all(|c| "*?.:".contains(c)) {
        cursor.reject("this would ignore every host")
    } else {
        Some(pattern)
    }
}

fn price(table: Cursor<'_>) -> Option<Price> {
    let fields = table.fields(&["input", "output", "searches"])?;
    let [input, output] = ["input", "output"].map(|key| fields.require(key)?.amount());
    Some(Price {
        input: input?,
        output: output?,
        searches: fields.read("searches", Cursor::amount),
    })
}

fn request_field(name: Cursor<'_>, value: Cursor<'_>) -> Option<Value> {
    variables::check(value, ATTEMPT_VARIABLES);
    match name.as_text()? {
        key @ ("model" | "messages" | "tools") => {
            name.reject(format!("`{key}` is set by the runner, not by `request`"))
        }
        _ => Some(value.value()),
    }
}

pub(super) fn program(fields: &Fields<'_>, known_variables: &[&str]) -> Option<Program> {
    variables::check(fields.table, known_variables);
    let (kind, value) = fields.one_of(&["command", "bin"])?;
    let mut args = Vec::new();
    let executable = if kind == "bin" {
        Executable::Bin(value.name()?)
    } else {
        let mut words = value.argv()?;
        args = words.split_off(1);
        Executable::Command(words.pop()?)
    };
    args.extend(fields.list("args", Cursor::string));
    let env = named(fields, "env", |name, value| name.variable_name().and(value.string()));
    Some(Program { executable, args, env, place: value.place() })
}

pub(super) fn risks(fields: &Fields<'_>) -> Vec<ToolRisk> {
    let risks =
        named(fields, "risk", |name, risk| Some((risk.choice("risk", RISKS)?, name.place())));
    risks.into_iter().map(|(tool, (risk, place))| ToolRisk { tool, risk, place }).collect()
}

/// Those that a server's settings may name.
pub(super) fn variables_of(table: Cursor<'_>, is_reused: bool) -> Option<&'static [&'static str]> {
    if !is_reused {
        return Some(ATTEMPT_VARIABLES);
    }
    let mut needs_attempt = false;
    table.each_text(&mut |cursor, text| {
        let is_of_an_attempt = |it: &&str| {
            ATTEMPT_VARIABLES[2..]
                .iter()
                .any(|name| it == name || name.ends_with('.') && it.starts_with(name))
        };
        for variable in variables::named_in(text).filter(is_of_an_attempt) {
            needs_attempt = true;
            let message =
                format!("a reused server outlives the attempt, so it cannot use `{variable}`");
            cursor.refuse(message, "remove `reuse = true`, or the variable");
        }
    });
    (!needs_attempt).then_some(RUN_VARIABLES)
}

fn service(name: Cursor<'_>, table: Cursor<'_>) -> Option<ServiceSettings> {
    if name.as_text().is_some_and(|it| it.contains(['.', ' ', ':'])) {
        return name.reject(
            "a service's name is part of a variable, so it cannot hold a dot, a colon or a space",
        );
    }
    let fields = table.fields(&["command", "bin", "args", "env", "reuse"])?;
    if !fields.has("command") && !fields.has("bin") {
        fields.forbid(
            &["args", "env", "reuse"],
            "for a service that `mocks.http` answers for",
            "remove it, or give a `command` or a `bin`",
        );
        return Some(ServiceSettings { program: None, reuse: false });
    }
    let reuse = fields.read("reuse", Cursor::flag).unwrap_or(false);
    Some(ServiceSettings {
        program: Some(program(&fields, &[variables_of(table, reuse)?, &["port"]].concat())?),
        reuse,
    })
}

fn mcp_server(name: Cursor<'_>, table: Cursor<'_>) -> Option<McpServer> {
    if name.as_text().is_some_and(|name| name == HARNESS || name.contains('/')) {
        return name.reject(format!("a server's name cannot be `{HARNESS}` or hold a `/`"));
    }
    let fields =
        table.fields(&["command", "bin", "url", "args", "env", "headers", "risk", "reuse"])?;
    let reuse = fields.read("reuse", Cursor::flag).unwrap_or(false);
    let known_variables = variables_of(table, reuse)?;
    let is_started = fields.has("command") || fields.has("bin");
    let (_, value) = if is_started {
        fields.one_of(&["command", "bin"])
    } else {
        fields.one_of(&["command", "bin", "url"])
    }?;
    let transport = if let Some(url) = fields.get("url") {
        let program = if is_started {
            Some(program(&fields, &[known_variables, &["port"]].concat())?)
        } else {
            variables::check(table, known_variables);
            fields.forbid(
                &["args", "env"],
                "for a server that the runner does not start",
                "use `headers`, or give its `bin` or `command`",
            );
            None
        };
        McpTransport::Http {
            url: url.name()?,
            headers: named(&fields, "headers", |_, it| it.string()),
            program,
        }
    } else {
        fields.forbid(&["headers"], "for a server on stdio", "use `env`");
        McpTransport::Stdio(program(&fields, known_variables)?)
    };
    Some(McpServer { transport, risks: risks(&fields), reuse, place: value.place() })
}

impl Settings {
    /// If the default `report-dir` below `root` cannot be written, takes one in the user's cache.
    pub fn leave_a_read_only_checkout(&mut self, root: &Path) {
        let path = root.join(&self.report_dir);
        let is_default = self.report_dir == Self::default().report_dir;
        if is_default
            && !path.ancestors().find(|it| it.exists()).is_some_and(crate::sys::files::is_writable)
            && let Some(home) = std::env::home_dir()
        {
            let name = format!("{:016x}", crate::base::text::stable_hash(&root.to_string_lossy()));
            self.report_dir = home.join(".cache/agent-test").join(name);
        }
    }
}
