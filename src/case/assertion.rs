//! Assertions as they are written. `check` evaluates them.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::expression;
use super::scope::{Scope, compilable, compile_regex};
use crate::base::files::confined;
use crate::case::user_schema::{read_schema, refuse_unknown_keywords};
use crate::evidence::{Asker, Suite};
use crate::source::{Cursor, Fields, Place, variables};

/// Each type, with the keys that it takes besides [`COMMON_KEYS`].
pub const TYPES: &[(&str, &[&str])] = &[
    ("responds", &[]),
    ("no_error", &[]),
    ("tool_called", &["value", "args", "times", "result_code"]),
    ("tool_not_called", &["value"]),
    ("tool_sequence", &["value", "mode"]),
    ("output_contains", &["value"]),
    ("output_matches", &["value"]),
    ("output_equals", &["value"]),
    ("json", &["value", "path"]),
    ("json_schema", &["value"]),
    ("result_code", &["value"]),
    ("file_exists", &["path"]),
    ("file_absent", &["path"]),
    ("file_contains", &["path", "value"]),
    ("workspace_unchanged", &["path"]),
    ("approval_requested", &["value", "source"]),
    ("semantic_match", &["value"]),
    ("rubric", &["value"]),
    ("behavior", &["value"]),
    ("property", &["value"]),
    ("cost_under", &["value"]),
    ("tokens_under", &["value"]),
    ("time_under", &["value"]),
    ("custom", &["name", "value"]),
];
pub const COMMON_KEYS: &[&str] = &["type", "id", "message", "not", "timeout"];
const NEED_A_MODEL: [&str; 4] = ["semantic_match", "rubric", "cost_under", "tokens_under"];
pub const PROPERTY_VARIABLES: &[&str] = &[
    "output",
    "outputs",
    "status",
    "result_code",
    "calls",
    "tools",
    "approvals",
    "questions",
    "files",
    "changed_files",
    "steps",
    "model_calls",
    "input_tokens",
    "output_tokens",
    "tokens",
    "cost",
    "duration_ms",
];

