//! `doctor --judge`: how often the judge agrees with the labels of the user's examples.

use std::path::Path;

use futures_util::{StreamExt, stream};
use serde_json::{Map, Value, json};

use super::sessions::Sessions;
use crate::base::limits::DATASET_BYTES;
use crate::base::stats;
use crate::base::text::plain;
use crate::commands::{Failure, Outcome};
use crate::model::roles::judge::{self, Opinion, Question};
use crate::project::Project;
use crate::project::environment::{ENABLE, LIVE};
use crate::source::rows::{self, Columns};
use crate::source::{Problem, Problems, SourceFile, show_duration};
use crate::ui::REDACTOR;

const AT_ONCE: usize = 8;
const SHAPE: &str = "an example has `output`, a `label` that is pass or fail, and either `expected`, as for `semantic_match`, or `criteria`, as for `rubric`";

pub struct Judged {
    pub id: String,
    pub line: usize,
    pub label: bool,
    pub opinion: Result<Opinion, NoOpinion>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoOpinion {
    #[error("the judge did not answer within {}", show_duration(*.0))]
    TimedOut(std::time::Duration),
    #[error("{0}")]
    Failed(String),
}

#[derive(Debug, thiserror::Error)]
enum BadExample {
    #[error("it has no `label`")]
    NoLabel,
    #[error("the label `{0}` is neither pass nor fail")]
    UnknownLabel(String),
    #[error("it has both `expected` and `criteria`")]
    TwoQuestions,
    #[error("it has neither `expected` nor `criteria`")]
    NoQuestion,
}

pub struct Agreement {
    pub model: String,
    pub examples: Vec<Judged>,
}

struct Example {
    id: String,
    line: usize,
    label: bool,
    /// It passes if all do.
    questions: Vec<Question>,
}

fn label_of(cell: &Value) -> Option<bool> {
    match plain(cell).trim().to_lowercase().as_str() {
        "pass" | "passed" | "true" | "yes" | "1" | "1.0" => Some(true),
        "fail" | "failed" | "false" | "no" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

fn example(row: &rows::Row) -> Result<Example, BadExample> {
    let mut cells: Map<String, Value> = row.values();
    for cell in cells.values_mut() {
        REDACTOR.value(cell);
    }
    let given = |names: &[&str]| {
        names.iter().find_map(|it| {
            cells
                .get(*it)
                .filter(|it| !it.is_null() && !plain(it).trim().is_empty() && **it != json!([]))
        })
    };
    let label = given(&["label", "pass"]).ok_or(BadExample::NoLabel)?;
    let label =
        label_of(label).ok_or_else(|| BadExample::UnknownLabel(plain(label).into_owned()))?;
    let output = cells.get("output").cloned().unwrap_or_default();
    let questions = match (given(&["expected"]), given(&["criteria", "rubric"])) {
        (Some(expected), None) => {
            vec![Question::SameMeaning { expected: plain(expected).into_owned(), output }]
        }
        (None, Some(criteria)) => {
            let said = given(&["input"]).map(|it| json!({"user": it}));
            let transcript: Value =
                said.into_iter().chain([json!({"agent": output, "ending": "completed"})]).collect();
            let conduct = json!({"transcript": transcript, "system_prompt": [], "approvals": []});
            let ask = |it: &Value| Question::MeetsCriterion {
                criterion: plain(it).into_owned(),
                conduct: conduct.clone(),
            };
            criteria
                .as_array()
                .map_or_else(|| vec![ask(criteria)], |all| all.iter().map(ask).collect())
        }
        (Some(_), Some(_)) => return Err(BadExample::TwoQuestions),
        (None, None) => return Err(BadExample::NoQuestion),
    };
    Ok(Example { id: row.id.clone(), line: row.line, label, questions })
}

fn read(path: &Path, root: &Path) -> Outcome<Vec<Example>> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if !rows::EXTENSIONS.contains(&extension.as_str()) {
        return Err(Problem::new("the examples are a .csv, .tsv, .jsonl or .json file")
            .help(SHAPE)
            .into());
    }
    let optional =
        ["label", "pass", "expected", "criteria", "rubric", "input"].map(str::to_owned).into();
    let columns = Columns { required: vec!["output".to_owned()], optional, ..Columns::default() };
    let file = SourceFile::read_up_to(path, root, DATASET_BYTES)?;
    let (rows, mut problems) = (
        rows::read(&file, &extension, &columns).map_err(|it| it.help(SHAPE))?,
        Problems::default(),
    );
    let refused = |row: &rows::Row, why| {
        Problem::new(format!("{}:{}: {why}", file.name, row.line)).help(SHAPE)
    };
    let examples = rows
        .iter()
        .filter_map(|row| problems.note(example(row).map_err(|why| refused(row, why))))
        .collect();
    Ok(problems.or(examples)?)
}

async fn opinion_on(
    questions: Vec<Question>,
    sessions: &Sessions<'_>,
) -> Result<Opinion, NoOpinion> {
    let (session, limit) = (sessions.open(), sessions.settings.live_timeout);
    let mut last = Err(NoOpinion::Failed(String::new()));
    for question in questions {
        if let Some(why) = sessions.given_up.get() {
            return Err(NoOpinion::Failed(why.clone()));
        }
        let asked =
            tokio::time::timeout(limit, judge::ask(&session, question, &sessions.settings.request))
                .await;
        last = asked
            .map_err(|_| NoOpinion::TimedOut(limit))?
            .map_err(|it| NoOpinion::Failed(it.message));
        if !last.as_ref().is_ok_and(|it| it.pass) {
            break;
        }
    }
    last
}

pub async fn measure(project: &Project, path: &Path) -> Outcome<Agreement> {
    project.register_secrets(&REDACTOR)?;
    let examples = read(path, &project.root)?;
    if let Err(why) = project.env.live_enabled() {
        return Err(Failure::setup(format!(
            "--judge needs a live model, but {why}; set {ENABLE}=1, {} and {}",
            LIVE[0], LIVE[1]
        )));
    }
    let live = project.env.live_settings(None)?;
    let sessions = &Sessions::new(&live, project)?;
    let judge = |Example { id, line, label, questions }| async move {
        Judged { id, line, label, opinion: opinion_on(questions, sessions).await }
    };
    let judged =
        stream::iter(examples).map(judge).buffered(sessions.settings.live_jobs.unwrap_or(AT_ONCE));
    Ok(Agreement { model: live.judge.model.clone(), examples: judged.collect().await })
}

impl Agreement {
    /// How many examples with this label got this verdict.
    pub fn count(&self, label: bool, verdict: bool) -> usize {
        self.examples
            .iter()
            .filter(|it| {
                it.label == label && it.opinion.as_ref().is_ok_and(|it| it.pass == verdict)
            })
            .count()
    }

    pub fn kappa(&self) -> Option<f64> {
        stats::cohens_kappa(
            [true, false].map(|label| [true, false].map(|verdict| self.count(label, verdict))),
        )
    }
}
