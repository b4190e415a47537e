//! Model traffic that `--record` saves and `--replay` serves again.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::json::items;
use crate::base::sync::lock;
use crate::base::text::{count, one_line, plain};
use crate::evidence::{ErrorCode, FORMAT_VERSION, Fault, Role};
use crate::model::dialect::Api;
use crate::model::normalise::Normaliser;

pub const TOO_NEW: &str = "has the newer format version";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub format_version: u32,
    pub case_id: String,
    pub model: String,
    pub exchanges: Vec<Recorded>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    pub role: Role,
    pub method: String,
    pub path: String,
    /// In the file only: the request is that of this earlier exchange, counted from 1, with the
    /// messages in `request` added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<usize>,
    pub request: Value,
    /// The model that the usage is priced as.
    pub model: String,
    pub status: u16,
    /// Given for a body that is not JSON, which `response` then holds as text, or as a list of bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    pub response: Value,
}

impl Recorded {
    fn messages_key(&self) -> Option<&'static str> {
        Api::of_path(&self.path).map(Api::messages_key)
    }

    /// The messages that this request adds to `earlier`, if that is all that differs.
    fn adds_to(&self, earlier: &Self) -> Option<Value> {
        let key = self
            .messages_key()
            .filter(|_| self.path == earlier.path && self.role == earlier.role)?;
        let (now, before) = (self.request.as_object()?, earlier.request.as_object()?);
        let is_same = now.len() == before.len()
            && now.iter().all(|(name, value)| name == key || before.get(name) == Some(value));
        let added = items(&self.request[key])
            .strip_prefix(items(&earlier.request[key]))
            .filter(|_| is_same)?;
        Some(serde_json::json!({ key: added }))
    }
}

impl Recording {
    /// `shown` is the file's name for messages. The file is never changed.
    pub fn read(path: &Path, shown: &str) -> Result<Self, String> {
        let refuse = |cause: &str| format!("the recording {shown} {cause}");
        let damaged = |cause: &dyn std::fmt::Display| {
            refuse(&format!("is damaged ({cause}); restore it, or record it again"))
        };
        let bytes =
            std::fs::read(path).map_err(|error| refuse(&format!("cannot be read: {error}")))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if text.lines().any(|line| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>")) {
            return Err(refuse("has merge conflict markers; take one side, or record it again"));
        }
        let document: Value =
            crate::base::json::parse(text.as_bytes()).map_err(|error| damaged(&error))?;
        if let Some(version) =
            document["formatVersion"].as_u64().filter(|it| *it > u64::from(FORMAT_VERSION))
        {
            return Err(refuse(&format!("{TOO_NEW} {version}; upgrade cargo-agent-test")));
        }
        let mut recording: Self =
            serde_json::from_value(document).map_err(|error| damaged(&error))?;
        for index in 0..recording.exchanges.len() {
            let (earlier, rest) = recording.exchanges.split_at_mut(index);
            let Some(number) = rest[0].continues.take() else { continue };
            let base = earlier
                .get(number.wrapping_sub(1))
                .filter(|base| base.request.is_object())
                .zip(rest[0].messages_key());
            let (base, key) = base.ok_or_else(|| {
                damaged(&format!("exchange {} continues none before it", index + 1))
            })?;
            let messages = [items(&base.request[key]), items(&rest[0].request[key])].concat();
            rest[0].request = base.request.clone();
            rest[0].request[key] = messages.into();
        }
        Ok(recording)
    }

    /// Replaces the file in one step, so that no failure leaves half of it.
    pub fn write(mut self, path: &Path) -> io::Result<()> {
        for index in (0..self.exchanges.len()).rev() {
            let (earlier, rest) = self.exchanges.split_at_mut(index);
            if let Some((number, added)) =
                (1..=index).rev().find_map(|n| Some((n, rest[0].adds_to(&earlier[n - 1])?)))
            {
                (rest[0].continues, rest[0].request) = (Some(number), added);
            }
        }
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        crate::base::files::replace_json(path, &self)
    }
}

pub struct Replayer {
    shown: String,
    /// Those not served yet, with their numbers in the file.
    left: Mutex<Vec<(usize, Recorded)>>,
}

impl Replayer {
    pub fn new(recording: Recording, shown: String, normaliser: &Normaliser) -> Self {
        // Masking here too lets a `volatile` that was added after recording take effect.
        let mask =
            |it: Recorded| Recorded { request: normaliser.mask_volatile(it.request.clone()), ..it };
        Self {
            shown,
            left: Mutex::new((1..).zip(recording.exchanges.into_iter().map(mask)).collect()),
        }
    }

    /// Takes the recorded exchange for a request, wherever it is: concurrent requests have no order.
    pub fn take(
        &self,
        role: Role,
        method: &str,
        path: &str,
        request: &Value,
    ) -> Result<Recorded, Fault> {
        let mut left = lock(&self.left);
        let is_alike = |it: &Recorded| it.role == role && it.method == method && it.path == path;
        if let Some(index) = left.iter().position(|(_, it)| is_alike(it) && it.request == *request)
        {
            return Ok(left.remove(index).1);
        }
        let candidates = left.iter().filter(|(_, it)| is_alike(it)).map(|(number, it)| {
            let mut found = Vec::new();
            differences("", &it.request, request, &mut found);
            (number, found)
        });
        Err(self.mismatch(match candidates.min_by_key(|(_, found)| found.len()) {
            Some((number, found)) => {
                let more = if found.len() > 3 {
                    format!("\nand {}", count(found.len() - 3, "more difference"))
                } else {
                    String::new()
                };
                format!(
                    "the {role}'s request differs from exchange {number}\n{}{more}",
                    found[..found.len().min(3)].join("\n")
                )
            }
            None => format!("the {role} made a request to {path} that was never recorded"),
        }))
    }

    pub fn check_all_used(&self) -> Result<(), Fault> {
        match lock(&self.left).as_slice() {
            [] => Ok(()),
            left @ [(number, first), ..] => Err(self.mismatch(format!(
                "{} went unused, the first being number {number}, from the {} to {}",
                count(left.len(), "recorded exchange"),
                first.role,
                first.path
            ))),
        }
    }

    fn mismatch(&self, what: String) -> Fault {
        Fault::new(ErrorCode::ReplayMismatch, format!("{}: {what}", self.shown))
    }
}

fn differences(path: &str, recorded: &Value, now: &Value, found: &mut Vec<String>) {
    match (recorded, now) {
        _ if recorded == now => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                match (old.get(key), new.get(key)) {
                    (Some(old), Some(new)) => {
                        differences(&format!("{path}.{key}"), old, new, found)
                    }
                    (old, new) => found.push(difference(&format!("{path}.{key}"), old, new)),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            for index in 0..old.len().max(new.len()) {
                match (old.get(index), new.get(index)) {
                    (Some(old), Some(new)) => {
                        differences(&format!("{path}[{index}]"), old, new, found)
                    }
                    (old, new) => found.push(difference(&format!("{path}[{index}]"), old, new)),
                }
            }
        }
        _ => found.push(difference(path, Some(recorded), Some(now))),
    }
}

/// Both sides, from a little before the first character that differs.
fn difference(path: &str, recorded: Option<&Value>, now: Option<&Value>) -> String {
    let [old, new] = [recorded, now].map(|side| side.map_or("(nothing)".into(), plain));
    let skipped =
        old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count().saturating_sub(40);
    let window = |text: &str| {
        let rest: String = text.chars().skip(skipped).take(200).collect();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, one_line(&rest, 160))
    };
    format!("@ {}\n- {}\n+ {}", path.trim_start_matches('.'), window(&old), window(&new))
}
