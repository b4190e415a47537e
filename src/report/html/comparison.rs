//! The page of `compare`.

use std::io;

use serde_json::{Value, json};

use super::document::{COMPARISON, data_block, shown};
use super::rates::rate;
use crate::report::compare::{Comparison, DatasetChange, Row, Side};

pub fn write(comparison: &Comparison, out: &mut impl io::Write) -> io::Result<()> {
    let side = |side: &Option<Side>| {
        side.as_ref().map(|it| json!({"status": it.case_status, "rate": rate(it.counts())}))
    };
    let row = |row: &Row| {
        json!({
            "name": row.key.to_string(), "change": row.change, "label": row.label(), "details": row.details(),
            "before": side(&row.before), "after": side(&row.after),
        })
    };
    let dataset = |it: &DatasetChange| {
        json!({
            "name": it.key.to_string(),
            "sides": [{"status": it.before, "rate": rate(it.rows[0])}, {"status": it.after, "rate": rate(it.rows[1])}],
        })
    };
    let data = shown(json!({
        "before": comparison.before, "after": comparison.after, "regressed": comparison.regressed,
        "undecided": comparison.undecided, "verdict": comparison.verdict(), "conclusion": comparison.conclusion(),
        "cases": comparison.cases.iter().map(row).collect::<Value>(),
        "datasets": comparison.datasets.iter().map(dataset).collect::<Value>(),
    }));
    COMPARISON.write(out, |out| out.write_all(data_block("compared", &data).as_bytes()))
}
