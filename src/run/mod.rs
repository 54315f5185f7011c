//! One run, from its claim to its hand-back.

pub mod plan;
