//! What the log of an attempt can tell an assertion that would otherwise look at the files or the clock.

use std::path::{Path, PathBuf};

use super::outputs::any_text;
use super::{CheckContext, Evaluation, Finding, Unevaluable, digest, expand, files, readable};
use crate::base::sync::lock;
use crate::case::assertion::{Assertion, Condition, Kind};
use crate::case::expression;
use crate::evidence::moment::StepKind;
use crate::evidence::{Aspect, Change, Checked, FileArtifact};

/// What a stored attempt has beyond its facts, as far as it has been gone through.
#[derive(Default)]
pub struct Stored {
    /// The assertions that were evaluated at this point of the attempt.
    pub checked: Vec<Checked>,
    /// One for each of the facts' files.
    pub artifacts: Vec<FileArtifact>,
    /// The first of those that the assertion is about.
    pub artifacts_since: usize,
    /// The files that were set up, if they are known to be all that there was.
    pub initial_files: Option<Vec<PathBuf>>,
    pub has_hidden_folder: bool,
    /// A secret was masked in what the subject said or was sent.
    pub is_redacted: bool,
}

const FILES: Unevaluable = Unevaluable::NotStored("the work directory");
const TIME: Unevaluable = Unevaluable::NotStored("the subject's own time");
const SECRETS: Unevaluable = Unevaluable::NotStored("the secrets that were masked in it");

impl Stored {
    /// `None` if the facts are enough, so the assertion is evaluated as in a run.
    pub async fn answer(
        &self,
        assertion: &Assertion,
        context: &CheckContext<'_>,
    ) -> Option<Evaluation> {
        let (kind, negated) = (expand(&assertion.kind, context).ok()?, assertion.negated);
        let from_log = match &kind {
            Kind::FileExists(path) => self.exists(path, context),
            Kind::FileAbsent(path) => {
                self.exists(path, context).map(|it| Finding { holds: !it.holds, ..it })
            }
            Kind::FileContains { path, text } => self.contains(path, text, context),
            Kind::WorkspaceUnchanged(path) => {
                self.unchanged(path.as_deref().unwrap_or("."), context)
            }
            // A step's logged time includes its assertions', so it is only a bound.
            Kind::TimeUnder(limit) if context.elapsed <= *limit => return None,
            Kind::TimeUnder(_) => Err(TIME),
            Kind::Property { .. } if reads(&kind, &["files", "changed_files"], context) => {
                Err(FILES)
            }
            Kind::Property { .. } if reads(&kind, &["duration_ms"], context) => Err(TIME),
            _ if !self.is_redacted || !reads_text(&kind) => return None,
            // To have found a text is sure. Not to have found one is not.
            Kind::OutputContains(_)
            | Kind::RequestContains { .. }
            | Kind::ToolCalled { times: None, .. } => super::find(&kind, negated, context)
                .await
                .and_then(|it| if it.holds { Ok(it) } else { Err(SECRETS) }),
            _ => Err(SECRETS),
        };
        let digest = digest(&kind, negated, context);
        let same =
            self.checked.iter().find(|it| it.evaluated && it.digest.as_ref() == Some(&digest));
        Some(match same.filter(|_| conditions(&kind).all(|it| matches!(it, Condition::Cel(_)))) {
            Some(it) => Ok(Finding::new(it.pass != negated, it.actual.clone())
                .because("as it was found in the stored attempt")),
            None => from_log,
        })
    }

    /// The path in the work directory, and what has happened at or below it.
    fn history(
        &self,
        path: &str,
        context: &CheckContext<'_>,
    ) -> Result<(PathBuf, Vec<&FileArtifact>), Unevaluable> {
        context.require_seen(Aspect::Files)?;
        let path = files::inside(context, path)?;
        let hides_it = |it: &FileArtifact| it.kind == "symlink" && path.starts_with(&it.path);
        if self.has_hidden_folder
            || self.artifacts.iter().any(hides_it)
            || path.to_string_lossy().contains(['*', '?'])
        {
            return Err(FILES);
        }
        let changes =
            self.artifacts.iter().filter(|it| Path::new(&it.path).starts_with(&path)).collect();
        Ok((path, changes))
    }

