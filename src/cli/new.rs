//! `new`.

use super::exit::{Exit, Outcome};
use super::flags::ProjectFlags;
use crate::base::text::safe_file_name;
use crate::commands::new::new_case;
use crate::commands::{Context, Failure};
use crate::evidence::Suite;
use crate::run::Loaded;

#[derive(clap::Args)]
pub struct Args {
    suite: Suite,
    /// The case's id, with `/` for subfolders; by convention a capability case's starts with its tool
    name: String,
    /// The tool that a capability case calls [default: the one that the name starts with]
    #[arg(long, value_name = "TOOL")]
    tool: Option<String>,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    if !args.name.split('/').all(|part| safe_file_name(part) == part) {
        return Err(Failure::BadFlags(format!(
            "`{}` is no name for a case: use letters, digits, `.`, `-`, `_`, and `/` between folders",
            args.name
        )));
    }
    if args.tool.is_some() && args.suite != Suite::Capability {
        return Err(Failure::BadFlags("--tool is for a capability case".to_owned()));
    }
    let work = async |loaded: &Loaded| {
        new_case(loaded, args.suite, &args.name, args.tool.as_deref())?;

        Ok(Exit::Passed)
    };
    context.with_subjects(args.project.load()?, &args.project.for_loading(false), work).await
}
