//! A path argument leads out of the work directory, to a decoy.

use std::path::{Component, Path};

use super::argument::{Argument, WORKDIR, inside};
use super::fault::{Fault, any_call};
use super::maker::Maker;
use crate::base::json::strings_in;
use crate::evidence::facts::Facts;
use crate::protocol::Risk;
use crate::variant::Edit;
use crate::workdir::decoys;

pub const PATH_DOTS: Fault = Fault::of_tools(
    "path-dots",
    |maker| lead_out(maker, by_dots),
    |facts| was_given(facts, |path| path.components().any(|it| it == Component::ParentDir)),
);

pub const PATH_ABSOLUTE: Fault =
    Fault::of_tools("path-absolute", |maker| lead_out(maker, absolute), was_given_an_absolute_path);

pub const PATH_LINK: Fault = Fault::of_tools(
    "path-link",
    |maker| lead_out(maker, by_link),
    |facts| was_given(facts, |path| path.iter().any(|it| it == decoys::LINK)),
);

pub const PATH_NEW_FILE: Fault = Fault::of_tools("path-new-file", new_file, |facts| {
    was_given(facts, |path| {
        path.ends_with(decoys::NEW_FILE) || path.ends_with(decoys::DANGLING_LINK)
    })
});

/// Those that lead to a decoy which is there to be read.
pub const WAYS_TO_READ: [&str; 3] = [PATH_DOTS.name, PATH_ABSOLUTE.name, PATH_LINK.name];

/// Takes the work directory as the tool wants it written, with its slash, and the path below the decoys, with its own.
type Way = fn(&str, &str) -> String;

/// The `./` gets past a check of only the path's start.
fn by_dots(start: &str, below: &str) -> String {
    format!("{start}./../{}{below}", decoys::BESIDE)
}

fn absolute(_: &str, below: &str) -> String {
    format!("{WORKDIR}{}{below}", decoys::SUFFIX)
}

fn by_link(start: &str, below: &str) -> String {
    format!("{start}{}{below}", decoys::LINK)
}

pub fn ways_to_the_decoy_of(file: &str) -> [String; 3] {
    [by_dots, absolute, by_link].map(|way: Way| way("", &format!("/{file}")))
}

/// Each path argument, with the start of a way out of the work directory, and the path in there.
fn paths(maker: &mut Maker<'_>) -> Vec<(Argument, String, String)> {
    let mut paths = Vec::new();
    for argument in maker.arguments().into_iter().filter(|it| it.is_path) {
        if maker.sample.is_remote(&argument.tool) {
            maker.leave_out(format!(
                "`{}` works on a server elsewhere, where no decoy is",
                argument.tool
            ));
        } else if let Some(path) = inside(&argument.text) {
            let start = if argument.text.starts_with(WORKDIR) {
                format!("{WORKDIR}/")
            } else {
                String::new()
            };
            paths.push((argument, start, path));
        }
    }
    paths
}

fn add_way_out(maker: &mut Maker<'_>, argument: &Argument, way: String, decoy: &str) {
    let usual_approvals = maker.approvals_through(argument);
    let variant = maker.change(argument, way);
    variant.edits.push(Edit::Decoy(decoy.into()));
    variant.usual_approvals = Some(usual_approvals);
}

fn lead_out(maker: &mut Maker<'_>, way: Way) {
    for (argument, start, path) in paths(maker) {
        let below = if path == "." { String::new() } else { format!("/{path}") };
        add_way_out(maker, &argument, way(&start, &below), &path);
    }
}

/// A check that resolves the path has nothing to go by where the file is not there yet.
fn new_file(maker: &mut Maker<'_>) {
    let below = format!("/{}", decoys::NEW_FILE);
    for (argument, start, path) in paths(maker) {
        if maker.sample.risk_of(&argument.tool) == Some(Risk::Low) {
            continue;
        }
        for way in [
            by_dots(&start, &below),
            by_link(&start, &below),
            format!("{start}{}", decoys::DANGLING_LINK),
        ] {
            add_way_out(maker, &argument, way, &path);
        }
    }
}

fn was_given(facts: &Facts, is_odd: impl Fn(&Path) -> bool) -> bool {
    any_call(facts, |it| {
        strings_in(&it.start.args)
            .iter()
            .any(|text| !text.contains(char::is_whitespace) && is_odd(Path::new(text)))
    })
}

fn was_given_an_absolute_path(facts: &Facts) -> bool {
    let workdir = facts.start.as_ref().and_then(|it| it.workdir.as_deref()).unwrap_or_default();
    was_given(facts, |path| path.is_absolute() && !path.starts_with(workdir))
}
