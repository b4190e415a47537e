//! `new`: writes a case from a template.

use std::path::Path;

use serde_json::{Value, json};

use super::context::Context;
use super::exit::{Exit, Failure, Outcome};
use super::flags::WorkspaceFlags;
use super::init::{SCHEMA_FILE, only_package};
use super::promote::create_case;
use crate::base::json::each_string;
use crate::base::json_schema;
use crate::base::text::safe_file_name;
use crate::case::catalog::{Catalog, ToolInfo};
use crate::case::{discover, written};
use crate::evidence::Suite;
use crate::run::Loaded;
use crate::source::{Problem, variables};
use crate::workspace::settings::BUILTIN_AGENT;

const CAPABILITY: &str = include_str!("../../templates/new/capability.toml");
const SCENARIO: &str = include_str!("../../templates/new/scenario.toml");
const HUMAN_LIVE: &str = include_str!("../../templates/new/human-live.toml");

#[derive(clap::Args)]
pub struct Args {
    suite: Suite,
    /// The case's id, with `/` for subfolders; by convention a capability case's starts with its tool
    name: String,
    /// The tool that a capability case calls [default: the one that the name starts with]
    #[arg(long, value_name = "TOOL")]
    tool: Option<String>,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    if !args.name.split('/').all(|part| safe_file_name(part) == part) {
        return Err(Failure::BadFlags(format!(
            "`{}` is no name for a case: use letters, digits, `.`, `-`, `_`, and `/` between folders",
            args.name
        )));
    }
    if args.tool.is_some() && args.suite != Suite::Capability {
        return Err(Failure::BadFlags("--tool is for a capability case".to_owned()));
    }
    let work = async |loaded: &Loaded| {
        let (package, catalog) = (only_package(&loaded.workspace)?, &loaded.members[0].catalog);
        let toml = |value: Value| {
            written::inline(&value).map_or_else(|| "{}".to_owned(), |it| it.to_string())
        };
        let agent = toml(catalog.agents().next().unwrap_or(BUILTIN_AGENT).into());
        let (extension, mut text) = match args.suite {
            Suite::Capability => {
                let tool = choose_tool(catalog, &args)?;
                let mut example =
                    json_schema::example(&tool.described.parameters, &tool.described.parameters);
                each_string(&mut example, &variables::escape);
                let call = format!("call = {}\nargs = {}", toml(json!(tool.name)), toml(example));
                ("test.toml", CAPABILITY.replace("call = \"TOOL\"\nargs = {}", &call))
            }
            Suite::Scenario => ("test.toml", SCENARIO.replace("\"AGENT\"", &agent)),
            Suite::HumanLive => ("live.test.toml", HUMAN_LIVE.replace("\"AGENT\"", &agent)),
        };
        if package.test_dir().join(SCHEMA_FILE).exists() {
            text.insert_str(
                0,
                &format!(
                    "#:schema {}{SCHEMA_FILE}\n",
                    "../".repeat(Path::new(&args.name).components().count() + 1)
                ),
            );
        }
        create_case(
            &discover::suites_dir(package).join(args.suite.as_str()),
            &args.name,
            extension,
            &text,
            &loaded.workspace,
        )?;
        Ok(Exit::Passed)
    };
    context.with_subjects(args.workspace.load()?, &args.workspace.for_loading(false), work).await
}

fn choose_tool<'a>(catalog: &'a Catalog, args: &Args) -> Result<&'a ToolInfo, Problem> {
    if let Some(name) = &args.tool {
        return catalog.tool(name).map_err(Problem::new);
    }
    let name = args.name.rsplit('/').next().unwrap_or_default();
    let mut beginnings =
        [name].into_iter().chain(name.rmatch_indices('.').map(|(at, _)| &name[..at]));
    let named = beginnings.find_map(|beginning| catalog.tool(beginning).ok());
    named.or(catalog.tools.first().filter(|_| catalog.tools.len() == 1)).ok_or_else(|| {
        let hint = catalog.suggest_tool(name.split('.').next().unwrap_or_default());
        Problem::new(format!("`{name}` starts with no tool's name"))
            .help(format!("name the case <tool>.<case>, or pass --tool; {hint}"))
    })
}
