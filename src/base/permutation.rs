//! A paired permutation test of scores, which assumes nothing about their distribution.
//!
//! If nothing had changed, a case's scores could have fallen to the two sides in any order. So each case's are shuffled
//! many times, and the p-value is the share of shuffles in which the mean falls as far as it really has.

use super::stats::mean;

/// A case's scores before, and after. Each side has one.
pub type Paired = [Vec<f64>; 2];

const MOST_SHUFFLES: usize = 4_999;
const FEWEST_SHUFFLES: usize = 399;
/// How many scores are moved in all, which bounds the time.
const MOST_MOVES: usize = 20_000_000;
/// Besag and Clifford's rule: once so many shuffles have fallen as far, the p-value is known well enough.
const ENOUGH_AS_FAR: usize = 30;

fn change(before: &[f64], after: &[f64]) -> f64 {
    mean(after.iter().copied()).unwrap_or(0.0) - mean(before.iter().copied()).unwrap_or(0.0)
}

/// The mean over the cases of the score before, and after.
pub fn means(cases: &[Paired]) -> [f64; 2] {
    [0, 1].map(|side| {
        mean(cases.iter().filter_map(|it| mean(it[side].iter().copied()))).unwrap_or(0.0)
    })
}

pub fn reversed(cases: &[Paired]) -> Vec<Paired> {
    cases.iter().map(|[before, after]| [after.clone(), before.clone()]).collect()
}

/// One-sided, and the same each time for the same scores.
pub fn drop_p_value(cases: &[Paired]) -> f64 {
    let pooled = cases.iter().map(|[before, after]| (before.len(), [&before[..], after].concat()));
    let mut pooled: Vec<_> = pooled.filter(|(_, all)| all.iter().any(|it| *it != all[0])).collect();
    let total = |pooled: &[(usize, Vec<f64>)]| {
        pooled.iter().map(|(split, all)| change(&all[..*split], &all[*split..])).sum::<f64>()
    };
    let (observed, scores) = (total(&pooled), pooled.iter().map(|it| it.1.len()).sum::<usize>());
    let shuffles = (MOST_MOVES / scores.max(1)).clamp(FEWEST_SHUFFLES, MOST_SHUFFLES);
    let (mut dice, mut as_far) = (fastrand::Rng::with_seed(observed.to_bits()), 0);
    for shuffled in 1..=shuffles {
        for (_, all) in &mut pooled {
            dice.shuffle(all);
        }
        as_far += usize::from(total(&pooled) <= observed + 1e-9);
        if as_far == ENOUGH_AS_FAR {
            return as_far as f64 / shuffled as f64;
        }
    }
    let counted = (as_far + 1) as f64 / (shuffles + 1) as f64;
    counted.min(hoeffding_bound(&pooled, observed))
}

/// The true p-value is no higher. A correction for many tests needs lower ones than the shuffles can show.
fn hoeffding_bound(pooled: &[(usize, Vec<f64>)], observed: f64) -> f64 {
    let variance_proxy = |(before, all): &(usize, Vec<f64>)| {
        let range = all.iter().copied().fold(f64::MIN, f64::max)
            - all.iter().copied().fold(f64::MAX, f64::min);
        let (count, before) = (all.len() as f64, *before as f64);
        (range * count / before).powi(2) / (4.0 * (count - before))
    };
    if observed >= 0.0 {
        return 1.0;
    }
    (-observed.powi(2) / (2.0 * pooled.iter().map(variance_proxy).sum::<f64>())).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_cases_that_all_fall_have_the_p_value_of_eight_coins() {
        let cases: Vec<_> = (1..=8).map(|n| [vec![0.9], vec![0.9 - f64::from(n) / 20.0]]).collect();
        let p = drop_p_value(&cases);
        assert!((p * 256.0 - 1.0).abs() < 0.5, "{p}");
        assert_eq!(drop_p_value(&reversed(&cases)), 1.0);
        assert_eq!(drop_p_value(&[[vec![0.5], vec![0.5]]]), 1.0);
    }

    #[test]
    fn forty_cases_that_all_fall_are_beyond_what_the_shuffles_can_show() {
        let p = drop_p_value(&vec![[vec![0.9], vec![0.5]]; 40]);
        assert!((0.5f64.powi(40)..1e-8).contains(&p), "{p}");
    }
}
