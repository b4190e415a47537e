//! The types of assertion: the keys of each, and how it is read.

use std::path::Path;

use super::kind::{Behavior, Condition, Kind, PROPERTY_VARIABLES, SequenceMode, Snapshotted};
use crate::base::files::confined;
use crate::case::http_mocks;
use crate::case::key::Key;
use crate::case::key::Shape::{Any, Count, Flag, Text, Words};
use crate::case::keys::{ARGUMENTS, DURATION};
use crate::case::request_pattern::Wanted;
use crate::case::scope::{Scope, compilable, read_args};
use crate::case::user_schema::read_checking_schema;
use crate::case::vacuous::matches_anything;
use crate::case::{expression, keys};
use crate::conversation::Speaker;
use crate::evidence::code;
use crate::evidence::{Asker, Suite};
use crate::source::{Cursor, Fields, compile_regex, variables};

pub struct AssertionType {
    pub name: &'static str,
    /// Besides [`COMMON_KEYS`].
    pub keys: &'static [Key],
    /// The capability suite refuses it.
    pub needs_model: bool,
    pub read: Reader,
}

type Reader = fn(&Fields<'_>, Scope<'_>) -> Option<Kind>;

pub const COMMON_KEYS: &[Key] = &[
    Key::new("type", Any, "What is checked.").required(),
    Key::new("id", Text, "Its name in reports."),
    Key::new("message", Text, "Shown when it fails."),
    Key::new("not", Flag, "It must not hold."),
    Key::new("timeout", DURATION, "How long evaluating it may take."),
    Key::new("weight", keys::AMOUNT, "How much it counts in the attempt's score. Default: 1."),
    Key::new("critical", Flag, "If it fails, no retry, pass rate or score makes that good."),
];

const VALUE: Key = Key::new("value", Any, "What is expected.");
const PATH: Key = Key::new("path", Text, "A JSON Pointer, or a path in the work directory.");
const ARGS: Key = Key::new("args", ARGUMENTS, "Arguments that the call must have.");
const TIMES: Key = Key::new("times", Count(0), "The exact number of calls.");
const JSON: Key = Key::new("json", Any, "A subset of the request's body.");
const HEADERS: Key = Key::new("headers", keys::HEADERS, "Headers that the request must have.");
const RESULT_CODE: Key = Key::new("result_code", Text, "The result code that the call must have.");
const MODE: Key = Key::new(
    "mode",
    Words(&["in_order", "strict", "unordered", "only"]),
    "How the calls must match the list.",
);
const SOURCE: Key = Key::new("source", Words(&["runner", "subject"]), "Who asked for approval.");
const ROLE: Key = Key::new("role", Words(keys::ROLES), "Only in the messages of this role.");
const IGNORE_CASE: Key = Key::new("ignore_case", Flag, "Upper and lower case count as the same.");
const RUN: Key =
    Key::new("run", keys::COMMAND, "The grader: a program and its arguments.").required();
const NAME: Key = Key::new("name", Text, "A custom assertion of the harness.");

