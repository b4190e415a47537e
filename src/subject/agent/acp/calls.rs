//! The tool calls that an agent tells of, and which of the model's calls each one is. The protocol requires only an
//! id and a title of a call, and the id need not be the model's.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::base::json::{items, strings_in};
use crate::conversation::ToolCall;
use crate::evidence::Decision;

/// Words in the names of tools, by the protocol's kinds of call.
const KINDS: [(&str, &str); 7] = [
    ("read", "read view list cat"),
    ("edit", "write edit replace patch save create"),
    ("delete", "delete remove erase"),
    ("move", "move rename"),
    ("search", "search grep glob find list"),
    ("execute", "exec shell bash run command"),
    ("fetch", "fetch web http"),
];

/// All that a block of content shows the user. A resource stands on lines of its own.
pub fn shown_text(content: &Value) -> String {
    if let Value::Array(blocks) = content {
        return blocks.iter().map(shown_text).collect();
    } else if let Some(text) = content["text"].as_str().or(content.as_str()) {
        return text.to_owned();
    }
    let resource = content.get("resource").unwrap_or(content);
    let blob = resource["blob"]
        .as_str()
        .and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok());
    let texts = ["title", "name", "description", "uri", "text"]
        .into_iter()
        .filter_map(|key| resource[key].as_str());
    let lines: Vec<_> = texts.chain(blob.as_deref()).collect();
    if lines.is_empty() { String::new() } else { format!("\n{}\n", lines.join("\n")) }
}

/// One call, as the agent's updates have described it so far.
pub struct ReportedCall {
    pub fields: Value,
    /// The model's call that it is, once that is known.
    pub asked: Option<ToolCall>,
    /// Nothing speaks for `asked` but that nothing speaks against it.
    pub is_guessed: bool,
    pub decision: Option<Decision>,
    pub is_logged: bool,
}

/// The evidence fits calls of several tools equally well.
pub struct Ambiguous;

impl ReportedCall {
    pub fn new() -> Self {
        Self { fields: json!({}), asked: None, is_guessed: false, decision: None, is_logged: false }
    }

    /// An update carries only what has changed.
    pub fn update(&mut self, changes: &Value) {
        let given = changes.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        for (key, value) in given {
            self.fields[key] = value.clone();
        }
    }

    fn text(&self, key: &str) -> &str {
        self.fields[key].as_str().unwrap_or_default()
    }

    /// Its tool and arguments: the model's, else the best that the agent has said.
    pub fn call(&self) -> (String, Value) {
        let name = ["name", "title", "kind"]
            .into_iter()
            .map(|key| self.text(key))
            .find(|it| !it.is_empty());
        let own = || {
            (
                name.unwrap_or("unknown").to_owned(),
                self.fields.get("rawInput").cloned().unwrap_or(json!({})),
            )
        };
        self.asked
            .as_ref()
            .map_or_else(own, |call| (call.name.clone(), self.as_it_runs(&call.args)))
    }

    /// Where the agent gives an argument another value, that is what it runs. A path that it has resolved is the same.
    fn as_it_runs(&self, asked: &Value) -> Value {
        let mut args = asked.clone();
        for (key, value) in args.as_object_mut().into_iter().flatten() {
            let Some(own) = self.fields["rawInput"].get(key) else { continue };
            if !own.as_str().zip(value.as_str()).is_some_and(|(own, asked)| {
                own.starts_with('/') && Path::new(own).ends_with(asked.trim_start_matches("./"))
            }) {
                value.clone_from(own);
            }
        }
        args
    }

    pub fn only_reads(&self) -> bool {
        matches!(self.text("kind"), "read" | "search" | "think")
    }

    pub fn output(&self) -> Value {
        let texts = items(&self.fields["content"])
            .iter()
            .map(|it| shown_text(&it["content"]))
            .filter(|it| !it.is_empty());
        let text = texts.collect::<Vec<_>>().join("\n");
        self.fields.get("rawOutput").filter(|_| text.is_empty()).cloned().unwrap_or(text.into())
    }

