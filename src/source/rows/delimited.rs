//! CSV and TSV, as spreadsheets save them.

use csv::{ReaderBuilder, StringRecord};

use super::{Columns, Flaw, FlawAt, LineCounter, Rows, loosely};

/// How many rows of titles and notes may stand above the header.
const ROWS_ABOVE_HEADER: usize = 20;

struct Record<'a> {
    cells: StringRecord,
    line: usize,
    /// As it stands in the file.
    written: &'a str,
}

/// Those that are not blank. A row with a quoted cell is none, since that is how an empty text is written.
fn records(text: &str, delimiter: u8, has_quotes: bool) -> impl Iterator<Item = Record<'_>> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).quoting(has_quotes);
    let (mut reader, mut lines) = (builder.from_reader(text.as_bytes()), LineCounter::new(text));
    let next = move || {
        let (start, mut cells) = (reader.position().byte() as usize, StringRecord::new());
        // A flexible reader of UTF-8 in memory has nothing to fail on.
        reader.read_record(&mut cells).is_ok_and(|has_read| has_read).then_some(())?;
        let end = reader.position().byte() as usize;
        let written = text[start..end].trim_start_matches(['\n', '\r']);
        Some(Record { cells, line: lines.line_at(end - written.len()), written })
    };
    std::iter::from_fn(next).filter(|record| record.filled() > 0 || record.written.contains('"'))
}

impl Record<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    /// The csv crate takes any quote: one that is never closed would swallow the rows after it.
    fn has_stray_quote(&self) -> bool {
        let mut rest = self.written;
        for cell in &self.cells {
            let quoted =
                rest.starts_with('"').then(|| format!("\"{}\"", cell.replace('"', "\"\"")));
            let Some(after) = rest.strip_prefix(quoted.as_deref().unwrap_or(cell)) else {
                return true;
            };
            rest = after.get(1..).unwrap_or_default();
        }
        false
    }
}

/// Many writers of TSV quote nothing, so that a cell may start with a quotation. Most of the quotes must show that.
fn has_quotes(text: &str, delimiter: u8) -> bool {
    if delimiter != b'\t' {
        return true;
    }
    let starts_a_cell =
        |it: &Record<'_>| it.written.starts_with('"') || it.written.contains("\t\"");
    let quoted = records(text, delimiter, true).filter(starts_a_cell);
    quoted.map(|it| if it.has_stray_quote() { -1 } else { 1 }).sum::<i64>() >= 0
}

/// The delimiter and the header go together: the header is the row that holds the most of the case's columns.
fn find_header<'a>(
    text: &'a str,
    delimiters: &[u8],
    columns: &Columns,
) -> Option<(u8, Record<'a>)> {
    let named: Vec<_> = columns.named().map(loosely).collect();
    let candidates = delimiters.iter().flat_map(|&delimiter| {
        let first = records(text, delimiter, true).take(ROWS_ABOVE_HEADER + 1);
        first.enumerate().map(move |(above, record)| (delimiter, above, record))
    });
    let fitness = |(_, above, record): &(u8, usize, Record<'_>)| {
        let has = |name: &&String| record.cells.iter().any(|cell| loosely(cell) == **name);
        let known = named.iter().filter(has).count();
        std::cmp::Reverse((known, std::cmp::Reverse(*above), record.filled()))
    };
    let (delimiter, above, best) = candidates.min_by_key(fitness)?;
    // A row of data may hold such words too. A title is narrower than the header, or a blank row sets it apart.
    let above: Vec<_> = records(text, delimiter, true).take(above).collect();
    let mut next_line = best.line;
    let is_adjacent = |it: &Record<'_>| {
        let end = it.line + it.written.trim_end_matches(['\n', '\r']).matches(['\n', '\r']).count();
        end + 1 == std::mem::replace(&mut next_line, it.line)
    };
    let has_needed = |it: &Record<'_>| {
        columns.needed().next().is_some()
            && columns
                .needed()
                .all(|name| it.cells.iter().any(|cell| loosely(cell) == loosely(name)))
    };
    let first_adjacent =
        above.len() - above.iter().rev().map(is_adjacent).take_while(|it| *it).count();
    let is_header = |(index, it): &(usize, Record<'_>)| {
        it.filled() >= best.filled() && (*index >= first_adjacent || has_needed(it))
    };
    let earlier = above.into_iter().enumerate().find(is_header).map(|(_, it)| it);
    Some((delimiter, earlier.unwrap_or(best)))
}

pub fn read(text: &str, delimiters: &[u8], rows: &mut Rows<'_>) -> Result<(), FlawAt> {
    let Some((delimiter, header)) = find_header(text, delimiters, rows.columns) else {
        return Ok(());
    };
    let headings: Vec<_> = header.cells.iter().map(|cell| cell.trim().to_owned()).collect();
    let names = rows.columns.rename(&headings).map_err(|flaw| FlawAt(header.line, flaw))?;
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    // Spaces are data, unless the header shows that the whole file is typed with them.
    let is_padded = width > 1 && header.cells.iter().take(width).skip(1).all(|it| it != it.trim());
    let has_quotes = has_quotes(text, delimiter);
    for mut record in records(text, delimiter, has_quotes).filter(|it| it.line > header.line) {
        let has_stray_quote = has_quotes && record.has_stray_quote();
        // After a space, a quote is taken for part of the text.
        let has_padded_quote = is_padded && record.cells.iter().any(|it| it.starts_with(" \""));
        if is_padded {
            record.cells.trim();
        }
        let cells = &record.cells;
        let is_unnamed = |index: usize| names.get(index).is_none_or(String::is_empty);
        // A first column with no heading is the row's number, as data frames write it.
        let unnamed = (1..cells.len()).find(|&it| is_unnamed(it) && !cells[it].trim().is_empty());
        let added = if has_stray_quote {
            Err(Flaw::StrayQuote)
        } else if has_padded_quote {
            Err(Flaw::PaddedQuote)
        } else if let Some(index) = unnamed {
            Err(Flaw::NoHeading(index + 1, char::from(delimiter).escape_default().to_string()))
        } else if cells.len() < width {
            Err(Flaw::TooFewCells(cells.len(), width))
        } else if width > 1 && cells.iter().map(str::trim).eq(&headings) {
            Err(Flaw::RepeatedHeader)
        } else {
            let named = names.iter().zip(cells).filter(|(name, _)| !name.is_empty());
            rows.add(record.line, named.map(|(name, cell)| (name.clone(), cell.into())).collect())
        };
        added.map_err(|flaw| FlawAt(record.line, flaw))?;
    }
    Ok(())
}
