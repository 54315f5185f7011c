//! The built-in rule that a session may not discard work that is not its own.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::built_in::target;
use super::{GuardPolicy, LocatedCommand, locate};
use crate::model::terms::OthersWork;
use crate::model::text::some_of;

/// The most files to examine in an ignored folder, so that the hook stays fast.
const MAX_FILES_EXAMINED: usize = 10_000;

/// The git subcommands that write to the files, the index or HEAD of the checkout in which they run.
const WRITING_VERBS: [&str; 24] = [
    "add",
    "am",
    "apply",
    "bisect",
    "checkout",
    "checkout-index",
    "cherry-pick",
    "clean",
    "commit",
    "merge",
    "mv",
    "pull",
    "read-tree",
    "rebase",
    "reset",
    "restore",
    "revert",
    "rm",
    "sparse-checkout",
    "stash",
    "submodule",
    "switch",
    "symbolic-ref",
    "update-index",
];

/// Why one of the commands must not run, if there is a reason.
pub fn breach(policy: &GuardPolicy, commands: &[LocatedCommand]) -> Option<String> {
    // A command line may drop a stash that it has just pushed itself.
    let mut has_stashed = false;
    for LocatedCommand { command, folder } in commands {
        let Some((options, [verb, arguments @ ..])) = command.git() else {
            if command.program() == "rm"
                && let Some(breach) = rm_violation(policy, command.arguments(), folder.as_deref())
            {
                return Some(breach);
            }
            continue;
        };
        let Some(folder) = work_tree(options, target(command, options, folder.clone())) else {
            continue;
        };
        let git = GitCall {
            verb,
            arguments,
            folder: &folder,
        };
        if git.has(&["--help", "-h", "--dry-run"]) {
            continue;
        }
        if let Some(other) = git.worktree_at_risk(policy) {
            return Some(format!(
                "`git {verb}` would change {}, which is another task's. Work in the current folder.",
                other.display()
            ));
        }
        let in_original = policy
            .original
            .as_ref()
            .filter(|top| is_in(&folder, top) && !folder.starts_with(&policy.top));
        if let Some(top) = in_original.filter(|_| git.writes()) {
            return Some(format!(
                "`git {verb}` would change {}, which is its owner's. Work in the current folder.",
                top.display()
            ));
        }
        for work in policy
            .others_work
            .iter()
            .filter(|work| is_in(&folder, &work.top))
        {
            if let Some(breach) = git
                .files_at_risk(work)
                .or_else(|| git.stash_at_risk(work, has_stashed))
            {
                return Some(breach);
            }
        }
        has_stashed |= git.stash_action() == Some("push");
    }
    None
}

/// The folder whose files git writes. `--work-tree` overrides the folder that git runs in.
fn work_tree(options: &[String], folder: Option<PathBuf>) -> Option<PathBuf> {
    let spaced = options
        .windows(2)
        .find(|pair| pair[0] == "--work-tree")
        .map(|pair| pair[1].as_str());
    let joined = options
        .iter()
        .find_map(|word| word.strip_prefix("--work-tree="));
    match spaced.or(joined) {
        Some(named) => locate(named, folder.as_deref()),
        None => folder,
    }
}

/// Whether git, run in `folder`, works on the repository at `top`, and not on one inside it.
fn is_in(folder: &Path, top: &Path) -> bool {
    let mut between = folder.ancestors().take_while(|inner| *inner != top);
    folder.starts_with(top) && !between.any(|inner| inner.join(".git").exists())
}

fn refusal(what: &str, paths: &[&String]) -> Option<String> {
    (!paths.is_empty()).then(|| {
        format!(
            "{what} would discard work that is not this session's, in {}. Undo your own edits by editing, \
             or name only your own files.",
            some_of(paths)
        )
    })
}

fn rm_violation(
    policy: &GuardPolicy,
    arguments: &[String],
    folder: Option<&Path>,
) -> Option<String> {
    let operands = arguments.iter().filter(|word| !word.starts_with('-'));
    let removed: Vec<DiscardScope> = operands
        .filter_map(|word| Some(DiscardScope::of_shell(&locate(word, folder)?)))
        .collect();
    policy.others_work.iter().find_map(|work| {
        let guarded = work
            .edited
            .iter()
            .chain(&work.untracked)
            .chain(&work.ignored);
        let is_hit = |path: &&String| {
            !work.below.contains(path) && removed.iter().any(|reach| reach.covers(work, path))
        };
        let inner = old_file_in_ignored_folder(work, &removed);
        let hit: Vec<&String> = guarded.filter(is_hit).chain(&inner).collect();
        refusal("`rm`", &hit)
    })
}

