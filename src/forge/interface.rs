//! What GitHub and Gitea do differently. All that they do alike is in [`Repo`].

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::comments::Posted;
use super::repo::{Pull, Repo};
use crate::model::pull_request::{Ci, Comment, Description, Route};

/// One repository on a forge.
#[async_trait(?Send)]
pub trait Forge {
    fn repo(&self) -> &Repo;

    /// The open pull requests that may be those of the route's head branch.
    async fn candidates(&self, route: &Route) -> Result<Vec<Pull>>;

    /// The fields of a new pull request, besides its branches.
    fn new_pull(&self, description: &Description, is_draft: bool) -> Value;

    async fn ci(&self, commit: &str) -> Result<Ci>;

    /// The comments on lines that belong to these reviews.
    async fn line_comments(&self, number: u64, reviews: &[u64]) -> Result<Vec<Posted>>;

    /// The resolved threads, unless `line_comments` has marked their comments already.
    async fn resolved_threads(&self, _number: u64) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// Those of `logins` who are known to have write access.
    async fn writers(&self, number: u64, logins: &BTreeSet<String>) -> Result<BTreeSet<String>>;

    /// Whether the forge says which accounts are bots.
    fn marks_bots(&self) -> bool;

    /// The path at which an answer joins the comment's thread, if the forge has one.
    fn reply_path(&self, _number: u64, _comment: &Comment) -> Option<String> {
        None
    }
}
