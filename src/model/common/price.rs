//! What tokens cost: the package's `prices`, else the bundled list.

use std::collections::BTreeMap;

use genai_prices::{PriceRequest, UsageKey};

use crate::conversation::Usage;
use crate::workspace::settings::Price;

/// The model name in a scenario that names none.
pub const SCRIPTED_MODEL: &str = "scripted";

/// `None` if the price is unknown, which is never the same as free.
pub fn cost(own_prices: &BTreeMap<String, Price>, model: &str, usage: Usage) -> Option<f64> {
    let (input, output) = (usage.input_tokens as f64, usage.output_tokens as f64);
    if let Some(price) = own_prices.get(model) {
        return Some((input * price.input + output * price.output) / 1e6);
    }
    // Decoding the bundled list takes longer than a whole scenario.
    if model == SCRIPTED_MODEL {
        return None;
    }
    let usage = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, input),
        (UsageKey::OUTPUT_TOKENS, output),
        (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens as f64),
    ]);
    let request = PriceRequest::new(model, &usage);
    let as_routed = || {
        genai_prices::calculate(&PriceRequest::new(model, &usage).with_provider_id("openrouter"))
            .ok()
    };
    let price =
        genai_prices::calculate(&request).ok().or_else(|| model.contains('/').then(as_routed)?);
    price.map(|price| price.total_price)
}

pub fn how_to_set(model: &str) -> String {
    format!(
        "the price of the model `{model}` is unknown; set it in dollars per million tokens under \
         [package.metadata.agent-test]: prices.\"{model}\" = {{ input = 0.15, output = 0.60 }}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_prices_win_over_bundled_ones_and_an_unknown_model_has_none() {
        let usage = Usage { input_tokens: 1_000_000, output_tokens: 1_000_000, cached_tokens: 0 };
        assert_eq!(cost(&BTreeMap::new(), "gpt-4o-mini", usage), Some(0.75));
        let own = [("gpt-4o-mini".to_owned(), Price { input: 1.0, output: 2.0 })].into();
        assert_eq!(cost(&own, "gpt-4o-mini", usage), Some(3.0));
        assert_eq!(cost(&own, "my-own-model", usage), None);
    }
}