/// Finds a file in an ignored folder that `reaches` cover and that is older than the run. The contents of ignored
/// folders are not listed, so only a file's age tells whose it is.
fn old_file_in_ignored_folder(work: &OthersWork, reaches: &[DiscardScope]) -> Option<String> {
    let listed_at = work.listed_at?;
    for reach in reaches {
        let Ok(named) = reach.fixed_part().strip_prefix(&work.top) else {
            continue;
        };
        let is_within = |folder: &String| folder.ends_with('/') && named.starts_with(folder);
        if !work.ignored.iter().any(is_within) {
            continue;
        }
        let entries = WalkDir::new(reach.fixed_part()).follow_root_links(false);
        for entry in entries.into_iter().flatten().take(MAX_FILES_EXAMINED) {
            let path = entry.path().strip_prefix(&work.top).ok()?.to_string_lossy();
            if entry.file_type().is_dir() || !reach.covers(work, &path) {
                continue;
            }
            let made_at = entry.metadata().ok().and_then(|file| file.created().ok());
            if made_at.is_some_and(|time| time < listed_at) {
                return Some(path.into_owned());
            }
        }
    }
    None
}

/// The files that an operand refers to.
enum DiscardScope {
    /// This path, and all below it.
    Path(PathBuf),
    Pattern(globset::GlobMatcher),
}

impl DiscardScope {
    fn of_shell(path: &Path) -> Self {
        Self::of(path, true)
    }

    /// `star_stops_at_slash` is false for a git pathspec, in which `*` also matches a slash.
    fn of(path: &Path, star_stops_at_slash: bool) -> Self {
        let text = path.to_string_lossy();
        let glob = globset::GlobBuilder::new(&text)
            .literal_separator(star_stops_at_slash)
            .build();
        match glob {
            Ok(glob) if text.contains(['*', '?']) => Self::Pattern(glob.compile_matcher()),
            _ => Self::Path(path.to_owned()),
        }
    }

    /// The longest leading path with no wildcard. Everything in this scope is at or below it.
    fn fixed_part(&self) -> &Path {
        match self {
            Self::Path(path) => path,
            Self::Pattern(pattern) => {
                let is_fixed = |path: &&Path| !path.to_string_lossy().contains(['*', '?']);
                let whole = Path::new(pattern.glob().glob());
                whole.ancestors().find(is_fixed).unwrap_or(whole)
            }
        }
    }

    fn covers(&self, work: &OthersWork, path: &str) -> bool {
        let path = work.top.join(path);
        match self {
            Self::Path(reached) => path.starts_with(reached),
            Self::Pattern(pattern) => path.ancestors().any(|path| pattern.is_match(path)),
        }
    }
}

struct GitCall<'a> {
    verb: &'a str,
    arguments: &'a [String],
    folder: &'a Path,
}

