//! Whether work may start: holds, budgets, quota and task hours. The scheduler acts on these facts and
//! the reports show them, so the two cannot disagree.

pub mod admission;
pub mod decision;
pub mod holds;
mod queries;
pub mod spending;
