//! A small Word document that unpacks to far more than the limit.

use std::io::{Cursor, Write};

const SIZE: u32 = 80 << 20;

/// An archive may state a false size, here 100 bytes.
pub fn docx(states_its_size: bool) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_level(Some(1));
    archive.start_file("word/document.xml", options).unwrap();
    archive.write_all(&vec![b' '; SIZE as usize]).unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    while let Some(at) =
        bytes.windows(4).position(|it| !states_its_size && it == SIZE.to_le_bytes())
    {
        bytes[at..at + 4].copy_from_slice(&100_u32.to_le_bytes());
    }
    bytes
}
