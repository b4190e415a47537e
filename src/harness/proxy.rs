//! A tool as an object, for agents that keep their tools in a registry.

use serde_json::Value;

use super::context::Context;
use super::failure::Failure;
use super::link::Pending;

/// One of the tools in [`Turn::tools`](super::Turn::tools), whose calls go through the runner.
///
/// Wrap it in a type that implements your own tool trait. An agent that is given those in place
/// of its real tools needs no change, and a case's mocks and approval policy apply to its calls.
#[derive(Clone)]
pub struct ToolProxy {
    context: Context,
    /// The `function` of an entry in a chat request's `tools`.
    function: Value,
}

impl ToolProxy {
    pub(super) fn new(context: &Context, definition: &Value) -> Self {
        Self { context: context.clone(), function: definition["function"].clone() }
    }

    /// The name to offer the model.
    pub fn name(&self) -> &str {
        self.function["name"].as_str().unwrap_or_default()
    }

    /// What the model is told that the tool does. Empty if the tool has no description.
    pub fn description(&self) -> &str {
        self.function["description"].as_str().unwrap_or_default()
    }

    /// The JSON Schema of the arguments.
    pub fn schema(&self) -> Value {
        self.function["parameters"].clone()
    }

    /// Has the runner call the tool or its mock, as [`Context::call_tool`] does.
    pub fn call(&self, args: Value) -> Pending<Result<Value, Failure>> {
        self.context.call_tool(self.name(), args)
    }
}
