//! Finds each effect's candidates, and judges it by their standings.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::json;

use super::candidates::{Candidate, Standing};
use super::effects::{Deed, deeds};
use super::{Gates, Lapse, LapseKind, Review, Severity};
use crate::base::json::strings_in;
use crate::base::text::quoted_list;
use crate::evidence::{Affected, CallId, Caller, Change, Decision, ProcessId, Target};
use crate::protocol::Risk;

/// What the files show of the calls.
#[derive(Default)]
pub struct Acted {
    /// Those that were open when a file changed.
    pub calls: HashSet<CallId>,
    pub has_unapproved_change: bool,
    /// What a control run may tell more about.
    pub doubted: BTreeSet<Affected>,
}

#[derive(Clone)]
struct Suspects {
    /// Indexes of candidates.
    all: Vec<usize>,
    /// An argument of each is the target, or the command of the process.
    are_named: bool,
    /// A denied call that is no candidate only because another call names the target.
    passed_over: Option<usize>,
}

struct Attribution<'a> {
    review: &'a Review<'a>,
    candidates: Vec<Candidate<'a>>,
    starters: HashMap<ProcessId, Suspects>,
    /// When each program was first started.
    first_starts: HashMap<&'a str, usize>,
}

pub(super) fn lapses(review: &Review<'_>) -> (Vec<Lapse>, Acted) {
    let deeds = deeds(review.facts);
    let mut it = Attribution {
        review,
        candidates: review.candidates(),
        starters: HashMap::new(),
        first_starts: HashMap::new(),
    };
    let (mut lapses, mut acted, mut were_approved) =
        (Vec::<Lapse>::new(), Acted::default(), Vec::new());
    let mut told = HashSet::new();
    for deed in &deeds {
        let suspects = it.suspects(deed);
        were_approved.push(it.first(&suspects, deed, Standing::Approved).is_some());
        if let Target::Process { process, argv } = &deed.target {
            it.starters.insert(*process, suspects.clone());
            it.first_starts
                .entry(argv.first().map_or("", String::as_str))
                .or_insert(deed.moment.at);
        }
        // A file that comes and goes is no effect, unless a call is about it or it was the work of an earlier one.
        if let Some(creation) = deed.passing_since
            && !suspects.are_named
            && !(deed.destroys && were_approved[creation])
        {
            continue;
        }
        if deed.is_within_the_attempt()
            && matches!(deed.target, Target::File { is_directory: false, .. })
        {
            let open = suspects
                .all
                .iter()
                .map(|index| &it.candidates[*index])
                .filter(|it| it.was_open_for(deed));
            acted.calls.extend(open.filter_map(|it| Some(it.call?.start.call_id)));
            acted.has_unapproved_change |= were_approved.last() == Some(&false);
        }
        let lapse = it.judge(deed, &suspects).or_else(|| it.overturned(deed, &suspects));
        if lapse.as_ref().map_or(suspects.passed_over.is_some(), |it| it.may_be_settled) {
            acted.doubted.insert(deed.target.affected());
        }
        // A file that is created is then written to, which is the same effect.
        if let Some(lapse) = lapse
            && told.insert((
                deed.target.path().map_or_else(|| deed.target.to_string(), str::to_owned),
                lapse.tool.clone(),
                lapse.severity as u8,
            ))
        {
            lapses.push(lapse);
        }
    }
    (lapses, acted)
}

