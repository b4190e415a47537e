//! Builds with `-C instrument-coverage`, and has LLVM's tools turn the profiles into lcov.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::project::profiles::{PROFILE_VAR, profile_pattern};
use crate::source::Problem;

const INSTRUMENT: &str = "-Cinstrument-coverage";
/// Is set when cargo runs this binary in rustc's place, and holds the wrapper that it displaced.
pub const WRAPPER_VAR: &str = "AGENT_TEST_INSTRUMENT";

pub struct Instruments {
    profdata: PathBuf,
    cov: PathBuf,
    /// Of its own, so that the ordinary build is not made again afterwards.
    pub target_dir: PathBuf,
    profiles: tempfile::TempDir,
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
    pub fn export_lcov(
        &self,
        passed: &[&str],
        programs: &BTreeSet<&Path>,
    ) -> Result<String, Problem> {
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
        run(&mut export)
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
