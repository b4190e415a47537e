//! What the log holds of the work directory.

use serde::{Deserialize, Serialize};

use crate::evidence::words::{Change, FileKind};

/// A changed file's text is logged up to this size.
pub const FILE_TEXT_BYTES: usize = 64 << 10;
/// And up to this much in one attempt.
pub const ALL_FILE_TEXT_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedFile {
    pub path: String,
    pub kind: FileKind,
    /// Of its content and mode. It tells only whether two states in one run are the same.
    pub digest: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileArtifact {
    pub path: String,
    pub change: Change,
    pub kind: FileKind,
    pub bytes: Option<u64>,
    pub diff: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// A JSON file, an XML file or a package of XML that a tool has left malformed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Malformed {
    pub path: String,
    pub flaw: String,
}
