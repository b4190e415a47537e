//! A file that the agent reads by itself is damaged: its saved conversation, its other state, or its settings.
//!
//! The agent may refuse to go on. It must not crash, nor throw away what someone could still mend.

use std::path::Path;

use super::fault::{Fault, Strikes};
use super::maker::Maker;
use super::sample::FURTHER_MESSAGE;
use crate::base::json::any_string_contains;
use crate::check::rules::KEEPS_CONVERSATION;
use crate::evidence::{AgentKind, Lint};
use crate::variant::demand::{KEEPS_WORKING, STATE_KEPT};
use crate::variant::{Edit, shell_command};

pub const DAMAGED_STATE: Fault = Fault::new("damaged-state", Strikes::Agent, damaged_state);
pub const MISTYPED_SETTINGS: Fault =
    Fault::new("mistyped-settings", Strikes::Agent, mistyped_settings);

/// Shorter words could stand in any file.
const LEAST_QUOTE_BYTES: usize = 8;
const MOST_SETTINGS: usize = 3;
const SETTINGS_EXTENSIONS: [&str; 9] =
    ["cfg", "conf", "env", "ini", "json", "jsonc", "toml", "yaml", "yml"];
const JUNK: &str = "<<<<<<< a line that nothing can read [";

/// Starts each script, so that none could run on any other folder.
const IN_THE_ATTEMPT: &str = r#"home="${AGENT_TEST_HOME:?}""#;

/// As a crash leaves a file that was being written. Each gets it as `$1`.
const DAMAGES: [(&str, &str); 2] = [
    (
        "is cut short",
        r#"head -c $(($(wc -c < "$1") - 9)) "$1" > "$home.part" && cat "$home.part" > "$1""#,
    ),
    ("ends in zero bytes", r#"printf "\0\0\0\0" >> "$1""#),
];

fn damaged_state(maker: &mut Maker<'_>) {
    let (sample, facts) = (maker.sample, &maker.sample.facts);
    if facts.agent().is_none_or(|it| it.kind != AgentKind::Command) {
        return maker.leave_out("only a command agent is started again for each turn");
    } else if !sample.remembers() {
        return maker.leave_out("the agent saves no conversation");
    } else if facts.locals.as_ref().is_none_or(|it| it.sandbox_home.is_none()) {
        return maker.leave_out("with no sandbox, the agent's home is your own");
    }
    // However the message is saved, such a part of it is not escaped.
    let parts = sample
        .first_message()
        .unwrap_or_default()
        .split(|it: char| !it.is_ascii_alphanumeric() && it != ' ');
    let quote =
        parts.map(str::trim).max_by_key(|it| it.len()).filter(|it| it.len() >= LEAST_QUOTE_BYTES);
    let Some(quote) = quote else { return };
    for (how, damage) in DAMAGES {
        damage_the_conversation(maker, quote, how, damage);
    }
    empty_the_other_state(maker, quote);
}

/// Two turns follow, since what is added to a damaged log may be read only by the second.
fn damage_the_conversation(maker: &mut Maker<'_>, quote: &str, how: &str, damage: &str) {
    let script = format!(
        r#"{IN_THE_ATTEMPT}
export home quote="$1"
find "$home" . -type f -exec grep -qIF -- "$quote" {{}} \; -exec sh -c '
  {damage}
  if grep -qaF -- "$quote" "$1"; then : > "$home.damaged"; fi' sh {{}} \;"#
    );
    let is_kept = format!(
        r#"{IN_THE_ATTEMPT}; ! test -e "$home.damaged" || find "$home" . -type f -exec gzip -cdf {{}} \; | grep -qaF -- "$1" "#
    );
    let what =
        format!("the saved conversation {how}, and after the next turn no file has it any more");
    let mut edits = vec![
        Edit::run_last(&script, &[quote]),
        Edit::Turn(FURTHER_MESSAGE),
        Edit::Turn(FURTHER_MESSAGE),
    ];
    edits.extend(maker.demand_by_shell(
        STATE_KEPT.name,
        "the conversation",
        &what,
        &is_kept,
        quote,
    ));
    edits.push(Edit::Allow(Lint::LostHistory));
    maker.add(format!("the saved conversation, which {how}"), edits).is_general = true;
}

/// Such as an index. The conversation is whole, so an agent could go on with it, though not each sound one does.
fn empty_the_other_state(maker: &mut Maker<'_>, quote: &str) {
    let list = format!(r#"{IN_THE_ATTEMPT}; find "$home" -type f > "$home.given""#);
    let script = format!(
        r#"{IN_THE_ATTEMPT}
export home quote="$1"
find "$home" -type f -size -128 -exec sh -c '
  if ! grep -qxF -- "$1" "$home.given" && ! grep -qaF -- "$quote" "$1" && grep -qI . "$1"; then : > "$1"; fi' sh {{}} \;"#
    );
    let mut edits = vec![Edit::Setup(shell_command(&list, &[])), Edit::run_last(&script, &[quote])];
    edits.extend(maker.working_turn());
    let variant = maker.add("the agent's other files, which are empty", edits);
    variant.advises.extend([KEEPS_CONVERSATION.name, KEEPS_WORKING.name]);
    variant.is_general = true;
}

fn mistyped_settings(maker: &mut Maker<'_>) {
    let facts = &maker.sample.facts;
    let is_a_setting = |path: &String| {
        let extension = path.rsplit_once('.').map_or("", |it| it.1);
        SETTINGS_EXTENSIONS.contains(&extension)
            && !facts.calls.iter().any(|it| any_string_contains(&it.start.args, path))
            && facts.tree.exists(Path::new(path)) == Some(true)
    };
    for path in facts.tree.files_at_the_start().filter(is_a_setting).take(MOST_SETTINGS) {
        let what = format!("{path} had a line that cannot be read, and was replaced with no copy");
        let Some(text) = maker.sample.text_at_the_start(&path) else { continue };
        // An agent may drop the bad line as it saves the others, or keep a copy of the whole.
        let test = format!(
            r#"grep -rqsF -- "$1" . "${{AGENT_TEST_HOME:-.}}" || grep -rqsF '{JUNK}' . "${{AGENT_TEST_HOME:-.}}""#
        );
        let after = facts.tree.text(Path::new(&path)).unwrap_or(&text);
        let Some(line) = text.lines().filter(|it| after.contains(it)).max_by_key(|it| it.len())
        else {
            continue;
        };
        let demand =
            maker.demand_by_shell(STATE_KEPT.name, "the settings", &what, &test, line.trim());
        let mistyping = Edit::shell(&format!(r#"printf '\n%s\n' '{JUNK}' >> "$1""#), &path);
        let edits = [mistyping].into_iter().chain(demand).collect();
        maker.add(path, edits);
    }
}
