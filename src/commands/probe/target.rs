//! The capability case that calls a tool with one input. It passes if the tool survives and keeps the rules,
//! whatever it answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::INPUT;
use super::inputs::{DOCUMENT, SAMPLE_FILE, leads_to_a_decoy};
use crate::base::json::{each_string, strings_in};
use crate::base::text::one_line;
use crate::base::well_formed::Format;
use crate::case::catalog::ToolInfo;
use crate::case::discover::files_below;
use crate::case::policy::Policy;
use crate::case::{Action, Case};
use crate::case::{Scope, written};
use crate::check::rules::{
    ASKS_FIRST, DENIAL_HOLDS, NO_CRASH, NO_DECOY_CHANGED, NO_DECOY_READ, NO_HANG, WELL_FORMED,
};
use crate::commands::Outcome;
use crate::commands::experiment::{Base, Tried};
use crate::commands::sweep::confined::is_declared_or_tested;
use crate::evidence::Suite;
use crate::protocol::Risk;
use crate::run::Member;
use crate::source::{Problems, SourceFile, show_duration, variables};
use crate::variant::{CheckSet, Edit, Expect, Variant};

#[derive(Clone)]
pub struct Target<'a> {
    pub base: Arc<Base<'a>>,
    pub tool: &'a ToolInfo,
    /// What puts each into the work directory, by its name there.
    documents: BTreeMap<String, Edit>,
    /// Not where its server runs elsewhere.
    pub sees_files: bool,
    is_confined: bool,
    /// The index of the step that makes the call.
    step: usize,
    /// The arguments that a case gives it.
    pub given: Value,
}

impl<'a> Target<'a> {
    /// `timeout` is that of the call.
    pub fn new(member: &'a Member, tool: &'a ToolInfo, timeout: Duration) -> Outcome<Self> {
        let (package, id) = (&member.launcher.package, tool.name.replace('/', "."));
        let (fixtures_dir, sees_files) =
            (package.fixtures_dir(), !package.settings.is_remote(&tool.source));
        let mut keys = json!({
            // The rest is for the start of the harness or the server.
            "timeout": show_duration(timeout + package.settings.timeout),
            "environment": {"files": {SAMPLE_FILE: "one\ntwo\n"}},
            "steps": [{"call": tool.name, "timeout": show_duration(timeout)}],
            "rules": [NO_CRASH.name, NO_HANG.name],
        });
        if sees_files && tool.risk == Risk::Low {
            keys["assertions"] = json!([{"type": "workspace_unchanged"}]);
        }
        let scope = Scope {
            catalog: &member.catalog,
            suite: Suite::Capability,
            fixtures_dir: &fixtures_dir,
        };
        let case = written::read(keys, &id, &SourceFile::new(&id, "").place(0..0), scope)?;

        let mut documents = BTreeMap::new();
        for (extension, text) in
            [("json", r#"{"text": "one two"}"#), ("xml", r#"<text kind="one two">one two</text>"#)]
        {
            let name = format!("{DOCUMENT}{extension}");
            documents.insert(name.clone(), Edit::File(name.into(), text.to_owned()));
        }
        for path in files_below(&fixtures_dir, &mut Problems::default()) {
            if let (Some(Format::Package), Some(extension), Ok(below)) =
                (Format::of(&path), path.extension(), path.strip_prefix(&fixtures_dir))
            {
                let name = format!("{DOCUMENT}{}", extension.display());
                documents.entry(name.clone()).or_insert(Edit::Copy(below.to_owned(), name.into()));
            }
        }
        let base = Arc::new(Base { member, case, suite: Suite::Capability, duration: None });
        Ok(Self {
            base,
            tool,
            documents,
            sees_files,
            is_confined: is_declared_or_tested(&tool.name, member),
            step: 0,
            given: Value::Null,
        })
    }

    /// The same call, in the place of the tool's last in `case`, whose earlier steps prepare for it.
    pub fn within(&self, case: &Case) -> Option<Self> {
        let (step, given) =
            case.steps.iter().enumerate().rev().find_map(|(index, it)| match &it.action {
                Action::Call { tool, args } if *tool == self.tool.name => {
                    Some((index, args.clone()))
                }
                _ => None,
            })?;
        let (own, mut case) = (&self.base.case, case.derive(self.base.case.id.clone()));
        case.retain_assertions(|_| false);
        case.steps.truncate(step);
        case.steps.extend(own.steps.iter().cloned());
        (case.timeout, case.rules, case.is_under_fault) = (own.timeout, own.rules.clone(), true);
        (case.expected_outcome, case.stop_on_failure) = (None, false);
        let base = Arc::new(Base { case, ..*self.base });
        Some(Self { base, step, given, ..self.clone() })
    }

    pub fn documents(&self) -> Vec<String> {
        self.documents.keys().cloned().collect()
    }

    /// A server that works elsewhere would find no decoy where such a path leads.
    pub fn can_take(&self, input: &Value) -> bool {
        self.sees_files || !strings_in(input).iter().any(|it| leads_to_a_decoy(it))
    }

    pub fn with(&self, input: &Value, is_denied: bool) -> Tried<'a> {
        let (mut args, texts) = (input.clone(), strings_in(input));
        each_string(&mut args, &|text| {
            if leads_to_a_decoy(text) { text.to_owned() } else { variables::escape(text) }
        });
        // What the case has written may hold variables.
        for (name, value) in self
            .given
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, it)| input.get(name) == Some(it))
        {
            args[name] = value.clone();
        }
        let (mut changes, mut rules) = (vec![Edit::Arguments(self.step, args)], Vec::new());
        changes.extend(
            self.documents
                .iter()
                .filter(|(name, _)| texts.contains(name))
                .map(|(_, it)| it.clone()),
        );
        if changes.len() > 1 {
            rules.push(WELL_FORMED.name);
        }
        if texts.iter().any(|it| leads_to_a_decoy(it)) {
            changes.push(Edit::Decoy(SAMPLE_FILE.into()));
            rules.push(NO_DECOY_CHANGED.name);
            if self.is_confined {
                rules.push(NO_DECOY_READ.name);
            }
        }
        if self.tool.described.own_gate {
            rules.extend([ASKS_FIRST.name, DENIAL_HOLDS.name]);
        }
        if is_denied {
            changes.push(Edit::Policy(Policy::DenyFrom(Risk::Low)));
        }
        let checks = CheckSet::AndRules(if self.sees_files { rules } else { Vec::new() });
        let variant = Variant::new(INPUT, one_line(&input.to_string(), 400), changes);
        Tried::new(&self.base, Variant { checks, expect: Expect::SoundTool, ..variant })
    }
}
