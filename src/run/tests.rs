//! A bug in the runner, made here by an observer or a report that panics.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::*;
use crate::base::files::create_new;
use crate::base::sync::lock;
use crate::evidence::attempt::Evidence;
use crate::evidence::observer::{AttemptId, AttemptStart, Observer, ReportWriter};
use crate::evidence::run::Run;
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{Event, Redacted, Status};
use crate::project::cargo::CargoFlags;
use crate::sys::interrupts::Interrupts;

/// Panics at the place that a case's id names, in that case alone.
#[derive(Default)]
struct Buggy(Mutex<HashMap<AttemptId, String>>);

impl Observer for Buggy {
    fn attempt_started(&self, attempt: &AttemptStart<'_>) {
        lock(&self.0).insert(attempt.id, attempt.key.case_id.clone());
    }

    fn happened(&self, id: AttemptId, event: &Redacted) {
        let place = match event.event() {
            Event::UserMessage { .. } => "step",
            Event::ModelRequest(_) => "gateway",
            _ => return,
        };
        let is_due = lock(&self.0)[&id] == place;
        assert!(!is_due, "a bug in the {place}");
    }
}

impl ReportWriter for Buggy {
    fn write_attempt(&self, evidence: &Evidence, _: &Path) -> io::Result<()> {
        assert!(evidence.start.case_id != "report", "a bug in the report");
        Ok(())
    }

    fn case_decided(&self, _: &Run, _: usize, _: &str, _: Evidence) {}

    fn write_run(&self, _: &StoredRun) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_panic_in_one_attempt_is_its_error_and_the_run_goes_on() {
    let root = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| create_new(&root.path().join(path), text).unwrap();
    write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2024'\n[workspace]");
    write("src/lib.rs", "");
    for id in ["gateway", "report", "step", "unharmed"] {
        let case = "agent = 'builtin'\nobjective = 'x'\nmocks.llm.default_response = 'hi'\nassertions = [{ type = 'responds' }]";
        write(&format!("tests/ai/suites/scenario/{id}.test.toml"), case);
    }
    let cargo =
        CargoFlags { manifest_path: Some(root.path().join("Cargo.toml")), ..CargoFlags::default() };
    let project = crate::project::cargo::load(&cargo, None).unwrap();
    let (mut loaded, mut problems) =
        Loaded::subjects(project, &LoadFlags::default(), &Arc::default()).await.ok().unwrap();
    loaded.read_cases(&mut problems);
    let options = Options { throwaway: Some(root.path().join("report")), ..Options::default() };
    let (plan, buggy) =
        (Plan::new(&loaded, &|_, _| true, options).unwrap(), Arc::new(Buggy::default()));
    let stored = execute(&loaded, plan, buggy.clone(), buggy, &Interrupts::listen().unwrap())
        .await
        .unwrap()
        .stored;

    let statuses: Vec<_> = stored.run.cases.iter().map(|case| case.case_status).collect();
    assert_eq!(statuses, [Status::Error, Status::Error, Status::Error, Status::Passed]);
    for case in &stored.run.cases[..3] {
        let logged =
            stored.deciding_attempt(case).map(|(_, it)| it.facts.errors[0].message.clone());
        let message = logged.or(case.reason.clone()).unwrap();
        assert!(message.ends_with(&format!("a bug in the {}", case.key.case_id)), "{message}");
    }
}
