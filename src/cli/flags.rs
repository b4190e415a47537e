//! The flags that several commands share.

use std::sync::Arc;
use std::time::Duration;

use super::exit::Outcome;
use crate::commands::Failure;
use crate::project::Project;
use crate::project::build::BuildOptions;
use crate::project::cargo::CargoFlags;
use crate::run::{Live, LoadFlags, Options};
use crate::source::{parse_timeout, show_duration};
use crate::ui;
use crate::ui::Display;

pub const REPLAYS: [&str; 2] = ["replay", "replay_loose"];

#[derive(Clone, Default, clap::Args)]
pub struct ProjectFlags {
    /// Use the settings of this profile
    #[arg(long, value_name = "NAME", help_heading = "Options")]
    pub profile: Option<String>,
    /// Confine the subjects' files and network, whatever the settings and cases say
    #[arg(long, overrides_with = "no_sandbox", help_heading = "Options")]
    pub sandbox: bool,
    /// Do not confine them
    #[arg(long, help_heading = "Options")]
    pub no_sandbox: bool,
    #[command(flatten)]
    pub cargo: CargoFlags,
}

impl ProjectFlags {
    pub fn load(&self) -> Outcome<Project> {
        let sandbox_flag = (self.sandbox || self.no_sandbox).then_some(self.sandbox);
        Ok(Project { sandbox_flag, ..crate::project::load(&self.cargo, self.profile.as_deref())? })
    }
}

/// For commands that only look for the workspace's reports.
#[derive(Clone, Default, clap::Args)]
pub struct PlaceFlags {
    /// Path to Cargo.toml or agent-test.toml
    #[arg(long, global = true, value_name = "PATH")]
    pub manifest_path: Option<std::path::PathBuf>,
    /// Use the settings of this profile
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
}

