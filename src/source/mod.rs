//! Files that people write (cases, settings, `.env`), read so that every problem has a location.

mod cursor;
mod duration;
mod embedding;
mod file;
mod node;
mod pattern;
mod problem;
pub mod rows;
pub mod variables;

pub use cursor::{Cursor, Document, Fields, KeyName, RowUse};
pub use duration::{parse_duration, parse_timeout, show_duration};
pub use file::{Location, Place, SourceFile};
pub use pattern::{InvalidRegex, compile_regex};
pub use problem::{Problem, Problems};
