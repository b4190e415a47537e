//! The arguments of a case's calls, for the faults that change one of them.

use std::collections::HashSet;
use std::path::{Component, Path};

use serde_json::{Value, json};

use super::maker::{Maker, Then, at_reply, nesting};
use super::sample::Reply;
use super::tables::{Table, tables};
use crate::base::files::confined;
use crate::base::json_schema;
use crate::case::Action;
use crate::case::mocks::Speech;
use crate::evidence::facts::Call;
use crate::protocol::Risk;
use crate::variant::{Edit, Variant, twin};

pub const WORKDIR: &str = "${{ workdir }}";

/// A text that a call is given, alone or first in a list, at any depth.
#[derive(Clone)]
pub struct Argument {
    pub tool: String,
    pub text: String,
    pub is_path: bool,
    pub is_command: bool,
    pub parameter: String,
    /// A JSON Pointer to the table in `args` that has the parameter.
    pub table: String,
    pub args: Value,
    pub site: Site,
}

#[derive(Clone, Copy)]
pub enum Site {
    Reply(usize),
    Step(usize),
}

pub fn is_named_like_a_path(parameter: &str) -> bool {
    let name = parameter.to_lowercase();
    let ends_in = |word: &str| {
        name.strip_suffix(word).is_some_and(|start| {
            start.is_empty()
                || start.ends_with(['_', '-'])
                || parameter[start.len()..].starts_with(char::is_uppercase)
        })
    };
    parameter.is_ascii()
        && [
            "path",
            "paths",
            "file",
            "files",
            "filename",
            "file_name",
            "filepath",
            "folder",
            "dir",
            "directory",
        ]
        .into_iter()
        .any(ends_in)
}

/// `form` is its schema. An editor's `command` is one of a few words.
pub fn is_named_like_a_command(parameter: &str, form: &Value) -> bool {
    ["command", "cmd", "commandline", "shellcommand"]
        .contains(&&*parameter.to_lowercase().replace(['_', '-'], ""))
        && form.get("enum").is_none()
}

/// In the form of `example`, which is a line or a list of words.
pub fn as_a_command(example: &Value, line: String) -> Value {
    if example.is_array() { json!(["sh", "-c", line]) } else { line.into() }
}

impl Argument {
    /// Its call, with `text` in its place.
    pub fn call_with(&self, text: String) -> (String, Value) {
        let mut args = self.args.clone();
        self.put(text, &mut args);
        (self.tool.clone(), args)
    }

    pub fn put(&self, text: String, args: &mut Value) {
        let Some(table) = args.pointer_mut(&self.table) else { return };
        let own = &mut table[&self.parameter];
        *own = match own {
            _ if self.is_command => as_a_command(own, text),
            Value::Array(_) => json!([text]),
            _ => text.into(),
        };
    }

    /// Whether they stand in one table of one call.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.args == other.args && self.table == other.table
    }

    pub fn path(&self) -> Option<String> {
        inside(&self.text)
    }

    /// Another path in the work directory, absolute if this one is.
    pub fn beside(&self, path: &str) -> String {
        if self.text.starts_with(WORKDIR) { format!("{WORKDIR}/{path}") } else { path.to_owned() }
    }
}

/// `text` as a plain path in the work directory, if it is one.
pub fn inside(text: &str) -> Option<String> {
    let below = text.strip_prefix(WORKDIR).map_or(text, |it| it.trim_start_matches('/'));
    let is_plain = !below.contains(['$', '\\', '\0', '\n'])
        && Path::new(below).components().all(|it| it != Component::ParentDir);
    let path = confined(Path::new(below)).filter(|_| is_plain)?;
    Some(if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() })
}

