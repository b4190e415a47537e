//! `new`: writes a case from a template.

use std::io;
use std::path::Path;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::init::{SCHEMA_FILE, only_package};
use crate::base::json::each_string;
use crate::base::{files, json_schema};
use crate::case::catalog::{Catalog, ToolInfo};
use crate::case::{discover, written};
use crate::commands::Outcome;
use crate::evidence::Suite;
use crate::project::Project;
use crate::project::settings::BUILTIN_AGENT;
use crate::run::Loaded;
use crate::source::{Problem, variables};
use crate::ui;
const CAPABILITY: &str = include_str!("../../templates/new/capability.toml");
const SCENARIO: &str = include_str!("../../templates/new/scenario.toml");
const HUMAN_LIVE: &str = include_str!("../../templates/new/human-live.toml");

pub fn new_case(loaded: &Loaded, suite: Suite, name: &str, tool: Option<&str>) -> Outcome<()> {
    let (package, catalog) = (only_package(&loaded.project)?, &loaded.members[0].catalog);
    let toml =
        |value: Value| written::inline(&value).map_or_else(|| "{}".to_owned(), |it| it.to_string());
    let agent = toml(catalog.agents().next().unwrap_or(BUILTIN_AGENT).into());
    let (extension, mut text) = match suite {
        Suite::Capability => {
            let tool = choose_tool(catalog, name, tool)?;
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
                "../".repeat(Path::new(name).components().count() + 1)
            ),
        );
    }
    create_case(
        &discover::suites_dir(package).join(suite.as_str()),
        name,
        extension,
        &text,
        &loaded.project,
    )?;
    Ok(())
}

fn choose_tool<'a>(
    catalog: &'a Catalog,
    name: &str,
    tool: Option<&str>,
) -> Result<&'a ToolInfo, Problem> {
    if let Some(name) = tool {
        return catalog.tool(name).map_err(Problem::new);
    }
    let name = name.rsplit('/').next().unwrap_or_default();
    let mut beginnings =
        [name].into_iter().chain(name.rmatch_indices('.').map(|(at, _)| &name[..at]));
    let named = beginnings.find_map(|beginning| catalog.tool(beginning).ok());
    named.or(catalog.tools.first().filter(|_| catalog.tools.len() == 1)).ok_or_else(|| {
        let hint = catalog.suggest_tool(name.split('.').next().unwrap_or_default());
        Problem::new(format!("`{name}` starts with no tool's name"))
            .help(format!("name the case <tool>.<case>, or pass --tool; {hint}"))
    })
}

/// Refuses to replace a case of that id, in whichever format it is. Prints the new file's path.
pub fn create_case(
    folder: &Path,
    stem: &str,
    extension: &str,
    text: &str,
    project: &Project,
) -> Outcome<()> {
    let named = |extension: &str| folder.join(format!("{stem}.{extension}"));
    let taken = ["test.toml", "test.json", "live.test.toml", "live.test.json"]
        .map(named)
        .into_iter()
        .find(|path| path.exists());
    let path = taken.clone().unwrap_or_else(|| named(extension));
    let shown = project.relative(&path);
    match taken.map_or_else(
        || files::create_new(&path, text),
        |_| Err(io::ErrorKind::AlreadyExists.into()),
    ) {
        Ok(()) => {
            ui::to_stdout(&format!("{}\n", crate::base::text::printable(&shown)));
            Ok(())
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(Problem::new(format!("{shown} is there already, and is left as it is"))
                .help("choose another name, or remove it")
                .into())
        }
        Err(error) => Err(anyhow!(error).context(format!("cannot write {shown}")).into()),
    }
}
