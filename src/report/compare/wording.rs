//! A comparison in words.

use super::{Comparison, DatasetChange, Row};
use crate::base::text::{count, one_line};
use crate::evidence::Mode;
use crate::report::markdown::{code, table};

impl Comparison {
    pub fn verdict(&self) -> &'static str {
        match (self.regressed, self.undecided) {
            (true, _) => "regressions found",
            (false, 0) => "no regression found",
            (false, _) => "undecided",
        }
    }

    pub fn conclusion(&self) -> String {
        let kinds = self
            .cases
            .chunk_by(|a, b| a.change == b.change)
            .map(|rows| format!("{} {}", rows.len(), rows[0].label()));
        let mut text = format!(
            "{}: {}.",
            count(self.cases.len(), "case"),
            kinds.collect::<Vec<_>>().join(", ")
        );
        for DatasetChange { key, before, after, .. } in &self.datasets {
            let Some((before, after)) =
                before.zip(*after).filter(|(before, after)| before != after)
            else {
                continue;
            };
            let id = code(&one_line(&key.case_id, 200));
            text += &format!(" The dataset {id} went from {before} to {after}.");
        }
        if self.undecided > 0 {
            text += &format!(" The later run has no verdict on {}.", count(self.undecided, "case"));
        }
        if self.too_few_trials > 0 {
            text += &format!(
                " For {} there are too few trials to tell a drop from chance case by case; use --trials.",
                count(self.too_few_trials, "live case")
            );
        }
        let sides =
            |row: &Row| [&row.before, &row.after].map(|it| it.as_ref().map(|side| side.mode));
        let loose =
            self.cases.iter().filter(|row| sides(row).contains(&Some(Mode::LooseReplay))).count();
        if loose > 0 {
            text += &format!(
                " A loose replay of {} does not show how the model takes the new wording.",
                count(loose, "case")
            );
        }
        text.extend(self.suite.iter().map(|suite| format!("\n\n{suite}")));
        text.extend(self.scores.iter().map(|scores| format!("\n\n{scores}")));
        text
    }

    pub fn to_markdown(&self) -> String {
        let rows = self
            .changed()
            .map(|row| [row.label().to_owned(), code(&row.key.to_string()), code(&row.details())]);

        let head = format!(
            "# Agent tests: {}\n\nBefore: {}. After: {}.\n\n{}\n",
            self.verdict(),
            code(&self.before),
            code(&self.after),
            self.conclusion()
        );
        let datasets = self
            .datasets
            .iter()
            .map(DatasetChange::cells)
            .map(|[name, before, after]| [code(&name), before, after]);
        head + &table("Datasets", ["Dataset", "Before", "After"], datasets)
            + &table("Changes", ["Change", "Case", "Details"], rows)
    }
}
