//! seccomp's user notification, as seccomp_unotify(2) has it, and the answers that it needs in the kernel's own form.
//!
//! This is the only unsafe code: no crate offers these calls safely without linking a C library. Each call gives the
//! kernel a pointer to a value that outlives it, and that has the type which the kernel expects.

#![expect(unsafe_code, reason = "see above")]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use nix::libc;
use rustix::event::{PollFd, PollFlags, poll};

pub struct Listener(OwnedFd);

/// A system call that waits for its answer.
pub struct Call {
    id: u64,
    pub thread: u32,
    pub architecture: u32,
    pub number: libc::c_long,
    pub args: [u64; 6],
}

pub enum Answer {
    GoAhead,
    /// With this `errno`.
    Fail(i32),
    /// The watcher has carried it out.
    Done,
    /// The call gives the file's new descriptor, or 0 if the file takes the place of another. `flags` are as for `open`.
    Give {
        file: OwnedFd,
        in_place_of: Option<i32>,
        flags: i32,
    },
}

/// Puts the filter on this thread for good, and on all that it starts.
pub fn install(filter: &[libc::sock_filter]) -> io::Result<Listener> {
    rustix::thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    let with = |flags: libc::c_ulong| {
        // SAFETY: the kernel only reads `program`, and the instructions that it points to.
        let descriptor = unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Listener(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }))
    };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // From Linux 5.19, a signal does not interrupt a call that the listener has taken.
    let listener =
        with(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| with(flags))?;
    // From Linux 6.6, the two sides take turns on one core, which is much faster.
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: this request takes a number, and no pointer.
    unsafe {
        libc::ioctl(listener.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
    };
    Ok(listener)
}

/// The `struct stat` of `path`, or its `struct statx` for `statx_mask`.
pub fn raw_status(path: &CStr, statx_mask: Option<u32>) -> io::Result<Vec<u8>> {
    let mut words = [0_u64; 32];
    const { assert!(size_of::<libc::stat>() <= 256) };
    let (buffer, flags) = (words.as_mut_ptr(), libc::AT_SYMLINK_NOFOLLOW);
    // SAFETY: `words` is aligned for both structures, and as large as the larger one.
    let (result, length) = unsafe {
        match statx_mask {
            Some(mask) => (
                libc::syscall(libc::SYS_statx, libc::AT_FDCWD, path.as_ptr(), flags, mask, buffer),
                256,
            ),
            None => (libc::lstat(path.as_ptr(), buffer.cast()).into(), size_of::<libc::stat>()),
        }
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(words.iter().flat_map(|it| it.to_ne_bytes()).take(length).collect())
}

impl Listener {
    /// `None` once no process is left.
    pub fn next(&self) -> Option<Call> {
        loop {
            let mut waiting = [PollFd::from_borrowed_fd(self.0.as_fd(), PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut waiting, None)).ok()?;
            if !waiting[0].revents().contains(PollFlags::IN) {
                return None;
            }
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut notice = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // SAFETY: the kernel fills in `notice`. It fails if the call has been interrupted meanwhile.
            if unsafe {
                libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice)
            } == 0
            {
                let libc::seccomp_notif { id, pid, data, .. } = notice;
                return Some(Call {
                    id,
                    thread: pid,
                    architecture: data.arch,
                    number: data.nr.into(),
                    args: data.args,
                });
            }
        }
    }

    /// Returns the descriptor that the file has in the caller's process.
    fn give(&self, call: &Call, file: &OwnedFd, number: Option<i32>, flags: i32) -> Option<i32> {
        let order = libc::seccomp_notif_addfd {
            id: call.id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd() as u32,
            newfd: number.unwrap_or(0) as u32,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        // SAFETY: the kernel only reads `order`.
        let given = unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const order)
        };
        (given >= 0).then_some(given)
    }

    pub fn answer(&self, call: &Call, answer: Answer) {
        let (val, error, flags) = match answer {
            Answer::GoAhead => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Fail(number) => (0, -number, 0),
            Answer::Done => (0, 0, 0),
            Answer::Give { file, in_place_of, flags } => {
                match (self.give(call, &file, in_place_of, flags), in_place_of) {
                    (None, _) => (0, -libc::EACCES, 0),
                    (Some(descriptor), None) => (descriptor.into(), 0, 0),
                    (Some(_), Some(_)) => (0, 0, 0),
                }
            }
        };
        let answer = libc::seccomp_notif_resp { id: call.id, val, error, flags };
        // SAFETY: the kernel only reads `answer`. It fails if the process has ended, which is no matter.
        unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer)
        };
    }
}
