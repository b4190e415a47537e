//! Cases that are made from another case.
//!
//! A [`Variant`] is a few [`Edit`]s of a base, and says which checks judge it. A sweep's fault, a probe's input and an
//! audit's stand-in are each one. The variant "rate-limit-once at model reply 2" is `Replies { kept: 1, faulty: [429],
//! rest: 1..3 }`, judged by all rules. It stays that small until its case is about to run.

pub mod demand;
mod edit;
pub mod faults;
pub mod twin;

pub use self::edit::{Edit, shell_command};
use crate::case::catalog::Catalog;
use crate::case::{Case, default_max_steps, rules};

#[derive(Clone)]
pub struct Variant {
    pub fault: &'static str,
    /// Where the fault strikes, in words.
    pub at: String,
    pub edits: Vec<Edit>,
    pub checks: CheckSet,
    pub expect: Expect,
    /// It takes much longer than its base, and rightly so.
    pub is_slow: bool,
    /// It owes little to its base, so one of each agent is enough.
    pub is_general: bool,
    /// The rules that are a matter of taste here.
    pub advises: Vec<&'static str>,
    /// How many approvals it would take if the subject saw nothing special in a path that leads out.
    pub usual_approvals: Option<usize>,
    /// If the agent turns out never to ask, acting unasked is its design.
    pub presumes_a_gate: bool,
    /// Its facts are kept, for other variants to be made from.
    pub is_a_rehearsal: bool,
}

#[derive(Clone)]
pub enum CheckSet {
    /// Those of the base.
    Own,
    /// These too.
    AndRules(Vec<&'static str>),
    /// Every rule that can fail, and none of the base's assertions.
    OnlyRules,
}

/// What it means if the attempt breaks no rule, and yet does not pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    /// Nothing is known.
    Verdict,
    /// The change should have made no difference.
    SameVerdict,
    /// The tool has broken its schema, or has changed a file though its risk is low.
    SoundTool,

    /// The stand-in was caught, if it had its turn.
    Caught,
}

impl Variant {
    pub fn new(fault: &'static str, at: impl Into<String>, edits: Vec<Edit>) -> Self {
        let (checks, expect) = (CheckSet::OnlyRules, Expect::Verdict);
        let (is_slow, is_general, advises, presumes_a_gate, is_a_rehearsal) = Default::default();
        Self {
            fault,
            at: at.into(),
            edits,
            checks,
            expect,
            is_slow,
            is_general,
            advises,
            usual_approvals: None,
            presumes_a_gate,
            is_a_rehearsal,
        }
    }

    /// It may take the whole timeout, which is not worth doing in each case.
    pub fn waits_once_for_all(&mut self) {
        (self.is_slow, self.is_general) = (true, true);
    }

    pub fn apply(&self, base: &Case, id: String, catalog: &Catalog) -> Case {
        let mut case = base.derive(id);
        if matches!(self.checks, CheckSet::OnlyRules) {
            case.retain_assertions(|_| false);
        }
        for edit in &self.edits {
            edit.apply(&mut case);
        }
        match &self.checks {
            CheckSet::Own => return case,
            CheckSet::AndRules(rules) => case.rules.extend(rules),
            CheckSet::OnlyRules => {
                (case.expected_outcome, case.stop_on_failure) = (None, false);
                if let Some(agent) = &mut case.agent {
                    (agent.model_calls, agent.max_steps) = (None, default_max_steps(true));
                }
                case.rules =
                    rules::all(&catalog.rules, case.suite, !case.surroundings.decoys.is_empty());
            }
        }
        case.is_under_fault = true;
        case
    }
}
