//! Puts a plan in the dispatcher's terms: pools, serial words and groups, by number.

use std::collections::HashMap;
use std::sync::Arc;

use super::Plan;
use super::dispatcher::{Limits, Spec};
use crate::case::Group;

const DEFAULT_LIVE_JOBS: usize = 4;
/// An attempt's log, pipes and connections, with room for a few servers.
const FILES_PER_ATTEMPT: u64 = 16;

pub struct Schedule {
    pub specs: Vec<Spec>,
    pub limits: Limits,
    /// Each with its first case's index in the plan.
    pub groups: Vec<(Arc<Group>, usize)>,
}

/// The number of `key` among the keys seen so far.
fn number<K: Eq + std::hash::Hash>(numbers: &mut HashMap<K, usize>, key: K) -> usize {
    let next = numbers.len();
    *numbers.entry(key).or_insert(next)
}

pub fn schedule(plan: &Plan, indexes: &[usize]) -> Schedule {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (mut pool_numbers, mut serial_numbers, mut group_numbers) =
        (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut limits, mut groups) =
        (Limits { pools: Vec::new(), by_kind: [0; 2], overall: 0 }, Vec::new());
    let spec = |&index: &usize| {
        let planned = &plan.cases[index];
        let (settings, is_live) = (&planned.launcher.package.settings, planned.is_live());
        let default_live_jobs = if settings.jobs == Some(1) { 1 } else { DEFAULT_LIVE_JOBS };
        let own_limit = if is_live {
            settings.live_jobs.unwrap_or(default_live_jobs)
        } else {
            settings.jobs.unwrap_or(cores)
        };
        let limit = plan.options.jobs.unwrap_or(own_limit);
        let pool = number(&mut pool_numbers, (&planned.key.package, is_live));
        if pool == limits.pools.len() {
            limits.pools.push(limit);
        }
        limits.by_kind[usize::from(is_live)] = limit.max(limits.by_kind[usize::from(is_live)]);
        let group = planned.case.group.as_ref().map(|group| {
            let at = number(&mut group_numbers, Arc::as_ptr(group));
            if at == groups.len() {
                groups.push((Arc::clone(group), index));
            }
            at
        });
        let is_rated_row = planned.case.rated_dataset().is_some();
        Spec {
            trials: planned.trials,
            needed: planned.needed(),
            retries: planned.retries,
            pool,
            serial: planned.case.serial.as_ref().map(|word| number(&mut serial_numbers, word)),
            group,
            is_live,
            is_rated: planned.case.min_pass_rate.is_some() || is_rated_row,
            // To stop at a failure would bias the score.
            runs_all: plan.options.all_trials
                || planned.case.rated_dataset().is_some_and(|it| it.min_score.is_some()),
            fail_fast: plan.fails_fast(planned) && !is_rated_row,
        }
    };
    let specs = indexes.iter().map(spec).collect();
    let affordable = (crate::sys::resources::raise_open_file_limit().saturating_sub(32)
        / FILES_PER_ATTEMPT)
        .max(1);
    limits.overall = limits.by_kind[0].max(limits.by_kind[1]).min(affordable as usize);
    Schedule { specs, limits, groups }
}