pub const TYPES: &[AssertionType] = &[
    of("responds", &[], |_, _| Some(Kind::Responds)),
    of("no_error", &[], |_, _| Some(Kind::NoError)),
    of("tool_called", &[VALUE, ARGS, TIMES, RESULT_CODE], tool_called),
    of("tool_not_called", &[VALUE], |it, scope| {
        scope.any_tool(value(it)?).map(Kind::ToolNotCalled)
    }),
    of("http_called", &[VALUE, JSON, HEADERS, TIMES], http_called),
    of("tool_sequence", &[VALUE, MODE], sequence),
    of("output_contains", &[VALUE, IGNORE_CASE], |it, _| {
        needle(value(it)?).map(Kind::OutputContains)
    }),
    of("output_matches", &[VALUE, IGNORE_CASE], |it, _| {
        pattern(value(it)?).map(Kind::OutputMatches)
    }),
    of("output_equals", &[VALUE, IGNORE_CASE], |it, _| {
        Some(Kind::OutputEquals(value(it)?.value()))
    }),
    of("json", &[VALUE, PATH], |it, _| {
        Some(Kind::Json { pointer: pointer(it.require("path")?)?, value: value(it)?.value() })
    }),
    of("json_schema", &[VALUE], |it, _| read_checking_schema(value(it)?).map(Kind::JsonSchema)),
    of("result_code", &[VALUE], |it, _| value(it)?.name().map(Kind::ResultCode)),
    of("file_exists", &[PATH], |it, _| path(it).map(Kind::FileExists)),
    of("file_absent", &[PATH], |it, _| path(it).map(Kind::FileAbsent)),
    of("file_contains", &[PATH, VALUE, IGNORE_CASE], |it, _| {
        Some(Kind::FileContains { path: path(it)?, text: needle(value(it)?)? })
    }),
    of("file_equals", &[PATH, VALUE, IGNORE_CASE], |it, _| {
        Some(Kind::FileEquals { path: path(it)?, text: value(it)?.string()? })
    }),
    of("workspace_unchanged", &[PATH], |it, _| {
        Some(Kind::WorkspaceUnchanged(it.read("path", work_path)))
    }),
    of("approval_requested", &[VALUE, SOURCE], approval_requested),
    of("request_contains", &[VALUE, ROLE, IGNORE_CASE], request_contains).for_models(),
    of("tool_offered", &[VALUE], |it, scope| scope.any_tool(value(it)?).map(Kind::ToolOffered))
        .for_models(),
    of("snapshot", &[VALUE], snapshot),
    of("semantic_match", &[VALUE], |it, _| value(it)?.filled().name().map(Kind::SemanticMatch))
        .for_models(),
    of("rubric", &[VALUE], |it, _| criteria(value(it)?).map(Kind::Rubric)).for_models(),
    of("behavior", &[VALUE], |it, scope| behavior(value(it)?, scope)),
    of("property", &[VALUE], |it, scope| property(value(it)?, scope)),
    of("command", &[RUN], |it, _| it.require("run")?.argv().map(Kind::Command)),
    of("cost_under", &[VALUE], |it, _| value(it)?.amount().map(Kind::CostUnder)).for_models(),
    of("tokens_under", &[VALUE], |it, _| Some(Kind::TokensUnder(value(it)?.count()? as u64)))
        .for_models(),
    of("time_under", &[VALUE], |it, _| value(it)?.duration().map(Kind::TimeUnder)),
    of("custom", &[NAME, VALUE], |it, scope| {
        let value = it.get("value").map(Cursor::value).unwrap_or_default();
        Some(Kind::Custom { name: scope.custom_assertion(it.require("name")?)?, value })
    }),
];

const fn of(name: &'static str, keys: &'static [Key], read: Reader) -> AssertionType {
    AssertionType { name, keys, needs_model: false, read }
}

impl AssertionType {
    const fn for_models(self) -> Self {
        Self { needs_model: true, ..self }
    }
}

fn value<'a>(fields: &Fields<'a>) -> Option<Cursor<'a>> {
    fields.require("value")
}

fn path(fields: &Fields<'_>) -> Option<String> {
    let cursor = fields.require("path")?;
    let path = work_path(cursor)?;
    if confined(Path::new(&path)).is_some_and(|it| it.as_os_str().is_empty()) {
        return cursor.reject("this path is the work directory itself, which is always there");
    }
    Some(path)
}

fn pattern(cursor: Cursor<'_>) -> Option<String> {
    let pattern = compilable(cursor.filled(), compile_regex)?;
    if matches_anything(&pattern) {
        cursor.refuse(
            "this regex matches every text, so it checks nothing",
            "look for a stray `|`, or a `*` or `?` that makes all of it optional",
        );
    }
    Some(pattern)
}

