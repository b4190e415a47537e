//! How often `compare` is right, on seeded runs whose true pass rates are known.

use super::conduct::Conduct;
use super::*;
use crate::evidence::case_result::CaseKey;
use crate::evidence::{Mode, Status, Suite};

/// 1,000 comparisons of live cases. `side` draws a case's results from its true value before, or after.
fn compare_all(truths: &[[f64; 2]], mut side: impl FnMut(f64) -> Side) -> Vec<Comparison> {
    let mut row = |(n, [before, after]): (usize, &[f64; 2])| Row {
        key: CaseKey {
            package: String::new(),
            suite: Suite::HumanLive,
            case_id: n.to_string(),
            on_model: None,
            matrix: Default::default(),
        },
        change: Shift::Same,
        before: Some(side(*before)),
        after: Some(side(*after)),
        p_value: None,
        p_of_gain: None,
    };
    let compare = |_| {
        let rows = truths.iter().enumerate().map(&mut row).collect();
        Comparison::of_rows(rows, Default::default(), 0.1).unwrap()
    };
    (0..1000).map(compare).collect()
}

fn side(passed: usize, trials: usize) -> Side {
    Side {
        case_status: Status::Passed,
        passed,
        failed: trials - passed,
        mode: Mode::Live,
        breach: false,
        stopped_early: false,
        conduct: Conduct::default(),
        score: None,
        scores: Vec::new(),
        has_partial_credit: false,
    }
}

fn comparisons(rates: &[[f64; 2]], trials: usize) -> Vec<Comparison> {
    let mut dice = fastrand::Rng::with_seed(7);
    compare_all(rates, |rate| side((0..trials).filter(|_| dice.f64() < rate).count(), trials))
}

/// How many of the comparisons find a fall, and a gain. Each trial meets each of four criteria at its case's rate.
fn score_alarms(rates: &[[f64; 2]], trials: usize) -> [usize; 2] {
    let mut dice = fastrand::Rng::with_seed(11);
    let all = compare_all(rates, |rate| {
        let scores: Vec<_> = (0..trials)
            .map(|_| (0..4).filter(|_| dice.f64() < rate).count() as f64 / 4.0)
            .collect();
        let passed = scores.iter().filter(|it| **it == 1.0).count();
        Side { scores, has_partial_credit: true, ..side(passed, trials) }
    });
    let found =
        [all.iter().filter(|it| it.regressed).count(), all.iter().filter(|it| it.improved).count()];
    println!(
        "scores of {} cases at {trials} trials, {:?}: {found:?} falls and gains of 1,000",
        rates.len(),
        rates[0]
    );
    found
}

#[test]
fn unchanged_scores_are_taken_for_a_fall_or_a_gain_in_at_most_5_percent_of_comparisons() {
    let mixed: Vec<_> = (0..12).map(|n| [0.3 + f64::from(n) / 18.0; 2]).collect();
    for (rates, trials) in [(&[[0.8; 2]; 30][..], 1), (&mixed, 3), (&[[0.7; 2]], 20)] {
        let [falls, gains] = score_alarms(rates, trials);
        assert!(falls + gains <= 50);
    }
}

#[test]
fn scores_show_a_change_in_cases_that_hardly_ever_pass() {
    let [falls, gains] = score_alarms(&[[0.2, 0.35]; 12], 3);
    assert!(gains >= 600 && falls == 0);
}

fn alarms(what: &str, rates: &[[f64; 2]], trials: usize) -> usize {
    let alarms = comparisons(rates, trials).iter().filter(|it| it.regressed).count();
    println!("{what}, {} cases at {trials} trials: {alarms} alarms of 1,000", rates.len());
    alarms
}

#[test]
fn unchanged_cases_raise_a_false_alarm_in_at_most_5_percent_of_comparisons() {
    let mixed: Vec<_> = (0..50).map(|n| [f64::from(n) / 49.0; 2]).collect();
    for (rates, trials) in
        [(&[[0.9; 2]; 50][..], 5), (&[[0.9; 2]; 50], 20), (&mixed, 5), (&[[0.5; 2]; 2], 60)]
    {
        assert!(alarms("no change", rates, trials) <= 50);
    }
}

#[test]
fn a_fall_of_ten_points_in_every_case_is_found_85_percent_of_the_time() {
    assert!(alarms("0.9 to 0.8", &[[0.9, 0.8]; 50], 5) >= 850);
}

#[test]
fn the_drop_of_one_case_that_the_manual_names_is_found_80_percent_of_the_time() {
    let mut rates = [[0.9; 2]; 50];
    rates[0][1] = 0.27;
    assert!(alarms("one case to 0.27", &rates, 20) >= 800);
}

#[test]
fn the_interval_holds_the_true_change_and_the_trials_said_to_be_needed_are_enough() {
    let suites: Vec<_> =
        comparisons(&[[0.9, 0.8]; 20], 5).into_iter().flat_map(|it| it.suite).collect();
    let held = suites.iter().filter(|it| (it.interval.0..=it.interval.1).contains(&-0.1)).count();
    assert!((930..=970).contains(&held), "{held}");
    let mut needed: Vec<_> = suites.iter().map(|it| it.trials_needed).collect();
    needed.sort_unstable();
    let found = alarms("0.9 to 0.8", &[[0.9, 0.8]; 20], needed[500]);
    assert!((770..=900).contains(&found), "{found} at {}", needed[500]);
}
