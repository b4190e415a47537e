//! The results of `doctor`'s checks.

use crate::commands::{Failure, Outcome};
use crate::source::{Problem, Problems};

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Unset,
    Ok,
    Warning,
    Problem,
    BuildFailed,
}

/// Takes a result, and how to mend it.
type Print = fn(Level, &str, Option<&str>);

/// Prints each result as it comes, since some checks take long.
pub struct Checklist {
    print: Print,
    pub worst: Level,
}

impl Checklist {
    pub fn new(print: Print) -> Self {
        Self { print, worst: Level::Ok }
    }

    pub fn add(&mut self, level: Level, text: &str, fix: Option<&str>) {
        self.worst = self.worst.max(level);
        (self.print)(level, text, fix);
    }

    pub fn ok(&mut self, text: &str) {
        self.add(Level::Ok, text, None);
    }

    pub fn note(&mut self, text: &str, fix: &str) {
        self.add(Level::Warning, text, Some(fix));
    }

    pub fn problem(&mut self, text: &str, fix: &str) {
        self.add(Level::Problem, text, Some(fix));
    }

    pub fn problems(&mut self, problems: Problems) {
        for Problem { location, message, help } in problems.sorted() {
            let place = location.map(|it| format!("{}:{}", it.file, it.line));
            let fix = help
                .or(place.as_ref().map(|place| format!("see {place}")))
                .unwrap_or_else(|| "mend what the message names".to_owned());
            self.problem(
                &place.map_or(message.clone(), |place| format!("{place}: {message}")),
                &fix,
            );
        }
    }

    pub fn failure(&mut self, failure: Failure) -> Outcome<()> {
        match failure {
            Failure::Setup(problems) => self.problems(problems),
            Failure::BuildFailed => {
                self.add(
                    Level::BuildFailed,
                    "the build failed",
                    Some("mend the errors that cargo shows above"),
                );
            }
            other => return Err(other),
        }
        Ok(())
    }
}
