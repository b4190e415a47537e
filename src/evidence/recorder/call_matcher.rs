//! A tool call can be seen three times: the model asks for it, the subject runs or reports it, and the next request
//! carries its result. This matches those up, so that each call is logged once.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::json::strings_in;
use crate::conversation::ToolCall;
use crate::evidence::{CallId, ExchangeId};

#[derive(Default)]
pub struct CallMatcher {
    /// Asked for by the model, and not seen since.
    open: Vec<AskedCall>,
    /// Run before the model's reply was read to its end, as eager streaming agents do.
    early: Vec<(String, Value)>,
    /// The calls that need no further event, until a request repeats their result.
    settled: Vec<ToolCall>,
    /// The ids of all calls that a request has answered.
    answered_ids: HashSet<String>,
    /// The tools of the calls that earlier turns have left open. An agent may answer those under other ids.
    left_open: Vec<String>,
    /// The subject may still report them.
    observed: Vec<ObservedCall>,
}

/// A call that was logged from the traffic.
struct ObservedCall {
    call_id: CallId,
    call: ToolCall,
    /// Its result, as the model got it.
    told: Value,
    /// A report that could have been its own was taken for a later call's.
    was_passed_over: bool,
}

pub struct LateReport {
    pub call_id: CallId,
    pub may_be_swapped: bool,
}

#[derive(Clone)]
pub struct AskedCall {
    pub call: ToolCall,
    /// The exchange whose reply asked for it.
    pub exchange: ExchangeId,
    /// A script gave it to a request that offered no tools.
    pub is_unoffered: bool,
    /// The subject's own gate refused it.
    pub denied: bool,
    /// Its call id, if its start has been logged.
    pub logged_as: Option<CallId>,
}

/// A tool's result, as a request tells it to the model.
#[derive(Debug, PartialEq)]
pub struct SentResult {
    pub id: String,
    /// The tool, if the request itself says which one that id stands for.
    pub tool: Option<String>,
    pub output: Value,
}

/// What a result in a request belongs to.
pub enum Answered {
    Open(AskedCall),
    /// A call that has all its events.
    Logged,
    /// No reply that the gateway saw asked for it.
    Foreign,
}

/// The call with this id or these arguments if there is one, else the first of the same tool: agents may add defaults.
fn best_match<'a>(
    calls: impl Iterator<Item = &'a ToolCall> + Clone,
    tool: &str,
    args: &Value,
    id: Option<&str>,
) -> Option<usize> {
    let by_id = calls.clone().position(|call| call.name == tool && Some(&*call.id) == id);
    let exact =
        by_id.or_else(|| calls.clone().position(|call| call.name == tool && call.args == *args));
    exact.or_else(|| calls.into_iter().position(|call| call.name == tool))
}

impl CallMatcher {
    pub fn request_started(&mut self) {
        self.early.clear();
    }

    pub fn model_asked(&mut self, asked: AskedCall) {
        match self
            .early
            .iter()
            .position(|(tool, args)| *tool == asked.call.name && *args == asked.call.args)
        {
            Some(index) => {
                self.early.remove(index);
                self.settled.push(asked.call);
            }
            None => self.open.push(asked),
        }
    }

    /// The agent turns out to have tools, so a call that went to a request without any went to a side request.
    pub fn forget_unoffered(&mut self) {
        self.open.retain(|asked| !asked.is_unoffered);
    }

    /// The calls of this turn that the subject has not reported, oldest first.
    pub fn unreported(&self) -> Vec<ToolCall> {
        self.observed
            .iter()
            .map(|it| &it.call)
            .chain(self.open.iter().map(|asked| &asked.call))
            .cloned()
            .collect()
    }

    /// The call is being logged as executed or mocked, so its traffic needs no event.
    pub fn claim(&mut self, tool: &str, args: &Value, id: Option<&str>) -> Option<AskedCall> {
        let asked = best_match(self.open.iter().map(|asked| &asked.call), tool, args, id)
            .map(|index| self.open.remove(index));
        match &asked {
            Some(asked) => self.settled.push(asked.call.clone()),
            None => self.early.push((tool.to_owned(), args.clone())),
        }
        asked
    }

