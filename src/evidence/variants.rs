//! The variants of a run side by side, and which of them differ by more than noise.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::case_result::CaseResult;
use super::figures::Figures;
use super::spend::Spend;
use crate::base::permutation::{self, Paired};
use crate::base::stats::{self, SIGNIFICANCE};
use crate::base::stratified::{self, Stratum};

/// With more, each is held only against the best, since the pairs grow with the square.
const MOST_IN_PAIRS: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variants {
    pub rows: Vec<Variant>,
    /// Only those that are more than noise.
    pub differences: Vec<Difference>,
    /// How many pairs have a case in common, and so were tested.
    pub pairs: usize,
    /// Some case's trials stopped early.
    pub approximate: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variant {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
    pub attempts: usize,
    /// This and what follows is summed over the attempts.
    pub step_count: usize,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub spend: Spend,
}

super::words! {
    Measure { PassRate = "pass rate", Score = "score" }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub better: String,
    pub worse: String,
    pub measure: Measure,
    /// Over the cases that both have.
    pub by: f64,
    /// Two-sided, after Holm's correction.
    pub p_value: f64,
}

type Named<'a> = (String, Vec<&'a CaseResult>);

impl Variants {
    pub fn of(cases: &[CaseResult]) -> Option<Self> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (name, case) in cases.iter().filter_map(|it| Some((it.key.variant()?, it))) {
            by_name.entry(name).or_default().push(case);
        }
        let all: Vec<Named<'_>> = by_name.into_iter().collect();
        let rows: Vec<_> = all.iter().map(Variant::of).collect();
        let merit = |index: &usize| [rows[*index].figures.pass_rate, rows[*index].figures.score];
        let best = (0..rows.len())
            .max_by(|a, b| merit(a).partial_cmp(&merit(b)).unwrap_or(std::cmp::Ordering::Equal))?;
        let pairs = (0..all.len()).flat_map(|a| (0..a).map(move |b| [a, b]));
        let pairs = pairs.filter(|pair| all.len() <= MOST_IN_PAIRS || pair.contains(&best));
        let by_pair: Vec<_> =
            pairs.map(|[a, b]| differences(&all[a], &all[b])).filter(|it| !it.is_empty()).collect();
        let (pairs, mut differences) = (by_pair.len(), by_pair.concat());
        let p_values: Vec<_> = differences.iter().map(|it| it.p_value).collect();
        // To choose the best by its result is a look at every pair.
        let looks = if all.len() > MOST_IN_PAIRS { all.len() as f64 / 2.0 } else { 1.0 };
        for (difference, p) in differences.iter_mut().zip(stats::holm(&p_values)) {
            difference.p_value = (p * looks).min(1.0);
        }
        differences.retain(|it| it.p_value <= SIGNIFICANCE);
        let approximate = all
            .iter()
            .flat_map(|it| &it.1)
            .any(|it| it.trials.as_ref().is_some_and(|it| it.approximate));
        Some(Self { rows, differences, pairs, approximate })
    }
}

impl Variant {
    fn of((name, cases): &Named<'_>) -> Self {
        Self {
            name: name.clone(),
            figures: Figures::of(cases),
            attempts: cases.iter().map(|it| it.attempts.len()).sum(),
            step_count: cases.iter().map(|it| it.step_count).sum(),
            duration_ms: cases.iter().map(|it| it.duration_ms).sum(),
            spend: cases.iter().map(|it| it.spend).sum(),
        }
    }
}

/// Each case is compared only with itself.
fn differences(one: &Named<'_>, other: &Named<'_>) -> Vec<Difference> {
    let identity = |it: &CaseResult| (it.key.package.clone(), it.key.suite, it.key.case_id.clone());
    let is_decided = |it: &&&CaseResult| it.tally() != (0, 0);
    let of_other: HashMap<_, _> =
        other.1.iter().filter(is_decided).map(|it| (identity(it), *it)).collect();
    let pairs: Vec<_> = one
        .1
        .iter()
        .filter(is_decided)
        .filter_map(|it| Some([*it, *of_other.get(&identity(it))?]))
        .collect();
    if pairs.is_empty() {
        return Vec::new();
    }
    let difference = |measure, [of_one, of_other]: [f64; 2], one_sided: f64| {
        let (better, worse) = if of_one >= of_other { (one, other) } else { (other, one) };
        Difference {
            better: better.0.clone(),
            worse: worse.0.clone(),
            measure,
            by: (of_one - of_other).abs(),
            p_value: (2.0 * one_sided).min(1.0),
        }
    };
    let strata: Vec<Stratum> = pairs.iter().map(|pair| pair.map(CaseResult::tally)).collect();
    let p = stratified::drop_p_value(&strata)
        .min(stratified::drop_p_value(&stratified::reversed(&strata)));
    let mut found = vec![difference(Measure::PassRate, stratified::difference(&strata).rates, p)];
    if pairs.iter().flatten().any(|it| it.has_partial_credit()) {
        let mut scores: Vec<Paired> =
            pairs.iter().map(|pair| pair.map(CaseResult::scores)).collect();
        scores.retain(|pair| pair.iter().all(|it| !it.is_empty()));
        let p = permutation::drop_p_value(&scores)
            .min(permutation::drop_p_value(&permutation::reversed(&scores)));
        found.push(difference(Measure::Score, permutation::means(&scores), p));
    }
    found
}
