//! CEL, for approval rules and `property`.

mod compared;
mod deep_stack;
mod idle;
mod lazy;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program};
use serde_json::Value;

pub use self::lazy::LazyList;
use crate::base::memo::Memo;
use crate::base::text::suggest;

/// The parser and the evaluator recurse. Within these limits they fit a deep stack.
const MAX_CHARS: usize = 2000;
const MAX_NESTING: usize = 24;
/// The variable that may be lazy.
pub const REQUESTS: &str = "requests";
const MACROS: [&str; 6] = ["all", "exists", "exists_one", "existsOne", "map", "filter"];
/// Standard CEL, but the time zones that they need are slow to build.
const TIME_FUNCTIONS: [&str; 2] = ["timestamp", "duration"];
const TYPES: [&str; 10] =
    ["int", "uint", "double", "string", "bool", "bytes", "list", "map", "null_type", "type"];

static STDLIB: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CelError {
    #[error("the CEL expression is longer than the limit of {MAX_CHARS} characters")]
    TooLong,
    #[error("the CEL expression is nested deeper than the limit of {MAX_NESTING}")]
    TooDeep,
    #[error("invalid CEL: {0}")]
    Syntax(String),
    #[error("unknown CEL variable `{name}`; {hint}")]
    UnknownVariable { name: String, hint: String },
    #[error("`{expression}` gives a {found}, not true or false")]
    NotBoolean { expression: String, found: String },
    #[error("`{expression}` cannot be evaluated: {cause}")]
    Evaluation { expression: String, cause: String },
    #[error(
        "CEL's `{0}` is not available here; compare numbers such as `duration_ms`, or ISO times as text"
    )]
    NoTime(&'static str),
    #[error("cannot start a thread for CEL: {0}")]
    NoThread(String),
    #[error("the CEL engine failed on this expression")]
    EnginePanicked,
}

/// `variables` are the names that the expression may use.
pub fn check(source: &str, variables: &[&str]) -> Result<(), CelError> {
    parsed(source)?.require_known(source, variables)
}

/// The variables that `source` reads. None, if it is no valid expression.
pub fn variables_in(source: &str) -> Vec<String> {
    parsed(source).map(|it| it.variables.clone()).unwrap_or_default()
}

/// `variables` is an object, whose keys are the variables. The subject decides their size, and so
/// the time that this takes. Also gives the comparisons that decided it, with their values.
pub async fn evaluate(
    source: String,
    variables: Value,
    requests: Option<LazyList>,
) -> Result<(bool, Vec<String>), CelError> {
    let parsed = parsed(&source)?;
    deep_stack::run(move || execute(&source, &parsed, &variables, requests.as_ref())).await
}

pub fn evaluate_now(source: &str, variables: &Value) -> Result<bool, CelError> {
    let (parsed, source, variables) = (parsed(source)?, source.to_owned(), variables.clone());
    deep_stack::run_now(move || execute(&source, &parsed, &variables, None)).map(|(holds, _)| holds)
}

fn nesting(source: &str) -> usize {
    let depth_after = |depth: &mut usize, c: char| {
        *depth = (*depth + usize::from("([{".contains(c)))
            .saturating_sub(usize::from(")]}".contains(c)));
        Some(*depth)
    };
    source.chars().scan(0, depth_after).max().unwrap_or(0)
}

struct Parsed {
    program: Program,
    /// Sorted.
    variables: Vec<String>,
    time_function: Option<&'static str>,
}

fn parsed(source: &str) -> Result<Arc<Parsed>, CelError> {
    static PARSED: Memo<Arc<Parsed>> = Memo::new();
    let read = |source: &str| {
        let program = parse(source)?;
        let references = program.references();
        let mut variables: Vec<_> = references.variables().into_iter().map(str::to_owned).collect();
        variables.sort_unstable();
        let time_function = TIME_FUNCTIONS.into_iter().find(|name| references.has_function(name));
        drop(references);
        Ok(Arc::new(Parsed { program, variables, time_function }))
    };
    PARSED.get_or_make(source, || {
        let source = source.to_owned();
        deep_stack::run_now(move || read(&source))
    })
}

fn parse(source: &str) -> Result<Program, CelError> {
    if source.len() > MAX_CHARS {
        return Err(CelError::TooLong);
    }
    if nesting(source) > MAX_NESTING {
        return Err(CelError::TooDeep);
    }
    STDLIB.compile(source).map_err(|errors| {
        CelError::Syntax(errors.errors.first().map(|error| error.msg.clone()).unwrap_or_default())
    })
}

