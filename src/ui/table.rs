//! Plain tables with aligned columns.

use console::{Alignment, measure_text_width, pad_str, style};

use crate::base::text::one_line;

/// The cells must be printable already; they may be styled.
pub fn render<const N: usize>(header: [&str; N], rows: Vec<[String; N]>, color: bool) -> String {
    aligned(&header, rows.as_flattened(), color)
}

/// `cells` are the rows, one after another.
fn aligned(header: &[&str], cells: &[String], color: bool) -> String {
    let bold = |title| style(title).force_styling(color).bold().to_string();
    let header: Vec<_> = header.iter().map(bold).collect();
    let rows = || [&header[..]].into_iter().chain(cells.chunks(header.len()));
    let width = |column: usize| rows().map(|row| measure_text_width(&row[column])).max();
    let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
    let line = |row: &[String]| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows().map(line).collect()
}

/// For stdout, from cells of any text. Empty if there are no rows.
pub fn of_texts<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell, 400))).collect();
    if rows.is_empty() {
        String::new()
    } else {
        render(header, rows, console::colors_enabled()) + "\n"
    }
}
