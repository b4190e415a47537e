//! `init`: sets a package up. It adds what is missing, and changes only what a flag names.

mod manifest;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use anyhow::Context as _;

use crate::base::files;
use crate::base::program;
use crate::base::text::quoted_list;
use crate::commands::Outcome;
use crate::project::cargo::{CargoFlags, Workspace};
use crate::project::{Package, Project, standalone};
use crate::source::Problem;
use crate::ui;

pub const SCHEMA_FILE: &str = "case.schema.json";

macro_rules! templates {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../../../templates/init/", $path)))),*] };
}
const FOR_ALL: &[(&str, &str)] =
    templates!("suites/scenario/hello.test.toml", "suites/human-live/human.hello.live.test.toml");
const FOR_A_HARNESS: &[(&str, &str)] =
    templates!("harness/main.rs", "suites/capability/count_words.basic.test.toml");
const SETTINGS: &str = include_str!("../../../templates/init/agent-test.toml");
const ENV_EXAMPLE: &str = include_str!("../../../templates/init/env-example");
const EDITOR_SETTINGS: &str = include_str!("../../../templates/init/vscode-settings.json");

struct Writer<'a> {
    project: &'a Project,
    changes: usize,
}

/// A program to test.
pub struct Subject {
    pub kind: Kind,
    pub words: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Server,
    Agent,
}

impl Kind {
    pub fn flag(self) -> &'static str {
        if self == Self::Server { "--mcp" } else { "--agent" }
    }
}

/// The project that is there, or else a new one in the current directory. Only one of cargo's has a workspace.
fn find_or_start(flags: &CargoFlags) -> Outcome<(Project, Option<Arc<Workspace>>)> {
    let file = standalone::nearest_file(flags).unwrap_or_else(|| standalone::FILE.into());
    if !file.ends_with(standalone::FILE) {
        let workspace = Workspace::read(flags)?;
        return Ok((workspace.project(None)?, Some(workspace)));
    }
    if !file.exists() {
        files::create_new(&file, SETTINGS)
            .with_context(|| format!("cannot write {}", file.display()))?;
        ui::status("Created", &file.display().to_string());
    }
    Ok((standalone::load(&file, flags, None)?, None))
}

