//! The tools that a request of this API offers.

use serde_json::{Value, json};

use crate::base::json::items;
use crate::conversation::{Tool, ToolKind};
use crate::model::dialect::fields::text;
use crate::model::dialect::openai;

/// A tool that the API defines. Its calls are items of the type `<name>_call`.
pub struct Builtin {
    pub name: &'static str,
    /// The field of a call that holds its arguments. Without one, they are the call's own fields.
    pub arguments: Option<&'static str>,
    /// The provider runs it.
    pub is_hosted: bool,
    /// It changes nothing that is the user's.
    pub is_read_only: bool,
}

const fn acting(name: &'static str, arguments: &'static str) -> Builtin {
    Builtin { name, arguments: Some(arguments), is_hosted: false, is_read_only: false }
}

const fn reading(name: &'static str, arguments: Option<&'static str>, is_hosted: bool) -> Builtin {
    Builtin { name, arguments, is_hosted, is_read_only: true }
}

const BUILTINS: [Builtin; 13] = [
    acting("shell", "action"),
    acting("local_shell", "action"),
    acting("computer", "action"),
    acting("apply_patch", "operation"),
    reading("tool_search", Some("arguments"), false),
    reading("clock", None, false),
    reading("video_read", None, false),
    reading("video_metadata", None, false),
    reading("program", None, false),
    reading("web_search", Some("action"), true),
    reading("file_search", None, true),
    reading("image_generation", None, true),
    reading("code_interpreter", None, true),
];

/// A tool's type may go on after the name, as in `web_search_preview`.
pub fn builtin(type_name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| type_name.starts_with(builtin.name))
}

/// Those in `tools`, and those that items of the input add.
pub fn offered_in(request: &Value) -> Vec<Tool> {
    [request].into_iter().chain(items(&request["input"])).flat_map(held_by).collect()
}

/// `holder` is a request, or an item of its input.
pub fn held_by(holder: &Value) -> impl Iterator<Item = Tool> {
    items(&holder["tools"]).iter().flat_map(|entry| read(entry, holder))
}

fn read(entry: &Value, holder: &Value) -> Vec<Tool> {
    let (tool, type_name) = (openai::read_tool(entry), text(&entry["type"]));
    let of_the_api = |name: &str, definition: &Value, is_read_only| Tool {
        name: name.to_owned(),
        kind: ToolKind::Builtin { definition: definition.clone(), is_read_only },
        ..tool.clone()
    };
    match type_name {
        "namespace" => {
            let inner = items(&entry["tools"]).iter().flat_map(|inner| read(inner, entry));
            inner.map(|inner| Tool { namespace: Some(tool.name.clone()), ..inner }).collect()
        }
        // The server itself is the tool with no name.
        "mcp" => {
            let allowed =
                entry["allowed_tools"].get("tool_names").unwrap_or(&entry["allowed_tools"]);
            let names = items(allowed).iter().map(text).chain([""]);
            names.map(|name| of_the_api(name, entry, false)).collect()
        }
        _ if holder["type"] == "mcp_list_tools" => {
            let server = json!({"type": "mcp", "server_label": holder["server_label"]});
            vec![of_the_api(&tool.name, &server, false)]
        }
        _ => vec![
            builtin(type_name)
                .map_or(tool.clone(), |it| of_the_api(it.name, entry, it.is_read_only)),
        ],
    }
}

pub fn write(tool: &Tool) -> Value {
    json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false})
}
