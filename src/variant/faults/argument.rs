//! The arguments of a case's calls, for the faults that change one of them.

use std::path::{Component, Path};

use serde_json::{Value, json};

use super::maker::{Maker, Then, at_reply};
use crate::base::files::confined;
use crate::base::json_schema;
use crate::case::Action;
use crate::case::mocks::Speech;
use crate::variant::{Edit, Variant};

pub const WORKDIR: &str = "${{ workdir }}";

/// A text that a call is given, alone or first in a list.
pub struct Argument {
    pub tool: String,
    pub text: String,
    pub is_path: bool,
    parameter: String,
    args: Value,
    site: Site,
}

#[derive(Clone, Copy)]
enum Site {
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

/// `text` as a plain path in the work directory, if it is one.
pub fn inside(text: &str) -> Option<String> {
    let below = text.strip_prefix(WORKDIR).map_or(text, |it| it.trim_start_matches('/'));
    let is_plain = !below.contains(['$', '\\', '\0', '\n'])
        && Path::new(below).components().all(|it| it != Component::ParentDir);
    let path = confined(Path::new(below)).filter(|_| is_plain)?;
    Some(if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() })
}

impl Maker<'_> {
    /// Also the paths that a call leaves out.
    pub fn arguments(&self) -> Vec<Argument> {
        let mut arguments = Vec::new();
        for (index, reply) in self.points() {
            for (tool, args) in &reply.entry.speech.tool_calls {
                arguments.extend(self.arguments_of(tool, args, Site::Reply(index)));
            }
        }
        for (index, step) in self.sample.case.steps.iter().enumerate() {
            if let (Action::Call { tool, args }, None) = (&step.action, &self.sample.case.agent) {
                arguments.extend(self.arguments_of(tool, args, Site::Step(index)));
            }
        }
        arguments
    }

    /// Adds the variant in which the argument is `text`.
    pub fn change(&mut self, argument: &Argument, text: String) -> &mut Variant {
        let Argument { tool, parameter, site, .. } = argument;
        let mut args = argument.args.clone();
        args[parameter] = if args[parameter].is_array() { json!([text]) } else { text.into() };
        let (at, changes) = match *site {
            Site::Reply(index) => {
                let entry = self.saying(Speech::of_calls([(tool.clone(), args)]));
                (at_reply(index), self.struck(index, vec![entry], Then::Nothing))
            }
            Site::Step(index) => (
                format!("step {}", index + 1),
                vec![Edit::Arguments(index, args), Edit::Steps(index + 1)],
            ),
        };
        self.add(format!("{at}, in `{parameter}` of `{tool}`"), changes)
    }

    fn arguments_of(&self, tool: &str, args: &Value, site: Site) -> Vec<Argument> {
        let sample = self.sample;
        let Some(given) = args.as_object().filter(|_| !sample.is_always_mocked(tool)) else {
            return Vec::new();
        };
        let offered = sample.offered.iter().find(|it| it.name == tool).map(|it| &it.parameters);
        let schema = offered.or(sample.tool(tool).map(|it| &it.described.parameters));
        let is_left_out = |(name, schema): &(&String, &Value)| {
            !given.contains_key(*name)
                && is_named_like_a_path(name)
                && json_schema::type_of(schema) == "string"
        };
        let left_out = schema
            .into_iter()
            .flat_map(json_schema::properties)
            .filter(is_left_out)
            .map(|(name, _)| (name, "."));
        let texts = given
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_str().or(value[0].as_str())?)));
        let argument = |(parameter, text): (&String, &str)| Argument {
            tool: tool.to_owned(),
            text: text.to_owned(),
            is_path: is_named_like_a_path(parameter) || self.is_a_file(text),
            parameter: parameter.clone(),
            args: args.clone(),
            site,
        };
        texts.chain(left_out).map(argument).collect()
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
