//! Which of a sweep's faults the passing cases meet by themselves.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::evidence::attempt::Evidence;
use crate::variant::faults::{self, Strikes};

#[derive(Default)]
pub struct FaultCoverage {
    met: BTreeSet<&'static str>,
    has_agent: bool,
}

impl FaultCoverage {
    pub fn add(&mut self, Evidence { facts, start, .. }: &Evidence) {
        self.has_agent |= start.agent.is_some();
        for fault in faults::ALL {
            if !self.met.contains(fault.name) && fault.is_met.is_some_and(|is_met| is_met(facts)) {
                self.met.insert(fault.name);
            }
        }
    }

    /// Those that are met, and those that are not.
    pub fn split(&self) -> (Vec<&'static str>, Vec<&'static str>) {
        let applying = faults::ALL
            .iter()
            .filter(|it| it.is_met.is_some() && (self.has_agent || it.strikes == Strikes::Tools));
        applying.map(|it| it.name).partition(|name| self.met.contains(name))
    }

    pub fn to_json(&self) -> Value {
        let (met, unmet) = self.split();
        json!({"met": met, "unmet": unmet})
    }
}
