//! Decides what starts next. It owns the run's state, and knows nothing of processes or time.

use std::collections::{BTreeSet, VecDeque};

use super::tally::{AttemptOutcome, Tally};
use crate::evidence::Status;

/// A case, as far as scheduling goes. The indexes are the caller's.
#[derive(Clone, Copy)]
pub struct Spec {
    pub trials: usize,
    pub needed: usize,
    pub retries: usize,
    /// Its package's `jobs` or `live-jobs`.
    pub pool: usize,
    pub serial: Option<usize>,
    pub group: Option<usize>,
    pub is_live: bool,
    pub fail_fast: bool,
    /// The case asks for a pass rate, which retrying its failures would raise.
    pub is_rated: bool,
    /// Its trials go on after it is lost.
    pub runs_all: bool,
}

pub struct Limits {
    pub pools: Vec<usize>,
    /// The most attempts that may run at once: offline ones, and live ones.
    pub by_kind: [usize; 2],
    pub overall: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    OpenGroup(usize),
    Attempt {
        case: usize,
        trial: usize,
        attempt: usize,
    },
    CloseGroup(usize),
    /// No further attempt of the case will be made.
    Conclude(usize),
}

/// Why the run stops, least severe first. Only a more severe reason replaces one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Stops only the live cases.
    LiveUnavailable(String),
    FailFast,
    EvidenceLost,
    Interrupted,
}

#[derive(Clone, Copy, PartialEq)]
enum GroupState {
    Unopened,
    Opening { by_case: usize },
    Open,
}

struct Entry {
    spec: Spec,
    tally: Tally,
    next_trial: usize,
    retries_due: VecDeque<(usize, usize)>,
    running: usize,
    is_over: bool,
    stopped_by: Option<Stop>,
}

pub struct Dispatcher {
    entries: Vec<Entry>,
    /// By pool, the cases that have an attempt to start.
    waiting: Vec<BTreeSet<usize>>,
    groups: Vec<(GroupState, usize)>,
    limits: Limits,
    /// They come on top of each limit.
    pub spare_jobs: usize,
    in_pool: Vec<usize>,
    in_kind: [usize; 2],
    /// Each with the `serial` lock that is held during its `after_all`.
    closing_groups: Vec<(usize, Option<usize>)>,
    serials_held: BTreeSet<usize>,
    due: VecDeque<Job>,
    stop: Option<Stop>,
}

impl Dispatcher {
    pub fn new(specs: Vec<Spec>, limits: Limits) -> Self {
        let mut waiting = vec![BTreeSet::new(); limits.pools.len()];
        let mut groups =
            vec![
                (GroupState::Unopened, 0);
                specs.iter().filter_map(|it| it.group).max().map_or(0, |last| last + 1)
            ];
        for (case, spec) in specs.iter().enumerate() {
            waiting[spec.pool].insert(case);
            if let Some(group) = spec.group {
                groups[group].1 += 1;
            }
        }
        let entry = |spec: Spec| Entry {
            spec,
            tally: Tally { trials: spec.trials, needed: spec.needed, tried: Vec::new() },
            next_trial: 1,
            retries_due: VecDeque::new(),
            running: 0,
            is_over: false,
            stopped_by: None,
        };
        Self {
            entries: specs.into_iter().map(entry).collect(),
            waiting,
            groups,
            in_pool: vec![0; limits.pools.len()],
            in_kind: [0; 2],
            closing_groups: Vec::new(),
            limits,
            spare_jobs: 0,
            serials_held: BTreeSet::new(),
            due: VecDeque::new(),
            stop: None,
        }
    }

    pub fn tally(&mut self, case: usize) -> &mut Tally {
        &mut self.entries[case].tally
    }

    /// Why attempts of the case were left unmade, if some were.
    pub fn stopped_by(&self, case: usize) -> Option<&Stop> {
        self.entries[case].stopped_by.as_ref()
    }

