//! The statistics behind trials and `compare`.

/// The normal quantile of a two-sided 95% interval.
pub const Z: f64 = 1.959_963_984_540_054;
pub const SIGNIFICANCE: f64 = 0.05;

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0_usize), |(sum, count), it| (sum + it, count + 1));
    (count > 0).then(|| sum / count as f64)
}

/// The 95% Wilson score interval of a pass rate.
pub fn wilson(passed: usize, total: usize) -> Option<(f64, f64)> {
    let (n, rate) = (total as f64, passed as f64 / total as f64);
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let bound = |value: f64| (value / (1.0 + Z * Z / n)).clamp(0.0, 1.0);
    (total > 0).then(|| {
        (
            if passed == 0 { 0.0 } else { bound(centre - spread) },
            if passed == total { 1.0 } else { bound(centre + spread) },
        )
    })
}

/// For each k from 1 to `total`: the chance that k of the trials, drawn at random, all passed.
pub fn pass_hat_k(passed: usize, total: usize) -> Vec<f64> {
    let next = |chance: &mut f64, drawn: usize| {
        *chance *= passed.saturating_sub(drawn) as f64 / (total - drawn) as f64;
        Some(*chance)
    };
    (0..total).scan(1.0, next).collect()
}

/// tau-bench's pass^k of a suite, for k up to `most`: the mean over its cases. A case with fewer than k trials counts
/// as 0 if one of them failed, and is left out if none did.
pub fn mean_pass_hat_k<'a>(
    cases: impl Iterator<Item = &'a [f64]> + Clone,
    most: usize,
) -> Vec<f64> {
    let mean = |index: usize| {
        let of_case =
            |it: &[f64]| it.get(index).or(it.last().filter(|last| **last == 0.0)).copied();
        let chances: Vec<_> = cases.clone().filter_map(of_case).collect();
        (!chances.is_empty()).then(|| chances.iter().sum::<f64>() / chances.len() as f64)
    };
    (0..most).map_while(mean).collect()
}

/// How far two raters agree beyond chance. `table[a][b]` counts the items that one gave verdict a, and the other b.
/// `None` if both always gave one and the same.
pub fn cohens_kappa(table: [[usize; 2]; 2]) -> Option<f64> {
    let [[a, b], [c, d]] = table.map(|row| row.map(|it| it as f64));
    let whole = (a + b) * (b + d) + (a + c) * (c + d);
    (whole > 0.0).then(|| 2.0 * (a * d - b * c) / whole)
}

fn ln_choose(n: usize, k: usize) -> f64 {
    (0..k.min(n - k)).map(|i| ((n - i) as f64 / (i + 1) as f64).ln()).sum()
}

/// Fisher's exact test, one-sided: the chance of so few passes `after`, or fewer, if nothing had
/// changed. Each side is (passed, failed).
pub fn fisher_drop(before: (usize, usize), after: (usize, usize)) -> f64 {
    let (fewest, chances) = passes_by_chance(before, after);
    chances[..=after.0 - fewest].iter().sum::<f64>().min(1.0)
}

/// The chance that [`fisher_drop`] is at most `level` if nothing has changed. With few trials that is far below it.
pub fn fisher_size(before: (usize, usize), after: (usize, usize), level: f64) -> f64 {
    let sums = passes_by_chance(before, after).1.into_iter().scan(0.0, |sum, chance| {
        *sum += chance;
        Some(*sum)
    });
    sums.take_while(|sum| *sum <= level).last().unwrap_or(0.0)
}

/// The fewest of all the passes that could have come `after`, and the chance of that and of each higher number.
pub fn passes_by_chance(before: (usize, usize), after: (usize, usize)) -> (usize, Vec<f64>) {
    let (passes, failures, drawn) = (before.0 + after.0, before.1 + after.1, after.0 + after.1);
    let all = ln_choose(passes + failures, drawn);
    let chance = |passed: usize| {
        (ln_choose(passes, passed) + ln_choose(failures, drawn - passed) - all).exp()
    };
    let fewest = drawn.saturating_sub(failures);
    (fewest, (fewest..=drawn.min(passes)).map(chance).collect())
}

/// Holm's correction: the chance of any false alarm among all the tests stays at the level.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut adjusted, mut highest) = (vec![1.0; p_values.len()], 0.0_f64);
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max((p_values[index] * (p_values.len() - rank) as f64).min(1.0));
        adjusted[index] = highest;
    }
    adjusted
}

/// The expected values are SciPy 1.17's: `binomtest(…).proportion_ci(method="wilson")`,
/// `fisher_exact(…, alternative="greater")` and `special.comb`.
#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-10, "{actual} is not {expected}");
    }

    #[test]
    fn wilson_intervals_match_scipy() {
        for (passed, total, low, high) in [
            (8, 10, 0.490_162_471_536_641_8, 0.943_317_848_545_624_8),
            (0, 5, 0.0, 0.434_482_464_783_174_76),
            (20, 20, 0.838_874_841_947_180_8, 1.0),
            (1, 3, 0.061_491_944_720_396_26, 0.792_340_399_197_952_3),
            (450, 500, 0.870_578_090_368_059_9, 0.923_322_437_262_698_4),
        ] {
            let interval = wilson(passed, total).unwrap();
            assert_close(interval.0, low);
            assert_close(interval.1, high);
        }
        assert_eq!(wilson(0, 0), None);
    }

    #[test]
    fn fisher_p_values_match_scipy() {
        assert_close(fisher_drop((18, 2), (9, 11)), 0.002_867_836_850_039_296_7);
        assert_close(fisher_drop((10, 0), (5, 5)), 0.016_253_869_969_040_248);
        assert_close(fisher_drop((1, 0), (0, 1)), 0.5);
        assert_close(fisher_drop((7, 3), (9, 1)), 0.956_656_346_749_226);
        assert_close(fisher_drop((450, 50), (420, 80)), 0.003_113_573_153_843_550_4);
    }

    #[test]
    fn pass_hat_k_matches_scipy() {
        let chances = pass_hat_k(8, 10);
        for (k, expected) in
            [(1, 0.8), (3, 0.466_666_666_666_666_7), (8, 0.022_222_222_222_222_223), (9, 0.0)]
        {
            assert_close(chances[k - 1], expected);
        }
    }

    #[test]
    fn kappa_is_the_agreement_beyond_chance() {
        // They agree on 70%, and would on 50% by chance.
        assert_close(cohens_kappa([[20, 5], [10, 15]]).unwrap(), 0.4);
        assert_close(cohens_kappa([[9, 0], [1, 0]]).unwrap(), 0.0);
        assert_eq!(cohens_kappa([[9, 0], [0, 0]]), None);
    }

    #[test]
    fn holm_multiplies_by_the_tests_that_are_left_and_never_falls() {
        for (actual, expected) in holm(&[0.04, 0.01, 0.03]).into_iter().zip([0.06, 0.03, 0.06]) {
            assert_close(actual, expected);
        }
    }
}
