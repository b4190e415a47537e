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
    pub streams: Streams,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    /// Nothing to read, and pipes to write to.
    Output,
    InputAndOutput,
    /// The runner's own. Only its process group may read the terminal, so the process stays in it.
    Terminal,
}

impl Invocation {
    pub fn has_stdin(&self) -> bool {
        self.streams == Streams::InputAndOutput
    }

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
        command.args(args).envs(self.env.iter().cloned()).current_dir(&self.directory);
        if self.streams != Streams::Terminal {
            let stdin =
                stdin.unwrap_or_else(if self.has_stdin() { Stdio::piped } else { Stdio::null });
            command.process_group(0).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        }
        let mut child = command.spawn()?;
        let stdin = child.stdin.take();
        Ok((child, stdin))
    }
}
