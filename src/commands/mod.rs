//! What the commands do. `cli` reads their flags, prints their results and picks the exit code.

pub mod probe;
