//! Follows a page of the manual as its reader would, block by block.

use std::fs;

use regex::Regex;
use snapbox::assert_data_eq;

use super::{Project, repository};

pub struct Page(String);

impl Page {
    pub fn read(path: &str) -> Self {
        Self(fs::read_to_string(repository().join(path)).unwrap())
    }

    #[track_caller]
    pub fn section(&self, heading: &str) -> Self {
        let is_it = |section: &&str| section.lines().next() == Some(heading);
        Self(self.0.split("\n## ").find(is_it).expect(heading).to_owned())
    }

    pub fn headings(&self) -> Vec<&str> {
        self.0.lines().filter_map(|line| line.strip_prefix("## ")).collect()
    }

    #[track_caller]
    pub fn replacing(&self, from: &str, to: &str) -> Self {
        assert!(self.0.contains(from), "the page lacks {from:?}");
        Self(self.0.replace(from, to))
    }

    /// Each fenced block's language and text.
    pub fn blocks(&self) -> Vec<(&str, &str)> {
        let fenced = Regex::new(r"(?ms)^```(\w*)\n(.*?)^```").unwrap();
        let parts = fenced.captures_iter(&self.0).map(|found| found.extract());
        parts.map(|(_, [language, text])| (language, text)).collect()
    }

    /// Returns the exit code of each command.
    ///
    /// A `console` block is a command and its output, and a `diff` block an edit. Any other starts with a
    /// comment: `PATH` is a file to write, and `From PATH` quotes one that is there.
    pub fn follow(&self, project: &Project) -> Vec<i32> {
        let mut exit_codes = Vec::new();
        for (language, text) in self.blocks() {
            let (first_line, rest) = text.split_once('\n').unwrap();
            let (_marker, subject) = first_line.split_once(' ').unwrap();
            match (language, subject.strip_prefix("From ")) {
                ("console", _) => exit_codes.push(run(project, subject, rest)),
                ("diff", _) => patch(project, subject, rest),
                (_, Some(path)) => check_quotation(project, path, rest),
                (_, None) => drop(project.file(subject, text)),
            }
        }
        exit_codes
    }
}

/// In `output`, a line of `...` stands for any lines, and `...` at the end of a line for the rest of it.
fn run(project: &Project, command: &str, output: &str) -> i32 {
    let run = project
        .shell(&format!("{} 2>&1", command.replace("cargo agent-test", "\"$0\" agent-test")));
    assert_data_eq!(steady(&run.stdout), steady(output).replace(" ...\n", "[..]\n"));
    run.code.unwrap()
}

/// Without cargo's progress, and what differs from run to run.
fn steady(output: &str) -> String {
    let varying = [
        (
            r"(?m)^ +(Compiling|Finished|Blocking|Locking|Adding|Updating|Download\w+|Executable) .*\n",
            "",
        ),
        (r"\[ +\d+\.\d{3}s\]", "[TIME]"),
        (r"\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d(_\d+)?", "WHEN"),
        (r"/\S*/agent-test-\w{8}", "WORKDIR"),
    ];
    varying.iter().fold(output.to_owned(), |text, (pattern, fixed)| {
        Regex::new(pattern).unwrap().replace_all(&text, *fixed).into_owned()
    })
}

fn patch(project: &Project, path: &str, hunk: &str) {
    let without = |sign: char| -> String {
        let kept = hunk.lines().filter(|line| !line.starts_with(sign));
        kept.map(|line| format!("{}\n", line.get(1..).unwrap_or_default())).collect()
    };
    let (before, after) = (without('+'), without('-'));
    if before.is_empty() {
        project.file(path, project.read(path) + &after);
        return;
    }
    assert_eq!(project.read(path).matches(&before).count(), 1, "in {path}:\n{before}");
    project.edit(path, &before, &after);
}

fn check_quotation(project: &Project, path: &str, quotation: &str) {
    assert!(project.read(path).contains(quotation), "{path} lacks:\n{quotation}");
}
