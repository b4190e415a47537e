//! Answers a closed run's requests as the real run's were answered.

use std::sync::{Arc, Mutex};

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};

use super::exchange::{Kept, Stored};
use crate::base::sync::lock;
use crate::evidence::Answerer;

/// The exchanges that have not been used again.
pub struct FirstRun(Mutex<Vec<Arc<Kept>>>);

/// Without a service's port, which is another in each run.
fn target_of(kept: &Kept) -> (&str, Option<&str>, &str) {
    let (sent, service) = (kept.request.sent(), kept.request.service.as_deref());
    let path = service.and_then(|_| sent.url.splitn(4, '/').nth(3));
    (&sent.method, service, path.unwrap_or(&sent.url))
}

impl FirstRun {
    pub fn new(mut kept: Vec<Arc<Kept>>) -> Self {
        kept.retain(|it| it.answered_by != Answerer::Nobody);
        Self(kept.into())
    }

    /// `None` drops the connection. A request that is new gets an empty object.
    pub fn answer(&self, request: &Kept) -> Option<Stored> {
        let mut left = lock(&self.0);
        let has_its_target = |it: &Arc<Kept>| target_of(it) == target_of(request);
        let same = left.iter().position(|it| has_its_target(it) && it.digest == request.digest);
        match same.or_else(|| left.iter().position(has_its_target)) {
            Some(index) => left.remove(index).response.clone(),
            None => {
                let headers = HeaderMap::from_iter([(
                    CONTENT_TYPE,
                    HeaderValue::from_static("application/json"),
                )]);
                Some(Stored { headers, ..Stored::of_text(200, "{}".to_owned()) })
            }
        }
    }
}
