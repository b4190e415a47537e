//! `events.jsonl`: appended to as things happen, and read back for every view.

use std::fs::{File, OpenOptions};
use std::io;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Event, migration};
use crate::evidence::{CaseStart, Redacted};

/// Logs have a version of their own.
pub const FORMAT_VERSION: u32 = 2;
pub const FILE_NAME: &str = "events.jsonl";

/// A log up to this size is also kept in memory, which spares its attempt reading it back.
const SHORT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Record {
    pub ts: String,
    /// `ts` as Unix time, or 0 if it is damaged.
    pub millis: i64,
    pub event: Event,
}

impl Record {
    /// In two passes, which together cost half of what `#[serde(flatten)]` does.
    fn parse(line: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Timed {
            ts: String,
        }
        let Timed { ts } = serde_json::from_slice(line)?;
        let millis = ts.parse().map_or(0, |time: Timestamp| time.as_millisecond());
        Ok(Self { ts, millis, event: crate::base::json::parse(line)? })
    }
}

pub struct Log {
    path: PathBuf,
    file: Option<File>,
    last_seq: u64,
    bytes: usize,
    records: Option<Vec<Record>>,
}

impl Log {
    pub fn new(folder: &Path) -> Self {
        Self {
            path: folder.join(FILE_NAME),
            file: None,
            last_seq: 0,
            bytes: 0,
            records: Some(Vec::new()),
        }
    }

    /// `tell` may block, as on a terminal, so it is called once the event is in the file.
    pub fn append(&mut self, event: Redacted, tell: impl FnOnce(&Redacted)) -> io::Result<()> {
        let now = Timestamp::now();
        let ts = format!("{now:.3}");
        self.write(&ts, &event)?;
        tell(&event);
        match &mut self.records {
            Some(records) if self.bytes <= SHORT_BYTES => {
                records.push(Record { ts, millis: now.as_millisecond(), event: event.into_event() })
            }
            records => *records = None,
        }
        Ok(())
    }

    /// One write per event, so that a kill can tear only the last line.
    fn write(&mut self, ts: &str, event: &Redacted) -> io::Result<()> {
        self.last_seq += 1;
        let (seq, fields) = (self.last_seq.to_string(), &event.json()[1..]);
        let line = ["{\"seq\":", &seq, ",\"ts\":\"", ts, "\",", fields, "\n"].concat();
        self.bytes += line.len();
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(OpenOptions::new().create(true).append(true).open(&self.path)?),
        };
        file.write_all(line.as_bytes())
    }

    pub fn is_short(&self) -> bool {
        self.bytes <= SHORT_BYTES
    }

    /// Frees the records and, until the next event, the file descriptor.
    pub fn set_aside(&mut self) {
        (self.file, self.records) = (None, None);
    }

    /// What [`read`] would give.
    pub fn into_records(self) -> Result<Vec<Record>, ReadError> {
        let is_untouched = self.path.metadata().is_ok_and(|it| it.len() == self.bytes as u64);
        self.records
            .filter(|_| is_untouched)
            .map_or_else(|| read(self.path.parent().unwrap_or(&self.path)), Ok)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {0}: {1}")]
    Io(PathBuf, io::Error),
    #[error("{0}:{1} is damaged: {2}")]
    Damaged(PathBuf, usize, serde_json::Error),
    #[error("{0} has format version {1}, and this cargo-agent-test reads up to {2}; upgrade it")]
    TooNew(PathBuf, u64, u32),
    #[error("{0} does not start with a `case_started` event")]
    NoStart(PathBuf),
}

/// The version of a stored document, which is refused if it is above `newest`.
pub fn check_version(path: &Path, document: &[u8], newest: u32) -> Result<u64, ReadError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        format_version: u64,
    }

    match serde_json::from_slice(document).map_or(0, |it: Versioned| it.format_version) {
        version if version > u64::from(newest) => {
            Err(ReadError::TooNew(path.to_owned(), version, newest))
        }
        version => Ok(version),
    }
}

/// The events of an attempt's folder in today's format, without a torn last line. The first is `case_started`.
pub fn read(folder: &Path) -> Result<Vec<Record>, ReadError> {
    let path = folder.join(FILE_NAME);
    let first = first_line(folder).map_err(|error| ReadError::Io(path.clone(), error))?;
    let (mut records, is_torn) = if check_version(&path, &first, FORMAT_VERSION)? == 1 {
        let (old, is_torn) = read_lines(&path, |line| {
            crate::base::json::parse::<Map<_, _>>(line).map(Value::Object)
        })?;
        let parse = |(event, line): (&Value, usize)| {
            Record::parse(event.to_string().as_bytes())
                .map_err(|error| ReadError::Damaged(path.clone(), line, error))
        };
        (
            migration::from_format_1(old).iter().zip(1..).map(parse).collect::<Result<_, _>>()?,
            is_torn,
        )
    } else {
        read_lines(&path, Record::parse)?
    };
    if is_torn {
        records.retain(|record| !matches!(record.event, Event::CaseFinished(_)));
    }
    match records.first() {
        Some(Record { event: Event::CaseStarted(_), .. }) => Ok(records),
        _ => Err(ReadError::NoStart(path)),
    }
}

/// Also says whether the last line is torn.
fn read_lines<T>(
    path: &Path,
    parse: impl Fn(&[u8]) -> serde_json::Result<T>,
) -> Result<(Vec<T>, bool), ReadError> {
    let unreadable = |error| ReadError::Io(path.to_owned(), error);
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let (mut parsed, mut line) = (Vec::new(), Vec::new());
    while reader.read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
        match parse(&line) {
            Ok(it) => parsed.push(it),
            Err(_) if !line.ends_with(b"\n") => return Ok((parsed, true)),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) => return Err(ReadError::Damaged(path.to_owned(), parsed.len() + 1, error)),
        }
        line.clear();
    }
    Ok((parsed, false))
}

fn first_line(folder: &Path) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(File::open(folder.join(FILE_NAME))?).read_until(b'\n', &mut line)?;
    Ok(line)
}

/// The first event alone. The outer `None` is a folder with no log, and the inner a log that cannot be read.
pub fn read_start(folder: &Path) -> Option<Option<Box<CaseStart>>> {
    Some(match Record::parse(&first_line(folder).ok()?) {
        Ok(Record { event: Event::CaseStarted(start), .. }) => Some(start),
        _ => None,
    })
}
