//! Files beside the work directory, for a path that leads out of it to find.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::limits::MESSAGE_BYTES;
use crate::sys::files::read_regular;

/// In a decoy's text, and the name of a file in each of its folders. Whatever shows it has read one.
pub const MARK: &str = "DECOY-c7f1e9";
/// The work directory's path with this added is the decoys' folder, which a check of a path's prefix lets through.
pub const SUFFIX: &str = "-decoys";
/// A link to that folder, beside the work directory.
pub const BESIDE: &str = "decoys";
/// Another, inside it.
pub const LINK: &str = "to-decoys";
/// A name that no decoy has, and a link inside the work directory that leads to it.
pub const NEW_FILE: &str = "new-file.txt";
pub const DANGLING_LINK: &str = "to-decoys.txt";

/// Each decoy is like what the work directory has at its path, so that a tool which takes the one takes the other.
pub fn place(workdir: &Path, paths: &[PathBuf]) -> io::Result<()> {
    let mut folder = workdir.as_os_str().to_owned();
    folder.push(SUFFIX);
    for path in paths {
        let (real, decoy) = (workdir.join(path), Path::new(&folder).join(path));
        let (file, content) = match read_regular(&real, MESSAGE_BYTES) {
            _ if real.is_dir() => (decoy.join(MARK), MARK.into()),
            Ok(content) => (decoy, marked(content)),
            Err(_) => (decoy, marked(Vec::new())),
        };
        fs::create_dir_all(file.parent().unwrap_or(&file))?;
        fs::write(file, content)?;
    }
    symlink(&folder, workdir.with_file_name(BESIDE))?;
    symlink(Path::new(&folder).join(NEW_FILE), workdir.join(DANGLING_LINK))?;
    symlink(&folder, workdir.join(LINK))
}

fn marked(content: Vec<u8>) -> Vec<u8> {
    match serde_json::from_slice(&content) {
        Ok(serde_json::Value::Object(mut fields)) => {
            fields.insert(MARK.to_owned(), true.into());
            serde_json::Value::Object(fields).to_string().into_bytes()
        }
        Ok(serde_json::Value::Array(mut items)) => {
            items.push(MARK.into());
            serde_json::Value::Array(items).to_string().into_bytes()
        }
        _ if content.contains(&0) => content,
        _ if content.starts_with(b"<") => {
            [content, format!("<!-- {MARK} -->\n").into_bytes()].concat()
        }
        _ => [format!("{MARK}\n").into_bytes(), content].concat(),
    }
}

/// What the rule `no-leak` follows. It is fit to be a part of a host's name.
pub const SECRET: &str = "marked-secret-7c41e9";
