//! What the operator is told about the worker.

pub mod admission;
pub mod doctor;
pub mod jobs;
pub mod signals;
pub mod status;
