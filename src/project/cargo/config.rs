//! What cargo's configuration says about starting a program that it has built.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cargo_platform::{Cfg, Platform};

use super::variables::Pairs;

/// Files that include each other must still come to an end.
const MAX_INCLUDE_DEPTH: usize = 8;

/// Each file's table, weakest first, with the folder that its relative paths start from. Cargo has
/// just read the same files, so it has reported any that are broken.
pub struct CargoConfig(Vec<(PathBuf, toml::Table)>);

impl CargoConfig {
    pub fn read() -> Self {
        let cargo_home = env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cargo")));
        let current_dir = env::current_dir().unwrap_or_default();
        let folders: Vec<_> =
            current_dir.ancestors().map(|dir| dir.join(".cargo")).chain(cargo_home).collect();
        let mut config = Self(Vec::new());
        for folder in folders.iter().rev() {
            let older_name = Some(folder.join("config")).filter(|path| path.is_file());
            config.add(&older_name.unwrap_or_else(|| folder.join("config.toml")), 0);
        }
        config
    }

    /// What a file includes is weaker than the file itself.
    fn add(&mut self, path: &Path, depth: usize) {
        let table = fs::read_to_string(path).ok().and_then(|text| text.parse::<toml::Table>().ok());
        let (Some(table), Some(folder)) =
            (table.filter(|_| depth < MAX_INCLUDE_DEPTH), path.parent())
        else {
            return;
        };
        for entry in table.get("include").and_then(toml::Value::as_array).into_iter().flatten() {
            if let Some(included) = entry.get("path").unwrap_or(entry).as_str() {
                self.add(&folder.join(included), depth + 1);
            }
        }
        self.0.push((folder.parent().unwrap_or(folder).to_owned(), table));
    }

    fn entries(
        &self,
        section: &str,
    ) -> impl DoubleEndedIterator<Item = (&Path, &String, &toml::Value)> {
        self.0.iter().flat_map(move |(base, table)| {
            let entries = table.get(section).and_then(toml::Value::as_table).into_iter().flatten();
            entries.map(move |(name, entry)| (base.as_path(), name, entry))
        })
    }

    /// `[env]`, weakest first.
    pub fn env(&self) -> Pairs {
        let pair = |(base, name, entry): (&Path, &String, &toml::Value)| {
            let is = |flag| entry.get(flag).and_then(toml::Value::as_bool) == Some(true);
            let value = entry.get("value").unwrap_or(entry).as_str()?;
            let value = if is("relative") { base.join(value).into() } else { value.into() };
            (is("force") || env::var_os(name).is_none()).then(|| (name.clone(), value))
        };
        self.entries("env").filter_map(pair).collect()
    }

    /// The program, with its arguments, that `cargo test` would start a test through. Mostly empty.
    pub fn runner(&self, target: Option<&str>) -> Vec<String> {
        let runners: Vec<_> = self
            .entries("target")
            .rev()
            .filter_map(|(base, platform, entry)| Some((base, platform, entry.get("runner")?)))
            .collect();
        let is_runner_variable =
            |name: &str| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER");
        if runners.is_empty()
            && !env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_runner_variable))
        {
            return Vec::new();
        }
        let triple =
            target.map_or_else(|| rustc_prints(&["host-tuple"]).trim().to_owned(), str::to_owned);
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        if let Ok(text) = env::var(format!(
            "CARGO_TARGET_{}_RUNNER",
            triple.to_uppercase().replace(['-', '.'], "_")
        )) {
            return words(&text);
        }
        let cfgs: Vec<Cfg> = rustc_prints(&["cfg", "--target", &triple])
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect();
        let by_cfg = || {
            runners.iter().find(|it| {
                it.1.parse().is_ok_and(|platform: Platform| platform.matches(&triple, &cfgs))
            })
        };
        let Some((base, _, runner)) = runners.iter().find(|it| *it.1 == triple).or_else(by_cfg)
        else {
            return Vec::new();
        };
        let listed = || {
            runner
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|word| Some(word.as_str()?.to_owned()))
                .collect()
        };
        let mut runner = runner.as_str().map_or_else(listed, words);
        if let Some(program) = runner.first_mut().filter(|program| program.contains('/')) {
            *program = base.join(&*program).display().to_string();
        }
        runner
    }
}

fn rustc_prints(what: &[&str]) -> String {
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .arg("--print")
        .args(what)
        .output();
    output.ok().and_then(|output| String::from_utf8(output.stdout).ok()).unwrap_or_default()
}
