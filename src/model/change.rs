//! A change: all that a task has done, over all of its runs.
//!
//! It names git trees, which the archive keeps. So it depends on neither a worktree nor the
//! repository's history.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::object_id::ObjectId;
use super::terms::Check;
use super::text::{counted, some_of};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    /// A task that starts again from nothing gets a change with a new one.
    pub id: String,
    pub claim_key: String,
    pub task: String,
    pub began_at: Timestamp,
    /// The last run whose work it holds.
    pub run: Option<String>,
    /// In a fleet, the worker that last added to it.
    pub worker: Option<String>,
    /// The whole of that run's summary.
    pub summary: String,
    /// One for each repository that the task was given.
    pub parts: Vec<Part>,
    /// The changes of the tasks that it follows, directly or not. The lowest comes first.
    pub foundations: Vec<Foundation>,
    /// What a person has asked its next run to begin with.
    pub rework: Option<Rework>,
    /// What its last run had to start without, in words.
    pub remarks: Vec<String>,
    /// The task's earlier work was put away when this began.
    pub is_a_restart: bool,
    pub resolution: Option<Resolution>,
    /// When its task was closed, with a resolution or without.
    pub closed_at: Option<Timestamp>,
    /// The ids of the task's earlier changes that were accepted.
    pub accepted_before: Vec<String>,
    /// Its trees are no longer kept.
    pub is_pruned: bool,
    /// Counts the row's writes, so that a write from a stale copy is refused. 0 if it has no row.
    #[serde(skip)]
    pub revision: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Resolution {
    Accepted,
    Rejected,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rework {
    /// The change is moved onto its base as that is then.
    Rebase,
    /// The change is put away.
    Fresh,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// Its objects are in the store.
    Shared,
    /// Only its own worker has them.
    TooLarge,
}

/// Another task's change, as it was when this one was laid on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Foundation {
    pub claim_key: String,
    pub task: String,
    pub change: String,
    pub results: Vec<ObjectId>,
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
    /// Changed, and in no tree: very large files, nested repositories, and files once ignored.
    pub left_out: BTreeSet<String>,
    /// The files in which others' edits could not be told from the task's.
    pub mixed: BTreeSet<String>,
    pub unmerged: Option<Unmerged>,
    /// The contents of its Git LFS files, each named by its hash.
    pub payloads: Option<ObjectId>,
    /// The trees that the checks are known to pass on.
    pub passes: Vec<Pass>,
    /// `None` until its trees have been offered to a fleet.
    pub sharing: Option<Sharing>,
    pub worktree: Option<InWorktree>,
    /// Whether it was made among the files of somebody's checkout.
    pub is_in_place: bool,
    /// The checkouts in whose files it now lies, each by host and folder.
    pub lies_in: BTreeSet<String>,
    /// It is stored before the branch moves, so only the branch tells whether it has happened.
    pub landing: Option<Landing>,
    /// An accept has come as far as writing it to the checkout's files, and may have been killed.
    pub may_be_written: bool,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    pub tree: ObjectId,
    pub checks: Vec<Check>,
}

/// The worktree in which a part is being made, as the worker last saw it. What differs from that
/// is a person's work on the task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InWorktree {
    /// By host and folder.
    pub checkout: String,
    pub tree: ObjectId,
    pub head: Option<ObjectId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    /// The repository, by host and folder.
    pub checkout: String,
    pub branch: String,
    /// For a branch that was made for it, the one from which that starts.
    pub forked_from: Option<String>,
    /// Below its first commit.
    pub parent: ObjectId,
    /// Its last commit. It is `parent` if the branch had the part already.
    pub commit: ObjectId,
}

impl Change {
    /// The parts that change something.
    pub fn work(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| !part.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.work().next().is_none()
    }

    pub fn own_part(&self) -> Option<&Part> {
        self.parts.iter().find(|part| part.origin.is_own)
    }

    pub fn stat(&self) -> Stat {
        let mut sum = Stat::default();
        for part in &self.parts {
            sum.files += part.stat.files;
            sum.added += part.stat.added;
            sum.removed += part.stat.removed;
        }
        sum
    }

    pub fn trees(&self) -> Vec<&ObjectId> {
        self.parts.iter().flat_map(Part::trees).collect()
    }

