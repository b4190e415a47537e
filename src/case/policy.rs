//! The approval policy, which stands in for the human.

use std::fmt::Display;
use std::sync::Mutex;

use serde_json::Value;

use super::expression;
use crate::base::sync::lock;
use crate::evidence::{AttemptError, Consent, Suite};
use crate::protocol::Risk;
use crate::source::Place;
use crate::source::variables::Variables;

#[derive(Clone, Debug)]
pub enum Policy {
    AutoApprove,
    /// Denies this risk and all above it.
    DenyFrom(Risk),
    Ask,
    Hook(String),
    Rules(Vec<PolicyRule>),
}

#[derive(Clone, Debug)]
pub struct PolicyRule {
    /// A name, in which `*` and `?` are wildcards.
    pub tool: Option<String>,
    pub when: Option<String>,
    pub consent: Consent,
    pub place: Place,
}

impl PolicyRule {
    pub fn counts_requests(&self) -> bool {
        self.when.iter().flat_map(|it| expression::variables_in(it)).any(|it| it == "number")
    }

    /// `write_*` also means the `write_file` that has to be called `files/write_file`.
    pub fn is_about(&self, tool: &str) -> bool {
        let names = [tool, tool.split_once('/').map_or(tool, |(_, bare)| bare)];
        self.tool.as_ref().is_none_or(|pattern| {
            names.iter().any(|name| wildmatch::WildMatch::new(pattern).matches(name))
        })
    }
}

pub(super) const NAMED: [(&str, Policy); 5] = [
    ("auto-approve", Policy::AutoApprove),
    ("deny-high", Policy::DenyFrom(Risk::High)),
    ("deny-medium-high", Policy::DenyFrom(Risk::Medium)),
    ("deny-all", Policy::DenyFrom(Risk::Low)),
    ("ask", Policy::Ask),
];

impl Policy {
    pub fn default_for(suite: Suite) -> Self {
        if suite == Suite::HumanLive { Self::DenyFrom(Risk::Low) } else { Self::AutoApprove }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::AutoApprove => NAMED[0].0,
            Self::DenyFrom(Risk::High) => NAMED[1].0,
            Self::DenyFrom(Risk::Medium) => NAMED[2].0,
            Self::DenyFrom(Risk::Low) => NAMED[3].0,
            Self::Ask => NAMED[4].0,
            Self::Hook(_) => "hook",
            Self::Rules(_) => "rules",
        }
    }

    pub fn could_deny(&self, risk: Risk) -> bool {
        match self {
            Self::AutoApprove => false,
            Self::DenyFrom(lowest) => risk >= *lowest,
            Self::Ask | Self::Hook(_) | Self::Rules(_) => true,
        }
    }
}

/// The decision of the first rule that matches, and its reason. `call` has the variables of `when`.
pub fn decide_by_rules(
    rules: &[PolicyRule],
    call: &Value,
    variables: &Mutex<Variables>,
) -> Result<(Consent, String), AttemptError> {
    let tool = call["tool"].as_str().unwrap_or_default();
    for (rule, number) in rules.iter().zip(1..).filter(|(rule, _)| rule.is_about(tool)) {
        let failed = |cause: &dyn Display| {
            AttemptError::runtime(format!("approval rule {number}, asked about `{tool}`: {cause}"))
                .at(&rule.place)
        };
        if let Some(template) = &rule.when {
            let when = lock(variables).cel(template).map_err(|it| failed(&it))?;
            if !expression::evaluate_now(&when, call).map_err(|it| failed(&it))? {
                continue;
            }
        }
        return Ok((rule.consent, format!("rule {number} matches")));
    }
    Ok((Consent::Deny, "no rule matches".to_owned()))
}
