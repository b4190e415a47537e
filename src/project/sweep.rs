//! The setting `sweep`.

use crate::source::{Cursor, Place};

#[derive(Clone, Debug, Default)]
pub struct SweepSettings {
    /// Names of tools, with `*` and `?`, that must not read outside the work directory.
    pub confined: Vec<(String, Place)>,
    pub waivers: Vec<Waiver>,
}

/// It covers what fits all that it names.
#[derive(Clone, Debug)]
pub struct Waiver {
    pub id: Option<String>,
    /// This name and the next are checked once the subjects are loaded.
    pub rule: Option<(String, Place)>,
    pub fault: Option<(String, Place)>,
    /// An id, with `*` and `?`.
    pub case: Option<String>,
    pub reason: String,
    pub place: Place,
}

impl SweepSettings {
    pub fn add(&mut self, table: Cursor<'_>) {
        let Some(fields) = table.fields(&["confined", "waive"]) else { return };
        self.confined.extend(fields.list("confined", placed_name));
        self.waivers.extend(fields.list("waive", waiver));
    }
}

fn placed_name(cursor: Cursor<'_>) -> Option<(String, Place)> {
    Some((cursor.name()?, cursor.place()))
}

fn waiver(table: Cursor<'_>) -> Option<Waiver> {
    let fields = table.fields(&["id", "rule", "fault", "case", "reason"])?;
    if !["id", "rule", "fault"].iter().any(|key| fields.has(key)) {
        return fields.missing("a waiver needs an `id`, a `rule` or a `fault`");
    }
    Some(Waiver {
        id: fields.read("id", Cursor::name),
        rule: fields.read("rule", placed_name),
        fault: fields.read("fault", placed_name),
        case: fields.read("case", Cursor::name),
        reason: fields.require("reason")?.name()?,
        place: table.place(),
    })
}
