//! Generated packages, and what running them costs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::Value;

/// With this argument the benchmark runs one command, so that the system's totals are that command's.
pub const MEASURE: &str = "--measure";
const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub struct Package {
    pub root: tempfile::TempDir,
    runs: usize,
}

pub struct Usage {
    pub wall: f64,
    /// Of the runner and all its children.
    pub cpu: f64,
    /// Of the largest process.
    pub rss_mib: f64,
    pub evidence_kib: u64,
}

pub fn runner() -> String {
    std::env::var("BENCH_RUNNER")
        .unwrap_or_else(|_| env!("CARGO_BIN_EXE_cargo-agent-test").to_owned())
}

pub fn measure(command: &[String]) {
    let started = Instant::now();
    let status = Command::new(&command[0])
        .args(&command[1..])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .unwrap();
    let (wall, usage) =
        (started.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN).unwrap());
    assert!(status.success(), "{command:?} failed");
    println!(
        "{wall} {} {}",
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6,
        usage.max_rss() as f64 / 1024.0
    );
}

/// A debug build, as a user's harness is.
fn unruly(bin: &str) -> PathBuf {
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
            &format!(
                "[package]\nname = 'bench'\nedition = '2024'\n[workspace]\n{rest_of_manifest}"
            ),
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
        package.write("tests/ai/harness/main.rs", &format!("fn main() -> std::process::ExitCode {{ agent_test::Harness::new().tool({echo}).run() }}"));
        Self { runs: 9, ..package }
    }

    pub fn with_empty_tests(count: usize) -> Self {
        let package = Self::new("");
        package.write(
            "src/lib.rs",
            &(0..count).map(|n| format!("#[test] fn t{n}() {{}}\n")).collect::<String>(),
        );
        Self { runs: if count == 1 { 9 } else { 3 }, ..package }
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn live(self, url: &str) -> Self {
        self.write(".env", &format!("AI_LIVE_ENABLE=1\nAI_LIVE_BASE_URL={url}\nAI_LIVE_MODEL_NAME=mock\nAI_LIVE_API_KEY=sk-bench-0123456789"));
        self
    }

    pub fn files(self, suite: &str, case: &str, count: usize) -> Self {
        (0..count)
            .for_each(|n| self.write(&format!("tests/ai/suites/{suite}/c{n}.test.toml"), case));
        Self { runs: if count > 1000 { 1 } else { self.runs }, ..self }
    }

    pub fn group(self, case: &str, count: usize) -> Self {
        self.write(
            "tests/ai/suites/capability/g.test.toml",
            &(0..count).map(|n| format!("[[tests]]\nname = 'c{n}'\n{case}")).collect::<String>(),
        );
        Self { runs: if count > 1000 { 1 } else { self.runs }, ..self }
    }

    pub fn run(&self, args: &[&str]) -> Usage {
        self.median(&[&[runner().as_str()], args].concat())
    }

    pub fn run_nextest(&self) -> Usage {
        self.median(&[env!("CARGO"), "nextest", "run"])
    }

    /// The run whose wall time is the median. A first run that has to build is never it.
    fn median(&self, command: &[&str]) -> Usage {
        let once = |_| {
            let output = Command::new(std::env::current_exe().unwrap())
                .arg(MEASURE)
                .args(command)
                .current_dir(&self.root)
                .stderr(Stdio::inherit())
                .output()
                .unwrap();
            let numbers: Vec<f64> = String::from_utf8(output.stdout)
                .unwrap()
                .split_whitespace()
                .map(|it| it.parse().unwrap())
                .collect();
            Usage { wall: numbers[0], cpu: numbers[1], rss_mib: numbers[2], evidence_kib: 0 }
        };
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

/// 10,000 attempts, of which every tenth misbehaves. Panics at a wrong verdict, a lost report or a
/// process that is left.
pub fn soak(passing: &str) {
    const FAULTS: [(&str, &str, &str); 10] = [
        ("panic", "", "runtime_exception"),
        ("abort", "", "runtime_exception"),
        ("exit", "", "runtime_exception"),
        ("hang", "", "timeout"),
        ("shell", "trap \"\" TERM; while :; do sleep 100; done", "timeout"),
        ("become_shell", "exec >&- 2>&-; sleep 100", "runtime_exception"),
        ("shell", "head -c 3000000 /dev/urandom", "none"),
        ("shell", "sleep 100 & (setsid sleep 100 &)", "none"),
        ("shell", "rm -r \"$PWD\"", "none"),
        ("shell", "ln -s a a; mkfifo b; mkdir c; chmod 0 c", "none"),
    ];
    let (package, temp_dir) = (Package::with_harness(), tempfile::tempdir().unwrap());
    for n in 0..10_000 {
        let (how, script, code) = FAULTS[n / 10 % FAULTS.len()];
        let timeout = if code == "timeout" { "500ms" } else { "1m" };
        let faulty = format!(
            "timeout = '{timeout}'\nsteps = [{{ call = 'misbehave', args = {{ how = '{how}', script = '{script}' }}, assertions = [{{ type = 'no_error' }}] }}]"
        );
        let (code, case) = if n % 10 == 0 { (code, faulty.as_str()) } else { ("none", passing) };
        package.write(&format!("tests/ai/suites/capability/{n}.{code}.test.toml"), case);
    }
    let output = Command::new(runner())
        .args(["-j", "32", "--message-format", "json"])
        .env("TMPDIR", temp_dir.path())
        .current_dir(&package.root)
        .output()
        .unwrap();
    let messages = output
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let attempts: Vec<_> =
        messages.filter(|message| message["type"] == "attempt_finished").collect();
    assert_eq!((output.status.code(), attempts.len()), (Some(100), 10_000));
    for attempt in &attempts {
        assert_eq!(
            attempt["caseId"].as_str().unwrap().split_once('.').unwrap().1,
            attempt["caseErrorCode"],
            "{attempt}"
        );
        assert_eq!(
            fs::read_dir(package.root.path().join(attempt["folder"].as_str().unwrap()))
                .unwrap()
                .count(),
            5
        );
    }
    let is_ours = |entry: fs::DirEntry| {
        fs::read(entry.path().join("environ")).is_ok_and(|it| {
            String::from_utf8_lossy(&it).contains(temp_dir.path().to_str().unwrap())
        })
    };
    assert!(!fs::read_dir("/proc").unwrap().flatten().any(is_ours), "a process is left");
    println!("soak: 10,000 attempts, no wrong verdict, no lost report, no process left");
}
