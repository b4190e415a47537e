//! Shows why a CEL expression came out as it did: `size(calls) == 2 && true` failed since `3 == 2`.

use cel::common::ast::{Expr, IdedExpr};
use cel::{Context, Value};

use crate::base::text::one_line;

const VALUE_CHARS: usize = 120;
const OPERATORS: [(&str, &str); 7] = [
    ("_==_", "=="),
    ("_!=_", "!="),
    ("_<_", "<"),
    ("_<=_", "<="),
    ("_>_", ">"),
    ("_>=_", ">="),
    ("@in", "in"),
];

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => serde_json::Value::from(text.as_str()).to_string(),
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        Value::Null => "null".to_owned(),
        Value::List(items) => {
            format!("[{}]", items.iter().map(text_of).collect::<Vec<_>>().join(", "))
        }
        Value::Map(table) => {
            let entries = table.map.iter().map(|(key, it)| format!("{key}: {}", text_of(it)));
            let mut entries: Vec<_> = entries.collect();
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        other => format!("{other:?}"),
    }
}

/// The comparisons in `expression` that have made it give `result`, with the values of their operands.
pub fn values(expression: &IdedExpr, result: bool, context: &Context<'_, '_>) -> Vec<String> {
    let shown = |it: &IdedExpr| Some(one_line(&text_of(&context.resolve(it).ok()?), VALUE_CHARS));
    let call = match &expression.expr {
        _ if context.resolve(expression) != Ok(Value::Bool(result)) => return Vec::new(),
        Expr::Call(call) => call,
        // To show them would be to make them all.
        Expr::Comprehension(it) if matches!(&it.iter_range.expr, Expr::Ident(name) if name == super::REQUESTS) =>
        {
            return vec![format!("{result} for the requests")];
        }
        Expr::Comprehension(it) => {
            return Vec::from_iter(
                shown(&it.iter_range).map(|list| format!("{result} for {list}")),
            );
        }
        _ => return Vec::new(),
    };
    let operator = OPERATORS.iter().find(|(name, _)| *name == call.func_name);
    let comparison = || match (operator, &call.target, &call.args[..]) {
        (Some((_, sign)), _, [left, right]) => {
            Some(format!("{} {sign} {}", shown(left)?, shown(right)?))
        }
        (None, Some(target), [argument]) => {
            Some(format!("{}.{}({})", shown(target)?, call.func_name, shown(argument)?))
        }
        _ => None,
    };
    match call.func_name.as_str() {
        "_&&_" | "_||_" => call.args.iter().flat_map(|it| values(it, result, context)).collect(),
        "!_" => call.args.iter().flat_map(|it| values(it, !result, context)).collect(),
        _ => Vec::from_iter(comparison().map(|it| format!("{it} is {result}"))),
    }
}
