//! Statistics over many cases at once, each of which is compared only with itself.

use super::stats::{SIGNIFICANCE, Z, passes_by_chance, wilson};

/// A case's (passed, failed) before, and after. Each side has a trial.
pub type Stratum = [(usize, usize); 2];

/// The exact Cochran-Mantel-Haenszel test, one-sided: the chance of so few passes after, or fewer, if nothing had
/// changed.
pub fn drop_p_value(strata: &[Stratum]) -> f64 {
    let (mut chances, mut above_fewest) = (vec![1.0], 0);
    for [before, after] in strata {
        let (fewest, own) = passes_by_chance(*before, *after);
        above_fewest += after.0 - fewest;
        if own.len() > 1 {
            let mut sums = vec![0.0; chances.len() + own.len() - 1];
            for (shift, weight) in own.iter().enumerate() {
                for (sum, it) in sums[shift..].iter_mut().zip(&chances) {
                    *sum += it * weight;
                }
            }
            chances = sums;
        }
    }
    chances[..=above_fewest].iter().sum::<f64>().min(1.0)
}

pub fn reversed(strata: &[Stratum]) -> Vec<Stratum> {
    strata.iter().map(|&[before, after]| [after, before]).collect()
}

pub struct Difference {
    /// The mean pass rates, before and after, with the Mantel-Haenszel weights.
    pub rates: [f64; 2],
    /// The 95% interval of the second less the first.
    pub interval: (f64, f64),
}

/// The interval rests on Sato's variance, which holds for many small strata as for a few large ones.
pub fn difference(strata: &[Stratum]) -> Difference {
    let (mut weights, mut weighted, mut p, mut q) = (0.0, [0.0; 2], 0.0, 0.0);
    for stratum in strata {
        let [(x0, n0), (x1, n1)] =
            stratum.map(|(passed, failed)| (passed as f64, (passed + failed) as f64));
        let all = n0 + n1;
        weights += n0 * n1 / all;
        weighted = [weighted[0] + x0 * n1 / all, weighted[1] + x1 * n0 / all];
        p += (n1 * n1 * x0 - n0 * n0 * x1 + n0 * n1 * (n0 - n1) / 2.0) / (all * all);
        q += (x1 * (n0 - x0) + x0 * (n1 - x1)) / (2.0 * all);
    }
    let rates = weighted.map(|sum| sum / weights);
    let change = rates[1] - rates[0];
    let spread = Z * (change * p + q).max(0.0).sqrt() / weights;
    // Where no case varies the variance is 0, though few trials prove little.
    let never_seen = wilson(0, (2.0 * weights).ceil() as usize).map_or(1.0, |(_, high)| high);
    let spread = if spread < 1e-6 { never_seen } else { spread };
    let (low, high) = ((change - spread).max(-1.0), (change + spread).min(1.0));
    // With few trials the formula is too sure, so 0 stays in wherever the exact test cannot rule it out.

    let is_open = |strata: &[Stratum]| drop_p_value(strata) > SIGNIFICANCE;
    let low = if low > 0.0 && is_open(&reversed(strata)) { 0.0 } else { low };
    let high = if high < 0.0 && is_open(strata) { 0.0 } else { high };
    Difference { rates, interval: (low, high) }
}

/// The trials that each of `cases` needs in each run, for a fall from `rate` by `drop` to be found 80% of the time by
/// a test whose normal quantile is `z`. Fleiss's formula, with the correction for continuity.
pub fn trials_needed(cases: usize, rate: f64, drop: f64, z: f64) -> usize {
    const Z_OF_POWER: f64 = 0.841_621_233_572_914_3;
    let high = rate.max(drop);
    let variance = |rate: f64| rate * (1.0 - rate);
    let spread = z * (2.0 * variance(high - drop / 2.0)).sqrt()
        + Z_OF_POWER * (variance(high) + variance(high - drop)).sqrt();
    let plain = (spread / drop).powi(2);
    let corrected = plain / 4.0 * (1.0 + (1.0 + 4.0 / (plain * drop)).sqrt()).powi(2);
    (corrected / cases as f64).ceil() as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::stats::fisher_drop;

    #[test]
    fn one_stratum_is_fishers_test_and_steady_ones_drop_out() {
        let (fallen, steady) = ([(18, 2), (9, 11)], [[(5, 0), (5, 0)], [(0, 3), (0, 4)]]);
        let p = drop_p_value(&[steady[0], fallen, steady[1]]);
        assert!((p - fisher_drop(fallen[0], fallen[1])).abs() < 1e-12, "{p}");
    }

    #[test]
    fn single_trials_give_the_sign_test() {
        let (fell, rose) = ([(1, 0), (0, 1)], [(0, 1), (1, 0)]);
        let p = drop_p_value(&[[fell; 8].as_slice(), &[rose; 2]].concat());
        assert!((p - (1.0 + 10.0 + 45.0) / 1024.0).abs() < 1e-12, "{p}");
    }

    #[test]
    fn one_stratum_has_walds_interval_and_no_interval_is_a_point() {
        let Difference { rates, interval } = difference(&[[(90, 10), (80, 20)]]);
        assert!((rates[0] - 0.9).abs() < 1e-12 && (rates[1] - 0.8).abs() < 1e-12);
        assert!((interval.1 - (-0.1 + Z * 0.05)).abs() < 1e-12, "{interval:?}");
        let (low, high) = difference(&[[(2, 0), (2, 0)]; 3]).interval;
        assert!(low < -0.3 && high > 0.3, "{low} {high}");
        assert_eq!(difference(&[[(1, 0), (0, 1)]; 3]).interval, (-1.0, 0.0));
    }
}
