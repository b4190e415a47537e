use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::stub::{KEY, Stub};
use super::{Attempt, read_json};

const MARK_VAR: &str = "TEST_PROJECT";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Shared by all fixtures, so that their dependencies are built once.
pub fn fixture_target_dir() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures")
}

/// A program of fixtures/unruly, which is built once for all the tests that use it as a command.
pub fn unruly(bin: &str) -> String {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build_fixture("unruly")).join(bin).display().to_string()
}

/// Returns the folder of its programs.
pub fn build_fixture(name: &str) -> PathBuf {
    // Of its own: a test that builds the fixture as a user would must not replace a running program.
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("unruly");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--locked", "--quiet", "--target-dir"])
        .arg(&target_dir)
        .current_dir(repository().join("fixtures").join(name));
    assert!(cargo.status().unwrap().success());
    target_dir.join("debug")
}

/// The program of tests/clients/reqwest.rs. `cargo test` builds it, unless it is told to build only some targets.
pub fn http_client() -> String {
    let path =
        Path::new(env!("CARGO_BIN_EXE_cargo-agent-test")).with_file_name("examples/http-client");
    assert!(path.exists(), "run `cargo build --example http-client` first");
    path.display().to_string()
}

/// Waits for something that another process does. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Project {
    /// Holds the package, and the temporary directory of its runs.
    home: TempDir,
    pub root: PathBuf,
    env: BTreeMap<String, String>,
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Ends its process when it is dropped, so that a failing test leaves none.
pub struct Background {
    pub child: Child,
    output: [PathBuf; 2],
}

impl Project {
    pub fn empty() -> Self {
        let home = TempDir::new().unwrap();
        let root = home.path().canonicalize().unwrap().join("a project é");
        fs::create_dir(&root).unwrap();
        fs::create_dir(home.path().join("tmp")).unwrap();
        Self { home, root, env: BTreeMap::new() }
    }

    /// A package with no subjects, whose manifest ends in its settings' table. Its workspace switches the sandbox
    /// off, since many tests hear from their subjects through files and ports of their own.
    pub fn bare() -> Self {
        let manifest = "[package]\nname = \"sample\"\nedition = \"2024\"\n[workspace]\n[workspace.metadata.agent-test]\nsandbox = false\n[package.metadata.agent-test]\n";
        let project = Self::empty();
        project.file("Cargo.toml", manifest).file("src/lib.rs", "");
        project
    }

    /// Takes back what [`Self::bare`] says of the sandbox.
    pub fn with_default_sandbox(self) -> Self {
        self.edit("Cargo.toml", "[workspace.metadata.agent-test]\nsandbox = false\n", "");
        self
    }

    /// With the harness of fixtures/unruly.
    pub fn new() -> Self {
        let project = Self::bare();
        project.settings(&format!("harness.command = [{:?}]", unruly("harness")));
        project
    }

    /// A copy of one of the fixtures, outside the repository.
    pub fn copy_of(fixture: &str) -> Self {
        Self::copy_from(&repository().join("fixtures").join(fixture), repository())
    }

