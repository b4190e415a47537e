//! The terminal: progress on stderr, and what was asked for on stdout.

mod bar;
pub mod coverage;
mod json;
mod progress;
mod results;
pub mod table;
pub mod transcript;

use std::io;
use std::io::Write;
use std::sync::{Arc, LazyLock, OnceLock};

use console::{Color, Style};

pub use self::progress::Progress;
pub use self::results::{Display, summary};
use crate::base::redact::Redactor;
use crate::base::text::{count, printable};
use crate::evidence::FORMAT_VERSION;
use crate::report::snippet;
use crate::source::Problems;

/// One for the process, so that nothing reaches a screen without passing it.
pub static REDACTOR: LazyLock<Arc<Redactor>> = LazyLock::new(Arc::default);
/// Why some of what was asked for did not reach stdout, as on a full disk.
pub static LOST_STDOUT: OnceLock<io::Error> = OnceLock::new();
const SHOWN_PROBLEMS: usize = 200;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum ColorChoice {
    #[default]
    Auto,
    Always,
    Never,
}

pub fn choose_color(choice: ColorChoice) {
    let is_switched_off = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let cargos = std::env::var("CARGO_TERM_COLOR").unwrap_or_default();
    let forced = match choice {
        ColorChoice::Always => true,
        ColorChoice::Auto if !is_switched_off && cargos == "always" => true,
        ColorChoice::Auto if !is_switched_off && cargos != "never" => return,
        _ => false,
    };
    console::set_colors_enabled(forced);
    console::set_colors_enabled_stderr(forced);
}

pub fn has_color() -> bool {
    console::colors_enabled_stderr()
}

/// CI systems obey lines that start with `::`, however far they are indented, and `##[` anywhere.
fn defuse(text: &str) -> String {
    let defused = |line: &str| {
        if line.trim_start().starts_with("::") { format!("│{line}") } else { line.to_owned() }
    };
    REDACTOR
        .text(text)
        .split_inclusive('\n')
        .map(defused)
        .collect::<String>()
        .replace("##[", "## [")
}

/// A reader that has gone away, as `head` does, is no reason to stop a run.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(defuse(text).as_bytes());
}

/// Shows what a subject prints, under `--no-capture`.
pub fn echo(text: &str) {
    to_stderr(&format!("{}\n", printable(text.trim_end_matches(['\r', '\n']))));
}

pub fn to_stdout(text: &str) {
    to_stdout_as_is(&defuse(text));
}

pub fn to_stdout_as_is(text: &str) {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        let _ = LOST_STDOUT.set(error);
    }
}

fn json_text(mut document: serde_json::Value) -> String {
    REDACTOR.value(&mut document);
    document.to_string().replace("##[", "#\\u0023[")
}

pub fn print_json(document: serde_json::Value) {
    to_stdout_as_is(&(json_text(document) + "\n"));
}

/// A document with its format's version and one long list, which is never held as JSON values.
pub fn print_json_list(name: &str, items: impl Iterator<Item = serde_json::Value>) {
    let items = items.map(json_text).collect::<Vec<_>>().join(",");
    to_stdout_as_is(&format!("{{\"formatVersion\":{FORMAT_VERSION},\"{name}\":[{items}]}}\n"));
}

/// A line with its status right-aligned in 12 columns, as cargo has it.
pub fn status_line(status: &str, color: Color, text: &str) -> String {
    format!(
        "{} {text}\n",
        Style::new().for_stderr().fg(color).bold().apply_to(format!("{status:>12}"))
    )
}

pub fn status(status: &str, text: &str) {
    to_stderr(&status_line(status, Color::Green, &printable(text)));
}

pub fn warn(text: &str) {
    to_stderr(&format!(
        "{}: {}\n",
        Style::new().for_stderr().yellow().bold().apply_to("warning"),
        printable(text)
    ));
}

pub fn error(text: &str) {
    to_stderr(&(snippet::render(&REDACTOR.text(text), None, None, has_color()) + "\n"));
}

pub fn problems(problems: Problems) {
    let problems = problems.sorted();
    let mut shown: Vec<_> = problems
        .iter()
        .take(SHOWN_PROBLEMS)
        .map(|it| snippet::problem(it, has_color()) + "\n")
        .collect();
    if problems.len() > 1 {
        let more = if problems.len() > SHOWN_PROBLEMS {
            format!(", of which the first {SHOWN_PROBLEMS} are shown")
        } else {
            String::new()
        };
        shown.push(
            snippet::render(
                &format!("{} in the set-up{more}", count(problems.len(), "problem")),
                None,
                None,
                has_color(),
            ) + "\n",
        );
    }
    to_stderr(&shown.join("\n"));
}
