//! `sweep`.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};

use super::exit::Outcome;
use super::experiment::{ExperimentFlags, Particulars};
use super::flags::{NoTests, ProjectFlags, SliceFlags, partition};
use crate::base::text::count;
use crate::case::filter::Filter;
use crate::commands::Context;
use crate::commands::experiment::{Finding, Runner};
use crate::commands::sweep::sweep;
use crate::run::{Loaded, Options};
use crate::source::parse_timeout;
use crate::variant::faults;

#[derive(clap::Args)]
pub struct Args {
    /// Try only this fault; may be given several times
    #[arg(long, value_name = "NAME", value_parser = fault_names(), hide_possible_values = true)]
    fault: Vec<String>,

    /// Seeds the choice of statuses and arguments
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// How long an attempt may take before it counts as a hang [default: the case's timeout]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,

    #[command(flatten)]
    filter: Filter,
    /// Only shard M of N
    #[arg(long, value_name = "hash:M/N", value_parser = partition)]
    partition: Option<(u64, u64)>,
    /// What it means if no case is swept [default: fail]
    #[arg(long, value_enum, value_name = "ACTION", num_args = 0..=1, default_missing_value = "pass")]
    no_tests: Option<NoTests>,
    #[command(flatten)]
    experiment: ExperimentFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

fn fault_names() -> PossibleValuesParser {
    PossibleValuesParser::new(faults::ALL.iter().map(|it| it.name))
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let known = args.experiment.known()?;
    let mut project = args.project.load()?;
    // A reused server runs in the package, where no fault may lead.
    project.start_servers_per_attempt();
    let options = Options {
        jobs: args.experiment.jobs,
        timeout: args.timeout,
        seed: args.seed,
        partition: args.partition,
        ..Options::default()
    };
    let again = |it: &Finding<'_>| {
        (
            ["--fault", it.tried.variant.fault, "--exact"].map(str::to_owned).into(),
            it.tried.base.case.id.clone(),
        )
    };
    let work = async |loaded: &Loaded| {
        let runner = Runner::new(context, loaded, options);
        let concluded = sweep(&runner, &args.filter, &args.fault, &known)
            .await?
            .conclude(&runner, &known)
            .await?;
        let cases = concluded.experiment.bases.len();
        let mut tried = BTreeMap::new();
        for it in concluded.experiment.tried.iter().filter(|it| it.shown.has_ended) {
            *tried.entry(it.variant.fault).or_insert(0) += 1;
        }
        let own = Particulars {
            summary: format!("{} swept", count(cases, "case")),
            fields: json!({"tried": tried}),
            of_finding: &|_| Value::Null,
            again: &again,
            project: &args.project,
        };
        let exit = args.experiment.report(&runner, concluded, &own)?;
        let why_none = if cases > 0 {
            "the fault applies to no selected case"
        } else {
            "none is selected that can be swept"
        };
        Ok(SliceFlags { no_tests: args.no_tests, ..SliceFlags::default() }
            .settle(exit, || why_none.to_owned()))
    };
    context.with_any_cases(project, &args.project.for_loading(false), work).await
}
