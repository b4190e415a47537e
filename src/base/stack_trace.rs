//! Finds what matters in what a process has printed as it died.

use std::sync::LazyLock;

use regex::Regex;

use super::text::one_line;

/// The line that names the last exception. Python ends with it, and Node has it above the stack.
pub fn exception_in(text: &str) -> Option<&str> {
    static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?-u:[\w.]*(Error|Exception|Interrupt))( \[[A-Z_]+\])?(:|$)")
            .expect("a fixed pattern")
    });
    text.lines().rev().find(|it| EXCEPTION.is_match(it))
}

/// Its first line, and the exception in the place of the stack.
pub fn gist(message: &str, limit: usize) -> String {
    match message.split_once('\n').and_then(|(first, rest)| Some((first, exception_in(rest)?))) {
        Some((first, exception)) => one_line(&format!("{first} {exception}"), limit),
        None => one_line(message, limit),
    }
}

/// Whether Python's last traceback starts inside a function, as one does that was caught there and logged.
pub fn was_caught(stderr: &str) -> bool {
    let first_frame = stderr
        .rsplit_once("Traceback (most recent call last):\n")
        .and_then(|(_, stack)| stack.lines().next());
    let function = first_frame.and_then(|it| it.rsplit_once(", in ")).map(|(_, name)| name);
    function
        .is_some_and(|it| !["<module>", "_run_module_as_main", "_bootstrap_inner"].contains(&it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_exception_is_found_and_one_that_was_logged_is_no_crash() {
        let python = |function| {
            format!(
                "it exited:\nTraceback (most recent call last):\n  File \"a.py\", line 1, in {function}\nKeyboardInterrupt\n\nKeyError: 'x'\n"
            )
        };
        assert_eq!(gist(&python("main"), 80), "it exited: KeyError: 'x'");
        assert!(was_caught(&python("main")) && !was_caught(&python("<module>")));
        let node = "Error [ERR_MODULE_NOT_FOUND]: Cannot find 'ai'\n    at f (node:internal)\n}\n\nNode.js v20";
        assert_eq!(exception_in(node), node.lines().next());
    }
}
