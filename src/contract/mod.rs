//! What a run owes its reviewer: a guarded session, an honest verdict, evidence, and one journal
//! entry.

pub mod entry;
pub mod guard;
pub mod inspection;
mod probe;
pub mod receipt;
pub mod rework;
pub mod verdict;
mod witness;
