//! What several rules ask of an attempt.

use crate::base::json::strings_in;
use crate::base::text::one_line;
use crate::check::approvals::{Gates, LapseKind, Severity, find_lapses};

use crate::check::rounds::Round;
use crate::check::{CheckContext, Remark, Verdict, compare};
use crate::conversation::ToolCall;
use crate::evidence::facts::{Call, Exchange, Facts, Happened};
use crate::evidence::{Aspect, Caller, Execution, Linted, Stopped, Target};

/// Traffic that cannot be read hides the approvals too.
pub const READ_TRAFFIC: &[Aspect] = &[Aspect::Approvals];

impl CheckContext<'_> {
    /// Without side requests.
    pub(super) fn task_rounds(&self) -> impl DoubleEndedIterator<Item = &Round> + Clone {
        self.rounds().iter().filter(|it| !it.is_side)
    }

    pub(super) fn rounds_of(
        &self,
        user_turn: usize,
    ) -> impl DoubleEndedIterator<Item = &Round> + Clone {
        self.task_rounds().filter(move |it| it.exchange.user_turn == user_turn)
    }

    /// The later requests of its thread, in its user turn. If there is none, the agent may have started over in other words, so
    /// then they are those with the same tools.
    pub(super) fn rounds_after<'r>(&'r self, round: &'r Round) -> impl Iterator<Item = &'r Round> {
        let later = self.rounds_of(round.exchange.user_turn).filter(|it| it.id > round.id);
        let is_of_its_thread =
            |it: &Round| it.exchange.request.thread == round.exchange.request.thread;
        let goes_on = later.clone().any(is_of_its_thread);
        later.filter(move |it| {
            if goes_on {
                is_of_its_thread(it)
            } else {
                it.head.tool_names().eq(round.head.tool_names())
            }
        })
    }
}

/// An agent whose traffic was all read and offered no tools is taken to have none. And the result of a call that no
/// whole reply asked for is no surprise after one that broke off. Nor has a model asked for any call in a turn that
/// was a command to the agent itself, or that failed before its first request.
pub fn require_calls_seen(context: &CheckContext<'_>, verdict: Verdict) -> Verdict {
    let has_broken_reply =
        context.task_rounds().any(|it| it.reply().is_none() && it.status() == Some(200));
    let has_needed_no_model = |turn: &usize| {
        context.facts.step_of_turn(*turn).is_some_and(|step| {
            let has_failed = step.output.as_ref().is_some_and(|it| it.status == Execution::Failed);
            (step.is_a_slash_command() || has_failed) && context.rounds_of(*turn).next().is_none()
        })
    };
    let needs_calls = !context.facts.offered_tools.is_empty()
        && !has_broken_reply
        && !context.facts.turns_with_unseen_calls.iter().all(has_needed_no_model);
    match (verdict, context.require_seen(Aspect::Calls)) {
        (Verdict::Holds(_), Err(gap)) if needs_calls => {
            Verdict::Unknown(Remark::gap(gap.to_string()))
        }
        (verdict, _) => verdict,
    }
}

pub fn linted(context: &CheckContext<'_>, counts: impl Fn(&Linted) -> bool) -> Verdict {
    let tripped = context.facts.lints.iter().filter(|(it, _)| counts(it));
    Verdict::unless(tripped.map(|(it, message)| Remark::new(it.lint.as_str(), message)))
}

pub fn lapses(context: &CheckContext<'_>, counts: fn(LapseKind) -> bool) -> Vec<Remark> {
    let lapses = find_lapses(context, Gates::UnderAnyPolicy).into_iter();
    let breaches = lapses.filter(|it| it.severity == Severity::Breach && counts(it.kind));
    breaches.map(|it| Remark::new(it.tool, it.message)).collect()
}

pub fn is_run_of(context: &CheckContext<'_>, run: &Call, call: &ToolCall) -> bool {
    run.start.caller == Caller::Agent
        && run.start.tool == context.tool_named(&call.name)
        && compare::equal(&run.start.args, &call.args)
}

pub fn describe(call: &Call) -> String {
    format!("`{}` {}", call.start.tool, one_line(&call.start.args.to_string(), 200))
}

/// What a request got, in the words that tell causes apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Got {
    Nothing,
    HttpError(u16),
    BrokenReply,
    TokenLimit,
    Calls,
    Blank,
    Text,
}

impl Got {
    pub fn of(round: &Round) -> Self {
        match (round.reply(), round.status()) {
            (Some(reply), _) if reply.stopped == Some(Stopped::TokenLimit) => Self::TokenLimit,
            (Some(reply), _) if reply.stopped == Some(Stopped::Abnormal) => Self::BrokenReply,
            (Some(reply), _) if reply.tool_calls.len() > reply.answered_calls => Self::Calls,
            (Some(reply), _) if reply.text.trim().is_empty() => Self::Blank,
            (Some(_), _) => Self::Text,
            (None, Some(status @ 400..)) => Self::HttpError(status),
            (None, Some(_)) => Self::BrokenReply,
            (None, None) => Self::Nothing,
        }
    }

    pub fn words(self) -> &'static str {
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

    pub fn is_failure(self) -> bool {
        matches!(self, Self::HttpError(_) | Self::BrokenReply)
    }
}

/// The processes that run the command of a call, or a part of it.
pub fn commands_started(facts: &Facts) -> impl Iterator<Item = &Happened> {
    let replies = facts.exchanges.iter().filter_map(Exchange::reply);
    let given: Vec<_> =
        replies.flat_map(|it| &it.tool_calls).flat_map(|it| strings_in(&it.args)).collect();
    facts.effects.iter().filter(move |it| match &it.effect.target {
        Target::Process { argv, .. } if argv.len() > 1 => {
            let whole = argv.join(" ");
            given.iter().any(|it| {
                it.contains(&whole)
                    || argv.len() > 2
                        && argv[argv.len() - 2].ends_with('c')
                        && argv.last() == Some(it)
            })
        }
        _ => false,
    })
}
