//! A row for each attempt, safe to open in a spreadsheet.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Exported;
use crate::base::text::{clip, plain, printable};
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::{Line, spend};
use crate::evidence::{Role, Status};
use crate::report::failure;

/// Excel holds 32,767 UTF-16 units in a cell, and a character may take two.
const CELL_CHARS: usize = 16_000;

fn cells(Exported { case, folder, evidence }: &Exported<'_>) -> [(&'static str, Value); 26] {
    let Evidence { start, finish, facts, .. } = evidence;
    let spent = spend(&facts.exchanges, Role::Agent);
    let input = facts.conversation.iter().find_map(|line| match line {
        Line::User(text) => Some(text),
        _ => None,
    });
    let tools: Vec<_> = facts.calls.iter().map(|call| call.start.tool.as_str()).collect();
    [
        ("runId", json!(start.run_id)),
        ("package", json!(start.package)),
        ("suite", json!(start.suite)),
        ("caseId", json!(start.case_id)),
        ("model", json!(start.model)),
        ("mode", json!(start.mode)),
        ("trial", json!(start.trial.unwrap_or(1))),
        ("attempt", json!(start.attempt)),
        ("status", json!(finish.case_status)),
        ("errorCode", json!(finish.case_error_code)),
        ("caseStatus", json!(case.map(|it| it.case_status))),
        ("failedAssertionIds", json!(evidence.failed_assertion_ids().join(" "))),
        (
            "message",
            json!((finish.case_status != Status::Passed).then(|| failure::headline(facts).0)),
        ),
        ("durationMs", json!(finish.duration_ms)),
        ("stepCount", json!(facts.step_count())),
        ("toolSequence", json!(tools.join(" "))),
        ("inputTokens", json!(spent.input_tokens)),
        ("outputTokens", json!(spent.output_tokens)),
        ("costUsd", json!(spent.cost_usd)),
        ("input", json!(input)),
        ("output", json!(facts.ending().map(|it| plain(&it.value)))),
        ("dataset", json!(start.dataset)),
        ("row", json!(start.row.as_ref().map(Value::to_string))),
        ("folder", json!(folder)),
        ("score", json!(finish.score)),
        ("matrix", json!(start.matrix.to_string())),
    ]
}

/// A spreadsheet takes text that starts like a formula for one, unless an apostrophe comes first.
fn as_text(value: &Value) -> String {
    let Value::String(text) = value else {
        return if value.is_null() { String::new() } else { value.to_string() };
    };
    let starts_formula =
        text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            || text.starts_with('\t');
    let text: Cow<'_, str> = if starts_formula { format!("'{text}").into() } else { text.into() };
    clip(&printable(&text.replace("\r\n", "\n")), CELL_CHARS).into_owned()
}

pub fn render<'a>(attempts: impl Iterator<Item = Exported<'a>>) -> Result<String, csv::Error> {
    // With all text in quotes, a spreadsheet that splits at semicolons finds no cell of its own in it.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for (index, attempt) in attempts.enumerate() {
        let cells = cells(&attempt);
        if index == 0 {
            writer.write_record(cells.iter().map(|(name, _)| name))?;
        }
        writer.write_record(cells.iter().map(|(_, value)| as_text(value)))?;
    }
    let bytes = writer.into_inner().map_err(|error| error.into_error())?;
    // Without the mark, Excel reads UTF-8 as the system's code page.
    let mark = if bytes.is_ascii() { "" } else { "\u{feff}" };
    Ok(format!("{mark}{}", String::from_utf8_lossy(&bytes)))
}