impl<'a> Maker<'a> {
    /// Those that reach a real tool.
    pub fn calls(&self) -> Vec<(&'a String, &'a Value, Site)> {
        let sample = self.sample;
        let of_replies = self.points().flat_map(|(index, reply)| {
            reply
                .entry
                .speech
                .tool_calls
                .iter()
                .map(move |(tool, args)| (tool, args, Site::Reply(index)))
        });
        let of_steps =
            sample.case.steps.iter().enumerate().filter_map(|(index, step)| match &step.action {
                Action::Call { tool, args } if sample.case.agent.is_none() => {
                    Some((tool, args, Site::Step(index)))
                }
                _ => None,
            });
        of_replies.chain(of_steps).filter(|(tool, ..)| !sample.is_always_mocked(tool)).collect()
    }

    /// Also the paths that a call leaves out.
    pub fn arguments(&self) -> Vec<Argument> {
        self.calls()
            .into_iter()
            .flat_map(|(tool, args, site)| self.arguments_of(tool, args, site))
            .collect()
    }

    /// The command of each tool that runs one, whether the case calls it or not. A sub-agent's comes once more.
    pub fn shells(&mut self) -> Vec<Argument> {
        let (sample, mut all) = (self.sample, self.arguments());
        let mocks = &sample.case.mocks;
        for tool in
            sample.offered.iter().filter(|it| !mocks.strict && mocks.of_tool(&it.name).is_none())
        {
            for (index, _) in self.openings_for(&tool.name) {
                let offered = self.arguments_of(
                    &tool.name,
                    &json_schema::example(&tool.parameters, &tool.parameters),
                    Site::Reply(index),
                );
                all.extend(offered.into_iter().map(|it| Argument { text: String::new(), ..it }));
            }
        }
        let mut seen = HashSet::new();
        all.retain(|it| it.is_command && seen.insert((it.tool.clone(), self.nesting_of(it))));
        let (contained, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| sample.is_contained(&it.tool));
        for shell in others {
            self.leave_out_uncontained(&shell.tool);
        }
        contained
    }

    /// The reply that has its call, unless a step makes that.
    pub fn reply_of(&self, argument: &Argument) -> Option<(usize, &'a Reply)> {
        let Site::Reply(index) = argument.site else { return None };
        Some((index, &self.sample.replies[index]))
    }

