//! Asks cargo about the workspace, and selects packages as cargo would.

pub mod build;
mod config;
pub mod instrument;
mod variables;

use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::Metadata;
use wildmatch::WildMatch;

use super::environment::Environment;
use super::settings;
use super::settings::{Executable, Program, Settings};
use crate::base::text::suggest;
use crate::source::{Cursor, Document, Problem, Problems, SourceFile};

pub const HARNESS_TARGET: &str = "agent-test";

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
    /// Path to Cargo.toml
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

pub struct Workspace {
    pub root: PathBuf,
    pub metadata: Metadata,
    pub env: Environment,
    /// The settings of the root, which say where a run's own files go.
    pub settings: Settings,
    /// Those that are selected and enabled.
    pub packages: Vec<Package>,
    /// `--sandbox` or `--no-sandbox`.
    pub sandbox_flag: Option<bool>,
}

#[derive(Clone)]
pub struct Package {
    pub name: String,
    pub root: PathBuf,
    pub settings: Settings,
    pub metadata: cargo_metadata::Package,
}

impl Package {
    pub fn test_dir(&self) -> PathBuf {
        self.root.join(&self.settings.test_dir)
    }

    pub fn fixtures_dir(&self) -> PathBuf {
        self.test_dir().join("fixtures")
    }

    pub fn report_dir(&self) -> PathBuf {
        self.root.join(&self.settings.report_dir)
    }

    fn require_harness_target(&self) -> Result<(), Problem> {
        let path = self.settings.test_dir.join("harness/main.rs");
        if self.settings.harness.is_some() || !self.root.join(&path).exists() {
            return Ok(());
        }
        let entry = format!(
            "[[test]]\nname = \"{HARNESS_TARGET}\"\npath = \"{}\"\nharness = false",
            path.display()
        );
        Err(Problem::new(format!("{} of `{}` is in no cargo target", path.display(), self.name))
            .help(format!("run `cargo agent-test init`, or add this to its Cargo.toml:\n{entry}")))
    }

    fn find_harness(&mut self, manifest: Cursor<'_>) {
        let has_target =
            self.metadata.targets.iter().any(|it| it.name == HARNESS_TARGET && it.is_test());
        let tests = manifest.child("test").map(Cursor::items).unwrap_or_default();
        let entry = tests
            .into_iter()
            .find(|it| it.child("name").and_then(Cursor::as_text) == Some(HARNESS_TARGET));
        match entry.filter(|_| has_target) {
            _ if self.settings.harness.is_some() => {}
            Some(entry) if entry.child("harness").is_some_and(|it| it.value() == false) => {
                let (args, env) = Default::default();
                self.settings.harness = Some(Program {
                    executable: Executable::TestTarget,
                    args,
                    env,
                    place: entry.place(),
                });
            }
            Some(entry) => entry.refuse(
                format!("the `{HARNESS_TARGET}` target has its own `main`"),
                "add `harness = false` to it",
            ),
            None => {}
        }
    }
}

fn read_metadata(flags: &CargoFlags) -> Result<Metadata, Problem> {
    let output =
        flags.cargo("metadata").args(["--no-deps", "--format-version=1", "--color=never"]).output();
    let output = output.map_err(|error| Problem::new(format!("cannot run cargo: {error}")))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let problem = Problem::new(stderr.trim().trim_start_matches("error: "));
        let current_dir = std::env::current_dir().unwrap_or_default();
        let is_in_package = current_dir.ancestors().any(|dir| dir.join("Cargo.toml").exists());
        return Err(match flags.manifest_path.is_none() && !is_in_package {
            true => problem.help("run this inside a cargo package, or pass --manifest-path"),
            false => problem,
        });
    }
    serde_json::from_slice(&output.stdout)
        .map_err(|error| Problem::new(format!("cannot read cargo's metadata: {error}")))
}

fn settings_table<'a>(manifest: &'a Document, section: &str) -> Option<Cursor<'a>> {
    let metadata = manifest.root().child(section)?.child("metadata")?;
    for misspelt in
        ["agent_test", "cargo-agent-test"].into_iter().filter_map(|name| metadata.child(name))
    {
        misspelt.refuse(
            "these settings would be ignored",
            format!("name the table `{section}.metadata.agent-test`"),
        );
    }
    metadata.child("agent-test")
}

