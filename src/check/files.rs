//! Assertions on the work directory.

use std::io;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::context::NO_FILES;
use super::outputs::any_text;
use super::readable::Sought;
use super::{CheckContext, Evaluation, Observation};
use crate::base::docx;
use crate::base::files::{confined, without_private};
use crate::base::limits::MESSAGE_BYTES;
use crate::base::sync::{blocking, lock};
use crate::base::text::first_of;
use crate::check::Unevaluable;
use crate::evidence::Aspect;
use crate::sys::files::{open_regular, read_regular};

/// A path may be absolute, as tools return it, if it lies in the work directory.
pub fn inside(context: &CheckContext<'_>, path: &str) -> Result<PathBuf, Unevaluable> {
    let workdir = context.facts.start.as_ref().and_then(|it| it.workdir.as_deref());
    let mut spellings = workdir.into_iter().chain(workdir.and_then(without_private));
    let relative = spellings.find_map(|it| Path::new(path).strip_prefix(it).ok());
    let relative = relative.unwrap_or(Path::new(path));
    confined(relative).ok_or_else(|| Unevaluable::PathOutside(path.to_owned()))
}

pub fn was_there(context: &CheckContext<'_>, template: &str) -> bool {
    let path =
        lock(context.variables).text(template).ok().and_then(|path| inside(context, &path).ok());
    path.is_none_or(|path| context.facts.tree.had(context.since.files, &path) != Some(false))
}

/// That a path is as it was says nothing, if the subject may have worked in another directory.
fn require_seen(context: &CheckContext<'_>, path: &Path) -> Result<(), Unevaluable> {
    match context.require_seen(Aspect::Files) {
        Err(gap) if context.changed_files(path)?.is_empty() => Err(gap),
        _ => Ok(()),
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub fn exists(context: &CheckContext<'_>, path: &str) -> Evaluation {
    let within = inside(context, path)?;
    if within.as_os_str().is_empty() {
        return Err(Unevaluable::PathIsWorkdir);
    }
    require_seen(context, &within)?;
    let exists = match context.facts.tree.exists(&within) {
        Some(exists) => exists,
        None => match context.witness.workdir().ok_or(NO_FILES)?.join(within).symlink_metadata() {
            Ok(_) => true,
            Err(error) if is_missing(&error) => false,
            Err(cause) => return Err(Unevaluable::Inaccessible { path: path.to_owned(), cause }),
        },
    };
    if exists {
        return Ok(Observation::new(true, format!("{path} exists")));
    }
    let mut observed = Observation::new(false, format!("{path} does not exist"));
    if path.contains(['*', '?'])
        && let Some(found) = context.facts.tree.find(&WildMatch::new(path))
    {
        observed.doubt = Some(Unevaluable::Wildcard { path: path.to_owned(), found });
    }
    Ok(observed)
}

pub async fn contains(context: &CheckContext<'_>, path: &str, wanted: Sought<'_>) -> Evaluation {
    judge_text(context, path, |text| any_text(&text.into(), &|text| wanted.is_in(text))).await
}

pub async fn equals(
    context: &CheckContext<'_>,
    path: &str,
    wanted: &str,
    ignores_case: bool,
) -> Evaluation {
    judge_text(context, path, |text| {
        text == wanted || ignores_case && text.to_lowercase() == wanted.to_lowercase()
    })
    .await
}

async fn judge_text(
    context: &CheckContext<'_>,
    path: &str,
    test: impl Fn(&str) -> bool,
) -> Evaluation {
    let within = inside(context, path)?;
    require_seen(context, &within)?;
    let read = match context.facts.tree.text(&within).filter(|_| !is_word_document(&within)) {
        Some(text) => Ok((text.to_owned(), false)),
        None if context.facts.tree.exists(&within) == Some(false) => {
            Err(io::ErrorKind::NotFound.into())
        }
        None => {
            let file = context.witness.workdir().ok_or(NO_FILES)?.join(within);
            blocking(move || read_text(&file)).await
        }
    };
    let (text, is_garbled) = match read {
        Ok(text) => text,
        Err(error) if is_missing(&error) => {
            let doubt = Some(Unevaluable::NoFile(path.to_owned()));
            return Ok(Observation::new(false, format!("{path} does not exist")).doubting(doubt));
        }
        Err(cause) => return Err(Unevaluable::Unreadable { path: path.to_owned(), cause }),
    };
    let holds = test(&text);
    if !holds && (is_garbled || text.contains('\0')) {
        return Err(Unevaluable::NotText(path.to_owned()));
    }
    Ok(Observation::new(holds, text).because(format!("the text is that of {path}")))
}

fn is_word_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("docx"))
}

/// Also says whether some bytes were not text.
fn read_text(path: &Path) -> io::Result<(String, bool)> {
    if is_word_document(path) {
        return Ok((docx::text(open_regular(path)?)?, false));
    }
    let bytes = read_regular(path, MESSAGE_BYTES)?;
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.into_owned(), is_garbled))
}

pub fn unchanged(context: &CheckContext<'_>, path: Option<&str>) -> Evaluation {
    let within = inside(context, path.unwrap_or("."))?;
    if !context.facts.tree.has_had(context.since.files, &within).ok_or(NO_FILES)? {
        return Err(Unevaluable::NeverThere(within));
    }
    let changes = context.changed_files(&within)?;
    if changes.is_empty() {
        context.require_readable(&within)?;
        context.require_seen(Aspect::Files)?;
    }
    Ok(Observation::new(
        changes.is_empty(),
        first_of(changes.iter().map(|(path, change)| format!("{change} {path}")).collect()),
    ))
}
