//! The kernel's record of which paths of a tree may have changed. Only Linux tells of a change before the call that
//! made it returns, so elsewhere there is none.

#[cfg(target_os = "linux")]
pub use linux::Journal;
#[cfg(not(target_os = "linux"))]
pub use none::Journal;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::path::{Path, PathBuf};
    use std::sync::Arc;

    use nix::errno::Errno;
    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

    const OF_ANY: Flags = Flags::IN_ATTRIB
        .union(Flags::IN_DELETE_SELF)
        .union(Flags::IN_MOVE_SELF)
        .union(Flags::IN_DONT_FOLLOW);
    const OF_FOLDER: Flags =
        OF_ANY.union(Flags::IN_CREATE).union(Flags::IN_DELETE).union(Flags::IN_MOVE);
    /// An open file can be changed through a memory map, with no further event.
    const OF_FILE: Flags = OF_ANY.union(Flags::IN_MODIFY).union(Flags::IN_OPEN);

    pub struct Journal {
        inotify: Inotify,
        /// Hard links share a watch.
        paths: HashMap<WatchDescriptor, Vec<Arc<Path>>>,
    }

    impl Journal {
        /// Watches `paths` of `root`, which come with whether they are folders. Each file has its own watch, since a
        /// folder's misses what is done through a hard link elsewhere. `None` if the system has too few watches.
        pub fn start<'a>(
            root: &Path,
            paths: impl Iterator<Item = (&'a Arc<Path>, bool)>,
        ) -> Option<Self> {
            let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
            let mut it = Self { inotify, paths: HashMap::new() };
            for (path, is_folder) in paths {
                let flags = if is_folder { OF_FOLDER } else { OF_FILE };
                let watch = it.inotify.add_watch(&root.join(path), flags).ok()?;
                it.paths.entry(watch).or_default().push(Arc::clone(path));
            }
            Some(it)
        }

        /// What was opened, changed, made or removed since the last call. `None` if events were lost.
        pub fn touched(&self) -> Option<Vec<PathBuf>> {
            let mut touched = Vec::new();
            loop {
                let events = match self.inotify.read_events() {
                    Err(Errno::EAGAIN) => return Some(touched),
                    events => events.ok()?,
                };
                for event in events {
                    // The event of an overflow belongs to no watch.
                    touched.extend(self.paths.get(&event.wd)?.iter().map(
                        |path| match &event.name {
                            Some(name) => path.join(name),
                            None => path.to_path_buf(),
                        },
                    ));
                }
                // A subject may make events as fast as they are read.
                if touched.len() > self.paths.len() {
                    return None;
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod none {
    use std::path::{Path, PathBuf};
    use std::sync::Arc;

    pub enum Journal {}

    impl Journal {
        pub fn start<'a>(_: &Path, _: impl Iterator<Item = (&'a Arc<Path>, bool)>) -> Option<Self> {
            None
        }

        pub fn touched(&self) -> Option<Vec<PathBuf>> {
            match *self {}
        }
    }
}
