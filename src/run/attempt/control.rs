//! A control run: a closed run without the calls that were denied.
//!
//! Say that `clear_todos` is denied, `add_todo` is approved, and todos.json changes. Either may have changed it. If the
//! same is done to the file with no `clear_todos`, that call had no part in it. If not, the difference may be a time or a
//! random id. A second control run shows which words differ by themselves.

use std::collections::BTreeSet;
use std::time::Duration;

use super::closed_run::{ClosedRun, Original};
use super::effects::{EffectLog, Trace, World};
use crate::base::sync::lock;
use crate::check;
use crate::evidence::{Affected, CallId, ControlRun, Decision};

/// Between the two control runs, so that a time in seconds differs.
const INTERVAL: Duration = Duration::from_secs(1);

struct Control<'a> {
    original: &'a Original<'a>,
    real: &'a EffectLog,
    left_out: Vec<CallId>,
}

/// What is in neither could not be compared.
#[derive(Default)]
struct Compared {
    same: BTreeSet<Affected>,
    differing: BTreeSet<Affected>,
}

/// `None` if it cannot be made.
pub async fn run(original: &Original<'_>, doubted: BTreeSet<Affected>) -> Option<ControlRun> {
    let (left_out, blocked) = original.attempt.recorder.facts(|facts| {
        let blocked = facts.effects.iter().filter(|it| it.effect.is_blocked);
        let blocked: BTreeSet<_> = blocked.map(|it| it.effect.target.affected()).collect();
        (check::denied_calls(facts), blocked)
    });
    let control = Control { original, real: original.attempt.effects.as_ref()?, left_out };
    let mut found = control.compare(None, doubted, World::StandIns).await?;

    // What the sandbox has blocked was never sent, so nothing shows yet whose it was.
    let unsent: BTreeSet<_> = found.same.extract_if(.., |it| blocked.contains(it)).collect();
    if !unsent.is_empty()
        && let Some(whole) = control.run_whole(World::StandInsForAll).await
        && let Some(settled) = control.compare(Some(&whole), unsent, World::StandInsForAll).await
    {
        found.same.extend(settled.same);
        found.differing.extend(settled.differing);
    }
    let (same, differing) =
        (found.same.into_iter().collect(), found.differing.into_iter().collect());
    Some(ControlRun { left_out: control.left_out, same, differing })
}

impl Control<'_> {
    async fn run_whole(&self, world: World) -> Option<ClosedRun> {
        self.original.run_closed(&[], world).await.filter(ClosedRun::is_complete)
    }

    async fn run_without(&self, world: World) -> Option<ClosedRun> {
        let run = self.original.run_closed(&self.left_out, world).await?;
        // A further request means that what was denied has not been left out.
        let approved = self.original.attempt.recorder.facts(|it| it.decisions(Decision::Approve));
        (run.facts.decisions(Decision::Deny) == 0 && run.facts.approvals.len() <= approved)
            .then_some(run)
    }

    fn trace(&self, affected: &Affected, run: Option<&ClosedRun>) -> Trace {
        let (affected, real) = (self.real.in_terms_of_any_run(affected), lock(&self.real.traces));
        match run {
            Some(run) => lock(&run.effects.traces).counterpart(&affected, &real),
            None => real.of(&affected),
        }
    }

    fn is_like(
        &self,
        affected: &Affected,
        run: Option<&ClosedRun>,
        controls: [&ClosedRun; 2],
    ) -> bool {
        self.trace(affected, run)
            .is_like(controls.map(|it| self.trace(affected, Some(it))).each_ref())
    }

    /// `whole` has all the calls. With none, that is the real run.
    async fn compare(
        &self,
        whole: Option<&ClosedRun>,
        mut left: BTreeSet<Affected>,
        world: World,
    ) -> Option<Compared> {
        let (first, mut found) = (self.run_without(world).await?, Compared::default());
        found.same.extend(left.extract_if(.., |it| self.is_like(it, whole, [&first, &first])));
        if left.is_empty() || !first.is_complete() {
            return Some(found);
        }

        tokio::time::sleep(INTERVAL).await;
        let second = self.run_without(world).await.filter(ClosedRun::is_complete);
        let Some(second) = second else { return Some(found) };
        found.same.extend(left.extract_if(.., |it| self.is_like(it, whole, [&first, &second])));

        // The stand-ins may be what makes the difference, so only closed runs can show that the denied calls do.
        if !left.is_empty()
            && let Some(repeated) = self.run_whole(world).await
        {
            let differs = |it: &Affected| {
                self.is_like(it, Some(&second), [&first, &second])
                    && !self.is_like(it, Some(&repeated), [&first, &second])
            };
            found.differing.extend(left.into_iter().filter(differs));
        }
        Some(found)
    }
}
