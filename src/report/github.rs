//! Under GitHub Actions: an annotation on each failing case's line, and a summary on the job's page.

use std::path::Path;

use super::markdown::{code, table};
use super::{failure, tables, verdicts};
use crate::base::text::{count, printable};
use crate::evidence::Status;
use crate::evidence::run_folder::StoredRun;

/// GitHub drops a summary of more than 1 MiB.
const SUMMARY_ROWS: usize = 200;

pub fn is_active() -> bool {
    std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true")
}

fn escape_data(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A").replace("##[", "## [")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

pub struct Rendered {
    pub annotations: String,
    pub summary: String,
}

pub fn render(stored: &StoredRun, root: &Path) -> Rendered {
    // Annotations name files from the repository's root, which may lie above the workspace.
    let checkout = std::env::var_os("GITHUB_WORKSPACE").unwrap_or_default();
    let prefix =
        root.strip_prefix(&checkout).ok().filter(|_| !checkout.is_empty()).unwrap_or(Path::new(""));
    let (mut annotations, mut rows) = (String::new(), Vec::new());
    for case in stored.run.judged().filter(|case| verdicts::is_trouble(case)) {
        let evidence = stored.deciding_attempt(case).map(|(_, evidence)| evidence);
        let (message, location) =
            evidence.as_ref().map_or((case.reason.clone().unwrap_or_default(), None), |it| {
                failure::headline(&it.facts)
            });
        let line = location.filter(|it| it.file == case.file).map_or(case.line, |it| it.line);
        let level = if case.case_status == Status::Inconclusive { "warning" } else { "error" };
        let (file, title) = (
            escape_property(&prefix.join(&case.file).to_string_lossy()),
            escape_property(&case.key.to_string()),
        );
        annotations += &format!(
            "::{level} file={file},line={line},title={title}::{}\n",
            escape_data(&message)
        );
        rows.push([verdicts::label(case).to_owned(), code(&case.key.to_string()), code(&message)]);
    }
    let left_out = rows.split_off(rows.len().min(SUMMARY_ROWS)).len();
    let mut summary = format!("# cargo agent-test\n\n{}\n", verdicts::totals(&stored.run));
    summary += &table("Did not pass", ["Status", "Case", "Why"], rows);
    if left_out > 0 {
        summary += &format!("\nAnd {}.\n", count(left_out, "more case"));
    }
    let run = &stored.run;
    summary +=
        &of_figures("Assertions", tables::ASSERTION_COLUMNS, tables::telling_assertions(run));
    summary += &of_figures(
        "Groups",
        tables::GROUP_COLUMNS,
        run.breakdowns.iter().flat_map(tables::groups).collect(),
    );
    summary += &of_figures("Variants", tables::VARIANT_COLUMNS, tables::variants(run));
    summary.extend(
        tables::differences(run).iter().take(SUMMARY_ROWS).map(|it| format!("\n{}\n", code(it))),
    );
    Rendered { annotations, summary }
}

fn of_figures<const N: usize>(title: &str, columns: [&str; N], rows: Vec<[String; N]>) -> String {
    table(
        title,
        columns,
        rows.into_iter().take(SUMMARY_ROWS).map(|row| row.map(|cell| code(&cell))),
    )
}
