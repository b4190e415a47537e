//! Line coverage of the production code, through `-C instrument-coverage` and LLVM's tools.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use super::percent;
use crate::source::Problem;
use crate::workspace::Workspace;

const INSTRUMENT: &str = "-Cinstrument-coverage";
/// Is set when cargo runs this binary in rustc's place, and holds the wrapper that it displaced.
pub const WRAPPER_VAR: &str = "AGENT_TEST_INSTRUMENT";

pub const PROFILE_VAR: &str = "LLVM_PROFILE_FILE";

/// Each attempt has its own profiles, since only those that pass count.
pub fn profile_pattern(profile_dir: &Path, attempt_folder: &str) -> PathBuf {
    profile_dir.join(format!("{:016x}/%m.profraw", crate::base::text::stable_hash(attempt_folder)))
}

pub struct Instruments {
    profdata: PathBuf,
    cov: PathBuf,
    /// Of its own, so that the ordinary build is not made again afterwards.
    pub target_dir: PathBuf,
    profiles: tempfile::TempDir,
}

/// Hit counts by line, by file below the workspace root.
pub struct Lines {
    files: BTreeMap<String, BTreeMap<usize, u64>>,
    pub lcov: String,
}

/// This binary's `main` as cargo's wrapper for workspace members. Unlike `RUSTFLAGS`, that leaves
/// the user's own flags in place, and dependencies without the cost.
pub fn wrap_rustc(displaced: OsString, args: impl Iterator<Item = OsString>) -> std::io::Error {
    let mut words = Some(displaced).filter(|it| !it.is_empty()).into_iter().chain(args);
    let mut rustc = Command::new(words.next().unwrap_or_default());
    std::os::unix::process::CommandExt::exec(rustc.args(words).arg(INSTRUMENT))
}

fn rustc_says(args: &[&str]) -> Option<String> {
    let output =
        Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).args(args).output().ok()?;
    String::from_utf8(output.stdout).ok()
}

fn find_tool(name: &str, variable: &str) -> Result<PathBuf, Problem> {
    let in_sysroot = || {
        Some(
            Path::new(rustc_says(&["--print", "target-libdir"])?.trim())
                .with_file_name("bin")
                .join(name),
        )
    };
    let named = env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
    let path = named
        .clone()
        .or_else(in_sysroot)
        .filter(|path| Command::new(path).arg("--version").output().is_ok());
    path.ok_or_else(|| {
        let version = rustc_says(&["-vV"]).and_then(|text| Some(text.lines().find(|line| line.starts_with("LLVM"))?.to_owned()));
        let place = if named.is_some() { format!("where {variable} says") } else { "in rustc's sysroot".to_owned() };
        Problem::new(format!("--lines needs {name}, which is not {place}")).help(format!(
            "run `rustup component add llvm-tools`, or set LLVM_COV and LLVM_PROFDATA to tools that fit rustc ({})",
            version.unwrap_or_default()
        ))
    })
}

impl Instruments {
    pub fn find(target_dir: &Path) -> Result<Self, Problem> {
        Ok(Self {
            profdata: find_tool("llvm-profdata", "LLVM_PROFDATA")?,
            cov: find_tool("llvm-cov", "LLVM_COV")?,
            target_dir: target_dir.join("agent-test-coverage"),
            profiles: tempfile::tempdir().map_err(|error| {
                Problem::new(format!("cannot make a folder for profiles: {error}"))
            })?,
        })
    }

    pub fn build_env(&self) -> Vec<(String, OsString)> {
        let wrapper = "RUSTC_WORKSPACE_WRAPPER";
        vec![
            (WRAPPER_VAR.to_owned(), env::var_os(wrapper).unwrap_or_default()),
            (wrapper.to_owned(), env::current_exe().unwrap_or_default().into()),
            // Build scripts are instrumented too, and would leave profiles in the sources.
            (PROFILE_VAR.to_owned(), self.profiles.path().join("build/%m.profraw").into()),
        ]
    }

    /// For processes outside any attempt, such as a reused server.
    pub fn subject_env(&self) -> Vec<(String, OsString)> {
        vec![(PROFILE_VAR.to_owned(), profile_pattern(self.profiles.path(), "").into())]
    }

    pub fn profile_dir(&self) -> &Path {
        self.profiles.path()
    }

