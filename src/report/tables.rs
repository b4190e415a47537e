//! A run's figures as tables of words, the same in the terminal and in Markdown.

use crate::base::text::{dollars, thousands};
use crate::evidence::figures::{Breakdown, Figures};
use crate::evidence::run::Run;
use crate::evidence::variants::{Difference, Measure, Variant, Variants};

pub const VARIANT_COLUMNS: [&str; 8] =
    ["Variant", "Pass rate", "95% interval", "Score", "Steps", "Time", "Tokens", "Cost"];
pub const ASSERTION_COLUMNS: [&str; 4] = ["Case", "Assertion", "Pass rate", "95% interval"];
pub const GROUP_COLUMNS: [&str; 5] = ["Dataset", "Group", "Pass rate", "95% interval", "Score"];

pub const UNKNOWN: &str = "unknown";

pub fn rate(Figures { passed, failed, pass_rate, .. }: &Figures) -> String {
    pass_rate.map_or(UNKNOWN.to_owned(), |it| {
        format!("{:.0}% ({passed} of {})", 100.0 * it, passed + failed)
    })
}

pub fn interval(figures: &Figures) -> String {
    figures
        .interval
        .map(|(low, high)| format!("{:.0}-{:.0}%", 100.0 * low, 100.0 * high))
        .unwrap_or_default()
}

pub fn score(figures: &Figures) -> String {
    figures.score.map_or(UNKNOWN.to_owned(), |it| format!("{it:.2}"))
}

/// Steps and time are means over its attempts.
pub fn variant(
    Variant { name, figures, attempts, step_count, duration_ms, spend }: &Variant,
) -> [String; 8] {
    let mean = |total: f64| total / (*attempts).max(1) as f64;
    [
        name.clone(),
        rate(figures),
        interval(figures),
        score(figures),
        format!("{:.1}", mean(*step_count as f64)),
        format!("{:.2}s", mean(*duration_ms as f64) / 1000.0),
        spend.tokens().map_or(UNKNOWN.to_owned(), thousands),
        spend.cost_usd.map_or(UNKNOWN.to_owned(), dollars),
    ]
}

pub fn variants(run: &Run) -> Vec<[String; 8]> {
    run.variants.iter().flat_map(|it| &it.rows).filter(|it| it.attempts > 0).map(variant).collect()
}

/// A sentence for each difference that is more than noise.
pub fn differences(run: &Run) -> Vec<String> {
    let Some(Variants { differences, pairs: 1.., approximate, .. }) = &run.variants else {
        return Vec::new();
    };
    let sentence = |Difference { better, worse, measure, by, p_value }: &Difference| {
        let by = if *measure == Measure::Score {
            format!("{by:.2}")
        } else {
            format!("{:.0} points", 100.0 * by)
        };
        format!(
            "({better}) beats ({worse}) in {measure} by {by}, which is more than noise (p = {p_value:.4})."
        )
    };
    let mut lines: Vec<_> = differences.iter().map(sentence).collect();
    if lines.is_empty() {
        lines.push("No difference between the variants is more than noise. More cases or --trials can tell smaller ones.".to_owned());
    }
    if *approximate {
        lines.push(
            "These figures are approximate, since lost cases stopped early; use --all-trials."
                .to_owned(),
        );
    }
    lines
}

pub fn assertions(breakdown: &Breakdown) -> Vec<[String; 4]> {
    let rows = breakdown.assertions.iter().map(|it| {
        let figures = Figures::of_counts(it.passed, it.failed);
        let critical = if it.critical { " (critical)" } else { "" };
        let unchecked = if it.unchecked > 0 {
            format!(", {} not checked", it.unchecked)
        } else {
            String::new()
        };
        [
            breakdown.key.to_string(),
            format!("{}{critical}", it.id),
            rate(&figures) + &unchecked,
            interval(&figures),
        ]
    });
    rows.collect()
}

pub fn groups(breakdown: &Breakdown) -> Vec<[String; 5]> {
    let rows = breakdown.groups.iter().map(|it| {
        [
            breakdown.key.to_string(),
            format!("{}={}", it.column, it.value),
            rate(&it.figures),
            interval(&it.figures),
            score(&it.figures),
        ]
    });
    rows.collect()
}

/// Where every assertion has always passed, the verdict says it all.
pub fn telling_assertions(run: &Run) -> Vec<[String; 4]> {
    let is_telling = |it: &&Breakdown| {
        it.assertions.iter().any(|it| it.failed + it.unchecked > 0)
            || run.datasets.iter().any(|dataset| dataset.key == it.key)
    };
    run.breakdowns.iter().filter(is_telling).flat_map(assertions).collect()
}
