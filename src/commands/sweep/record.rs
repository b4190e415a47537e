//! What is kept of a sweep: a run with an attempt for each finding, and the findings as cases.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context as _;
use serde_json::Value;

use super::base::Base;
use super::trials::{Runner, Shown, attempts_of};
use super::{Finding, Gap, Standing};
use crate::base::json::items;
use crate::case::{Case, discover, written};
use crate::commands::Outcome;
use crate::evidence::run_folder::StoredRun;
use crate::report::writer::Reports;
use crate::run::Options;

/// Runs each finding once more, now for JUnit and the page. One that does not show again is undecided.
pub async fn store(
    runner: &Runner<'_>,
    bases: &[Base<'_>],
    findings: &mut [Finding<'_>],
    gaps: &[Gap<'_>],
) -> Outcome<StoredRun> {
    let (mut cases, mut ids) = (Vec::new(), HashMap::new());
    // A scenario and a recorded case may have one id, and both are swept as scenarios.
    let mut unique = |base: &Base<'_>, id: String| {
        let key = (base.member.launcher.package.name.clone(), base.suite(), id.clone());
        match *ids.entry(key).and_modify(|count| *count += 1).or_insert(1) {
            1 => id,
            number => format!("{id}-{number}"),
        }
    };
    for finding in findings.iter() {
        let base = finding.trial.base;
        let mut case = base.case_of(finding.keys(), &unique(base, finding.case_id()))?;
        case.skip = match &finding.standing {
            Standing::New | Standing::Undecided => None,
            Standing::Known => Some("it is in the baseline".to_owned()),
            Standing::Waived(reason) => Some(format!("waived: {reason}")),
        };
        let short =
            finding.trial.shown.has_timed_out.then(|| base.short_timeout(runner.options.timeout));
        case.timeout = short.or(runner.options.timeout).or(case.timeout);
        cases.push((base.member, case));
    }
    // So that a sweep with no finding is no empty report.
    for base in bases {
        let id = unique(base, format!("{}.sweep", base.case.id));
        cases.push((base.member, base.case_of(base.twin.clone(), &id)?));
    }
    for gap in gaps.iter().filter(|it| it.faults.is_empty()) {
        let mut case = Case::clone(&gap.case);
        case.skip = (!gap.is_undecided).then(|| format!("not swept: {}", gap.reason));
        cases.push((gap.member, case));
    }
    let (plan, keys) = runner.plan(cases, Options { is_sweep: true, ..runner.options.clone() })?;
    let stored =
        runner.context.run_unseen(runner.loaded, plan, Arc::new(Reports::default())).await?;
    for (finding, attempt) in findings.iter_mut().zip(attempts_of(&stored, &keys)) {
        let Some((folder, evidence)) = attempt else { continue };
        finding.evidence = Some(folder.to_owned());
        let shown = Shown::by(Some(evidence), finding.trial.variant.fault);
        if shown.breaches.iter().all(|it| it.rule != finding.breach.rule) {
            finding.standing = Standing::Undecided;
        }
    }
    findings.sort_by(|a, b| a.standing.cmp(&b.standing));
    Ok(stored)
}

/// Writes the finding into its package's suites. Returns the file's path.
pub fn save(finding: &Finding<'_>) -> Outcome<String> {
    let (base, mut keys) = (finding.trial.base, finding.keys());
    let launcher = &base.member.launcher;
    // The case leaves its group, so it takes the group's hooks for its own.
    let group = base
        .facts
        .start
        .as_ref()
        .and_then(|it| written::keys_of_attempt(&launcher.project.root, it))
        .unwrap_or_default();
    let hooks_in = |keys: &written::Keys, key: &str| match keys.get(key) {
        Some(list) if list[0].is_array() || list[0].is_object() => items(list).to_vec(),
        one => Vec::<Value>::from_iter(one.cloned()),
    };
    let setup = [hooks_in(&group, "before_all"), hooks_in(&keys, "setup")].concat();
    let teardown = [hooks_in(&keys, "teardown"), hooks_in(&group, "after_all")].concat();
    let hooks = [("setup", setup), ("teardown", teardown)]
        .into_iter()
        .filter(|(_, hooks)| !hooks.is_empty());
    keys.extend(hooks.map(|(key, hooks)| (key.to_owned(), hooks.into())));
    let folder = discover::suites_dir(&launcher.package).join(base.suite().as_str());
    Ok(launcher.project.relative(
        &written::save(&keys, &folder, &finding.case_id()).context("cannot write a finding")?,
    ))
}
