//! Why an attempt did not pass, for the terminal and for JUnit.

use super::transcript::Entry;
use super::{snippet, transcript};
use crate::base::stack_trace::gist;
use crate::base::text::{count, one_line, plain};
use crate::evidence::denials::DENIAL_HINT;
use crate::evidence::facts::Facts;
use crate::evidence::log::Record;
use crate::evidence::{Checked, Event};
use crate::source::Location;
use serde_json::Value;

const SHOWN_ENTRIES: usize = 3;
const SHOWN_ASSERTIONS: usize = 10;
const LAST_STEPS: usize = 6;
const LINE_CHARS: usize = 160;
const VALUE_CHARS: usize = 600;
const DIFF_LINES: usize = 60;

pub fn title(checked: &Checked) -> String {
    format!(
        "assertion `{}` {}",
        checked.id,
        if checked.evaluated { "failed" } else { "could not be evaluated" }
    )
}

/// The first thing that went wrong, on one line, and where.
pub fn headline(facts: &Facts) -> (String, Option<&Location>) {
    let error = facts.errors.first().filter(|_| facts.breach().is_none());
    match (error, facts.breach().or(facts.failed_assertions().next())) {
        (Some(error), _) => {
            // A line that ends in a colon says little without what follows.
            let first_line = error.message.lines().next().filter(|it| !it.ends_with(':'));
            (gist(first_line.unwrap_or(&error.message), 400), error.location.as_ref())
        }
        (None, Some(checked)) => {
            let relation = checked.relation();
            let detail = match checked.message.as_ref().filter(|_| !checked.evaluated) {
                Some(message) => message.clone(),
                None => format!(
                    "expected {relation}{}, got {}",
                    one_line(&checked.expected.to_string(), 120),
                    one_line(&checked.actual.to_string(), 120)
                ),
            };
            (one_line(&format!("{}: {detail}", title(checked)), 400), checked.location.as_ref())
        }
        (None, None) => ("no assertion was evaluated".to_owned(), None),
    }
}

/// `label: text`, with the labels of a failure in one column.
pub fn field(label: &str, text: &str, color: bool) -> String {
    format!("{} {text}\n", console::style(format!("{label:>10}:")).force_styling(color).bold())
}

/// The first `most` lines of a unified diff.
pub fn colored_diff(diff: &str, most: usize, color: bool) -> String {
    let show = |line: &str| {
        let styled = console::style(crate::base::text::printable(line)).force_styling(color);
        let styled = match line.as_bytes().first() {
            Some(b'+') => styled.green(),
            Some(b'-') => styled.red(),
            _ => styled.dim(),
        };
        format!("{:12}{styled}\n", "")
    };
    let left_out = diff.lines().count().saturating_sub(most);
    let rest = (left_out > 0).then(|| format!("{:12}and {}\n", "", count(left_out, "more line")));
    diff.lines().take(most).map(show).chain(rest).collect()
}

/// What the runner has put into words itself, an entry to a line.
fn lines_of(checked: &Checked) -> Option<Vec<String>> {
    let all = match (checked.assertion_type.as_str(), &checked.actual) {
        ("approval_invariant" | "workspace_unchanged", Value::Array(all)) => &all[..],
        ("property", one @ Value::String(_)) => std::slice::from_ref(one),
        _ => return None,
    };
    let mut lines: Vec<_> = all.iter().map(|it| one_line(&plain(it), VALUE_CHARS)).collect();
    // The last of a long list has its count.
    if lines.len() > SHOWN_ENTRIES + 2 {
        lines.splice(SHOWN_ENTRIES..lines.len() - 1, ["…".to_owned()]);
    }
    Some(lines).filter(|it| !it.is_empty())
}

fn listed(label: &str, lines: &[String], color: bool) -> String {
    let show = |(index, line): (usize, &String)| {
        if index == 0 { field(label, line, color) } else { format!("{:12}{line}\n", "") }
    };
    lines.iter().enumerate().map(show).collect()
}

/// A long run of changed files is one line, so that the call before it is still seen.
fn last_steps(records: &[Record]) -> Vec<String> {
    let is_step = |it: &Entry| {
        !matches!(it.kind, "unseen" | "assert" | "error" | "output" | "approval" | "note")
    };
    let (mut steps, mut lines) =
        (transcript::entries(records).rev().filter(is_step).peekable(), Vec::new());
    while let Some(step) = steps.next().filter(|_| lines.len() < LAST_STEPS) {
        let is_alike = |it: &Entry| it.kind == step.kind && matches!(it.kind, "file" | "effect");
        let alike: Vec<_> = std::iter::from_fn(|| steps.next_if(is_alike)).collect();
        let line = |it: &Entry| format!("{:<8} {}", it.kind, it.line(LINE_CHARS));
        match alike.last() {
            Some(first) if alike.len() > 2 => {
                lines.push(format!("{}, and {} more", line(first), alike.len()))
            }
            _ => lines.extend([&step].into_iter().chain(&alike).map(line)),
        }
    }
    lines.truncate(LAST_STEPS);
    lines.reverse();
    lines
}

pub fn render(records: &[Record], facts: &Facts, folder: &str, color: bool) -> String {
    let mut text = String::new();
    let failed: Vec<_> = facts.failed_assertions().collect();
    for checked in failed.iter().take(SHOWN_ASSERTIONS) {
        text += &snippet::render(&title(checked), checked.location.as_ref(), None, color);
        let relation = checked.relation();
        text += &format!(
            "\n{}",
            field(
                "expected",
                &format!("{relation}{}", one_line(&checked.expected.to_string(), VALUE_CHARS)),
                color
            )
        );
        if let Some(diff) = checked.actual.as_str().filter(|_| checked.assertion_type == "snapshot")
        {
            text += &colored_diff(diff, DIFF_LINES, color);
        } else if let Some(lines) = lines_of(checked) {
            text += &listed("actual", &lines, color);
        } else if checked.evaluated {
            text += &field("actual", &one_line(&checked.actual.to_string(), VALUE_CHARS), color);
        }
        text.extend(
            checked
                .message
                .iter()
                .map(|message| field("note", &one_line(message, VALUE_CHARS), color)),
        );
    }
    if failed.len() > SHOWN_ASSERTIONS {
        text +=
            &format!("and {}\n", count(failed.len() - SHOWN_ASSERTIONS, "more failed assertion"));
    }
    for error in &facts.errors {
        text += &(snippet::render(
            &format!("{}: {}", error.code, error.message),
            error.location.as_ref(),
            None,
            color,
        ) + "\n");
    }
    let note = records.iter().rev().find_map(|record| match &record.event {
        Event::ModelResponse(response) => response.note.as_ref(),
        _ => None,
    });
    text.extend(note.map(|note| field("note", note, color)));
    text += &listed("last steps", &last_steps(records), color);
    if facts.mentions_a_denial && facts.allowances.is_empty() {
        text += &field("help", DENIAL_HINT, color);
    }
    for allowance in &facts.allowances {
        text += &field("help", &one_line(allowance, 400), color);
    }
    text += &field("evidence", &one_line(folder, 1000), color);
    text.extend(
        facts
            .finish
            .as_ref()
            .and_then(|it| it.kept_workdir.as_ref())
            .map(|path| field("work dir", &one_line(path, 1000), color)),
    );
    text
}
