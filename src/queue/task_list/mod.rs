//! A Markdown list of tasks, as people and their tools write one.

mod item;
mod outline;
mod reader;
#[cfg(test)]
mod tests;

pub use self::reader::{ListItem, read};
