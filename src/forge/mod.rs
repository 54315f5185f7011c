//! Pull requests on GitHub and on Gitea. Only `task accept` calls the methods that write.

mod comments;
mod connect;
mod gitea;
mod github;
mod interface;
mod repo;
mod update;

pub use self::connect::Forges;
pub use self::interface::Forge;
pub use self::repo::{JobLog, Pull};
