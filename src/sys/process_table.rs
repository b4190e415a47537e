//! What the system knows of other processes.

use nix::unistd::Pid;
use std::path::Path;

#[cfg(not(target_os = "linux"))]
pub use portable::{current_dir, with_variable};
#[cfg(target_os = "linux")]
pub use procfs::{current_dir, with_variable};

/// The TCP ports of the processes that were started with one of `pairs`. Only Linux tells.
pub fn listening_ports(pairs: &[String]) -> Vec<u16> {
    let processes = pairs.iter().flat_map(|it| with_variable(it));
    let descriptors =
        processes.flat_map(|it| std::fs::read_dir(format!("/proc/{it}/fd"))).flatten().flatten();
    let sockets = descriptors.filter_map(|it| socket_inode(&std::fs::read_link(it.path()).ok()?));
    ports_of(&sockets.collect::<Vec<_>>(), std::process::id())
}

/// The arguments of each process that was started with `pair`. Only Linux tells.
pub fn commands_with(pair: &str) -> Vec<(Pid, Vec<String>)> {
    let command_of = |id| {
        Some((
            id,
            std::fs::read_to_string(format!("/proc/{id}/cmdline"))
                .ok()?
                .split_terminator('\0')
                .map(str::to_owned)
                .collect(),
        ))
    };
    with_variable(pair).into_iter().filter_map(command_of).collect()
}

pub fn kill_commands(pair: &str, commands: &[Vec<String>]) {
    for (id, _) in commands_with(pair).into_iter().filter(|(_, argv)| commands.contains(argv)) {
        let _ = nix::sys::signal::kill(id, nix::sys::signal::Signal::SIGKILL);
    }
}

/// From where a descriptor's link in `/proc` leads.
pub fn socket_inode(target: &Path) -> Option<u64> {
    target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The columns of the rows that are about `sockets`, in a table of the network that `process` is in.
fn rows_of(sockets: &[u64], process: u32, table: &str, inode_column: usize) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(format!("/proc/{process}/net/{table}")).unwrap_or_default();
    let rows =
        text.lines().map(|row| row.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
    let inode = |row: &Vec<String>| row.get(inode_column)?.parse().ok();
    rows.filter(|row| inode(row).is_some_and(|it| sockets.contains(&it))).collect()
}

/// The TCP ports on which `sockets` listen.
pub fn ports_of(sockets: &[u64], process: u32) -> Vec<u16> {
    const LISTENING: &str = "0A";
    let rows = ["tcp", "tcp6"].into_iter().flat_map(|table| rows_of(sockets, process, table, 9));
    let port = |row: Vec<String>| u16::from_str_radix(row[1].rsplit_once(':')?.1, 16).ok();
    rows.filter(|row| row[3] == LISTENING).filter_map(port).collect()
}

/// The paths to which the Unix sockets among `sockets` are bound.
#[cfg(target_os = "linux")]
pub fn paths_of(sockets: &[u64], process: u32) -> Vec<std::path::PathBuf> {
    rows_of(sockets, process, "unix", 6).into_iter().map(|row| row[7..].join(" ").into()).collect()
}

#[cfg(target_os = "linux")]
mod procfs {
    use std::fs;
    use std::path::PathBuf;

    use nix::unistd::Pid;

    pub fn current_dir(process: Pid) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{process}/cwd")).ok()
    }

    /// The processes that were started with `pair`, a `NAME=value`.
    pub fn with_variable(pair: &str) -> Vec<Pid> {
        let having = |entry: fs::DirEntry| {
            let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            let variables = fs::read(entry.path().join("environ")).ok()?;
            variables.split(|&byte| byte == 0).any(|it| it == pair.as_bytes()).then_some(process)
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(having).collect()
    }
}

#[cfg(any(test, not(target_os = "linux")))]
mod portable {
    use std::path::PathBuf;

    use nix::unistd::Pid;
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    fn look(at: ProcessesToUpdate<'_>, wanted: ProcessRefreshKind) -> Option<System> {
        let mut system = System::new().ok()?;
        system.refresh_processes_specifics(at, true, wanted.without_tasks());
        Some(system)
    }

    pub fn current_dir(process: Pid) -> Option<PathBuf> {
        let id = sysinfo::Pid::from_u32(process.as_raw().cast_unsigned());
        let wanted = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
        Some(look(ProcessesToUpdate::Some(&[id]), wanted)?.process(id)?.cwd()?.to_owned())
    }

    pub fn with_variable(pair: &str) -> Vec<Pid> {
        let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        look(ProcessesToUpdate::All, wanted)
            .iter()
            .flat_map(|system| system.processes().values())
            .filter(|process| process.environ().iter().any(|it| it == pair))
            .map(|process| Pid::from_raw(process.pid().as_u32().cast_signed()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use nix::unistd::Pid;

    use super::*;

    #[test]
    fn each_way_finds_a_process_by_its_variable_and_knows_its_directory() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap();
        let mut child = Command::new("sh")
            .args(["-c", "echo; read line"])
            .env("MARK", &path)
            .current_dir(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let (id, pair) =
            (Pid::from_raw(child.id().cast_signed()), format!("MARK={}", path.display()));

        let expected = (vec![id], Some(path));
        assert_eq!((with_variable(&pair), current_dir(id)), expected);
        assert_eq!((portable::with_variable(&pair), portable::current_dir(id)), expected);
        child.wait().unwrap();
        assert_eq!((with_variable(&pair), portable::with_variable(&pair)), (vec![], vec![]));
    }
}
