//! Everything that knows the `claude` CLI: its prompt, flags, settings, events, hooks and tools.

pub mod calls;
mod compaction;
mod events;
pub mod feedback;
pub mod folder;
mod hook_settings;
pub mod hooks;
pub mod install;
pub mod invocation;
pub mod mcp;
pub mod outcome;
pub mod outer_instructions;
pub mod owners_setup;
mod pins;
pub mod probe;
pub mod prompt;
pub mod readable;
pub mod reading;
pub mod recap;
pub mod sandbox;
mod sandboxed_folder;
pub mod servers;
mod steering;
mod symptoms;
pub mod tool_names;
pub mod transcript;
