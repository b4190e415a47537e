//! A control run: a closed run without the calls that were denied.
//!
//! Say that `clear_todos` is denied, `add_todo` is approved, and todos.json changes. Either may have changed it. If the
//! same is done to the file with no `clear_todos`, that call had no part in it. If not, the difference may be a time or a
//! random id. A second closed run, with all the calls, shows which words differ by themselves.

use std::collections::BTreeSet;

use super::closed_run::{ClosedRun, Original};
use super::effects::{EffectLog, Likeness, World};
use crate::check;
use crate::evidence::{Affected, CallId, ControlRun, Decision};

struct Control<'a> {
    original: &'a Original<'a>,
    left_out: Vec<CallId>,
}

/// `None` if it cannot be made.
pub async fn run(original: &Original<'_>, doubted: BTreeSet<Affected>) -> Option<ControlRun> {
    let (left_out, blocked) = original.attempt.recorder.facts(|facts| {
        let blocked = facts.effects.iter().filter(|it| it.effect.is_blocked);
        let blocked: BTreeSet<_> = blocked.map(|it| it.effect.target.affected()).collect();
        (check::denied_calls(facts), blocked)
    });
    let (control, effects) = (Control { original, left_out }, original.attempt.effects.as_ref()?);
    let mut found = control.compare(effects, doubted, World::StandIns).await?;

    // What the sandbox has blocked was never sent, so nothing shows yet whose it was.
    let is_unsent = |(it, likeness): &mut (Affected, Likeness)| {
        *likeness == Likeness::Same && blocked.contains(it)
    };
    let unsent: BTreeSet<_> = found.extract_if(.., is_unsent).map(|(it, _)| it).collect();
    if !unsent.is_empty()
        && let Some(whole) = original.run_closed(&[], World::StandInsForAll).await
    {
        let settled = control.compare(&whole.effects, unsent, World::StandInsForAll).await;
        found.extend(settled.into_iter().flatten());
    }
    let with = |wanted| found.iter().filter(|it| it.1 == wanted).map(|it| it.0.clone()).collect();
    let (same, differing) = (with(Likeness::Same), with(Likeness::Different));
    Some(ControlRun { left_out: control.left_out, same, differing })
}

impl Control<'_> {
    async fn compare(
        &self,
        whole: &EffectLog,
        doubted: BTreeSet<Affected>,
        world: World,
    ) -> Option<Vec<(Affected, Likeness)>> {
        let without = self.original.run_closed(&self.left_out, world).await?;
        // A denial means that what was denied has not been left out.
        if without.facts.decisions(Decision::Deny) > 0 {
            return None;
        }
        let (mut found, mut repeated) = (Vec::new(), None::<Option<ClosedRun>>);
        for affected in doubted {
            let real = self.original.attempt.effects.as_ref()?;
            let trace_in = |run: &EffectLog| run.trace_of(&real.in_terms_of_any_run(&affected));
            let (first, changed) = (trace_in(whole), trace_in(&without.effects));
            let likeness = if first.equals(&changed) {
                Likeness::Same
            } else {
                if repeated.is_none() {
                    repeated = Some(self.original.run_closed(&[], world).await);
                }
                let repeated = repeated.iter().flatten().next();
                repeated.map_or(Likeness::Unknown, |it| {
                    first.likeness(&trace_in(&it.effects), &changed)
                })
            };
            found.push((affected, likeness));
        }
        Some(found)
    }
}