    fn exists(&self, shown: &str, context: &CheckContext<'_>) -> Evaluation {
        let (path, changes) = self.history(shown, context)?;
        let exists = match changes.last() {
            _ if path.as_os_str().is_empty() => return Err(Unevaluable::PathIsWorkdir),
            Some(last) if last.change != Change::Deleted => true,
            Some(last) if Path::new(&last.path) == path => false,
            // A folder may have gone with its last file, or not.
            Some(_) => return Err(FILES),
            None => {
                self.initial_files.as_ref().ok_or(FILES)?.iter().any(|it| it.starts_with(&path))
            }
        };
        Ok(Finding::new(
            exists,
            format!("{shown} {}", if exists { "exists" } else { "does not exist" }),
        ))
    }

    /// The diff of a new file has all its text, unless that was cut or masked, which its size then tells.
    fn contains(&self, shown: &str, wanted: &str, context: &CheckContext<'_>) -> Evaluation {
        let (path, changes) = self.history(shown, context)?;
        let last =
            changes.last().filter(|it| it.change == Change::Created && Path::new(&it.path) == path);
        let (diff, bytes) = last
            .and_then(|it| it.diff.as_ref().zip(it.bytes))
            .filter(|_| !self.is_redacted)
            .ok_or(FILES)?;
        let mut text: String = diff
            .split_inclusive(['\n', '\r'])
            .skip(1)
            .map(|line| line.strip_prefix('+').unwrap_or(line))
            .collect();
        if text.len() as u64 == bytes + 1 && text.ends_with('\n') {
            text.pop();
        }
        if text.len() as u64 != bytes {
            return Err(FILES);
        }
        Ok(Finding::new(
            any_text(&text.as_str().into(), &|text| readable::contains(text, wanted)),
            text,
        ))
    }

    fn unchanged(&self, shown: &str, context: &CheckContext<'_>) -> Evaluation {
        let (path, ever) = self.history(shown, context)?;
        let is_seeded: Vec<_> = context.look(|view| {
            view.all
                .files
                .iter()
                .map(|it| context.is_about_the_agent && it.moment.step_kind == StepKind::Call)
                .collect()
        });
        let in_view = self.artifacts.iter().zip(is_seeded).skip(self.artifacts_since);
        let changes: Vec<_> = in_view
            .filter(|(it, is_seeded)| !is_seeded && Path::new(&it.path).starts_with(&path))
            .map(|it| it.0)
            .collect();
        // What changed twice may have been changed back, and a folder may have gone with its files.
        let is_lasting = |it: &&&FileArtifact| {
            ever.iter().filter(|other| Path::new(&other.path).starts_with(&it.path)).count() == 1
        };
        let lasting: Vec<_> = changes
            .iter()
            .filter(is_lasting)
            .map(|it| format!("{} {}", it.change, it.path))
            .collect();
        let was_there =
            || path.as_os_str().is_empty() || self.exists(shown, context).is_ok_and(|it| it.holds);
        if lasting.is_empty() && !(changes.is_empty() && was_there()) {
            return Err(FILES);
        }
        Ok(Finding::new(lasting.is_empty(), lasting))
    }
}

fn conditions(kind: &Kind) -> impl Iterator<Item = &Condition> {
    let both = match kind {
        Kind::Property { invariant, postcondition } => [invariant.as_ref(), postcondition.as_ref()],
        _ => [None, None],
    };
    both.into_iter().flatten()
}

fn reads(kind: &Kind, names: &[&str], context: &CheckContext<'_>) -> bool {
    conditions(kind).any(|condition| {
        let Condition::Cel(template) = condition else { return false };
        let source = lock(context.variables).text(template).unwrap_or_default();
        expression::variables_in(&source).iter().any(|it| names.contains(&it.as_str()))
    })
}

/// The judge and snapshots never see a secret, so for them nothing is lost.
fn reads_text(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::OutputContains(_)
            | Kind::OutputMatches(_)
            | Kind::OutputEquals(_)
            | Kind::Json { .. }
            | Kind::JsonSchema(_)
            | Kind::RequestContains { .. }
            | Kind::Property { .. }
            | Kind::ToolCalled { args: Some(_), .. }
    )
}
