//! Assertions on the work directory.

use std::io;
use std::path::{Path, PathBuf};

use super::{CheckContext, Evaluation, Finding, docx};
use crate::base::files::confined;
use crate::base::limits::MESSAGE_BYTES;
use crate::base::sync::blocking;
use crate::check::Unevaluable;
use crate::sys::files::{open_regular, read_regular};

/// A path may be absolute, as tools return it, if it lies in the work directory.
fn inside(context: &CheckContext<'_>, path: &str) -> Result<PathBuf, Unevaluable> {
    let relative = Path::new(path).strip_prefix(context.workdir).unwrap_or(Path::new(path));
    confined(relative).ok_or_else(|| Unevaluable::PathOutside(path.to_owned()))
}

pub fn exists(context: &CheckContext<'_>, path: &str) -> Evaluation {
    match context.workdir.join(inside(context, path)?).symlink_metadata() {
        Ok(_) => Ok(Finding::new(true, format!("{path} exists"))),
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(Finding::new(false, format!("{path} does not exist")))
        }
        Err(cause) => Err(Unevaluable::Inaccessible { path: path.to_owned(), cause }),
    }
}

pub async fn contains(context: &CheckContext<'_>, path: &str, wanted: &str) -> Evaluation {
    let file = context.workdir.join(inside(context, path)?);
    let text = blocking(move || read_text(&file)).await;
    let text = text.map_err(|cause| Unevaluable::Unreadable { path: path.to_owned(), cause })?;
    Ok(Finding::new(text.contains(wanted), text).because(format!("the text is that of {path}")))
}

fn read_text(path: &Path) -> io::Result<String> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("docx")) {
        return docx::text(open_regular(path)?);
    }
    Ok(encoding_rs::UTF_8.decode(&read_regular(path, MESSAGE_BYTES)?).0.into_owned())
}

pub fn unchanged(context: &CheckContext<'_>, path: Option<&str>) -> Evaluation {
    let within = inside(context, path.unwrap_or("."))?;
    if !context.files_before.has(&within) && !context.files_now.has(&within) {
        return Err(Unevaluable::NeverThere(within));
    }
    let changes = context.files_now.changes_since(&context.files_before, &within);
    if changes.is_empty() {
        context.require_readable(&within)?;
    }
    Ok(Finding::new(
        changes.is_empty(),
        changes.iter().map(|(path, change)| format!("{change} {path}")).collect::<Vec<_>>(),
    ))
}
