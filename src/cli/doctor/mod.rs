//! `doctor`: checks the set-up, and says how to mend what is wrong.

mod endpoint;

use std::process::{Command, Stdio};

use console::style;

use super::context::Context;
use super::exit::{Exit, Failure, Outcome};
use super::flags::WorkspaceFlags;
use crate::base::http;
use crate::base::text::{count, printable};
use crate::run::Loaded;
use crate::source::{Problem, Problems};
use crate::ui;
use crate::workspace::Workspace;
use crate::workspace::environment::{ENABLE, JUDGE, LIVE};
use crate::workspace::settings::HARNESS;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

/// Prints each result as it comes, and remembers the worst.
struct Checklist(Exit);

impl Checklist {
    fn line(label: console::StyledObject<&str>, text: &str, fix: Option<&str>) {
        let fix = fix.map(|fix| format!("\nfix: {fix}")).unwrap_or_default();
        ui::to_stdout(&format!(
            "{:>12} {}\n",
            label.bold(),
            printable(&format!("{text}{fix}")).replace('\n', &format!("\n{:13}", ""))
        ));
    }

    fn ok(&self, text: &str) {
        Self::line(style("ok").green(), text, None);
    }

    fn note(&self, text: &str, fix: &str) {
        Self::line(style("warning").yellow(), text, Some(fix));
    }

    fn problem(&mut self, text: &str, fix: &str) {
        self.0 = self.0.min(Exit::Setup);
        Self::line(style("PROBLEM").red(), text, Some(fix));
    }

    fn problems(&mut self, problems: Problems) {
        for Problem { location, message, help } in problems.sorted() {
            let place = location.map(|it| format!("{}:{}", it.file, it.line));
            let fix = help
                .or(place.as_ref().map(|place| format!("see {place}")))
                .unwrap_or_else(|| "mend what the message names".to_owned());
            self.problem(
                &place.map_or(message.clone(), |place| format!("{place}: {message}")),
                &fix,
            );
        }
    }

    fn failure(&mut self, failure: Failure) -> Outcome<()> {
        match failure {
            Failure::Setup(problems) => self.problems(problems),
            Failure::BuildFailed => {
                self.problem("the build failed", "mend the errors that cargo shows above");
                self.0 = Exit::BuildFailed;
            }
            other => return Err(other),
        }
        Ok(())
    }
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let mut checklist = Checklist(Exit::Passed);
    // Surveying takes one, and the live settings are checked even if that fails.
    let (to_survey, workspace) =
        match args.workspace.load().and_then(|first| Ok((first, args.workspace.load()?))) {
            Ok(both) => both,
            Err(failure) => return checklist.failure(failure).map(|()| checklist.0),
        };
    checklist.ok(&format!(
        "workspace {}, {} selected",
        workspace.root.display(),
        count(workspace.packages.len(), "package")
    ));
    let mut uses_judge = false;
    match context.survey(to_survey, &args.workspace.for_loading(false)).await {
        Ok((mut loaded, mut problems)) => {
            loaded.read_cases(&mut problems);
            problems.note(loaded.require_suites());
            loaded.close().await;
            describe_subjects(&loaded, &checklist);
            uses_judge = loaded
                .members
                .iter()
                .flat_map(|it| &it.cases)
                .any(|case| case.all_assertions().any(|it| it.is_judged()));
            checklist.problems(problems);
        }
        Err(failure) => checklist.failure(failure)?,
    }
    check_git(&workspace, &mut checklist);
    describe_live_settings(&workspace, &checklist);
    match workspace.env.live_enabled().map(|()| workspace.env.live_settings(None)) {
        Err(reason) => checklist.note(
            &format!("live runs are off, so the endpoint is not checked: {reason}"),
            &format!("to run them, set {ENABLE}=1 in `.env`"),
        ),
        Ok(Err(problem)) => checklist.problems(problem.into()),
        Ok(Ok(live)) => {
            context
                .unless_interrupted(endpoint::check(live, &workspace, uses_judge, &mut checklist))
                .await??
        }
    }
    Ok(checklist.0)
}

fn describe_subjects(loaded: &Loaded, checklist: &Checklist) {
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

fn check_git(workspace: &Workspace, checklist: &mut Checklist) {
    let git = |args: [&str; 3]| {
        let status = Command::new("git")
            .args(args)
            .current_dir(&workspace.root)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        status.ok().and_then(|status| status.code())
    };
    let (exists, ignore_it) =
        (workspace.root.join(".env").is_file(), "add the line `.env` to .gitignore");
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

fn describe_live_settings(workspace: &Workspace, checklist: &Checklist) {
    let env = &workspace.env;
    env.secrets(&[]).iter().for_each(|secret| ui::REDACTOR.add(secret));
    for name in [ENABLE].into_iter().chain(LIVE).chain(JUDGE) {
        match env.get(name).zip(env.origin(name)) {
            Some((_, origin)) if name.ends_with("KEY") => {
                checklist.ok(&format!("{name} is set, from {origin}"))
            }
            Some((url, origin)) if name.ends_with("URL") => {
                checklist.ok(&format!("{name} is {}, from {origin}", http::shown(url)))
            }
            Some((value, origin)) => checklist.ok(&format!("{name} is {value}, from {origin}")),
            None if JUDGE.contains(&name) => {}
            None => Checklist::line(style("-").dim(), &format!("{name} is not set"), None),
        }
    }
}
