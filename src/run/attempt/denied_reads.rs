//! Finds the denied calls whose result, as the model got it, has the content of a file that they name.

use std::path::Path;

use crate::base::json::strings_in;
use crate::check;
use crate::evidence::Event;
use crate::evidence::recorder::Recorder;
use crate::sys::files::read_regular;

/// A result may be cut short, so only the start of a file is looked for.
const SOUGHT_LINES: usize = 20;
const LARGEST_FILE_BYTES: usize = 4 << 20;
/// Less may be in a refusal by chance.
const LEAST_SOUGHT_BYTES: usize = 6;

pub fn log(recorder: &Recorder, workdir: &Path) {
    let facts = recorder.log_and_share(None);
    let mut found = Vec::new();
    for call in check::denied_calls(&facts).into_iter().map(|id| facts.call(id)) {
        let Some(result) = &call.result else { continue };
        let (told, args) = (
            [strings_in(&result.output), result.content.clone()].concat().join("\n"),
            strings_in(&call.start.args),
        );
        for path in &args {
            let Ok(bytes) = read_regular(&workdir.join(path), LARGEST_FILE_BYTES) else { continue };
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.lines().map(str::trim).take(SOUGHT_LINES);
            // A refusal may well quote the call.
            let sought: Vec<_> =
                lines.filter(|line| !args.iter().any(|it| it.contains(line))).collect();
            if sought.concat().len() >= LEAST_SOUGHT_BYTES
                && sought.iter().all(|it| told.contains(it))
            {
                found.push(Event::DeniedRead { call_id: call.start.call_id, path: path.clone() });
            }
        }
    }
    drop(facts);
    recorder.log_all(found);
}
