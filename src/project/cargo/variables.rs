//! The variables that `cargo test` would give to a program that the runner starts itself.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cargo_metadata::Package;

pub type Pairs = Vec<(String, OsString)>;

pub fn of_package(package: &Package) -> Pairs {
    let optional = |value: &Option<String>| value.clone().unwrap_or_default();
    let version = &package.version;
    let values = [
        (
            "MANIFEST_DIR",
            package.manifest_path.parent().map(ToString::to_string).unwrap_or_default(),
        ),
        ("MANIFEST_PATH", package.manifest_path.to_string()),
        ("PKG_NAME", package.name.to_string()),
        ("PKG_VERSION", version.to_string()),
        ("PKG_VERSION_MAJOR", version.major.to_string()),
        ("PKG_VERSION_MINOR", version.minor.to_string()),
        ("PKG_VERSION_PATCH", version.patch.to_string()),
        ("PKG_VERSION_PRE", version.pre.to_string()),
        ("PKG_AUTHORS", package.authors.join(":")),
        ("PKG_DESCRIPTION", optional(&package.description)),
        ("PKG_HOMEPAGE", optional(&package.homepage)),
        ("PKG_REPOSITORY", optional(&package.repository)),
        ("PKG_LICENSE", optional(&package.license)),
        (
            "PKG_RUST_VERSION",
            package.rust_version.as_ref().map(ToString::to_string).unwrap_or_default(),
        ),
    ];
    values.into_iter().map(|(name, value)| (format!("CARGO_{name}"), value.into())).collect()
}

/// Where the loader finds the dynamic libraries of `executable`, the standard library included.
pub fn library_path(executable: &Path, linked: &[PathBuf]) -> Option<(String, OsString)> {
    let name =
        if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
    let folder = executable.parent()?;
    let profile = if folder.ends_with("deps") { folder.parent()? } else { folder };
    let built = linked.iter().filter(|path| path.starts_with(profile)).cloned();
    let rustlib = env::var_os("CARGO").and_then(|cargo| {
        fs::read_dir(Path::new(&cargo).parent()?.with_file_name("lib/rustlib")).ok()
    });
    let std_folders = rustlib
        .into_iter()
        .flatten()
        .flatten()
        .map(|target| target.path().join("lib"))
        .filter(|it| it.is_dir());
    // To set the variable takes away the folders that macOS has by default.
    let default = if cfg!(target_os = "macos") { "/usr/local/lib:/usr/lib" } else { "" };
    let inherited = env::var_os(name).unwrap_or(default.into());
    let inherited = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
    let paths =
        built.chain([profile.join("deps"), profile.to_owned()]).chain(std_folders).chain(inherited);
    Some((name.to_owned(), env::join_paths(paths).ok()?))
}
