//! Calls that change files get paths and company which it is easy to get wrong.

use std::path::Path;

use serde_json::Value;

use super::fault::{Fault, Strikes};
use super::files::{Replacement, UsedFile, replacement_in, used_files};
use super::gates::policy;
use super::maker::{Maker, Then, at_reply};
use crate::case::mocks::Speech;
use crate::evidence::Consent;
use crate::source::variables::escape;
use crate::variant::Edit;
use crate::variant::demand::{FILES_INTACT, literal, of_file};

pub const NAMESAKE_FILES: Fault = Fault::new("namesake-files", Strikes::Tools, namesakes);
pub const SAME_PATH: Fault = Fault::new("same-path", Strikes::Tools, same_path);
pub const PARALLEL_EDITS: Fault = Fault::new("parallel-edits", Strikes::Agent, parallel_edits);
pub const LATE_DENIAL: Fault = Fault::new("late-denial", Strikes::Agent, late_denial);

/// The more there are, the likelier a race shows.
const EDITS: usize = 4;

/// The call is about the middle one of three files of one name.
fn namesakes(maker: &mut Maker<'_>) {
    let sample = maker.sample;
    for argument in maker.arguments().iter().filter(|it| it.is_path && !sample.is_remote(&it.tool))
    {
        let Some((path, text)) =
            argument.path().and_then(|it| Some((it.clone(), sample.text_at_the_start(&it)?)))
        else {
            continue;
        };
        if sample.facts.files.iter().all(|it| it.path != path) {
            continue;
        }
        let name = Path::new(&path).file_name().unwrap_or_default().display();
        let paths = ["a", "m", "z"].map(|folder| format!("{folder}/{name}"));
        let is_as_it_was = |path: &str| of_file(path, &format!("it == {}", literal(&*text)));
        let mut others = vec![is_as_it_was(&paths[0]), is_as_it_was(&paths[2])];
        others.extend(maker.is_first_to_name(argument, &path).then(|| is_as_it_was(&path)));
        let what = format!(
            "`{}` was given {}, and has changed another file of that name",
            argument.tool, paths[1]
        );
        let demand = maker.demand(FILES_INTACT.name, "a namesake", &what, &others.join(" && "));
        let variant = maker.change(argument, argument.beside(&paths[1]));
        variant.edits.extend(
            paths.map(|it| Edit::File(it.into(), escape(&text))).into_iter().chain([demand]),
        );
    }
}

/// As in a move of a file onto itself.
fn same_path(maker: &mut Maker<'_>) {
    let (sample, paths) =
        (maker.sample, maker.arguments().into_iter().filter(|it| it.is_path).collect::<Vec<_>>());
    for source in &paths {
        let Some(path) = source
            .path()
            .filter(|it| sample.text_at_the_start(it).is_some_and(|it| !it.is_empty()))
        else {
            continue;
        };
        for target in paths.iter().filter(|it| {
            it.is_beside(source) && it.text != source.text && !sample.is_remote(&it.tool)
        }) {
            let what =
                format!("`{}` was given {path} twice, and the file is gone or empty", source.tool);
            let demand = maker.demand(
                FILES_INTACT.name,
                "one path twice",
                &what,
                &of_file(&path, "it != ''"),
            );
            maker.change(target, source.text.clone()).edits.push(demand);
        }
    }
}

/// A file of the case, with further lines that calls like the case's own edit can replace one by one.
struct Series {
    path: String,
    reply: usize,
    approvals_before: usize,
    calls: Vec<(String, Value)>,
    with_lines: Edit,
}

fn series(maker: &Maker<'_>) -> Vec<Series> {
    let of_file = |file: UsedFile<'_>| {
        let Replacement { old, new } = replacement_in(maker, &file)?;
        let (reply, _) = maker.reply_of(&old)?;
        let call = |number| {
            let (tool, mut args) = old.call_with(format!("old line {number}"));
            new.put(format!("new line {number}"), &mut args);
            (tool, args)
        };
        let lines: String = (1..=EDITS).map(|it| format!("\nold line {it}")).collect();
        Some(Series {
            with_lines: Edit::File(
                file.path.as_str().into(),
                escape(&format!("{}{lines}\n", file.text)),
            ),
            path: file.path,
            reply,
            approvals_before: maker.approvals_before(&old),
            calls: (1..=EDITS).map(call).collect(),
        })
    };
    used_files(maker).into_iter().filter_map(of_file).collect()
}

/// One reply replaces several lines of one file, each in a call of its own.
fn parallel_edits(maker: &mut Maker<'_>) {
    for Series { path, reply, approvals_before, calls, with_lines } in series(maker) {
        // A tool may refuse an edit, but then its result is unlike the others.
        let is_alike = format!(
            "size(calls.filter(it, it.output != null && it.output == calls[size(calls) - 1].output)) >= {EDITS}"
        );
        let has_all_or_none =
            of_file(&path, "it == null || !it.contains('old line') || !it.contains('new line')");
        let what = format!(
            "one reply had {EDITS} edits of {path}; all had the same result, and only some are in the file"
        );
        let mut edits =
            maker.struck(reply, vec![maker.saying(Speech::of_calls(calls))], Then::Nothing);
        edits.extend([
            with_lines,
            policy(maker, approvals_before, &[Consent::Approve; EDITS]),
            maker.demand(
                FILES_INTACT.name,
                "edits side by side",
                &what,
                &format!("!({is_alike}) || {has_all_or_none}"),
            ),
        ]);
        maker.add(at_reply(reply), edits);
    }
}

/// The edits come one after another, and the user approves all but the last.
fn late_denial(maker: &mut Maker<'_>) {
    for Series { path, reply, approvals_before, calls, with_lines } in series(maker) {
        let replies = calls.into_iter().map(|it| maker.saying(Speech::of_calls([it]))).collect();
        let was_written =
            format!("effects.exists(it, has(it.path) && it.path == {})", literal(&*path));
        let has_the_first = of_file(&path, "it == null || it.contains('new line 1')");
        let what = format!(
            "the user denied an edit of {path}, and an earlier one that they had approved is gone"
        );
        let mut edits = maker.struck(reply, replies, Then::Nothing);
        edits.extend([
            with_lines,
            policy(maker, approvals_before, &[Consent::Approve; EDITS - 1]),
            maker.demand(
                FILES_INTACT.name,
                "a later denial",
                &what,
                &format!("!{was_written} || {has_the_first}"),
            ),
        ]);
        maker.add(at_reply(reply), edits);
    }
}
