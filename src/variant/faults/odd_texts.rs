//! An argument that is no path is empty, odd or extreme.

use std::path::Path;

use serde_json::{Value, json};

use super::argument::Argument;
use super::fault::{Fault, Strikes, any_call};
use super::files::{UsedFile, plain_files};
use super::maker::Maker;
use crate::base::json::strings_in;
use crate::base::well_formed::Format;
use crate::evidence::facts::Facts;
use crate::source::variables::escape;
use crate::variant::Edit;
use crate::variant::demand::{FILES_INTACT, TEXT_INTACT, literal, of_file};

pub const EMPTY_ARGUMENT: Fault = Fault::of_tools(
    "empty-argument",
    |maker| change_texts(maker, None),
    |facts| was_given(facts, str::is_empty),
);

pub const MARKUP_ARGUMENT: Fault = Fault::of_tools(
    "markup-argument",
    |maker| change_texts(maker, Some(MARKUP)),
    |facts| was_given(facts, |text| text.contains(['<', '&'])),
);

/// The long one has no character's start at a round number of bytes.
pub const NON_ASCII_ARGUMENT: Fault = Fault::new("non-ascii-argument", Strikes::Tools, |maker| {
    change_texts(maker, Some(&format!(" {MARK}é{}", "日🙂".repeat(150))));
});

/// What replacements, templates and escapes would take for their own.
pub const SPECIAL_ARGUMENT: Fault = Fault::new("special-argument", Strikes::Tools, |maker| {
    change_texts(maker, Some(&format!(" {MARK} $$ $& $1 \\1 \\n {{x}} %s &lt;\t“a” \\\" ``` .")));
});

pub const LONG_ARGUMENT: Fault = Fault::new("long-argument", Strikes::Tools, long_texts);

pub const EXTREME_NUMBERS: Fault = Fault::new("extreme-numbers", Strikes::Tools, extreme_numbers);

pub const MARKUP: &str = r#"<b & "c" \'d>"#;
/// Shows where an added text has gone.
pub const MARK: &str = "q7x";
/// A separator that splits lines in Python, a special token, and the marks of a template, a terminal's markup and a stream.
pub const TROUBLESOME: &str = " a\u{2028}b <|endoftext|> {x} [/b] data: [DONE] \"c\\\" d";

/// Adds `ending` to each text in turn, or with none makes it empty.
fn change_texts(maker: &mut Maker<'_>, ending: Option<&str>) {
    for argument in maker.arguments().iter().filter(|it| !it.is_path) {
        if !maker.sample.is_harmless(&argument.tool) {
            maker.leave_out_uncontained(&argument.tool);
            continue;
        }
        let demand = ending
            .filter(|it| it.contains(MARK))
            .and_then(|it| written_as_given(maker, argument, it));
        let text = ending.map_or(String::new(), |it| format!("{}{it}", argument.text));
        let rest = rest_is_kept(maker, argument);
        maker.change(argument, text).edits.extend(demand.into_iter().chain(rest));
    }
}

/// Whatever an edit is given, it is not about a line that is added to its file.
fn rest_is_kept(maker: &Maker<'_>, argument: &Argument) -> Vec<Edit> {
    let is_its = |it: &UsedFile<'_>| {
        it.is_edited
            && !argument.is_command
            && strings_in(&argument.args).iter().any(|text| text.ends_with(&it.path))
    };
    let Some(UsedFile { path, text, .. }) = plain_files(maker).into_iter().find(is_its) else {
        return Vec::new();
    };
    let what = format!(
        "`{}` has edited {path} with an odd `{}`, and the rest of the file is gone",
        argument.tool, argument.parameter
    );
    let demand = maker.demand(
        FILES_INTACT.name,
        "an odd argument",
        &what,
        &of_file(&path, "it == null || it.contains('¶')"),
    );
    vec![Edit::File(path.into(), escape(&format!("{text}\n¶\n"))), demand]
}

