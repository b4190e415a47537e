//! What `/proc` tells of a thread that waits in a system call.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::libc;

use crate::sys::watcher::Address;

const PAGE: usize = 4096;
/// Of a path or an argument.
const MOST_TEXT_BYTES: usize = 128 << 10;
const MOST_ARGUMENTS: usize = 256;

#[derive(Clone, Copy)]
pub struct Thread(pub u32);

pub enum Descriptor {
    File(PathBuf),
    /// With its inode, which names it in every process that has it.
    Socket(u64),
    Other,
}

impl Descriptor {
    pub fn path(self) -> Option<PathBuf> {
        if let Self::File(path) = self { Some(path) } else { None }
    }
}

impl Thread {
    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        File::options()
            .write(true)
            .open(format!("/proc/{}/mem", self.0))?
            .write_all_at(bytes, address)
    }

    /// Less than `length` where the memory ends.
    pub fn bytes(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = File::open(format!("/proc/{}/mem", self.0))?.read_at(&mut bytes, address)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// Pointers and lengths. What is past the end of the memory is 0.
    pub fn words<const N: usize>(self, address: u64) -> io::Result<[u64; N]> {
        let mut words = [0; N];
        for (word, bytes) in words.iter_mut().zip(self.bytes(address, 8 * N)?.as_chunks().0) {
            *word = u64::from_ne_bytes(*bytes);
        }
        Ok(words)
    }

    fn text(self, address: u64) -> io::Result<OsString> {
        let mut bytes = self.bytes(address, 256)?;
        for length in [PAGE, MOST_TEXT_BYTES] {
            if !bytes.contains(&0) {
                bytes = self.bytes(address, length)?;
            }
        }
        bytes.truncate(bytes.iter().position(|it| *it == 0).unwrap_or(bytes.len()));
        Ok(OsString::from_vec(bytes))
    }

    pub fn argv(self, address: u64) -> io::Result<Vec<String>> {
        let pointers = self.words::<MOST_ARGUMENTS>(address)?.into_iter().take_while(|it| *it != 0);
        pointers.map(|it| Ok(self.text(it)?.to_string_lossy().into_owned())).collect()
    }

    /// Absolute, and with no link before its last part.
    pub fn path(self, address: u64, folder: Option<i32>) -> io::Result<PathBuf> {
        self.resolve(Path::new(&self.text(address)?), folder)
    }

    fn resolve(self, path: &Path, folder: Option<i32>) -> io::Result<PathBuf> {
        // Their links lead elsewhere for the runner, and they hold no files.
        if ["/proc", "/dev/fd", "/dev/stdout", "/dev/stderr"].iter().any(|it| path.starts_with(it))
        {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let base = match folder {
            _ if path.is_absolute() => PathBuf::new(),
            None | Some(libc::AT_FDCWD) => fs::read_link(format!("/proc/{}/cwd", self.0))?,
            Some(descriptor) => fs::read_link(self.link_of(descriptor))?,
        };
        let whole = base.join(path);
        match whole.parent().zip(whole.file_name()) {
            Some((parent, name)) => {
                Ok(parent.canonicalize().unwrap_or(parent.to_owned()).join(name))
            }
            None => whole.canonicalize(),
        }
    }

    fn link_of(self, descriptor: i32) -> String {
        format!("/proc/{}/fd/{descriptor}", self.0)
    }

    pub fn descriptor(self, descriptor: i32) -> io::Result<Descriptor> {
        let target = fs::read_link(self.link_of(descriptor))?;
        Ok(match crate::sys::process_table::socket_inode(&target) {
            Some(inode) => Descriptor::Socket(inode),
            None if target.is_absolute() && !target.starts_with("/proc") => {
                Descriptor::File(target)
            }
            None => Descriptor::Other,
        })
    }

    /// Those that `open` takes.
    pub fn flags_of(self, descriptor: i32) -> io::Result<i32> {
        let info = fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", self.0))?;
        let flags = info.lines().find_map(|it| it.strip_prefix("flags:")).unwrap_or_default();
        i32::from_str_radix(flags.trim(), 8).map_err(io::Error::other)
    }

    pub fn is_udp(self, socket: i32) -> bool {
        let mut protocol = [0; 16];
        rustix::fs::getxattr(self.link_of(socket), "system.sockprotoname", &mut protocol).is_ok()
            && protocol.starts_with(b"UDP")
    }

    /// `None` for the kernel's own sockets. The name of an abstract one starts with `@`.
    pub fn address(self, address: u64, length: u64) -> io::Result<Option<Address>> {
        if address == 0 {
            return Ok(None);
        }
        let length = (length as u32 as usize).min(size_of::<libc::sockaddr_storage>());
        let mut bytes = self.bytes(address, length)?;
        bytes.resize(size_of::<libc::sockaddr_storage>() + 1, 0);
        let at = |ip: IpAddr| {
            Address::Ip(SocketAddr::new(
                ip.to_canonical(),
                u16::from_be_bytes([bytes[2], bytes[3]]),
            ))
        };
        Ok(match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET => bytes[4..].first_chunk::<4>().map(|it| at((*it).into())),
            libc::AF_INET6 => bytes[8..].first_chunk::<16>().map(|it| at((*it).into())),
            libc::AF_UNIX if bytes[2] != 0 => {
                let path = OsString::from_vec(
                    bytes[2..].iter().copied().take_while(|it| *it != 0).collect(),
                );
                Some(Address::Unix(self.resolve(Path::new(&path), None)?))
            }
            libc::AF_UNIX if length > 3 => {
                let name = bytes[2..length].iter().map(|it| if *it == 0 { b'@' } else { *it });
                Some(Address::Unix(OsString::from_vec(name.collect()).into()))
            }
            _ => None,
        })
    }

    pub fn is_of_this_program(self) -> bool {
        let program = |process: &str| fs::read_link(format!("/proc/{process}/exe")).ok();
        program(&self.0.to_string()) == program("self")
    }

    /// The ids of its process and of that one's parent.
    pub fn process_and_parent(self) -> Option<(u32, u32)> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        let field =
            |name: &str| status.lines().find_map(|it| it.strip_prefix(name)?.trim().parse().ok());
        field("Tgid:").zip(field("PPid:"))
    }
}
