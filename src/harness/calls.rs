//! Follows the calls that an agent runs itself and tells of in events.

use std::collections::HashMap;

use serde_json::Value;

use super::context::Context;
use super::failure::Failure;
use super::link::Pending;
use crate::protocol::{Ask, Risk, code};

/// The calls of one turn, by the ids that the model gave them. Make it with [`Context::calls`].
pub struct Calls {
    pub(super) context: Context,
    pub(super) open: HashMap<String, (String, Value, Option<Risk>)>,
}

impl Calls {
    /// Notes a call. `risk` is that of this very call, as a shell has a low one for `ls`; `None` means the tool's.
    pub fn started(&mut self, id: &str, tool: &str, args: Value, risk: impl Into<Option<Risk>>) {
        self.open.insert(id.to_owned(), (tool.to_owned(), args, risk.into()));
    }

    /// Puts the call to the case's approval policy. True means approved.
    ///
    /// # Panics
    /// If no call with this id has started. So do [`ended`](Self::ended) and [`denied`](Self::denied).
    #[track_caller]
    pub fn approve(&self, id: &str) -> Pending<bool> {
        let Some((tool, args, risk)) = self.open.get(id) else { panic!("no call `{id}` is open") };
        self.context.approve(tool, args.clone(), *risk)
    }

    /// The call has run.
    #[track_caller]
    pub fn ended(&mut self, id: &str, result: Result<impl Into<Value>, impl Into<Failure>>) {
        let Some((name, args, risk)) = self.open.remove(id) else {
            panic!("no call `{id}` is open")
        };
        let (code, output) = code_and_output(result.map(Into::into).map_err(Into::into));
        self.context.tell(Ask::ReportTool {
            name,
            args,
            code,
            output,
            id: Some(id.to_owned()),
            risk,
        });
    }

    /// The agent has refused the call, and has not run it.
    #[track_caller]
    pub fn denied(&mut self, id: &str) {
        self.ended(id, Err::<Value, _>(Failure::new(code::APPROVAL_DENIED, "the call was denied")));
    }
}

pub(super) fn code_and_output(result: Result<Value, Failure>) -> (String, Value) {
    match result {
        Ok(output) => (code::OK.to_owned(), output),
        Err(failure) => (failure.code().to_owned(), failure.to_string().into()),
    }
}
