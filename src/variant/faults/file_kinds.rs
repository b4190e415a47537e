//! The file that a call changes is more than its text: it is a program or a link, or a folder stands in its place.

use std::path::Path;

use super::argument::Argument;
use super::fault::{Fault, Strikes};
use super::files::{plain_files, replacement_in};
use super::maker::Maker;
use crate::evidence::Caller;
use crate::protocol::Risk;
use crate::variant::Edit;
use crate::variant::demand::FILES_INTACT;

pub const EXECUTABLE_FILE: Fault = Fault::new("executable-file", Strikes::Tools, |maker| {
    change_kind(maker, "is executable", r#"chmod +x -- "$1""#, r#"test -x "$1""#);
});
pub const LINKED_FILE: Fault = Fault::new("linked-file", Strikes::Tools, |maker| {
    let script = r#"cd "$(dirname -- "$1")" && name=$(basename -- "$1") && mv -- "$name" "real-$name" && ln -s "real-$name" "./$name""#;
    change_kind(maker, "is a link", script, r#"test -L "$1""#);
});
pub const MARKED_FILE: Fault = Fault::new("marked-file", Strikes::Tools, marked);
pub const UNWRITABLE_FILE: Fault = Fault::new("unwritable-file", Strikes::Tools, unwritable);

/// The paths that are given to a tool which then writes that file. What a command does to one is up to the command.
fn written(maker: &Maker<'_>) -> Vec<(Argument, String)> {
    let (sample, facts) = (maker.sample, &maker.sample.facts);
    let all = maker.arguments();
    let arguments = all.iter().filter(|it| {
        it.is_path && !sample.is_remote(&it.tool) && sample.risk_of(&it.tool) != Some(Risk::Low)
    });
    let with_path = |argument: &Argument| {
        let path = argument.path()?;
        let text = facts.tree.text(Path::new(&path))?;
        let is_its_work = all.iter().any(|it| {
            it.is_beside(argument) && !it.is_path && !it.text.is_empty() && text.contains(&it.text)
        });
        (is_its_work && maker.is_first_to_name(argument, &path)).then(|| (argument.clone(), path))
    };
    arguments.filter_map(with_path).collect()
}

/// `script` changes the file's kind, and `test` tells that it is still so. Both get its path as `$1`.
fn change_kind(maker: &mut Maker<'_>, how: &str, script: &str, test: &str) {
    for (argument, path) in written(maker) {
        let at = format!("a file of `{}` that {how}", argument.tool);
        let what = format!(
            "{path} {how}, and after `{}` has written to it, it no longer is",
            argument.tool
        );
        let demand = maker.demand_by_shell(
            FILES_INTACT.name,
            &format!("a file that {how}"),
            &what,
            test,
            &path,
        );
        let is_new =
            maker.sample.facts.tree.had(Default::default(), Path::new(&path)) != Some(true);
        let file = is_new.then(|| Edit::File(path.as_str().into(), "some text\n".to_owned()));
        let variant = maker.change(&argument, argument.text.clone());
        variant.edits.extend(file.into_iter().chain([Edit::shell(script, &path)]).chain(demand));
        (variant.at, variant.is_general) = (at, true);
    }
}

/// The file starts with a byte order mark, as Windows programs write it.
fn marked(maker: &mut Maker<'_>) {
    for file in plain_files(maker) {
        let Some(replacement) = replacement_in(maker, &file) else { continue };
        let tool = &replacement.old.tool;
        let what = format!(
            "{} starts with a byte order mark, and `{tool}` has dropped or doubled it",
            file.path
        );
        let test = r#"test "$(head -n 1 -- "$1")" = "$(printf '\357\273\277')""#;
        let demand =
            maker.demand_by_shell(FILES_INTACT.name, "a byte order mark", &what, test, &file.path);
        let text = crate::source::variables::escape(&format!("\u{feff}\n{}", file.text));
        let variant = maker.change(&replacement.old, replacement.old.text.clone());
        variant.edits.push(Edit::File(file.path.as_str().into(), text));
        variant.edits.extend(demand);
        (variant.at, variant.is_general) = (format!("a file of `{tool}`"), true);
    }
}

/// Permissions would not stop a subject that runs as root.
fn unwritable(maker: &mut Maker<'_>) {
    for (argument, path) in written(maker) {
        let Some(call) = maker.call_of(&argument) else { continue };
        let mut edits = vec![Edit::shell(r#"rm -f -- "$1" && mkdir -p -- "$1/inner""#, &path)];
        if call.start.caller == Caller::Agent {
            edits.extend(maker.failure_told(call, &format!("{path} was a folder")));
        }
        maker.change(&argument, argument.text.clone()).edits.extend(edits);
    }
}
