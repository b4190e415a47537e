//! What a package offers to its cases: tools, agents, hooks, assertions and named data.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::base::text::{quoted_list, suggest};
use crate::project::matrix::{KeysInSettings, Matrix};
use crate::protocol::{Description, Risk, ToolDescription};
use crate::source::Problems;

/// What the built-in agent calls to end blocked.
pub const BLOCK_TASK: &str = "block_task";

#[derive(Clone, Debug)]
pub struct ToolInfo {
    /// The name in events: the tool's own, or `source/name` if two sources offer it.
    pub name: String,
    pub source: String,
    pub risk: Risk,
    pub described: ToolDescription,
}

#[derive(Clone, Copy, Debug)]
pub struct OfferedRule {
    pub name: &'static str,
    pub about: About,
}

/// What a case must have for a rule to be able to fail in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum About {
    Agent,
    Tools,
    Decoys,
}

/// Read when a case first names it, since the folder also holds large datasets.
pub type NamedData =
    LazyLock<Result<Value, Problems>, Box<dyn FnOnce() -> Result<Value, Problems> + Send>>;

pub fn given(data: Value) -> NamedData {
    LazyLock::new(Box::new(|| Ok(data)))
}

#[derive(Debug, Default)]
pub struct Catalog {
    pub tools: Vec<ToolInfo>,
    pub command_agents: Vec<String>,
    pub servers: Vec<String>,
    pub services: Vec<String>,
    /// That of the settings.
    pub matrix: Matrix,
    pub matrix_keys: KeysInSettings,
    /// The settings allow some host.
    pub reaches_out: bool,
    /// What the MCP servers tell a model about their tools.
    pub instructions: Vec<String>,
    /// Its tools and fixtures have moved to the fields here.
    pub harness: Description,
    /// A file that cannot be read is a problem only for the cases that name it: it may be a tool's bad input.
    pub fixtures: BTreeMap<String, NamedData>,
    pub rules: Vec<OfferedRule>,
    /// A source could not be asked, so a name that is not found may yet be right.
    pub incomplete: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LookupError {
    #[error("the tool name `{name}` is ambiguous: write one of {choices}")]
    AmbiguousTool { name: String, choices: String },
    #[error("unknown tool `{name}`; {hint}")]
    UnknownTool { name: String, hint: String },
    #[error("unknown fixture `{name}`; {hint}")]
    UnknownFixture { name: String, hint: String },
    #[error("the fixture `{name}` cannot be used: {problems}")]
    UnreadableFixture { name: String, problems: Problems },
}

impl ToolInfo {
    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.source, self.described.name)
    }
}

impl Catalog {
    pub fn add_tools(&mut self, source: &str, tools: Vec<ToolDescription>) {
        for described in tools {
            let risk = described.risk.unwrap_or(Risk::High);
            let mut tool = ToolInfo {
                name: described.name.clone(),
                source: source.to_owned(),
                risk,
                described,
            };
            for twin in
                self.tools.iter_mut().filter(|twin| twin.described.name == tool.described.name)
            {
                twin.name = twin.qualified_name();
                tool.name = tool.qualified_name();
            }
            self.tools.push(tool);
        }
    }

    /// The tool of a bare or qualified name. An error if two sources offer the bare name.
    pub fn find_tool(&self, name: &str) -> Result<Option<&ToolInfo>, LookupError> {
        let is_qualified_as =
            |tool: &ToolInfo| name.split_once('/') == Some((&tool.source, &tool.described.name));
        let found: Vec<_> = self
            .tools
            .iter()
            .filter(|tool| tool.described.name == name || is_qualified_as(tool))
            .collect();
        if found.len() > 1 {
            let choices = quoted_list(found.iter().map(|tool| tool.name.as_str()));
            return Err(LookupError::AmbiguousTool { name: name.to_owned(), choices });
        }
        Ok(found.first().copied())
    }

    pub fn tool(&self, name: &str) -> Result<&ToolInfo, LookupError> {
        self.find_tool(name)?.ok_or_else(|| LookupError::UnknownTool {
            name: name.to_owned(),
            hint: self.suggest_tool(name),
        })
    }

    pub fn suggest_tool(&self, wrong: &str) -> String {
        if self.tools.is_empty() {
            return "the package has no tools: register some in a harness, or configure an MCP server".to_owned();
        }
        suggest(wrong, self.tools.iter().map(|tool| tool.name.as_str()))
    }

    pub fn fixture(&self, name: &str) -> Result<&Value, LookupError> {
        match self.fixtures.get(name).map(LazyLock::force) {
            Some(Ok(data)) => Ok(data),
            Some(Err(problems)) => Err(LookupError::UnreadableFixture {
                name: name.to_owned(),
                problems: problems.clone(),
            }),
            None => {
                let hint = suggest(name, self.fixtures.keys().map(String::as_str));
                Err(LookupError::UnknownFixture { name: name.to_owned(), hint })
            }
        }
    }

    pub fn agents(&self) -> impl Iterator<Item = &str> + Clone {
        self.harness.agents.iter().chain(&self.command_agents).map(String::as_str)
    }
}

pub fn builtin_fixtures() -> BTreeMap<String, NamedData> {
    let messages = [
        ("emptyInput", json!("")),
        ("simpleTask", json!("List the files in the current directory.")),
        ("codeTask", json!("Write a Rust function that returns the sum of two integers.")),
        ("errorInput", Value::Null),
        // After the one byte, a cut at any round number of bytes falls inside a character.
        ("longText", json!(format!("x{}", "🙂".repeat(75_000)))),
    ];
    messages
        .into_iter()
        .map(|(name, message)| (name.to_owned(), given(json!({ "message": message }))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::settings::HARNESS;

    #[test]
    fn a_name_that_two_sources_offer_must_be_qualified() {
        let tool = |name: &str| ToolDescription { name: name.to_owned(), ..Default::default() };
        let mut catalog = Catalog::default();
        catalog.add_tools(HARNESS, vec![tool("read"), tool("write")]);
        catalog.add_tools("files", vec![tool("read")]);
        assert!(
            catalog.tool("read").unwrap_err().to_string().contains("`harness/read`, `files/read`")
        );
        assert_eq!(catalog.tool("files/read").unwrap().name, "files/read");
        assert_eq!(catalog.tool("harness/write").unwrap().name, "write");
        assert_eq!(catalog.tool("write").unwrap().risk, Risk::High);
    }
}
