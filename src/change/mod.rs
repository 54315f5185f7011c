//! Tasks' changes: recording, archiving, rebasing, stacking and sharing them, and checking whether they have landed.
//!
//! `model::change` has the types and the rules. Nothing here moves a branch.

mod caches;
mod changes;
mod commits;
pub mod decision_comment;
mod edits;
mod fleet;
mod in_place;
mod landed;
mod outlook;
mod pull_request;
pub mod queries;
mod rebase;
mod record;
mod rounds;
mod secrets;
mod stack;

pub use self::changes::{Changes, difference, difference_to_review, prefix_in_patch, unlanded};
use self::changes::{holder, still_to_land};
pub use self::commits::{CommitSeries, CommitWriter};
pub use self::edits::Edits;
pub use self::in_place::Leftovers;
pub use self::landed::commit_with_trailer;
pub use self::pull_request::{Lower, OutdatedResolution, Resumption, Update, sent_on};
pub use self::record::{Comparison, Round, finalize_part};
pub use self::rounds::add_round;
pub use self::secrets::files_with_new_keys;
pub use self::stack::StartingPoint;
