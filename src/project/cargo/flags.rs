//! The flags that are passed on to cargo.

use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cargo options")]
pub struct CargoFlags {
    /// Packages to test (globs are allowed)
    #[arg(short, long, value_name = "SPEC")]
    pub package: Vec<String>,
    /// Test all packages in the workspace
    #[arg(long, alias = "all")]
    pub workspace: bool,
    /// Packages to leave out
    #[arg(long, value_name = "SPEC", requires = "workspace")]
    pub exclude: Vec<String>,
    /// Features to activate
    #[arg(short = 'F', long)]
    pub features: Vec<String>,
    /// Activate all features
    #[arg(long)]
    pub all_features: bool,
    /// Do not activate the default features
    #[arg(long)]
    pub no_default_features: bool,
    /// Build in release mode
    #[arg(short, long, conflicts_with = "cargo_profile")]
    pub release: bool,
    /// Build with this cargo profile
    #[arg(long, value_name = "NAME")]
    pub cargo_profile: Option<String>,
    /// Build for this target triple, which must run on this machine
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// Directory for build artifacts
    #[arg(long, value_name = "DIR")]
    pub target_dir: Option<PathBuf>,
    /// Path to Cargo.toml or agent-test.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Require Cargo.lock to stay as it is
    #[arg(long)]
    pub locked: bool,
    /// Build without the network
    #[arg(long)]
    pub offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    pub frozen: bool,
}

impl CargoFlags {
    /// `cargo <subcommand>` with the flags that every subcommand takes.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.arg(subcommand);
        let switches =
            [("--locked", self.locked), ("--offline", self.offline), ("--frozen", self.frozen)];
        cargo.args(switches.iter().filter(|(_, on)| *on).map(|(flag, _)| flag));
        if let Some(path) = &self.manifest_path {
            cargo.arg("--manifest-path").arg(path);
        }
        // Left by an outer `cargo run` or `cargo test`, these would make build scripts run again.
        for (name, _) in std::env::vars_os() {
            let is_outer = |name: &str| {
                name.starts_with("CARGO_PKG_")
                    || name.starts_with("CARGO_MANIFEST_")
                    || name == "OUT_DIR"
            };
            if name.to_str().is_some_and(is_outer) {
                cargo.env_remove(name);
            }
        }
        cargo
    }

    /// The flags that choose what is built, and how.
    pub fn build_args(&self, profile_flag: &str) -> Vec<String> {
        let switches = [
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--release", self.release),
        ];
        let values = (self.features.iter().map(|it| ("--features", it.clone())))
            .chain(self.cargo_profile.clone().map(|it| (profile_flag, it)))
            .chain(self.target.clone().map(|it| ("--target", it)))
            .chain(self.target_dir.iter().map(|it| ("--target-dir", it.display().to_string())));
        let switches = switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned());
        switches.chain(values.flat_map(|(flag, value)| [flag.to_owned(), value])).collect()
    }
}
