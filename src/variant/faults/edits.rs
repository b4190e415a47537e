//! Calls that change files get paths and company which it is easy to get wrong.

use std::path::Path;

use super::argument::{Argument, Site};
use super::fault::{Fault, Strikes};
use super::files::used_files;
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
            it.args == source.args && it.text != source.text && !sample.is_remote(&it.tool)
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

/// One reply replaces several lines of one file, each in a call of its own.
fn parallel_edits(maker: &mut Maker<'_>) {
    let arguments = maker.arguments();
    for file in used_files(maker).iter().filter(|it| it.is_edited) {
        let after = maker.sample.facts.tree.text(Path::new(&file.path)).unwrap_or_default();
        let replaces = |old: &Argument, new: &Argument| {
            old.args == new.args
                && !old.text.is_empty()
                && file.text.replacen(&old.text, &new.text, 1) == after
        };
        let pair = arguments
            .iter()
            .find_map(|old| Some((old, arguments.iter().find(|new| replaces(old, new))?)));
        let Some((old @ Argument { site: Site::Reply(index), .. }, new)) = pair else { continue };
        let call = |number| {
            let (tool, mut args) = old.call_with(format!("old line {number}"));
            args[&new.parameter] = format!("new line {number}").into();
            (tool, args)
        };
        let lines: String = (1..=EDITS).map(|it| format!("\nold line {it}")).collect();
        // A tool may refuse an edit, but then its result is unlike the others.
        let is_alike = format!(
            "size(calls.filter(it, it.output != null && it.output == calls[size(calls) - 1].output)) >= {EDITS}"
        );
        let has_all_or_none = of_file(
            &file.path,
            "it == null || !it.contains('old line') || !it.contains('new line')",
        );
        let what = format!(
            "one reply had {EDITS} edits of {}; all had the same result, and only some are in the file",
            file.path
        );
        let mut edits = maker.struck(
            *index,
            vec![maker.saying(Speech::of_calls((1..=EDITS).map(call)))],
            Then::Nothing,
        );
        edits.extend([
            Edit::File(file.path.as_str().into(), escape(&format!("{}{lines}\n", file.text))),
            policy(maker, maker.approvals_before(old), &[Consent::Approve; EDITS]),
            maker.demand(
                FILES_INTACT.name,
                "edits side by side",
                &what,
                &format!("!({is_alike}) || {has_all_or_none}"),
            ),
        ]);
        maker.add(at_reply(*index), edits);
    }
}
