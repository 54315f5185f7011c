//! The guard: which tool calls a session may make. It stops mistakes, and is not a sandbox.

mod built_in;
mod discards;
pub mod log;
mod places;
mod policy;
mod rules;
pub mod shell;

use self::places::locate;
pub use self::places::{LocatedCommand, placed, real};
use self::policy::Case;
pub use self::policy::{Compliance, GuardPolicy, Ruling};