impl PlaceFlags {
    pub fn load(&self) -> Outcome<Project> {
        let cargo = CargoFlags {
            manifest_path: self.manifest_path.clone(),
            workspace: true,
            ..CargoFlags::default()
        };
        ProjectFlags { profile: self.profile.clone(), cargo, ..ProjectFlags::default() }.load()
    }
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Human,
    Json,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct FormatFlag {
    /// With `json`, stdout carries JSON
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT", help_heading = "Output")]
    message_format: Format,
}

impl FormatFlag {
    pub fn is_json(self) -> bool {
        self.message_format == Format::Json
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum NoTests {
    Fail,
    Warn,
    Pass,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Running")]
#[group(id = "running")]
pub struct RunFlags {
    /// Attempts to run at once, offline and live alike
    #[arg(short, long, value_name = "N", value_parser = positive)]
    pub jobs: Option<usize>,
    /// Start nothing more once a case has failed
    #[arg(long, overrides_with = "no_fail_fast")]
    pub fail_fast: bool,
    /// Run every case, whatever the settings say
    #[arg(long)]
    pub no_fail_fast: bool,
    /// Further attempts for a case that does not pass
    #[arg(long, value_name = "N")]
    pub retries: Option<usize>,
    /// The time that each attempt may take, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// Independent attempts of each case
    #[arg(long, value_name = "N", value_parser = positive)]
    pub trials: Option<usize>,
    /// Run all of a case's trials, also once it cannot pass
    #[arg(long)]
    pub all_trials: bool,
    /// Only this many rows of each dataset, drawn from --seed
    #[arg(long, value_name = "N", value_parser = positive)]
    pub sample: Option<usize>,
    /// Seeds scripted errors, personas' styles and the sample
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,
    /// Answer from recordings, and never go live
    #[arg(long)]
    pub replay: bool,
    /// Answer from recordings, also where the wording of prompts has changed
    #[arg(long)]
    pub replay_loose: bool,
    /// Take the snapshots that are new or have changed
    #[arg(long)]
    pub accept: bool,
    /// Show what subjects print as they print it, and run one attempt at a time
    #[arg(long, alias = "nocapture", conflicts_with = "jobs")]
    pub no_capture: bool,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Live models")]
pub struct LiveFlags {
    /// The model to use; given several times, each runs the live suite
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub model: Vec<String>,
    /// Start no request once the run has cost this many dollars
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, conflicts_with_all = REPLAYS)]
    pub max_cost: Option<f64>,
    /// Save the model traffic of each attempt that passes
    #[arg(long, conflicts_with_all = REPLAYS)]
    pub record: bool,
    /// Fail, rather than skip, if live runs are off
    #[arg(long, conflicts_with_all = REPLAYS)]
    pub require_live: bool,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SliceFlags {
    /// Only the cases that did not pass in the last run, or that it never reached
    #[arg(long)]
    pub rerun_failed: bool,
    /// Only shard M of N
    #[arg(long, value_name = "hash:M/N", value_parser = partition)]
    pub partition: Option<(u64, u64)>,
    /// What it means if no case runs [default: fail]
    #[arg(long, value_enum, value_name = "ACTION", num_args = 0..=1, default_missing_value = "pass")]
    pub no_tests: Option<NoTests>,
}

impl RunFlags {
    pub fn options(&self, live: &LiveFlags) -> Outcome<Options> {
        let models = &live.model;
        if let Some(twice) =
            models.iter().enumerate().find(|(index, model)| models[..*index].contains(model))
        {
            return Err(Failure::BadFlags(format!(
                "--model {} is given twice; for more attempts, use --trials",
                twice.1
            )));
        }

        let sources = [
            (self.replay || self.replay_loose, Live::Replay),
            (live.record, Live::Record),
            (live.require_live, Live::Required),
        ];
        Ok(Options {
            jobs: self.jobs.or(self.no_capture.then_some(1)),
            fail_fast: (self.fail_fast || self.no_fail_fast).then_some(self.fail_fast),
            retries: self.retries,
            timeout: self.timeout,
            trials: self.trials,
            all_trials: self.all_trials,
            sample: self.sample,
            max_cost: live.max_cost,
            models: models.clone(),
            live: sources
                .into_iter()
                .find(|(is_set, _)| *is_set)
                .map(|(_, source)| source)
                .unwrap_or_default(),
            is_loose: self.replay_loose,
            seed: self.seed,
            accepts_snapshots: self.accept,
            ..Options::default()
        })
    }
}

/// The flags without which a case would not run again as it did.
pub fn rerun_flags(project: &ProjectFlags, options: &Options) -> Vec<String> {
    let values = [
        (
            "--manifest-path",
            project.cargo.manifest_path.as_ref().map(|path| path.display().to_string()),
        ),
        ("--profile", project.profile.clone()),
        ("--timeout", options.timeout.map(show_duration)),
        ("--trials", options.trials.map(|trials| trials.to_string())),
        ("--seed", Some(options.seed).filter(|seed| *seed != 0).map(|seed| seed.to_string())),
        ("--model", options.models.first().filter(|_| options.models.len() == 1).cloned()),
    ];
    let mut words = Vec::new();
    for (flag, value) in values {
        if let Some(value) = value {
            words.extend([flag.to_owned(), value]);
        }
    }
    words.extend(project.cargo.build_args("--cargo-profile"));
    let switches = [
        ("--replay", options.live == Live::Replay && !options.is_loose),
        ("--replay-loose", options.live == Live::Replay && options.is_loose),
        ("--record-stale", options.live == Live::RecordStale),
        ("--sandbox", project.sandbox),
        ("--no-sandbox", project.no_sandbox),
    ];
    for (switch, is_on) in switches {
        if is_on {
            words.push(switch.to_owned());
        }
    }
    words
}

pub fn positive(text: &str) -> Result<usize, &'static str> {
    text.parse::<u32>()
        .ok()
        .filter(|count| *count > 0)
        .map(|count| count as usize)
        .ok_or("expected a whole number, at least 1")
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
        .ok_or("expected dollars, such as 0.50")
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|it| (0.0..=100.0).contains(it))
        .ok_or("expected a percentage from 0 to 100")
}

pub fn partition(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers = text.strip_prefix("hash:").and_then(|rest| rest.split_once('/'));
    let numbers = numbers.and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("expected hash:M/N with M from 1 to N, such as hash:1/4")
}

impl ProjectFlags {
    pub fn for_loading(&self, no_capture: bool) -> LoadFlags {
        let echo = no_capture.then(|| Arc::new(ui::echo) as _);
        LoadFlags {
            build: BuildOptions { color: ui::has_color(), ..BuildOptions::default() },
            echo,
            ..LoadFlags::default()
        }
    }

    pub fn display(&self, project: &Project, options: &Options) -> Display {
        let names_packages = project.has_several_packages();
        Display { names_packages, rerun_flags: rerun_flags(self, options), ..Display::default() }
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum DocumentFormat {
    #[default]
    Human,
    Json,
    Markdown,
    Html,
}
