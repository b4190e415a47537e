//! JSON Schemas that users write in cases.

use serde_json::Value;

use crate::case::assertion::read_args;
use crate::source::{Cursor, variables};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("invalid JSON Schema: {0}")]
pub struct InvalidSchema(String);

pub fn compile_schema(schema: &Value) -> Result<jsonschema::Validator, InvalidSchema> {
    jsonschema::options()
        .should_validate_formats(true)
        .build(schema)
        .map_err(|error| InvalidSchema(error.to_string()))
}

pub fn read_schema(cursor: Cursor<'_>) -> Option<Value> {
    let schema = read_args(cursor)?;
    match compile_schema(&schema) {
        Err(cause) if !variables::any_in(&schema) => cursor.reject(cause),
        _ => Some(schema),
    }
}

/// JSON Schema ignores a keyword that it does not know, so a misspelt one would check nothing.
pub fn refuse_unknown_keywords(schema: Cursor<'_>) {
    const KEYWORDS: &str = "type enum const properties required additionalProperties patternProperties propertyNames \
        minProperties maxProperties dependentRequired dependentSchemas dependencies unevaluatedProperties items prefixItems \
        additionalItems unevaluatedItems contains minContains maxContains minItems maxItems uniqueItems minLength maxLength \
        pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf allOf anyOf oneOf not if then else \
        definitions title description default examples deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema";
    for (key, value) in
        Some(schema).filter(|it| it.is_table()).map(Cursor::entries).unwrap_or_default()
    {
        match key.as_text().unwrap_or_default() {
            "properties" if value.is_table() => {
                value.entries().into_iter().for_each(|(_, it)| refuse_unknown_keywords(it))
            }
            "items" => refuse_unknown_keywords(value),
            own if own.starts_with('$') || own.starts_with("x-") => {}
            _ => {
                key.known("JSON Schema keyword", KEYWORDS.split_whitespace());
            }
        }
    }
}
