//! `simulate`.

use super::exit::{Exit, Outcome};
use super::flags::{LiveFlags, ProjectFlags, RunFlags};
use crate::base::text::{quoted_list, suggest};
use crate::case::Case;
use crate::case::filter::{self, Filter};
use crate::commands::{Context, promote};
use crate::run::{Loaded, Member, Plan};
use crate::source::Problem;
use crate::ui;
use crate::ui::Display;

#[derive(clap::Args)]
pub struct Args {
    /// The case's id, or a part of it or of its path that only one agent case has
    id: String,
    /// Write a scenario for each user turn, with the model's replies as its script
    #[arg(long)]
    generate: bool,
    /// Of a case with a matrix, the variant with this value
    #[arg(long, value_name = "KEY=VALUE", value_parser = filter::pair)]
    matrix: Vec<(String, String)>,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    live: LiveFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let mut options = args.run.options(&args.live)?;
    // Conversations side by side could not be read.
    (options.jobs, options.trials) = (options.jobs.or(Some(1)), options.trials.or(Some(1)));
    let project = args.project.load()?;
    let display = Display {
        conversation: true,
        no_capture: args.run.no_capture,
        ..args.project.display(&project, &options)
    };
    let work = async |loaded: &Loaded| {
        let variant = Filter { matrix: args.matrix.clone(), ..Filter::default() };
        variant.require_known_variants(loaded.members.iter().flat_map(|it| &it.cases))?;
        let (member, chosen) = find(loaded, &args.id, &variant)?;
        let finished = context
            .run(
                loaded,
                Plan::new(loaded, &|_, case| std::ptr::eq(case, chosen), options)?,
                display,
            )
            .await?;
        let (exit, stored) = (Exit::of_finished(&finished), &finished.stored);
        if exit == Exit::NoCases {
            ui::error("the case was skipped, so there is no conversation");
        }
        let evidence = stored
            .run
            .cases
            .first()
            .and_then(|case| stored.deciding_attempt(case))
            .filter(|_| args.generate && exit >= Exit::Failed);
        if let Some((_, evidence)) = evidence {
            promote::each_turn(&evidence, member)?;
        }
        Ok(exit)
    };
    context.with_cases(project, &args.project.for_loading(args.run.no_capture), work).await
}

fn find<'a>(
    loaded: &'a Loaded,
    id: &str,
    variant: &Filter,
) -> Result<(&'a Member, &'a Case), Problem> {
    let all = || {
        loaded
            .members
            .iter()
            .flat_map(|member| member.cases.iter().map(move |case| (member, &**case)))
    };
    let with_agents = || all().filter(|(_, case)| case.agent.is_some() && variant.selects(case));
    let mut found: Vec<_> = with_agents().filter(|(_, case)| case.id == id).collect();
    if found.is_empty() {
        found = with_agents()
            .filter(|(_, case)| case.id.contains(id) || case.place.file.name.contains(id))
            .collect();
    }
    match found.as_slice() {
        [only] => Ok(*only),
        [] if all().any(|(_, case)| case.id == id) => {
            Err(Problem::new(format!("`{id}` is a capability case, which has no conversation")))
        }
        [] => Err(Problem::new(format!("there is no agent case `{id}`"))
            .help(suggest(id, with_agents().map(|(_, case)| case.id.as_str())))),
        several => {
            let names: Vec<_> = several
                .iter()
                .map(|(member, case)| {
                    format!("{} in {}", member.key_of(case).name(), case.place.file.name)
                })
                .collect();
            Err(Problem::new(format!(
                "`{id}` fits several cases: {}",
                quoted_list(names.iter().map(String::as_str))
            ))
            .help("give a whole id, or a path, and --matrix for a variant"))
        }
    }
}