impl Workspace {
    pub fn load(flags: &CargoFlags, profile: Option<&str>) -> Result<Self, Problems> {
        let workspace = Self::load_unchecked(flags, profile)?;
        let mut problems = Problems::default();
        workspace
            .packages
            .iter()
            .filter_map(|package| package.require_harness_target().err())
            .for_each(|problem| problems.push(problem));
        problems.or(workspace)
    }

    /// Lets a harness file that has no target pass, which is for `init` to mend.
    pub fn load_unchecked(flags: &CargoFlags, profile: Option<&str>) -> Result<Self, Problems> {
        let metadata = read_metadata(flags)?;
        let root = PathBuf::from(&metadata.workspace_root);
        let read_manifest = |path: &Path| Document::parse(SourceFile::read(path, &root)?);
        let root_manifest = read_manifest(&root.join("Cargo.toml"))?;
        let shared = settings_table(&root_manifest, "workspace");
        let root_tables: Vec<_> =
            shared.into_iter().chain(settings_table(&root_manifest, "package")).collect();
        let settings = Settings::read(&root_tables, profile);

        let mut problems = Problems::default();
        let mut profiles = Vec::new();
        let mut note_profiles = |tables: &[Cursor<'_>]| {
            profiles.extend(
                tables
                    .iter()
                    .flat_map(|it| settings::profiles(*it))
                    .map(|(name, _)| name.to_owned()),
            );
        };
        note_profiles(&root_tables);
        let mut packages = Vec::new();
        for member in select(&metadata, flags)? {
            let Some(manifest) = problems.note(read_manifest(member.manifest_path.as_ref())) else {
                continue;
            };
            let tables: Vec<_> =
                shared.into_iter().chain(settings_table(&manifest, "package")).collect();
            note_profiles(&tables);
            let mut package = Package {
                name: member.name.to_string(),
                root: member.manifest_path.parent().map(PathBuf::from).unwrap_or_default(),
                settings: Settings::read(&tables, profile),
                metadata: member.clone(),
            };
            if package.settings.enabled {
                package.find_harness(manifest.root());
                packages.push(package);
            }
            problems.note(manifest.finish(()));
        }
        problems.note(root_manifest.finish(()));
        if let Some(name) = profile.filter(|name| !profiles.iter().any(|known| known == name)) {
            let hint = suggest(name, profiles.iter().map(String::as_str));
            problems.push(
                Problem::new(format!("unknown profile `{name}`"))
                    .help(format!("{hint} (for a build profile, use --cargo-profile)")),
            );
        }
        match problems.note(Environment::load(&root)) {
            Some(env) => {
                problems.or(Self { root, metadata, env, settings, packages, sandbox_flag: None })
            }
            None => Err(problems),
        }
    }

    /// Switches `reuse` off.
    pub fn start_servers_per_attempt(&mut self) {
        self.packages
            .iter_mut()
            .flat_map(|package| package.settings.mcp.values_mut())
            .for_each(|server| server.reuse = false);
    }

    pub fn report_dir(&self) -> PathBuf {
        self.root.join(&self.settings.report_dir)
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.report_dir().join("runs")
    }

    pub fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }
}

fn select<'a>(
    metadata: &'a Metadata,
    flags: &CargoFlags,
) -> Result<Vec<&'a cargo_metadata::Package>, Problem> {
    let mut members = metadata.workspace_packages();
    let fits = |spec: &String, package: &cargo_metadata::Package| {
        WildMatch::new(spec).matches(&package.name)
            || *spec == format!("{}@{}", package.name, package.version)
    };
    if let Some(spec) = flags
        .package
        .iter()
        .chain(&flags.exclude)
        .find(|spec| !members.iter().any(|it| fits(spec, it)))
    {
        return Err(Problem::new(format!("no package of this workspace matches `{spec}`"))
            .help(suggest(spec, members.iter().map(|package| package.name.as_str()))));
    }
    if flags.workspace {
        members.retain(|package| !flags.exclude.iter().any(|spec| fits(spec, package)));
    } else if flags.package.is_empty() {
        members = metadata.workspace_default_packages();
    } else {
        members.retain(|package| flags.package.iter().any(|spec| fits(spec, package)));
    }
    members.sort_by_key(|package| &package.name);
    Ok(members)
}
