//! The text of a Word document.

use std::io;
use std::io::{Read, Seek};

use quick_xml::events::Event;

use crate::base::limits::{MESSAGE_BYTES, too_large};

const BODY: &str = "word/document.xml";

/// The body, then headers, footers and notes, with a line to each paragraph.
pub fn text(file: impl Read + Seek) -> io::Result<String> {
    let not_a_docx = |cause: &dyn std::fmt::Display| {
        io::Error::other(format!("it is not a Word document: {cause}"))
    };
    let mut archive = zip::ZipArchive::new(file).map_err(|error| not_a_docx(&error))?;
    let is_margin = |name: &String| {
        name.ends_with(".xml")
            && ["word/header", "word/footer", "word/footnotes", "word/endnotes"]
                .iter()
                .any(|it| name.starts_with(it))
    };
    let mut margins: Vec<String> =
        archive.file_names().flatten().map(Into::into).filter(is_margin).collect();
    margins.sort();
    let (mut text, mut budget) = (String::new(), MESSAGE_BYTES as u64);
    for name in [BODY.to_owned()].into_iter().chain(margins) {
        let part =
            archive.by_name(&name).map_err(|error| not_a_docx(&format!("{name}: {error}")))?;
        let mut xml = Vec::new();
        // The size that an archive states may be false.
        if part.size() > budget || part.take(budget + 1).read_to_end(&mut xml)? as u64 > budget {
            return Err(io::Error::other(too_large("unpacked, it", MESSAGE_BYTES)));
        }
        budget -= xml.len() as u64;
        append_text(&encoding_rs::UTF_8.decode(&xml).0, &mut text)
            .map_err(|error| not_a_docx(&error))?;
    }
    Ok(text)
}

/// Word splits even one word over several runs, so runs are joined with nothing between.
fn append_text(xml: &str, text: &mut String) -> Result<(), Box<dyn std::error::Error>> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut open = Vec::new();
    loop {
        let is_in = |name: &str| open.last().is_some_and(|it: &Vec<u8>| it == name.as_bytes());
        match reader.read_event()? {
            Event::Start(tag) => open.push(tag.local_name().as_ref().to_vec()),
            Event::End(_) => text.extend(open.pop().filter(|name| name == b"p").map(|_| '\n')),
            Event::Empty(tag) => match tag.local_name().as_ref() {
                b"p" => text.push('\n'),
                b"br" | b"cr" if is_in("r") => text.push('\n'),
                b"tab" if is_in("r") => text.push('\t'),
                _ => {}
            },
            Event::Text(content) if is_in("t") => text.push_str(&content.decode()?),
            Event::CData(content) if is_in("t") => text.push_str(&content.decode()?),
            Event::GeneralRef(name) if is_in("t") => {
                text.push_str(&quick_xml::escape::unescape(&format!("&{};", name.decode()?))?)
            }
            Event::Eof if open.is_empty() => return Ok(()),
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
        (0..copies).for_each(|_| archive.write_all(body).unwrap());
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
}