    pub fn stop_reason(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    pub fn next(&mut self) -> Option<Job> {
        if let Some(job) = self.due.pop_front() {
            return Some(job);
        }
        if self.in_kind.iter().sum::<usize>() + self.closing_groups.len()
            >= self.limits.overall + self.spare_jobs
        {
            return None;
        }
        let open_pools = (0..self.waiting.len())
            .filter(|&pool| self.in_pool[pool] < self.limits.pools[pool] + self.spare_jobs);
        let case = open_pools
            .filter_map(|pool| {
                self.waiting[pool].iter().copied().find(|&case| self.can_start(case))
            })
            .min()?;
        self.occupy(case, true);
        let entry = &mut self.entries[case];
        if let Some(group) =
            entry.spec.group.filter(|&group| self.groups[group].0 == GroupState::Unopened)
        {
            self.groups[group].0 = GroupState::Opening { by_case: case };
            return Some(Job::OpenGroup(group));
        }
        let (trial, attempt) = entry.retries_due.pop_front().unwrap_or_else(|| {
            entry.next_trial += 1;
            (entry.next_trial - 1, 1)
        });
        if entry.retries_due.is_empty() && entry.next_trial > entry.spec.trials {
            self.waiting[entry.spec.pool].remove(&case);
        }
        Some(Job::Attempt { case, trial, attempt })
    }

    fn can_start(&self, case: usize) -> bool {
        let spec = &self.entries[case].spec;
        let kind = usize::from(spec.is_live);
        self.in_kind[kind] < self.limits.by_kind[kind] + self.spare_jobs
            && spec.serial.is_none_or(|serial| !self.serials_held.contains(&serial))
            && spec
                .group
                .is_none_or(|group| !matches!(self.groups[group].0, GroupState::Opening { .. }))
    }

    fn occupy(&mut self, case: usize, starts: bool) {
        let entry = &mut self.entries[case];
        for count in [
            &mut entry.running,
            &mut self.in_pool[entry.spec.pool],
            &mut self.in_kind[usize::from(entry.spec.is_live)],
        ] {
            *count = if starts { *count + 1 } else { *count - 1 };
        }
        if let Some(serial) = entry.spec.serial {
            if starts {
                self.serials_held.insert(serial)
            } else {
                self.serials_held.remove(&serial)
            };
        }
    }

    pub fn group_opened(&mut self, group: usize) {
        if let GroupState::Opening { by_case } =
            std::mem::replace(&mut self.groups[group].0, GroupState::Open)
        {
            self.occupy(by_case, false);
            self.conclude_if_over(by_case);
        }
    }

    pub fn group_closed(&mut self, group: usize) {
        for serial in self
            .closing_groups
            .extract_if(.., |closing| closing.0 == group)
            .filter_map(|(_, serial)| serial)
        {
            self.serials_held.remove(&serial);
        }
    }

    /// Returns whether the attempt will be retried.
    pub fn attempt_ended(&mut self, case: usize, tried: AttemptOutcome) -> bool {
        self.occupy(case, false);
        let is_stopped =
            self.stop.as_ref().is_some_and(|stop| self.entries[case].is_stopped_by(stop));
        let entry = &mut self.entries[case];
        entry.tally.tried.push(tried);
        let is_given_up = entry.tally.is_lost() && !entry.spec.runs_all;
        let will_retry = tried.attempt <= entry.spec.retries
            && entry.tally.may_retry(tried)
            && (!entry.spec.is_rated || tried.code.leaves_undecided())
            && !is_stopped
            && !is_given_up;
        if will_retry {
            entry.retries_due.push_back((tried.trial, tried.attempt + 1));
            self.waiting[entry.spec.pool].insert(case);
        } else if is_given_up {
            self.waiting[entry.spec.pool].remove(&case);
        }
        self.conclude_if_over(case);
        will_retry
    }

    fn conclude_if_over(&mut self, case: usize) {
        let entry = &mut self.entries[case];
        if entry.running > 0
            || self.waiting[entry.spec.pool].contains(&case)
            || std::mem::replace(&mut entry.is_over, true)
        {
            return;
        }
        self.due.push_back(Job::Conclude(case));
        if let Some(group) = entry.spec.group {
            self.groups[group].1 -= 1;
            if self.groups[group] == (GroupState::Open, 0) {
                self.closing_groups.push((
                    group,
                    entry.spec.serial.filter(|serial| self.serials_held.insert(*serial)),
                ));
                self.due.push_back(Job::CloseGroup(group));
            }
        }
        self.fail_fast_on(case);
    }

    /// Stops the run if the case has failed and its package says so.
    pub fn fail_fast_on(&mut self, case: usize) {
        let entry = &self.entries[case];
        if entry.spec.fail_fast && matches!(entry.tally.verdict(), Status::Failed | Status::Error) {
            self.stop(Stop::FailFast);
        }
    }

    pub fn stop(&mut self, why: Stop) {
        if self.stop.as_ref().is_some_and(|stop| {
            *stop >= why || std::mem::discriminant(stop) == std::mem::discriminant(&why)
        }) {
            return;
        }
        self.stop = Some(why.clone());
        let affected: BTreeSet<_> = self
            .waiting
            .iter()
            .flatten()
            .copied()
            .filter(|&case| self.entries[case].is_stopped_by(&why))
            .collect();
        for &case in &affected {
            self.waiting[self.entries[case].spec.pool].remove(&case);
            self.entries[case].stopped_by = Some(why.clone());
        }
        for case in affected {
            self.conclude_if_over(case);
        }
    }
}

impl Entry {
    fn is_stopped_by(&self, stop: &Stop) -> bool {
        self.spec.is_live || !matches!(stop, Stop::LiveUnavailable(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONCE: Spec = Spec {
        trials: 1,
        needed: 1,
        retries: 0,
        pool: 0,
        serial: None,
        group: None,
        is_live: false,
        fail_fast: false,
        is_rated: false,
        runs_all: false,
    };

    fn dispatcher(specs: &[Spec], jobs: usize) -> Dispatcher {
        Dispatcher::new(
            specs.to_vec(),
            Limits { pools: vec![jobs], by_kind: [jobs; 2], overall: jobs },
        )
    }

    fn due(dispatcher: &mut Dispatcher) -> Vec<Job> {
        std::iter::from_fn(|| dispatcher.next()).collect()
    }

    fn attempt(case: usize, trial: usize, attempt: usize) -> Job {
        Job::Attempt { case, trial, attempt }
    }

    #[test]
    fn cases_with_one_serial_word_never_overlap_and_do_not_hold_up_others() {
        let serial = Spec { serial: Some(0), ..ONCE };
        let mut it = dispatcher(&[serial, serial, ONCE], 4);
        assert_eq!(due(&mut it), [attempt(0, 1, 1), attempt(2, 1, 1)]);
        it.attempt_ended(0, AttemptOutcome::of_letter('p', 1, 1));
        assert_eq!(due(&mut it), [Job::Conclude(0), attempt(1, 1, 1)]);
    }

    #[test]
    fn fail_fast_waits_for_the_last_retry() {
        let mut it = dispatcher(&[Spec { retries: 1, fail_fast: true, ..ONCE }, ONCE], 1);
        due(&mut it);
        assert!(it.attempt_ended(0, AttemptOutcome::of_letter('f', 1, 1)));
        assert_eq!(due(&mut it), [attempt(0, 1, 2)]);
        assert!(!it.attempt_ended(0, AttemptOutcome::of_letter('f', 1, 2)));
        assert_eq!(due(&mut it), [Job::Conclude(0), Job::Conclude(1)]);
        assert_eq!(it.stopped_by(1), Some(&Stop::FailFast));
    }

    #[test]
    fn a_failed_trial_is_not_retried_and_none_starts_once_the_case_is_lost() {
        let mut it = dispatcher(&[Spec { trials: 5, needed: 4, retries: 3, ..ONCE }], 1);
        for (letter, trial, number, next) in [
            ('f', 1, 1, attempt(0, 2, 1)),
            ('u', 2, 1, attempt(0, 2, 2)),
            ('f', 2, 2, Job::Conclude(0)),
        ] {
            due(&mut it);
            it.attempt_ended(0, AttemptOutcome::of_letter(letter, trial, number));
            assert_eq!(it.next(), Some(next));
        }
    }

    #[test]
    fn a_group_opens_before_its_cases_and_closes_after_them_even_when_stopped() {
        let grouped = Spec { group: Some(0), ..ONCE };
        let mut it = dispatcher(&[grouped, grouped], 4);
        assert_eq!(due(&mut it), [Job::OpenGroup(0)]);
        it.stop(Stop::Interrupted);
        assert_eq!(due(&mut it), [Job::Conclude(1)]);
        it.group_opened(0);
        assert_eq!(due(&mut it), [Job::Conclude(0), Job::CloseGroup(0)]);
    }

    #[test]
    fn after_all_holds_its_groups_serial_word() {
        let serial = Spec { serial: Some(0), ..ONCE };
        let mut it = dispatcher(&[Spec { group: Some(0), ..serial }, serial], 4);
        due(&mut it);
        it.group_opened(0);
        due(&mut it);
        it.attempt_ended(0, AttemptOutcome::of_letter('p', 1, 1));
        assert_eq!(due(&mut it), [Job::Conclude(0), Job::CloseGroup(0)]);
        it.group_closed(0);
        assert_eq!(due(&mut it), [attempt(1, 1, 1)]);
    }

    #[test]
    fn a_provider_that_is_gone_stops_only_the_live_cases() {
        let mut it = dispatcher(&[Spec { is_live: true, ..ONCE }, ONCE], 1);
        it.stop(Stop::LiveUnavailable("401".into()));
        assert_eq!(due(&mut it), [Job::Conclude(0), attempt(1, 1, 1)]);
    }
}
