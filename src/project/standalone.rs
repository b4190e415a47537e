//! A project in any language, whose settings are in `agent-test.toml`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::{Artifacts, BuildError, BuildOptions, Builder};
use super::cargo::{self, CargoFlags};
use super::environment::Environment;
use super::settings::{self, Executable, Settings};
use super::{Package, Project};
use crate::source::{Document, Problem, Problems, SourceFile};

pub const FILE: &str = "agent-test.toml";
/// Not that of its folder, which differs from checkout to checkout, while the ids of findings must not.
const PACKAGE: &str = "project";

struct NothingToBuild;

impl Builder for NothingToBuild {
    fn build(
        &self,
        _: &[Package],
        _: &Environment,
        _: &BuildOptions,
    ) -> Result<Artifacts, BuildError> {
        Ok(Artifacts::default())
    }
}

/// The settings file or manifest that `flags` name, or else the nearest from the current directory upwards.
pub fn nearest_file(flags: &CargoFlags) -> Option<PathBuf> {
    flags.manifest_path.clone().or_else(|| {
        let current_dir = std::env::current_dir().ok()?;
        current_dir
            .ancestors()
            .flat_map(|it| [it.join(FILE), it.join(cargo::MANIFEST)])
            .find(|it| it.exists())
    })
}

pub fn load(file: &Path, flags: &CargoFlags, profile: Option<&str>) -> Result<Project, Problems> {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let folder = file.parent().unwrap_or(&file);
    let root = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let document = Document::parse(SourceFile::read(&root.join(FILE), &root)?)?;
    let mut problems = Problems::default();
    if let Some(header) =
        ["package", "workspace", "agent-test"].iter().find_map(|it| document.root().child(it))
    {
        return Err(Problem::at(
            &header.place(),
            format!("{FILE} has no table around its settings"),
        )
        .help("remove that header, and `package.metadata.agent-test.` from the others")
        .into());
    }
    let mut settings = Settings::read(&[document.root()], profile);
    settings.leave_a_read_only_checkout(&root);
    let profiles = settings::profiles_in(&[document.root()]);
    problems.note(settings::require_profile(profile, &profiles));
    problems.note(document.finish(()));
    problems.note(refuse_what_needs_cargo(&root, &settings, flags));
    let package = Package {
        name: PACKAGE.to_owned(),
        root: root.clone(),
        settings_file: root.join(FILE),
        has_own_servers: !settings.mcp.is_empty(),
        settings: settings.clone(),
    };
    let Some(env) = problems.note(Environment::load(&root)) else { return Err(problems) };
    problems.or(Project {
        env,
        packages: settings.enabled.then_some(package).into_iter().collect(),
        package_roots: vec![root.clone()],
        build_dir: root.join(&settings.report_dir),
        builder: Arc::new(NothingToBuild),
        profile: profile.map(str::to_owned),
        profiles,
        sandbox_flag: None,
        settings,
        root,
    })
}

fn refuse_what_needs_cargo(
    root: &Path,
    settings: &Settings,
    flags: &CargoFlags,
) -> Result<(), Problem> {
    let to_the_manifest = format!(
        "move the settings to `[package.metadata.agent-test]` in Cargo.toml, and delete {FILE}"
    );
    if let Some(program) =
        settings.programs().find(|it| matches!(it.executable, Executable::Bin(_)))
    {
        return Err(Problem::at(
            &program.place,
            format!("`bin` is built by cargo, which a project with {FILE} does not use"),
        )
        .help(format!("give a `command`, or {to_the_manifest}")));
    }
    if std::fs::read_to_string(root.join(cargo::MANIFEST))
        .is_ok_and(|it| it.contains("metadata.agent-test") || it.contains("cargo-agent-test"))
    {
        return Err(Problem::new(format!("both {FILE} and Cargo.toml set this project up"))
            .help(to_the_manifest));
    }
    let selects = flags.package.iter().any(|it| it != PACKAGE).then(|| "--package".to_owned());
    let excludes = flags.exclude.first().map(|_| "--exclude".to_owned());
    match flags.build_args("--cargo-profile").into_iter().next().or(selects).or(excludes) {
        Some(flag) => Err(Problem::new(format!(
            "{flag} is for cargo, which a project with {FILE} does not use"
        ))),
        None => Ok(()),
    }
}