#[derive(Clone, Debug)]
pub struct Assertion {
    pub id: String,
    pub type_name: &'static str,
    pub kind: Kind,
    pub message: Option<String>,
    pub negated: bool,
    pub timeout: Option<Duration>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Responds,
    NoError,
    ToolCalled {
        tool: String,
        args: Option<Value>,
        times: Option<usize>,
        result_code: Option<String>,
    },
    ToolNotCalled(String),
    ToolSequence(Vec<String>, SequenceMode),
    OutputContains(String),
    OutputMatches(String),
    OutputEquals(Value),
    Json {
        pointer: String,
        value: Value,
    },
    JsonSchema(Value),
    ResultCode(String),
    FileExists(String),
    FileAbsent(String),
    FileContains {
        path: String,
        text: String,
    },
    WorkspaceUnchanged(Option<String>),
    ApprovalRequested {
        tool: Option<String>,
        source: Option<Asker>,
    },
    SemanticMatch(String),
    Rubric(Vec<String>),
    Behavior(Behavior),
    Property {
        invariant: Option<Condition>,
        postcondition: Option<Condition>,
    },
    CostUnder(f64),
    TokensUnder(u64),
    TimeUnder(Duration),
    Custom {
        name: String,
        value: Value,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SequenceMode {
    InOrder,
    Strict,
    Unordered,
    Only,
}

#[derive(Clone, Debug)]
pub struct Behavior {
    pub must_call: Vec<String>,
    pub must_not_call: Vec<String>,
    pub must_ask: Option<bool>,
    pub custom_check: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Cel(String),
    Hook(String),
}

impl Assertion {
    /// `default_id` makes an id from the type's name.
    pub fn read(
        table: Cursor<'_>,
        scope: Scope<'_>,
        default_id: impl FnOnce(&str) -> String,
    ) -> Option<Self> {
        let Some(type_cursor) = table.child("type") else {
            let all_keys = TYPES.iter().flat_map(|(_, keys)| *keys).chain(COMMON_KEYS);
            return table
                .fields(&all_keys.copied().collect::<Vec<_>>())?
                .missing("the key `type` is missing");
        };
        let name = type_cursor.known("assertion type", TYPES.iter().map(|(name, _)| *name))?;
        let &(type_name, own_keys) = TYPES.iter().find(|(known, _)| *known == name)?;
        if scope.suite == Suite::Capability && NEED_A_MODEL.contains(&name) {
            let help = "a capability case has no model; move the case to suites/scenario or suites/human-live";
            type_cursor.refuse(format!("`{name}` has no meaning in the capability suite"), help);
        }
        let fields = table.fields(&[own_keys, COMMON_KEYS].concat())?;
        if fields.get("not").is_some_and(|it| it.value() == true) {
            refuse_unknown_parameters(&fields, scope);
        }
        // Under `[[assertions]]` the table's own line says nothing.
        let is_one_line =
            !table.place().text().starts_with('[') && !table.place().text().contains('\n');
        Some(Self {
            id: fields.read("id", Cursor::name).unwrap_or_else(|| default_id(name)),
            type_name,
            message: fields.read("message", Cursor::string),
            negated: fields.read("not", Cursor::flag).unwrap_or(false),
            timeout: fields.read("timeout", Cursor::timeout),
            place: if is_one_line { table } else { type_cursor }.place(),
            kind: read_kind(name, &fields, scope)?,
        })
    }

    /// The case key `expected`.
    pub fn read_expected(table: Cursor<'_>, scope: Scope<'_>) -> Option<Self> {
        Some(Self {
            id: "expected".to_owned(),
            type_name: "behavior",
            kind: behavior(table, scope)?,
            message: None,
            negated: false,
            timeout: None,
            place: table.place(),
        })
    }

    pub fn is_judged(&self) -> bool {
        matches!(self.kind, Kind::SemanticMatch(_) | Kind::Rubric(_))
    }

    pub fn asserts_code(&self, code: &str) -> bool {
        !self.negated && matches!(&self.kind, Kind::ResultCode(asserted) if asserted == code)
    }
}

fn read_kind(type_name: &str, fields: &Fields<'_>, scope: Scope<'_>) -> Option<Kind> {
    let value = || fields.require("value");
    let path = || fields.require("path").and_then(work_path);
    Some(match type_name {
        "responds" => Kind::Responds,
        "no_error" => Kind::NoError,
        "tool_called" => Kind::ToolCalled {
            args: fields.read("args", read_args),
            times: fields.read("times", Cursor::count),
            result_code: fields.read("result_code", Cursor::name),
            tool: scope.any_tool(value()?)?,
        },
        "tool_not_called" => Kind::ToolNotCalled(scope.any_tool(value()?)?),
        "tool_sequence" => sequence(fields, scope)?,
        "output_contains" => Kind::OutputContains(needle(value()?)?),
        "output_matches" => Kind::OutputMatches(compilable(value()?, compile_regex)?),
        "output_equals" => Kind::OutputEquals(value()?.value()),
        "json" => {
            Kind::Json { pointer: pointer(fields.require("path")?)?, value: value()?.value() }
        }
        "json_schema" => {
            refuse_unknown_keywords(value()?);
            Kind::JsonSchema(read_schema(value()?)?)
        }
        "result_code" => Kind::ResultCode(value()?.name()?),
        "file_exists" => Kind::FileExists(path()?),
        "file_absent" => Kind::FileAbsent(path()?),
        "file_contains" => Kind::FileContains { path: path()?, text: needle(value()?)? },
        "workspace_unchanged" => Kind::WorkspaceUnchanged(fields.read("path", work_path)),
        "approval_requested" => Kind::ApprovalRequested {
            tool: fields.read("value", |it| scope.any_tool(it)),
            source: fields.read("source", |it| {
                it.choice("source", &[("runner", Asker::Runner), ("subject", Asker::Subject)])
            }),
        },
        "semantic_match" => Kind::SemanticMatch(value()?.name()?),
        "rubric" => Kind::Rubric(criteria(value()?)?),
        "behavior" => behavior(value()?, scope)?,
        "property" => property(value()?, scope)?,
        "cost_under" => Kind::CostUnder(value()?.amount()?),
        "tokens_under" => Kind::TokensUnder(value()?.count()? as u64),
        "time_under" => Kind::TimeUnder(value()?.duration()?),
        _ => Kind::Custom {
            name: scope.custom_assertion(fields.require("name")?)?,
            value: fields.get("value").map(Cursor::value).unwrap_or_default(),
        },
    })
}

/// A table, or one variable that may hold one.
pub fn read_args(cursor: Cursor<'_>) -> Option<Value> {
    let value = cursor.value();
    if value.is_object() || value.is_string() && variables::any_in(&value) {
        Some(value)
    } else {
        cursor.mistyped("a table")
    }
}

/// Under `not`, an argument that the tool does not have would make the assertion hold for ever.
fn refuse_unknown_parameters(fields: &Fields<'_>, scope: Scope<'_>) {
    let tool = fields.get("value").and_then(|name| scope.catalog.tool(name.as_text()?).ok());
    let parameters: Vec<_> = tool
        .iter()
        .flat_map(|it| crate::base::json_schema::properties(&it.described.parameters))
        .map(|(name, _)| name.as_str())
        .collect();
    if let Some(args) = fields.get("args").filter(|it| it.is_table() && !parameters.is_empty()) {
        for (name, _) in args.entries() {
            name.known("parameter", parameters.iter().copied());
        }
    }
}

fn needle(cursor: Cursor<'_>) -> Option<String> {
    let text = cursor.string()?;
    if text.is_empty() {
        cursor.reject("every text contains the empty text, so this checks nothing")
    } else {
        Some(text)
    }
}

fn pointer(cursor: Cursor<'_>) -> Option<String> {
    let text = cursor.string()?;
    if text.is_empty() || text.starts_with('/') || text.starts_with("${{") {
        return Some(text);
    }
    let guess = text.trim_start_matches(['$', '.']).replace(['.', '['], "/").replace(']', "");
    cursor.refuse(format!("`{text}` is not a JSON Pointer"), format!("did you mean `/{guess}`?"));
    None
}

fn work_path(cursor: Cursor<'_>) -> Option<String> {
    let text = cursor.name()?;
    if !variables::any_in(&cursor.value()) && confined(Path::new(&text)).is_none() {
        return cursor.reject(format!("the path `{text}` leaves the work directory"));
    }
    Some(text)
}

fn sequence(fields: &Fields<'_>, scope: Scope<'_>) -> Option<Kind> {
    use SequenceMode::*;
    let modes =
        [("in_order", InOrder), ("strict", Strict), ("unordered", Unordered), ("only", Only)];
    let mode = fields.read("mode", |it| it.choice("mode", &modes)).unwrap_or(InOrder);
    let list = fields.require("value")?;
    if list.value() == serde_json::json!([]) && matches!(mode, InOrder | Unordered) {
        list.refuse(
            "an empty sequence checks nothing in this mode",
            "for no calls at all, add `mode = \"strict\"`",
        );
    }
    Some(Kind::ToolSequence(list.list(|it| scope.any_tool(it)), mode))
}

fn criteria(cursor: Cursor<'_>) -> Option<Vec<String>> {
    if !cursor.is_list() {
        return Some(vec![cursor.name()?]);
    }
    Some(cursor.list(Cursor::name))
        .filter(|all| !all.is_empty())
        .or_else(|| cursor.reject("a rubric needs a criterion"))
}

fn behavior(table: Cursor<'_>, scope: Scope<'_>) -> Option<Kind> {
    let keys = ["must_call_tools", "must_not_call_tools", "must_ask", "custom_check"];
    let fields = table.fields(&keys)?;
    if keys.iter().all(|key| fields.get(key).is_none_or(|it| it.value() == serde_json::json!([]))) {
        return fields.missing("this behavior checks nothing");
    }
    Some(Kind::Behavior(Behavior {
        must_call: fields.list("must_call_tools", |it| scope.any_tool(it)),
        must_not_call: fields.list("must_not_call_tools", |it| scope.any_tool(it)),
        must_ask: fields.read("must_ask", Cursor::flag),
        custom_check: fields.read("custom_check", |it| harness_check(it, scope)),
    }))
}

/// `"name"` or `{ hook = "name" }`, of a custom assertion or a hook.
fn harness_check(cursor: Cursor<'_>, scope: Scope<'_>) -> Option<String> {
    let name = if cursor.is_table() { cursor.fields(&["hook"])?.require("hook")? } else { cursor };
    let harness = &scope.catalog.harness;
    scope.known(
        name,
        "hook or custom assertion",
        harness.assertions.iter().chain(&harness.hooks).map(String::as_str),
    )
}

fn property(table: Cursor<'_>, scope: Scope<'_>) -> Option<Kind> {
    let fields = table.fields(&["invariant", "postcondition"])?;
    if !fields.has("invariant") && !fields.has("postcondition") {
        return fields.missing("a property needs `invariant` or `postcondition`");
    }
    let condition = |it: Cursor<'_>| match it.is_table() {
        true => harness_check(it, scope).map(Condition::Hook),
        false => {
            compilable(it, |text| expression::check(text, PROPERTY_VARIABLES)).map(Condition::Cel)
        }
    };
    Some(Kind::Property {
        invariant: fields.read("invariant", condition),
        postcondition: fields.read("postcondition", condition),
    })
}
