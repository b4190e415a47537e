use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

#[track_caller]
pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// An attempt's folder.
pub struct Attempt(pub PathBuf);

impl Attempt {
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    pub fn metrics(&self) -> Value {
        read_json(&self.0.join("metrics.json"))
    }

    pub fn signals(&self) -> Value {
        read_json(&self.0.join("signals.json"))
    }

    pub fn events(&self) -> Vec<Value> {
        self.read("events.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One field of each event of a type.
    pub fn each(&self, event_type: &str, field: &str) -> Value {
        self.events()
            .iter()
            .filter(|event| event["type"] == event_type)
            .map(|event| event[field].clone())
            .collect()
    }

    #[track_caller]
    pub fn assert_whole(&self) {
        let mut names: Vec<_> =
            fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        assert_eq!(
            names,
            ["assertions.json", "events.jsonl", "metrics.json", "signals.json", "summary.md"]
        );
        assert_eq!(
            read_json(&self.0.join("assertions.json"))["caseStatus"],
            self.metrics()["caseStatus"]
        );
    }
}
