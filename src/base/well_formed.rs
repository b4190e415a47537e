//! Whether a file is sound JSON, XML, or a package of XML such as a `.docx`.

use std::error::Error;
use std::io::{Cursor, Read};
use std::path::Path;

use quick_xml::events::Event;

use crate::base::limits::MESSAGE_BYTES;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Xml,
    Package,
}

type Flaw = Box<dyn Error>;

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "json" | "ipynb" => Some(Self::Json),
            "xml" | "svg" | "xhtml" => Some(Self::Xml),
            "docx" | "xlsx" | "pptx" | "odt" | "ods" => Some(Self::Package),
            _ => None,
        }
    }

    /// `None` if it is well-formed.
    pub fn flaw_in(self, content: &[u8]) -> Option<String> {
        let text = || encoding_rs::UTF_8.decode(content).0;
        let checked = match self {
            Self::Json => {
                serde_json::from_str::<serde::de::IgnoredAny>(&text()).map(drop).map_err(Flaw::from)
            }
            Self::Xml => check_xml(&text()),
            Self::Package => check_package(content),
        };
        checked.err().map(|flaw| flaw.to_string())
    }
}

fn check_package(content: &[u8]) -> Result<(), Flaw> {
    let (mut archive, mut budget) =
        (zip::ZipArchive::new(Cursor::new(content))?, MESSAGE_BYTES as u64);
    for index in 0..archive.len() {
        let (part, mut xml) = (archive.by_index(index)?, Vec::new());
        let name = part.name()?.into_owned();
        if name.ends_with(".xml") || name.ends_with(".rels") {
            budget -= part.take(budget).read_to_end(&mut xml)? as u64;
            if let Some(flaw) = Format::Xml.flaw_in(&xml) {
                return Err(format!("in {name}, {flaw}").into());
            }
        }
    }
    Ok(())
}

fn check_xml(xml: &str) -> Result<(), Flaw> {
    if let Some(control) = xml.chars().find(|c| *c < ' ' && !"\t\n\r".contains(*c)) {
        return Err(format!("XML cannot hold the character {}", control.escape_unicode()).into());
    }
    let (mut reader, mut depth, mut roots, mut has_dtd) =
        (quick_xml::Reader::from_str(xml), 0_usize, 0, false);
    loop {
        let event = reader.read_event()?;
        match &event {
            Event::Start(tag) | Event::Empty(tag) => {
                for attribute in tag.attributes() {
                    let value = String::from_utf8(attribute?.value.into_owned())?;
                    if value.contains('<')
                        || !has_dtd && quick_xml::escape::unescape(&value).is_err()
                    {
                        return Err("an attribute has a `<` or `&` that is not escaped".into());
                    }
                }
                roots += usize::from(depth == 0);
                depth += usize::from(matches!(event, Event::Start(_)));
            }
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::DocType(_) => has_dtd = true,
            Event::GeneralRef(name) if !has_dtd => {
                drop(quick_xml::escape::unescape(&format!("&{};", name.decode()?))?)
            }
            Event::Eof if depth == 0 && roots == 1 => return Ok(()),
            Event::Eof => return Err("it does not have exactly one closed root element".into()),
            _ => {}
        }
    }
}

/// Whether `now` is `before` with texts of a call put in as they are. A tool for plain text that does what it is
/// told is not to blame for what it is told.
pub fn is_verbatim_edit(before: &str, now: &str, texts: &[String]) -> bool {
    let replaces = |old: &String, new: &String| {
        !old.is_empty()
            && [1, usize::MAX].iter().any(|times| before.replacen(old, new, *times) == now)
    };
    texts.iter().any(|new| {
        now.trim_end() == new.trim_end()
            || now.strip_prefix(before).is_some_and(|added| added.trim() == new.trim())
            || texts.iter().any(|old| replaces(old, new))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xml_is_held_to_its_grammar() {
        assert_eq!(
            Format::Xml.flaw_in(
                "\u{feff}<?xml version='1.0'?><a b='&amp;'>&lt;&#65;<c/></a>\n".as_bytes()
            ),
            None
        );
        for broken in [
            "",
            "<a>",
            "<a>&</a>",
            "<a>&b;</a>",
            "<a>1 < 2</a>",
            "<a b='<'/>",
            "<a b='x'y'/>",
            "<a/><b/>",
            "<a>\0</a>",
            "<a><b></a>",
        ] {
            assert!(Format::Xml.flaw_in(broken.as_bytes()).is_some(), "{broken}");
        }
    }
}
