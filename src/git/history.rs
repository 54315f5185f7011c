//! Questions about a repository's commits and branches.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::refs::remote_tracking_refs;
use super::{Repository, fields, lossy};
use crate::model::change::{Author, Commit};
use crate::model::ids::ObjectId;

/// A commit that has one parent.
pub struct LoggedCommit {
    pub parent: ObjectId,
    pub tree: ObjectId,
    pub author: Author,
    pub message: String,
}

impl Repository {
    /// The tip of each local branch, by its name.
    pub async fn branches(&self) -> Result<BTreeMap<String, Commit>> {
        let words = "for-each-ref --format=%(objectname)%09%(tree)%09%(refname:strip=2) refs/heads";
        let mut branches = BTreeMap::new();
        for line in self.git.call(words).text().await?.lines() {
            if let [id, tree, name] = line.splitn(3, '\t').collect::<Vec<_>>()[..] {
                branches.insert(
                    name.to_owned(),
                    Commit {
                        id: id.parse()?,
                        tree: tree.parse()?,
                    },
                );
            }
        }
        Ok(branches)
    }

    /// `None` if the repository has no such commit.
    pub async fn commit(&self, revision: &str) -> Result<Option<Commit>> {
        let questions = format!("{revision}^{{commit}}\n{revision}^{{tree}}\n");
        let call = self.git.call("cat-file --batch-check=%(objectname)");
        let answers = call.input(questions.as_bytes()).text().await?;
        let mut ids = answers
            .lines()
            .map_while(|line| line.parse::<ObjectId>().ok());
        let (Some(id), Some(tree)) = (ids.next(), ids.next()) else {
            return Ok(None);
        };
        self.cache
            .trees
            .borrow_mut()
            .insert(id.clone(), tree.clone());
        Ok(Some(Commit { id, tree }))
    }

    /// The message of the newest commit up to `head` that its own author committed, and that is no merge. Unlike one
    /// that a forge has made, it will have passed the commit hooks. If there is none, the newest message.
    pub async fn last_local_message(&self, head: &ObjectId) -> Result<String> {
        let words = format!(
            "log -z --no-merges --no-show-signature --encoding=UTF-8 --format=%ae%n%ce%n%B --max-count=100 {head} --"
        );
        let log = self.git.call(&words).text().await?;
        let mut newest = None;
        for record in log.split('\0') {
            if let [author, committer, message] = record.splitn(3, '\n').collect::<Vec<_>>()[..] {
                if author == committer {
                    return Ok(message.to_owned());
                }
                newest = newest.or(Some(message));
            }
        }
        Ok(newest.unwrap_or_default().to_owned())
    }

    /// A local branch that has this commit, if any does.
    pub async fn branch_with(&self, commit: &ObjectId) -> Result<Option<String>> {
        let words = format!(
            "for-each-ref --count=1 --format=%(refname:strip=2) --contains={commit} refs/heads"
        );
        // It fails for a commit that the repository lacks.
        let name = lossy(self.git.call(&words).reply().await?.stdout.trim_ascii_end());
        Ok(Some(name).filter(|name| !name.is_empty()))
    }

    /// `None` if HEAD is detached.
    pub async fn current_branch(&self) -> Result<Option<String>> {
        let name = self.git.call("symbolic-ref --quiet HEAD").found().await?;
        Ok(name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())))
    }

    /// Whether `commit` is `tip` or one of its ancestors. `false` if the repository lacks the commit.
    pub async fn history_contains(&self, tip: &ObjectId, commit: &ObjectId) -> Result<bool> {
        if tip == commit {
            return Ok(true);
        }
        let words = format!("merge-base --is-ancestor {commit} {tip}");
        Ok(self.git.call(&words).reply().await?.has_code(0))
    }

    /// The newest commit in the history of `tip`, made since `time`, that has `line` in its message. This
    /// finds a commit even after a rebase or squash.
    pub async fn commit_with_line(
        &self,
        tip: &ObjectId,
        line: &str,
        time: Timestamp,
    ) -> Result<Option<ObjectId>> {
        let words = format!(
            "log -z --format=%H%n%B --no-show-signature --fixed-strings --since=@{} {tip}",
            time.as_second()
        );
        let search = self
            .git
            .call(&words)
            .arg(format!("--grep={line}"))
            .arg("--");
        let messages = search.text().await?;
        let mut commits = messages
            .split('\0')
            .filter_map(|commit| commit.split_once('\n'));
        let found = commits.find(|(_, message)| message.lines().any(|other| other.trim() == line));
        found.map(|(id, _)| id.parse()).transpose()
    }

    /// The commits up to `head` that have a line starting with `key` and that no remote is known to have, each with
    /// its parent.
    pub async fn unpushed_commits_with(
        &self,
        head: &ObjectId,
        key: &str,
    ) -> Result<Vec<(ObjectId, ObjectId)>> {
        let words = format!("rev-list --parents --min-parents=1 --max-parents=1 --grep=^{key}");
        let list = self.git.call(&words).arg(head.to_string());
        let listing = list.arg("--not").arg("--remotes").arg("--").text().await?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        pairs
            .map(|(commit, parent)| Ok((commit.parse()?, parent.parse()?)))
            .collect()
    }

    pub async fn branch_tip(&self, branch: &str) -> Result<Option<Commit>> {
        self.commit(&format!("refs/heads/{branch}")).await
    }

    /// The newest commit at or below `base` that is on a remote copy of `branch`.
    pub async fn newest_pushed_commit(
        &self,
        branch: &str,
        base: Option<&Commit>,
    ) -> Result<Option<Commit>> {
        let Some(base) = base else {
            return Ok(None);
        };
        let refs = self.git.refs().await?;
        let copies: Vec<&str> = remote_tracking_refs(&refs, branch).collect();
        // A base that was replaced by an amend is on no branch, and git may have pruned it.
        Ok(self.fork_point(&base.id, &copies).await.unwrap_or_default())
    }

    /// The merge base: the newest commit in the history of `head` that one of `refs` also has.
    pub async fn fork_point(&self, head: &ObjectId, refs: &[&str]) -> Result<Option<Commit>> {
        if refs.is_empty() {
            return Ok(None);
        }
        let words = format!("merge-base {head} {}", refs.join(" "));
        match self.git.call(&words).found().await? {
            Some(id) => self.commit(&id).await,
            None => Ok(None),
        }
    }

    /// The commits in `parent..head`, oldest first and without merges. `None` if there are more than `most`.
    pub async fn commits_since(
        &self,
        parent: &ObjectId,
        head: &ObjectId,
        most: usize,
    ) -> Result<Option<Vec<LoggedCommit>>> {
        let words = format!(
            "log -z --reverse --topo-order --min-parents=1 --max-parents=1 --no-show-signature \
             --encoding=UTF-8 --format=%P%n%T%n%an%n%ae%n%aI%n%B --max-count={} {head} ^{parent} --",
            most + 1
        );
        let mut commits = Vec::new();
        for record in fields(&self.git.call(&words).run().await?) {
            let record = lossy(record);
            let mut lines = record.splitn(6, '\n').map(str::to_owned);
            let mut next = || {
                lines
                    .next()
                    .context("git described a commit in too few lines")
            };
            commits.push(LoggedCommit {
                parent: next()?.parse()?,
                tree: next()?.parse()?,
                author: Author {
                    name: next()?,
                    email: next()?,
                    date: next()?,
                },
                message: next()?,
            });
        }
        Ok(Some(commits).filter(|commits| commits.len() <= most))
    }
}
