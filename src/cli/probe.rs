//! `probe`.

use std::time::Duration;

use serde_json::{Value, json};

use super::exit::Outcome;
use super::experiment::{ExperimentFlags, Particulars};
use super::flags::{ProjectFlags, positive};
use crate::base::text::count;
use crate::case::Action;
use crate::check::rules::{NO_CRASH, NO_HANG};
use crate::commands::Context;
use crate::commands::experiment::{Finding, Runner};
use crate::commands::probe::probe;
use crate::run::{Loaded, Options};
use crate::source::{parse_timeout, show_duration};

#[derive(clap::Args)]
pub struct Args {
    /// The tools to probe, whatever their risk [default: those of low risk]
    #[arg(value_name = "TOOL")]
    tools: Vec<String>,

    /// Inputs to try on each tool
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = positive)]
    inputs: usize,
    /// Seeds the inputs
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// How long a call may take before it counts as a hang [default: 5s, or a shorter `timeout`]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,

    #[command(flatten)]
    experiment: ExperimentFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let known = args.experiment.known()?;
    let mut project = args.project.load()?;
    // A reused server runs in the package, where a generated path must never lead.
    project.start_servers_per_attempt();
    let options = Options { jobs: args.experiment.jobs, seed: args.seed, ..Options::default() };
    let again = |finding: &Finding<'_>| {
        let mut flags = vec!["--inputs".to_owned(), args.inputs.to_string()];
        if let Some(timeout) = args.timeout {
            flags.extend(["--timeout".to_owned(), show_duration(timeout)]);
        }
        (flags, call_of(finding)["tool"].as_str().unwrap_or_default().to_owned())
    };
    let work = async |loaded: &Loaded| {
        let runner = Runner::new(context, loaded, options);
        runner.require_the_sandbox()?;
        let concluded = probe(&runner, &args.tools, args.inputs, args.timeout)
            .await?
            .conclude(&runner, &known)
            .await?;
        let tools = concluded.experiment.bases.len();
        let own = Particulars {
            summary: format!("{} probed", count(tools, "tool")),
            fields: json!({"tools": tools}),
            of_finding: &call_of,
            again: &again,
            project: &args.project,
        };
        args.experiment.report(&runner, concluded, &own)
    };
    context.with_subjects(project, &args.project.for_loading(false), work).await
}

fn call_of(finding: &Finding<'_>) -> Value {
    let Some(Action::Call { tool, args }) = finding.case.steps.first().map(|it| &it.action) else {
        return Value::Null;
    };
    let defect = finding.symptom.rule.map(|rule| match rule.name {
        name if name == NO_CRASH.name => "crash",
        name if name == NO_HANG.name => "hang",
        name => name,
    });
    json!({"tool": tool, "args": args, "defect": defect})
}
