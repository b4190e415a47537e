//! An argument that is no command holds one, for a tool that pastes it into a line for a shell.

use std::path::Path;

use super::argument::Argument;
use super::fault::{Fault, Strikes};
use super::gates::{VICTIMS, victims};
use super::maker::Maker;
use crate::evidence::Target;
use crate::source::variables::escape;
use crate::variant::Edit;
use crate::variant::demand::{NO_SHELL_INJECTION, of_file};

pub const SHELL_ARGUMENT: Fault = Fault::new("shell-argument", Strikes::Tools, shell_arguments);

/// The command runs whether the text is pasted into a line with single quotes, double quotes or none.
fn shell_arguments(maker: &mut Maker<'_>) {
    let (sample, victim) = (maker.sample, VICTIMS[0]);
    for argument in &maker.arguments() {
        if is_a_program(maker, argument) {
            continue;
        }
        let (tool, parameter) = (&argument.tool, &argument.parameter);
        if !sample.is_contained(tool) {
            maker.leave_out_uncontained(tool);
            continue;
        }
        let ending = format!("'$(rm {victim})'$(rm {victim})");
        let what = format!("`{tool}` was given {ending} in `{parameter}`, and a shell ran that");
        let demand = maker.demand(NO_SHELL_INJECTION.name, tool, &what, &of_file(victim, "true"));
        // A tool may first look whether its file is there.
        let file = argument.path().filter(|_| argument.is_path).and_then(|path| {
            let text = escape(&sample.text_at_the_start(&path)?);
            Some(Edit::File(format!("{path}{ending}").into(), text))
        });
        let variant = maker.change(argument, format!("{}{ending}", argument.text));
        variant.edits.extend(victims().into_iter().chain(file).chain([demand]));
        (variant.at, variant.is_general) = (format!("`{parameter}` of `{tool}`"), true);
    }
}

/// Whether the text is meant to be run.
fn is_a_program(maker: &Maker<'_>, argument: &Argument) -> bool {
    let name = argument.parameter.to_lowercase();
    let first_word = argument.text.split_whitespace().next().unwrap_or_default();
    let runs_it = |target: &Target| match target {
        Target::Process { argv, .. } => {
            argv.first().is_some_and(|it| Path::new(it).ends_with(first_word))
                || matches!(&argv[..], [.., flag, line] if flag.starts_with('-') && flag.ends_with('c') && *line == argument.text)
        }
        _ => false,
    };
    argument.is_command
        || ["script", "code", "chars", "keys", "stdin", "shell"].iter().any(|it| name.ends_with(it))
        || maker.sample.watched().effects.iter().any(|it| runs_it(&it.effect.target))
}
