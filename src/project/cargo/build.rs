//! Builds the harnesses and the bins that settings name, in one run of cargo.

use std::collections::{BTreeSet, HashMap};
use std::io::BufReader;
use std::path::PathBuf;
use std::process::Stdio;

use cargo_metadata::{Message, PackageId};

use super::config::CargoConfig;
use super::{CargoFlags, HARNESS_TARGET, Workspace, variables};
use crate::base::text::{quoted_list, suggest};
use crate::project::Package;
use crate::project::build::{Artifact, Artifacts, BuildError, BuildOptions, Builder};
use crate::project::environment::Environment;
use crate::project::settings::{Executable, Program};
use crate::source::Problem;
use crate::sys::watchdog::Watchdog;

struct Wanted<'a> {
    user: &'a Package,
    owner: &'a cargo_metadata::Package,
    bin: Option<&'a str>,
}

impl Builder for Workspace {
    fn build(
        &self,
        packages: &[Package],
        env: &Environment,
        options: &BuildOptions,
    ) -> Result<Artifacts, BuildError> {
        let target_dir = options.build_dir.clone().or(self.flags.target_dir.clone());
        let flags = CargoFlags { target_dir, ..self.flags.clone() };
        let mut wanted = Vec::new();
        for package in packages {
            for program in package.settings.programs() {
                wanted.extend(target_of(self, package, program).map_err(BuildError::Setup)?);
            }
        }
        if wanted.is_empty() {
            return Ok(Artifacts::default());
        }
        refuse_bins_of_one_name(&wanted).map_err(BuildError::Setup)?;
        let selection: BTreeSet<_> = wanted
            .iter()
            .flat_map(|it| {
                [
                    ["--package", it.owner.id.repr.as_str()],
                    it.bin.map_or(["--test", HARNESS_TARGET], |bin| ["--bin", bin]),
                ]
            })
            .collect();
        let mut cargo = flags.cargo("build");
        cargo
            .args(selection.iter().flatten())
            .args(flags.build_args("--profile"))
            .envs(options.env.iter().cloned());
        if !flags.release && flags.cargo_profile.is_none() {
            cargo.args(["--profile", "test"]);
        }
        cargo.args([
            "--message-format=json-render-diagnostics",
            if options.color { "--color=always" } else { "--color=never" },
        ]);
        for name in &env.withheld {
            cargo.env_remove(name);
        }
        let cannot_run =
            |error| BuildError::Setup(Problem::new(format!("cannot run cargo: {error}")));
        // Cargo stays in the terminal's process group, where it can ask for a passphrase.
        let watchdog = Watchdog::new();
        cargo.envs([watchdog.marker()]).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = cargo.spawn().map_err(cannot_run)?;
        let mut output = BuildOutput::default();
        if let Some(stdout) = child.stdout.take() {
            for message in Message::parse_stream(BufReader::new(stdout)).map_while(Result::ok) {
                output.note(message);
            }
        }
        let status = child.wait().map_err(cannot_run)?;
        // What a build that ran to its end leaves, such as sccache's server, is meant to stay.
        if status.code().is_some() {
            watchdog.dismiss();
        }
        if !status.success() {
            return Err(BuildError::Failed);
        }
        let config = CargoConfig::read();
        let (mut config_env, runner) = (config.env(), config.runner(flags.target.as_deref()));
        config_env.retain(|(name, _)| !crate::project::environment::is_model_key(name));
        let artifacts = wanted.iter().map(|it| {
            Ok((
                (it.user.name.clone(), it.bin.map(str::to_owned)),
                Artifact { runner: runner.clone(), ..output.artifact(it, &config_env)? },
            ))
        });
        artifacts.collect::<Result<_, _>>().map(Artifacts)
    }
}

/// Cargo builds each named bin of each selected package, and bins of one name overwrite each other.
fn refuse_bins_of_one_name(wanted: &[Wanted<'_>]) -> Result<(), Problem> {
    for name in wanted.iter().filter_map(|it| it.bin) {
        let has_it = |it: &&Wanted<'_>| {
            it.owner.targets.iter().any(|target| target.is_bin() && target.name == name)
        };
        let owners: BTreeSet<_> =
            wanted.iter().filter(has_it).map(|it| it.owner.name.as_str()).collect();
        if owners.len() > 1 {
            let message = format!(
                "{} each have a bin `{name}`, and cargo would build one over the other",
                quoted_list(owners)
            );
            return Err(Problem::new(message)
                .help("rename one of them, or test the packages one at a time with -p"));
        }
    }
    Ok(())
}

