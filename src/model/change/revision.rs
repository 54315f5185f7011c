//! One version of a task's work.
//!
//! A revision refers to git trees that the archive keeps, so it depends on neither a worktree nor the
//! repository's history.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::ids::{ChangeId, ClaimKey, ObjectId, TaskId};
use crate::model::text::counted;

/// A revision is immutable once it is added to a change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub cause: Cause,
    /// One for each repository that the task was given.
    pub parts: Vec<Part>,
    /// Links to the changes of the tasks that this task follows, directly or not, the lowest first.
    pub links: Vec<Link>,
    /// The id of the last run whose work this revision holds in full.
    pub run: Option<String>,
    /// The full summary of the revision's run. `None` if an earlier revision's summary still applies.
    pub summary: Option<String>,
    /// In a fleet, the worker that made the revision and has it in a worktree.
    pub worker: Option<String>,
}

/// What made a revision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The files were prepared for a run, with any earlier work rebased.
    #[default]
    Start,
    /// Some files turned out not to be the task's work, such as those that `setup` wrote.
    Setup,
    /// The run with this id.
    Run(String),
    /// A person edited the worktree.
    Amend,
}

/// Another task's change, as it was when a revision was built on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub claim_key: ClaimKey,
    pub task: TaskId,
    pub change: ChangeId,
    /// The number of that change's revision.
    pub revision: usize,
    /// Whether that change had already landed in the base, so that it did not have to be applied.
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
    /// The parent of a session's first commit: the base or, in a stack, a commit of the changes below.
    pub parent: Option<Commit>,
    /// The files as the task found them, plus the edits that others have made to them since.
    pub start: ObjectId,
    pub result: ObjectId,
    pub stat: Stat,
    /// Set for a part that was made or changed after its pull request was opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsent: Option<Unsent>,
    /// The commits that sessions were allowed to make in a worktree, oldest first.
    pub commits: Vec<SessionCommit>,
    pub committed: Option<Committed>,
    /// Paths that changed but are in no tree: very large files, nested repositories, files that were
    /// once ignored, and files that the worker copied in.
    pub left_out: BTreeSet<String>,
    /// The files in which other people's edits could not be separated from the task's.
    pub mixed: BTreeSet<String>,
    /// The files to which the part adds what looks like a key.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
    pub unmerged: Option<Unmerged>,
    /// The contents of the part's Git LFS files, each named by its hash.
    pub payloads: Option<ObjectId>,
    /// Whether the part was made directly in somebody's checkout rather than in a worktree.
    pub is_in_place: bool,
}

/// The repository that a part belongs to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The repository's top-level folder on the host where the part was made.
    pub top: PathBuf,
    /// The name by which any worker finds the repository, if it is within the org's folders.
    pub workplace: Option<String>,
    /// Whether this is the task's own workplace rather than an additional one.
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
    /// The part's start, with this commit and the earlier ones applied.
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

/// How much of a part has been committed. A branch that contains `head` lacks only the uncommitted rest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Committed {
    pub head: ObjectId,
    /// The part's start, with all commits up to `head` applied.
    pub tree: ObjectId,
}

/// The piece of a part that its pull request lacks: the difference from `start` to the part's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unsent {
    pub start: ObjectId,
    pub stat: Stat,
}

/// The conflicts that a rebase has left in the files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unmerged {
    /// The files as the rebase left them.
    pub tree: ObjectId,
    /// The paths whose conflict no marker can show: binary files, and files that one side deleted.
    pub unmarked: Vec<Vec<u8>>,
    /// All paths that were still in conflict when last checked.
    pub paths: Vec<String>,
}

impl Origin {
    /// The workers of a fleet have a repository in different folders, but under one name.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.top == other.top || (self.workplace.is_some() && self.workplace == other.workplace)
    }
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
    /// A part that has changed nothing yet.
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
            unsent: None,
            commits: Vec::new(),
            committed: None,
            left_out: BTreeSet::new(),
            mixed: BTreeSet::new(),
            secrets: BTreeSet::new(),
            unmerged: None,
            payloads: None,
            is_in_place: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.result
    }

    /// All the trees that the archive must keep for this part.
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
        trees.extend(self.unsent.iter().map(|unsent| &unsent.start));
        trees.extend(&self.payloads);
        trees.sort();
        trees.dedup();
        trees
    }

    /// The repository's name, for display.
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