    /// The call that was already logged, if the report of it comes late.
    pub fn take_observed(
        &mut self,
        tool: &str,
        args: &Value,
        id: Option<&str>,
        output: &Value,
    ) -> Option<LateReport> {
        let index = best_match(self.observed.iter().map(|it| &it.call), tool, args, id)?;
        let observed = &mut self.observed[index];
        let (has_its_id, has_its_args) =
            (Some(&*observed.call.id) == id, observed.call.args == *args);
        let has_its_result = observed
            .told
            .as_str()
            .is_some_and(|told| !told.is_empty() && strings_in(output).iter().any(|it| it == told));
        let fits_an_open_call = self.open.iter().filter(|it| it.call.name == tool).any(|it| {
            Some(&*it.call.id) == id || it.call.args == *args || !(has_its_args || has_its_result)
        });
        if fits_an_open_call && !has_its_id {
            observed.was_passed_over = true;
            return None;
        }
        let may_be_swapped = observed.was_passed_over && !has_its_id && !has_its_args;
        Some(LateReport { call_id: self.observed.remove(index).call_id, may_be_swapped })
    }

    /// The calls that are still running while the model is asked again, as the one that started a sub-agent is.
    pub fn unlogged_before(
        &mut self,
        exchange: ExchangeId,
    ) -> impl Iterator<Item = &mut AskedCall> {
        self.open
            .iter_mut()
            .filter(move |it| it.exchange < exchange && it.logged_as.is_none() && !it.is_unoffered)
    }

    pub fn subject_denied(&mut self, tool: &str, args: &Value) {
        let mut undenied: Vec<_> = self.open.iter_mut().filter(|asked| !asked.denied).collect();
        if let Some(index) = best_match(undenied.iter().map(|asked| &asked.call), tool, args, None)
        {
            undenied[index].denied = true;
        }
    }

    pub fn answered(&mut self, result: &SentResult) -> Answered {
        // Where the endpoint gave no id, the agent made up its own or sends none.
        let is_new = result.id.is_empty() || self.answered_ids.insert(result.id.clone());
        let fits: [&dyn Fn(&ToolCall) -> bool; 3] = [
            &|call| call.id == result.id,
            &|call| is_new && Some(&call.name) == result.tool.as_ref(),
            &|_| result.id.is_empty() && result.tool.is_none(),
        ];
        for fit in fits {
            if let Some(index) = self.settled.iter().position(fit) {
                self.settled.remove(index);
                return Answered::Logged;
            } else if let Some(index) = self.open.iter().position(|asked| fit(&asked.call)) {
                return Answered::Open(self.open.remove(index));
            }
        }
        let left_open =
            self.left_open.iter().position(|it| is_new && Some(it) == result.tool.as_ref());
        if is_new && left_open.map(|at| self.left_open.remove(at)).is_none() {
            Answered::Foreign
        } else {
            Answered::Logged
        }
    }

    /// A later request repeats this call's result, which then needs no event.
    pub fn settle(&mut self, call: ToolCall) {
        self.settled.push(call);
    }

    pub fn logged_as_observed(&mut self, call_id: CallId, call: ToolCall, told: Value) {
        self.observed.push(ObservedCall { call_id, call, told, was_passed_over: false });
    }

    /// Ends a user turn, and returns the calls that were asked for and never answered.
    pub fn close_turn(&mut self) -> Vec<AskedCall> {
        self.early.clear();
        self.observed.clear();
        // The next turn's first request may answer them, and that needs no event.
        self.answered_ids.extend(self.open.iter().map(|asked| asked.call.id.clone()));
        self.left_open.extend(self.open.iter().map(|asked| asked.call.name.clone()));
        std::mem::take(&mut self.open)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The first call has broken arguments, and was answered. The model has since asked for `ls`.
    fn after_two_calls() -> CallMatcher {
        let call = |id: &str, args| ToolCall { id: id.to_owned(), name: "shell".to_owned(), args };
        let mut matcher = CallMatcher::default();
        matcher.logged_as_observed(CallId::after(0), call("1", json!("{")), json!("no command"));
        matcher.model_asked(AskedCall {
            call: call("2", json!({"command": "ls"})),
            exchange: ExchangeId::after(1),
            is_unoffered: false,
            denied: false,
            logged_as: None,
        });
        matcher
    }

    #[test]
    fn a_late_report_with_no_id_belongs_to_the_call_whose_result_it_has() {
        let report =
            after_two_calls().take_observed("shell", &json!({}), None, &json!("no command"));
        assert!(report.is_some_and(|it| it.call_id == CallId::after(0) && !it.may_be_swapped));
    }

    #[test]
    fn reports_that_fit_two_calls_are_not_trusted_once_both_are_taken() {
        let (mut matcher, ls) = (after_two_calls(), json!({"command": "ls"}));
        assert!(matcher.take_observed("shell", &json!({}), None, &json!("failed")).is_none());
        matcher.claim("shell", &json!({}), None);
        let second = matcher.take_observed("shell", &ls, None, &json!("list.txt"));
        assert!(second.is_some_and(|it| it.may_be_swapped));
    }
}
