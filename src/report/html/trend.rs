//! The page of `report trend`.

use std::io;

use serde_json::{Value, json};

use super::document::{TREND, data_block, shown};
use crate::report::trend::{FLAKY_COLUMNS, Point, RUN_COLUMNS, Trend};

pub fn write(trend: &Trend, out: &mut impl io::Write) -> io::Result<()> {
    let point = |it: &Point| {
        let figures = &it.figures;
        json!({"cells": it.cells(), "passRate": figures.pass_rate, "interval": figures.interval, "score": figures.score, "cost": it.cost_usd, "ms": it.duration_ms})
    };
    let data = shown(json!({
        "columns": RUN_COLUMNS, "runs": trend.runs.iter().map(point).collect::<Value>(),
        "flakyColumns": FLAKY_COLUMNS, "flaky": trend.flaky_rows(),
    }));
    TREND.write(out, |out| out.write_all(data_block("trend", &data).as_bytes()))
}
