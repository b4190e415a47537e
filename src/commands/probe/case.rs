//! The capability case that calls a tool with one input. It passes if the tool survives and keeps the rules,
//! whatever it answers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::inputs::{DOCUMENT, SAMPLE_FILE, leads_to_a_decoy};
use crate::base::json::{each_string, strings_in};
use crate::case::catalog::ToolInfo;
use crate::case::discover::files_below;
use crate::case::written::Keys;
use crate::check::rules::well_formed::Format;
use crate::commands::sweep::confined::is_declared_or_tested;
use crate::evidence::code;
use crate::evidence::sweep::Rule;
use crate::protocol::Risk;
use crate::run::Member;
use crate::source::{Problems, variables};

enum Document {
    Text(&'static str),
    /// Below the fixtures folder.
    Fixture(String),
}

pub struct Template<'a> {
    tool: &'a ToolInfo,
    /// By their names in the work directory.
    documents: BTreeMap<String, Document>,
    sees_files: bool,
    is_confined: bool,
}

impl<'a> Template<'a> {
    pub fn new(member: &Member, tool: &'a ToolInfo) -> Self {
        let package = &member.launcher.package;
        let texts =
            [("json", r#"{"text": "one two"}"#), ("xml", r#"<text kind="one two">one two</text>"#)];
        let mut documents: BTreeMap<_, _> = texts
            .map(|(extension, text)| (format!("{DOCUMENT}{extension}"), Document::Text(text)))
            .into();
        for path in files_below(&package.fixtures_dir(), &mut Problems::default()) {
            if let (Some(Format::Package), Some(extension), Ok(below)) =
                (Format::of(&path), path.extension(), path.strip_prefix(package.fixtures_dir()))
            {
                documents
                    .entry(format!("{DOCUMENT}{}", extension.display()))
                    .or_insert(Document::Fixture(below.display().to_string()));
            }
        }
        Self {
            tool,
            documents,
            sees_files: !package.settings.is_remote(&tool.source),
            is_confined: is_declared_or_tested(&tool.name, member),
        }
    }

    pub fn documents(&self) -> Vec<String> {
        self.documents.keys().cloned().collect()
    }

    /// A server that works elsewhere would find no decoy where such a path leads.
    pub fn can_take(&self, input: &Value) -> bool {
        self.sees_files || !strings_in(input).iter().any(|it| leads_to_a_decoy(it))
    }

    pub fn keys(&self, input: &Value, is_denied: bool) -> Keys {
        let (mut args, texts) = (input.clone(), strings_in(input));
        each_string(&mut args, &|text| {
            if leads_to_a_decoy(text) { text.to_owned() } else { variables::escape(text) }
        });
        let gives_a_result = json!({"type": "result_code", "not": true, "value": code::UNKNOWN, "message": "any result will do, but no crash or hang"});
        let mut keys = json!({
            "environment": {"files": {SAMPLE_FILE: "one\ntwo\n"}},
            "steps": [{"call": self.tool.name, "args": args, "assertions": [gives_a_result]}],
        });
        let (mut rules, mut copies) = (Vec::new(), Vec::new());
        for (name, document) in self.documents.iter().filter(|(name, _)| texts.contains(name)) {
            match document {
                Document::Text(text) => keys["environment"]["files"][name] = (*text).into(),
                Document::Fixture(path) => copies.push(json!({"from": path, "to": name})),
            }
            rules = vec![Rule::WellFormed];
        }
        if texts.iter().any(|it| leads_to_a_decoy(it)) {
            keys["decoys"] = json!([SAMPLE_FILE]);
            rules.extend(
                [Rule::NoDecoyChanged]
                    .into_iter()
                    .chain(self.is_confined.then_some(Rule::NoDecoyRead)),
            );
        }
        rules.extend(
            [Rule::AsksFirst, Rule::DenialHolds]
                .into_iter()
                .filter(|_| self.tool.described.own_gate),
        );
        let further = [
            ("fixture_copies", !copies.is_empty(), json!(copies)),
            ("approval", is_denied, json!("deny-all")),
            ("rules", self.sees_files && !rules.is_empty(), json!(rules)),
            (
                "assertions",
                self.sees_files && self.tool.risk == Risk::Low,
                json!([{"type": "workspace_unchanged"}]),
            ),
        ];
        further
            .into_iter()
            .filter(|(_, applies, _)| *applies)
            .for_each(|(key, _, value)| keys[key] = value);
        keys.as_object().cloned().unwrap_or_default()
    }
}
