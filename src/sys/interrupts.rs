//! Ctrl-C, TERM and HUP. The first ends the run in good order; the second ends it at once.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::base::sync::spawn;

#[derive(Clone)]
pub struct Interrupts {
    count: watch::Receiver<usize>,
    ignores_ctrl_c: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        let (sender, count) = watch::channel(0);
        let ignores_ctrl_c = Arc::<AtomicBool>::default();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, sender) = (signal(kind)?, sender.clone());
            let ignores_ctrl_c = Arc::clone(&ignores_ctrl_c);
            spawn(async move {
                while signals.recv().await.is_some() {
                    if kind != SignalKind::interrupt() || !ignores_ctrl_c.load(Ordering::Relaxed) {
                        sender.send_modify(|count| *count += 1);
                    }
                }
            });
        }
        Ok(Self { count, ignores_ctrl_c })
    }

    pub fn leave_ctrl_c_to_a_debugger(&self) {
        self.ignores_ctrl_c.store(true, Ordering::Relaxed);
    }

    pub fn has_come(&self) -> bool {
        *self.count.borrow() > 0
    }

    pub async fn first(&self) {
        self.nth(1).await;
    }

    pub async fn second(&self) {
        self.nth(2).await;
    }

    async fn nth(&self, wanted: usize) {
        if self.count.clone().wait_for(|count| *count >= wanted).await.is_err() {
            std::future::pending().await
        }
    }
}