impl Parsed {
    fn require_known(&self, source: &str, variables: &[&str]) -> Result<(), CelError> {
        let compact: String = source.split_whitespace().collect();
        let is_bound =
            |name: &str| MACROS.iter().any(|it| compact.contains(&format!(".{it}({name},")));
        let is_known = |name: &str| {
            variables.contains(&name)
                || TYPES.contains(&name)
                || name.starts_with('@')
                || is_bound(name)
        };
        if let Some(name) = self.variables.iter().find(|name| !is_known(name)) {
            return Err(CelError::UnknownVariable {
                name: name.to_owned(),
                hint: suggest(name, variables.iter().copied()),
            });
        }
        self.time_function.map_or(Ok(()), |name| Err(CelError::NoTime(name)))
    }
}

fn execute(
    source: &str,
    parsed: &Parsed,
    variables: &Value,
    requests: Option<&LazyList>,
) -> Result<(bool, Vec<String>), CelError> {
    let entries = || variables.as_object().into_iter().flatten();
    let program = &parsed.program;
    parsed.require_known(source, &entries().map(|(name, _)| name.as_str()).collect::<Vec<_>>())?;
    let mut context = Context::with_env(Arc::clone(&STDLIB));
    for (name, value) in entries().filter(|(name, _)| parsed.variables.contains(name)) {
        context.add_variable_from_value(name.as_str(), to_cel(value));
    }
    if let Some(requests) = requests {
        context.add_variable_as_val(REQUESTS, requests.to_val());
    }
    match program.execute(&context) {
        Ok(cel::Value::Bool(true)) => match idle::cause(program.expression(), true, &context) {
            Some(cause) => Err(CelError::Evaluation { expression: source.to_owned(), cause }),
            None => Ok((true, Vec::new())),
        },
        Ok(cel::Value::Bool(false)) => {
            Ok((false, compared::values(program.expression(), false, &context)))
        }
        Ok(other) => Err(CelError::NotBoolean {
            expression: source.to_owned(),
            found: other.type_of().to_string(),
        }),
        Err(error) => {
            Err(CelError::Evaluation { expression: source.to_owned(), cause: error.to_string() })
        }
    }
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        // Signed where it fits: CEL's literals are, and it does not add an int to a uint.
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .or_else(|| number.as_u64().map(cel::Value::UInt))
            .unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN))),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, value)| (key.clone(), to_cel(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_integers_take_part_in_arithmetic() {
        assert_eq!(evaluate_now("args.n + 1 == 3", &json!({"args": {"n": 2}})), Ok(true));
    }

    #[test]
    fn the_longest_and_deepest_expressions_end_in_a_result() {
        let nested = |depth| format!("{}true{}", "(".repeat(depth), ")".repeat(depth));
        assert_eq!(evaluate_now(&nested(MAX_NESTING), &json!({})), Ok(true));
        assert!(
            evaluate_now(&nested(MAX_NESTING + 1), &json!({}))
                .unwrap_err()
                .to_string()
                .contains("limit")
        );
        for chain in [
            "1+".repeat(990) + "1<0",
            "false?true:".repeat(180) + "false",
            "!".repeat(1990) + "false",
        ] {
            assert_ne!(evaluate_now(&chain, &json!({})), Ok(true));
        }
    }

    #[test]
    fn a_macro_binds_its_own_variable() {
        assert_eq!(
            evaluate_now("calls.all(c, c.tool != 'rm')", &json!({"calls": [{"tool": "rm"}]})),
            Ok(false)
        );
    }

    #[test]
    fn what_is_not_true_or_false_is_an_error() {
        let variables = json!({"args": {}});
        assert!(
            evaluate_now("args.path == 'a'", &variables)
                .unwrap_err()
                .to_string()
                .contains("cannot be evaluated")
        );
        assert!(
            evaluate_now("1 + 1", &variables)
                .unwrap_err()
                .to_string()
                .contains("not true or false")
        );
        assert!(
            evaluate_now("arg.path == 'a'", &variables)
                .unwrap_err()
                .to_string()
                .contains("did you mean `args`?")
        );
        assert!(
            evaluate_now("args.path ==", &variables)
                .unwrap_err()
                .to_string()
                .starts_with("invalid CEL")
        );
    }

    #[test]
    fn what_holds_only_for_a_blank_or_for_a_text_beside_a_number_is_an_error() {
        let variables = serde_json::json!({"output": "hello", "blank": "", "five": "5"});
        for (source, is_idle) in [
            ("output.contains(blank)", true),
            ("size(output) > 0 && size(output) != five", true),
            ("!(five == 5) || false", true),
            ("blank == '' || output.contains(blank)", false),
            ("size(output) == int(five) && output != 5", false),
        ] {
            assert_eq!(evaluate_now(source, &variables).is_err(), is_idle, "{source}");
        }
    }
}
