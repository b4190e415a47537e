//! The name that the runner was called by, for the commands that it suggests.

use std::path::Path;
use std::sync::LazyLock;

pub const AS_A_SUBCOMMAND: &str = "cargo agent-test";
pub const ALONE: &str = "agent-test";

pub fn name() -> &'static str {
    static IS_ALONE: LazyLock<bool> = LazyLock::new(|| {
        std::env::args_os().next().is_some_and(|it| Path::new(&it).ends_with(ALONE))
    });
    if *IS_ALONE { ALONE } else { AS_A_SUBCOMMAND }
}

/// For a text of the runner's own, in which commands start with [`AS_A_SUBCOMMAND`].
pub fn with_its_name(text: &str) -> String {
    text.replace(AS_A_SUBCOMMAND, name())
}
