//! What must hold for any input to the parsers that are ours. They belong to the binary, so they are compiled here
//! from its sources.

#![allow(dead_code, unused_imports, reason = "only the parsers of these modules are used")]

#[path = "../src/base"]
mod base {
    pub mod compare;
    pub mod json;
    pub mod limits;
    pub mod memo;
    pub mod redact;
    pub mod text;
}
#[path = "../src/conversation/mod.rs"]
mod conversation;
#[path = "../src/project/dotenv.rs"]
mod dotenv;
#[path = "../src/evidence"]
mod evidence {
    #[path = "events/http.rs"]
    mod http;
    mod ids;
    mod logged_message;
    mod words;
    pub use http::Sent;
    pub use logged_message::LoggedMessage;
    pub use words::{ErrorCode, Role};
}
#[path = "../src/workdir/git_index.rs"]
mod git_index;
#[path = "../src/sys/watcher/linux/lookup.rs"]
mod lookup;
#[path = "../src/model"]
mod model {
    pub mod common {
        pub mod shared;
    }
    pub mod dialect;
    pub mod source {
        pub mod recording {
            pub mod file;
            pub mod types;
        }
    }
}
#[path = "../src/protocol/mod.rs"]
mod protocol;
#[path = "../src/case/request_pattern.rs"]
mod request_pattern;
#[path = "../src/source/mod.rs"]
mod source;
#[path = "../src/trace/mod.rs"]
mod trace;

use model::dialect::translate::Translator;
use model::dialect::{self, Assembler, DIALECTS};
use model::source::recording::{file, types::Recording};
use serde_json::{Value, json};
use source::rows::{self, Columns};
use source::variables::{Variables, escape};

pub fn sse(bytes: &[u8]) {
    for api in DIALECTS {
        let reply = |read_size: usize| {
            let (mut assembler, mut events) = (Assembler::new(api), Vec::new());
            for read in bytes.chunks(read_size) {
                assembler.push_and_watch(read, |event| events.push(api.spoken_in(event)));
            }
            assembler.end_of_bytes();
            (events, assembler.reply())
        };
        assert_eq!(reply(1), reply(usize::MAX));
    }
}

/// Whatever one API's reader takes for a request is refused or written for each of the others.
pub fn requests(bytes: &[u8]) {
    let Ok(body) = base::json::parse::<Value>(bytes) else { return };
    for request in DIALECTS.iter().filter_map(|from| from.read_request(&mut body.clone()).ok()) {
        for to in DIALECTS {
            if let Ok(mut sent) = Translator::new(to).request(&request, "model", false) {
                assert!(sent.body.is_object());
                to.normalise(&mut sent.body);
            }
        }
    }
}

/// A reply has the same text and calls when it is streamed.
pub fn replies(bytes: &[u8]) {
    let Ok(body) = base::json::parse::<Value>(bytes) else { return };
    for api in DIALECTS {
        let Ok(reply) = dialect::read_reply_as_sent(api, &body, 1) else { continue };
        let written = api.write_reply(&reply, &Default::default(), "model", 1);
        let mut assembler = Assembler::new(api);
        let chunks = dialect::write_stream(api, &written, &Default::default()).into_chunks();
        for chunk in chunks {
            assembler.push(&chunk);
        }
        assembler.end_of_bytes();
        let gist = |body: &Value| {
            let message = dialect::read_reply_as_sent(api, body, 1).ok()?.message;
            Some((message.text(), message.calls().count()))
        };
        assert_eq!(assembler.reply().as_ref().and_then(gist), gist(&written));
    }
}

/// The bytes are the exchanges of a recording. One that opens, in either format, is the same when written again.
pub fn recording(bytes: &[u8]) {
    let Ok(exchanges) = base::json::parse::<Value>(bytes) else { return };
    let open = |version: u32, exchanges: &Value| {
        file::decode(
            json!({"formatVersion": version, "caseId": "", "model": "", "exchanges": exchanges}),
        )
    };
    let traffic = |recording: &Recording| -> Vec<_> {
        recording.exchanges.iter().map(|it| (it.request.whole(), it.response.clone())).collect()
    };
    for first in [1, 2].into_iter().filter_map(|version| open(version, &exchanges).ok()) {
        let mut written = file::encode_exchanges(&first.exchanges).unwrap();
        for item in &mut written {
            file::split_lines(item);
        }
        assert_eq!(traffic(&open(2, &written.into()).unwrap()), traffic(&first));
    }
}

pub fn dataset(text: &str) {
    let file = source::SourceFile::new("rows", text);
    for required in [vec![], vec!["a".to_owned()]] {
        let columns = Columns { required, ..Columns::default() };
        for rows in rows::EXTENSIONS.iter().filter_map(|it| rows::read(&file, it, &columns).ok()) {
            let ids: std::collections::HashSet<_> = rows.iter().map(|row| &row.id).collect();
            assert_eq!(ids.len(), rows.len());
            assert!(rows.is_sorted_by_key(|row| row.line));
            let is_whole =
                |row: &rows::Row| columns.required.iter().all(|it| row.values().contains_key(it));
            assert!(rows.iter().all(is_whole));
        }
    }
}

pub fn git_index(bytes: &[u8]) {
    assert!(git_index::staged(bytes).is_none_or(|staged| staged.len() <= bytes.len()));
}

pub fn trace(text: &str) {
    let ids = || {
        trace::read(text)
            .ok()
            .map(|it| Vec::from_iter(it.conversations.into_iter().map(|it| it.id)))
    };
    assert_eq!(ids(), ids());
}

pub fn lookup(bytes: &[u8]) {
    assert!(lookup::name_in(bytes).is_none_or(|name| name.len() < bytes.len()));
}

/// A URL, taken as a pattern, fits itself.
pub fn request_pattern(text: &str) {
    let _ = request_pattern::Target::parse(text);
    let Ok(mut url) = url::Url::parse(&format!("https://a.test/{text}")) else { return };
    url.set_fragment(None);
    let sent =
        evidence::Sent { method: "GET".to_owned(), url: url.to_string(), ..Default::default() };
    assert!(request_pattern::Target::parse(&format!("GET {url}")).unwrap().fits(&sent));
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
    variables.set("a", json!({"b": [1, "${{ a }}"]}));
    assert_eq!(variables.text(text).is_ok(), variables.value(&text.into()).is_ok());
    assert_eq!(variables.text(&escape(text)).as_deref(), Ok(text));
}