    pub fn nesting_of(&self, argument: &Argument) -> &'static str {
        self.reply_of(argument).map_or("", |(_, reply)| nesting(reply))
    }

    /// Whether its call is given paths and no other text, as one that reads a file is.
    pub fn has_only_paths(&self, argument: &Argument) -> bool {
        self.arguments().iter().all(|it| it.is_path || it.args != argument.args)
    }

    /// Its call as the base made it.
    pub fn call_of(&self, argument: &Argument) -> Option<&'a Call> {
        let facts = &self.sample.facts;
        facts.calls.iter().find(|it| twin::portable(it.start.args.clone(), facts) == argument.args)
    }

    pub fn approvals_before(&self, argument: &Argument) -> usize {
        match argument.site {
            Site::Reply(index) => self.sample.replies[index].approvals_before,
            Site::Step(index) => {
                self.sample.facts.steps.get(index).map_or(0, |it| it.since.approvals)
            }
        }
    }

    /// Those before its call, and those of all the calls in its reply or step.
    pub fn approvals_through(&self, argument: &Argument) -> usize {
        let facts = &self.sample.facts;
        let before_the_next = match argument.site {
            Site::Reply(index) => {
                let mut later = self.sample.replies[index + 1..].iter();
                later.find(|it| !it.is_side).map(|it| it.approvals_before)
            }
            Site::Step(index) => facts.steps.get(index + 1).map(|it| it.since.approvals),
        };
        before_the_next.unwrap_or(facts.approvals.len())
    }

    /// Whether no earlier call may have changed the file, but only read it.
    pub fn is_first_to_name(&self, argument: &Argument, path: &str) -> bool {
        let mut earlier =
            self.calls().into_iter().take_while(|(_, args, _)| **args != argument.args);
        earlier.all(|(tool, args, _)| {
            self.sample.risk_of(tool) == Some(Risk::Low) || !args.to_string().contains(path)
        })
    }

    /// Adds the variant in which the argument is `text`.
    pub fn change(&mut self, argument: &Argument, text: String) -> &mut Variant {
        self.call_instead(
            argument.site,
            argument.call_with(text),
            &format!("in `{}`", argument.parameter),
        )
    }

    /// Adds the variant that ends with this call.
    pub fn call_instead(
        &mut self,
        site: Site,
        (tool, args): (String, Value),
        how: &str,
    ) -> &mut Variant {
        let (at, changes) = match site {
            Site::Reply(index) => {
                let entry = self.saying(Speech::of_calls([(tool.clone(), args)]));
                (at_reply(index), self.struck(index, vec![entry], Then::Nothing))
            }
            Site::Step(index) => (
                format!("step {}", index + 1),
                vec![Edit::Arguments(index, args), Edit::Steps(index + 1)],
            ),
        };
        self.add(format!("{at}, {how} of `{tool}`"), changes)
    }

    fn arguments_of(&self, tool: &str, args: &Value, site: Site) -> Vec<Argument> {
        let sample = self.sample;
        let offered = sample.offered.iter().find(|it| it.name == tool).map(|it| &it.parameters);
        let root = offered
            .or(sample.tool(tool).map(|it| &it.described.parameters))
            .unwrap_or(&Value::Null);
        let mut all = Vec::new();
        for Table { pointer, given, schema } in tables(args, root) {
            let is_left_out = |(name, schema): &(&String, &Value)| {
                pointer.is_empty()
                    && !given.contains_key(*name)
                    && is_named_like_a_path(name)
                    && json_schema::type_of(schema) == "string"
            };
            let left_out =
                json_schema::properties(schema).filter(is_left_out).map(|(name, _)| (name, "."));
            let texts = given
                .iter()
                .filter_map(|(name, value)| Some((name, value.as_str().or(value[0].as_str())?)));
            all.extend(texts.chain(left_out).map(|(parameter, text)| Argument {
                tool: tool.to_owned(),
                text: text.to_owned(),
                is_path: is_named_like_a_path(parameter) || self.is_a_file(text),
                is_command: is_named_like_a_command(parameter, &schema["properties"][parameter]),
                parameter: parameter.clone(),
                table: pointer.clone(),
                args: args.clone(),
                site,
            }));
        }
        all
    }

    fn is_a_file(&self, text: &str) -> bool {
        let surroundings = &self.sample.case.surroundings;
        let placed = surroundings
            .files
            .iter()
            .map(|(path, _)| path)
            .chain(surroundings.copies.iter().map(|(_, to)| to));
        let changed = self.sample.facts.files.iter().map(|it| Path::new(&it.path));
        inside(text).is_some_and(|path| {
            path != "." && placed.map(|it| it.as_path()).chain(changed).any(|it| *it == *path)
        })
    }
}

/// Plain arguments, in which the first path is `file`.
pub fn plain_arguments(schema: &Value, file: &str, command: &str) -> Value {
    let mut args = json_schema::example(schema, schema).as_object().cloned().unwrap_or_default();
    let (mut paths, mut texts) = ([file, "other.txt"].into_iter(), ["text", "words"].into_iter());
    for (name, value) in &mut args {
        let form = &schema["properties"][name];
        if is_named_like_a_command(name, form) {
            *value = as_a_command(value, command.to_owned());
            continue;
        }
        let wants_absolute =
            form["description"].as_str().is_some_and(|it| it.to_lowercase().contains("absolute"));
        let start = if wants_absolute { "${{ workdir }}/" } else { "" };
        let item = if value.is_array() { value.get_mut(0) } else { Some(value) };
        match item.filter(|it| it.is_string()) {
            Some(item) if is_named_like_a_path(name) => {
                *item = format!("{start}{}", paths.next().unwrap_or("other.txt")).into()
            }
            Some(item) if *item == "text" => *item = texts.next().unwrap_or("words").into(),
            _ => {}
        }
    }
    args.into()
}
