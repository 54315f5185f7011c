//! Verifying a run's work: runs the checks and git hooks, tests what a pass proves, and writes the receipt.
//!
//! | File | Job |
//! |---|---|
//! | `runner` | Runs `setup` and checks, in the check worktree or in place |
//! | `hooks` | Makes trial commits, which run the git hooks |
//! | `report` | Reads which tests have run |
//! | `test_files` | Splits a change into its tests and its code |
//! | `evidence` | Pure: which trial is next, and what they all show |
//! | `trials` | Runs those trials |
//! | `passes` | Caches the trees on which a check has passed |
//! | `environment` | Sets the variables for `setup`, checks and hooks |
//! | `inspection` | Checks the diff and the session's claims against the run's terms |
//! | `repair` | Tells a session which checks failed |
//! | `receipt` | Formats the receipt |

mod environment;
pub mod evidence;
mod hooks;
pub mod inspection;
mod passes;
pub mod receipt;
mod repair;
mod report;
mod runner;
mod test_files;
mod trials;

pub use self::environment::prepare as prepare_environment;
pub use self::hooks::HookVerdict;
pub use self::repair::instructions as repair_instructions;
pub use self::runner::{
    CheckContext, CheckRunner, has_passed_a_rehearsal, prune, record_passed_rehearsal,
};
pub use self::trials::{Trees, Verified};
