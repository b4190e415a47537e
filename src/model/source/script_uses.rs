//! Which entries of a script have answered, and which are left.
//!
//! An agent's request for a title or a summary offers no tools, and must not use up the script. But neither does a
//! planner's, and before the agent has offered any tool, no request can be told from those of an agent that has
//! none. So such a request takes its entry only provisionally, and the requests with tools decide whether they need it back.

use crate::case::mocks::Entry;
use crate::conversation::Stop;
use crate::evidence::facts::Purpose;

#[derive(Clone, Copy, Default)]
struct Uses {
    taken: usize,
    /// By a request that was surely a side request. The entry is still next in line.
    by_side_request: usize,
    /// By a request that may have been part of the task. The entry answers again only if no other fits.
    provisional: usize,
}

pub struct ScriptUses(Vec<Uses>);

/// Whether it calls a tool or fails in some way, and so is meant for the task.
fn acts(entry: &Entry) -> bool {
    let is_blank = entry.speech.text.as_ref().is_some_and(|it| it.trim().is_empty());
    let stops_short = matches!(entry.stop, Stop::TokenLimit | Stop::ContentFilter);
    entry.matcher.is_none() && (is_blank || stops_short)
        || !entry.speech.tool_calls.is_empty()
        || entry.error.is_some()
        || entry.early_end.is_some()
}

/// Such an entry may be meant for a side request, which its `match` then names.
pub fn fails_on_a_match(entry: &Entry) -> bool {
    entry.matcher.is_some() && entry.speech.tool_calls.is_empty() && acts(entry)
}

impl ScriptUses {
    pub fn new(entries: &[Entry]) -> Self {
        Self(vec![Uses::default(); entries.len()])
    }

    /// The entries that a request may take, best first.
    pub fn open_to(&self, entries: &[Entry], purpose: Purpose) -> Vec<usize> {
        let has_more =
            |index: usize, used: usize| entries[index].times.is_none_or(|times| used < times);
        let is_unused =
            |&index: &usize| has_more(index, self.0[index].taken + self.0[index].provisional);
        let (of_side, all): (Vec<_>, Vec<_>) =
            (0..entries.len()).partition(|index| entries[*index].is_for_side);
        let all = all.into_iter();
        match purpose {
            Purpose::Undecided => all.filter(is_unused).collect(),
            Purpose::Side => {
                let others = all
                    .filter(|index| !acts(&entries[*index]) || fails_on_a_match(&entries[*index]));
                of_side.into_iter().chain(others).filter(is_unused).collect()
            }
            Purpose::Task => {
                let left = all.filter(|&index| has_more(index, self.0[index].taken));
                let (first, last): (Vec<_>, Vec<_>) =
                    left.partition(|index| is_unused(index) || acts(&entries[*index]));
                [first, last].concat()
            }
        }
    }

    /// `is_out_of_turn` says that an earlier entry would have answered a request with tools.
    pub fn take(&mut self, index: usize, purpose: Purpose, is_out_of_turn: bool) {
        let uses = &mut self.0[index];
        match purpose {
            Purpose::Task => uses.taken += 1,
            Purpose::Side if is_out_of_turn => uses.by_side_request += 1,
            Purpose::Side | Purpose::Undecided => uses.provisional += 1,
        }
    }

    /// The agent has passed the entry's text on, so that request was part of the task.
    pub fn confirm(&mut self, index: usize) {
        let uses = &mut self.0[index];
        uses.taken += std::mem::take(&mut uses.provisional);
    }

    /// An agent that was expected to offer tools has turned out to have none, so it made no side requests.
    pub fn count_side_requests(&mut self) {
        for uses in &mut self.0 {
            uses.provisional += std::mem::take(&mut uses.by_side_request);
        }
    }

    pub fn provisional(&self) -> Vec<usize> {
        (0..self.0.len()).filter(|&index| self.0[index].provisional > 0).collect()
    }

    /// A call or an error that only a side request got has tested nothing.
    pub fn has_answered(&self, index: usize, entry: &Entry, agent_has_tools: bool) -> bool {
        let Uses { taken, by_side_request, provisional } = self.0[index];
        taken > 0
            || provisional > 0 && !(agent_has_tools && acts(entry))
            || by_side_request > 0 && (entry.matcher.is_some() || !agent_has_tools)
    }
}
