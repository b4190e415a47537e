//! Tokens and their cost.

use crate::conversation::Usage;

/// Tokens and dollars. One unknown part makes a sum unknown.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

impl Default for Spend {
    fn default() -> Self {
        Self { input_tokens: Some(0), output_tokens: Some(0), cost_usd: Some(0.0) }
    }
}

impl Spend {
    pub fn of(usage: Option<Usage>, cost_usd: Option<f64>) -> Self {
        Self {
            input_tokens: usage.map(|it| it.input_tokens),
            output_tokens: usage.map(|it| it.output_tokens),
            cost_usd,
        }
    }

    pub fn tokens(self) -> Option<u64> {
        Some(self.input_tokens?.saturating_add(self.output_tokens?))
    }
}

impl std::iter::Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let add = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        parts.fold(Self::default(), |sum, part| Self {
            input_tokens: add(sum.input_tokens, part.input_tokens),
            output_tokens: add(sum.output_tokens, part.output_tokens),
            // Rounded, so that 0.1 + 0.2 dollars is within a limit of 0.3.
            cost_usd: sum.cost_usd.zip(part.cost_usd).map(|(a, b)| ((a + b) * 1e12).round() / 1e12),
        })
    }
}
