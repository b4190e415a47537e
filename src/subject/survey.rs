//! Asks a package's harness and MCP servers what they offer.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::sandbox::{Sandbox, SandboxPlan};
use super::services::{self, Service};
use super::{PackageLauncher, Subjects};
use crate::base::text::suggest;
use crate::case::catalog;
use crate::case::catalog::Catalog;
use crate::evidence::AttemptError;
use crate::evidence::denials::{DENIAL_HINT, is_denial};
use crate::handle::AttemptHandle;
use crate::project::sandbox::SandboxSetting;
use crate::project::settings::{BUILTIN_AGENT, HARNESS};
use crate::protocol::{Command, Description, ToolDescription};
use crate::source::variables::MATRIX;
use crate::source::{Place, Problem, Problems, show_duration};
use crate::workdir::Workdir;
use std::collections::BTreeMap;

/// Even where the attempts' timeout is shorter: a first start may have to fill caches.
const LEAST_TIMEOUT: Duration = Duration::from_secs(15);

/// What could not be asked is in `problems`, and leaves the catalog incomplete.
pub async fn survey(launcher: &Arc<PackageLauncher>, problems: &mut Problems) -> Catalog {
    let settings = &launcher.package.settings;
    let command_agents = settings.agents.keys().cloned().collect();
    let mut catalog = Catalog {
        fixtures: catalog::builtin_fixtures(),
        command_agents,
        servers: settings.mcp.keys().cloned().collect(),
        services: settings.services.keys().cloned().collect(),
        reaches_out: settings.sandbox.reaches_out(),
        matrix: settings.matrix.clone(),
        matrix_keys: settings.matrix_keys.clone(),
        ..Catalog::default()
    };
    let prepare = || {
        let plan = SandboxPlan::new(launcher, &SandboxSetting::default())?;
        let directory =
            Workdir::create(&launcher.project.root, plan.is_some()).map_err(Problem::new)?;
        let sandbox = plan.map(|plan| Sandbox::new(&plan, &directory.path));

        Ok::<_, Problem>((directory, sandbox))
    };
    let Some((directory, sandbox)) = problems.note(prepare()) else {
        return Catalog { incomplete: true, ..catalog };
    };
    let mut subjects = Subjects::new(launcher, directory.path.clone(), AttemptHandle::open().0);
    subjects.sandbox = sandbox;
    subjects.variables().set("group_dir", subjects.directory.display().to_string());
    subjects.variables().set("objective", "");
    let combinations = problems.note(settings.matrix.combinations(&settings.matrix_keys.of_tools));
    subjects
        .variables()
        .set(MATRIX, combinations.into_iter().flatten().next().unwrap_or_default().values);
    subjects.variables().set("attempt", serde_json::json!({"id": "survey"}));
    let _services = problems.note(start_services(&subjects).await);
    let (harness, servers) = tokio::join!(
        describe_harness(&subjects),
        join_all(settings.mcp.keys().map(|name| list_server(&subjects, name)))
    );
    let explain = |problem: Problem| {
        if subjects.sandbox.is_some() && is_denial(&problem.message) {
            problem.help(DENIAL_HINT)
        } else {
            problem
        }
    };
    let (harness, servers) = (
        harness.map_err(explain),
        Vec::from_iter(servers.into_iter().map(|it| it.map_err(explain))),
    );
    catalog.incomplete = harness.is_err() || servers.iter().any(Result::is_err);
    catalog.instructions = subjects.server_instructions();
    subjects.stop_subjects(!catalog.incomplete).await;
    subjects.close().await;

    catalog.harness = problems.note(harness).unwrap_or_default();
    refuse_duplicate_names(&catalog, problems);
    let (tools, fixtures) =
        (std::mem::take(&mut catalog.harness.tools), std::mem::take(&mut catalog.harness.fixtures));
    catalog.add_tools(HARNESS, tools);
    for (name, tools) in settings.mcp.keys().zip(servers) {
        catalog.add_tools(name, problems.note(tools).unwrap_or_default());
    }
    let files = crate::case::discover::named_data(&launcher.package, &launcher.project.root);
    for (name, _) in fixtures.iter().filter(|(name, _)| files.contains_key(name)) {
        problems.push(
            Problem::new(format!(
                "the fixture `{name}` is both in fixtures/data and in the harness"
            ))
            .help("keep one"),
        );
    }
    catalog
        .fixtures
        .extend(fixtures.into_iter().map(|(name, data)| (name, catalog::given(data))).chain(files));
    catalog
}

