//! A request's tools and its settings for generation.

use serde_json::{Value, json};

use super::{field, one_or_many};
use crate::conversation::{Extra, OutputSchema, Parameters, Request, Tool, ToolChoice, ToolKind};
use crate::model::dialect::fields::{set, take, text, texts};

const JSON: &str = "application/json";

pub fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut key, word| {
        let mut letters = word.chars();
        key.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        key + letters.as_str()
    })
}

/// Two levels deep, which is above any schema's own names.
pub fn in_camel_case(extra: Extra) -> Extra {
    let inner = |value| match value {
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (camel_case(&key), value)).collect()
        }
        other => other,
    };
    extra.into_iter().map(|(key, value)| (camel_case(&key), inner(value))).collect()
}

/// An entry of `tools` holds functions, or switches on tools of the API's own.
pub fn read_tools(entry: &Value) -> Vec<Tool> {
    let function = |declared: &Value| Tool {
        name: text(&declared["name"]).to_owned(),
        description: text(&declared["description"]).to_owned(),
        parameters: match field(declared, "parametersJsonSchema") {
            Value::Null => as_json_schema(&declared["parameters"]),
            schema => schema.clone(),
        },
        kind: ToolKind::Function,
        namespace: None,
    };
    let of_key = |(key, value): (&String, &Value)| match camel_case(key) {
        name if name == "functionDeclarations" => one_or_many(value).iter().map(function).collect(),
        name => {
            let is_read_only = !["computerUse", "mcpServers"].contains(&name.as_str());
            vec![Tool {
                kind: ToolKind::Builtin { definition: json!({ &name: value }), is_read_only },
                name,
                ..function(&Value::Null)
            }]
        }
    };
    entry
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .flat_map(of_key)
        .collect()
}

/// The fields of the API's own schemas.
const KEYWORDS: &str = "anyOf default defs description enum example format items maxItems maxLength maxProperties maximum \
    minItems minLength minProperties minimum nullable pattern properties propertyOrdering ref required title type";

/// The first thing in `schema` that the API's own schemas cannot have.
pub fn unknown_keyword(schema: &Value) -> Option<String> {
    let keywords = schema.as_object()?;
    if let Some(key) =
        keywords.keys().find(|key| KEYWORDS.split_whitespace().all(|it| it != camel_case(key)))
    {
        return Some(format!("`{key}`"));
    } else if schema["type"].is_array() {
        return Some("a list of types".to_owned());
    }
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
    properties
        .chain(one_or_many(field(schema, "anyOf")))
        .chain(schema.get("items"))
        .find_map(unknown_keyword)
}

/// The API's own schemas have types in capitals, and `nullable`.
fn as_json_schema(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else { return schema.clone() };
    let convert = |(key, value): (&String, &Value)| {
        let key = camel_case(key);
        let value = match (key.as_str(), value) {
            ("type", Value::String(name)) if schema["nullable"] == true => {
                json!([name.to_lowercase(), "null"])
            }
            ("type", Value::String(name)) => name.to_lowercase().into(),
            ("properties", Value::Object(named)) => {
                named.iter().map(|(name, it)| (name.clone(), as_json_schema(it))).collect()
            }
            ("anyOf", Value::Array(choices)) => choices.iter().map(as_json_schema).collect(),
            ("items", _) => as_json_schema(value),
            ("nullable" | "propertyOrdering", _) => return None,
            _ => value.clone(),
        };
        Some((key, value))
    };
    keywords.iter().filter_map(convert).collect()
}

pub fn take_output_schema(extra: &mut Extra) -> Option<OutputSchema> {
    take(extra, "generationConfig.responseMimeType", |it| (it == "text/plain").then_some(()));
    take(extra, "generationConfig.responseMimeType", |it| (it == JSON).then_some(()))?;
    let schema = take(extra, "generationConfig.responseJsonSchema", |it| Some(it.clone()))
        .or_else(|| take(extra, "generationConfig.responseSchema", |it| Some(as_json_schema(it))));
    Some(OutputSchema { name: String::new(), schema: schema.unwrap_or_default(), is_strict: false })
}

pub fn take_parameters(extra: &mut Extra, tools: &[Tool]) -> Parameters {
    let choice = |config: &Value| match (
        text(&config["mode"]).to_uppercase().as_str(),
        texts(field(config, "allowedFunctionNames")).unwrap_or_default().as_slice(),
    ) {
        ("AUTO" | "VALIDATED" | "", []) => Some(ToolChoice::Auto),
        ("NONE", _) => Some(ToolChoice::NoTool),
        ("ANY", []) => Some(ToolChoice::AnyTool),
        ("ANY", [only]) => Some(ToolChoice::Named(only.clone())),
        ("ANY", names) if tools.iter().all(|it| names.contains(&it.name)) => {
            Some(ToolChoice::AnyTool)
        }
        _ => None,
    };
    Parameters {
        max_tokens: take(extra, "generationConfig.maxOutputTokens", Value::as_u64),
        temperature: take(extra, "generationConfig.temperature", Value::as_f64),
        top_p: take(extra, "generationConfig.topP", Value::as_f64),
        stop_sequences: take(extra, "generationConfig.stopSequences", texts).unwrap_or_default(),
        tool_choice: take(extra, "toolConfig.functionCallingConfig", choice),
        parallel_calls: None,
    }
}

pub fn write(body: &mut Value, Request { tools, parameters, output_schema, .. }: &Request) {
    if !tools.is_empty() {
        // Unlike `parameters`, this field takes any JSON Schema.
        let declare = |it: &Tool| json!({"name": it.name, "description": it.description, "parametersJsonSchema": it.parameters});
        body["tools"] =
            json!([{"functionDeclarations": tools.iter().map(declare).collect::<Value>()}]);
        let choice = parameters.tool_choice.as_ref().map(|choice| match choice {
            ToolChoice::Auto => json!({"mode": "AUTO"}),
            ToolChoice::NoTool => json!({"mode": "NONE"}),
            ToolChoice::AnyTool => json!({"mode": "ANY"}),
            ToolChoice::Named(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
        });
        set(body, "toolConfig.functionCallingConfig", choice);
    }
    if let Some(output) = output_schema {
        set(body, "generationConfig.responseMimeType", Some(JSON));
        set(
            body,
            "generationConfig.responseJsonSchema",
            Some(output.schema.clone()).filter(|it| !it.is_null()),
        );
    }
    set(body, "generationConfig.maxOutputTokens", parameters.max_tokens);
    set(body, "generationConfig.temperature", parameters.temperature);
    set(body, "generationConfig.topP", parameters.top_p);
    set(
        body,
        "generationConfig.stopSequences",
        Some(parameters.stop_sequences.clone()).filter(|it| !it.is_empty()),
    );
}
