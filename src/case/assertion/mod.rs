//! Assertions as they are written. `check` evaluates them.

mod kind;
mod types;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

pub use self::kind::{Behavior, Condition, Kind, PROPERTY_VARIABLES, SequenceMode, Snapshotted};
use self::types::behavior;
pub use self::types::{COMMON_KEYS, TYPES};
use super::expression;
use super::scope::Scope;
use crate::evidence::Suite;
use crate::source::variables;
use crate::source::{Cursor, Fields, Place};

#[derive(Clone, Debug)]
pub struct Assertion {
    pub id: String,
    pub type_name: &'static str,
    pub kind: Kind,
    pub message: Option<String>,
    pub negated: bool,
    pub ignores_case: bool,
    pub timeout: Option<Duration>,
    pub weight: f64,
    pub is_critical: bool,
    pub place: Place,
    /// Its keys, from which it can be read again.
    pub written: Arc<Value>,
}

impl Assertion {
    /// `default_id` makes an id from the type's name.
    pub fn read(
        table: Cursor<'_>,
        scope: Scope<'_>,
        default_id: &dyn Fn(&str) -> String,
    ) -> Option<Self> {
        let Some(type_cursor) = table.child("type") else {
            let all_keys = TYPES.iter().flat_map(|it| it.keys).chain(COMMON_KEYS);
            return table
                .fields(&all_keys.copied().collect::<Vec<_>>())?
                .missing("the key `type` is missing");
        };
        let name = type_cursor.known("assertion type", TYPES.iter().map(|it| it.name))?;
        let declared = TYPES.iter().find(|it| it.name == name)?;
        if scope.suite == Suite::Capability && declared.needs_model {
            let help = "a capability case has no model; move the case to suites/scenario or suites/human-live";
            type_cursor.refuse(format!("`{name}` has no meaning in the capability suite"), help);
        }
        let fields = table.fields(&[declared.keys, COMMON_KEYS].concat())?;
        if fields.get("not").is_some_and(|it| *it.settled() == true)
            || fields.get("times").is_some_and(|it| *it.settled() == 0)
        {
            refuse_unknown_parameters(&fields, scope);
        }
        // Under `[[assertions]]` the table's own line says nothing.
        let is_one_line =
            !table.place().text().starts_with('[') && !table.place().text().contains('\n');
        Some(Self {
            id: fields.read("id", Cursor::name).unwrap_or_else(|| default_id(name)),
            type_name: declared.name,
            message: fields.read("message", Cursor::string),
            negated: fields.read("not", Cursor::flag).unwrap_or(false),
            ignores_case: fields.read("ignore_case", Cursor::flag).unwrap_or(false),
            timeout: fields.read("timeout", Cursor::timeout),
            weight: fields.read("weight", Cursor::amount).unwrap_or(1.0),
            is_critical: fields.read("critical", Cursor::flag).unwrap_or(false),
            place: if is_one_line { table } else { type_cursor }.place(),
            written: Arc::new(fields.values().into()),
            kind: (declared.read)(&fields, scope)?,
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
            ignores_case: false,
            timeout: None,
            weight: 1.0,
            is_critical: false,
            place: table.place(),
            written: Arc::new(
                json!({"type": "behavior", "id": "expected", "value": table.value()}),
            ),
        })
    }

    /// A `property` that the runner writes itself.
    pub fn postcondition(id: &str, expression: &str, place: &Place) -> Self {
        Self {
            id: id.to_owned(),
            type_name: "property",
            kind: Kind::Property {
                invariant: None,
                postcondition: Some(Condition::Cel(expression.to_owned())),
            },
            message: None,
            negated: false,
            ignores_case: false,
            timeout: None,
            weight: 1.0,
            is_critical: false,
            place: place.clone(),
            written: Arc::new(
                json!({"type": "property", "id": id, "value": {"postcondition": expression}}),
            ),
        }
    }

    /// With what a failure says.
    #[must_use]
    pub fn saying(mut self, message: &str) -> Self {
        let message = variables::escape(message);
        Arc::make_mut(&mut self.written)["message"] = message.as_str().into();
        Self { message: Some(message), ..self }
    }

    pub fn is_judged(&self) -> bool {
        matches!(self.kind, Kind::SemanticMatch(_) | Kind::Rubric(_))
    }

    /// Whether the harness's own code decides it.
    pub fn asks_the_harness(&self) -> bool {
        let is_hook = |it: &Option<Condition>| matches!(it, Some(Condition::Hook(_)));
        match &self.kind {
            Kind::Custom { .. } => true,
            Kind::Behavior(it) => it.custom_check.is_some(),
            Kind::Property { invariant, postcondition } => {
                is_hook(invariant) || is_hook(postcondition)
            }
            _ => false,
        }
    }

    pub fn is_about_files(&self) -> bool {
        matches!(
            self.kind,
            Kind::FileExists(_)
                | Kind::FileAbsent(_)
                | Kind::FileContains { .. }
                | Kind::FileEquals { .. }
                | Kind::WorkspaceUnchanged(_)
        )
    }

    /// Whether it is a `property` that reads this variable.
    pub fn reads_variable(&self, name: &str) -> bool {
        let Kind::Property { invariant, postcondition } = &self.kind else { return false };
        // The expression may not parse until its `${{ … }}` are filled in.
        let names_it = |text: &String| match variables::any_in(&text.as_str().into()) {
            true => text
                .split(|c: char| !c.is_alphanumeric() && !"_:/".contains(c))
                .any(|it| it == name),
            false => {
                text.contains(name) && expression::variables_in(text).iter().any(|it| it == name)
            }
        };
        [invariant, postcondition]
            .into_iter()
            .any(|it| matches!(it, Some(Condition::Cel(text)) if names_it(text)))
    }

    pub fn asserts_code(&self, code: &str) -> bool {
        !self.negated && matches!(&self.kind, Kind::ResultCode(asserted) if asserted == code)
    }
}

/// Under `not` or `times = 0`, an argument that the tool does not have would make the assertion hold for ever.
fn refuse_unknown_parameters(fields: &Fields<'_>, scope: Scope<'_>) {
    let tool =
        fields.get("value").and_then(|name| scope.catalog.find_tool(name.as_text()?).ok()?);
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
