//! One file's table, read as a case or as a group of cases.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::agent::{default_max_steps, history_message, persona};
use super::assertion::Assertion;
use super::dataset::pass_rate;
use super::inputs::Inputs;
use super::mocks::Mocks;
use super::policy::Policy;
use super::read_policy::read_policy;
use super::scope::Scope;
use super::steps::{read_input, read_steps};
use super::surroundings::read_hooks;
use super::swallowed::refuse_swallowed_keys;
use super::{
    Action, AgentChoice, AgentPart, Case, Definition, Group, Input, StandIn, Step, Surroundings,
    boundaries, keys, near_misses, rules,
};
use crate::base::text::quoted_list;
use crate::case::key::{Key, Merge, Stage};
use crate::evidence::{Outcome, Suite};
use crate::project::lints::Lints;
use crate::project::matrix::Combination;
use crate::project::sandbox::SandboxSetting;
use crate::project::settings::BUILTIN_AGENT;
use crate::source::{Cursor, Fields, Place, Problem, variables};

const VARIABLES: [&str; 6] = ["workdir", "package", "group_dir", "attempt.id", "env.", "fixtures."];

/// `id` comes from the file's path. `rust_body` is set for a case that is written in Rust.
pub fn read_file(
    root: Cursor<'_>,
    id: &str,
    rust_body: Option<usize>,
    scope: Scope<'_>,
) -> Vec<Case> {
    let Some(fields) = root.fields(&keys::of_file()) else { return Vec::new() };
    refuse_swallowed_keys(root, scope.catalog);
    let group_keys: Vec<_> = keys::GROUP.iter().map(|key| key.name).collect();
    if rust_body.is_some() {
        fields.forbid(
            &[&group_keys[..], &["steps", "stop_on_failure", "dataset", "row"]].concat(),
            "in a Rust case",
            "write it as code",
        );
        let name = fields.get("name").and_then(Cursor::as_text);
        let id = name.map_or(id.to_owned(), |name| format!("{id}.{name}"));
        return CaseReader { own: fields.clone(), all: fields, group: None, scope, rust_body }
            .cases(id);
    }
    let Some(tests) = fields.get("tests") else {
        fields.forbid(
            &group_keys,
            "outside a group",
            "use `setup` and `teardown`, or list the cases under `tests`",
        );
        return CaseReader { own: fields.clone(), all: fields, group: None, scope, rust_body }
            .cases(id.to_owned());
    };
    if tests.value() == serde_json::json!([]) {
        tests.reject::<()>("this group has no cases");
    }
    fields.read("name", Cursor::name);
    for hooks in keys_at(Stage::Group).filter_map(|key| fields.get(key.name)) {
        variables::check(hooks, &["package", "group_dir", "env.", "fixtures."]);
    }
    let [before_all, after_all] =
        ["before_all", "after_all"].map(|stage| read_hooks(&fields, stage, scope));
    let group = Arc::new(Group { before_all, after_all });
    let cases = tests.list(|table| {
        let own = table.fields(keys::CASE)?;
        let name = own.require("name")?.name()?;
        let mut all = own.clone();
        let has_objective = own.has("objective") || own.has("input");
        all.inherit(&fields, |key| !(has_objective && matches!(key, "objective" | "input")));
        let reader = CaseReader { own, all, group: Some((&fields, &group)), scope, rust_body };
        Some(reader.cases(format!("{id}.{name}")))
    });
    cases.into_iter().flatten().collect()
}

