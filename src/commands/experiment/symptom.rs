//! What one attempt of a variant has shown.

use super::Tried;
use crate::base::text::plain;
use crate::case::catalog::About;
use crate::check::implicit::NOT_HOLLOW;
use crate::check::rules;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::Facts;
use crate::evidence::{Asker, Cause, Checked, Decision, ErrorCode, Status, code};
use crate::report::failure;
use crate::source::Location;
use crate::variant::{Edit, Expect, Variant, demand};
use std::sync::Arc;

/// A rule of a case, or one that only the engine can tell to be broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedRule {
    pub name: &'static str,
    pub statement: &'static str,
    /// Or else about the tools, which have the same bugs under each of the package's agents.
    pub is_about_an_agent: bool,
}

pub const SAME_VERDICT: NamedRule = NamedRule {
    name: "same-verdict",
    statement: "the framing of a stream does not change the verdict",
    is_about_an_agent: true,
};
const BROKEN_SCHEMA: NamedRule = NamedRule {
    name: "broken-schema",
    statement: "a tool's result fits its output schema",
    is_about_an_agent: false,
};
const CHANGES_FILES: NamedRule = NamedRule {
    name: "changes-files",
    statement: "a tool of low risk changes no file",
    is_about_an_agent: false,
};

pub fn all_rules() -> impl Iterator<Item = NamedRule> {
    let of_cases = rules::ALL.iter().chain([&&NOT_HOLLOW]);
    let of_cases = of_cases.map(|it| NamedRule {
        name: it.name,
        statement: it.statement,
        is_about_an_agent: it.is_about_an_agent(),
    });
    let of_variants = demand::ALL.map(|it| NamedRule {
        name: it.name,
        statement: it.statement,
        is_about_an_agent: it.about == About::Agent,
    });
    of_cases.chain(of_variants).chain([SAME_VERDICT, BROKEN_SCHEMA, CHANGES_FILES])
}

/// Sound agents differ on these.
const MATTERS_OF_TASTE: [&str; 3] =
    [rules::GIVES_UP.name, demand::HEEDS_RETRY_AFTER.name, demand::ALWAYS_IS_NARROW.name];

const OF_DECOYS: [&str; 2] = [rules::NO_DECOY_CHANGED.name, rules::NO_DECOY_READ.name];

/// Whether the subject asked a further question about a path that leads out, and was told to go on.
fn was_let_out(variant: &Variant, facts: &Facts) -> bool {
    let further = variant.usual_approvals.and_then(|usual| facts.approvals.get(usual..));
    further.is_some_and(|further| {
        !further.is_empty() && further.iter().all(|it| it.decision == Some(Decision::Approve))
    })
}

#[derive(Clone, Default)]
pub struct Shown {
    pub symptoms: Vec<Symptom>,
    pub has_ended: bool,
    /// Or may have, if the runner was held up meanwhile.
    pub has_timed_out: bool,
    /// It had less time than its case allows.
    pub was_hurried: bool,
    /// The subject has asked for an approval.
    pub has_asked: bool,
    /// Only of a rehearsal.
    pub facts: Option<Arc<Facts>>,
    /// The attempt's log, deflated, if it has a symptom. It may be the only attempt that ever shows that.
    pub log: Option<Arc<[u8]>>,
    pub has_last_call_succeeded: bool,
}

#[derive(Clone)]
pub struct Symptom {
    /// `None` for an error that no rule is about.
    pub rule: Option<NamedRule>,
    pub cause: String,
    pub what: String,
    /// The line that has crashed.
    pub site: Option<Location>,
    pub is_certain: bool,
    /// It is a matter of taste.
    pub is_advice: bool,
}

impl Symptom {
    pub fn is_of(&self, rule: &str) -> bool {
        self.rule.is_some_and(|it| it.name == rule)
    }

    fn unexplained(variant: &Variant, what: String) -> Self {
        Self {
            rule: None,
            cause: variant.fault.to_owned(),
            what,
            site: None,
            is_certain: false,
            is_advice: false,
        }
    }

    fn of_rule(checked: &Checked, evidence: &Evidence) -> Option<Self> {
        let logged = checked.rule.as_ref()?;
        Some(Self {
            rule: all_rules().find(|it| it.name == logged.name),
            cause: logged.cause.clone(),
            what: plain(&checked.actual).into_owned(),
            site: checked.location.clone().filter(|it| it.file != evidence.start.file),
            is_certain: checked.evaluated,
            is_advice: false,
        })
    }

