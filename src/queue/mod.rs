//! Adding tasks, and which of the Ready ones can run.

pub mod add;
pub mod links;
pub mod placement;
mod predecessors;
pub mod ready;
pub mod task_list;