impl GitCall<'_> {
    /// Whether any of `flags` is given. A short flag may be combined with others, as in `-fd`.
    fn has(&self, flags: &[&str]) -> bool {
        let mut given = self.arguments.iter().take_while(|word| *word != "--");
        given.any(|word| {
            let is_a_cluster = word.starts_with('-') && !word.starts_with("--");
            flags.iter().any(|flag| {
                word == flag || (is_a_cluster && flag.len() == 2 && word.contains(&flag[1..]))
            })
        })
    }

    fn operands(&self) -> impl Iterator<Item = &String> {
        self.arguments.iter().filter(|word| !word.starts_with('-'))
    }

    fn writes(&self) -> bool {
        let only_reads = match self.verb {
            "stash" => matches!(self.stash_action(), Some("list" | "show")),
            "submodule" => self
                .operands()
                .next()
                .is_none_or(|action| action == "status"),
            "symbolic-ref" => self.operands().count() < 2,
            "clean" => self.has(&["-n"]),
            _ => !WRITING_VERBS.contains(&self.verb),
        };
        !only_reads
    }

    /// The folder in another task's worktree that this command would change, if any.
    fn worktree_at_risk(&self, policy: &GuardPolicy) -> Option<PathBuf> {
        let operands: Vec<&str> = self.operands().map(String::as_str).collect();
        let changed = match (self.verb, &operands[..]) {
            ("worktree", ["remove" | "move", named, ..]) => locate(named, Some(self.folder))?,
            _ if self.writes() => self.folder.to_owned(),
            _ => return None,
        };
        let is_anothers = changed.starts_with(&policy.state) && !changed.starts_with(&policy.top);
        is_anothers.then_some(changed)
    }

    fn stash_action(&self) -> Option<&str> {
        let named = self.arguments.first().filter(|word| !word.starts_with('-'));
        let action = named.map_or("push", |word| if word == "save" { "push" } else { word });
        Some(action).filter(|_| self.verb == "stash")
    }

    /// The files that `operands` name. An operand that only the shell can expand counts as the whole checkout.
    fn reach<'w>(
        &self,
        operands: impl Iterator<Item = &'w String>,
        work: &OthersWork,
    ) -> Vec<DiscardScope> {
        let reach = |word: &String| match locate(word, Some(self.folder)) {
            Some(path) if !word.starts_with(':') => DiscardScope::of(&path, false),
            _ => DiscardScope::Path(work.top.clone()),
        };
        operands.map(reach).collect()
    }

    fn files_at_risk(&self, work: &OthersWork) -> Option<String> {
        let everything = || vec![DiscardScope::Path(work.top.clone())];
        let named = || self.reach(self.operands(), work);
        let mut kinds = vec![&work.edited];
        let reach = match self.verb {
            "checkout"
                if self.has(&["-f", "--force"])
                    && !self.arguments.iter().any(|word| word == "--") =>
            {
                everything()
            }
            "checkout" => named(),
            "restore" if self.has(&["-S", "--staged"]) && !self.has(&["-W", "--worktree"]) => {
                return None;
            }
            "restore" => named(),
            "switch" if self.has(&["-f", "--force", "--discard-changes"]) => everything(),
            "reset" if self.has(&["--hard", "--merge"]) => everything(),
            "read-tree" if self.has(&["--reset"]) && self.has(&["-u"]) => everything(),
            "checkout-index" if self.has(&["-f", "--force"]) && self.has(&["-a", "--all"]) => {
                everything()
            }
            "checkout-index" if self.has(&["-f", "--force"]) => named(),
            "rm" if self.has(&["-f", "--force"]) && !self.has(&["--cached"]) => named(),
            "clean" if !self.has(&["-n"]) => {
                kinds.clear();
                kinds.extend((!self.has(&["-X"])).then_some(&work.untracked));
                kinds.extend(self.has(&["-x", "-X"]).then_some(&work.ignored));
                match self.operands().next() {
                    Some(_) if !self.has(&["-e", "--exclude"]) => named(),
                    _ => vec![DiscardScope::Path(self.folder.to_owned())],
                }
            }
            "stash" if self.stash_action() == Some("push") => {
                kinds.extend(
                    self.has(&["-u", "-a", "--include-untracked", "--all"])
                        .then_some(&work.untracked),
                );
                kinds.extend(self.has(&["-a", "--all"]).then_some(&work.ignored));
                match self.arguments.iter().position(|word| word == "--") {
                    Some(dashes) => self.reach(self.arguments[dashes + 1..].iter(), work),
                    None => everything(),
                }
            }
            _ => return None,
        };
        let is_hit = |path: &&String| reach.iter().any(|reach| reach.covers(work, path));
        let takes_ignored = kinds.contains(&&work.ignored);
        let inner = takes_ignored
            .then(|| old_file_in_ignored_folder(work, &reach))
            .flatten();
        let listed = kinds.into_iter().flatten().filter(is_hit);
        let hit: Vec<&String> = listed.chain(&inner).collect();
        refusal(&format!("`git {}`", self.verb), &hit)
    }

    fn stash_at_risk(&self, work: &OthersWork, has_stashed: bool) -> Option<String> {
        let names_an_older_one = self
            .operands()
            .skip(1)
            .any(|entry| !["0", "stash@{0}"].contains(&entry.as_str()));
        let is_at_risk = match self.stash_action()? {
            "clear" => true,
            "drop" | "pop" | "branch" if names_an_older_one => true,
            "drop" | "pop" => {
                let entries = std::fs::read(&work.stash_log).unwrap_or_default();
                !has_stashed && memchr::memchr_iter(b'\n', &entries).count() <= work.stashes
            }
            _ => false,
        };
        (is_at_risk && work.stashes > 0)
            .then(|| "that would take the owner's work out of the stash.".to_owned())
    }
}
