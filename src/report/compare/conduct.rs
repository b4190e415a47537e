//! How a case's trials went about it. Each figure covers the trials that its pass rate does.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::text::count;
use crate::evidence::case_result::CaseResult;
use crate::evidence::run_folder::StoredRun;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conduct {
    /// The commonest.
    tool_sequence: Option<Vec<String>>,
    /// Each with the number of trials that took it, the commonest first.
    #[serde(skip)]
    tool_sequences: Vec<(Vec<String>, usize)>,
    /// Means.
    pub steps: Option<f64>,
    pub cost_usd: Option<f64>,
}

impl Conduct {
    /// A run without its attempts' folders has only totals, which serve if no attempt was retried or undecided.
    pub fn of(stored: &StoredRun, case: &CaseResult) -> Self {
        let (passed, failed) = case.tally();
        let mean = |total: f64| total / (passed + failed) as f64;
        let mut trials = BTreeMap::new();
        for it in case.attempts.iter().filter_map(|folder| stored.evidence(case, folder)) {
            let tools: Vec<_> = it.facts.calls.iter().map(|call| call.start.tool.clone()).collect();
            let decided = (!it.finish.case_error_code.leaves_undecided())
                .then(|| (tools, it.facts.step_count(), it.facts.total_spend().cost_usd));
            // A retry takes the place of the attempt before it.
            trials.insert(it.start.trial, decided);
        }
        let trials: Vec<_> = trials.into_values().flatten().collect();
        if passed + failed == 0 {
            Self::default()
        } else if trials.len() == passed + failed {
            let mut times = BTreeMap::<_, usize>::new();
            for (tools, ..) in &trials {
                *times.entry(tools.clone()).or_default() += 1;
            }
            let mut tool_sequences: Vec<_> = times.into_iter().collect();
            tool_sequences.sort_by_key(|(_, times)| Reverse(*times));
            Self {
                tool_sequence: tool_sequences.first().map(|it| it.0.clone()),
                tool_sequences,
                steps: Some(mean(trials.iter().map(|it| it.1 as f64).sum())),
                cost_usd: trials.iter().map(|it| it.2).sum::<Option<f64>>().map(mean),
            }
        } else if case.attempts.len() == passed + failed {
            Self {
                steps: Some(mean(case.step_count as f64)),
                cost_usd: case.spend.cost_usd.map(mean),
                ..Self::default()
            }
        } else {
            Self::default()
        }
    }

    /// Such as `[echo]`, or `[] in 2 trials, [echo] in 2 trials`.
    pub fn tools(&self) -> Option<String> {
        let listed = |tools: &[String]| format!("[{}]", tools.join(", "));
        match &self.tool_sequences[..] {
            [] => None,
            [(only, _)] => Some(listed(only)),
            several => {
                let with_count = |(tools, times): &(Vec<String>, usize)| {
                    format!("{} in {}", listed(tools), count(*times, "trial"))
                };
                Some(several.iter().map(with_count).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
