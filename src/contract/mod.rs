//! What a run owes its reviewer: an honest verdict and one journal entry.

pub mod entry;
pub mod verdict;
