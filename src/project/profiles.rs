//! Where a program that was built for line coverage writes its counts.

use std::path::{Path, PathBuf};

pub const PROFILE_VAR: &str = "LLVM_PROFILE_FILE";

/// Each attempt has its own profiles, since only those that pass count.
pub fn profile_pattern(profile_dir: &Path, attempt_folder: &str) -> PathBuf {
    profile_dir.join(format!("{:016x}/%m.profraw", crate::base::text::stable_hash(attempt_folder)))
}
