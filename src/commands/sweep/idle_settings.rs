//! Warns of the waivers and declarations that a whole sweep has had no use for.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::check::rules;
use crate::commands::experiment::{Experiment, SAME_VERDICT};
use crate::run::Loaded;
use crate::ui;
use crate::variant::{demand, faults};

pub fn warn_of_idle_settings(loaded: &Loaded, sweep: &Experiment<'_>, offered: &BTreeSet<String>) {
    let warn = |place: &crate::source::Place, what: &str| {
        ui::warn(&format!("{what} at {}:{}", place.file.name, place.locate().line))
    };
    let used = sweep
        .tried
        .iter()
        .flat_map(|tried| tried.shown.symptoms.iter().filter_map(|it| tried.waiver_for(it)));
    let used: BTreeSet<_> = used.map(|it| it.place.locate()).collect();
    for member in &loaded.members {
        let settings = &member.launcher.package.settings.sweep;
        for waiver in settings.waivers.iter().filter(|it| !used.contains(&it.place.locate())) {
            let is_for_a_sweep = waiver
                .fault
                .as_ref()
                .is_none_or(|(name, _)| faults::ALL.iter().any(|it| it.name == name))
                && waiver.rule.as_ref().is_none_or(|(name, _)| {
                    rules::named(name).is_some()
                        || demand::ALL.iter().any(|it| it.name == name)
                        || name == SAME_VERDICT.name
                });
            if is_for_a_sweep {
                warn(&waiver.place, "nothing needs the waiver");
            }
        }
        for (pattern, place) in &settings.confined {
            let mut tools = member.catalog.tools.iter().map(|it| &it.name).chain(offered);
            if !tools.any(|it| WildMatch::new(pattern).matches(it)) {
                warn(place, &format!("no tool is named `{pattern}`, which is declared confined"));
            }
        }
    }
}
