//! Markdown in which others' text stays text.

use crate::base::text::{clip, one_line, printable};

/// A code span, which no renderer looks into, fit for a table's cell.
pub fn code(text: &str) -> String {
    let text = one_line(text, 300);
    if text.is_empty() {
        return String::new();
    }
    if !text.contains(['`', '|']) {
        return ["`", &text, "`"].concat();
    }
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    // A table is split into cells before spans are read, and a backslash before the bar would undo its escape.
    format!("{fence}{pad}{}{pad}{fence}", text.replace("\\|", "\\ |").replace('|', "\\|"))
}

/// A section with a fenced block, which no line of the text can close.
pub fn block(title: &str, text: &str) -> String {
    let text = printable(&clip(text, 32_000)).into_owned();
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("\n## {title}\n\n{fence}text\n{text}\n{fence}\n")
}

/// Nothing at all if there are no rows. The cells must be Markdown already.
pub fn table<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut text = String::new();
    for cells in rows {
        add_row(&mut text, title, &header, &cells);
    }
    text
}

fn add_row(table: &mut String, title: &str, header: &[&str], cells: &[String]) {
    if table.is_empty() {
        let rule = "---|".repeat(header.len());
        *table = ["\n## ", title, "\n\n| ", &header.join(" | "), " |\n|", &rule, "\n"].concat();
    }
    for cell in cells {
        table.extend(["| ", cell, " "]);
    }
    table.push_str("|\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_cannot_be_left() {
        assert_eq!(block("T", "a\n```\n<b>"), "\n## T\n\n````text\na\n```\n<b>\n````\n");
    }

    #[test]
    fn a_span_cannot_be_left() {
        assert_eq!(code("a``b|<img>\n# c"), "``` a``b\\|<img>\\n# c ```");
        assert_eq!(code("\\|x"), "`\\ \\|x`");
    }
}
