//! Small Word documents.

use std::io::{Cursor, Write};

const WORD: &str = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";

pub fn archive(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A part with one run, whose content is the XML `run`.
pub fn part(root: &str, run: &str) -> String {
    let paragraph = format!("<w:p><w:r>{run}</w:r></w:p>");
    let content =
        if root == "document" { format!("<w:body>{paragraph}</w:body>") } else { paragraph };
    format!("<w:{root} xmlns:w=\"{WORD}\">{content}</w:{root}>")
}

pub fn of_run(run: &str) -> Vec<u8> {
    archive(&[("word/document.xml", &part("document", run))])
}
