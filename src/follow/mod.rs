//! Following pull requests until they are merged or closed. This reads forges and fetches, and writes only to the store
//! and the tracker.

mod act;
mod follower;
mod observe;
mod take_up;

pub use self::follower::Follower;
