//! `report trend`: the stored runs in a row, and the cases whose verdict chance has a part in.

use std::collections::BTreeMap;

use serde::Serialize;

use super::markdown::{code, table};
use super::tables::{self, UNKNOWN};
use crate::base::text::{count, dollars};
use crate::evidence::case_result::{CaseKey, CaseResult};
use crate::evidence::figures::Figures;
use crate::evidence::run::Run;
use crate::evidence::spend::Spend;
use crate::evidence::{FORMAT_VERSION, Mode, Status};

pub const RUN_COLUMNS: [&str; 7] = ["Run", "Commit", "Pass rate", "Score", "Cost", "Time", "Note"];
pub const FLAKY_COLUMNS: [&str; 2] = ["Flaky case", "Why"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trend {
    format_version: u32,
    /// The oldest first.
    pub runs: Vec<Point>,
    pub flaky: Vec<Flaky>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    pub run_id: String,
    started_at: String,
    pub commit: Option<String>,
    uncommitted: bool,
    /// Each row and each trial counts.
    #[serde(flatten)]
    pub figures: Figures,
    /// Of the live cases. What a script or a recording claims was not spent.
    pub cost_usd: Option<f64>,
    pub duration_ms: u64,
    interrupted: bool,
    replayed: bool,
}

#[derive(Serialize)]
pub struct Flaky {
    #[serde(flatten)]
    pub key: CaseKey,
    pub why: String,
}

/// All that the runner knows to be the same in two runs of a case.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Conditions {
    commit: Option<String>,
    uncommitted: bool,
    fingerprint: Option<String>,
    model: Option<String>,
    mode: &'static str,
    seed: u64,
}

#[derive(Default)]
struct History {
    retried: usize,
    /// Runs in which some trials passed and some failed.
    split: usize,
    /// Whether it passed, in each run.
    verdicts: BTreeMap<Conditions, Vec<bool>>,
}

impl History {
    fn add(&mut self, run: &Run, case: &CaseResult) {
        let (passed, failed) = case.tally();
        self.retried += usize::from(case.flaky);
        self.split += usize::from(passed > 0 && failed > 0);
        if matches!(case.case_status, Status::Passed | Status::Failed | Status::Error)
            && !case.stale
        {
            let conditions = Conditions {
                commit: run.origin.commit.clone(),
                uncommitted: run.origin.uncommitted,
                fingerprint: case.fingerprint.clone(),
                model: case.model.clone(),
                mode: case.mode.as_str(),
                seed: run.seed,
            };
            self.verdicts.entry(conditions).or_default().push(case.case_status == Status::Passed);
        }
    }

    fn why_flaky(&self) -> Option<String> {
        let mut reasons = Vec::new();
        if self.retried > 0 {
            reasons.push(format!("passed only on a retry in {}", count(self.retried, "run")));
        }
        if self.split > 0 {
            reasons.push(format!("its trials disagreed in {}", count(self.split, "run")));
        }
        let changing =
            self.verdicts.iter().find_map(|(Conditions { commit, uncommitted, .. }, verdicts)| {
                match (
                    commit.as_ref().filter(|_| !uncommitted),
                    verdicts.windows(2).filter(|it| it[0] != it[1]).count(),
                ) {
                    (Some(commit), 1..) => {
                        Some(format!("both passed and failed at the commit {}", short(commit)))
                    }
                    // One change is what an edit of the agent looks like.
                    (None, changes @ 2..) => {
                        Some(format!("its verdict changed {changes} times with no commit between"))
                    }
                    _ => None,
                }
            });
        reasons.extend(changing);
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }
}

fn short(commit: &str) -> &str {
    &commit[..commit.floor_char_boundary(7)]
}

impl Point {
    fn of(run: &Run) -> Self {
        let live: Spend =
            run.cases.iter().filter(|it| it.mode == Mode::Live).map(|it| it.spend).sum();
        let mut figures = Figures::of(&run.cases.iter().collect::<Vec<_>>());
        // An earlier release has stored no scores.
        figures.score = figures.score.filter(|_| run.cases.iter().any(|it| it.score.is_some()));
        Self {
            run_id: run.run_id.clone(),
            started_at: run.started_at.clone(),
            commit: run.origin.commit.clone(),
            uncommitted: run.origin.uncommitted,
            figures,
            cost_usd: live.cost_usd,
            duration_ms: run.duration_ms,
            interrupted: run.interrupted,
            replayed: run.cases.iter().any(|it| it.mode.is_replay()),
        }
    }

    pub fn cells(&self) -> [String; 7] {
        let notes = [
            (self.uncommitted, "uncommitted changes"),
            (self.replayed, "has replayed cases"),
            (self.interrupted, "interrupted"),
        ];
        [
            self.run_id.clone(),
            self.commit.as_deref().map_or("none", short).to_owned(),
            tables::rate(&self.figures),
            tables::score(&self.figures),
            self.cost_usd.map_or(UNKNOWN.to_owned(), dollars),
            format!("{:.2}s", self.duration_ms as f64 / 1000.0),
            notes.iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>().join(", "),
        ]
    }
}

impl Trend {
    /// `runs` come newest first, and are not all held at once.
    pub fn of(runs: impl Iterator<Item = Run>) -> Self {
        let (mut points, mut histories) = (Vec::new(), BTreeMap::<_, History>::new());
        for run in runs {
            points.push(Point::of(&run));
            for case in &run.cases {
                histories.entry(case.key.clone()).or_default().add(&run, case);
            }
        }
        points.reverse();
        let flaky =
            histories.into_iter().filter_map(|(key, it)| Some(Flaky { key, why: it.why_flaky()? }));
        Self { format_version: FORMAT_VERSION, runs: points, flaky: flaky.collect() }
    }

    pub fn flaky_rows(&self) -> Vec<[String; 2]> {
        self.flaky.iter().map(|it| [it.key.to_string(), it.why.clone()]).collect()
    }

    pub fn to_markdown(&self) -> String {
        let runs = table(
            "Runs",
            RUN_COLUMNS,
            self.runs.iter().map(|it| it.cells().map(|cell| code(&cell))),
        );
        let flaky = table(
            "Flaky cases",
            FLAKY_COLUMNS,
            self.flaky_rows().into_iter().map(|it| it.map(|cell| code(&cell))),
        );
        format!("# Agent tests: the trend of {}\n{runs}{flaky}", count(self.runs.len(), "run"))
    }
}
