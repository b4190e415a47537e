//! The live part of the display: a bar, and a line for each running attempt.

use std::time::Duration;

use console::{Color, Term, measure_text_width, style, truncate_str};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{status_line, to_stderr};

const MOST_ROWS: usize = 12;

pub struct Bar {
    bar: ProgressBar,
    /// Lines that go above the bar when it is next drawn. A redraw for each would slow a fast run.
    pending: String,
}

pub struct Frame {
    pub elapsed: Duration,
    pub done: usize,
    pub total: usize,
    pub is_failing: bool,
    pub counts: String,
    /// How long each has run, its name, and what it is doing.
    pub running: Vec<(Duration, String, String)>,
}

pub fn clock(elapsed: Duration) -> String {
    format!("[{:>8.3}s]", elapsed.as_secs_f64())
}

impl Bar {
    /// `None` where stderr is no terminal that can be drawn on.
    pub fn new() -> Option<Self> {
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
        bar.set_style(ProgressStyle::with_template("{msg}").ok()?);
        (!bar.is_hidden()).then(|| Self { bar, pending: String::new() })
    }

    pub fn print(&mut self, text: &str) {
        self.pending.push_str(text);
    }

    fn flush(&mut self) {
        if !self.pending.is_empty() {
            let text = std::mem::take(&mut self.pending);
            self.bar.suspend(|| to_stderr(&text));
        }
    }

    pub fn draw(&mut self, frame: &Frame) {
        let (height, width) = Term::stderr().size();
        self.bar
            .set_message(frame.render(usize::from(width), MOST_ROWS.min(usize::from(height) / 2)));
        self.flush();
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        to_stderr(&self.pending);
    }
}

impl Frame {
    fn render(&self, width: usize, most_rows: usize) -> String {
        let seconds = |elapsed: Duration| format!("[{:>8.1}s]", elapsed.as_secs_f64());
        let tail = format!("{}/{}: {}", self.done, self.total, self.counts);
        let length = width.saturating_sub(measure_text_width(&tail) + 27).clamp(8, 40);
        let filled = length * self.done / self.total.max(1);
        let gauge = format!(
            "{}{}",
            "█".repeat(filled),
            style("░".repeat(length - filled)).for_stderr().dim()
        );
        let color = if self.is_failing { Color::Red } else { Color::Green };
        let mut lines = vec![status_line(
            "Running",
            color,
            &format!("{} {gauge} {tail}", seconds(self.elapsed)),
        )];
        for (elapsed, name, activity) in self.running.iter().take(most_rows) {
            // On a narrow screen the name gives way, so that some of the activity still shows.
            let room = width.saturating_sub(28 + measure_text_width(activity).min(20)).max(16);
            let name = shorten_start(name, room);
            lines.push(format!(
                "{:12} {} {name}  {}",
                "",
                seconds(*elapsed),
                style(activity).for_stderr().dim()
            ));
        }
        if self.running.len() > most_rows {
            lines.push(format!("{:12} and {} more", "", self.running.len() - most_rows));
        }
        lines
            .iter()
            .map(|line| truncate_str(line.trim_end(), width.saturating_sub(1), "…"))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// The end of a case's name is what tells it from its neighbours.
fn shorten_start(name: &str, room: usize) -> String {
    match name.chars().count().checked_sub(room + 1) {
        Some(excess) => format!("…{}", name.chars().skip(excess + 2).collect::<String>()),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_wider_than_the_screen_and_the_activity_shows() {
        let row = (
            Duration::from_secs(3),
            format!("human-live {}end", "long-name.".repeat(20)),
            "calls docx_replace".to_owned(),
        );
        let frame = Frame {
            elapsed: Duration::ZERO,
            done: 1,
            total: 9,
            is_failing: false,
            counts: "1 passed".into(),
            running: vec![row; 5],
        };
        for width in [80, 140] {
            let screen = console::strip_ansi_codes(&frame.render(width, 3)).into_owned();
            assert!(screen.lines().all(|line| measure_text_width(line) < width), "{screen}");
            assert!(
                screen.contains("end  calls docx_replace") && screen.ends_with("and 2 more"),
                "{screen}"
            );
        }
    }
}
