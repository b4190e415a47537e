//! A tool call can be seen three times: the model asks for it, the subject runs or reports it, and the next request
//! carries its result. This matches those up, so that each call is logged once.

use serde_json::Value;

use crate::conversation::ToolCall;

#[derive(Default)]
pub struct CallMatcher {
    /// Asked for by the model, and not seen since.
    open: Vec<Asked>,
    /// Run before the model's reply was read to its end, as eager streaming agents do.
    early: Vec<(String, Value)>,
    /// The model's ids of the calls that need no further event.
    settled_ids: Vec<String>,
    /// Logged as observed, by call id. The subject may still report them.
    observed: Vec<(usize, ToolCall)>,
}

pub struct Asked {
    pub call: ToolCall,
    /// The subject's own gate refused it.
    pub denied: bool,
}

/// A tool's result, as a request tells it to the model.
#[derive(Debug, PartialEq)]
pub struct SentResult {
    pub id: String,
    /// The tool, if the request itself says which one that id stands for.
    pub tool: Option<String>,
    pub output: Value,
}

/// The same call if there is one, else the first of the same tool: agents may add defaults.
fn best_match<'a>(
    calls: impl Iterator<Item = &'a ToolCall> + Clone,
    tool: &str,
    args: &Value,
) -> Option<usize> {
    let exact = calls.clone().position(|call| call.name == tool && call.args == *args);
    exact.or_else(|| calls.into_iter().position(|call| call.name == tool))
}

impl CallMatcher {
    pub fn request_started(&mut self) {
        self.early.clear();
    }

    pub fn model_asked(&mut self, call: ToolCall) {
        match self.early.iter().position(|(tool, args)| *tool == call.name && *args == call.args) {
            Some(index) => {
                self.early.remove(index);
                self.settled_ids.push(call.id);
            }
            None => self.open.push(Asked { call, denied: false }),
        }
    }

    /// The call is being logged as executed or mocked, so its traffic needs no event.
    pub fn claim(&mut self, tool: &str, args: &Value) {
        match best_match(self.open.iter().map(|asked| &asked.call), tool, args) {
            Some(index) => self.settled_ids.push(self.open.remove(index).call.id),
            None => self.early.push((tool.to_owned(), args.clone())),
        }
    }

    /// The id under which a call that is reported late was already logged.
    pub fn take_observed(&mut self, tool: &str, args: &Value) -> Option<usize> {
        let index = best_match(self.observed.iter().map(|(_, call)| call), tool, args)?;
        let is_open = self.open.iter().any(|asked| asked.call.name == tool);
        (!is_open).then(|| self.observed.remove(index).0)
    }

    pub fn subject_denied(&mut self, tool: &str, args: &Value) {
        let mut undenied: Vec<_> = self.open.iter_mut().filter(|asked| !asked.denied).collect();
        if let Some(index) = best_match(undenied.iter().map(|asked| &asked.call), tool, args) {
            undenied[index].denied = true;
        }
    }

    /// The call that a result answers, if it has no events yet.
    pub fn answered(&mut self, result: &SentResult) -> Option<Asked> {
        if let Some(index) = self.settled_ids.iter().position(|id| *id == result.id) {
            self.settled_ids.remove(index);
            return None;
        }
        // Where the endpoint gave no id, the agent made up its own or sends none.
        let by_id = self.open.iter().position(|asked| asked.call.id == result.id);
        let by_tool =
            || self.open.iter().position(|asked| Some(&asked.call.name) == result.tool.as_ref());
        let by_order = || {
            (result.id.is_empty() && result.tool.is_none() && !self.open.is_empty()).then_some(0)
        };
        by_id.or_else(by_tool).or_else(by_order).map(|index| self.open.remove(index))
    }

    /// The next request repeats this result, which then needs no event.
    pub fn settle(&mut self, id: String) {
        self.settled_ids.push(id);
    }

    pub fn logged_as_observed(&mut self, call_id: usize, call: ToolCall) {
        self.observed.push((call_id, call));
    }

    /// Ends a user turn, and returns the calls that were asked for and never answered.
    pub fn close_turn(&mut self) -> Vec<Asked> {
        self.early.clear();
        self.observed.clear();
        std::mem::take(&mut self.open)
    }
}
