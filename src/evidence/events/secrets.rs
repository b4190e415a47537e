//! Where a subject has left a secret.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownSecret {
    /// That of the case's variable. `None` is the model's API key.
    pub name: Option<String>,
    pub place: SecretPlace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretPlace {
    Stderr,
    Answer,
    CommandLine,
    Request,
    File(String),
}
