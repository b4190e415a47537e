//! Coverage, as tables.

use console::style;

use super::table;
use crate::base::program;
use crate::base::text::{count, one_line, word};
use crate::report::coverage::lines::Lines;
use crate::report::coverage::{Coverage, ToolCoverage, percent};

/// Rounded down, so that what falls short of a threshold never reads as meeting it.
pub fn shown_percent(covered: usize, total: usize) -> String {
    format!("{:.1}%", (percent(covered, total) * 10.0 + 1e-9).floor() / 10.0)
}

pub fn tools(coverage: &Coverage) -> String {
    let row = |tool: &ToolCoverage| {
        let [parameters, codes] = tool.counts().map(|(seen, all)| format!("{seen} of {all}"));
        [
            one_line(&tool.shown_name, 200),
            word(&tool.offered.risk),
            if tool.calls > 0 { style("yes").green() } else { style("NO").red().bold() }
                .to_string(),
            tool.calls.to_string(),
            parameters,
            codes,
            tool.suites.iter().map(|suite| suite.as_str()).collect::<Vec<_>>().join(", "),
        ]
    };
    let header = ["Tool", "Risk", "Executed", "Calls", "Params", "Codes", "Suites"];
    let mut text =
        table::render(header, coverage.tools.iter().map(row).collect(), console::colors_enabled());
    let gaps = coverage.tools.iter().flat_map(|tool| {
        tool.gaps().into_iter().map(|gap| [one_line(&tool.shown_name, 200), one_line(&gap, 200)])
    });
    let gaps: Vec<_> = gaps.collect();
    if !gaps.is_empty() {
        text += &format!("\n{}", table::render(["Tool", "Gap"], gaps, console::colors_enabled()));
    }
    let unregistered = coverage.unregistered();
    if !unregistered.is_empty() {
        text += &format!(
            "\nAgents offer the model {} that no harness or MCP server registers, so the figures leave out:\n",
            count(unregistered.len(), "tool")
        );
        text.extend(unregistered.iter().map(|name| format!("    {}\n", one_line(name, 200))));
    }
    let (met, unmet) = coverage.faults.split();
    if !unmet.is_empty() {
        text += &format!(
            "\nThe cases meet {} of {}. `{runner} sweep` tries the others:\n",
            met.len(),
            count(met.len() + unmet.len(), "fault"),
            runner = program::name()
        );
        for row in unmet.chunks(5) {
            text += &format!("    {}\n", row.join("  "));
        }
    }
    let (covered, total) = coverage.counts(None);
    text + &format!(
        "\n{covered} of {} covered ({})\n",
        count(total, "tool"),
        shown_percent(covered, total)
    )
}

pub fn lines(lines: &Lines, lcov_path: &str) -> String {
    let rows = lines.files().map(|(file, (covered, total), missed)| {
        [
            one_line(file, 200),
            format!("{covered} of {total}"),
            shown_percent(covered, total),
            one_line(&missed.join(", "), 200),
        ]
    });
    let (covered, total) = lines.counts();
    let table = table::render(
        ["File", "Lines", "Covered", "Never run"],
        rows.collect(),
        console::colors_enabled(),
    );
    format!(
        "\n{table}\n{covered} of {} covered ({}); lcov: {lcov_path}\n",
        count(total, "line"),
        shown_percent(covered, total)
    )
}
