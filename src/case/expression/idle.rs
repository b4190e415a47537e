//! Finds what in a CEL expression cannot fail, once its values are known.

use cel::common::ast::{Expr, IdedExpr};
use cel::{Context, Value};

const SEARCHES: [&str; 4] = ["contains", "startsWith", "endsWith", "matches"];

/// Why `expression` has given `result` whatever was tested. Only the parts that decided it count, so a guard such as
/// `row.text == '' || …` is heeded.
pub fn cause(expression: &IdedExpr, result: bool, context: &Context<'_, '_>) -> Option<String> {
    let value = |it: &IdedExpr| context.resolve(it).ok();
    let Expr::Call(call) = &expression.expr else { return None };
    let mut deciding = call.args.iter().filter(|it| value(it) == Some(Value::Bool(result)));
    match (call.func_name.as_str(), &call.args[..]) {
        ("!_", [inner]) => cause(inner, !result, context),
        (name @ ("_&&_" | "_||_"), _) if (name == "_&&_") == result => {
            deciding.find_map(|it| cause(it, result, context))
        }
        ("_&&_" | "_||_", _) => {
            deciding.map(|it| cause(it, result, context)).reduce(Option::and)?
        }
        ("_==_" | "_!=_", [left, right]) => {
            let is_number =
                |it: &Value| matches!(it, Value::Int(_) | Value::UInt(_) | Value::Float(_));
            let (left, right) = (value(left)?, value(right)?);
            let ((Value::String(text), number) | (number, Value::String(text))) = (&left, &right)
            else {
                return None;
            };
            (is_number(number) && text.trim().parse::<f64>().is_ok()).then(|| {
                format!("it compares the text \"{text}\" with a number, which is never equal; use double(…) or string(…)")
            })
        }
        (name, [sought]) if SEARCHES.contains(&name) => {
            let is_empty = matches!(value(sought)?, Value::String(text) if text.is_empty());
            is_empty.then(|| format!("`{name}` is given an empty text, so it checks nothing"))
        }
        _ => None,
    }
}