    /// The files that a rebase has left in conflict.
    pub fn conflicts(&self) -> Vec<String> {
        let unmerged = self.parts.iter().filter_map(|part| part.unmerged.as_ref());
        unmerged
            .flat_map(|unmerged| unmerged.paths.clone())
            .collect()
    }

    /// The line that names its task in a commit's message.
    pub fn trailer(&self) -> String {
        format!("Agent-Worker-Task: {}", self.task)
    }

    /// What a person should know before they take it for all of the task's work, and only that.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for part in &self.parts {
            if !part.left_out.is_empty() {
                let paths = some_of(&part.left_out);
                warnings.push(format!(
                    "task {} also changed {paths}, which its change does not hold",
                    self.task
                ));
            }
            if !part.mixed.is_empty() {
                let paths = some_of(&part.mixed);
                warnings.push(format!(
                    "the change of task {} also holds others' edits to {paths}",
                    self.task
                ));
            }
        }
        warnings
    }

    /// Where it was accepted: in its workplace or, if it changed nothing there, in another.
    pub fn landing(&self) -> Option<&Landing> {
        let mut landings = self.parts.iter().filter_map(|part| part.landing.as_ref());
        landings.next().filter(|_| self.is_accepted())
    }

    pub fn is_accepted(&self) -> bool {
        self.resolution == Some(Resolution::Accepted)
    }

    pub fn is_rejected(&self) -> bool {
        self.resolution == Some(Resolution::Rejected)
    }

    pub fn as_foundation(&self, is_in_base: bool) -> Foundation {
        Foundation {
            claim_key: self.claim_key.clone(),
            task: self.task.clone(),
            change: self.id.clone(),
            results: self.work().map(|part| part.result.clone()).collect(),
            is_in_base,
        }
    }

    /// The foundations that were laid below it, and that have to land before it.
    pub fn stacked_on(&self) -> impl Iterator<Item = &Foundation> {
        self.foundations
            .iter()
            .filter(|foundation| !foundation.is_in_base)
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
            passes: Vec::new(),
            sharing: None,
            worktree: None,
            is_in_place: false,
            lies_in: BTreeSet::new(),
            landing: None,
            may_be_written: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.result
    }

    /// All that the archive has to keep for it.
    pub fn trees(&self) -> Vec<&ObjectId> {
        let mut trees = self.shared_trees();
        trees.extend(self.worktree.iter().map(|worktree| &worktree.tree));
        trees
    }

    /// Those that another worker needs too.
    pub fn shared_trees(&self) -> Vec<&ObjectId> {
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

    /// The branch that it has landed on, or is to be merged into.
    pub fn destination(&self) -> Option<&String> {
        match &self.landing {
            Some(landing) if landing.forked_from.is_none() => Some(&landing.branch),
            _ => self.branch.as_ref(),
        }
    }

    /// The repository's name, for a person.
    pub fn name(&self) -> String {
        let folder = self.origin.top.file_name().unwrap_or_default();
        folder.to_string_lossy().into_owned()
    }

    /// Whether each of `checks`, as it is now defined, has passed on exactly this tree.
    pub fn has_passed(&self, tree: &ObjectId, checks: &[Check]) -> bool {
        let covers = |pass: &Pass, check: &Check| {
            pass.tree == *tree && pass.checks.iter().any(|passed| passed.argv == check.argv)
        };
        checks
            .iter()
            .all(|check| self.passes.iter().any(|pass| covers(pass, check)))
    }
}

impl std::fmt::Display for Stat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let files = counted(self.files, "file");
        write!(formatter, "{files}, +{} -{}", self.added, self.removed)
    }
}

/// Whether a change merges onto its branch as that is now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    Merges,
    /// In these files.
    Conflicts(Vec<String>),
    /// It cannot be told, for this reason.
    Unknown(String),
}

impl Outlook {
    pub fn is_mergeable(&self) -> Option<bool> {
        match self {
            Self::Merges => Some(true),
            Self::Conflicts(_) => Some(false),
            Self::Unknown(_) => None,
        }
    }
}

impl std::fmt::Display for Outlook {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Merges => formatter.write_str("yes"),
            Self::Conflicts(paths) => {
                write!(formatter, "no, conflicts in {}", some_of(paths))
            }
            Self::Unknown(reason) => write!(formatter, "unknown: {reason}"),
        }
    }
}
