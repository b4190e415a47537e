//! A second process that ends the runner's children when the runner ends, even by SIGKILL.

use std::collections::HashSet;
use std::io;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::process_table;
use crate::base::random::random_token;
use crate::base::sync::lock;

/// The first argument with which the binary acts as the watchdog.
pub const ARGUMENT: &str = "__watchdog";
/// Every descendant inherits this, also one that leaves its process group.
const MARKER_VAR: &str = "AGENT_TEST_RUN_MARK";

pub struct Watchdog {
    mark: String,
    child: OnceLock<Mutex<Option<Child>>>,
}

impl Watchdog {
    pub fn new() -> Self {
        Self { mark: random_token(), child: OnceLock::new() }
    }

    pub fn marker(&self) -> (&'static str, &str) {
        // Started before the first child, so that none goes unwatched.
        self.child();
        (MARKER_VAR, &self.mark)
    }

    fn child(&self) -> &Mutex<Option<Child>> {
        self.child.get_or_init(|| {
            let spawn = |program| {
                let mut command = Command::new(program);
                command.args([ARGUMENT, &self.mark]).env_clear().process_group(0);
                command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
            };
            // Without it the runner still ends its children on every way out but SIGKILL.
            Mutex::new(std::env::current_exe().and_then(spawn).ok())
        })
    }

    fn tell(&self, number: i32) {
        if let Some(stdin) = lock(self.child()).as_mut().and_then(|child| child.stdin.as_mut()) {
            let _ = stdin.write_all(format!("{number}\n").as_bytes());
        }
    }

    pub fn watch(&self, group: Pid) {
        self.tell(group.as_raw());
    }

    pub fn forget(&self, group: Pid) {
        self.tell(-group.as_raw());
    }

    /// Stops the watchdog without ending the processes that it watches.
    pub fn dismiss(&self) {
        if let Some(mut child) = self.child.get().and_then(|child| lock(child).take()) {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    /// Ends whatever is left of the run's processes, and waits until that is done.
    pub fn sweep(&self) {
        if let Some(mut child) = self.child.get().and_then(|child| lock(child).take()) {
            // This closes its stdin first.
            let _ = child.wait();
        }
    }
}

/// The watchdog's own `main`.
pub fn serve(mark: &str) {
    let mut groups = HashSet::new();
    for number in io::stdin().lines().map_while(|line| line.ok()?.parse::<i32>().ok()) {
        if number > 1 {
            groups.insert(number)
        } else {
            groups.remove(&-number)
        };
    }
    for group in groups {
        let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
    }
    // Again, since a process may fork between being found and being killed.
    for _ in 0..20 {
        let strays = process_table::with_variable(&format!("{MARKER_VAR}={mark}"));
        if strays.is_empty() {
            break;
        }
        for stray in strays {
            let _ = kill(stray, Signal::SIGKILL);
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
