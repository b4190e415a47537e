//! A production function, registered as a tool.

use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::failure::Raised;
use super::returns::{Handler, Ready, Returns, Work, to_json};
use crate::protocol::{Risk, ToolDescription};

/// A function that can be a tool: sync or async, taking `(&State, Args)` or just `(Args)`.
///
/// `Form` is inferred. The trait cannot be implemented outside this crate.
#[diagnostic::on_unimplemented(
    message = "this function cannot be a tool",
    note = "a tool is `fn(&State, Args) -> Result<T, E>` or `fn(Args) -> Result<T, E>`, sync or async",
    note = "`Args` must be `Deserialize`, `T` `Serialize` and `E` `Display`",
    note = "a closure needs its parameters' types written out, and an async one is `async |..| ..`"
)]
pub trait ToolFn<State, Args, Form>: Send + Sync + 'static {
    #[doc(hidden)]
    fn start(self: Arc<Self>, state: Arc<State>, args: Args) -> Work;
}

macro_rules! tool_form {
    ($form:ident, [$($bound:tt)*], |$tool:ident, $state:ident, $args:ident| $call:expr) => {
        pub struct $form;

        impl<S: 'static, A: 'static, T, R, F> ToolFn<S, A, ($form, T)> for F
        where
            F: $($bound)* -> R + Send + Sync + 'static,
            R: Returns<T, Ready>,
            T: Serialize,
        {
            fn start(self: Arc<Self>, $state: Arc<S>, $args: A) -> Work {
                let $tool = self;
                Box::pin(async move { to_json($call.resolve().await?) })
            }
        }
    };
}
tool_form!(SyncWithState, [Fn(&S, A)], |tool, state, args| tool(&state, args));
tool_form!(AsyncWithState, [AsyncFn(&S, A)], |tool, state, args| tool(&state, args).await);
tool_form!(SyncAlone, [Fn(A)], |tool, _state, args| tool(args));
tool_form!(AsyncAlone, [AsyncFn(A)], |tool, _state, args| tool(args).await);

/// A production function under the name that cases and models call it by.
pub struct Tool<State> {
    description: ToolDescription,
    /// Most harness processes are never asked for schemas.
    derive_schema: Option<fn() -> Value>,
    pub(super) handler: Handler<(Arc<State>, Value)>,
}

impl<State: 'static> Tool<State> {
    /// A tool whose schema and description come from its argument type.
    pub fn new<Args, Form>(
        name: impl Into<String>,
        function: impl ToolFn<State, Args, Form>,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema,
    {
        Self {
            derive_schema: Some(schema_of::<Args>),
            ..Self::with_schema(name, Value::Null, function)
        }
    }

    /// A tool with the JSON Schema that production code already has for it.
    pub fn with_schema<Args, Form>(
        name: impl Into<String>,
        parameters: Value,
        function: impl ToolFn<State, Args, Form>,
    ) -> Self
    where
        Args: DeserializeOwned,
    {
        let function = Arc::new(function);
        let start = move |(state, args)| -> Work {
            match serde_json::from_value(args) {
                Ok(args) => Arc::clone(&function).start(state, args),
                Err(error) => Box::pin(async move { Err(Raised::BadInput(error.to_string())) }),
            }
        };
        Self {
            description: ToolDescription { name: name.into(), parameters, ..Default::default() },
            derive_schema: None,
            handler: Handler { start: Arc::new(start), needs_thread: false },
        }
    }

    /// What the model is told that the tool does.
    #[must_use]
    pub fn description(mut self, text: impl Into<String>) -> Self {
        self.description.description = Some(text.into());
        self
    }

    /// The tool's risk. Without this it is high.
    #[must_use]
    pub fn risk(mut self, risk: Risk) -> Self {
        self.description.risk = Some(risk);
        self
    }

    /// The tool asks for approval itself, through [`Context::approve`](super::Context::approve),
    /// so the runner does not ask before it.
    #[must_use]
    pub fn own_gate(mut self) -> Self {
        self.description.own_gate = true;
        self
    }

    /// The result codes besides `ok` that the tool can give, so that `coverage` can name those unseen.
    #[must_use]
    pub fn result_codes(mut self, codes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.description.result_codes = codes.into_iter().map(Into::into).collect();
        self
    }

    pub(super) fn name(&self) -> &str {
        &self.description.name
    }

    pub(super) fn describe(&self) -> ToolDescription {
        let mut tool = self.description.clone();
        if let Some(derive) = self.derive_schema {
            tool.parameters = derive();
            let doc_comment =
                tool.parameters.as_object_mut().and_then(|it| it.remove("description"));
            tool.description = tool.description.or_else(|| Some(doc_comment?.as_str()?.to_owned()));
        }
        tool
    }
}

/// Flat and untitled, as model endpoints want it.
fn schema_of<Args: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<Args>();
    schema.remove("title");
    schema.ensure_object().entry("type").or_insert_with(|| "object".into());
    schema.to_value()
}
