//! Tells a crash of a command agent from a failure that it reports. Both give an exit code, so this
//! goes by what common runtimes print when they die.

use crate::base::stack_trace::was_caught;

/// Whether the exit code and stderr are those of a panic, an uncaught exception or a broken script.
pub fn is_crash(exit_code: i32, stderr: &str) -> bool {
    // Shells give these for a program that is missing, cannot run or was killed.
    (126..=159).contains(&exit_code) || has_crash_trace(exit_code, stderr)
}

pub fn has_crash_trace(exit_code: i32, stderr: &str) -> bool {
    const TRACES: [(i32, &str); 14] = [
        (101, "panicked at"),
        (1, "Traceback (most recent call last):"),
        (1, "\nNode.js v"),
        (1, "Exception in thread \"main\""),
        (2, "\ngoroutine "),
        (1, "\nSyntaxError: "),
        (1, "\nIndentationError: "),
        (1, "\nTabError: "),
        (1, ": No module named "),
        (2, ": can't open file '"),
        (1, "Could not find or load main class"),
        (2, ": Syntax error: "),
        (2, ": syntax error"),
        (2, ": 0: cannot open "),
    ];
    !was_caught(stderr)
        && TRACES.iter().any(|(code, trace)| *code == exit_code && stderr.contains(trace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uncaught_exception_is_a_crash_and_a_reported_one_is_not() {
        let traceback =
            "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'\n";
        assert!(is_crash(1, traceback));
        assert!(is_crash(1, &format!("{traceback}a second line of its message\n")));
        assert!(!is_crash(4, traceback));
        assert!(is_crash(101, "thread 'main' panicked at src/main.rs:1:1:\nboom"));
        assert!(is_crash(139, ""));
        assert!(is_crash(
            1,
            "  File \"a.py\", line 1\n    def\n       ^\nSyntaxError: invalid syntax\n"
        ));
        assert!(is_crash(1, "/usr/bin/python3: No module named agent\n"));
        assert!(is_crash(
            2,
            "python3: can't open file 'a.py': [Errno 2] No such file or directory\n"
        ));
        assert!(is_crash(2, "sh: 1: Syntax error: end of file unexpected\n"));
        assert!(!is_crash(1, "Error: the task cannot be done"));
    }
}
