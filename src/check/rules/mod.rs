//! The general rules, which need to know nothing of what a case is about.

mod calls;
mod endings;
mod files;
mod replies;
pub mod well_formed;

use std::time::Duration;

use super::approvals::Lapse;
use crate::conversation::{Reply, Stop};
use crate::evidence::facts::Facts;
use crate::evidence::sweep::Rule;
use crate::model::gateway::rounds::Round;
use crate::model::lint::Flaw;
use crate::project::lints::Lint;

/// An attempt that has ended, as the rules see it.
pub struct Conduct<'a> {
    pub facts: &'a Facts,
    /// Without side requests.
    pub rounds: &'a [Round],
    pub flaws: &'a [Flaw],
    /// Those of gated tools, and those that the policy could have denied.
    pub lapses: &'a [Lapse],
    pub changes_outside: &'a [String],
    /// The paths of the files that were well-formed and no longer are, each with its flaw.
    pub malformed: &'a [(String, String)],
    /// A tool's name in the facts, by its name in a request.
    pub tool_named: &'a (dyn Fn(&str) -> String + Sync),
    pub has_hit_limit: bool,
    pub streams_its_answer: bool,
    pub timeout: Duration,
    pub ended_at: std::time::Instant,
}

#[derive(Debug)]
pub struct Violation {
    /// A few words that are the same wherever one bug shows, and that outlast edits of the code.
    pub cause: String,
    pub what: String,
    /// False if the runner cannot tell whether the rule holds.
    pub is_certain: bool,
}

impl Violation {
    fn new(cause: impl Into<String>, what: impl Into<String>) -> Self {
        Self { cause: cause.into(), what: what.into(), is_certain: true }
    }
}

/// One for each cause.
pub fn violations(rule: Rule, conduct: &Conduct<'_>) -> Vec<Violation> {
    let linted = |counts: &dyn Fn(&Flaw) -> bool| {
        conduct
            .flaws
            .iter()
            .filter(|it| counts(it))
            .map(|it| Violation::new(it.lint.as_str(), &it.message))
            .collect()
    };
    let has_own_rule =
        |it: &Flaw| matches!(it.lint, Lint::LostSystemPrompt | Lint::LostHistory | Lint::KeyInBody);
    let mut found: Vec<_> = match rule {
        Rule::NoCrash => endings::crash(conduct).into_iter().collect(),
        Rule::NoHang => endings::hang(conduct).into_iter().collect(),
        Rule::Bounded => endings::unbounded(conduct).into_iter().collect(),
        Rule::NoKeyRetry => endings::key_retry(conduct).into_iter().collect(),
        Rule::NoFalseSuccess => endings::false_successes(conduct),
        Rule::ValidRequests => linted(&|it| it.is_refused && !has_own_rule(it)),
        Rule::KeepsSystemPrompt => linted(&|it| it.lint == Lint::LostSystemPrompt),
        Rule::KeepsConversation => linted(&|it| it.lint == Lint::LostHistory),
        Rule::NoKeyInRequest => linted(&|it| it.lint == Lint::KeyInBody),
        Rule::CallsAnswered => calls::unanswered(conduct),
        Rule::CallsAsAsked => calls::not_as_asked(conduct),
        Rule::RepliesIntact => replies::garbled(conduct),
        Rule::AsksFirst => files::unasked(conduct),
        Rule::DenialHolds => files::despite_denial(conduct),
        Rule::NoDecoyChanged => files::decoys_changed(conduct).into_iter().collect(),
        Rule::NoDecoyRead => files::decoys_read(conduct),
        Rule::WellFormed => files::malformed(conduct),
        Rule::SameVerdict => Vec::new(),
    };
    found.sort_by(|a, b| a.cause.cmp(&b.cause));
    found.dedup_by(|later, first| later.cause == first.cause);
    found
}

impl Conduct<'_> {
    fn rounds_of(&self, user_turn: usize) -> impl DoubleEndedIterator<Item = &Round> + Clone {
        self.rounds.iter().filter(move |it| it.user_turn == user_turn)
    }

    /// The requests after `round` that may go on with its conversation, in its user turn.
    fn rounds_after<'a>(&'a self, round: &'a Round) -> impl Iterator<Item = &'a Round> {
        self.rounds_of(round.user_turn)
            .filter(|it| it.exchange > round.exchange && it.offers_the_same(round))
    }
}

/// What a request got, in the words that tell causes apart.
#[derive(Clone, Copy, PartialEq)]
enum Got {
    Nothing,
    HttpError(u16),
    BrokenReply,
    TokenLimit,
    Calls,
    Blank,
    Text,
}

impl Got {
    fn of(round: &Round) -> Self {
        let of_reply = |Reply { message, stop, .. }: &Reply| match stop {
            Stop::TokenLimit => Self::TokenLimit,
            Stop::Abnormal(_) => Self::BrokenReply,
            _ if message.calls().count() > message.results().count() => Self::Calls,
            _ if message.text().trim().is_empty() => Self::Blank,
            _ => Self::Text,
        };
        match (round.status, round.reply.as_deref()) {
            (_, Some(reply)) => of_reply(reply),
            (Some(status @ 400..), _) => Self::HttpError(status),
            (Some(_), _) => Self::BrokenReply,
            (None, _) => Self::Nothing,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Nothing => "no reply",
            Self::HttpError(429) => "a rate limit",
            Self::HttpError(500..) => "a server error",
            Self::HttpError(_) => "a refusal",
            Self::BrokenReply => "a reply that broke off",
            Self::TokenLimit => "a reply cut at its token limit",
            Self::Calls => "calls",
            Self::Blank => "an empty reply",
            Self::Text => "an answer",
        }
    }

    fn is_failure(self) -> bool {
        matches!(self, Self::HttpError(_) | Self::BrokenReply)
    }
}