/// `library` is where a harness's library comes from.
pub fn init(flags: &CargoFlags, subject: Option<&Subject>, library: Option<&str>) -> Outcome<()> {
    let (project, workspace) = &find_or_start(flags)?;
    if workspace.is_none() && library.is_some() {
        return Err(Problem::new(
            "--library is for a harness in Rust, and this is no cargo package",
        )
        .into());
    }
    let package = only_package(project)?;
    let (test_dir, mut writer) = (package.test_dir(), Writer { project, changes: 0 });
    let manifest_path = &package.settings_file;
    let manifest =
        fs::read_to_string(manifest_path).with_context(|| writer.cannot_write(manifest_path))?;
    let wants_harness = subject.is_none()
        && workspace.is_some()
        && package.settings.harness.is_none()
        && package.settings.mcp.is_empty()
        && package.settings.agents.is_empty();
    let edited = match (subject, workspace) {
        (Some(subject), _) => {
            manifest::with_subject(&manifest, package, subject, workspace.as_deref())
        }
        (None, Some(workspace)) if wants_harness => {
            manifest::with_harness(&manifest, workspace, package, library)
        }
        (None, _) => Ok(manifest.clone()),
    }?;
    let edited = match library {
        Some(library) => manifest::with_library(&edited, library)?,
        None => edited,
    };

    // A sample that was deleted stays deleted, and none is added beside a harness that lacks its tool.
    let is_for_an_agent = subject.is_some_and(|it| it.kind == Kind::Agent);
    let is_new = !test_dir.join("suites").exists() && !is_for_an_agent;
    // Only for a new set-up, whose cases cannot yet rely on having none.

    let is_new_harness = wants_harness && !test_dir.join(FOR_A_HARNESS[0].0).exists();
    for (path, text) in
        FOR_ALL.iter().filter(|_| is_new).chain(FOR_A_HARNESS.iter().filter(|_| is_new_harness))
    {
        writer.create(&test_dir.join(path), text)?;
    }
    for folder in
        ["suites/capability", "fixtures/data", "fixtures/workspace", "fixtures/docx", "recordings"]
            .map(|it| test_dir.join(it))
    {
        fs::create_dir_all(&folder).with_context(|| writer.cannot_write(&folder))?;
    }
    writer
        .create(&test_dir.join(SCHEMA_FILE), &format!("{:#}\n", crate::case::schema::schema()))?;
    let schema_url =
        serde_json::json!(format!("./{}", project.relative(&test_dir.join(SCHEMA_FILE))));
    writer.create(
        &project.root.join(".vscode/settings.json"),
        &EDITOR_SETTINGS.replace("\"SCHEMA\"", &schema_url.to_string()),
    )?;
    writer.create(&project.root.join(".env-example"), ENV_EXAMPLE)?;
    let reports = [project.report_dir(), package.report_dir()]
        .map(|folder| format!("/{}/", project.relative(&folder)));
    writer.add_lines(&project.root.join(".gitignore"), &[".env", &reports[0], &reports[1]])?;
    if edited != manifest {
        writer.update(manifest_path, &edited)?;
    }
    // A bare command selects the package that it is run in.
    let is_elsewhere = std::env::current_dir().is_ok_and(|it| !it.starts_with(&package.root));
    let selector = if is_elsewhere { format!(" -p {}", package.name) } else { String::new() };
    match writer.changes {
        0 => ui::status("Unchanged", &format!("{} is set up already", package.name)),
        _ if is_for_an_agent => ui::status(
            "Next",
            &format!("`{} sweep{selector}` looks for bugs, and needs no case", program::name()),
        ),
        _ if subject.is_none() && workspace.is_none() => ui::status(
            "Next",
            &format!(
                "`{} init --agent COMMAND` or `--mcp COMMAND` names what to test",
                program::name()
            ),
        ),
        _ if subject.is_some() => ui::status(
            "Next",
            &format!(
                "`{runner} tools{selector}` lists the server's tools; `{runner} sweep{selector}` looks for bugs, and `{runner} coverage --write{selector}` writes cases",
                runner = program::name()
            ),
        ),
        _ => ui::status(
            "Next",
            &format!(
                "`{runner}{selector}` runs the samples; then register your own tools in the harness",
                runner = program::name()
            ),
        ),
    }
    Ok(())
}

pub fn only_package(project: &Project) -> Result<&Package, Problem> {
    match project.packages.as_slice() {
        [only] => Ok(only),
        [] => Err(Problem::new("the package has `enabled = false`, or the workspace has none")),
        several => Err(Problem::new("several packages are selected").help(format!(
            "choose with -p among {}",
            quoted_list(several.iter().map(|package| package.name.as_str()))
        ))),
    }
}

impl Writer<'_> {
    fn cannot_write(&self, path: &Path) -> String {
        format!("cannot write {}", self.project.relative(path))
    }

    fn done(&mut self, verb: &str, path: &Path, result: io::Result<()>) -> Outcome<()> {
        result.with_context(|| self.cannot_write(path))?;
        self.changes += 1;
        ui::status(verb, &self.project.relative(path));
        Ok(())
    }

    fn create(&mut self, path: &Path, text: &str) -> Outcome<()> {
        match files::create_new(path, text) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => Ok(()),
            result => self.done("Created", path, result),
        }
    }

    fn update(&mut self, path: &Path, text: &str) -> Outcome<()> {
        let written = path.canonicalize().and_then(|real| {
            files::replace(&real, |file| io::Write::write_all(file, text.as_bytes()))
        });
        self.done("Updated", path, written)
    }

    fn add_lines(&mut self, path: &Path, wanted: &[&str]) -> Outcome<()> {
        let present = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let mut added = String::new();
        for line in wanted {
            if !present
                .lines()
                .chain(added.lines())
                .any(|it| it.trim().trim_matches('/') == line.trim_matches('/'))
            {
                added += &format!("{line}\n");
            }
        }
        if added.is_empty() {
            return Ok(());
        }
        let separator = if present.is_empty() || present.ends_with('\n') { "" } else { "\n" };
        let file = fs::OpenOptions::new().create(true).append(true).open(path);
        self.done(
            "Updated",
            path,
            file.and_then(|mut file| {
                io::Write::write_all(&mut file, format!("{separator}{added}").as_bytes())
            }),
        )
    }
}
