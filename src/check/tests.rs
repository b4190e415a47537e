//! Checks, on built histories.
