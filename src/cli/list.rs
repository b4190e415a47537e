//! `list` and `tools`.

use console::style;
use serde_json::json;

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, ProjectFlags, partition, positive};
use crate::base::json_schema;
use crate::base::text::{one_line, plain, word};
use crate::case::catalog::ToolInfo;
use crate::case::filter::Filter;
use crate::commands::Context;
use crate::run::Loaded;
use crate::run::selection::{is_in_shard, sample};
use crate::ui;

#[derive(clap::Args)]
pub struct CaseArgs {
    #[command(flatten)]
    filter: Filter,
    /// Only shard M of N
    #[arg(long, value_name = "hash:M/N", value_parser = partition)]
    partition: Option<(u64, u64)>,
    /// Only this many rows of each dataset, drawn from --seed
    #[arg(long, value_name = "N", value_parser = positive)]
    sample: Option<usize>,
    /// Seeds the sample
    #[arg(long, value_name = "N", default_value_t, requires = "sample")]
    seed: u64,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(clap::Args)]
pub struct ToolArgs {
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

fn package_prefix(loaded: &Loaded, name: &str) -> String {
    if loaded.members.len() > 1 { format!("{name} ") } else { String::new() }
}

pub async fn cases(context: &Context, args: CaseArgs) -> Outcome {
    let work = async |loaded: &Loaded| {
        let selected = loaded.members.iter().flat_map(|member| {
            let mut cases: Vec<_> =
                member.cases.iter().filter(|it| args.filter.selects(it)).collect();
            sample(&mut cases, args.sample, args.seed);
            cases.retain(|case| is_in_shard(member, case, args.partition));
            cases.into_iter().map(move |case| (member, case))
        });
        if args.format.is_json() {
            let cases = selected.map(|(member, case)| {
                json!({
                    "package": member.launcher.package.name, "suite": case.suite, "caseId": case.id, "matrix": case.matrix.name, "name": case.name,
                    "description": case.description, "tags": case.tags, "skip": case.skip,
                    "file": case.place.file.name, "line": case.place.locate().line,
                })
            });
            ui::print_json_list("cases", cases);
        } else {
            let lines = selected.map(|(member, case)| {
                let tags =
                    Some(format!("  [{}]", case.tags.join(", "))).filter(|_| !case.tags.is_empty());
                let notes: String = tags
                    .into_iter()
                    .chain(case.skip.iter().map(|reason| format!("  (skip: {reason})")))
                    .collect();
                let package = package_prefix(loaded, &member.launcher.package.name);
                format!(
                    "{package}{} {}{}\n",
                    case.suite,
                    style(one_line(&member.key_of(case).name(), 1000)).bold(),
                    style(one_line(&notes, 1000)).dim()
                )
            });
            ui::to_stdout(&lines.collect::<String>());
        }
        Ok(Exit::Passed)
    };
    context.with_cases(args.project.load()?, &args.project.for_loading(false), work).await
}

pub async fn tools(context: &Context, args: ToolArgs) -> Outcome {
    let work = async |loaded: &Loaded| {
        let tools = loaded.members.iter().flat_map(|member| {
            member.catalog.tools.iter().map(|tool| (&member.launcher.package.name, tool))
        });
        if args.format.is_json() {
            let tools = tools.map(|(package, tool)| {
                let it = &tool.described;
                json!({
                    "package": package, "name": tool.name, "source": tool.source, "risk": tool.risk, "ownGate": it.own_gate,
                    "description": it.description, "parameters": it.parameters, "outputSchema": it.output_schema, "resultCodes": it.result_codes,
                })
            });
            ui::print_json_list("tools", tools);
        } else {
            let described: Vec<_> = tools
                .map(|(package, tool)| package_prefix(loaded, package) + &describe(tool))
                .collect();
            if described.is_empty() {
                ui::warn(
                    "there are no tools: register some in a harness, or configure an MCP server",
                );
            }
            ui::to_stdout(&described.join("\n"));
        }
        Ok(Exit::Passed)
    };
    context.with_subjects(args.project.load()?, &args.project.for_loading(false), work).await
}

fn describe(tool: &ToolInfo) -> String {
    let (root, gate) =
        (&tool.described.parameters, if tool.described.own_gate { ", own gate" } else { "" });
    let mut lines: Vec<_> = tool
        .described
        .description
        .iter()
        .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for form in json_schema::forms(root, root) {
        lines.extend(json_schema::properties(form).map(|(name, property)| {
            let forms = json_schema::forms(property, root);
            let values: Vec<_> =
                json_schema::listed_values(&forms).into_iter().map(plain).collect();
            let kind = if values.is_empty() {
                forms.iter().map(|it| json_schema::type_of(it)).collect::<Vec<_>>().join(" | ")
            } else {
                values.join(" | ")
            };
            let about = property["description"]
                .as_str()
                .map(|text| format!("  {text}"))
                .unwrap_or_default();
            format!(
                "- {name}{}: {kind}{about}",
                if json_schema::is_required(form, name) { "" } else { "?" }
            )
        }));
    }
    let lines: String = lines.iter().map(|line| format!("    {}\n", one_line(line, 300))).collect();
    format!(
        "{}  ({} risk{gate}, from {})\n{lines}",
        style(one_line(&tool.name, 200)).bold(),
        word(&tool.risk),
        one_line(&tool.source, 200)
    )
}
