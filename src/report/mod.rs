//! What the operator is told about the worker.

pub mod doctor;
pub mod status;