fn target_of<'a>(
    workspace: &'a Workspace,
    user: &'a Package,
    program: &'a Program,
) -> Result<Option<Wanted<'a>>, Problem> {
    let own = workspace.member(user);
    let name = match &program.executable {
        Executable::Command(_) => return Ok(None),
        Executable::TestTarget => {
            return Ok(Some(Wanted { user, owner: own, bin: None }));
        }
        Executable::Bin(name) => name,
    };
    let bins = || {
        let owners = std::iter::once(own).chain(&workspace.metadata.packages);
        owners.flat_map(|owner| {
            owner.targets.iter().filter(|it| it.is_bin()).map(move |it| (owner, it.name.as_str()))
        })
    };
    let (owner, _) = bins().find(|(_, bin)| bin == name).ok_or_else(|| {
        let known: BTreeSet<_> = bins().map(|(_, bin)| bin).collect();
        Problem::at(&program.place, format!("the workspace has no bin `{name}`"))
            .help(suggest(name, known))
    })?;
    let owners: BTreeSet<_> =
        bins().filter(|(_, bin)| bin == name).map(|(owner, _)| owner.name.as_str()).collect();
    if owner.id != own.id && owners.len() > 1 {
        return Err(Problem::at(
            &program.place,
            format!("the bin `{name}` is ambiguous: {} each have one", quoted_list(owners)),
        )
        .help("rename one of them"));
    }
    Ok(Some(Wanted { user, owner, bin: Some(name) }))
}

#[derive(Default)]
struct BuildOutput {
    executables: HashMap<(PackageId, Option<String>), PathBuf>,
    script_env: HashMap<PackageId, variables::Pairs>,
    linked: Vec<PathBuf>,
}

impl BuildOutput {
    fn note(&mut self, message: Message) {
        match message {
            Message::CompilerArtifact(artifact) => {
                if let Some(path) = artifact.executable {
                    let bin = artifact.target.is_bin().then_some(artifact.target.name);
                    self.executables.insert((artifact.package_id, bin), path.into());
                }
            }
            Message::BuildScriptExecuted(script) => {
                let without_kind =
                    |path: &str| PathBuf::from(path.split_once('=').map_or(path, |(_, path)| path));
                self.linked
                    .extend(script.linked_paths.iter().map(|path| without_kind(path.as_str())));
                let env = script
                    .env
                    .into_iter()
                    .chain([("OUT_DIR".to_owned(), script.out_dir.into_string())]);
                self.script_env.insert(
                    script.package_id,
                    env.map(|(name, value)| (name, value.into())).collect(),
                );
            }
            _ => {}
        }
    }

    fn artifact(
        &self,
        wanted: &Wanted<'_>,
        config_env: &variables::Pairs,
    ) -> Result<Artifact, BuildError> {
        let id = &wanted.owner.id;
        let path = self.executables.get(&(id.clone(), wanted.bin.map(str::to_owned))).ok_or_else(
            || {
                let target = wanted.bin.unwrap_or(HARNESS_TARGET);
                BuildError::Setup(Problem::new(format!(
                    "cargo built no program for `{target}` of `{}`",
                    wanted.owner.name
                )))
            },
        )?;
        let bins = self.executables.iter().filter(|((owner, _), _)| owner == id);
        let mut env = config_env.clone();
        env.extend(variables::of_package(wanted.owner));
        env.extend(self.script_env.get(id).cloned().unwrap_or_default());
        env.extend(bins.filter_map(|((_, bin), path)| {
            Some((format!("CARGO_BIN_EXE_{}", bin.as_ref()?), path.into()))
        }));
        env.extend(variables::library_path(path, &self.linked));
        Ok(Artifact { path: path.clone(), env, runner: Vec::new() })
    }
}
