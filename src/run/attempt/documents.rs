//! Follows the files that have been well-formed at some time in the attempt, for the rule that they stay so.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::limits::MESSAGE_BYTES;
use crate::base::well_formed::{Format, is_verbatim_edit};
use crate::evidence::Malformed;
use crate::sys::files::read_regular;

/// No program opens a package without these.
const ESSENTIAL_PARTS: [&str; 3] = ["[Content_Types].xml", "_rels/.rels", "META-INF/manifest.xml"];

#[derive(Default)]
pub struct Documents {
    /// Each as it last was when well-formed.
    sound: BTreeMap<PathBuf, String>,
    /// Each that is not now, with its text and its flaw.
    broken: BTreeMap<PathBuf, (String, String)>,
}

impl Documents {
    /// `paths` are new, or have changed.
    pub fn note(&mut self, workdir: &Path, paths: Vec<PathBuf>) {
        for (format, path) in paths.into_iter().filter_map(|path| Some((Format::of(&path)?, path)))
        {
            self.broken.remove(&path);
            let Ok(content) = read_regular(&workdir.join(&path), MESSAGE_BYTES) else { continue };
            let text = String::from_utf8_lossy(&content).into_owned();
            // A package has the names of its parts in plain text.
            let is_lost = |part: &&str| {
                format == Format::Package
                    && !text.contains(part)
                    && self.sound.get(&path).is_some_and(|it| it.contains(part))
            };
            let lost =
                ESSENTIAL_PARTS.into_iter().find(is_lost).map(|part| format!("it has lost {part}"));
            match (format.flaw_in(&content).or(lost), text) {
                (None, text) => drop(self.sound.insert(path, text)),
                (Some(flaw), text) => drop(self.broken.insert(path, (text, flaw))),
            }
        }
    }

    /// Those that are broken, and not just by one of `arguments` being written as it is.
    pub fn malformed(&self, arguments: &[String]) -> Vec<Malformed> {
        // A file that never was well-formed may not be meant to be, unless an argument has plainly broken it.
        let is_unescaped =
            |now: &str| arguments.iter().any(|it| it.contains(['<', '&', '"']) && now.contains(it));
        let is_to_blame = |path: &PathBuf, now: &str| match self.sound.get(path) {
            Some(before) => !is_verbatim_edit(before, now, arguments),
            None => is_unescaped(now) && !is_verbatim_edit("", now, arguments),
        };
        let broken = self.broken.iter().filter(|(path, (now, _))| is_to_blame(path, now));
        broken
            .map(|(path, (_, flaw))| Malformed {
                path: path.display().to_string(),
                flaw: flaw.clone(),
            })
            .collect()
    }
}
