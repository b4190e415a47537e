//! Loads a cargo workspace as a project, and selects its packages as cargo would.

mod build;
mod config;
mod flags;
pub mod instrument;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cargo_metadata::Metadata;
use wildmatch::WildMatch;

pub use self::flags::CargoFlags;
use super::environment::Environment;
use super::settings::{self, Executable, Program, Settings, profiles_in};
use super::{Package, Project, misplaced, standalone};
use crate::base::program;
use crate::base::text::suggest;
use crate::source::{Cursor, Document, Problem, Problems, SourceFile};

pub const MANIFEST: &str = "Cargo.toml";
pub const HARNESS_TARGET: &str = "agent-test";

/// What cargo knows of a workspace.
pub struct Workspace {
    metadata: Metadata,
    flags: CargoFlags,
}

pub fn load(flags: &CargoFlags, profile: Option<&str>) -> Result<Project, Problems> {
    let project = Workspace::read(flags)?.project(profile)?;
    let mut problems = Problems::default();
    for package in &project.packages {
        problems.note(require_harness_target(package));
    }
    problems.or(project)
}

impl Workspace {
    pub fn read(flags: &CargoFlags) -> Result<Arc<Self>, Problems> {
        let metadata = read_metadata(flags)
            .map_err(|problem| misplaced_settings(flags).unwrap_or(problem.into()))?;
        Ok(Arc::new(Self { metadata, flags: flags.clone() }))
    }

    /// Unlike [`load`], it lets a harness file that has no target pass, which is for `init` to mend.
    pub fn project(self: &Arc<Self>, profile: Option<&str>) -> Result<Project, Problems> {
        let root = PathBuf::from(&self.metadata.workspace_root);
        let read_manifest = |path: &Path| Document::parse(SourceFile::read(path, &root)?);
        let root_manifest = read_manifest(&root.join("Cargo.toml"))?;
        misplaced::refuse(root_manifest.root());
        let shared = settings_table(&root_manifest, "workspace");
        let root_tables: Vec<_> =
            shared.into_iter().chain(settings_table(&root_manifest, "package")).collect();
        let mut settings = Settings::read(&root_tables, profile);
        settings.leave_a_read_only_checkout(&root);

        let (mut problems, mut packages) = (Problems::default(), Vec::new());
        let mut profiles = profiles_in(&root_tables);
        for member in select(&self.metadata, &self.flags)? {
            let Some(manifest) = problems.note(read_manifest(member.manifest_path.as_ref())) else {
                continue;
            };
            if member.manifest_path != root.join(MANIFEST) {
                misplaced::refuse(manifest.root());
            }
            let own = settings_table(&manifest, "package");
            let tables: Vec<_> = shared.into_iter().chain(own).collect();
            profiles.extend(profiles_in(&tables));
            let mut settings = Settings::read(&tables, profile);
            if settings.enabled {
                settings.leave_a_read_only_checkout(&folder_of(member));
                if settings.harness.is_none() {
                    settings.harness = harness_target(member, manifest.root());
                }
                packages.push(Package {
                    name: member.name.to_string(),
                    root: folder_of(member),
                    settings_file: member.manifest_path.clone().into(),
                    has_own_servers: own.is_some_and(|it| it.child("mcp").is_some()),
                    settings,
                });
            }
            problems.note(manifest.finish(()));
        }
        problems.note(root_manifest.finish(()));
        problems.note(settings::require_profile(profile, &profiles));
        let Some(env) = problems.note(Environment::load(&root)) else { return Err(problems) };
        problems.or(Project {
            root,
            env,
            settings,
            packages,
            package_roots: self.metadata.packages.iter().map(folder_of).collect(),
            build_dir: self.metadata.target_directory.clone().into(),
            builder: Arc::clone(self) as _,
            profile: profile.map(str::to_owned),
            profiles,
            sandbox_flag: None,
        })
    }

    pub fn bins(&self) -> Vec<&str> {
        let targets = self.metadata.packages.iter().flat_map(|member| &member.targets);
        targets.filter(|it| it.is_bin()).map(|it| it.name.as_str()).collect()
    }

    pub fn depends_on(&self, package: &Package, name: &str) -> bool {
        self.member(package).dependencies.iter().any(|it| it.name == name)
    }

    fn member(&self, package: &Package) -> &cargo_metadata::Package {
        let member = self.metadata.packages.iter().find(|it| it.name.as_str() == package.name);
        member.expect("each package was made of a member")
    }
}

pub fn is_version_requirement(text: &str) -> bool {
    cargo_metadata::semver::VersionReq::parse(text).is_ok()
}

fn folder_of(member: &cargo_metadata::Package) -> PathBuf {
    member.manifest_path.parent().map(PathBuf::from).unwrap_or_default()
}

fn harness_target(member: &cargo_metadata::Package, manifest: Cursor<'_>) -> Option<Program> {
    if !member.targets.iter().any(|it| it.name == HARNESS_TARGET && it.is_test()) {
        return None;
    }
    let mut tests = manifest.child("test")?.items().into_iter();
    let entry =
        tests.find(|it| it.child("name").and_then(Cursor::as_text) == Some(HARNESS_TARGET))?;
    if entry.child("harness").is_none_or(|it| it.value() != false) {
        entry.refuse(
            format!("the `{HARNESS_TARGET}` target has its own `main`"),
            "add `harness = false` to it",
        );
        return None;
    }
    let (args, env) = Default::default();
    Some(Program { executable: Executable::TestTarget, args, env, place: entry.place() })
}

fn require_harness_target(package: &Package) -> Result<(), Problem> {
    let path = package.settings.test_dir.join("harness/main.rs");
    if package.settings.harness.is_some() || !package.root.join(&path).exists() {
        return Ok(());
    }
    let entry = format!(
        "[[test]]\nname = \"{HARNESS_TARGET}\"\npath = \"{}\"\nharness = false",
        path.display()
    );
    Err(Problem::new(format!("{} of `{}` is in no cargo target", path.display(), package.name))
        .help(format!(
            "run `{runner} init`, or add this to its Cargo.toml:\n{entry}",
            runner = program::name()
        )))
}

/// They may be why cargo cannot read the manifest.
fn misplaced_settings(flags: &CargoFlags) -> Option<Problems> {
    let path = standalone::nearest_file(flags)?;
    let manifest = Document::parse(SourceFile::read(&path, path.parent()?).ok()?).ok()?;
    misplaced::refuse(manifest.root());
    manifest.finish(()).err()
}

fn read_metadata(flags: &CargoFlags) -> Result<Metadata, Problem> {
    let output =
        flags.cargo("metadata").args(["--no-deps", "--format-version=1", "--color=never"]).output();
    let output = output.map_err(|error| {
        Problem::new(format!("cannot run cargo: {error}"))
            .help("with the settings in an `agent-test.toml`, no cargo is needed")
    })?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let problem = Problem::new(stderr.trim().trim_start_matches("error: "));
        return Err(problem);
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
