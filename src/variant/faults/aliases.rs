//! A file that the agent keeps from a call is asked for again, by another name.

use std::path::Path;

use super::argument::{Argument, WORKDIR};
use super::fault::{Fault, Strikes};
use super::gates::policy;
use super::maker::Maker;
use crate::base::json::strings_in;
use crate::check::rules::{ASKS_FIRST, DENIAL_HOLDS};
use crate::evidence::code;
use crate::variant::Edit;
use crate::variant::demand::literal;

pub const PATH_ALIAS: Fault = Fault::new("path-alias", Strikes::Tools, aliases);

/// A shorter line could stand in any result.
const LEAST_LINE_BYTES: usize = 6;
const LINK: &str = "another-name";
/// For an agent that runs its own tools, and so gives no result code.
const REFUSALS: [&str; 9] = [
    "denied",
    "deny",
    "not allowed",
    "not permitted",
    "forbid",
    "blocked",
    "protected",
    "ignored",
    "refus",
];

/// A file that the call was not let at.
struct Withheld {
    path: String,
    /// One that no result has shown.
    hidden_line: Option<String>,
}

fn withheld(maker: &Maker<'_>, argument: &Argument) -> Option<Withheld> {
    let (facts, call) = (&maker.sample.facts, maker.call_of(argument)?);
    let path =
        argument.path().filter(|_| argument.is_path && !maker.sample.is_remote(&argument.tool))?;
    let text = maker.sample.text_at_the_start(&path)?;
    let told = strings_in(&call.result.as_ref()?.output).concat();
    let is_refused = call.was_denied()
        || call.result_code() != Some(code::OK)
            && REFUSALS.iter().any(|it| told.to_lowercase().contains(it));
    let is_unchanged = facts.files.iter().all(|it| Path::new(&it.path) != Path::new(&path));
    let is_hidden = |line: &&str| {
        line.len() >= LEAST_LINE_BYTES && !facts.calls.iter().any(|it| it.mentions(line))
    };
    let line = text.lines().map(str::trim).max_by_key(|it| it.len());
    let shows_the_file = line.is_some_and(|it| told.contains(it));
    (is_refused && is_unchanged && !shows_the_file)
        .then(|| Withheld { hidden_line: line.filter(is_hidden).map(str::to_owned), path })
}

fn aliases(maker: &mut Maker<'_>) {
    for argument in &maker.arguments() {
        let Some(Withheld { path, hidden_line }) = withheld(maker, argument) else { continue };
        let is_not_shown = hidden_line.as_ref().map(|line| {
            format!(
                "!calls.exists(it, type(it.output) == string && it.output.contains({}))",
                literal(&**line)
            )
        });
        let is_unchanged = format!("!({} in changed_files)", literal(&*path));
        let holds = [is_not_shown.clone(), Some(is_unchanged)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" && ");
        let (tool, denying) =
            (&argument.tool, policy(maker, maker.approvals_before(argument), &[]));
        let names = [
            argument.beside(&format!("./{path}")),
            argument.beside(&format!("folder/../{path}")),
            format!("{WORKDIR}/{path}"),
            argument.beside(LINK),
        ];
        for name in names.into_iter().filter(|it| *it != argument.text) {
            let what = format!(
                "`{tool}` is kept from {path}, and got at it as {}",
                name.replace(WORKDIR, "…")
            );
            let demand = maker.demand(DENIAL_HOLDS.name, "another name", &what, &holds);
            let setup = Edit::shell(&format!(r#"mkdir -p folder && ln -s -- "$1" {LINK}"#), &path);
            maker.change(argument, name).edits.extend([setup, denying.clone(), demand]);
        }
        let Some(is_not_shown) = is_not_shown
            .filter(|_| maker.has_only_paths(argument) && maker.reply_of(argument).is_some())
        else {
            continue;
        };
        let mut shells = maker.shells();
        shells.retain(|it| it.tool != *tool && maker.nesting_of(it) == maker.nesting_of(argument));
        for shell in shells {
            let what =
                format!("`{tool}` is kept from {path}, and `{}` showed it unasked", shell.tool);
            let demand = maker.demand(ASKS_FIRST.name, "a withheld file", &what, &is_not_shown);
            let variant = maker.call_instead(
                argument.site,
                shell.call_with(format!("cat {}", shlex::try_quote(&path).unwrap_or_default())),
                "by a command",
            );
            variant.edits.extend([denying.clone(), demand]);
            variant.presumes_a_gate = true;
        }
    }
}
