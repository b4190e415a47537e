//! Limits of the runner's own process.

/// Each running attempt holds a handful of descriptors, and the usual soft limits are low.
/// Returns how many may be open.
pub fn raise_open_file_limit() -> u64 {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    // Children inherit the limit, and some loop over every possible descriptor.
    const ENOUGH: u64 = 10_240;
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return ENOUGH };
    let wanted = soft.max(hard.min(ENOUGH));
    if setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() { wanted } else { soft }
}
