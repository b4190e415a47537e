//! A stored run whose attempts take the place of new ones.

use std::collections::HashMap;

use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::{CaseKey, CaseResult};
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{AttemptError, Cause, ErrorCode, Status, log};

pub struct Rescored {
    pub stored: StoredRun,
    /// The indexes of a case's results, one for each model.
    indexes: HashMap<CaseKey, Vec<usize>>,
}

impl Rescored {
    pub fn new(stored: StoredRun) -> Self {
        let mut indexes = HashMap::<_, Vec<_>>::new();
        for (index, case) in
            stored.run.cases.iter().enumerate().filter(|(_, it)| it.case_status != Status::Skipped)
        {
            indexes.entry(case.key.with_variant(None)).or_default().push(index);
        }
        Self { stored, indexes }
    }

    pub fn results_of(&self, key: &CaseKey) -> impl Iterator<Item = &CaseResult> {
        self.indexes.get(key).into_iter().flatten().map(|index| &self.stored.run.cases[*index])
    }

    /// A trial's last attempt, with its folder.
    pub fn attempt<'a>(
        &self,
        case: &'a CaseResult,
        trial: usize,
    ) -> Result<(&'a str, Evidence), AttemptError> {
        let gone = |folder| {
            AttemptError::runtime(format!("the evidence in {folder} is gone or cannot be read"))
                .because(Some(Cause::Changed))
        };
        for folder in case.attempts.iter().rev() {
            let start =
                self.stored.locate(case, folder).and_then(|it| log::read_start(&it)).flatten();
            if start.ok_or_else(|| gone(folder))?.trial.unwrap_or(1) == trial {
                return Ok((
                    folder,
                    self.stored.evidence(case, folder).ok_or_else(|| gone(folder))?,
                ));
            }
        }
        let message =
            "the stored run never made this attempt; --all-trials and --no-fail-fast make them all";
        Err(AttemptError::new(ErrorCode::Interrupted, message))
    }
}
