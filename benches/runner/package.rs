//! Generated packages, and what running them costs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::Message;

use crate::usage::Usage;

pub const KEY: &str = "sk-bench-0123456789";
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub struct Package {
    pub root: tempfile::TempDir,
    runs: usize,
}

pub fn runner() -> String {
    std::env::var("BENCH_RUNNER")
        .unwrap_or_else(|_| env!("CARGO_BIN_EXE_cargo-agent-test").to_owned())
}

/// A debug build, as a user's harness is.
pub fn unruly(bin: &str) -> PathBuf {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("unruly");
    let mut cargo = Command::new(env!("CARGO"));
    assert!(
        cargo
            .args(["build", "--quiet", "--target-dir"])
            .arg(&target_dir)
            .current_dir(format!("{REPOSITORY}/fixtures/unruly"))
            .status()
            .unwrap()
            .success()
    );
    target_dir.join("debug").join(bin)
}

impl Package {
    pub fn new(rest_of_manifest: &str) -> Self {
        let package = Self { root: tempfile::tempdir().unwrap(), runs: 3 };
        package.write(
            "Cargo.toml",
            format!("[package]\nname = 'bench'\nedition = '2024'\n[workspace]\n{rest_of_manifest}"),
        );
        package.write("src/lib.rs", "");
        package
    }

    pub fn with_harness() -> Self {
        Self::new(&format!(
            "[package.metadata.agent-test]\nharness.command = [{:?}]",
            unruly("harness")
        ))
    }

    pub fn with_reused_server() -> Self {
        Self::new(&format!(
            "[package.metadata.agent-test]\nmcp.s = {{ command = [{:?}], reuse = true }}",
            unruly("mcp")
        ))
    }

    /// Cargo then has to find out that there is nothing to build.
    pub fn with_harness_target() -> Self {
        let package = Self::new(&format!(
            "[dev-dependencies]\ncargo-agent-test = {{ path = {REPOSITORY:?}, default-features = false }}\n\
             [[test]]\nname = 'agent-test'\npath = 'tests/ai/harness/main.rs'\nharness = false"
        ));
        let echo =
            "agent_test::Tool::new(\"echo\", |args: agent_test::Value| args[\"value\"].clone())";
        package.write("tests/ai/harness/main.rs", format!("fn main() -> std::process::ExitCode {{ agent_test::Harness::new().tool({echo}).run() }}"));
        Self { runs: 9, ..package }
    }

    /// With the demo's harness and none of its case files.
    pub fn with_demos_harness() -> Self {
        let (demo, package) = (Path::new(REPOSITORY).join("fixtures/demo"), Self::new(""));
        let files =
            walkdir::WalkDir::new(&demo).into_iter().filter_entry(|it| it.file_name() != "target");
        for file in files.flatten().filter(|it| it.path().extension().is_some_and(|it| it == "rs"))
        {
            let name = file.path().strip_prefix(&demo).unwrap().to_str().unwrap();
            package.write(name, fs::read(file.path()).unwrap());
        }
        let manifest = fs::read_to_string(demo.join("Cargo.toml")).unwrap();
        package.write("Cargo.toml", manifest.replace("../..", REPOSITORY));
        package.write("Cargo.lock", fs::read(demo.join("Cargo.lock")).unwrap());
        package
    }

    pub fn with_empty_tests(count: usize) -> Self {
        let package = Self::new("");
        package.write(
            "src/lib.rs",
            (0..count).map(|n| format!("#[test] fn t{n}() {{}}\n")).collect::<String>(),
        );
        Self { runs: if count == 1 { 9 } else { 3 }, ..package }
    }

    pub fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn live(self, url: &str) -> Self {
        self.write(".env", format!("AI_LIVE_ENABLE=1\nAI_LIVE_BASE_URL={url}\nAI_LIVE_MODEL_NAME=mock\nAI_LIVE_API_KEY={KEY}"));
        self
    }

    pub fn files(self, suite: &str, case: &str, count: usize) -> Self {
        for n in 0..count {
            self.write(&format!("tests/ai/suites/{suite}/c{n}.test.toml"), case);
        }
        self
    }

    pub fn group(self, case: &str, count: usize) -> Self {
        self.write(
            "tests/ai/suites/capability/g.test.toml",
            (0..count).map(|n| format!("[[tests]]\nname = 'c{n}'\n{case}")).collect::<String>(),
        );
        self
    }

    pub fn run(&self, args: &[&str]) -> Usage {
        self.median(&[&[runner().as_str()], args].concat(), 0)
    }

    /// For input past a limit, which must be refused with `exit_code` under a memory cap.
    pub fn run_capped(&self, exit_code: i32) -> Usage {
        self.median(&["sh", "-c", "ulimit -d 400000; exec \"$0\"", &runner()], exit_code)
    }

    pub fn run_floor(&self, kind: &str, subject: &str) -> Usage {
        let this = std::env::current_exe().unwrap();
        self.median(&[this.to_str().unwrap(), crate::floor::RUNNER, kind, subject], 0)
    }

    pub fn built_harness(&self) -> String {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--test", "agent-test", "--message-format", "json"]);
        let output = cargo.current_dir(&self.root).output().unwrap();
        let harness = |message| match message {
            Message::CompilerArtifact(built) if built.target.is_test() => built.executable,
            _ => None,
        };
        Message::parse_stream(&output.stdout[..]).flatten().find_map(harness).unwrap().into()
    }

    pub fn run_nextest(&self) -> Usage {
        self.median(&[env!("CARGO"), "nextest", "run"], 0)
    }

    /// The run whose wall time is the median. A first run that has to build is never it.
    fn median(&self, command: &[&str], exit_code: i32) -> Usage {
        let once = |_| Usage::of(command, self.root.path(), exit_code);
        let mut runs: Vec<_> = (0..self.runs).map(once).collect();
        runs.sort_by(|a, b| a.wall.total_cmp(&b.wall));
        let files = walkdir::WalkDir::new(self.root.path().join("tests/report"))
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        let bytes: u64 = files.map(|file| file.path().metadata().unwrap().len()).sum();
        Usage { evidence_kib: bytes / 1024 / self.runs as u64, ..runs.swap_remove(self.runs / 2) }
    }
}