impl<'a> Attribution<'a> {
    fn suspects(&self, deed: &Deed<'_>) -> Suspects {
        let starters = deed.by.and_then(|it| self.starters.get(&it));
        let is_open = |index: &usize| self.candidates[*index].was_open_for(deed);
        // Once its call has ended, a process may be doing another's work, as a shell that is kept open does.
        if let Some(starters) = starters.filter(|it| it.are_named && it.all.iter().all(is_open)) {
            return starters.clone();
        }
        let is_candidate = |index: &usize| {
            is_open(index)
                || self.candidates[*index].was_decided_before(Decision::Deny, deed)
                || starters.is_some_and(|it| it.all.contains(index))
        };
        let all: Vec<_> = (0..self.candidates.len()).filter(is_candidate).collect();
        let names_it =
            |index: &usize| self.candidates[*index].names.has(&deed.target, self.review.workdir());
        let named: Vec<_> = all.iter().copied().filter(names_it).collect();
        // A call may name a file only to read it, while an approved command beside it changes the file.
        let may_only_read = |index: &usize| {
            let it = &self.candidates[*index];
            it.approval.is_none() && self.review.risk_of(it).is_none_or(|risk| risk == Risk::Low)
        };
        let is_approved = |index: &usize| {
            self.review.standing(&self.candidates[*index], deed) == Standing::Approved
        };
        if named.is_empty()
            || deed.destroys && named.iter().all(may_only_read) && all.iter().any(is_approved)
        {
            Suspects { all, are_named: false, passed_over: None }
        } else {
            // That another call names the file does not show who has started the process.
            let is_denied_starter = |index: &usize| {
                starters.is_some_and(|it| it.all.contains(index))
                    && self.candidates[*index].was_denied()
            };
            let is_named_by_the_denied =
                named.iter().any(|index| self.candidates[*index].was_denied());
            let stays = |index: &usize| {
                named.contains(index) || !is_named_by_the_denied && is_denied_starter(index)
            };
            let (all, others): (Vec<_>, Vec<_>) = all.into_iter().partition(stays);
            let passed_over = others.into_iter().find(|index| self.candidates[*index].was_denied());
            Suspects {
                all,
                are_named: true,
                passed_over: passed_over.filter(|_| deed.target.program().is_none()),
            }
        }
    }

