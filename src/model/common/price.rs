//! What tokens cost: the package's `prices`, else the bundled list.

use std::collections::BTreeMap;

use genai_prices::{PriceRequest, UsageKey};

use crate::conversation::Usage;
use crate::project::settings::Price;

/// The model name in a scenario that names none.
pub const SCRIPTED_MODEL: &str = "scripted";

/// `None` if the price is unknown, which is never the same as free.
pub fn cost(
    own_prices: &BTreeMap<String, Price>,
    model: &str,
    usage: Usage,
    service_tier: Option<&str>,
) -> Option<f64> {
    let (input, output) = (usage.input_tokens as f64, usage.output_tokens as f64);
    if let Some(price) = own_prices.get(model) {
        let searches = usage.web_searches + usage.file_searches;
        let per_thousand = price.searches.or((searches == 0).then_some(0.0))?;
        return Some(
            (input * price.input + output * price.output) / 1e6
                + searches as f64 * per_thousand / 1e3,
        );
    }
    // Decoding the bundled list takes longer than a whole scenario.
    if model == SCRIPTED_MODEL || usage.other_billed_calls > 0 {
        return None;
    }
    let parts = [
        (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens),
        (UsageKey::CACHE_WRITE_1H_TOKENS, usage.long_cache_write_tokens),
        (UsageKey::INPUT_AUDIO_TOKENS, usage.audio_input_tokens),
        (UsageKey::OUTPUT_AUDIO_TOKENS, usage.audio_output_tokens),
        (UsageKey::CACHE_AUDIO_READ_TOKENS, usage.cached_audio_tokens),
        (UsageKey::INPUT_IMAGE_TOKENS, usage.image_input_tokens),
        (UsageKey::INPUT_VIDEO_TOKENS, usage.video_input_tokens),
    ];
    let at_their_own_rate = [
        (UsageKey::OUTPUT_IMAGE_TOKENS, usage.image_output_tokens),
        (UsageKey::WEB_SEARCHES, usage.web_searches),
        (UsageKey::STORAGE_SEARCHES, usage.file_searches),
    ];
    let mut billed = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, input),
        (UsageKey::OUTPUT_TOKENS, output),
    ]);
    for (key, tokens) in parts.into_iter().filter(|(_, tokens)| *tokens > 0) {
        billed.insert(key, tokens as f64);
    }
    let mut total = listed_price(model, &billed, service_tier)?;
    for (key, count) in at_their_own_rate.into_iter().filter(|(_, count)| *count > 0) {
        billed.insert(key, count as f64);
        // If it costs no more, the list has no rate for it.
        total = listed_price(model, &billed, service_tier).filter(|with_it| *with_it > total)?;
    }
    // The list bills some models by the hour, and has no rate for their tokens.
    let by_time = genai_prices::Usage::from([
        (UsageKey::AUDIO_SECONDS, 60.0),
        (UsageKey::INPUT_AUDIO_SECONDS, 60.0),
    ]);
    let is_billed_otherwise =
        || listed_price(model, &by_time, None).is_some_and(|price| price > 0.0);
    (total > 0.0 || !is_billed_otherwise()).then_some(total)
}

/// Else the first reply would load it, and every attempt beside that one would wait in its own time.
pub fn load_list() {
    let _ = genai_prices::Calculator::bundled();
}

fn listed_price(
    model: &str,
    usage: &genai_prices::Usage,
    service_tier: Option<&str>,
) -> Option<f64> {
    let request = || {
        let mut request = PriceRequest::new(model, usage);
        request.price_context.extend(service_tier.map(|tier| ("service_tier", tier)));
        request
    };
    let as_routed = || genai_prices::calculate(&request().with_provider_id("openrouter")).ok();
    let price =
        genai_prices::calculate(&request()).ok().or_else(|| model.contains('/').then(as_routed)?);
    price.map(|price| price.total_price)
}

pub fn how_to_set(model: &str) -> String {
    format!(
        "the price of the model `{model}` is unknown; set it in dollars per million tokens under \
         the settings: prices.\"{model}\" = {{ input = 0.15, output = 0.60 }}; if the provider searches, add \
         `searches`, in dollars per thousand"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_prices_win_over_bundled_ones_and_an_unknown_model_has_none() {
        let usage = Usage::new(1_000_000, 1_000_000);
        assert_eq!(cost(&BTreeMap::new(), "gpt-4o-mini", usage, None), Some(0.75));
        let own =
            [("gpt-4o-mini".to_owned(), Price { input: 1.0, output: 2.0, searches: None })].into();
        assert_eq!(cost(&own, "gpt-4o-mini", usage, None), Some(3.0));
        assert_eq!(cost(&own, "my-own-model", usage, None), None);
    }

    #[test]
    fn all_that_is_billed_counts_and_a_model_with_no_token_rate_has_no_price() {
        let (plain, listed) = (Usage::new(1000, 100), |model, usage, tier| {
            cost(&BTreeMap::new(), model, usage, tier)
        });
        assert!(listed("gpt-5", plain, Some("priority")) > listed("gpt-5", plain, Some("default")));
        assert!(
            listed("gpt-5.6-sol", Usage { cache_write_tokens: 900, ..plain }, None)
                > listed("gpt-5.6-sol", plain, None)
        );
        assert!(
            listed("gpt-audio", Usage { audio_input_tokens: 900, ..plain }, None)
                > listed("gpt-audio", plain, None)
        );
        assert_eq!(listed("gpt-transcribe", plain, None), None);
        let searching = Usage { web_searches: 8, ..plain };
        assert!(listed("claude-sonnet-4-6", searching, None) > Some(0.08));
        assert!(
            listed(
                "gemini-3.1-flash-image",
                Usage { image_output_tokens: 1120, ..Usage::new(10, 1120) },
                None
            ) > Some(0.06)
        );
        assert_eq!(listed("deepseek-chat", searching, None), None);
        assert_eq!(listed("gpt-5", Usage { other_billed_calls: 1, ..plain }, None), None);
    }
}
