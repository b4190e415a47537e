//! `audit`.

use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::experiment::{ExperimentFlags, Particulars};
use super::flags::ProjectFlags;
use crate::base::text::count;
use crate::case::filter::Filter;
use crate::commands::Context;
use crate::commands::audit::{Audited, Grade, audit};
use crate::commands::experiment::{Finding, Runner};
use crate::run::{Loaded, Options};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    experiment: ExperimentFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let known = args.experiment.known()?;
    let again = |it: &Finding<'_>| (vec!["--exact".to_owned()], it.tried.base.case.id.clone());
    let work = async |loaded: &Loaded| {
        let runner = Runner::new(
            context,
            loaded,
            Options { jobs: args.experiment.jobs, ..Options::default() },
        );
        let (experiment, rows) = audit(&runner, &args.filter).await?;
        let graded = |grade| rows.iter().filter(|row| row.grade == grade).count();
        let (hollow, sound) = (graded(Grade::Hollow), graded(Grade::Sound));
        let fields =
            json!({"hollow": hollow, "cases": rows.iter().map(describe).collect::<Value>()});
        let summary = format!(
            "{} audited ({sound} sound, {hollow} hollow)",
            count(experiment.bases.len(), "agent case")
        );
        let own = Particulars {
            summary,
            fields,
            of_finding: &|_| Value::Null,
            again: &again,
            project: &args.project,
        };
        Ok(
            match args.experiment.report(
                &runner,
                experiment.conclude(&runner, &known).await?,
                &own,
            )? {
                // A case that cannot start has to be mended as a hollow one has.
                Exit::Inconclusive => Exit::Failed,
                Exit::NoCases if !rows.is_empty() => Exit::Passed,
                exit => exit,
            },
        )
    };
    context.with_cases(args.project.load()?, &args.project.for_loading(false), work).await
}

fn describe(Audited { key, grade, why, judged }: &Audited) -> Value {
    json!({"package": key.package, "suite": key.suite, "caseId": key.case_id, "matrix": key.matrix, "finding": grade, "why": why, "notAudited": judged})
}
