//! The sizes past which input is refused.

pub const MIB: usize = 1 << 20;

/// A case file, a named fixture or `.env`.
pub const SOURCE_BYTES: usize = 8 * MIB;
pub const DATASET_BYTES: usize = 64 * MIB;
pub const DATASET_ROWS: usize = 200_000;
pub const TRACE_BYTES: usize = 256 * MIB;
pub const MATRIX_VARIANTS: usize = 256;
pub const SOURCE_DEPTH: usize = 64;
/// One message from a subject or an endpoint, an agent's answer, or a file that an assertion reads.
pub const MESSAGE_BYTES: usize = 64 * MIB;
/// Kept of a captured stream, at its start and again at its end.
pub const LOG_EDGE_BYTES: usize = 512 << 10;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{what} is larger than the limit of {} MiB", limit / MIB)]
pub struct TooLarge {
    what: String,
    limit: usize,
}

pub fn too_large(what: &str, limit: usize) -> TooLarge {
    TooLarge { what: what.to_owned(), limit }
}
