//! JSON Schemas that users write in cases.

use std::ops::RangeInclusive;

use serde_json::Value;

use crate::case::scope::read_args;
use crate::source::{Cursor, variables};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("invalid JSON Schema: {0}")]
pub struct InvalidSchema(String);

/// For an assertion, in which `format` is checked too.
pub fn compile_schema(schema: &Value) -> Result<jsonschema::Validator, InvalidSchema> {
    let is_annotation = |key: &String| is_among(key, ANNOTATIONS) || key.starts_with("x-");
    if *schema == true || schema.as_object().is_some_and(|it| it.keys().all(is_annotation)) {
        return Err(InvalidSchema("everything fits this schema, so it checks nothing".to_owned()));
    }
    let options =
        jsonschema::options().should_validate_formats(true).should_ignore_unknown_formats(false);
    options.build(schema).map_err(|error| InvalidSchema(error.to_string()))
}

/// For a tool's own schema, in which `format` only annotates.
pub fn compile_tool_schema(schema: &Value) -> Result<jsonschema::Validator, InvalidSchema> {
    jsonschema::options()
        .should_validate_formats(false)
        .build(schema)
        .map_err(|error| InvalidSchema(error.to_string()))
}

pub fn read_schema(cursor: Cursor<'_>) -> Option<Value> {
    let schema = read_args(cursor)?;
    match compile_tool_schema(&schema) {
        Err(cause) if !variables::any_in(&schema) => cursor.reject(cause),
        _ => Some(schema),
    }
}

/// Keywords, with the first and the last draft that have them. 2019-09 is 9 and 2020-12 is 12.
const KEYWORDS: [(&str, RangeInclusive<u8>); 8] = [
    (
        "type enum required minProperties maxProperties minItems maxItems uniqueItems minLength maxLength pattern format \
      minimum maximum exclusiveMinimum exclusiveMaximum multipleOf properties patternProperties additionalProperties \
      items allOf anyOf oneOf not $ref dependencies",
        4..=12,
    ),
    ("const contains propertyNames", 6..=12),
    ("if then else", 7..=12),
    (
        "dependentRequired dependentSchemas unevaluatedProperties unevaluatedItems minContains maxContains",
        9..=12,
    ),
    ("prefixItems $dynamicRef", 12..=12),
    ("additionalItems", 4..=9),
    ("$recursiveRef", 9..=9),
    (ANNOTATIONS, 4..=12),
];
const ANNOTATIONS: &str = "$schema $id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title description \
    default examples deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema";
/// Keywords whose value is a schema or a list of them; and those whose value has a schema under each name.
const APPLICATORS: &str = "additionalProperties propertyNames unevaluatedProperties items prefixItems additionalItems \
    unevaluatedItems contains allOf anyOf oneOf not if then else";
const BY_NAME: &str =
    "properties patternProperties dependentSchemas dependencies $defs definitions";

/// The schema of a `json_schema` assertion, which must be able to fail.
pub fn read_checking_schema(cursor: Cursor<'_>) -> Option<Value> {
    let schema = read_args(cursor)?;
    let named = schema["$schema"].as_str().unwrap_or_default();
    let drafts = [("draft-04", 4), ("draft-06", 6), ("draft-07", 7), ("2019-09", 9)];
    refuse_idle_keywords(
        cursor,
        drafts.into_iter().find(|(name, _)| named.contains(name)).map_or(12, |(_, draft)| draft),
    );

    match compile_schema(&schema) {
        Err(cause) if !variables::any_in(&schema) => cursor.reject(cause),
        _ => Some(schema),
    }
}

fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// JSON Schema ignores a keyword that its draft does not know, so a misspelt one would check nothing.
fn refuse_idle_keywords(schema: Cursor<'_>, draft: u8) {
    if schema.is_list() {
        for item in schema.items() {
            refuse_idle_keywords(item, draft);
        }
        return;
    }
    let of_draft = KEYWORDS
        .iter()
        .filter(|(_, drafts)| drafts.contains(&draft))
        .flat_map(|(words, _)| words.split_whitespace());
    for (key, value) in
        Some(schema).filter(|it| it.is_table()).map(Cursor::entries).unwrap_or_default()
    {
        let word = key.as_text().unwrap_or_default();
        if word.starts_with("x-") {
            continue;
        } else if KEYWORDS
            .iter()
            .any(|(words, drafts)| is_among(word, words) && !drafts.contains(&draft))
        {
            key.refuse(
                format!(
                    "`{word}` is of another draft of JSON Schema, and checks nothing in this one"
                ),
                "name its draft in `$schema`; the default is 2020-12",
            );
        } else if draft < 9
            && schema.child("$ref").is_some()
            && word != "$ref"
            && !is_among(word, ANNOTATIONS)
        {
            key.refuse(
                format!("in this draft of JSON Schema, `{word}` is ignored beside `$ref`"),
                "put both into `allOf`",
            );
        } else if key.known("JSON Schema keyword", of_draft.clone()).is_some()
            && is_among(word, APPLICATORS)
        {
            refuse_idle_keywords(value, draft);
        } else if is_among(word, BY_NAME) && value.is_table() {
            for (_, it) in value.entries() {
                refuse_idle_keywords(it, draft);
            }
        }
    }
}
