//! What must hold for any input to the four parsers that are ours. They belong to the binary, so
//! they are compiled here from its sources.

#![allow(dead_code, unused_imports, reason = "only the parsers of these modules are used")]

#[path = "../src/base"]
mod base {
    pub mod limits;
    pub mod text;
}
#[path = "../src/workspace/dotenv.rs"]
mod dotenv;
#[path = "../src/source/mod.rs"]
mod source;
#[path = "../src/model/dialect/sse.rs"]
mod sse;

use source::variables::{Variables, escape};

pub fn sse(bytes: &[u8]) {
    let events = |read_size: usize| {
        let mut decoder = sse::Decoder::default();
        let events: Vec<_> = bytes.chunks(read_size).flat_map(|read| decoder.push(read)).collect();
        (events, decoder.finish())
    };
    assert_eq!(events(1), events(usize::MAX));
}

pub fn dotenv(text: &str) {
    for error in dotenv::parse(text, &Default::default()).flaws.values() {
        assert!((1..=text.lines().count()).contains(&error.line));
    }
    if !text.contains('\'') {
        let quoted = dotenv::parse(&format!("export A='{text}' # note"), &Default::default());
        assert_eq!(quoted.values["A"], text);
    }
}

pub fn durations(text: &str) {
    if let Ok(duration) = source::parse_duration(text) {
        let shown = source::parse_duration(&source::show_duration(duration));
        assert_eq!(shown.map(|it| it.as_millis()), Ok(duration.as_millis()));
    }
}

pub fn variables(text: &str) {
    let mut variables = Variables::default();
    variables.set("a", serde_json::json!({"b": [1, "${{ a }}"]}));
    assert_eq!(variables.text(text).is_ok(), variables.value(&text.into()).is_ok());
    assert_eq!(variables.text(&escape(text)).as_deref(), Ok(text));
}
