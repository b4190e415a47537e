//! Lints of the tools that a request offers, and of the calls that a script makes of them.

use serde_json::Value;

use super::Flaw;
use crate::base::json::items;
use crate::base::json_schema;
use crate::base::text::{clip, one_line, suggest};
use crate::case::user_schema::compile_tool_schema;
use crate::conversation::{Request, Tool, ToolCall, ToolKind};
use crate::evidence::Lint;
use crate::model::dialect::{Api, openai};

pub fn check(api: Api, request: &Request, body: &Value) -> Vec<Flaw> {
    let (mut flaws, strict) = (Vec::new(), openai::strict_tools(body));
    let is_agents =
        |tool: &&Tool| !matches!(tool.kind, ToolKind::Builtin { .. } | ToolKind::Unknown(_));
    for (index, tool) in request.tools.iter().enumerate().filter(|(_, it)| is_agents(it)) {
        let mut add = |lint, what: &str| {
            flaws.push(Flaw::new(lint, format!("the tool `{}` {what}", clip(&tool.name, 140))))
        };
        if let Some((lint, what)) = unfit_name(api, &tool.name) {
            add(lint, what);
        }
        if request.tools[..index]
            .iter()
            .any(|it| (&it.name, &it.namespace) == (&tool.name, &tool.namespace))
        {
            add(Lint::DuplicateTool, "is offered twice");
        }
        let schema = &tool.parameters;
        let is_other_type =
            schema["type"].as_str().is_some_and(|it| !it.eq_ignore_ascii_case("object"));
        if is_other_type || ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.get(key).is_some())
        {
            add(Lint::ToolSchema, "has a schema whose root is not a plain object");
        } else if api.demands().closed_strict_schemas
            && strict.contains(&tool.name.as_str())
            && is_open(schema)
        {
            add(
                Lint::ToolSchema,
                "is strict, but an object in its schema has optional or additional properties",
            );
        }
    }
    let most = api.demands().most_tools;
    if request.tools.len() > most {
        flaws.push(Flaw::new(
            Lint::TooManyTools,
            format!("{} tools are offered, and some endpoints take {most}", request.tools.len()),
        ));
    }
    flaws
}

fn unfit_name(api: Api, name: &str) -> Option<(Lint, &'static str)> {
    let has_only =
        |signs: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));

    if name.is_empty() || name.len() > 128 || !has_only("_-.:") {
        Some((
            Lint::ToolName,
            "has a name that no provider takes; use up to 64 letters, digits, `_` and `-`",
        ))
    } else if !(api.demands().takes_tool_name)(name) {
        Some((Lint::UnportableToolName, "has a name that the maker of this API refuses"))
    } else {
        None
    }
}

fn is_open(schema: &Value) -> bool {
    let mut properties = json_schema::properties(schema);
    let is_itself_open = schema["type"] == "object"
        && (schema["additionalProperties"] != false
            || properties.any(|(name, _)| !json_schema::is_required(schema, name)));
    let named = ["properties", "$defs"]
        .into_iter()
        .filter_map(|key| schema[key].as_object())
        .flat_map(|it| it.values());
    is_itself_open || named.chain(items(&schema["anyOf"])).chain(schema.get("items")).any(is_open)
}

/// A script may well mean such a call, but more often it is out of date.
pub fn of_scripted_call(call: &ToolCall, request: &Request) -> Option<Flaw> {
    let name = &call.name;
    let Some(tool) = request.tool(name) else {
        // A tool with no name stands for others, as an MCP server does.
        let message = format!(
            "the script calls `{name}`, which is not offered; {}",
            suggest(name, request.tool_names())
        );
        return request
            .tools
            .iter()
            .all(|it| !it.name.is_empty())
            .then(|| Flaw::new(Lint::UnofferedTool, message));
    };
    let cause = one_line(&schema_mismatch(call, tool)?, 200);
    Some(Flaw::new(
        Lint::ScriptedArguments,
        format!("the script calls `{name}` with arguments that break its schema: {cause}"),
    ))
}

/// A schema that cannot be read, such as one in Gemini's own words, is taken to fit.
pub fn schema_mismatch(call: &ToolCall, tool: &Tool) -> Option<String> {
    let parsed = call.args.as_str().and_then(|text| serde_json::from_str(text).ok());
    let schema =
        compile_tool_schema(&tool.parameters).ok().filter(|_| tool.kind == ToolKind::Function)?;
    schema.validate(parsed.as_ref().unwrap_or(&call.args)).err().map(|it| it.to_string())
}
