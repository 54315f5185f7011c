//! One version of a task's work.
//!
//! It names git trees, which the archive keeps. So it depends on neither a worktree nor the
//! repository's history.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::object_id::ObjectId;
use crate::model::text::counted;

/// Once a change has it, it can only be read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub cause: Cause,
    /// One for each repository that the task was given.
    pub parts: Vec<Part>,
    /// To the changes of the tasks that it follows, directly or not. The lowest comes first.
    pub links: Vec<Link>,
    /// The last run of which it holds all the work.
    pub run: Option<String>,
    /// The whole of its run's summary. `None` if an earlier revision's still holds.
    pub summary: Option<String>,
    /// In a fleet, the worker that made it, and whose worktree holds it.
    pub worker: Option<String>,
}

/// What made a revision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The files were laid out for a run, with any earlier work rebased.
    #[default]
    Start,
    /// Files turned out to be none of the task's work, such as those that `setup` has written.
    Setup,
    /// The run with this id.
    Run(String),
    /// A person edited the worktree.
    Amend,
}

/// Another task's change, as it was when a revision was built on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub claim_key: String,
    pub task: String,
    pub change: String,
    /// The number of that change's revision.
    pub revision: usize,
    /// It had landed already, so that nothing had to be laid.
    pub is_in_base: bool,
}

/// What a task has done to one repository: the difference from `start` to `result`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub origin: Origin,
    /// The local branch that the task started from. `None` if HEAD was detached.
    pub branch: Option<String>,
    /// `None` before the repository's first commit.
    pub base: Option<Commit>,
    /// Below a session's first commit: the base, or in a stack one made of the changes below.
    pub parent: Option<Commit>,
    /// The files as the task found them, with what others have done to them since.
    pub start: ObjectId,
    pub result: ObjectId,
    pub stat: Stat,
    /// Those that sessions were allowed to make in a worktree, oldest first.
    pub commits: Vec<SessionCommit>,
    pub committed: Option<Committed>,
    /// Changed, and in no tree: very large files, nested repositories, files once ignored, and those
    /// that the worker copied in.
    pub left_out: BTreeSet<String>,
    /// The files in which others' edits could not be told from the task's.
    pub mixed: BTreeSet<String>,
    pub unmerged: Option<Unmerged>,
    /// The contents of its Git LFS files, each named by its hash.
    pub payloads: Option<ObjectId>,
    /// Whether it was made among the files of somebody's checkout, and not in a worktree.
    pub is_in_place: bool,
}

/// Which repository a part is of.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// On the host where the part was made.
    pub top: PathBuf,
    /// The name by which any worker finds it, if it lies in the org's folders.
    pub workplace: Option<String>,
    /// Whether it is the task's workplace, and not one that it was given besides.
    pub is_own: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionCommit {
    /// The part's start, with this commit and those before it.
    pub tree: ObjectId,
    pub author: Author,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub name: String,
    pub email: String,
    pub date: String,
}

/// How much of a part is in commits. A branch that has `head` lacks only the rest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Committed {
    pub head: ObjectId,
    /// The part's start, with all commits up to `head`.
    pub tree: ObjectId,
}

/// The conflicts that a rebase has left in the files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unmerged {
    /// The files as the rebase left them.
    pub tree: ObjectId,
    /// Those whose conflict no marker can show: binary files, and those that one side deleted.
    pub unmarked: Vec<Vec<u8>>,
    /// All that were still in conflict at the last look.
    pub paths: Vec<String>,
}

impl Revision {
    /// The parts that change something.
    pub fn work(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| !part.is_empty())
    }

    pub fn own_part(&self) -> Option<&Part> {
        self.parts.iter().find(|part| part.origin.is_own)
    }
}

impl Part {
    /// One that has changed nothing yet.
    pub fn new(
        origin: Origin,
        branch: Option<String>,
        base: Option<Commit>,
        start: ObjectId,
    ) -> Self {
        Self {
            origin,
            branch,
            parent: base.clone(),
            base,
            result: start.clone(),
            start,
            stat: Stat::default(),
            commits: Vec::new(),
            committed: None,
            left_out: BTreeSet::new(),
            mixed: BTreeSet::new(),
            unmerged: None,
            payloads: None,
            is_in_place: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.result
    }

    /// All that the archive has to keep for it.
    pub fn trees(&self) -> Vec<&ObjectId> {
        let mut trees = vec![&self.start, &self.result];
        trees.extend(
            self.base
                .iter()
                .chain(&self.parent)
                .map(|commit| &commit.tree),
        );
        trees.extend(self.commits.iter().map(|commit| &commit.tree));
        trees.extend(self.committed.iter().map(|committed| &committed.tree));
        trees.extend(self.unmerged.iter().map(|unmerged| &unmerged.tree));
        trees.extend(&self.payloads);
        trees.sort();
        trees.dedup();
        trees
    }

    /// The repository's name, for a person.
    pub fn name(&self) -> String {
        let folder = self.origin.top.file_name().unwrap_or_default();
        folder.to_string_lossy().into_owned()
    }
}

impl std::fmt::Display for Stat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let files = counted(self.files, "file");
        write!(formatter, "{files}, +{} -{}", self.added, self.removed)
    }
}
