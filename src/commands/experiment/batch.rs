//! Runs one batch of variants, and reads each attempt as soon as it has ended.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::DeflateEncoder;
use tokio::sync::mpsc;

use super::findings::id_of;
use super::{Runner, Shown, Tried};
use crate::base::stack_trace::gist;
use crate::base::sync::lock;
use crate::commands::Outcome;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseKey;
use crate::evidence::observer::{AttemptEnd, Observer};
use crate::evidence::{ErrorCode, log};
use crate::ui;

/// Passes on each attempt's case and folder. `None` is the end, since a watcher may outlast the run and keep a sender.
struct Endings(mpsc::UnboundedSender<Option<(CaseKey, String)>>);

impl Observer for Endings {
    fn attempt_ended(&self, attempt: &AttemptEnd<'_>) {
        let _ = self.0.send(Some((attempt.key.clone(), attempt.folder.to_owned())));
    }
}

impl Runner<'_> {
    /// After an interruption, those that did not end are left with no symptom.
    pub(super) async fn try_batch(
        &self,
        batch: &mut [&mut Tried<'_>],
        is_hurried: bool,
    ) -> Outcome<()> {
        let mut cases = Vec::new();
        for it in batch.iter_mut() {
            let mut case = it.case(it.base.case.id.clone());
            case.timeout = self.timeout(&it.base, is_hurried && !it.variant.is_slow);
            cases.push((it.base.member, case));
        }
        let (mut plan, keys) = self.plan(cases)?;
        let _folder = self.context.throw_away(self.loaded, &mut plan)?;
        let mut open: HashMap<_, _> = keys.into_iter().zip(batch).collect();
        let (sender, mut endings) = mpsc::unbounded_channel();
        let reading = async {
            while let Some(Some((key, folder))) = endings.recv().await {
                if let Some(tried) = open.remove(&key) {
                    self.read(tried, &self.loaded.project.root.join(folder), is_hurried);
                }
            }
        };
        let running = async {
            let ran = self
                .context
                .run_observed(self.loaded, plan, Arc::new(Endings(sender.clone())))
                .await;
            let _ = sender.send(None);
            ran
        };
        tokio::join!(running, reading).0?;
        for tried in open.into_values() {
            tried.shown = Shown::by(tried, None);
        }
        Ok(())
    }

    fn read(&self, tried: &mut Tried<'_>, folder: &Path, is_hurried: bool) {
        let evidence = Evidence::read(folder).ok();
        if self.context.interrupts.has_come()
            && evidence
                .as_ref()
                .is_none_or(|it| it.finish.case_error_code == ErrorCode::Interrupted)
        {
            return;
        }
        tried.shown = Shown::by(tried, evidence.as_ref());
        tried.shown.was_hurried =
            is_hurried && !tried.variant.is_slow && tried.base.duration.is_some();
        if !tried.shown.symptoms.is_empty() {
            tried.shown.log = deflated(&folder.join(log::FILE_NAME)).ok();
        }
        tried.shown.facts =
            evidence.filter(|_| tried.variant.is_a_rehearsal).map(|it| Arc::new(it.facts));
        self.announce(tried);
    }

    /// Only what no later attempt can explain away.
    fn announce(&self, tried: &Tried<'_>) {
        let mut announced = lock(&self.announced);
        let Some(announced) = announced
            .as_mut()
            .filter(|_| !tried.shown.needs_more_time() && !tried.variant.presumes_a_gate)
        else {
            return;
        };
        for symptom in tried.shown.symptoms.iter().filter(|it| {
            it.is_certain && !it.is_advice && !it.is_of(crate::check::rules::NO_DECOY_READ.name)
        }) {
            let id = id_of(tried, symptom);
            if tried.waiver_for(symptom).is_none() && announced.insert(id.clone()) {
                ui::status(
                    "Found",
                    &ui::REDACTOR.text(&format!("{id}: {}", gist(&symptom.what, 200))),
                );
            }
        }
    }
}

fn deflated(path: &Path) -> io::Result<Arc<[u8]>> {
    let mut bytes = Vec::new();
    DeflateEncoder::new(File::open(path)?, Compression::fast()).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}
