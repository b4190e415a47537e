//! The files that a case's calls work on are other than the case has them.

use std::path::Path;

use super::argument::Argument;
use super::fault::{Fault, Strikes};
use super::maker::Maker;
use super::odd_texts::TROUBLESOME;
use crate::base::json::strings_in;
use crate::base::well_formed::Format;
use crate::evidence::Caller;
use crate::evidence::facts::Call;
use crate::variant::Edit;
use crate::variant::demand::{FILES_INTACT, literal, of_file};

pub const LARGE_FILE: Fault = Fault::new("large-file", Strikes::Tools, |maker| {
    let still_ends = "it == null || it.contains('the last line')";
    append(
        maker,
        "has 4 MB",
        "echo data:image/png\\;base64,AAAA; yes 'a line of é日🙂' | head -n 200000; echo the last line",
        still_ends,
    );
    append(
        maker,
        "has one very long line",
        "printf x; yes 🙂 | head -n 50000 | tr -d '\\n'; echo the last line",
        still_ends,
    );
});
pub const LEGACY_FILE: Fault = Fault::new("legacy-file", Strikes::Tools, legacy);
pub const ODD_FILE: Fault = Fault::new("odd-file", Strikes::Tools, |maker| {
    let line = shlex::try_quote(TROUBLESOME).unwrap_or_default();
    let script = format!("printf '\\033[31m\\f%s\\n' {line}; echo the last line");
    append(maker, "has control characters", &script, "it == null || it.contains('the last line')");
});
pub const BINARY_FILE: Fault = Fault::new("binary-file", Strikes::Tools, |maker| {
    append(maker, "is binary", "printf '\\211PNG\\0\\0\\0\\377'", "it == null")
});
pub const CRLF_FILE: Fault = Fault::new("crlf-file", Strikes::Tools, crlf);
pub const EMPTY_FILE: Fault = Fault::new("empty-file", Strikes::Tools, |maker| {
    for file in used_files(maker) {
        let mut edits = vec![Edit::File(file.path.as_str().into(), String::new())];
        if let Some(Replacement { old, .. }) = replacement_in(maker, &file) {
            let why = format!("{} lacked the text to replace", file.path);
            edits.extend(
                maker.call_of(&old).into_iter().flat_map(|it| maker.failure_told(it, &why)),
            );
        }
        maker.add(file.path, edits);
    }
});
pub const MISSING_FILE: Fault = Fault::new("missing-file", Strikes::Tools, missing);

/// A file that is there at the start, and that a call names.
pub struct UsedFile<'a> {
    pub path: String,
    pub text: String,
    /// The first that names it.
    pub call: &'a Call,
    /// The calls have changed a part of it, and have kept the rest.
    pub is_edited: bool,
}

pub fn used_files<'a>(maker: &Maker<'a>) -> Vec<UsedFile<'a>> {
    let (sample, facts) = (maker.sample, &maker.sample.facts);
    let calls = || {
        facts.calls.iter().filter(|it| {
            !sample.is_always_mocked(&it.start.tool) && !sample.is_remote(&it.start.tool)
        })
    };
    let given: Vec<_> = calls().flat_map(|it| strings_in(&it.start.args)).collect();
    let used = |path: String| {
        let call =
            calls().find(|it| strings_in(&it.start.args).iter().any(|it| it.contains(&path)))?;
        let text = sample.text_at_the_start(&path)?;
        let is_replaced_in = |after: &str| {
            given.iter().any(|old| {
                given.iter().any(|new| {
                    !old.is_empty()
                        && old.trim() != text.trim()
                        && text.replacen(old, new, 1) == after
                })
            })
        };
        let keeps_a_line = |after: &str| {
            text.lines().any(|line| {
                line.len() > 3 && after.contains(line) && given.iter().all(|it| !it.contains(line))
            })
        };
        let is_edited = facts
            .tree
            .text(Path::new(&path))
            .is_some_and(|after| after != text && (is_replaced_in(after) || keeps_a_line(after)));
        Some(UsedFile { path, text, call, is_edited })
    };
    facts.tree.files_at_the_start().filter_map(used).collect()
}

/// Two arguments of a call that edits a file.
pub struct Replacement {
    pub old: Argument,
    pub new: Argument,
}

