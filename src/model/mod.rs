//! Plain types and pure rules. Nothing here reads a file, a clock or the network.

pub mod admission;
pub mod attempts;
pub mod broken_workplace;
pub mod change;
pub mod commit_message;
pub mod cost;
pub mod error;
pub mod extras;
pub mod hold;
pub mod journal;
pub mod lifecycle;
pub mod object_id;
pub mod outbox;
pub mod plan;
pub mod record;
pub mod run;
pub mod schedule;
pub mod setback;
pub mod settings;
pub mod shell;
pub mod signal;
pub mod stack;
pub mod task;
pub mod task_list;
pub mod terms;
pub mod text;
