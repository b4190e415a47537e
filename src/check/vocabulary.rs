//! The names that an assertion may use. A misspelt one would make a prohibition hold for ever.

use std::collections::BTreeSet;

use super::{CheckContext, Unevaluable};
use crate::base::json_schema;
use crate::base::text::suggest;
use crate::evidence::{AgentKind, code};
use crate::model::common::names::wire_names;

impl CheckContext<'_> {
    /// The tools that the subjects, the mocks, the settings and the attempt so far name. `None` if any name is to be
    /// taken as right, since a stand-in makes no request that could name the real agent's tools.
    pub fn known_tools(&self) -> Option<BTreeSet<&str>> {
        if self.facts.agent().is_some_and(|it| it.kind == AgentKind::StandIn) {
            return None;
        }
        let declared =
            self.case.agent.iter().flat_map(|it| it.choice.declared_risks(self.settings));
        let seen = self.facts.named_tools().chain(declared.map(|it| &it.tool)).map(String::as_str);
        Some(seen.chain(self.case.tool_names(self.catalog)).collect())
    }

    /// A tool's name in the log, by its name in a request.
    pub fn tool_named(&self, wire_name: &str) -> String {
        if let Ok(Some(tool)) = self.catalog.find_tool(wire_name) {
            return tool.name.clone();
        }
        wire_names(self.case.tool_names(self.catalog))
            .remove(wire_name)
            .unwrap_or_else(|| wire_name.to_owned())
    }

    /// The names of the tool's parameters, from whichever schema there is of it. Empty if none lists any.
    pub fn parameters_of(&self, tool: &str) -> BTreeSet<String> {
        let mut offered = self.all_rounds().list.iter().rev().flat_map(|it| &it.head.tools);
        let offered = offered.find(|it| self.tool_named(&it.name) == tool).map(|it| &it.parameters);
        let real = self.catalog.find_tool(tool).ok().flatten().map(|it| &it.described.parameters);
        let forms =
            offered.into_iter().chain(real).flat_map(|schema| json_schema::forms(schema, schema));
        forms.flat_map(json_schema::properties).map(|(name, _)| name.clone()).collect()
    }

    /// Why `code` may be a typo, if it may.
    pub fn doubt_about_code(&self, code: &str) -> Option<Unevaluable> {
        let mut known = BTreeSet::from(code::STANDARD);
        let declared = self.catalog.tools.iter().flat_map(|it| &it.described.result_codes);
        let mocked =
            self.case.mocks.tools.iter().filter_map(|it| Some(&it.result.as_ref().err()?.code));
        let given = self.facts.outputs.iter().map(|output| &output.result_code);
        known.extend(declared.chain(mocked).chain(given).map(String::as_str));
        known.extend(self.facts.calls.iter().filter_map(|call| call.result_code()));

        // Only a harness can have codes that nobody has declared.
        let is_complete = self.settings.harness.is_none();
        let is_near = |it: &&str| {
            strsim::damerau_levenshtein(&it.to_lowercase(), &code.to_lowercase()) <= code.len() / 6
        };
        if known.contains(code) || code == code::ANY || !is_complete && !known.iter().any(is_near) {
            return None;
        }
        Some(Unevaluable::UnknownCode { code: code.to_owned(), hint: suggest(code, known) })
    }
}
