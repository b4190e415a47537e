//! The statistics behind trials and `compare`.

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;
pub const SIGNIFICANCE: f64 = 0.05;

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

fn ln_choose(n: usize, k: usize) -> f64 {
    (0..k.min(n - k)).map(|i| ((n - i) as f64 / (i + 1) as f64).ln()).sum()
}

/// Fisher's exact test, one-sided: the chance of so few passes `after`, or fewer, if nothing had
/// changed. Each side is (passed, failed).
pub fn fisher_drop(before: (usize, usize), after: (usize, usize)) -> f64 {
    let (passes, failures, drawn) = (before.0 + after.0, before.1 + after.1, after.0 + after.1);
    let all = ln_choose(passes + failures, drawn);
    let chance = |passed: usize| {
        (ln_choose(passes, passed) + ln_choose(failures, drawn - passed) - all).exp()
    };
    (drawn.saturating_sub(failures)..=after.0).map(chance).sum::<f64>().min(1.0)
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
