//! An attempt's transcript in the terminal.

use console::Style;

use crate::base::text::{clip, one_line, printable};
use crate::evidence::Event;
use crate::evidence::attempt::Evidence;
use crate::report::transcript::{Entry, Tone};
use crate::report::{transcript, verdicts};

const BODY_CHARS: usize = 4000;
/// These come once, and no other entry hints at what was cut.
const BRIEFING_CHARS: usize = 32_000;

/// A body of several lines goes under its title, behind a bar that no text can imitate the end of.
pub fn entry(entry: &Entry, color: bool) -> String {
    let style = Style::new().force_styling(color);
    let kind = match (entry.tone, entry.kind) {
        (Tone::Good, _) => style.clone().green(),
        (Tone::Bad, _) => style.clone().red(),
        (Tone::Denied, _) => style.clone().yellow(),
        (_, "user" | "persona" | "agent") => style.clone().cyan(),
        _ => style.clone().dim(),
    };
    let is_briefing = matches!(entry.kind, "system" | "tools");
    let body = clip(entry.body.trim_end(), if is_briefing { BRIEFING_CHARS } else { BODY_CHARS });
    let (title, body) = (one_line(&entry.title, 300), printable(&body));
    let head = kind.bold().apply_to(format!("{:>12}", entry.kind));
    if !body.contains('\n') {
        return format!("{head} {}\n", format!("{title} {body}").trim());
    }
    let line = |line: &str| {
        let tint = match line.chars().next().filter(|_| entry.kind == "file") {
            Some('+') => style.clone().green(),
            Some('-') => style.clone().red(),
            _ => style.clone(),
        };
        format!("{:12} │ {}\n", "", tint.apply_to(line))
    };
    format!("{head} {title}\n{}", body.lines().map(line).collect::<String>())
}

pub fn whole(evidence: &Evidence, folder: &str) -> String {
    let Evidence { start, finish, facts, records } = evidence;
    let color = console::colors_enabled();
    let status = verdicts::status_label(finish.case_status);
    let spend =
        verdicts::spend(facts.total_spend()).map(|spend| format!(", {spend}")).unwrap_or_default();
    let title = format!(
        "{status} {} {} ({}, {} ms{spend})",
        start.suite, start.case_id, start.mode, finish.duration_ms
    );
    let mut entries: String =
        transcript::entries_with_briefings(records).iter().map(|it| entry(it, color)).collect();
    // No event tells of a log that ends early.
    let unlogged = facts.errors.first().filter(|_| facts.finish.is_none());
    let unlogged = unlogged.and_then(|error| transcript::describe(&Event::Error(error.clone())));
    entries.extend(unlogged.map(|it| entry(&it, color)));
    format!(
        "{}\n{}\n\n{entries}",
        console::style(one_line(&title, 400)).bold(),
        one_line(folder, 1000)
    )
}