    /// A copy of the package at `source`, which takes the library from `library`.
    pub fn copy_from(source: &Path, library: &Path) -> Self {
        let project = Self::empty();
        let entries = walkdir::WalkDir::new(source).into_iter().filter_entry(|it| {
            !["target", "report", ".env"].iter().any(|name| it.file_name() == *name)
        });
        for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
            project.file(
                entry.path().strip_prefix(source).unwrap().to_str().unwrap(),
                fs::read(entry.path()).unwrap(),
            );
        }
        if !project.root.join("Cargo.toml").exists() {
            return project;
        }
        project.edit("Cargo.toml", "\"../..\"", &format!("{library:?}"));
        // Cargo builds copies of one name and version over each other, and tests edit their copies.
        let mut test = DefaultHasher::new();
        (std::thread::current().name(), source, library).hash(&mut test);
        project.edit(
            "Cargo.toml",
            "version = \"0.1.0\"",
            &format!("version = \"0.1.{}\"", test.finish() as u32),
        );
        if !project.root.join("Cargo.lock").exists() {
            project.use_locked_versions();
        }
        project.built_with_the_fixtures()
    }

    /// So that its dependencies are built once for all tests.
    pub fn built_with_the_fixtures(self) -> Self {
        self.env("CARGO_TARGET_DIR", fixture_target_dir().to_str().unwrap())
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
    }

    /// Cargo drops from the fixtures' lock file what this package does not need.
    pub fn use_locked_versions(&self) -> &Self {
        self.file("Cargo.lock", fs::read(repository().join("fixtures/Cargo.lock")).unwrap())
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn live(&self, stub: &Stub) -> &Self {
        self.file(".env", format!("AI_LIVE_ENABLE=yes\nAI_LIVE_BASE_URL={}\nAI_LIVE_MODEL_NAME=stub-model\nAI_LIVE_API_KEY={KEY}\n", stub.url))
    }

    pub fn file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        self.file(path, self.read(path).replace(from, to))
    }

    pub fn settings(&self, lines: &str) -> &Self {
        self.file("Cargo.toml", format!("{}{lines}\n", self.read("Cargo.toml")))
    }

    /// `name` is like `capability/docx.replace`.
    pub fn case(&self, name: &str, toml: &str) -> &Self {
        self.file(&format!("tests/ai/suites/{name}.test.toml"), toml)
    }

    pub fn temp_dir(&self) -> PathBuf {
        self.home.path().join("tmp")
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let is_outside_influence = |name: &String| {
            [
                "AI_",
                "OPENAI_",
                "ANTHROPIC_",
                "GEMINI_",
                "GOOGLE_",
                "GITHUB_",
                "RUST_BACKTRACE",
                "CARGO_TERM",
                "CARGO_TARGET_DIR",
                "CLICOLOR",
                "NEXTEST",
            ]
            .iter()
            .any(|it| name.starts_with(it))
        };
        for name in std::env::vars().map(|(name, _)| name).filter(is_outside_influence) {
            command.env_remove(name);
        }
        command
            .current_dir(&self.root)
            .env("TMPDIR", self.temp_dir())
            .env(MARK_VAR, self.home.path())
            .envs(&self.env)
            .stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_cargo-agent-test"));
        command.arg("agent-test").args(shlex::split(args).unwrap());
        command
    }

    pub fn run(&self, args: &str) -> Run {
        Run::of(&mut self.command(args))
    }

    /// Runs a shell script in which `$0` is the binary.
    pub fn shell(&self, script: &str) -> Run {
        Run::of(self.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_cargo-agent-test")]))
    }

    pub fn start(&self, args: &str) -> Background {
        let output = [(); 2]
            .map(|()| tempfile::NamedTempFile::new_in(self.home.path()).unwrap().keep().unwrap());
        let [(stdout, stdout_path), (stderr, stderr_path)] = output;
        Background {
            child: self.command(args).stdout(stdout).stderr(stderr).spawn().unwrap(),
            output: [stdout_path, stderr_path],
        }
    }

    /// Oldest first.
    pub fn run_folders(&self) -> Vec<PathBuf> {
        let mut folders: Vec<_> = fs::read_dir(self.root.join("tests/report/runs"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        folders.sort_by_cached_key(|folder| {
            read_json(&folder.join("run.json"))["startedAt"].to_string()
        });
        folders
    }

    pub fn last_run(&self) -> Value {
        read_json(&self.run_folders().last().unwrap().join("run.json"))
    }

    #[track_caller]
    pub fn result(&self, id: &str) -> Value {
        let run = self.last_run();
        run["cases"]
            .as_array()
            .unwrap()
            .iter()
            .find(|case| case["caseId"] == id)
            .unwrap_or_else(|| panic!("no case {id} in {run:#}"))
            .clone()
    }

    /// The case's last attempt in the last run.
    #[track_caller]
    pub fn attempt(&self, id: &str) -> Attempt {
        Attempt(self.root.join(
            self.result(id)["attempts"].as_array().unwrap().last().unwrap().as_str().unwrap(),
        ))
    }

    /// For tables of cases whose ids hold their due status, such as `json.failed.other-value`.
    /// A case's `description` is text that its evidence must hold.
    #[track_caller]
    pub fn check_table(&self, args: &str) {
        let output = self.run(args);
        assert!(matches!(output.code, Some(0 | 100 | 106)), "{}", output.stderr);
        for case in self.last_run()["cases"].as_array().unwrap() {
            let id = case["caseId"].as_str().unwrap();
            let due = id
                .split('.')
                .find(|part| ["passed", "failed", "error", "inconclusive"].contains(part));
            let attempt = Attempt(
                self.root
                    .join(case["attempts"].as_array().unwrap().last().unwrap().as_str().unwrap()),
            );
            assert_eq!(case["caseStatus"].as_str(), due, "{id}\n{}", attempt.read("summary.md"));
            let events = attempt.events();
            let told = events[1..].iter().map(Value::to_string).collect::<String>();
            assert!(
                events[0]["description"].as_str().is_none_or(|text| told.contains(text)),
                "{id}\n{}",
                attempt.read("summary.md")
            );
        }
        self.assert_rebuild_changes_nothing();
        self.assert_rescore_agrees();
    }

    /// The last run, judged again from its logs alone, must come to the same verdicts.
    #[track_caller]
    pub fn assert_rescore_agrees(&self) {
        let judged = self.verdicts();
        let stored = self.files_below("tests/report");
        let output = self.run("report rescore");
        assert!(matches!(output.code, Some(0 | 100 | 106)), "{}", output.stderr);
        let again = self.verdicts();
        for (id, verdict) in judged {
            assert_eq!(
                Some(&verdict),
                again.get(&id),
                "{id}, when it is judged again\n{}",
                output.stderr
            );
        }
        // The test goes on with its own run as the last.
        fs::remove_dir_all(self.run_folders().last().unwrap()).unwrap();
        for (path, text) in stored {
            if !path.starts_with(self.root.join("tests/report/runs")) {
                fs::write(path, text).unwrap();
            }
        }
    }

    /// Of each case of the last run: its status, its error, and what each check has said.
    fn verdicts(&self) -> BTreeMap<String, Value> {
        let mut verdicts = BTreeMap::new();
        for case in self.last_run()["cases"].as_array().unwrap() {
            let folder = case["attempts"].as_array().unwrap().last().unwrap().as_str().unwrap();
            let attempt = Attempt(self.root.join(folder));
            let checked = read_json(&attempt.0.join("assertions.json"));
            let checks = checked["assertions"].as_array().unwrap().iter();
            let checks: Value =
                checks.map(|it| json!([it["id"], it["pass"], it["evaluated"]])).collect();
            let id = json!([case["suite"], case["caseId"], case["variant"]]).to_string();
            verdicts.insert(
                id,
                json!([case["caseStatus"], attempt.metrics()["caseErrorCode"], checks]),
            );
        }
        verdicts
    }

    /// A run writes its reports from memory, which must give what its logs do.
    #[track_caller]
    pub fn assert_rebuild_changes_nothing(&self) {
        let before = self.files_below("tests/report");
        self.run("report rebuild").exits(0);
        for (path, text) in self.files_below("tests/report") {
            assert_eq!(before.get(&path), Some(&text), "{}", path.display());
        }
    }

    /// Every file below `folder`, by its path.
    pub fn files_below(&self, folder: &str) -> BTreeMap<PathBuf, String> {
        let files = walkdir::WalkDir::new(self.root.join(folder))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        files
            .map(|entry| {
                (
                    entry.path().to_owned(),
                    String::from_utf8_lossy(&fs::read(entry.path()).unwrap()).into_owned(),
                )
            })
            .collect()
    }

    /// Waits until no process that this project's runs started is left. Only Linux can tell.
    pub fn assert_no_process_left(&self) {
        let mark = format!("{MARK_VAR}={}\0", self.home.path().display());
        let is_ours = |entry: fs::DirEntry| {
            fs::read(entry.path().join("environ"))
                .is_ok_and(|it| String::from_utf8_lossy(&it).contains(&mark))
        };
        let started = Instant::now();
        while fs::read_dir("/proc").into_iter().flatten().flatten().any(is_ours) {
            // Far less than the time for which the tests' stray processes sleep.
            assert!(started.elapsed() < Duration::from_secs(20), "a process was left behind");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} is shown:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Background {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.output[1]).unwrap()
    }

    pub fn finish(mut self) -> Run {
        wait_until("the runner exits", || self.child.try_wait().unwrap().is_some());
        Run {
            code: self.child.wait().unwrap().code(),
            stdout: fs::read_to_string(&self.output[0]).unwrap(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