async fn in_time<T>(
    subjects: &Subjects,
    what: &str,
    place: &Place,
    ask: impl Future<Output = Result<T, AttemptError>>,
) -> Result<T, Problem> {
    let limit = subjects.launcher.package.settings.timeout.max(LEAST_TIMEOUT);
    match tokio::time::timeout(limit, ask).await {
        Ok(answer) => answer.map_err(|error| Problem::at(place, error.message)),
        Err(_) => Err(Problem::at(
            place,
            format!("{what} did not list its tools within {}", show_duration(limit)),
        )
        .help("start it by hand to see what it waits for, or raise `timeout`")),
    }
}

/// A server may need its database before it lists its tools.
async fn start_services(subjects: &Subjects) -> Result<Vec<Arc<Service>>, Problem> {
    /// Nothing listens there.
    const DISCARD_PORT: u16 = 9;
    let settings = &subjects.launcher.package.settings;
    let (mut ports, mut started): (BTreeMap<_, _>, _) =
        (settings.services.keys().map(|it| (it, DISCARD_PORT)).collect(), Vec::new());
    for (name, service) in &settings.services {
        subjects.variables().set("services", services::variable(ports.clone().into_iter()));
        let is_named =
            settings.passed_on().any(|(_, text)| text.contains(&format!("services.{name}.")));
        if let Some(program) = service
            .program
            .as_ref()
            .filter(|_| is_named && (settings.harness.is_some() || !settings.mcp.is_empty()))
        {
            let limit = settings.timeout.max(LEAST_TIMEOUT);
            let too_slow = |_| {
                Problem::at(
                    &program.place,
                    format!(
                        "the service `{name}` did not listen on `${{{{ port }}}}` within {}",
                        show_duration(limit)
                    ),
                )
            };
            let service = tokio::time::timeout(limit, subjects.start_service(name))
                .await
                .map_err(too_slow)?;
            let service = service.map_err(|it| Problem::at(&program.place, it.message))?;
            ports.extend(service.as_ref().map(|it| (name, it.port.0)));
            started.extend(service);
        }
    }
    if let Some(sandbox) = &subjects.sandbox {
        sandbox.allowed.open_ports(started.iter().map(|it| it.port.0));
    }
    subjects.variables().set("services", services::variable(ports.into_iter()));
    Ok(started)
}

async fn describe_harness(subjects: &Subjects) -> Result<Description, Problem> {
    let Some(program) = &subjects.launcher.package.settings.harness else {
        return Ok(Description::default());
    };
    let describe = async {
        let described = subjects.harness().await?.value("the harness", Command::Describe).await?;
        serde_json::from_value(described).map_err(|error| {
            AttemptError::runtime(format!("cannot read what the harness registers: {error}"))
        })
    };
    in_time(subjects, "the harness", &program.place, describe).await
}

async fn list_server(subjects: &Subjects, name: &str) -> Result<Vec<ToolDescription>, Problem> {
    let config = &subjects.launcher.package.settings.mcp[name];
    let list = async { subjects.server(name).await?.list_tools().await };
    let mut tools =
        in_time(subjects, &format!("the MCP server `{name}`"), &config.place, list).await?;
    for set in &config.risks {
        let Some(tool) = tools.iter_mut().find(|tool| tool.name == set.tool) else {
            let hint = suggest(&set.tool, tools.iter().map(|tool| tool.name.as_str()));
            return Err(Problem::at(
                &set.place,
                format!("the MCP server `{name}` has no tool `{}`", set.tool),
            )
            .help(hint));
        };
        tool.risk = Some(set.risk);
    }
    Ok(tools)
}

fn refuse_duplicate_names(catalog: &Catalog, problems: &mut Problems) {
    let harness = &catalog.harness;
    let kinds: [(&str, Vec<&str>); 6] = [
        ("tool", harness.tools.iter().map(|tool| tool.name.as_str()).collect()),
        ("agent", catalog.agents().chain([BUILTIN_AGENT]).collect()),
        ("hook", harness.hooks.iter().map(String::as_str).collect()),
        ("custom assertion", harness.assertions.iter().map(String::as_str).collect()),
        ("event", harness.events.iter().map(String::as_str).collect()),
        ("fixture", harness.fixtures.iter().map(|(name, _)| name.as_str()).collect()),
    ];
    for (kind, names) in kinds {
        let mut seen = HashSet::new();
        for name in names.into_iter().filter(|name| !seen.insert(*name)) {
            problems.push(
                Problem::new(format!("the {kind} name `{name}` is taken twice"))
                    .help("rename one in the harness"),
            );
        }
    }
}
