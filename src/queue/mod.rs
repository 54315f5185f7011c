//! Adding tasks, and deciding which Ready tasks can run.

pub mod add;
pub mod base;
pub mod links;
pub mod placement;
pub mod plan;
mod predecessors;
pub mod ready;
pub mod task_list;