fn tool_called(fields: &Fields<'_>, scope: Scope<'_>) -> Option<Kind> {
    Some(Kind::ToolCalled {
        args: fields.read("args", read_args),
        times: fields.read("times", Cursor::count),
        result_code: fields.read("result_code", Cursor::name).filter(|it| it != code::ANY),
        tool: scope.any_tool(value(fields)?)?,
    })
}

fn http_called(fields: &Fields<'_>, _: Scope<'_>) -> Option<Kind> {
    let wanted = Wanted {
        json: fields.get("json").map(Cursor::value),
        headers: http_mocks::headers(fields),
        request: http_mocks::request(value(fields)?)?,
        ..Wanted::default()
    };
    Some(Kind::HttpCalled { wanted, times: fields.read("times", Cursor::count) })
}

fn approval_requested(fields: &Fields<'_>, scope: Scope<'_>) -> Option<Kind> {
    let sources = [("runner", Asker::Runner), ("subject", Asker::Subject)];
    Some(Kind::ApprovalRequested {
        tool: fields.read("value", |it| scope.any_tool(it)),
        source: fields.read("source", |it| it.choice("source", &sources)),
    })
}

fn request_contains(fields: &Fields<'_>, _: Scope<'_>) -> Option<Kind> {
    let roles = [
        ("system", Speaker::System),
        ("developer", Speaker::System),
        ("user", Speaker::User),
        ("assistant", Speaker::Assistant),
        ("tool", Speaker::Tool),
    ];
    Some(Kind::RequestContains {
        role: fields.read("role", |it| it.choice("role", &roles)),
        text: needle(value(fields)?)?,
    })
}

fn snapshot(fields: &Fields<'_>, scope: Scope<'_>) -> Option<Kind> {
    fields.forbid(
        &["not"],
        "for a snapshot, since nearly everything differs from one",
        "remove it",
    );
    match value(fields)?.choice("kind of snapshot", Snapshotted::CHOICES)? {
        Snapshotted::Requests | Snapshotted::Tools if scope.suite == Suite::Capability => {
            value(fields)?.reject("a capability case has no model, so there are no requests")
        }
        what => Some(Kind::Snapshot(what)),
    }
}

fn needle(cursor: Cursor<'_>) -> Option<String> {
    let text = cursor.filled().string()?;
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
    let list = fields.require("value")?.filled();
    if list.value() == serde_json::json!([]) && matches!(mode, InOrder | Unordered) {
        list.refuse(
            "an empty sequence checks nothing in this mode",
            "for no calls at all, add `mode = \"strict\"`",
        );
    }
    Some(Kind::ToolSequence(list.list(|it| scope.any_tool(it)), mode))
}

fn criteria(cursor: Cursor<'_>) -> Option<Vec<String>> {
    let cursor = cursor.filled();
    if !cursor.is_list() {
        return Some(vec![cursor.name()?]);
    }
    Some(cursor.list(Cursor::name))
        .filter(|all| !all.is_empty())
        .or_else(|| cursor.reject("a rubric needs a criterion"))
}

pub fn behavior(table: Cursor<'_>, scope: Scope<'_>) -> Option<Kind> {
    let fields = table.fields(keys::BEHAVIOR)?;
    if keys::BEHAVIOR.iter().all(|key| {
        fields.get(key.name).is_none_or(|it| it.filled().value() == serde_json::json!([]))
    }) {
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
    let name =
        if cursor.is_table() { cursor.fields(&[keys::HOOK])?.require("hook")? } else { cursor };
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
            let source = compilable(it, |text| expression::check(text, PROPERTY_VARIABLES))?;
            // One that calls a function may be a trial of what CEL can do.
            let is_literal = !source.contains('(')
                && expression::variables_in(&source).iter().all(|it| it == variables::ROW);
            if is_literal && !variables::any_in(&it.value()) {
                return it.reject("this expression reads no variable, so it checks nothing");
            }
            Some(Condition::Cel(source))
        }
    };
    Some(Kind::Property {
        invariant: fields.read("invariant", condition),
        postcondition: fields.read("postcondition", condition),
    })
}
