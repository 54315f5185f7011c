//! A repository's refs and remotes: noticing a commit, and keeping a push from arriving.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Git;
use crate::model::change::Landing;

/// git has no helper for this scheme, and names it in its complaint.
pub(super) const DEAD_END: &str = "agent-worker-guard-forbids-push://";

/// From name to object, with `HEAD` among them.
pub type Refs = BTreeMap<String, String>;

/// The names of the remotes' branches that are called as this local one is.
pub fn remote_copies<'a>(refs: &'a Refs, branch: &'a str) -> impl Iterator<Item = &'a str> {
    refs.keys().map(String::as_str).filter(move |name| {
        let remote_and_branch = name
            .strip_prefix("refs/remotes/")
            .and_then(|rest| rest.split_once('/'));
        remote_and_branch.is_some_and(|(_, other)| other == branch)
    })
}

/// Brings `before` up to date with each ref that has moved by `landings` alone.
pub fn excuse_landings(before: &mut Refs, after: &Refs, landings: &[&Landing]) {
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

    /// Whether a remote's branch last moved because of a push from here, and not of a fetch.
    pub async fn was_pushed_to(&self, name: &str) -> Result<bool> {
        let words = format!("reflog show -1 --format=%gs {name} --");
        Ok(self.call(&words).text().await?.contains("by push"))
    }

    /// Config that leads a push to any of this repository's remotes nowhere, from any folder and
    /// any script, and leaves other repositories alone. A URL may hold a password, so it is never
    /// stored.
    pub async fn push_barriers(&self) -> Result<Vec<(String, String)>> {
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
            (format!("url.{DEAD_END}.{how}"), url.to_owned())
        };
        Ok(listed
            .split('\0')
            .filter_map(|entry| entry.split_once('\n'))
            .filter(|(_, url)| !url.is_empty())
            .map(barrier)
            .collect())
    }
}
