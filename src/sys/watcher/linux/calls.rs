//! The system calls that are watched, and the filter that stops at them.

use nix::libc::{self, c_long, sock_filter};

#[cfg(target_arch = "x86_64")]
pub const ARCHITECTURE: Option<u32> = Some(0xc000_003e);
#[cfg(target_arch = "aarch64")]
pub const ARCHITECTURE: Option<u32> = Some(0xc000_00b7);
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub const ARCHITECTURE: Option<u32> = None;

/// The argument that has a path, and the one that has the folder which it is relative to.
#[derive(Clone, Copy)]
pub struct PathAt(pub usize, pub Option<usize>);

const FIRST: PathAt = PathAt(0, None);
const AFTER_A_FOLDER: PathAt = PathAt(1, Some(0));

/// What a call does. A number is that of an argument.
#[derive(Clone, Copy)]
pub enum Kind {
    Open {
        path: PathAt,
        flags: usize,
    },
    /// Its flags are in memory, where the filter cannot look.
    OpenHow,
    Create(PathAt),
    Truncate(PathAt),
    /// Asks whether something is there.
    Look(PathAt, Wanted),
    Remove(PathAt),
    Rename(PathAt, PathAt),
    /// Fails if something is there.
    Make {
        path: PathAt,
        is_directory: bool,
    },
    /// A hard link, to the first path.
    Link(PathAt, PathAt),
    /// With no path, of the descriptor in the first argument.
    SetMode {
        path: Option<PathAt>,
        mode: usize,
    },
    /// An owner, a time or an extended attribute. The path is as for `SetMode`.
    SetAttribute(Option<PathAt>),
    Signal,
    /// To the descriptor in that argument.
    Write(usize, Payload),
    Connect,
    Listen,
    Execute {
        path: PathAt,
        argv: usize,
    },
}

/// What a look is to fill in. A number is that of an argument.
#[derive(Clone, Copy)]
pub enum Wanted {
    Nothing,
    Stat(usize),
    Statx,
}

/// Where a call has the bytes that it writes.
#[derive(Clone, Copy)]
pub enum Payload {
    Buffer,
    BufferAndAddress,
    Vectors,
    Message,
    /// It only sets the length.
    Length,
    Elsewhere,
}

const FCHMODAT2: c_long = 452;

const OF_ALL: &[(c_long, Kind)] = &[
    (libc::SYS_write, Kind::Write(0, Payload::Buffer)),
    (libc::SYS_writev, Kind::Write(0, Payload::Vectors)),
    (libc::SYS_openat, Kind::Open { path: AFTER_A_FOLDER, flags: 2 }),
    (libc::SYS_sendto, Kind::Write(0, Payload::BufferAndAddress)),
    (libc::SYS_sendmsg, Kind::Write(0, Payload::Message)),
    (libc::SYS_sendmmsg, Kind::Write(0, Payload::Message)),
    (libc::SYS_pwrite64, Kind::Write(0, Payload::Buffer)),
    (libc::SYS_pwritev, Kind::Write(0, Payload::Vectors)),
    (libc::SYS_pwritev2, Kind::Write(0, Payload::Vectors)),
    (libc::SYS_ftruncate, Kind::Write(0, Payload::Length)),
    (libc::SYS_copy_file_range, Kind::Write(2, Payload::Elsewhere)),
    (libc::SYS_splice, Kind::Write(2, Payload::Elsewhere)),
    (libc::SYS_openat2, Kind::OpenHow),
    (libc::SYS_truncate, Kind::Truncate(FIRST)),
    (libc::SYS_statx, Kind::Look(AFTER_A_FOLDER, Wanted::Statx)),
    (libc::SYS_faccessat, Kind::Look(AFTER_A_FOLDER, Wanted::Nothing)),
    (libc::SYS_faccessat2, Kind::Look(AFTER_A_FOLDER, Wanted::Nothing)),
    (libc::SYS_unlinkat, Kind::Remove(AFTER_A_FOLDER)),
    (libc::SYS_renameat2, Kind::Rename(AFTER_A_FOLDER, PathAt(3, Some(2)))),
    (libc::SYS_mkdirat, Kind::Make { path: AFTER_A_FOLDER, is_directory: true }),
    (libc::SYS_mknodat, Kind::Make { path: AFTER_A_FOLDER, is_directory: false }),
    (libc::SYS_linkat, Kind::Link(AFTER_A_FOLDER, PathAt(3, Some(2)))),
    (libc::SYS_symlinkat, Kind::Make { path: PathAt(2, Some(1)), is_directory: false }),
    (libc::SYS_fchmod, Kind::SetMode { path: None, mode: 1 }),
    (libc::SYS_fchmodat, Kind::SetMode { path: Some(AFTER_A_FOLDER), mode: 2 }),
    (FCHMODAT2, Kind::SetMode { path: Some(AFTER_A_FOLDER), mode: 2 }),
    (libc::SYS_fchown, Kind::SetAttribute(None)),
    (libc::SYS_fchownat, Kind::SetAttribute(Some(AFTER_A_FOLDER))),
    (libc::SYS_utimensat, Kind::SetAttribute(Some(AFTER_A_FOLDER))),
    (libc::SYS_setxattr, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_lsetxattr, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_fsetxattr, Kind::SetAttribute(None)),
    (libc::SYS_removexattr, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_lremovexattr, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_fremovexattr, Kind::SetAttribute(None)),
    (libc::SYS_kill, Kind::Signal),
    (libc::SYS_connect, Kind::Connect),
    (libc::SYS_listen, Kind::Listen),
    (libc::SYS_execve, Kind::Execute { path: FIRST, argv: 1 }),
    (libc::SYS_execveat, Kind::Execute { path: AFTER_A_FOLDER, argv: 2 }),
];

