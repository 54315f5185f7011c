//! A repository's refs and remotes: detecting commits and blocking pushes.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Git;
use crate::model::change::Landing;

/// A URL scheme that git has no helper for, so a push to it fails with this name in the error.
pub(super) const BLOCKED_PUSH_URL: &str = "agent-worker-guard-forbids-push://";

/// Maps each ref name, including `HEAD`, to its object id.
pub type Refs = BTreeMap<String, String>;

/// The remote-tracking refs with the same name as the local `branch`.
pub fn remote_tracking_refs<'a>(refs: &'a Refs, branch: &'a str) -> impl Iterator<Item = &'a str> {
    refs.keys().map(String::as_str).filter(move |name| {
        let remote_and_branch = name
            .strip_prefix("refs/remotes/")
            .and_then(|rest| rest.split_once('/'));
        remote_and_branch.is_some_and(|(_, other)| other == branch)
    })
}

/// Updates in `before` each ref that only `landings` have moved, so that the run is not blamed for the move.
pub fn ignore_landed_moves(before: &mut Refs, after: &Refs, landings: &[&Landing]) {
    let parent_of = |commit: &String| {
        let landing = landings.iter().find(|landing| {
            landing.commit.to_string() == *commit && landing.parent != landing.commit
        });
        landing.map(|landing| landing.parent.to_string())
    };
    for (name, now) in after {
        let mut earlier = std::iter::successors(parent_of(now), parent_of);
        if earlier.any(|commit| before.get(name).is_none_or(|was| *was == commit)) {
            before.insert(name.clone(), now.clone());
        }
    }
}

impl Git {
    pub async fn refs(&self) -> Result<Refs> {
        let listed = self
            .call("show-ref --head")
            .found()
            .await?
            .unwrap_or_default();
        Ok(listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(object, name)| (name.into(), object.into()))
            .collect())
    }

    /// Whether a remote-tracking ref was last moved by a push rather than a fetch.
    pub async fn was_pushed_to(&self, name: &str) -> Result<bool> {
        let words = format!("reflog show -1 --format=%gs {name} --");
        Ok(self.call(&words).text().await?.contains("by push"))
    }

    /// Config that blocks pushes to this repository's remotes, from any folder or script, and leaves
    /// other repositories alone. It is never stored, because a URL may hold a password.
    pub async fn push_blocking_config(&self) -> Result<Vec<(String, String)>> {
        let listed = self
            .call(r"config -z --get-regexp ^remote\..*\.(url|pushurl)$")
            .found()
            .await?
            .unwrap_or_default();
        let barrier = |(key, url): (&str, &str)| {
            // git does not apply `pushInsteadOf` to an explicit push URL.
            let how = if key.ends_with(".pushurl") {
                "insteadOf"
            } else {
                "pushInsteadOf"
            };
            (format!("url.{BLOCKED_PUSH_URL}.{how}"), url.to_owned())
        };
        Ok(listed
            .split('\0')
            .filter_map(|entry| entry.split_once('\n'))
            .filter(|(_, url)| !url.is_empty())
            .map(barrier)
            .collect())
    }
}
