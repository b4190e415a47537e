//! Whether processes compute or sleep. Only Linux tells.

use std::collections::HashMap;

/// Close enough for an estimate on any machine.
const PAGE_BYTES: u64 = 4096;

/// The machine's processes.
#[derive(Default)]
pub struct Table {
    own: HashMap<i32, Activity>,
    children: HashMap<i32, Vec<i32>>,
}

/// Of one process, or of several together.
#[derive(Clone, Default)]
pub struct Activity {
    processes: usize,
    is_running: bool,
    ticks: u64,
    pub bytes: u64,
}

/// From the text of `/proc/PID/stat`: the parent, and the activity.
fn read_stat(stat: &str) -> Option<(i32, Activity)> {
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    let ticks = (11..=14).map(number).sum::<Option<u64>>()?;
    let activity = Activity {
        processes: 1,
        is_running: ["R", "D"].contains(&fields[0]),
        ticks,
        bytes: number(21)? * PAGE_BYTES,
    };
    Some((fields[1].parse().ok()?, activity))
}

impl Table {
    pub fn read() -> Self {
        let mut table = Self::default();
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Ok(id) = entry.file_name().to_string_lossy().parse() else { continue };
            if let Some((parent, activity)) = std::fs::read_to_string(entry.path().join("stat"))
                .ok()
                .as_deref()
                .and_then(read_stat)
            {
                table.own.insert(id, activity);
                table.children.entry(parent).or_default().push(id);
            }
        }
        table
    }

    pub fn activity_below(&self, roots: &[i32]) -> Activity {
        let (mut sum, mut left) = (Activity::default(), roots.to_vec());
        while let Some(id) = left.pop() {
            let Some(it) = self.own.get(&id) else { continue };
            sum = Activity {
                processes: sum.processes + 1,
                is_running: sum.is_running || it.is_running,
                ticks: sum.ticks + it.ticks,
                bytes: sum.bytes + it.bytes,
            };
            left.extend(self.children.get(&id).into_iter().flatten());
        }
        sum
    }
}

impl Activity {
    /// A runtime's timers take a tick now and then.
    pub fn is_idle_since(&self, before: Option<&Self>) -> bool {
        let is_as_before =
            |it: &Self| it.processes == self.processes && self.ticks.abs_diff(it.ticks) <= 1;
        self.processes > 0 && !self.is_running && before.is_some_and(is_as_before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_and_spaces_shifts_no_field() {
        let (parent, activity) =
            read_stat("7 (a) R b) S 3 7 7 0 -1 0 0 0 0 0 5 6 1 0 20 0 1 0 9 99 2 0").unwrap();
        assert_eq!(
            (parent, activity.is_running, activity.ticks, activity.bytes),
            (3, false, 12, 8192)
        );
    }
}
