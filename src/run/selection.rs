//! Which of the selected cases are in a shard, or in a sample of their dataset.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Member;
use crate::base::text::stable_hash;
use crate::case::Case;

pub fn identity(member: &Member, case: &Case, id: &str) -> String {
    format!("{} {} {id}\n", member.launcher.package.name, case.suite)
}

/// A case stays in its shard when others come and go. Rows that are judged together stay together.
pub fn is_in_shard(member: &Member, case: &Case, partition: Option<(u64, u64)>) -> bool {
    partition.is_none_or(|(index, count)| {
        let id = case.rated_dataset().map_or(&case.id, |dataset| &dataset.id);
        stable_hash(&identity(member, case, id)) % count == index - 1
    })
}

/// Keeps at most `size` rows of each dataset. A row's place in the draw depends only on the seed and its id, so
/// cases that share a file get the same rows, and a larger sample holds a smaller one.
pub fn sample(cases: &mut Vec<&Arc<Case>>, size: Option<usize>, seed: u64) {
    let Some(size) = size else { return };
    let mut draws = HashMap::<_, Vec<_>>::new();
    for row in cases.iter().filter_map(|case| case.row.as_ref()) {
        let lot = fastrand::Rng::with_seed(stable_hash(&format!("{seed} {}", row.id))).u64(..);
        draws.entry(Arc::as_ptr(&row.dataset)).or_default().push((lot, row.index));
    }
    let mut drawn = HashSet::new();
    for (dataset, mut lots) in draws {
        lots.sort_unstable();
        drawn.extend(lots.into_iter().take(size).map(|(_, index)| (dataset, index)));
    }
    cases.retain(|case| {
        case.row.as_ref().is_none_or(|it| drawn.contains(&(Arc::as_ptr(&it.dataset), it.index)))
    });
}
