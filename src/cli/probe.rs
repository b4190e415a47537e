//! `probe`.

use std::time::Duration;

use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, ProjectFlags, positive};
use crate::base::text::{count, one_line};
use crate::commands::Context;
use crate::commands::probe::{ProbeOptions, Prober, Undecided, choose};
use crate::evidence::FORMAT_VERSION;
use crate::run::Loaded;
use crate::source::parse_timeout;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// The tools to probe, whatever their risk [default: those of low risk]
    #[arg(value_name = "TOOL")]
    tools: Vec<String>,
    /// Save each finding as a capability case
    #[arg(long)]
    write: bool,
    /// Inputs to try on each tool
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = positive)]
    inputs: usize,
    /// Seeds the inputs
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// How long a call may take before it counts as a hang [default: 5s, or a shorter `timeout`]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Calls to make at once
    #[arg(short, long, value_name = "N", value_parser = positive)]
    jobs: Option<usize>,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let mut project = args.project.load()?;
    // A reused server runs in the package, where a generated path must never lead.
    project.start_servers_per_attempt();
    let options = ProbeOptions {
        inputs: args.inputs,
        seed: args.seed,
        timeout: args.timeout,
        jobs: args.jobs,
    };
    let work = async |loaded: &Loaded| {
        let (chosen, mut rows) = (choose(loaded, &args.tools)?, Vec::new());
        let mut undecided = Vec::new();
        for (member, tool) in &chosen {
            ui::status("Probing", &tool.name);
            if member.launcher.package.settings.is_remote(&tool.source) {
                ui::status("Leaving", "its files unchecked, since its server runs elsewhere");
            }
            let prober = Prober::new(context, loaded, member, tool, &options);
            let (probed, package) = (prober.probe().await?, &member.launcher.package.name);
            undecided.extend(probed.undecided.map(|Undecided { reason, args }| {
                json!({"package": package, "tool": tool.name, "args": args, "message": reason})
            }));
            for (finding, input) in probed.findings {
                let written = args.write.then(|| prober.write(&finding, &input)).transpose()?;
                rows.push(json!({
                    "package": package, "tool": tool.name, "defect": finding.defect,
                    "args": input, "message": finding.message, "written": written,
                }));
            }
        }
        show(&rows, &undecided, chosen.len(), args.format.is_json());
        Ok(match () {
            () if !rows.is_empty() => Exit::Failed,
            () if !undecided.is_empty() => Exit::Inconclusive,
            () if chosen.is_empty() => Exit::NoCases,
            () => Exit::Passed,
        })
    };
    context.with_subjects(project, &args.project.for_loading(false), work).await
}

fn show(rows: &[Value], undecided: &[Value], probed: usize, as_json: bool) {
    if as_json {
        return ui::print_json(
            json!({"formatVersion": FORMAT_VERSION, "tools": probed, "findings": rows, "undecided": undecided}),
        );
    }
    for row in rows.iter().chain(undecided) {
        let text = |key: &str| one_line(&crate::base::text::plain(&row[key]), 400);
        let written = row["written"]
            .as_str()
            .map(|_| format!("    saved as {}\n", text("written")))
            .unwrap_or_default();
        ui::to_stdout(&format!(
            "{}: {} with {}\n    {}\n{written}",
            row["defect"].as_str().unwrap_or("undecided"),
            text("tool"),
            text("args"),
            text("message")
        ));
    }
    let (tools, findings) = (count(probed, "tool"), count(rows.len(), "finding"));
    let rest = match undecided.len() {
        0 => String::new(),
        number => format!(", {number} undecided"),
    };
    ui::to_stdout(&format!("{tools} probed, {findings}{rest}\n"));
}
