//! Registers this package's production tools and agents for `cargo agent-test`.
//!
//! The guide is the documentation of the `agent_test` library: `cargo doc -p cargo-agent-test --open`.

use std::process::ExitCode;

use agent_test::{Harness, Risk, Tool, Value, json};

/// A sample. Register your own functions in its place, unchanged:
/// `.tool(Tool::new("search", my_crate::search).risk(Risk::Low))`.
fn count_words(args: Value) -> Result<Value, &'static str> {
    let text = args["text"].as_str().ok_or("`text` must be a string")?;
    Ok(json!({ "words": text.split_whitespace().count() }))
}

fn main() -> ExitCode {
    let parameters = json!({
        "type": "object",
        "properties": { "text": { "type": "string" } },
        "required": ["text"],
    });
    let count_words = Tool::with_schema("count_words", parameters, count_words)
        .description("Counts the words in a text")
        .risk(Risk::Low);
    Harness::new().tool(count_words).run()
}