    /// `passed` are the folders of the attempts that count.
    pub fn measure(
        &self,
        passed: &[&str],
        programs: &BTreeSet<&Path>,
        workspace: &Workspace,
    ) -> Result<Lines, Problem> {
        let counted = passed.iter().chain([&""]).filter_map(|attempt| {
            Some(profile_pattern(self.profiles.path(), attempt).parent()?.to_owned())
        });
        let profiles =
            counted.flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
        let list: String = profiles.map(|entry| format!("{}\n", entry.path().display())).collect();
        if list.is_empty() || passed.is_empty() || programs.is_empty() {
            return Err(Problem::new(
                "no passing case ran a program of this workspace, so there are no lines to measure",
            )
            .help("--lines measures harnesses, and servers and agents that are given as `bin`"));
        }
        let (inputs, merged) =
            (self.profiles.path().join("inputs"), self.profiles.path().join("merged.profdata"));
        fs::write(&inputs, list)
            .map_err(|error| Problem::new(format!("cannot list the profiles: {error}")))?;
        run(Command::new(&self.profdata)
            .args(["merge", "--sparse", "--failure-mode=all", "-f"])
            .arg(inputs)
            .arg("-o")
            .arg(&merged))?;
        let mut export = Command::new(&self.cov);
        export.args(["export", "--format=lcov", "--skip-functions", "--instr-profile"]).arg(merged);
        export.args(programs.iter().flat_map(|program| [Path::new("--object"), program]));
        Ok(Lines::of_lcov(&run(&mut export)?, workspace))
    }
}

fn run(command: &mut Command) -> Result<String, Problem> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output =
        command.output().map_err(|error| Problem::new(format!("cannot run {name}: {error}")))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(Problem::new(format!("{name} failed: {}", stderr.trim()))
            .help("its LLVM version must fit that of `rustc -vV`"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Lines {
    /// Keeps the workspace's own code, without its tests and harnesses.
    fn of_lcov(all: &str, workspace: &Workspace) -> Self {
        let mut not_production = vec![PathBuf::from(&workspace.metadata.target_directory)];
        not_production.extend(
            workspace.packages.iter().flat_map(|it| [it.test_dir(), it.root.join("tests")]),
        );
        let mut lines = Self { files: BTreeMap::new(), lcov: String::new() };
        for record in all.split_inclusive("end_of_record\n") {
            let path = record.lines().find_map(|line| line.strip_prefix("SF:")).map(Path::new);
            let path = path
                .and_then(|it| it.canonicalize().ok())
                .filter(|it| it.starts_with(&workspace.root));
            let Some(path) =
                path.filter(|path| !not_production.iter().any(|folder| path.starts_with(folder)))
            else {
                continue;
            };
            let counts = record.lines().filter_map(|line| {
                let mut fields = line.strip_prefix("DA:")?.split(',');
                Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
            });
            lines.files.insert(workspace.relative(&path), counts.collect());
            lines.lcov.push_str(record);
        }
        lines
    }

    pub fn counts(&self) -> (usize, usize) {
        self.files().fold((0, 0), |sum, (_, (covered, total), _)| (sum.0 + covered, sum.1 + total))
    }

    /// Each file with its covered and all lines, and the ranges of those that never ran.
    pub fn files(&self) -> impl Iterator<Item = (&str, (usize, usize), Vec<String>)> {
        self.files.iter().map(|(name, hits)| {
            let hits: Vec<_> = hits.iter().collect();
            let missed =
                hits.chunk_by(|a, b| (*a.1 == 0) == (*b.1 == 0)).filter(|run| *run[0].1 == 0);
            let range = |run: &[(&usize, &u64)]| match run {
                [(first, _), .., (last, _)] => format!("{first}-{last}"),
                _ => run[0].0.to_string(),
            };
            (
                name.as_str(),
                (hits.iter().filter(|(_, hits)| **hits > 0).count(), hits.len()),
                missed.map(range).collect(),
            )
        })
    }

    pub fn to_json(&self, lcov_path: &str) -> Value {
        let (covered, total) = self.counts();
        let files = self.files().map(|(file, (covered, total), missed)| json!({"file": file, "covered": covered, "total": total, "uncovered": missed}));
        json!({"total": total, "covered": covered, "percent": percent(covered, total), "lcov": lcov_path, "files": files.collect::<Value>()})
    }
}
