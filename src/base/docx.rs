//! The text of a Word document, as Word shows it.

use std::error::Error;
use std::io;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use quick_xml::events::{BytesStart, Event};

use crate::base::files::confined;
use crate::base::limits::{MESSAGE_BYTES, too_large};

const BODY: &str = "word/document.xml";
/// The kinds of part that show text beside the body, by the end of their relationship's type.
const SHOWN_PARTS: [&str; 7] =
    ["header", "footer", "footnotes", "endnotes", "comments", "chart", "diagramData"];

/// The body, then headers, footers, notes and the like, with a line to each paragraph.
/// What is shown in capitals follows once more, in capitals, so that a search finds either form.
pub fn text(mut file: impl Read + Seek) -> io::Result<String> {
    read(&mut file, MESSAGE_BYTES, true)
}

/// As [`text`], with nothing repeated, and unpacking at most `limit` bytes.
pub fn typed_text(mut file: impl Read + Seek, limit: usize) -> io::Result<String> {
    read(&mut file, limit, false)
}

/// Lets the zip reader be compiled once.
trait Packed: Read + Seek {}
impl<T: Read + Seek> Packed for T {}

fn read(file: &mut dyn Packed, limit: usize, repeats_capitals: bool) -> io::Result<String> {
    let mut package = Package {
        archive: zip::ZipArchive::new(file).map_err(not_a_docx)?,
        limit,
        budget: limit as u64,
    };
    let main = package.related_to("")?.into_iter().find(|(kind, _)| kind == "officeDocument");
    let (mut parts, mut text) =
        (vec![main.map_or(BODY.to_owned(), |(_, name)| name)], String::new());
    let mut next = 0;
    while let Some(name) = parts.get(next).cloned() {
        let xml = package.read(&name)?.ok_or_else(|| not_a_docx(format!("it has no {name}")))?;
        let in_capitals = append_text(&xml, &mut text).map_err(not_a_docx)?;
        if repeats_capitals {
            text.push_str(&in_capitals);
        }
        let mut related = package.related_to(&name)?;
        related.sort_by(|a, b| a.1.cmp(&b.1));
        for (kind, target) in related {
            if kind == "aFChunk" {
                return Err(io::Error::other(
                    "it embeds text in another format, which only Word converts",
                ));
            } else if SHOWN_PARTS.contains(&kind.as_str()) && !parts.contains(&target) {
                parts.push(target);
            }
        }
        next += 1;
    }
    Ok(text)
}

fn not_a_docx(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it is not a Word document: {cause}"))
}

struct Package<R> {
    archive: zip::ZipArchive<R>,
    limit: usize,
    /// The bytes that may still be unpacked.
    budget: u64,
}

impl<R: Read + Seek> Package<R> {
    /// `None` if there is no such part. Names are the same in any letter case.
    fn read(&mut self, name: &str) -> io::Result<Option<String>> {
        let stored = self
            .archive
            .file_names()
            .flatten()
            .find(|it| it.eq_ignore_ascii_case(name))
            .map(String::from);
        let Some(stored) = stored else { return Ok(None) };
        let (part, mut xml) = (self.archive.by_name(&stored).map_err(not_a_docx)?, Vec::new());
        // The size that an archive states may be false.
        if part.size() > self.budget
            || part.take(self.budget + 1).read_to_end(&mut xml)? as u64 > self.budget
        {
            return Err(io::Error::other(too_large("unpacked, it", self.limit)));
        }
        self.budget -= xml.len() as u64;
        Ok(Some(encoding_rs::UTF_8.decode(&xml).0.into_owned()))
    }

