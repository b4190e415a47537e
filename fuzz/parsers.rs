//! Gives each input to the four parsers that are ours. They belong to the binary, so they are
//! compiled here from its sources.

#![no_main]
#![allow(dead_code, unused_imports, reason = "only the parsers of these modules are used")]

#[path = "../src/workspace/dotenv.rs"]
mod dotenv;
#[path = "../src/limits.rs"]
mod limits;
#[path = "../src/source/mod.rs"]
mod source;
#[path = "../src/model/wire/sse.rs"]
mod sse;
#[path = "../src/text.rs"]
mod text;

use source::variables::{Variables, escape};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let events = |read_size: usize| {
        let mut decoder = sse::Decoder::default();
        let events: Vec<_> = bytes.chunks(read_size).flat_map(|read| decoder.push(read)).collect();
        (events, decoder.finish())
    };
    assert_eq!(events(1), events(usize::MAX));

    let text = String::from_utf8_lossy(bytes);
    if let Err(error) = dotenv::parse(&text, &Default::default()) {
        assert!((1..=text.lines().count()).contains(&error.line));
    }
    if let Ok(duration) = source::parse_duration(&text) {
        let shown = source::parse_duration(&source::show_duration(duration));
        assert_eq!(shown.map(|it| it.as_millis()), Ok(duration.as_millis()));
    }
    let mut variables = Variables::default();
    variables.set("a", serde_json::json!({"b": [1, "${{ a }}"]}));
    let _ = variables.text(&text);
    assert_eq!(variables.text(&escape(&text)).as_deref(), Ok(&*text));
});
