//! How a key of a case file is declared. The parser's list of known keys, its "did you mean" hints
//! and the JSON Schema for editors all follow from the declaration.

use serde_json::Value;

use crate::source::KeyName;

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// Shown by editors. Empty if the name says it all.
    pub about: &'static str,
    pub is_required: bool,
    /// The capability suite refuses it.
    pub needs_agent: bool,
    pub merge: Merge,
    pub expanded: Option<Stage>,

    /// It has no part in what an attempt does, so a stored attempt can be scored again after it has changed.
    pub only_judges: bool,
}

/// What a value may be, for the schema.
#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Text,
    Flag,
    /// A whole number, from this one up.
    Count(u64),
    Words(&'static [&'static str]),
    List(&'static Shape),
    /// A table whose keys are the user's own.
    Map(&'static Shape),
    Table(&'static [Key]),
    OneOf(&'static [Shape]),
    /// A shape that the schema defines once, under this name.
    Named(&'static str, &'static Shape),
    Schema(fn() -> Value),
    /// Its keys depend on its `type`.
    Assertion,
}

/// What happens when both a group and one of its cases have the key.
#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    Replace,
    Append,
    /// The case's entries go over the group's, one by one.
    Overlay,
}

/// When the `${{ }}` in a key's value are expanded, which decides the variables that it may name.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Outside any attempt.
    Group,
    Objective,
    /// Before any step has saved anything.
    SetUp,
    /// Each step sees what those before it saved.
    Steps,
    /// When any step may have saved something.
    AfterSteps,
}

impl Key {
    pub const fn new(name: &'static str, shape: Shape, about: &'static str) -> Self {
        Self {
            name,
            shape,
            about,
            is_required: false,
            needs_agent: false,
            merge: Merge::Replace,
            expanded: None,
            only_judges: false,
        }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub const fn for_agents(self) -> Self {
        Self { needs_agent: true, ..self }
    }

    pub const fn merged(self, merge: Merge) -> Self {
        Self { merge, ..self }
    }

    pub const fn expanded(self, stage: Stage) -> Self {
        Self { expanded: Some(stage), ..self }
    }

    pub const fn only_judging(self) -> Self {
        Self { only_judges: true, ..self }
    }
}

impl KeyName for Key {
    fn name(&self) -> &'static str {
        self.name
    }
}
