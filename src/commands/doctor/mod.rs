//! `doctor`: checks the set-up, and says how to mend what is wrong.

pub mod agreement;
mod apis;
mod checklist;
mod endpoint;
mod sessions;

use std::process::{Command, Stdio};

pub use self::checklist::{Checklist, Level};
use crate::base::http;
use crate::base::text::count;
use crate::commands::{Context, Outcome};
use crate::evidence::SandboxInForce;
use crate::project::Project;
use crate::project::environment::{ENABLE, JUDGE, JUDGE_API, LIVE, LIVE_API};
use crate::project::settings::HARNESS;
use crate::run::{LoadFlags, Loaded};
use crate::subject::sandbox::SandboxPlan;
use crate::sys::sandbox;
use crate::ui;

pub async fn examine(
    context: &Context,
    load: impl Fn() -> Outcome<Project>,
    flags: &LoadFlags,
    checklist: &mut Checklist,
) -> Outcome<()> {
    // Surveying takes one, and the live settings are checked even if that fails.
    let (to_survey, project) = match load().and_then(|first| Ok((first, load()?))) {
        Ok(both) => both,
        Err(failure) => return checklist.failure(failure),
    };
    checklist.ok(&format!(
        "workspace {}, {} selected",
        project.root.display(),
        count(project.packages.len(), "package")
    ));
    let mut uses_judge = false;
    match context.survey(to_survey, flags).await {
        Ok((mut loaded, mut problems)) => {
            loaded.read_cases(&mut problems);
            problems.note(loaded.require_suites());
            loaded.close().await;
            describe_subjects(&loaded, checklist);
            for member in &loaded.members {
                for case in &member.cases {
                    drop(problems.note(SandboxPlan::new(&member.launcher, &case.sandbox)))
                }
            }
            uses_judge = loaded
                .members
                .iter()
                .flat_map(|it| &it.cases)
                .any(|case| case.all_assertions().any(|it| it.is_judged()));
            checklist.problems(problems);
        }
        Err(failure) => checklist.failure(failure)?,
    }
    check_git(&project, checklist);
    describe_sandbox(checklist);
    describe_live_settings(&project, checklist);
    if let Err(problem) = project.env.require_readable(ENABLE) {
        checklist.problems(problem.into());
    }
    match project.env.live_enabled().map(|()| project.env.live_settings(None)) {
        Err(reason) => checklist.note(
            &format!("live runs are off, so the endpoint is not checked: {reason}"),
            &format!("to run them, set {ENABLE}=1 in `.env`"),
        ),
        Ok(Err(problem)) => checklist.problems(problem.into()),
        Ok(Ok(live)) => {
            context
                .unless_interrupted(endpoint::check(live, &project, uses_judge, checklist))
                .await??
        }
    }
    Ok(())
}

fn describe_subjects(loaded: &Loaded, checklist: &mut Checklist) {
    for member in &loaded.members {
        let (package, catalog) = (&member.launcher.package, &member.catalog);
        let harness =
            package.settings.harness.as_ref().map(|_| (HARNESS, "the harness".to_owned()));
        let servers = package
            .settings
            .mcp
            .keys()
            .map(|name| (name.as_str(), format!("the MCP server `{name}`")));
        for (source, label) in harness.into_iter().chain(servers) {
            let tools = catalog.tools.iter().filter(|tool| tool.source == source).count();
            // One that could not be asked is among the problems.
            if tools > 0 || !catalog.incomplete {
                checklist.ok(&format!(
                    "{}: {label} starts, and has {}",
                    package.name,
                    count(tools, "tool")
                ));
            }
        }
        checklist.ok(&format!(
            "{}: {} and {}",
            package.name,
            count(catalog.agents().count(), "agent"),
            count(member.cases.len(), "valid case")
        ));
    }
}

/// A case that asks for more than this machine has is among the problems already.
fn describe_sandbox(checklist: &mut Checklist) {
    let support = sandbox::support();
    let enforced_by = match &support.files {
        Ok(name) => name,
        Err(cause) => {
            return checklist
                .note(&format!("no sandbox can be enforced: {cause}"), cause.way_out());
        }
    };
    let gaps = Some(&support.gaps)
        .filter(|it| !it.is_empty())
        .map(|it| format!("; it does not stop {}", it.join(", nor ")))
        .unwrap_or_default();
    match sandbox::network_for(false, false) {
        Ok(network) => {
            let in_force = SandboxInForce {
                hosts: Vec::new(),
                enforced_by: enforced_by.clone(),
                network,
                read: Vec::new(),
                write: Vec::new(),
                gaps: Vec::new(),
            };
            checklist.ok(&format!("the sandbox can confine {in_force}{gaps}"));
        }
        Err(cause) => checklist.note(
            &format!("the sandbox can confine only files, by {enforced_by}: {cause}"),
            cause.way_out(),
        ),
    }
}

fn check_git(project: &Project, checklist: &mut Checklist) {
    let git = |args: [&str; 3]| {
        let status = Command::new("git")
            .args(args)
            .current_dir(&project.root)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        status.ok().and_then(|status| status.code())
    };
    let (exists, ignore_it) =
        (project.root.join(".env").is_file(), "add the line `.env` to .gitignore");
    match (git(["ls-files", "--error-unmatch", ".env"]), git(["check-ignore", "--quiet", ".env"])) {
        (Some(0), _) => checklist.problem(
            "git tracks .env",
            &format!(
                "run `git rm --cached .env`, {ignore_it}, and replace any key that was committed"
            ),
        ),
        (_, Some(0)) => checklist.ok("git ignores .env"),
        (_, Some(1)) if exists => checklist.problem("git would commit .env", ignore_it),
        (_, Some(1)) => checklist.note("there is no .env, but git would commit one", ignore_it),
        _ => checklist.ok("this is no git repository, so .env cannot be committed"),
    }
}

fn describe_live_settings(project: &Project, checklist: &mut Checklist) {
    let env = &project.env;
    for secret in &env.secrets() {
        ui::REDACTOR.add(secret);
    }
    for name in [ENABLE].into_iter().chain(LIVE).chain([LIVE_API]).chain(JUDGE).chain([JUDGE_API]) {
        match env.get(name).zip(env.origin(name)) {
            Some((_, origin)) if name.ends_with("KEY") => {
                checklist.ok(&format!("{name} is set, from {origin}"))
            }
            Some((url, origin)) if name.ends_with("URL") => {
                checklist.ok(&format!("{name} is {}, from {origin}", http::shown(url)))
            }
            Some((value, origin)) => checklist.ok(&format!("{name} is {value}, from {origin}")),
            None if JUDGE.contains(&name) || name.ends_with("API") => {}
            None => checklist.add(Level::Unset, &format!("{name} is not set"), None),
        }
    }
}