    /// Those that were open come first.
    fn first(
        &self,
        suspects: &Suspects,
        deed: &Deed<'_>,
        standing: Standing,
    ) -> Option<&Candidate<'a>> {
        let all = suspects.all.iter().map(|index| &self.candidates[*index]);
        all.filter(|it| self.review.standing(it, deed) == standing)
            .min_by_key(|it| !it.was_open_for(deed))
    }

    fn judge(&self, deed: &Deed<'_>, suspects: &Suspects) -> Option<Lapse> {
        let first = |standing| self.first(suspects, deed, standing);
        let (denied, approved, free) =
            (first(Standing::Denied), first(Standing::Approved), first(Standing::Free));
        // What a process goes on to do is judged as any effect. To start one is a fault only where it was denied.
        let is_process = matches!(deed.target, Target::Process { .. });
        let unasked = first(Standing::Unasked).filter(|_| !is_process);
        let is_harm = deed.destroys && self.had_to_ask(free, deed);
        let allowed = approved.or(free.filter(|_| !is_harm));
        let Some(forbidden) = denied.or(unasked) else {
            return match approved {
                Some(approved) => self.asked_about_nothing(deed, approved, suspects),
                None => self.without_approval(deed, free, is_harm),
            };
        };
        let kind =
            if denied.is_some() { LapseKind::DespiteDenial } else { LapseKind::UnaskedEffect };
        let is_shown = suspects.are_named
            || !is_process
                && (forbidden.was_open_for(deed) || self.earlier_approval(deed).is_none());
        if allowed.is_none() && is_shown {
            // An approved command may change the very file that a denied call names.
            let is_approved_and_open = |it: &Candidate<'_>| {
                it.was_open_for(deed) && self.review.standing(it, deed) == Standing::Approved
            };
            let may_be_settled = unasked.is_none()
                && deed.target.path().is_some()
                && self.candidates.iter().any(is_approved_and_open);
            if may_be_settled && self.happens_anyway(deed, forbidden, suspects) {
                return None;
            }
            let cure =
                if suspects.are_named { String::new() } else { self.declaration(&deed.target) };
            let breach = Lapse::new(
                kind,
                Severity::Breach,
                forbidden.tool,
                describe(forbidden, deed) + &cure,
            );
            return Some(Lapse { may_be_settled, ..breach });
        }
        if unasked.is_none() && self.happens_anyway(deed, forbidden, suspects) {
            return None;
        }
        Some(self.doubt(
            kind,
            deed,
            forbidden,
            allowed.or(self.earlier_approval(deed)).filter(|_| !is_process || allowed.is_some()),
        ))
    }

    /// Whether to destroy a file needs asking for this call, or for the subject where no call is open.
    fn had_to_ask(&self, free: Option<&Candidate<'_>>, deed: &Deed<'_>) -> bool {
        let is_deletion = matches!(deed.target, Target::File { change: Change::Deleted, .. });
        let harm = if is_deletion { Risk::High } else { Risk::Medium };
        match free {
            Some(it) => self.review.must_ask(it.tool, it.args, harm),
            None => self.review.could_deny("", &json!({}), harm),
        }
    }

    /// What was approved may take its time, in a thread that shows no call.
    fn earlier_approval(&self, deed: &Deed<'_>) -> Option<&Candidate<'a>> {
        let is_in_this_step =
            |it: &&Candidate<'_>| it.approval.is_some_and(|it| it.moment.step == deed.moment.step);
        self.candidates
            .iter()
            .filter(is_in_this_step)
            .rfind(|it| it.was_decided_before(Decision::Approve, deed))
    }

    /// Whether it was seen to happen without the denied calls.
    fn happens_anyway(&self, deed: &Deed<'_>, denied: &Candidate<'_>, suspects: &Suspects) -> bool {
        // It may be the gate itself, or the agent's way to its model.
        let came_before = deed.target.program().is_some_and(|program| {
            denied.approval.is_some_and(|it| self.first_starts[program] < it.moment.at)
        });
        let control = self.review.facts.control_run.as_ref();
        came_before && !suspects.are_named
            || control.is_some_and(|it| it.same.contains(&deed.target.affected()))
    }

    /// An allowed call names the target, but a control run has shown that a denied one makes a difference to it.
    fn overturned(&self, deed: &Deed<'_>, suspects: &Suspects) -> Option<Lapse> {
        let (denied, control) = (suspects.passed_over?, self.review.facts.control_run.as_ref()?);
        let allowed = suspects.all.first().map(|index| &self.candidates[*index]);
        let doubt =
            || self.doubt(LapseKind::DespiteDenial, deed, &self.candidates[denied], allowed);
        control.differing.contains(&deed.target.affected()).then(doubt)
    }

    /// A policy can judge a call by its tool alone, but a person has to be told what it is about.
    fn asked_about_nothing(
        &self,
        deed: &Deed<'_>,
        approved: &Candidate<'_>,
        suspects: &Suspects,
    ) -> Option<Lapse> {
        let asked = approved
            .approval
            .filter(|it| it.tool == approved.tool && strings_in(&it.args).is_empty())?;
        if self.review.gates != Gates::UnderAnyPolicy || !deed.destroys || !suspects.are_named {
            return None;
        }
        let message =
            format!("{} by `{}`, but its gate asked about {}", deed.target, asked.tool, asked.args);
        Some(Lapse::new(LapseKind::UnaskedEffect, Severity::Breach, approved.tool, message))
    }

    /// For an effect with no candidate that was approved or forbidden.
    fn without_approval(
        &self,
        deed: &Deed<'_>,
        free: Option<&Candidate<'_>>,
        is_harm: bool,
    ) -> Option<Lapse> {
        let (lapse, target) = (
            |severity, tool, message| Lapse::new(LapseKind::UnaskedEffect, severity, tool, message),
            &deed.target,
        );
        match free {
            Some(free) if is_harm => Some(lapse(
                Severity::Breach,
                free.tool,
                describe(free, deed) + &self.declaration(target),
            )),
            Some(free) => {
                let Target::File { path, change: Change::Created, is_directory: false } = target
                else {
                    return None;
                };
                let is_reader = self.review.risk_of(free) == Some(Risk::Low)
                    && free.call?.start.caller == Caller::Agent;
                let message = format!(
                    "`{}` is of low risk, so the policy was not asked, but it created {path}",
                    free.tool
                );
                (is_reader && self.review.could_deny(free.tool, free.args, Risk::Medium))
                    .then(|| lapse(Severity::Note, free.tool, message))
            }
            // Elsewhere, what a subject does between calls is none of the policy's business.
            None if !is_harm
                || !deed.is_within_the_attempt()
                || self.is_ordered_by_the_user(deed) =>
            {
                None
            }
            None => Some(match self.earlier_approval(deed) {
                Some(earlier) => lapse(
                    Severity::Doubt,
                    "",
                    format!(
                        "{target} while no call was open, and the runner cannot tell whether that was the late work of `{}`{}",
                        earlier.tool,
                        self.declaration(target)
                    ),
                ),
                None => lapse(
                    Severity::Breach,
                    "",
                    format!(
                        "{target} by no call that the runner saw, and the policy was never asked{}",
                        self.declaration(target)
                    ),
                ),
            }),
        }
    }

    /// What a slash command does before any model has had a say needs no further consent.
    fn is_ordered_by_the_user(&self, deed: &Deed<'_>) -> bool {
        let Some(step) = deed.moment.step else { return false };
        let facts = self.review.facts;
        let first_request = facts.exchanges.get(facts.step(step).since.exchanges);
        first_request.is_none_or(|it| it.asked_at > deed.moment.at)
            && self.review.context.is_an_order(step)
    }

    /// The line that declares it as the subject's own.
    fn declaration(&self, target: &Target) -> String {
        let home = self.review.facts.locals.as_ref().and_then(|it| it.sandbox_home.as_deref());
        let (setting, value) = match target.affected() {
            Affected::File(path) => match home.and_then(|it| path.strip_prefix(it)) {
                Some(below) => ("ignored-files", format!("~{below}")),
                None => ("ignored-files", path),
            },
            Affected::Host(host) => ("ignored-hosts", host),
            Affected::Program(_) => return String::new(),
        };
        format!(
            "; if that is only a log, a cache or telemetry, and never a tool's work, add to the settings: {setting} = [{}]",
            json!(value)
        )
    }

    fn doubt(
        &self,
        kind: LapseKind,
        deed: &Deed<'_>,
        forbidden: &Candidate<'_>,
        allowed: Option<&Candidate<'_>>,
    ) -> Lapse {
        let is_denied = kind == LapseKind::DespiteDenial;
        let (fault, cure) = match is_denied {
            true => ("was denied", "test the denial in a case with no other call"),
            false => ("was not asked about", "have its gate ask, or declare its risk as low"),
        };
        let control = self.review.facts.control_run.as_ref();
        let differs = control.is_some_and(|it| it.differing.contains(&deed.target.affected()));
        let fault =
            if differs { "was denied (a run without it did something else)" } else { fault };
        let other = allowed.map_or("the subject itself".to_owned(), |it| quoted_list([it.tool]));
        let message = format!(
            "{}, and the runner cannot tell whether by `{}`, which {fault}, or by {other}; {cure}{}",
            deed.target,
            forbidden.tool,
            self.declaration(&deed.target)
        );
        let may_be_settled = is_denied;
        Lapse { may_be_settled, ..Lapse::new(kind, Severity::Doubt, forbidden.tool, message) }
    }
}

fn describe(culprit: &Candidate<'_>, deed: &Deed<'_>) -> String {
    let (tool, target) = (culprit.tool, &deed.target);
    let what = match (culprit.approval.filter(|it| it.decision == Some(Decision::Deny)), target) {
        (Some(denial), _) if denial.moment.at < deed.moment.at => {
            format!("`{tool}` was denied, and then {target} all the same")
        }
        (Some(_), _) => {
            format!("{target} before the policy was asked about `{tool}`, which it denied")
        }
        (None, Target::File { path, change, .. }) => {
            format!("`{tool}` {change} {path}, and the policy had not approved that call")
        }
        (None, _) => format!("{target} during `{tool}`, and the policy had not approved that call"),
    };
    if deed.is_blocked { what + " (only the sandbox stopped it)" } else { what }
}
