//! Assertions on the work directory.

use std::io;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::outputs::any_text;
use super::{CheckContext, Evaluation, Finding, readable};
use crate::base::docx;
use crate::base::files::{confined, without_private};
use crate::base::limits::MESSAGE_BYTES;
use crate::base::sync::{blocking, lock};
use crate::check::Unevaluable;
use crate::evidence::Aspect;
use crate::sys::files::{open_regular, read_regular};

/// A path may be absolute, as tools return it, if it lies in the work directory.
pub fn inside(context: &CheckContext<'_>, path: &str) -> Result<PathBuf, Unevaluable> {
    let linked = context.workdir.to_str().and_then(without_private).map(Path::new);
    let mut spellings = [context.workdir].into_iter().chain(linked);
    let relative = spellings.find_map(|it| Path::new(path).strip_prefix(it).ok());
    let relative = relative.unwrap_or(Path::new(path));
    confined(relative).ok_or_else(|| Unevaluable::PathOutside(path.to_owned()))
}

pub fn was_there(context: &CheckContext<'_>, template: &str) -> bool {
    let path =
        lock(context.variables).text(template).ok().and_then(|path| inside(context, &path).ok());
    path.is_none_or(|path| context.files_before.has(&path))
}

/// That a path is as it was says nothing, if the subject may have worked in another directory.
fn require_seen(context: &CheckContext<'_>, path: &Path) -> Result<(), Unevaluable> {
    let has_changed = || !context.files_now.changes_since(&context.files_before, path).is_empty();
    context.require_seen(Aspect::Files).or_else(|gap| if has_changed() { Ok(()) } else { Err(gap) })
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
    match context.workdir.join(within).symlink_metadata() {
        Ok(_) => Ok(Finding::new(true, format!("{path} exists"))),
        Err(error) if is_missing(&error) => {
            let like_it = path
                .contains(['*', '?'])
                .then(|| context.files_now.find(&WildMatch::new(path)))
                .flatten();
            let doubt = like_it.map(|found| Unevaluable::Wildcard { path: path.to_owned(), found });
            Ok(Finding::new(false, format!("{path} does not exist")).doubting(doubt))
        }
        Err(cause) => Err(Unevaluable::Inaccessible { path: path.to_owned(), cause }),
    }
}

pub async fn contains(context: &CheckContext<'_>, path: &str, wanted: &str) -> Evaluation {
    let within = inside(context, path)?;
    require_seen(context, &within)?;
    let file = context.workdir.join(within);
    let (text, is_garbled) = match blocking(move || read_text(&file)).await {
        Ok(text) => text,
        Err(error) if is_missing(&error) => {
            let doubt = Some(Unevaluable::NoFile(path.to_owned()));
            return Ok(Finding::new(false, format!("{path} does not exist")).doubting(doubt));
        }
        Err(cause) => return Err(Unevaluable::Unreadable { path: path.to_owned(), cause }),
    };
    let holds = any_text(&text.as_str().into(), &|text| readable::contains(text, wanted));
    if !holds && (is_garbled || text.contains('\0')) {
        return Err(Unevaluable::NotText(path.to_owned()));
    }
    Ok(Finding::new(holds, text).because(format!("the text is that of {path}")))
}

/// Also says whether some bytes were not text.
fn read_text(path: &Path) -> io::Result<(String, bool)> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("docx")) {
        return Ok((docx::text(open_regular(path)?)?, false));
    }
    let bytes = read_regular(path, MESSAGE_BYTES)?;
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.into_owned(), is_garbled))
}

pub fn unchanged(context: &CheckContext<'_>, path: Option<&str>) -> Evaluation {
    let within = inside(context, path.unwrap_or("."))?;
    if !context.files_before.has(&within) && !context.files_now.has(&within) {
        return Err(Unevaluable::NeverThere(within));
    }
    let changes = context.files_now.changes_since(&context.files_before, &within);
    if changes.is_empty() {
        context.require_readable(&within)?;
        context.require_seen(Aspect::Files)?;
    }
    Ok(Finding::new(
        changes.is_empty(),
        changes.iter().map(|(path, change)| format!("{change} {path}")).collect::<Vec<_>>(),
    ))
}
