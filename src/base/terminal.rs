//! What programs print for a terminal.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Without colours, cursor movements and the marks around hyperlinks.
pub fn without_terminal_codes(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()][0-9A-Z])")
            .expect("a fixed pattern")
    });
    CODE.replace_all(text, "")
}
