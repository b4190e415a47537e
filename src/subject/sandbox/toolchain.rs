//! Where the system and the user's toolchains are, which every subject may read.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::sys::process::Launch;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /proc /sys /nix /gnu /snap /var/cache/fontconfig \
    /run/current-system /etc/resolv.conf /System /Library /Applications /private/etc /private/var/db /private/var/select";
/// Version managers look for themselves in the home, which a subject has a new one of. So each is told its place.
const HOMES: [(&str, &str); 10] = [
    ("RUSTUP_HOME", ".rustup"),
    ("CARGO_HOME", ".cargo"),
    ("PYENV_ROOT", ".pyenv"),
    ("NVM_DIR", ".nvm"),
    ("RBENV_ROOT", ".rbenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("VOLTA_HOME", ".volta"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("PYTHONUSERBASE", ".local"),
];
/// Variables that list folders or files of code, or of certificates.
const SEARCH_PATHS: &str = "PYTHONPATH NODE_PATH LD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH CLASSPATH GEM_PATH JAVA_HOME GOROOT \
    VIRTUAL_ENV CONDA_PREFIX SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE OUT_DIR";

pub fn homes() -> &'static [(&'static str, PathBuf)] {
    static FOUND: LazyLock<Vec<(&str, PathBuf)>> = LazyLock::new(|| {
        let find = |(name, default): (&'static str, &str)| {
            let named = env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
            Some((
                name,
                named.or_else(|| Some(env::home_dir()?.join(default))).filter(|it| it.is_dir())?,
            ))
        };
        HOMES.into_iter().filter_map(find).collect()
    });
    &FOUND
}

/// The same for all subjects. The paths have no links in them.
pub fn shared() -> &'static [PathBuf] {
    static FOUND: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let of_homes = homes().iter().flat_map(|(name, home)| match *name {
            // These also hold credentials, and other programs' data.
            "CARGO_HOME" => {
                ["bin", "registry", "git", "config", "config.toml"].map(|it| home.join(it)).to_vec()
            }
            "PYTHONUSERBASE" => vec![home.join("lib")],
            _ => vec![home.clone()],
        });
        let of_shell =
            env::vars_os().flat_map(|(name, value)| named_by(&name.to_string_lossy(), &value));
        let all = SYSTEM.split_whitespace().map(PathBuf::from).chain(of_homes).chain(of_shell);
        all.filter_map(|path| path.canonicalize().ok()).collect()
    });
    &FOUND
}

/// The program, what it is installed with, and what its own variables name.
pub fn of_launch(launch: &Launch) -> Vec<PathBuf> {
    let own_path =
        launch.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value.clone());
    let program = match launch.program.components().count() {
        1 => env::split_paths(&own_path.or_else(|| env::var_os("PATH")).unwrap_or_default())
            .map(|it| it.join(&launch.program))
            .find(|it| it.is_file()),
        _ => Some(launch.program.clone()).filter(|it| it.is_absolute()),
    };
    let programs: Vec<_> =
        program.iter().flat_map(|it| it.canonicalize()).chain(program.clone()).collect();
    let installed = programs.iter().filter_map(|it| it.parent()).flat_map(installation_of);
    let named = launch.env.iter().flat_map(|(name, value)| named_by(name, value));
    // Such as the script that an interpreter is given.
    let files = launch.args.iter().map(PathBuf::from).filter(|it| it.is_absolute() && it.is_file());
    installed.chain(named).chain(files).chain(programs.iter().take(1).cloned()).collect()
}

fn named_by(variable: &str, value: &std::ffi::OsStr) -> Vec<PathBuf> {
    let paths = env::split_paths(value).filter(|it| it.is_absolute());
    if variable == "PATH" {
        paths.flat_map(|bin| installation_of(&bin).into_iter().chain([bin])).collect()
    } else if variable.starts_with("CARGO_BIN_EXE_")
        || SEARCH_PATHS.split_whitespace().any(|it| it == variable)
    {
        paths.collect()
    } else {
        Vec::new()
    }
}

/// What the programs in `folder` need beside them: a prefix's libraries, `node_modules`, or a virtualenv and its Python.
fn installation_of(folder: &Path) -> Vec<PathBuf> {
    if let Some(modules) = folder.ancestors().filter(|it| it.ends_with("node_modules")).last() {
        return vec![modules.to_owned()];
    }
    let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin") && !is_systems(folder))
    else {
        return Vec::new();
    };
    if let Ok(config) = fs::read_to_string(prefix.join("pyvenv.cfg")) {
        let base =
            config.lines().find_map(|line| line.strip_prefix("home")?.trim().strip_prefix('='));
        let pythons = base.map(|it| PathBuf::from(it.trim())).into_iter().chain(
            folder.join("python").canonicalize().ok().and_then(|it| Some(it.parent()?.to_owned())),
        );
        return pythons
            .filter_map(|bin| Some(bin.parent()?.to_owned()))
            .flat_map(|it| libraries_in(&it))
            .chain([prefix.to_owned()])
            .collect();
    }
    libraries_in(prefix)
}

fn is_systems(folder: &Path) -> bool {
    folder == Path::new("/bin") || folder.starts_with("/usr")
}

/// The `share` of `~/.local` is other programs' data.
fn libraries_in(prefix: &Path) -> Vec<PathBuf> {
    let is_personal =
        prefix.ends_with(".local") || env::home_dir().is_some_and(|home| home == prefix);
    let shared = ["share", "etc", "include", "ssl", "Cellar", "opt"]
        .into_iter()
        .filter(|_| !is_personal && prefix.join("lib").is_dir());
    ["bin", "lib", "lib64", "libexec"].into_iter().chain(shared).map(|it| prefix.join(it)).collect()
}