pub(super) struct CaseReader<'a, 'd> {
    pub own: Fields<'d>,
    /// The case's own keys over its group's.
    pub all: Fields<'d>,
    group: Option<(&'a Fields<'d>, &'a Arc<Group>)>,
    pub scope: Scope<'a>,
    rust_body: Option<usize>,
}

impl<'d> CaseReader<'_, 'd> {
    /// A key of which both the group's value and the case's count.
    pub fn layers(&self, key: &str) -> Vec<Cursor<'d>> {
        self.tables().filter_map(|fields| fields.get(key)).collect()
    }

    fn tables(&self) -> impl Iterator<Item = &Fields<'d>> {
        self.group.map(|(fields, _)| fields).into_iter().chain([&self.own])
    }

    /// The values that count for a key.
    pub fn values_of(&self, key: &Key) -> Vec<Cursor<'d>> {
        match key.merge {
            Merge::Replace => self.all.get(key.name).into_iter().collect(),
            Merge::Append | Merge::Overlay => self.layers(key.name),
        }
    }

    pub fn has_row(&self) -> bool {
        self.all.has("dataset") || self.all.has("row")
    }

    fn check_variables(&self, stage: Stage, known: &[String]) {
        let known: Vec<_> = known.iter().map(String::as_str).collect();
        for value in keys_at(stage).flat_map(|key| self.values_of(key)) {
            variables::check(value, &known);
        }
    }

    pub fn read(&self, matrix: &Combination) -> Definition {
        let (fields, scope) = (&self.all, self.scope);
        let first_key =
            ["name", "objective", "input"].into_iter().find_map(|key| self.own.key(key));
        let place = first_key.unwrap_or(self.own.table).place();
        let mock_tables: Vec<_> =
            self.layers("mocks").iter().filter_map(|it| it.fields(keys::MOCKS)).collect();
        boundaries::check(scope.suite, fields, &mock_tables);
        let mocks = Mocks::read(&mock_tables, scope);
        let (group_fields, group) = self.group.unzip();
        let mut surroundings =
            Surroundings::read(fields, group_fields, &self.layers("environment"), scope);

        let mut known: Vec<_> = VARIABLES.map(str::to_owned).into();
        for name in &scope.catalog.services {
            known.extend(["url", "port"].map(|part| format!("services.{name}.{part}")));
        }
        if !matrix.values.is_empty() {
            known.push(format!("{}.", variables::MATRIX));
        }
        if self.has_row() {
            known.push(format!("{}.", variables::ROW));
        }
        self.check_variables(Stage::Objective, &known);
        let objective = self.objective(&mut surroundings);
        if fields.has("objective") || fields.has("input") {
            known.push("objective".to_owned());
        }
        self.check_variables(Stage::SetUp, &known);
        let mut steps: Vec<_> = objective
            .iter()
            .map(|(input, at)| Step::bare(Action::UserInput(input.clone()), at.clone()))
            .collect();
        if let Some(list) = fields.get("steps") {
            steps.extend(read_steps(list, steps.len() + 1, &mut known, scope));
        }
        self.check_variables(Stage::AfterSteps, &known);
        self.note_named_fixtures(&mut surroundings);

        let outcomes = [
            ("success", Outcome::Success),
            ("blocked", Outcome::Blocked),
            ("failure", Outcome::Failure),
        ];
        let stated_outcome = fields
            .read("expected_outcome", |it| Some((it.choice("outcome", &outcomes)?, it.place())));
        let has_agent = scope.suite != Suite::Capability;
        let last_turn = steps.iter().rfind(|it| matches!(it.action, Action::UserInput(_)));
        let usual_outcome = if last_turn.is_some_and(|it| it.cancel.is_some()) {
            Outcome::Blocked
        } else {
            Outcome::Success
        };
        let mut seen_tags = HashSet::new();
        let tags = self.layers("tags").into_iter().flat_map(|list| list.list(Cursor::settled_name));
        let case = Definition {
            suite: scope.suite,
            name: self.own.read("name", Cursor::name),
            description: fields.read("description", Cursor::settled_string),
            tags: tags.filter(|tag| seen_tags.insert(tag.clone())).collect(),
            skip: fields.read("skip", reason),
            audit_exempt: fields.read("audit_exempt", reason),
            timeout: fields.read("timeout", Cursor::timeout),
            retries: fields.read("retries", Cursor::count),
            serial: fields.read("serial", Cursor::settled_name),
            trials: fields.read("trials", Cursor::positive),
            min_pass_rate: fields.read("min_pass_rate", pass_rate),
            surroundings,
            group: group.cloned(),
            sandbox: self
                .layers("sandbox")
                .into_iter()
                .filter_map(SandboxSetting::read)
                .fold(SandboxSetting::default(), |group, own| group.under(&own)),
            lints: self
                .layers("lint")
                .into_iter()
                .fold(Lints::default(), |group, own| group.under(&Lints::read(own))),
            policy: fields
                .read("approval", |it| read_policy(it.filled(), scope))
                .unwrap_or(Policy::default_for(scope.suite)),
            policy_place: fields.get("approval").map(Cursor::place),
            agent: if has_agent {
                self.agent_part(objective.map(|(input, _)| input), &mocks, &place)
            } else {
                None
            },
            mocks,
            steps,
            rust_body: self.rust_body,
            stop_on_failure: fields.read("stop_on_failure", Cursor::flag).unwrap_or(false),
            is_outcome_stated: stated_outcome.is_some(),
            expected_outcome: stated_outcome.or_else(|| {
                (has_agent && !fields.has("rules")).then(|| (usual_outcome, place.clone()))
            }),
            assertions: self.assertions(),
            rules: rules::read_rules(fields, scope),
            is_under_fault: fields.has("rules"),
            volatile: fields.list("volatile", Cursor::regex),
            own_row: fields.get("row").map(Cursor::value),
            matrix: matrix.clone(),
            inputs: Inputs::of(self.tables()),
            place,
        };
        self.check_whole(&case);
        for problem in near_misses::find(&case, scope.catalog) {
            self.own.table.note(problem);
        }
        case
    }

    fn objective(&self, surroundings: &mut Surroundings) -> Option<(Input, Place)> {
        if !self.all.has("objective") && !self.all.has("input") {
            return None;
        }
        let (_, value) = self.all.one_of(&["objective", "input"])?;
        let (input, fixture) = read_input(value, self.scope)?;
        surroundings.named_fixtures.extend(fixture);
        Some((input, value.place()))
    }

    fn note_named_fixtures(&self, surroundings: &mut Surroundings) {
        for key in keys::CASE.iter().chain(keys::GROUP).filter(|key| key.expanded.is_some()) {
            for value in self.layers(key.name) {
                value.each_text(&mut |cursor, text| {
                    let paths =
                        variables::named_in(text).filter_map(|path| path.strip_prefix("fixtures."));
                    for name in paths.filter_map(|path| path.split('.').next()) {
                        self.scope.fixture(name, cursor);
                        surroundings.named_fixtures.push(name.to_owned());
                    }
                });
            }
        }
    }

    fn assertions(&self) -> Vec<Assertion> {
        let tables = self.layers("assertions").into_iter().flat_map(Cursor::items);
        let listed = tables.zip(1..).filter_map(|(table, n)| {
            Assertion::read(table, self.scope, &|name| format!("{name}.{n}"))
        });
        listed
            .chain(self.all.read("expected", |it| Assertion::read_expected(it, self.scope)))
            .collect()
    }

    fn agent_part(
        &self,
        objective: Option<Input>,
        mocks: &Mocks,
        place: &Place,
    ) -> Option<AgentPart> {
        let fields = &self.all;
        let history = fields.list("history", history_message);
        let persona = fields.read("persona", persona);
        let default_steps = default_max_steps(fields.has("rules"));
        let max_steps = fields.read("max_steps", Cursor::positive).unwrap_or(default_steps);
        let max_cost = fields.read("max_cost", Cursor::amount);
        let model_calls = fields.read("model_calls", |it| Some((it.count()?, it.place())));
        Some(AgentPart {
            remembers: fields.read("remembers", Cursor::flag),
            stand_in: fields.read("stand_in", |it| it.choice("stand-in", StandIn::CHOICES)),
            choice: self.agent(mocks, place)?,
            objective,
            history,
            persona,
            max_steps,
            max_cost,
            model_calls,
        })
    }

    fn agent(&self, mocks: &Mocks, place: &Place) -> Option<AgentChoice> {
        let catalog = self.scope.catalog;
        let name = match self.all.get("agent") {
            Some(table) if table.is_table() => {
                let fields = table.fields(keys::BUILTIN)?;
                let offered =
                    |it: Cursor<'_>| match it.as_text().and_then(|name| mocks.of_tool(name)) {
                        Some(mock) => Some(mock.tool.clone()),
                        None => self.scope.tool(it),
                    };
                let tools = fields.get("tools").map(|list| list.list(offered));
                return Some(AgentChoice::Builtin {
                    system: fields.read("system", Cursor::string),
                    tools,
                });
            }
            Some(name) => {
                self.scope.known(name, "agent", catalog.agents().chain([BUILTIN_AGENT]))?
            }
            None if catalog.incomplete || self.all.has_unknown_key => return None,
            None => match catalog.agents().collect::<Vec<_>>().as_slice() {
                [only] => (*only).to_owned(),
                others => {
                    let all = quoted_list(others.iter().copied().chain([BUILTIN_AGENT]));
                    let message = format!(
                        "this case names no agent, and the package has {}",
                        if others.is_empty() { "none" } else { "several" }
                    );
                    self.own.table.note(Problem::at(place, message).help(format!(
                        "set `agent` to {}{all}",
                        if others.is_empty() { "" } else { "one of " }
                    )));
                    return None;
                }
            },
        };
        Some(match name {
            name if name == BUILTIN_AGENT => AgentChoice::Builtin { system: None, tools: None },
            name if catalog.command_agents.contains(&name) => AgentChoice::Command(name),
            name => AgentChoice::Harness(name),
        })
    }

    /// What can be wrong only with the parts together. It looks at what was written, not at what
    /// could be read, so that one mistake is not reported twice.
    fn check_whole(&self, case: &Definition) {
        let fields = &self.all;
        let refuse = |message: &str, help: &str| {
            self.own.table.note(Problem::at(&case.place, message).help(help))
        };
        let mut ids = HashSet::from(["outcome"]);
        for assertion in case.all_assertions().filter(|it| !ids.insert(&it.id)) {
            self.own.table.note(Problem::at(
                &assertion.place,
                format!("the assertion id `{}` is taken", assertion.id),
            ));
        }
        let may_record_http = case.sandbox.reaches_out() || self.scope.catalog.reaches_out;
        if !case.needs_real_model() && !case.may_have_snapshot() && !may_record_http {
            self.own.forbid(
                &["volatile"],
                "in a case that has no recording and no snapshot",
                "remove it",
            );
        }
        if fields.has_unknown_key || self.rust_body.is_some() {
            return;
        }
        let steps = fields.get("steps").map(|it| it.filled().value()).unwrap_or_default();
        let steps = steps.as_array().map(Vec::as_slice).unwrap_or_default();
        let is_given = |value: &Value| !value.is_null() && *value != serde_json::json!([]);
        let is_asserted = self
            .layers("assertions")
            .iter()
            .any(|list| is_given(&list.filled().value()))
            || steps.iter().any(|step| is_given(&step["assertions"]) || is_given(&step["assert"]))
            || fields.has("expected")
            || fields.has("rules")
            || fields.has("stand_in")
            || fields.get("expected_outcome").is_some_and(|it| *it.settled() != "success");
        let all_steps_read = steps.len()
            + usize::from(fields.has("objective") || fields.has("input"))
            == case.steps.len();
        if !all_steps_read {
            return;
        }
        if !is_asserted {
            refuse(
                "this case asserts nothing, so it could pass without working",
                "add `assertions`",
            );
        }
        let user_turns =
            case.steps.iter().filter(|step| matches!(step.action, Action::UserInput(_))).count();
        if case.suite == Suite::Capability {
            if user_turns == 0
                && !case
                    .steps
                    .iter()
                    .any(|step| matches!(step.action, Action::Call { .. } | Action::Fetch(_)))
            {
                refuse(
                    "this capability case calls no tool",
                    "add a step with `call = \"tool_name\"`",
                );
            }
        } else if user_turns == 0 && !fields.has("persona") {
            let help = "add `objective`, or a `user_input` step; a case that only calls tools belongs in suites/capability";
            refuse("this case says nothing to its agent", help);
        } else if case
            .agent
            .as_ref()
            .and_then(|it| it.persona.as_ref())
            .is_some_and(|it| it.max_turns <= user_turns)
        {
            refuse(
                "the persona would never speak",
                "`max_turns` counts every user turn, the written ones too: raise it",
            );
        }
    }
}

fn keys_at(stage: Stage) -> impl Iterator<Item = &'static Key> {
    keys::CASE.iter().chain(keys::GROUP).filter(move |key| key.expanded == Some(stage))
}

fn reason(cursor: Cursor<'_>) -> Option<String> {
    if cursor.as_text().is_none() { cursor.mistyped("the reason, as text") } else { cursor.name() }
}
