//! `audit`: runs the agent cases with agents that do no work, to find the cases that pass anyway.

use std::collections::BTreeMap;

use crate::case::Case;
use crate::case::filter::Filter;
use crate::commands::{Context, Outcome};
use crate::evidence::Status;
use crate::evidence::case_result::CaseKey;
use crate::report::failure;
use crate::run::{Loaded, Options, Plan};
use crate::subject::agent::StandIn;
/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Hollow,
    /// The stand-in never got its turn, so nothing is known.
    CouldNotRun,
    NotAudited,
    Exempt,
    Sound,
}

const STAND_INS: [(StandIn, &str); 2] =
    [(StandIn::Idle, "only says that it is done"), (StandIn::Parrot, "repeats the objective")];

pub struct Audited {
    pub key: CaseKey,
    pub finding: Finding,
    /// Empty if there is nothing to say.
    pub why: String,
    /// The ids of the assertions that need a judge, which an audit does not ask.
    pub judged: Vec<String>,
}

/// What the stand-ins made of one case.
#[derive(Default)]
struct Trial {
    /// The conduct of those that passed.
    passes: Vec<&'static str>,
    /// Why one never got its turn.
    obstacle: Option<String>,
}

/// Worst first.
pub async fn audit(
    context: &Context,
    loaded: &Loaded,
    filter: &Filter,
    jobs: Option<usize>,
) -> Outcome<Vec<Audited>> {
    let is_selected = |case: &Case| case.agent.is_some() && filter.selects(case);
    let mut trials = BTreeMap::<CaseKey, Trial>::new();
    for (stand_in, conduct) in STAND_INS {
        let options = Options {
            jobs,
            retries: Some(0),
            trials: Some(1),
            fail_fast: Some(false),
            stand_in: Some(stand_in),
            ..Options::default()
        };
        let plan = Plan::new(
            loaded,
            &|_, case| is_selected(case) && case.audit_exempt.is_none(),
            options,
        )?;
        let quiet = context.run_quietly(loaded, plan).await?;
        for case in &quiet.stored.run.cases {
            let trial = trials.entry(case.key.clone()).or_default();
            trial.passes.extend((case.case_status == Status::Passed).then_some(conduct));
            if let Some((_, evidence)) =
                quiet.stored.deciding_attempt(case).filter(|(_, it)| it.facts.user_turns() == 0)
            {
                trial.obstacle = Some(failure::headline(&evidence.facts).0);
            }
        }
    }
    let mut audited = Vec::new();
    for member in &loaded.members {
        for case in member.cases.iter().filter(|case| is_selected(case)) {
            let key = member.key_of(case);
            let judged: Vec<_> =
                case.all_assertions().filter(|it| it.is_judged()).map(|it| it.id.clone()).collect();
            let (finding, why) = classify(case, &judged, &trials.remove(&key).unwrap_or_default());
            audited.push(Audited { key, finding, why, judged });
        }
    }
    audited.sort_by_key(|it| it.finding);
    Ok(audited)
}

fn classify(
    case: &Case,
    judged: &[String],
    Trial { passes, obstacle }: &Trial,
) -> (Finding, String) {
    let not_audited = format!("judged assertions are not audited: {}", judged.join(", "));
    match (&case.audit_exempt, &case.skip, obstacle) {
        (Some(reason), ..) => (Finding::Exempt, reason.clone()),
        (_, Some(reason), _) => (Finding::NotAudited, format!("skipped: {reason}")),
        (.., Some(obstacle)) => (Finding::CouldNotRun, obstacle.clone()),
        _ if passes.is_empty() => {
            (Finding::Sound, if judged.is_empty() { String::new() } else { not_audited })
        }
        _ if judged.is_empty() => (
            Finding::Hollow,
            format!("passes with an agent that {}", passes.join(", and with one that ")),
        ),
        _ => (
            Finding::NotAudited,
            format!("only the judge could fail an idle agent, and {not_audited}"),
        ),
    }
}
