//! `junit.xml`, with a test suite for each suite of each package.

use std::collections::BTreeMap;
use std::io;
use std::io::Write;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::{failure, verdicts};
use crate::base::text::printable;
use crate::evidence::Status;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;
use crate::evidence::run_folder::StoredRun;

pub fn write(stored: &StoredRun, out: &mut impl Write) -> io::Result<()> {
    let mut suites = BTreeMap::new();
    for case in stored.run.judged() {
        let name = format!("{}::{}", case.key.package, case.key.suite);
        let suite = suites
            .entry((&case.key.package, case.key.suite))
            .or_insert_with(|| TestSuite::new(name.as_str()));

        let mut test = TestCase::new(printable(&case.key.name()).as_ref(), status(stored, case));
        test.set_classname(name.as_str()).set_time(Duration::from_millis(case.duration_ms));
        test.extra.extend([
            ("file".into(), printable(&case.file).as_ref().into()),
            ("line".into(), case.line.to_string().into()),
        ]);
        test.add_property(("mode", case.mode.as_str()));
        if let Some(reason) = case.reason.as_ref().filter(|_| case.case_status == Status::Passed) {
            test.add_property(("skipped", printable(reason).as_ref()));
        }
        if let Some(score) = case.score {
            test.add_property(("score", format!("{score:.4}").as_str()));
        }
        if let Some(rate) = verdicts::rate(case) {
            test.add_property(("trials", rate.as_str()));
        }
        suite.add_test_case(test);
    }
    let mut report = Report::new("cargo-agent-test");
    report
        .set_time(Duration::from_millis(stored.run.duration_ms))
        .add_test_suites(suites.into_values());
    report.serialize(out).map_err(io::Error::other)
}

fn kind(status: Status) -> NonSuccessKind {
    if status == Status::Failed { NonSuccessKind::Failure } else { NonSuccessKind::Error }
}

fn details(folder: &str, evidence: &Evidence) -> (String, String) {
    (
        failure::headline(&evidence.facts).0,
        failure::render(&evidence.records, &evidence.facts, folder, false),
    )
}

fn status(stored: &StoredRun, case: &CaseResult) -> TestCaseStatus {
    let mut status = match case.case_status {
        Status::Passed => TestCaseStatus::success(),
        Status::Skipped | Status::NotRun => TestCaseStatus::skipped(),
        // JUnit has no word for inconclusive, and "skipped" would show as green.
        other => TestCaseStatus::non_success(kind(other)),
    };
    if let Some(reason) = &case.reason {
        status.set_type(case.case_status.as_str()).set_message(printable(reason).as_ref());
    }
    let telling = verdicts::is_trouble(case).then(|| stored.deciding_attempt(case)).flatten();
    if let Some((folder, evidence)) = &telling {
        let (headline, text) = details(folder, evidence);
        let word = if case.case_status == Status::Inconclusive {
            case.case_status.as_str()
        } else {
            evidence.finish.case_error_code.as_str()
        };
        status.set_type(word).set_message(headline).set_description(text);
    }
    let retried = case.attempts.iter().filter(|_| case.trials.is_none() && case.attempts.len() > 1);
    for folder in retried.filter(|folder| telling.as_ref().is_none_or(|(told, _)| told != folder)) {
        if let Some(evidence) =
            stored.evidence(case, folder).filter(|it| it.finish.case_status != Status::Passed)
        {
            let (headline, text) = details(folder, &evidence);
            let mut rerun = TestRerun::new(kind(evidence.finish.case_status));
            rerun
                .set_type(evidence.finish.case_error_code.as_str())
                .set_message(headline)
                .set_description(text);
            status.add_rerun(rerun);
        }
    }
    status
}