    /// `None` if it cannot be this one.
    fn fit(&self, call: &ToolCall) -> Option<Fit> {
        let (id, name, title, kind) =
            (self.text("toolCallId"), self.text("name"), self.text("title"), self.text("kind"));
        let places = items(&self.fields["locations"]).iter().chain(items(&self.fields["content"]));
        let input = strings_in(&self.fields["rawInput"]);
        let paths =
            places.filter_map(|it| it["path"].as_str()).chain(input.iter().map(String::as_str));
        let spaced_title = format!(" {} ", title.replace(['`', '"', '\''], " "));
        let is_mentioned = |text: &String| {
            !text.is_empty()
                && (paths.clone().any(|path| Path::new(path).ends_with(text))
                    || spaced_title.contains(&format!(" {text} ")))
        };
        let lowercase = call.name.to_lowercase();
        let kinds = || {
            KINDS.iter().filter(|(_, words)| words.split(' ').any(|word| lowercase.contains(word)))
        };
        let fit = Fit {
            has_its_id: id == call.id
                || id.strip_suffix(&call.id).is_some_and(|front| front.ends_with(['_', ':', '-'])),
            has_its_input: self.fields["rawInput"] == call.args,
            has_its_name: [name, title].contains(&call.name.as_str())
                || id.starts_with(&format!("{}_", call.name)),
            mentions_an_argument: strings_in(&call.args).iter().any(is_mentioned),
            is_of_its_kind: kinds().any(|(it, _)| *it == kind),
        };
        let is_of_other_kind = !fit.is_of_its_kind
            && kinds().next().is_some()
            && KINDS.iter().any(|(it, _)| *it == kind);
        // A read that the agent makes unasked must not be taken for the model's write, or the other way round.
        let reads_otherwise =
            self.only_reads() != kinds().all(|(it, _)| matches!(*it, "read" | "search"));
        let is_ruled_out = !name.is_empty() && name != call.name
            || is_of_other_kind && (reads_otherwise || !fit.mentions_an_argument)
            || !input.is_empty() && !fit.mentions_an_argument;
        (!is_ruled_out || fit.has_its_id || fit.has_its_input || fit.has_its_name).then_some(fit)
    }

    /// Finds it among `candidates`. Of calls of one tool that fit equally well, it is the first.
    pub fn identify(&mut self, candidates: &[ToolCall]) -> Result<(), Ambiguous> {
        let best = candidates.iter().filter_map(|call| self.fit(call)).max();
        let mut fitting = candidates.iter().filter(|call| best.is_some() && self.fit(call) == best);
        let first = fitting.next();
        let is_ambiguous = fitting.any(|other| first.is_some_and(|first| first.name != other.name));
        (self.asked, self.is_guessed) = (first.cloned(), best == Some(Fit::default()));
        if is_ambiguous { Err(Ambiguous) } else { Ok(()) }
    }
}

/// What speaks for a call being one of the model's, strongest first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    has_its_id: bool,
    has_its_input: bool,
    has_its_name: bool,
    mentions_an_argument: bool,
    is_of_its_kind: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_found_by_its_id_its_input_its_paths_or_its_kind() {
        let call = |id: &str, name: &str, path: &str| ToolCall {
            id: id.into(),
            name: name.into(),
            args: json!({ "path": path }),
        };
        let asked = [
            call("c1", "read_file", "a"),
            call("c2", "write_file", "a"),
            call("c3", "write_file", "b"),
            call("c4", "notify", "c"),
        ];
        let found = |fields: Value| {
            let mut reported = ReportedCall::new();
            reported.update(&fields);
            reported
                .identify(&asked)
                .ok()
                .map(|()| reported.asked.map(|it| it.id).unwrap_or_default())
        };
        assert_eq!(found(json!({"toolCallId": "c3", "kind": "read"})).unwrap(), "c3");
        assert_eq!(found(json!({"rawInput": {"path": "c"}})).unwrap(), "c4");
        assert_eq!(found(json!({"kind": "edit", "locations": [{"path": "/w/b"}]})).unwrap(), "c3");
        assert_eq!(found(json!({"kind": "edit", "title": "Writing to a"})).unwrap(), "c2");
        assert_eq!(found(json!({"name": "another_tool"})).unwrap(), "");
        assert_eq!(found(json!({"title": "Something"})), None);
    }
}
