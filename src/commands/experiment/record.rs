//! What is kept of an experiment: a run with an attempt for each finding, and the findings as cases.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context as _;

use super::runner::{Runner, attempts_of};
use super::{Experiment, Finding, Shown, Standing};
use crate::base::text::safe_file_name;
use crate::case::written::Saved;
use crate::case::{discover, written};
use crate::check::rules;
use crate::commands::Outcome;
use crate::evidence::Status;
use crate::evidence::attempt::Evidence;
use crate::evidence::observer::{ReportWriter, Silent};
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{folder, log};
use crate::report::writer::Reports;
use crate::ui;
use flate2::read::DeflateDecoder;
use std::fs::File;
use std::io;
use std::path::Path;

/// Runs each finding once more, now for JUnit and the page. One that does not show again is undecided.
pub async fn store(
    runner: &Runner<'_>,
    experiment: &Experiment<'_>,
    findings: &mut [Finding<'_>],
) -> Outcome<StoredRun> {
    let mut cases = Vec::new();
    for Finding { tried, standing, case, symptom, .. } in findings.iter() {
        let mut case = case.clone();
        case.skip = match standing {
            Standing::New | Standing::Undecided => None,
            Standing::Advice => Some(format!("advice: {}", symptom.what)),
            Standing::Known => Some("it is in the baseline".to_owned()),
            Standing::Waived(reason) => Some(format!("waived: {reason}")),
        };
        // A hang shows as well in a short time, but a count of retries does not.
        let is_hurried = tried.shown.has_timed_out && !symptom.is_of(rules::BOUNDED.name);
        case.timeout = runner.timeout(&tried.base, is_hurried);
        cases.push((tried.base.member, case));
    }
    for gap in experiment.gaps.iter().filter(|it| it.faults.is_empty()) {
        let mut case = gap.case.derive(gap.case.id.clone());
        case.skip =
            if gap.is_undecided { None } else { Some(format!("not tried: {}", gap.reason)) };
        cases.push((gap.member, case));
    }
    // A base that has shown nothing is listed as passed, and need not run again for that.
    let first_clean = cases.len();
    let with_symptoms =
        experiment.tried.iter().filter(|it| it.shown.symptoms.iter().any(|it| !it.is_advice));
    let with_symptoms: HashSet<_> = with_symptoms.map(|it| Arc::as_ptr(&it.base)).collect();
    for base in experiment.bases.iter().filter(|it| !with_symptoms.contains(&Arc::as_ptr(it))) {
        let mut case = base.case.derive(format!("{}.{}", base.case.id, experiment.name));
        case.skip = Some(format!("the {} was interrupted", experiment.name));
        cases.push((base.member, case));
    }

    let (mut plan, keys) = runner.plan(cases)?;
    plan.origin.is_experiment = true;
    let mut stored = runner
        .context
        .execute(runner.loaded, plan, Arc::new(Silent), Arc::new(Reports::default()))
        .await?;
    let is_interrupted = stored.run.interrupted;
    let mut first_attempts = Vec::new();
    for ((finding, attempt), key) in findings.iter_mut().zip(attempts_of(&stored, &keys)).zip(&keys)
    {
        finding.case.id.clone_from(&key.case_id);
        let Some((folder, evidence)) = attempt.filter(|_| !is_interrupted) else {
            if is_interrupted && matches!(finding.standing, Standing::New | Standing::Undecided) {
                let cases_folder = finding
                    .tried
                    .base
                    .member
                    .launcher
                    .package
                    .report_dir()
                    .join(key.suite.as_str())
                    .join(safe_file_name(&key.case_id));
                finding.evidence = keep_first_attempt(finding, &cases_folder)
                    .context("cannot keep a finding's evidence")?;
            }
            continue;
        };
        finding.evidence = Some(folder.to_owned());
        let again = Shown::by(&finding.tried, Some(&evidence));
        if again.symptoms.iter().all(|it| it.rule != finding.symptom.rule) {
            finding.standing = Standing::Undecided;
            let later = runner.loaded.project.root.join(folder);
            let first = keep_first_attempt(finding, later.parent().unwrap_or(&later))
                .context("cannot keep a finding's evidence")?;
            finding.evidence = first.or(finding.evidence.take());
            first_attempts.extend(finding.evidence.clone().map(|it| (key, it)));
        }
    }
    for (key, folder) in first_attempts {
        for result in stored.run.cases.iter_mut().filter(|it| it.key == *key) {
            result.attempts.insert(0, folder.clone());
            result.flaky = result.case_status == Status::Passed;
        }
    }
    findings.sort_by(|a, b| a.standing.cmp(&b.standing));
    let clean: HashSet<_> = keys[first_clean..].iter().collect();
    for result in
        stored.run.cases.iter_mut().filter(|it| clean.contains(&it.key) && !is_interrupted)
    {
        (result.case_status, result.reason) = (Status::Passed, None);
    }
    stored.run.add_up();
    Ok(stored)
}

/// Writes the attempt that has shown it into its case's folder, and returns its own.
fn keep_first_attempt(finding: &Finding<'_>, cases_folder: &Path) -> io::Result<Option<String>> {
    let (Some(log), launcher) = (&finding.tried.shown.log, &finding.tried.base.member.launcher)
    else {
        return Ok(None);
    };
    let folder = folder::claim(cases_folder, launcher.package.settings.portable_paths)?;
    io::copy(&mut DeflateDecoder::new(&log[..]), &mut File::create(folder.join(log::FILE_NAME))?)?;
    Reports::default()
        .write_attempt(&Evidence::read(&folder).map_err(io::Error::other)?, &folder)?;
    Ok(Some(launcher.project.relative(&folder)))
}

impl Finding<'_> {
    /// Writes its case into the package's suites, and returns the file's path. A case with code in Rust cannot be written.
    pub fn save(&self) -> Outcome<Option<String>> {
        let (launcher, mut case) = (&self.tried.base.member.launcher, self.case.clone());
        if case.rust_body.is_some() {
            return Ok(None);
        }
        // The case leaves its group, so it takes the group's hooks for its own.
        if let Some(group) = case.group.take() {
            case.surroundings.before.splice(..0, group.before_all.iter().cloned());
            case.surroundings.after.extend(group.after_all.iter().cloned());
        }
        let folder = discover::suites_dir(&launcher.package).join(case.suite.as_str());
        match written::save(&case, &folder).context("cannot write a finding")? {
            Saved::At(path) => Ok(Some(launcher.project.relative(&path))),
            Saved::Taken(path) => {
                ui::warn(&format!(
                    "{} is there already and differs; delete it to have it written again",
                    launcher.project.relative(&path)
                ));
                Ok(None)
            }
        }
    }
}
