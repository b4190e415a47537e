//! Line coverage of the production code, read from lcov.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::percent;
use crate::project::Project;

/// Hit counts by line, by file below the workspace root.
pub struct Lines {
    files: BTreeMap<String, BTreeMap<usize, u64>>,
    pub lcov: String,
}

impl Lines {
    /// Keeps the workspace's own code, without its tests and harnesses.
    pub fn of_lcov(all: &str, project: &Project) -> Self {
        let mut not_production = vec![project.build_dir.clone()];
        not_production
            .extend(project.packages.iter().flat_map(|it| [it.test_dir(), it.root.join("tests")]));
        // Cargo keeps the links in a path, and LLVM's paths are compared without them.
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (root, not_production): (_, Vec<_>) =
            (real(&project.root), not_production.iter().map(|it| real(it)).collect());
        let mut lines = Self { files: BTreeMap::new(), lcov: String::new() };
        for record in all.split_inclusive("end_of_record\n") {
            let path = record.lines().find_map(|line| line.strip_prefix("SF:")).map(Path::new);
            let path =
                path.and_then(|it| it.canonicalize().ok()).filter(|it| it.starts_with(&root));
            let Some(path) =
                path.filter(|path| !not_production.iter().any(|folder| path.starts_with(folder)))
            else {
                continue;
            };
            let counts = record.lines().filter_map(|line| {
                let mut fields = line.strip_prefix("DA:")?.split(',');
                Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
            });
            lines.files.insert(
                path.strip_prefix(&root).unwrap_or(&path).display().to_string(),
                counts.collect(),
            );
            lines.lcov.push_str(record);
        }
        lines
    }

    pub fn counts(&self) -> (usize, usize) {
        self.files().fold((0, 0), |sum, (_, (covered, total), _)| (sum.0 + covered, sum.1 + total))
    }

    /// Each file with its covered and all lines, and the ranges of those that never ran.
    pub fn files(&self) -> impl Iterator<Item = (&str, (usize, usize), Vec<String>)> {
        self.files.iter().map(|(name, hits)| {
            let hits: Vec<_> = hits.iter().collect();
            let missed =
                hits.chunk_by(|a, b| (*a.1 == 0) == (*b.1 == 0)).filter(|run| *run[0].1 == 0);
            let range = |run: &[(&usize, &u64)]| match run {
                [(first, _), .., (last, _)] => format!("{first}-{last}"),
                _ => run[0].0.to_string(),
            };
            (
                name.as_str(),
                (hits.iter().filter(|(_, hits)| **hits > 0).count(), hits.len()),
                missed.map(range).collect(),
            )
        })
    }

    pub fn to_json(&self, lcov_path: &str) -> Value {
        let (covered, total) = self.counts();
        let files = self.files().map(|(file, (covered, total), missed)| json!({"file": file, "covered": covered, "total": total, "uncovered": missed}));
        json!({"total": total, "covered": covered, "percent": percent(covered, total), "lcov": lcov_path, "files": files.collect::<Value>()})
    }
}
