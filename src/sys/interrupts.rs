//! Ctrl-C, TERM and HUP. The first ends the run in good order; the second ends it at once.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Interrupts(watch::Receiver<usize>);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        let (sender, count) = watch::channel(0);
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, sender) = (signal(kind)?, sender.clone());
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    sender.send_modify(|count| *count += 1);
                }
            });
        }
        Ok(Self(count))
    }

    pub fn has_come(&self) -> bool {
        *self.0.borrow() > 0
    }

    pub async fn first(&self) {
        self.nth(1).await;
    }

    pub async fn second(&self) {
        self.nth(2).await;
    }

    async fn nth(&self, wanted: usize) {
        if self.0.clone().wait_for(|count| *count >= wanted).await.is_err() {
            std::future::pending().await
        }
    }
}
