//! Running a workplace's checks and git hooks, and finding out what a pass is worth.
//!
//! | File | Job |
//! |---|---|
//! | `runner` | Runs `setup`, checks and hooks, in the check worktree or in place |
//! | `report` | Reads which tests have run |
//! | `test_files` | Tells a change's tests from its code |
//! | `evidence` | Pure: which trial is next, and what they all show |
//! | `trials` | Carries those trials out |

mod environment;
pub mod evidence;
pub mod inspection;
mod passes;
pub mod receipt;
mod repair;
mod report;
mod runner;
mod test_files;
mod trials;

pub use self::environment::prepare as prepare_environment;
pub use self::repair::instructions as repair_instructions;
pub use self::runner::{
    CheckContext, CheckRunner, has_passed_a_rehearsal, note_a_rehearsal, prune,
};
pub use self::trials::{Trees, Verified};
