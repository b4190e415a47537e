//! Each dataset as a whole, in both runs. Its rows are compared as cases.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::evidence::case_result::CaseKey;
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{Mode, Status};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DatasetChange {
    #[serde(flatten)]
    pub key: CaseKey,
    /// Only a dataset with a rate or a score to reach has a verdict.
    pub before: Option<Status>,
    pub after: Option<Status>,
    /// It passed and does not now, and chance has no part in that.
    pub broken: bool,
    /// The rows that passed and those that did not, before and after.
    pub rows: [(usize, usize); 2],
}

impl DatasetChange {
    /// Of the datasets that both runs have.
    pub fn all(before: &StoredRun, after: &StoredRun) -> Vec<Self> {
        let earlier = row_counts(before);
        let change = |(key, rows_now): (CaseKey, _)| {
            let rows = [*earlier.get(&key)?, rows_now];
            let [then, now] =
                [before, after].map(|stored| stored.run.datasets.iter().find(|it| it.key == key));
            let broken = then.zip(now).is_some_and(|(then, now)| {
                then.case_status == Status::Passed
                    && matches!(now.case_status, Status::Failed | Status::Error)
                    && (now.mode != Mode::Live || now.breach)
            });
            let [before, after] = [then, now].map(|it| it.map(|it| it.case_status));
            Some(Self { key, before, after, broken, rows })
        };
        row_counts(after).into_iter().filter_map(change).collect()
    }

    /// The dataset, and how it did before and after.
    pub fn cells(&self) -> [String; 3] {
        let side = |verdict: Option<Status>, (passed, failed): (usize, usize)| {
            let verdict = verdict.map(|it| format!("{it}: ")).unwrap_or_default();
            format!("{verdict}{passed} of {} rows pass", passed + failed)
        };
        [self.key.to_string(), side(self.before, self.rows[0]), side(self.after, self.rows[1])]
    }
}

fn row_counts(stored: &StoredRun) -> BTreeMap<CaseKey, (usize, usize)> {
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    for row in &stored.run.cases {
        let Some(dataset) = &row.dataset else { continue };
        let (passed, failed) =
            counts.entry(CaseKey { case_id: dataset.id.clone(), ..row.key.clone() }).or_default();
        *passed += usize::from(row.case_status == Status::Passed);
        *failed += usize::from(matches!(row.case_status, Status::Failed | Status::Error));
    }
    counts
}
