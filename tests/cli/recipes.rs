//! Each recipe of fixtures/recipes/README.md, followed in a copy of its package: it passes, and fails once the page breaks it.

use crate::support::page::Page;
use crate::support::{Project, repository};

const REGISTRY: &str = "A registry of trait objects";
const PASSES_THEN_FAILS: [i32; 2] = [0, 100];

/// `name` keeps the copies apart in the target directory that they share.
fn package(name: &str) -> Project {
    let project = Project::copy_of("recipes");
    project
        .edit("Cargo.toml", "\"../guide\"", &format!("{:?}", repository().join("fixtures/guide")))
        .edit("Cargo.toml", "name = \"recipes\"", &format!("name = \"{name}\""));
    project.run("init").exits(0);
    std::fs::remove_dir_all(project.root.join("tests/ai/suites")).unwrap();
    project
}

fn recipe(heading: &str) -> Page {
    Page::read("fixtures/recipes/README.md").section(heading)
}

fn registry_harness() -> String {
    let recipe = recipe(REGISTRY);
    let is_harness = |(_, text): &(&str, &str)| text.starts_with("// tests/ai/harness/main.rs");
    recipe.blocks().into_iter().find(is_harness).unwrap().1.to_owned()
}

#[test]
fn a_registry_of_trait_objects() {
    assert_eq!(recipe(REGISTRY).follow(&package("registry")), PASSES_THEN_FAILS);
}

#[test]
fn the_registry_takes_under_30_lines_of_code() {
    let harness = registry_harness();
    let code = harness.lines().filter(|line| !line.is_empty() && !line.starts_with("//"));
    assert!(code.count() < 30);
}

#[test]
fn proxies_offer_a_tool_that_is_only_a_mock_and_obey_the_policy() {
    let case = r#"
objective = "Tidy up."
approval = "deny-high"
environment.files."old.txt" = "keep me"
mocks.tools.weather.response = "snow"
mocks.tools.weather.parameters = { type = "object", properties.city.description = "In English" }
mocks.llm.responses = [
  { tool_calls = [{ name = "weather", args = { city = "Oslo" } }] },
  { match = "snow", tool_calls = [{ name = "delete_note", args = { path = "old.txt" } }] },
  { match = "not approved", response = "I left it." },
]
assertions = [
  { type = "request_contains", value = "In English" },
  { type = "tool_called", value = "weather", args = { city = "Oslo" }, result_code = "ok" },
  { type = "tool_called", value = "delete_note", result_code = "approval_denied" },
  { type = "workspace_unchanged" },
]
"#;
    let project = package("proxies");
    project.file("tests/ai/harness/main.rs", registry_harness()).case("scenario/tidy", case);
    project.run("").exits(0).says("1 passed");
}

#[test]
fn an_agent_that_runs_its_own_tools() {
    let recipe = recipe("An agent that runs its own tools");
    assert_eq!(recipe.follow(&package("own-tools")), PASSES_THEN_FAILS);
}

#[test]
fn a_sub_agent() {
    assert_eq!(recipe("A sub-agent").follow(&package("sub-agent")), PASSES_THEN_FAILS);
}

#[test]
fn a_permission_callback() {
    assert_eq!(recipe("A permission callback").follow(&package("permission")), PASSES_THEN_FAILS);
}

#[test]
fn an_engine_with_an_event_loop() {
    assert_eq!(
        recipe("An engine with an event loop").follow(&package("engine")),
        PASSES_THEN_FAILS
    );
}
