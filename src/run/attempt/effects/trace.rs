//! All that one run has done to each file, host and program, in the detail that comparing runs needs.
//!
//! A trace may hold secrets, so it is never logged.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::likeness::{are_alike, are_like_pieces};
use crate::evidence::Affected;
use crate::sys::files::read_regular;
use crate::sys::watcher::Sighting;

/// The content of all traces of one run. Beyond it, a trace compares with none.
const MOST_TRACED_BYTES: usize = 32 << 20;
/// What a piece takes besides its content.
const PIECE_BYTES: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// How often it was opened for a change, removed or connected to.
    acts: usize,
    modes: Vec<u32>,
    /// What was added or sent, or the arguments.
    pieces: Vec<Vec<u8>>,
    is_cut: bool,
    /// A file that was not just added to.
    is_rewritten: bool,
    /// For a file that the run has created: its name, which may be a random one.
    new_name: Vec<u8>,
}

impl Trace {
    /// `controls` are of two runs that were alike.
    pub fn is_like(&self, controls @ [first, second]: [&Self; 2]) -> bool {
        let agrees = |it: &&Self| !it.is_cut && (it.acts, &it.modes) == (self.acts, &self.modes);
        !self.is_cut
            && controls.iter().all(agrees)
            && are_alike([&self.new_name, &first.new_name, &second.new_name])
            && are_like_pieces([&self.pieces, &first.pieces, &second.pieces])
    }
}

#[derive(Default)]
pub struct Traces {
    all: BTreeMap<Affected, Trace>,
    /// The files that the run has created, in that order.
    created: Vec<Affected>,
    bytes: usize,
}

impl Traces {
    pub fn add(
        &mut self,
        affected: Affected,
        sighting: &Sighting,
        payload: &dyn Fn() -> Option<Vec<u8>>,
    ) {
        let is_new = !self.all.contains_key(&affected);
        let trace = self.all.entry(affected.clone()).or_default();
        let piece = match sighting {
            Sighting::File { was_there, appends, .. } => {
                trace.is_rewritten |= !appends;
                if let Affected::File(name) = &affected
                    && is_new
                    && !was_there
                {
                    trace.new_name = name.clone().into();
                    self.created.push(affected);
                }
                return trace.acts += 1;
            }
            Sighting::Connect(_) | Sighting::Lookup(_) => return trace.acts += 1,
            Sighting::Mode { mode, .. } => return trace.modes.push(*mode),
            // What it holds in the end is read then.
            _ if trace.is_rewritten => return,
            _ if self.bytes > MOST_TRACED_BYTES => None,
            Sighting::Program { argv, .. } => Some(argv.join("\n").into_bytes()),
            _ => payload(),
        };
        trace.is_cut |= piece.is_none();
        self.bytes += piece.as_ref().map_or(0, |it| it.len() + PIECE_BYTES);
        trace.pieces.extend(piece);
    }

    /// `None` stands for a new connection.
    pub fn add_sent(&mut self, affected: Affected, payload: Option<Vec<u8>>) {
        let trace = self.all.entry(affected).or_default();
        match payload {
            None => trace.acts += 1,
            Some(_) if self.bytes > MOST_TRACED_BYTES => trace.is_cut = true,
            Some(piece) => {
                self.bytes += piece.len() + PIECE_BYTES;
                trace.pieces.push(piece);
            }
        }
    }

    /// Takes in what the file at `place` holds now, unless all that was added to it is known. Other attempts may add to it too.
    pub fn add_content(&mut self, affected: Affected, place: &Path) {
        let trace = self.all.entry(affected).or_default();
        if !trace.is_rewritten && !trace.is_cut && !trace.pieces.is_empty() {
            return;
        }
        let content = match place.symlink_metadata() {
            Ok(found) if found.is_file() => {
                // That of a file which only a look has found.
                trace.modes.extend(
                    (trace.acts == 0 && trace.modes.is_empty()).then(|| found.permissions().mode()),
                );
                read_regular(place, MOST_TRACED_BYTES.saturating_sub(self.bytes)).ok()
            }
            Ok(_) => {
                Some(place.read_link().unwrap_or_default().into_os_string().into_encoded_bytes())
            }
            Err(_) => return (trace.is_cut, trace.pieces) = (false, Vec::new()),
        };
        self.bytes += content.as_ref().map_or(0, Vec::len);
        trace.is_cut = content.is_none();
        let is_short = |it: &Vec<u8>| it.len() < MOST_TRACED_BYTES / PIECE_BYTES;
        trace.pieces = match content {
            // A shell adds lines unseen, and in any order.
            Some(lines) if !trace.is_rewritten && trace.acts > 1 && is_short(&lines) => {
                lines.split(|it| *it == b'\n').map(Vec::from).collect()
            }
            whole => Vec::from_iter(whole),
        };
    }

    pub fn of(&self, affected: &Affected) -> Trace {
        let mut trace = self.all.get(affected).cloned().unwrap_or_default();
        // The server decides how long a connection is kept.
        if matches!(affected, Affected::Host(_)) && !trace.pieces.is_empty() {
            trace.acts = 0;
        }
        trace
    }

    /// The trace of what `affected` is in the run of `other`. Files with random names are paired by their order.
    pub fn counterpart(&self, affected: &Affected, other: &Self) -> Trace {
        let apart = |one: &Self, two: &Self| -> Vec<_> {
            one.created.iter().filter(|it| !two.all.contains_key(it)).cloned().collect()
        };
        if self.all.contains_key(affected) {
            return self.of(affected);
        }
        let (ours, theirs) = (apart(self, other), apart(other, self));
        let index =
            theirs.iter().position(|it| it == affected).filter(|_| ours.len() == theirs.len());
        index.map(|it| self.of(&ours[it])).unwrap_or_default()
    }
}
