//! All that the system needs to start one process.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{Child, ChildStdin, Command};

/// With its stdin, if that was asked for.
pub type Started = (Child, Option<ChildStdin>);

pub struct Invocation {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The shell's variables that it does not inherit.
    pub removed: Vec<String>,
    /// Of two with one name, the later wins.
    pub env: Vec<(String, OsString)>,
    pub directory: PathBuf,
    pub has_stdin: bool,
}

impl Invocation {
    pub fn spawn(&self) -> io::Result<Started> {
        self.spawn_as(&self.program, &self.args, None)
    }

    /// Starts another program in its place, which is to start it in turn.
    pub fn spawn_as(
        &self,
        program: &Path,
        args: &[impl AsRef<OsStr>],
        stdin: Option<Stdio>,
    ) -> io::Result<Started> {
        let mut command = Command::new(program);
        for name in &self.removed {
            command.env_remove(name);
        }
        let stdin = stdin.unwrap_or_else(if self.has_stdin { Stdio::piped } else { Stdio::null });
        command
            .args(args)
            .envs(self.env.iter().cloned())
            .current_dir(&self.directory)
            .process_group(0);
        let mut child =
            command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let stdin = child.stdin.take();
        Ok((child, stdin))
    }
}