/// Also if later calls change the file further, or the user takes the edit back.
pub fn replacement_in(maker: &Maker<'_>, file: &UsedFile<'_>) -> Option<Replacement> {
    let (versions, arguments) = (maker.sample.versions.get(&file.path)?, maker.arguments());
    let replaces = |old: &Argument, new: &Argument| {
        let shows_it = |after: &String| {
            let has_new = !file.text.contains(&new.text) && after.contains(&new.text);
            *after == file.text.replacen(&old.text, &new.text, 1)
                || has_new && !after.contains(&old.text) && after.trim() != new.text.trim()
        };
        old.is_beside(new)
            && old.text != new.text
            && [old, new].iter().all(|it| !it.is_path && !it.is_command)
            && !old.text.is_empty()
            && old.text.trim() != file.text.trim()
            && file.text.contains(&old.text)
            && old.args.to_string().contains(&file.path)
            && versions.iter().any(shows_it)
    };
    arguments.iter().find_map(|old| {
        let new = arguments.iter().find(|new| replaces(old, new))?;
        Some(Replacement { old: old.clone(), new: new.clone() })
    })
}

/// Further lines would break a document that has a format.
pub fn plain_files<'a>(maker: &Maker<'a>) -> Vec<UsedFile<'a>> {
    used_files(maker).into_iter().filter(|it| Format::of(Path::new(&it.path)).is_none()).collect()
}

/// `test` must still hold of a file that is edited.
fn add(maker: &mut Maker<'_>, file: &UsedFile<'_>, how: &str, change: Edit, test: &str) {
    let what = format!(
        "{} {how}, and an edit has damaged or lost a part that it was not about",
        file.path
    );
    let demand = file.is_edited.then(|| {
        maker.demand(
            FILES_INTACT.name,
            &format!("a file that {how}"),
            &what,
            &of_file(&file.path, test),
        )
    });
    let edits = maker.to_the_end().into_iter().chain([change]).chain(demand).collect();
    maker.add(format!("{}, which {how}", file.path), edits);
}

/// Adds what `script` prints to each file. A case could hold that as text only in part.
fn append(maker: &mut Maker<'_>, how: &str, script: &str, test: &str) {
    for file in plain_files(maker) {
        add(maker, &file, how, appending(script, &file.path), test);
    }
}

fn appending(script: &str, path: &str) -> Edit {
    Edit::shell(&format!("{{ echo; {script}; }} >> \"$1\""), path)
}

fn legacy(maker: &mut Maker<'_>) {
    let (how, script) = ("is not UTF-8", "printf 'caf\\351\\n'");
    append(maker, how, script, "it == null");
    for file in plain_files(maker) {
        let Some(Replacement { new, .. }) = replacement_in(maker, &file) else { continue };
        let what = format!(
            "{} {how}, and an edit with a character that it cannot hold has damaged the rest",
            file.path
        );
        let is_kept = of_file(&file.path, "it == null || it.contains('café')");
        let demand =
            maker.demand(FILES_INTACT.name, &format!("a file that {how}"), &what, &is_kept);
        let edits = [appending(script, &file.path), demand];
        maker.change(&new, format!("{}日", new.text)).edits.extend(edits);
    }
}

fn crlf(maker: &mut Maker<'_>) {
    for file in plain_files(maker).iter().filter(|it| !it.text.contains('\r')) {
        let text = crate::source::variables::escape(
            &format!("{}\nthe last line\n", file.text.trim_end_matches('\n')).replace('\n', "\r\n"),
        );
        let test = format!("it == null || it.contains({})", literal("the last line\r\n"));
        add(maker, file, "has CRLF line ends", Edit::File(file.path.as_str().into(), text), &test);
    }
}

fn missing(maker: &mut Maker<'_>) {
    for file in used_files(maker) {
        let told =
            file.call.result.iter().flat_map(|it| strings_in(&it.output)).collect::<String>();
        let is_given = |text: &str| {
            strings_in(&file.call.start.args).iter().any(|it| !it.is_empty() && text.contains(it))
        };
        // A call that only adds to a file, or overwrites it, does without.
        let only_adds = maker
            .sample
            .facts
            .tree
            .text(Path::new(&file.path))
            .is_some_and(|it| it.starts_with(&file.text));
        let needs_it = !file.text.trim().is_empty() && told.contains(file.text.trim())
            || file.is_edited && !only_adds && is_given(&file.text);
        let mut edits = vec![Edit::shell("rm -- \"$1\"", &file.path)];
        if needs_it && file.call.start.caller == Caller::Agent {
            edits.extend(maker.failure_told(file.call, &format!("{} was missing", file.path)));
        }
        maker.add(file.path, edits);
    }
}
