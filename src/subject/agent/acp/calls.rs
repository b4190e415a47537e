//! The tool calls that an agent tells of, and which of the model's calls each one is. The protocol requires only an
//! id and a title of a call, and the id need not be the model's.

use std::path::Path;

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

/// One call, as the agent's updates have described it so far.
pub struct Told {
    pub fields: Value,
    /// The model's call that it is, once that is known.
    pub asked: Option<ToolCall>,
    pub decision: Option<Decision>,
    pub is_logged: bool,
}

/// The evidence fits calls of several tools equally well.
pub struct Ambiguous;

impl Told {
    pub fn new() -> Self {
        Self { fields: json!({}), asked: None, decision: None, is_logged: false }
    }

    /// An update carries only what has changed.
    pub fn update(&mut self, changes: &Value) {
        let given = changes.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        given.for_each(|(key, value)| self.fields[key] = value.clone());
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
        self.asked.as_ref().map_or_else(own, |call| (call.name.clone(), call.args.clone()))
    }

    pub fn only_reads(&self) -> bool {
        matches!(self.text("kind"), "read" | "search" | "think")
    }

    pub fn output(&self) -> Value {
        let texts =
            items(&self.fields["content"]).iter().filter_map(|it| it["content"]["text"].as_str());
        let text = texts.collect::<Vec<_>>().join("\n");
        self.fields.get("rawOutput").filter(|_| text.is_empty()).cloned().unwrap_or(text.into())
    }

    /// How well `call` fits, strongest evidence first. `None` if it cannot be this one.
    fn fit(&self, call: &ToolCall) -> Option<[bool; 5]> {
        let (id, name, title) = (self.text("toolCallId"), self.text("name"), self.text("title"));
        let is_same_id = id == call.id
            || id.strip_suffix(&call.id).is_some_and(|front| front.ends_with(['_', ':', '-']));
        let has_name = [name, title].contains(&call.name.as_str())
            || id.starts_with(&format!("{}_", call.name));
        let paths = items(&self.fields["locations"])
            .iter()
            .chain(items(&self.fields["content"]))
            .filter_map(|it| it["path"].as_str());
        let is_mentioned = |text: &String| {
            !text.is_empty()
                && (paths.clone().any(|path| Path::new(path).ends_with(text))
                    || format!(" {title} ").contains(&format!(" {text} ")))
        };
        let lowercase = call.name.to_lowercase();
        let kinds = || {
            KINDS.iter().filter(|(_, words)| words.split(' ').any(|word| lowercase.contains(word)))
        };
        let is_of_kind = kinds().any(|(kind, _)| *kind == self.text("kind"));
        let evidence = [
            is_same_id,
            self.fields["rawInput"] == call.args,
            has_name,
            strings_in(&call.args).iter().any(is_mentioned),
            is_of_kind,
        ];
        // A read that the agent makes unasked must not be taken for the model's write, or the other way round.
        let is_of_other_kind = !is_of_kind
            && kinds().next().is_some()
            && self.only_reads() != kinds().all(|(kind, _)| matches!(*kind, "read" | "search"))
            && KINDS.iter().any(|(kind, _)| *kind == self.text("kind"));
        let is_ruled_out = !name.is_empty() && name != call.name || is_of_other_kind;
        (!is_ruled_out || evidence[..3].contains(&true)).then_some(evidence)
    }

    /// Finds it among `candidates`. Of calls of one tool that fit equally well, it is the first.
    pub fn identify(&mut self, candidates: &[ToolCall]) -> Result<(), Ambiguous> {
        let best = candidates.iter().filter_map(|call| self.fit(call)).max();
        let mut fitting = candidates.iter().filter(|call| best.is_some() && self.fit(call) == best);
        let first = fitting.next();
        let is_ambiguous = fitting.any(|other| first.is_some_and(|first| first.name != other.name));
        self.asked = first.cloned();
        if is_ambiguous { Err(Ambiguous) } else { Ok(()) }
    }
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
            let mut told = Told::new();
            told.update(&fields);
            told.identify(&asked).ok().map(|()| told.asked.map(|it| it.id).unwrap_or_default())
        };
        assert_eq!(found(json!({"toolCallId": "c3", "kind": "read"})).unwrap(), "c3");
        assert_eq!(found(json!({"rawInput": {"path": "c"}})).unwrap(), "c4");
        assert_eq!(found(json!({"kind": "edit", "locations": [{"path": "/w/b"}]})).unwrap(), "c3");
        assert_eq!(found(json!({"kind": "edit", "title": "Writing to a"})).unwrap(), "c2");
        assert_eq!(found(json!({"name": "another_tool"})).unwrap(), "");
        assert_eq!(found(json!({"title": "Something"})), None);
    }
}
