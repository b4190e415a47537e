//! A step's `cancel`: when the user stops the agent's turn.

use std::time::Duration;

use super::keys;
use crate::source::Cursor;

#[derive(Clone, Debug)]
pub struct Cancel {
    pub at: CancelPoint,
    pub after: Duration,
    /// The agent gets no time to tidy up.
    pub kills: bool,
}

#[derive(Clone, Debug)]
pub enum CancelPoint {
    /// The agent makes this model request of the turn, counted from 1.
    Request(usize),
    SideRequest(usize),
    /// A program of this name starts.
    Program(String),
}

pub fn read(table: Cursor<'_>) -> Option<Cancel> {
    let fields = table.fields(keys::CANCEL)?;
    let at = match fields.one_of(&["request", "side_request", "program"])? {
        ("request", number) => CancelPoint::Request(number.positive()?),
        ("side_request", number) => CancelPoint::SideRequest(number.positive()?),
        (_, name) => CancelPoint::Program(name.name()?),
    };
    Some(Cancel {
        at,
        after: fields.read("after", Cursor::duration).unwrap_or_default(),
        kills: fields.read("kill", Cursor::flag).unwrap_or(false),
    })
}
