//! The money that a whole run may spend on live requests.

use std::sync::Mutex;

use crate::base::sync::lock;
use crate::base::text::dollars;

pub struct Budget {
    cap: Option<f64>,
    spent: Mutex<f64>,
}

impl Budget {
    pub fn new(cap: Option<f64>) -> Self {
        Self { cap, spent: Mutex::new(0.0) }
    }

    pub fn is_capped(&self) -> bool {
        self.cap.is_some()
    }

    /// An unknown cost could be any, so it uses up the budget.
    pub fn charge(&self, cost: Option<f64>) {
        *lock(&self.spent) += cost.unwrap_or(f64::INFINITY);
    }

    /// Why no further request may start, if none may.
    pub fn exhausted(&self) -> Option<String> {
        let (cap, spent) = (self.cap?, *lock(&self.spent));
        match spent {
            f64::INFINITY => {
                Some("--max-cost cannot be kept, since a request's cost is unknown".to_owned())
            }
            _ if spent + 1e-12 >= cap => Some(format!(
                "the run has spent {} of its --max-cost of {}",
                dollars(spent),
                dollars(cap)
            )),
            _ => None,
        }
    }
}