#[cfg(target_arch = "x86_64")]
const OF_THIS_ARCHITECTURE: &[(c_long, Kind)] = &[
    (libc::SYS_open, Kind::Open { path: FIRST, flags: 1 }),
    (libc::SYS_creat, Kind::Create(FIRST)),
    (libc::SYS_newfstatat, Kind::Look(AFTER_A_FOLDER, Wanted::Stat(2))),
    (libc::SYS_stat, Kind::Look(FIRST, Wanted::Stat(1))),
    (libc::SYS_lstat, Kind::Look(FIRST, Wanted::Stat(1))),
    (libc::SYS_access, Kind::Look(FIRST, Wanted::Nothing)),
    (libc::SYS_unlink, Kind::Remove(FIRST)),
    (libc::SYS_rmdir, Kind::Remove(FIRST)),
    (libc::SYS_rename, Kind::Rename(FIRST, PathAt(1, None))),
    (libc::SYS_renameat, Kind::Rename(AFTER_A_FOLDER, PathAt(3, Some(2)))),
    (libc::SYS_mkdir, Kind::Make { path: FIRST, is_directory: true }),
    (libc::SYS_link, Kind::Link(FIRST, PathAt(1, None))),
    (libc::SYS_chmod, Kind::SetMode { path: Some(FIRST), mode: 1 }),
    (libc::SYS_chown, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_lchown, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_utime, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_utimes, Kind::SetAttribute(Some(FIRST))),
    (libc::SYS_symlink, Kind::Make { path: PathAt(1, None), is_directory: false }),
    (libc::SYS_sendfile, Kind::Write(0, Payload::Elsewhere)),
];

/// `renameat`, `sendfile` and `newfstatat`, which libc does not name here.
#[cfg(not(target_arch = "x86_64"))]
const OF_THIS_ARCHITECTURE: &[(c_long, Kind)] = &[
    (38, Kind::Rename(AFTER_A_FOLDER, PathAt(3, Some(2)))),
    (71, Kind::Write(0, Payload::Elsewhere)),
    (79, Kind::Look(AFTER_A_FOLDER, Wanted::Stat(2))),
];

fn all() -> impl Iterator<Item = &'static (c_long, Kind)> {
    OF_ALL.iter().chain(OF_THIS_ARCHITECTURE)
}

pub fn kind_of(number: c_long) -> Option<Kind> {
    all().find(|(known, _)| *known == number).map(|(_, kind)| *kind)
}

/// An `open` with none of these changes nothing by itself.
pub const CHANGING_FLAGS: i32 = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_APPEND;

/// To stop at reads is costly, and only a closed run needs it.
pub fn filter(architecture: u32, is_closed: bool) -> Vec<sock_filter> {
    let instruction =
        |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| {
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0)
    };
    let give = |action: u32| instruction(libc::BPF_RET, action, 0, 0);
    let skip_unless = |test: u32, value: u32, count: usize| {
        instruction(libc::BPF_JMP | test, value, 0, count as u8)
    };
    let (stop, allow) = (give(libc::SECCOMP_RET_USER_NOTIF), give(libc::SECCOMP_RET_ALLOW));
    // The offsets are those of `seccomp_data`.
    let if_argument = |index: usize, test: u32, value: u32, then| {
        vec![load(16 + 8 * index), skip_unless(test, value, 1), then, allow]
    };

    let mut actions = Vec::new();
    for (number, kind) in all() {
        let action = match *kind {
            Kind::Look(..) | Kind::SetAttribute(_) | Kind::Signal if !is_closed => continue,
            Kind::Open { flags, .. } if !is_closed => {
                if_argument(flags, libc::BPF_JSET, CHANGING_FLAGS as u32, stop)
            }
            // What a shell redirects its output to was seen when it was opened.
            Kind::Write(descriptor, _) => if_argument(descriptor, libc::BPF_JGT, 2, stop),
            _ => vec![stop],
        };
        actions.push((*number, action));
    }
    // Both would hide what a process does. Programs go on without io_uring, as they do in Docker.
    actions.push((
        libc::SYS_io_uring_setup,
        vec![give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32)],
    ));
    actions.push((
        libc::SYS_prctl,
        if_argument(0, libc::BPF_JEQ, libc::PR_SET_DUMPABLE as u32, give(libc::SECCOMP_RET_ERRNO)),
    ));

    let mut program = vec![
        load(4),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, architecture, 1, 0),
        stop,
        load(0),
    ];
    for (number, action) in actions {
        program.push(skip_unless(libc::BPF_JEQ, number as u32, action.len()));
        program.extend(action);
    }
    program.push(allow);
    program
}
