//! What each suite refuses, and where such a case belongs.

use super::keys;
use crate::evidence::Suite;
use crate::source::Fields;

pub const MOVE_TO_AN_AGENT_SUITE: &str =
    "move the case to suites/scenario (a scripted model) or suites/human-live (a real one)";

/// `mocks` are the group's table and the case's.
pub fn check(suite: Suite, case: &Fields<'_>, mocks: &[Fields<'_>]) {
    match suite {
        Suite::Capability => {
            let agent_keys = keys::CASE.iter().filter(|key| key.needs_agent);
            case.forbid(
                &agent_keys.map(|key| key.name).collect::<Vec<_>>(),
                "in the capability suite, which has no agent",
                MOVE_TO_AN_AGENT_SUITE,
            );
            for table in mocks {
                table.forbid(
                    &["llm", "tools", "strict"],
                    "in the capability suite, which runs the real tools",
                    "move the case to suites/scenario",
                );
            }
        }
        Suite::Scenario if !mocks.iter().any(|table| table.has("llm") || table.has_unknown_key) => {
            if !case.has_unknown_key {
                let at = ["name", "objective", "input", "steps"]
                    .into_iter()
                    .find_map(|key| case.key(key));
                let help = "add `mocks.llm`; or move the case to suites/human-live for a real model, \
                            or to suites/capability if it has no agent";
                at.unwrap_or(case.table).refuse("a scenario needs a scripted model", help);
            }
        }
        Suite::Scenario => {}
        Suite::HumanLive => {
            for table in mocks {
                table.forbid(
                    &["llm"],
                    "in the human-live suite, which uses a real model",
                    "move the case to suites/scenario",
                );
            }
        }
    }
}