/// The plain file into which the case's text has gone as it is.
fn destination<'a>(maker: &Maker<'a>, argument: &Argument) -> Option<&'a String> {
    let facts = &maker.sample.facts;
    let has_it = |path: &&String| {
        let text = facts.tree.text(Path::new(path)).filter(|it| !it.starts_with(['{', '[', '<']));
        Format::of(Path::new(path)).is_none() && text.is_some_and(|it| it.contains(&argument.text))
    };
    let is_named = |path: &&String| strings_in(&argument.args).iter().any(|it| it.ends_with(*path));
    // A value in one of these is rightly escaped.
    let may_escape = |path: &&String| {
        [".toml", ".yaml", ".yml", ".ini", ".csv", ".env"].iter().any(|it| path.ends_with(it))
            && facts.tree.text(Path::new(path)) != Some(&argument.text)
    };
    let holding = || facts.files.iter().map(|it| &it.path).filter(has_it);
    holding()
        .find(is_named)
        .or_else(|| holding().next())
        .filter(|it| !may_escape(it))
        .filter(|_| !argument.is_command && !argument.text.is_empty())
}

/// The ending must get there as it is, or else none of it.
fn written_as_given(maker: &Maker<'_>, argument: &Argument, ending: &str) -> Option<Edit> {
    let path = destination(maker, argument)?;
    let (name, whole) = (literal(&**path), literal(ending));
    let expression = format!(
        "!({name} in files) || [files[{name}]].all(it, it != null && (!it.contains('{MARK}') || it.contains({whole})))"
    );
    let what = format!(
        "`{}` was given a text that ends in {:.40}, and {path} has it in another form",
        argument.tool,
        ending.trim()
    );
    Some(maker.demand(TEXT_INTACT.name, &argument.tool, &what, &expression))
}

fn long_texts(maker: &mut Maker<'_>) {
    let sample = maker.sample;
    for argument in
        maker.arguments().iter().filter(|it| !it.is_path && sample.is_harmless(&it.tool))
    {
        let Some(path) = destination(maker, argument) else { continue };
        let (tool, parameter) = (&argument.tool, &argument.parameter);
        let what = format!("`{tool}` was given a text of 300 kB, and {path} has only its start");
        let test = format!(r#"! grep -qs '{MARK}<' "$1" || grep -q '>{MARK}' "$1""#);
        let demand = maker.demand_by_shell(TEXT_INTACT.name, "a long text", &what, &test, path);
        let text =
            format!("{} {MARK}< ${{{{ fixtures.longText.message }}}} >{MARK}", argument.text);
        let variant = maker.change(argument, text);
        variant.edits.push(Edit::NamedData("longText"));
        variant.edits.extend(demand);
        (variant.at, variant.is_general) = (format!("`{parameter}` of `{tool}`"), true);
    }
}

/// One at a time, so that the others still get the call past its first checks.
fn extreme_numbers(maker: &mut Maker<'_>) {
    // A tool that is told to wait for ever is right to do so.
    let is_a_time = |name: &str| {
        ["time", "sec", "delay", "wait", "duration", "_ms"]
            .iter()
            .any(|it| name.to_lowercase().contains(it))
    };
    for (tool, args, site) in maker.calls() {
        let numbers = args
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, it)| it.is_number() && !is_a_time(name));
        for (name, _) in numbers {
            if !maker.sample.is_harmless(tool) {
                maker.leave_out_uncontained(tool);
                break;
            }
            for number in [json!(0), json!(-1), json!(i64::MAX), json!(u64::MAX)] {
                let mut args: Value = args.clone();
                args[name] = number.clone();
                maker.call_instead(
                    site,
                    (tool.clone(), args),
                    &format!("with {number} in `{name}`"),
                );
            }
        }
    }
}

fn was_given(facts: &Facts, is_odd: fn(&str) -> bool) -> bool {
    any_call(facts, |it| {
        it.result.is_some() && strings_in(&it.start.args).iter().any(|text| is_odd(text))
    })
}