    /// The kinds and the names of the parts that `part` refers to. The empty name is the package.
    fn related_to(&mut self, part: &str) -> io::Result<Vec<(String, String)>> {
        let folder = Path::new(part).parent().unwrap_or(Path::new(""));
        let listing =
            folder.join(format!("_rels/{}.rels", part.rsplit('/').next().unwrap_or_default()));
        let xml = self.read(&listing.to_string_lossy())?.unwrap_or_default();
        let (mut reader, mut related) = (quick_xml::Reader::from_str(&xml), Vec::new());
        loop {
            let tag = match reader.read_event().map_err(not_a_docx)? {
                Event::Start(tag) | Event::Empty(tag) => tag,
                Event::Eof => return Ok(related),
                _ => continue,
            };
            let Some((kind, target)) = attribute(&tag, "Type").zip(attribute(&tag, "Target"))
            else {
                continue;
            };
            let name = confined(
                &target.strip_prefix('/').map_or_else(|| folder.join(&target), PathBuf::from),
            );
            related.extend(name.map(|name| {
                (kind.rsplit('/').next().unwrap_or_default().to_owned(), name.display().to_string())
            }));
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let found =
        tag.attributes().flatten().find(|it| it.key.local_name().as_ref() == name.as_bytes())?;
    Some(String::from_utf8_lossy(&found.value).into_owned())
}

fn is_on(property: &BytesStart<'_>) -> bool {
    !matches!(attribute(property, "val").as_deref(), Some("0" | "false" | "off"))
}

/// Word splits even one word over several runs, so runs are joined with nothing between.
/// Returns the runs that are shown in capitals, as they are shown.
fn append_text(xml: &str, text: &mut String) -> Result<String, Box<dyn Error>> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut is_run_hidden) = (Vec::<Vec<u8>>::new(), false);
    // The depth at which text that is not shown began: deleted, moved away, or a second form of a drawing.
    let mut unshown_from = None;
    let (mut is_run_in_capitals, mut in_capitals) = (false, String::new());
    // The text around each open text box, and that of the boxes which wait for the end of their paragraph.
    let (mut around_boxes, mut in_boxes) = (Vec::new(), String::new());
    loop {
        let is_shown = unshown_from.is_none() && !is_run_hidden;
        let is_in = |name: &str| is_shown && open.last().is_some_and(|it| it == name.as_bytes());
        match reader.read_event()? {
            Event::Start(tag) => {
                let is_run_property = open.ends_with(&[b"r".to_vec(), b"rPr".to_vec()]);
                match tag.local_name().as_ref() {
                    b"del" | b"moveFrom" | b"Fallback" => {
                        unshown_from = unshown_from.or(Some(open.len()))
                    }
                    b"vanish" if is_run_property => is_run_hidden = is_on(&tag),
                    b"caps" if is_run_property => is_run_in_capitals = is_on(&tag),
                    b"txbxContent" => around_boxes.push(std::mem::take(text)),
                    // A watermark.
                    b"textpath" if is_shown => {
                        text.extend(attribute(&tag, "string").map(|it| it + "\n"))
                    }
                    b"br" | b"cr" if is_in("r") => text.push('\n'),
                    b"tab" | b"ptab" if is_in("r") => text.push('\t'),
                    b"noBreakHyphen" if is_in("r") => text.push('-'),
                    b"sym" if is_in("r") => text.extend(
                        attribute(&tag, "char")
                            .and_then(|code| char::from_u32(u32::from_str_radix(&code, 16).ok()?)),
                    ),
                    _ => {}
                }
                open.push(tag.local_name().as_ref().to_vec());
            }
            Event::End(_) => {
                match open.pop().as_deref() {
                    Some(b"txbxContent") => {
                        in_boxes += &std::mem::replace(text, around_boxes.pop().unwrap_or_default())
                    }
                    Some(b"p") if unshown_from.is_none() => {
                        text.push('\n');
                        if around_boxes.is_empty() {
                            text.push_str(&std::mem::take(&mut in_boxes));
                        }
                    }
                    Some(b"r") => (is_run_hidden, is_run_in_capitals) = (false, false),
                    // A label or a value of a chart.
                    Some(b"v") => text.push('\n'),
                    _ => {}
                }
                unshown_from = unshown_from.filter(|depth| *depth < open.len());
            }
            Event::Text(content) if is_in("t") || is_in("v") => {
                text.push_str(&content.decode()?);
                if is_run_in_capitals {
                    in_capitals.push_str(&content.decode()?.to_uppercase());
                }
            }
            Event::CData(content) if is_in("t") => text.push_str(&content.decode()?),
            Event::GeneralRef(name) if is_in("t") => {
                text.push_str(&quick_xml::escape::unescape(&format!("&{};", name.decode()?))?)
            }
            Event::Eof if open.is_empty() => return Ok(in_capitals),
            Event::Eof => return Err("its XML is cut off".into()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;

    fn docx(body: &[u8], copies: usize) -> Cursor<Vec<u8>> {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive
            .start_file(BODY, zip::write::SimpleFileOptions::default().compression_level(Some(1)))
            .unwrap();
        for _ in 0..copies {
            archive.write_all(body).unwrap();
        }
        archive.finish().unwrap()
    }

    #[test]
    fn runs_are_joined_and_deleted_text_is_left_out() {
        let xml = "<w:body><w:p><w:r><w:t>Fi</w:t></w:r><w:r><w:delText>x</w:delText><w:t>nal &amp; &#233;</w:t><w:tab/></w:r></w:p><w:p/></w:body>";
        assert_eq!(text(docx(xml.as_bytes(), 1)).unwrap(), "Final & é\t\n\n");
    }

    #[test]
    fn what_is_no_document_or_inflates_past_the_limit_is_refused() {
        assert!(
            text(Cursor::new(b"plain text".to_vec()))
                .unwrap_err()
                .to_string()
                .contains("not a Word document")
        );
        assert!(text(docx(&[b' '; 1 << 20], 65)).unwrap_err().to_string().contains("64 MiB"));
    }

    #[test]
    fn parts_are_found_by_their_relationships_and_only_what_is_shown_is_text() {
        let relation = |kind: &str, target: &str| {
            format!(
                "<Relationships><Relationship Type='http://x/{kind}' Target='{target}'/></Relationships>"
            )
        };
        let body = "<w:p><w:r><w:t>1</w:t><w:tab></w:tab><w:ptab/><w:sym w:char='00B1'/><w:noBreakHyphen/></w:r>\
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r><w:moveFrom><w:r><w:t>moved</w:t></w:r></w:moveFrom><w:r><w:t>2</w:t></w:r></w:p>";
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, xml) in [
            ("_rels/.rels", relation("officeDocument", "/word/main.xml")),
            ("word/main.xml", body.to_owned()),
            ("word/_rels/main.xml.rels", relation("header", "../top.xml")),
            ("top.xml", "<w:p><w:r><w:t>DRAFT</w:t></w:r></w:p>".to_owned()),
        ] {
            archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(xml.as_bytes()).unwrap();
        }
        assert_eq!(text(archive.finish().unwrap()).unwrap(), "1\t\t±-2\nDRAFT\n");
    }
}
