//! Plain tables with aligned columns.

use console::{Alignment, measure_text_width, pad_str, style};

/// The cells must be printable already; they may be styled.
pub fn render<const N: usize>(header: [&str; N], rows: Vec<[String; N]>, color: bool) -> String {
    let header = header.map(|title| style(title).force_styling(color).bold().to_string());
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
