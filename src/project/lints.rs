//! `lint`, in the settings or in a case: the checks of an agent's requests, and how much each weighs.

use std::collections::BTreeMap;

use crate::evidence::{Lint, words};
use crate::source::Cursor;

words! {
    Level { Allow = "allow", Warn = "warn", Deny = "deny" }
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Lints(BTreeMap<Lint, Level>);

impl Lints {
    pub fn read(table: Cursor<'_>) -> Self {
        let read = |(name, level): (Cursor<'_>, Cursor<'_>)| {
            name.choice("lint", Lint::CHOICES).zip(level.choice("level", Level::CHOICES))
        };
        Self(table.entries().into_iter().filter_map(read).collect())
    }

    #[must_use]
    pub fn under(mut self, stronger: &Self) -> Self {
        self.0.extend(&stronger.0);
        self
    }

    #[must_use]
    pub fn allowing(mut self, lints: &[Lint]) -> Self {
        self.0.extend(lints.iter().map(|lint| (*lint, Level::Allow)));
        self
    }

    /// A real endpoint does its own refusing, so only a script refuses unasked.
    pub fn level(&self, lint: Lint, is_scripted: bool) -> Level {
        let default = if is_scripted && lint.is_universal() { Level::Deny } else { Level::Warn };
        self.0.get(&lint).copied().unwrap_or(default)
    }
}
