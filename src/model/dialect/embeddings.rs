//! Embeddings with no model: each word of a text adds to a few places of its vector, so texts that share words are close.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::base::json::{items, strings_in};
use crate::base::text::stable_hash;

const MOST_DIMENSIONS: usize = 8192;
/// With several, two words hardly ever have the same places.
const PLACES_PER_WORD: usize = 4;

/// A client may send the numbers of tokens in the place of a text.
fn words_of(input: &Value) -> Vec<String> {
    let Some(text) = input.as_str() else {
        return items(input).iter().map(Value::to_string).collect();
    };
    let text = text.to_lowercase();
    // Chinese and Japanese have no spaces between their words.
    let is_a_word_itself = |c: char| ('\u{3040}'..='\u{9fff}').contains(&c);
    let runs = text
        .split(|c: char| !c.is_alphanumeric())
        .flat_map(|it| it.split_inclusive(is_a_word_itself));
    runs.map(str::to_owned).collect()
}

/// Of length 1.
fn vector(words: &[String], dimensions: usize) -> Vec<f32> {
    let mut sums = vec![0.0_f32; dimensions];
    for word in words {
        let mut places = fastrand::Rng::with_seed(stable_hash(word));
        for _ in 0..PLACES_PER_WORD {
            sums[places.u32(..dimensions as u32) as usize] +=
                if places.bool() { 1.0 } else { -1.0 };
        }
    }
    if sums.iter().all(|it| *it == 0.0) {
        sums[0] = 1.0;
    }
    let length = sums.iter().map(|it| it * it).sum::<f32>().sqrt();
    sums.into_iter().map(|it| it / length).collect()
}

/// As many as the real model gives, since a store may have been made for those.
fn dimensions(asked: &Value, model: &str) -> usize {
    let known = [
        ("3-large", 3072),
        ("gemini-embedding", 3072),
        ("embedding-004", 768),
        ("nomic", 768),
        ("minilm", 384),
    ];
    let of_model = known
        .into_iter()
        .find(|(part, _)| model.to_lowercase().contains(part))
        .map_or(1536, |it| it.1);
    asked.as_u64().map_or(of_model, |it| it as usize).clamp(1, MOST_DIMENSIONS)
}

fn for_openai(request: &Value) -> Value {
    let (input, model) = (&request["input"], request["model"].as_str().unwrap_or_default());
    let is_one = input.is_string() || input[0].is_number();
    let texts: Vec<_> = if is_one { std::slice::from_ref(input) } else { items(input) }
        .iter()
        .map(words_of)
        .collect();
    let entry = |(index, words): (usize, &Vec<String>)| {
        let vector = vector(words, dimensions(&request["dimensions"], model));
        let embedding = match request["encoding_format"] == "base64" {
            true => BASE64_STANDARD
                .encode(vector.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>())
                .into(),
            false => json!(vector),
        };
        json!({"object": "embedding", "index": index, "embedding": embedding})
    };
    let data: Value = texts.iter().enumerate().map(entry).collect();
    json!({"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": 0, "total_tokens": 0}})
}

fn for_gemini(request: &Value, path: &str) -> Value {
    let words = words_of(&strings_in(&request["content"]["parts"]).join(" ").into());
    let asked = request.get("outputDimensionality").unwrap_or(&request["output_dimensionality"]);
    json!({"values": vector(&words, dimensions(asked, path))})
}

/// `None` unless `route` asks for embeddings.
pub fn answer(route: &str, request: &Value) -> Option<Value> {
    match route.rsplit(['/', ':']).next()? {
        "embeddings" => Some(for_openai(request)),
        "embedContent" => Some(json!({"embedding": for_gemini(request, route)})),
        "batchEmbedContents" => Some(
            json!({"embeddings": items(&request["requests"]).iter().map(|it| for_gemini(it, route)).collect::<Value>()}),
        ),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_share_words_are_close() {
        let texts =
            ["How do refunds work?", "Refunds work within 30 days.", "The office is closed.", ""];
        let reply = answer("/embeddings", &json!({"input": texts, "dimensions": 256})).unwrap();
        let of = |index: usize| {
            items(&reply["data"][index]["embedding"]).iter().filter_map(Value::as_f64)
        };
        let cosine = |a, b| of(a).zip(of(b)).map(|(a, b)| a * b).sum::<f64>();
        assert!(
            cosine(0, 1) > 0.3 && cosine(0, 2).abs() < 0.2 && (cosine(3, 3) - 1.0).abs() < 1e-6
        );
        let asked = json!({"requests": [{"content": {"parts": [{"text": texts[0]}]}, "outputDimensionality": 256}]});
        assert_eq!(
            answer("/models/m:batchEmbedContents", &asked).unwrap()["embeddings"][0]["values"],
            reply["data"][0]["embedding"]
        );
    }
}
