//! Where a request differs from a recorded one.

use std::fmt;

use serde_json::Value;

use crate::base::text::{one_line, plain};

pub struct Difference {
    path: String,
    /// What was recorded, and what was sent now.
    pub sides: [Option<Value>; 2],
}

impl Difference {
    pub fn of(path: &str, recorded: Value, now: Value) -> Self {
        Self { path: path.to_owned(), sides: [Some(recorded), Some(now)] }
    }
}

pub fn between(recorded: &Value, now: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    collect("", Some(recorded), Some(now), &mut found);
    found
}

fn collect(path: &str, recorded: Option<&Value>, now: Option<&Value>, found: &mut Vec<Difference>) {
    match (recorded, now) {
        _ if recorded == now => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                collect(&format!("{path}.{key}"), old.get(key), new.get(key), found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            for index in 0..old.len().max(new.len()) {
                collect(&format!("{path}[{index}]"), old.get(index), new.get(index), found);
            }
        }
        _ => found
            .push(Difference { path: path.to_owned(), sides: [recorded.cloned(), now.cloned()] }),
    }
}

/// Both sides, from a little before the first character that differs.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [old, new] =
            self.sides.each_ref().map(|side| side.as_ref().map_or("(nothing)".into(), plain));
        let skipped =
            old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count().saturating_sub(40);
        let window = |text: &str| {
            let rest: String = text.chars().skip(skipped).take(200).collect();
            format!("{}{}", if skipped > 0 { "…" } else { "" }, one_line(&rest, 160))
        };
        write!(f, "@ {}\n- {}\n+ {}", self.path.trim_start_matches('.'), window(&old), window(&new))
    }
}
