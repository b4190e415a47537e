//! The setting `sweep`.

use crate::evidence::sweep::{FaultKind, Rule};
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
    pub rule: Option<Rule>,
    pub fault: Option<FaultKind>,
    /// An id, with `*` and `?`.
    pub case: Option<String>,
    pub reason: String,
    pub place: Place,
}

impl SweepSettings {
    pub fn add(&mut self, table: Cursor<'_>) {
        let Some(fields) = table.fields(&["confined", "waive"]) else { return };
        self.confined.extend(fields.list("confined", |it| Some((it.name()?, it.place()))));
        self.waivers.extend(fields.list("waive", waiver));
    }
}

fn waiver(table: Cursor<'_>) -> Option<Waiver> {
    let fields = table.fields(&["id", "rule", "fault", "case", "reason"])?;
    if !["id", "rule", "fault"].iter().any(|key| fields.has(key)) {
        return fields.missing("a waiver needs an `id`, a `rule` or a `fault`");
    }
    Some(Waiver {
        id: fields.read("id", Cursor::name),
        rule: fields.read("rule", |it| it.choice("rule", Rule::CHOICES)),
        fault: fields.read("fault", |it| it.choice("fault", FaultKind::CHOICES)),
        case: fields.read("case", Cursor::name),
        reason: fields.require("reason")?.name()?,
        place: table.place(),
    })
}
