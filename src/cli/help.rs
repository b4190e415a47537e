//! The first page of `--help`, on which the commands are grouped by what they are for.

use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Set up", &["init", "new", "doctor", "list", "tools"]),
    ("Run cases", &["run", "capability", "scenario", "human-live", "watch", "simulate"]),
    ("Find more bugs", &["sweep", "probe", "audit", "coverage"]),
    ("Read results", &["report", "compare"]),
    ("Keep cases up to date", &["promote", "review", "recordings"]),
    ("For editors and shells", &["schema", "completions"]),
];

/// clap has headings for flags, and none for commands.
pub fn with_groups(command: clap::Command) -> clap::Command {
    let (heading, literal) =
        (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for it in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = it.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{:<13}{literal:#}{about}", it.get_name());
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let command = super::super::Cli::command();
        let mut all: Vec<_> = command.get_subcommands().map(clap::Command::get_name).collect();
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