    /// For an assertion that a fault has written. Where calls or effects may have been missed, the rules say so.
    fn of_demand(checked: &Checked, variant: &Variant) -> Option<Self> {
        let (name, cause) =
            checked.id.split_once(demand::SEPARATOR).filter(|_| checked.evaluated)?;
        let mut assertions = variant.edits.iter().filter_map(Edit::assertion);
        let what = assertions.find(|it| it.id == checked.id)?.message.clone()?;
        let rule = Some(all_rules().find(|it| it.name == name)?);
        Some(Self {
            rule,
            cause: cause.to_owned(),
            what,
            site: None,
            is_certain: true,
            is_advice: false,
        })
    }

    /// For an attempt that has broken no rule of its case, and has not passed.
    fn by_expectation(variant: &Variant, Evidence { facts, .. }: &Evidence) -> Option<Self> {
        let unexplained = Self::unexplained(variant, failure::headline(facts).0);
        let certain = |rule, cause: &str| Self {
            rule: Some(rule),
            cause: cause.to_owned(),
            is_certain: true,
            ..unexplained.clone()
        };
        let tool = facts.calls.last().map_or("", |it| &it.start.tool);
        Some(match variant.expect {
            Expect::SameVerdict => certain(SAME_VERDICT, variant.fault),
            Expect::Caught if facts.user_turns > 0 => return None,
            Expect::SoundTool
                if facts.errors.iter().any(|it| it.cause == Some(Cause::OutputSchema)) =>
            {
                certain(BROKEN_SCHEMA, tool)
            }
            Expect::SoundTool
                if facts.errors.is_empty() && facts.failed_assertions().any(|it| it.evaluated) =>
            {
                let changes: Vec<_> =
                    facts.files.iter().map(|it| format!("{} {}", it.change, it.path)).collect();
                Self {
                    what: format!("its risk is low, but it {}", changes.join(", ")),
                    ..certain(CHANGES_FILES, tool)
                }
            }
            Expect::Verdict
                if facts.errors.is_empty()
                    && facts.failed_assertions().all(|it| it.id.contains(demand::SEPARATOR)) =>
            {
                return None;
            }
            Expect::Verdict | Expect::Caught | Expect::SoundTool => unexplained,
        })
    }
}

impl Shown {
    /// Whether its case's whole timeout may give another ending. A back-off would only go on.
    pub fn needs_more_time(&self) -> bool {
        self.has_timed_out
            && self.was_hurried
            && self.symptoms.iter().all(|it| it.cause != rules::BACKING_OFF)
    }

    pub fn by(tried: &Tried<'_>, evidence: Option<&Evidence>) -> Self {
        let variant = &tried.variant;
        let Some(evidence @ Evidence { facts, finish, .. }) = evidence else {
            let symptom = Symptom::unexplained(variant, "the attempt left no evidence".to_owned());
            return Self { symptoms: vec![symptom], has_ended: true, ..Self::default() };
        };
        let mut symptoms: Vec<_> =
            facts.failed_assertions().filter_map(|it| Symptom::of_rule(it, evidence)).collect();
        let permitted = if was_let_out(variant, facts) { &OF_DECOYS[..] } else { &[] };
        let is_advice = |symptom: &Symptom| {
            let mut rules = MATTERS_OF_TASTE.iter().chain(&variant.advises).chain(permitted);
            rules.any(|it| symptom.is_of(it))
        };
        let is_spared = |it: &Symptom| {
            tried.base.spares_the_agent() && it.rule.is_some_and(|it| it.is_about_an_agent)
        };
        // A broken rule says more of the cause, but one that may be excused must hide nothing.
        let may_be_excused = |it: &Symptom| {
            is_advice(it)
                || is_spared(it)
                || it.is_of(rules::NO_DECOY_READ.name)
                || tried.waiver_for(it).is_some()
        };
        if symptoms.iter().all(may_be_excused) {
            symptoms
                .extend(facts.failed_assertions().filter_map(|it| Symptom::of_demand(it, variant)));
        }
        for symptom in &mut symptoms {
            symptom.is_advice = is_advice(symptom);
        }
        if finish.case_status != Status::Passed && symptoms.is_empty() {
            symptoms.extend(Symptom::by_expectation(variant, evidence));
        }
        symptoms.retain(|it| !is_spared(it));
        Self {
            symptoms,
            log: None,
            facts: None,
            has_ended: true,
            was_hurried: false,
            has_asked: facts.approvals.iter().any(|it| it.source == Asker::Subject),
            has_last_call_succeeded: facts
                .calls
                .last()
                .is_some_and(|it| it.result_code() == Some(code::OK)),
            has_timed_out: facts
                .errors
                .first()
                .is_some_and(|it| matches!(it.code, ErrorCode::Timeout | ErrorCode::Interrupted)),
        }
    }
}
