//! The built-in rules, which apply to every session.

use std::path::{Path, PathBuf};

use super::discards;
use super::shell::{ShellCommand, count_flags};
use super::{Case, GuardPolicy, LocatedCommand, Ruling, locate};
use crate::model::terms::{GitVerb, operator_only_command};
use crate::process::OWN_NAME;

pub fn judge(policy: &GuardPolicy, case: &Case<'_>) -> Vec<Ruling> {
    let mut rulings = Vec::new();
    if case
        .commands
        .iter()
        .any(|placed| placed.command.git().is_some())
    {
        rulings.push(Ruling::new("built-in:git", git(policy, &case.commands)));
    }
    if !case.written.is_empty() {
        rulings.push(Ruling::new(
            "built-in:files",
            case.written
                .iter()
                .find_map(|(path, removes)| protected(policy, path, *removes)),
        ));
    }
    // One reason is enough.
    if !rulings.iter().any(Ruling::blocks)
        && let Some(breach) = discards::breach(policy, &case.commands)
    {
        rulings.push(Ruling::new("built-in:others-work", Some(breach)));
    }
    let own: Vec<_> = case
        .commands
        .iter()
        .map(|placed| &placed.command)
        .filter(|command| command.program() == OWN_NAME)
        .collect();
    if !own.is_empty() {
        rulings.push(Ruling::new(
            "built-in:verbs",
            own.into_iter().find_map(own_command),
        ));
    }
    rulings
}

fn git(policy: &GuardPolicy, commands: &[LocatedCommand]) -> Option<String> {
    let mut new_repositories: Vec<Option<PathBuf>> = Vec::new();
    for LocatedCommand { command, folder } in commands {
        let Some((options, [verb, arguments @ ..])) = command.git() else {
            continue;
        };
        let folder = target(command, options, folder.clone());
        if verb == "init" || verb == "clone" {
            let named = arguments.last().filter(|word| {
                !word.starts_with('-')
                    && arguments
                        .iter()
                        .rev()
                        .nth(1)
                        .is_none_or(|flag| flag != "-b")
            });
            new_repositories
                .push(named.map_or(folder.clone(), |name| locate(name, folder.as_deref())));
            continue;
        }
        let is_guarded = match &folder {
            Some(folder) => is_a_checkout(policy, folder, &new_repositories),
            None => !new_repositories.contains(&None),
        };
        if let Some(breach) =
            git_violation(options, verb, arguments, &policy.guard.allow_git).filter(|_| is_guarded)
        {
            return Some(breach);
        }
    }
    None
}

/// The folder that git would work in, after `-C` and the like.
pub(super) fn target(
    command: &ShellCommand,
    options: &[String],
    mut folder: Option<PathBuf>,
) -> Option<PathBuf> {
    for pair in options.windows(2).filter(|pair| pair[0] == "-C") {
        folder = locate(&pair[1], folder.as_deref());
    }
    let spaced = options
        .windows(2)
        .find(|pair| pair[0] == "--git-dir")
        .map(|pair| pair[1].as_str());
    let joined = options.iter().chain(&command.assignments).find_map(|word| {
        word.strip_prefix("--git-dir=")
            .or(word.strip_prefix("GIT_DIR="))
    });
    spaced
        .or(joined)
        .map_or(folder.clone(), |git_dir| locate(git_dir, folder.as_deref()))
}

/// Whether `folder` is in a guarded checkout. A submodule counts, but a nested repository, such as a test's, does not.
fn is_a_checkout(
    policy: &GuardPolicy,
    folder: &Path,
    new_repositories: &[Option<PathBuf>],
) -> bool {
    policy
        .checkouts
        .iter()
        .filter(|top| folder.starts_with(top))
        .any(|top| {
            let is_new = |inner: &Path| {
                new_repositories
                    .iter()
                    .flatten()
                    .any(|new| new == inner && !new.join(".git").exists())
            };
            let mut inside = folder.ancestors().take_while(|inner| inner != top);
            !inside.any(|inner| {
                is_new(inner) || (inner.join(".git").is_dir() && top.join(".git").exists())
            })
        })
}

/// What is wrong with this use of git in a checkout, if anything.
fn git_violation(
    options: &[String],
    verb: &str,
    arguments: &[String],
    allowed: &[GitVerb],
) -> Option<String> {
    let alias = options
        .iter()
        .find_map(|option| option.strip_prefix(&format!("alias.{verb}=")));
    let verb = alias
        .and_then(|alias| alias.split_whitespace().find(|word| *word != "!git"))
        .unwrap_or(verb);
    let has = |flags: &str| {
        arguments.iter().any(|word| {
            flags
                .split(' ')
                .any(|flag| word.split('=').next() == Some(flag))
        })
    };
    let operands = arguments
        .iter()
        .filter(|word| !word.starts_with('-'))
        .count();
    let forbidden = match verb {
        _ if has("--help -h --dry-run") => return None,
        "commit" => GitVerb::Commit,
        // For the other subcommands, `-n` does not mean `--no-commit`.
        "cherry-pick" | "revert" if has("-n") => return None,
        "am" | "cherry-pick" | "merge" | "rebase" | "revert"
            if !has("--no-commit --squash --abort --quit") =>
        {
            GitVerb::Commit
        }
        "push" => GitVerb::Push,
        "tag"
            if operands > 0
                && !arguments.iter().any(|word| word.starts_with("-n"))
                && !has(
                    "-l --list -v --verify --contains --no-contains --points-at --merged --no-merged --sort",
                ) =>
        {
            GitVerb::Tag
        }
        "config"
            if has("-f --file") && !arguments.iter().any(|word| word.ends_with(".git/config")) =>
        {
            return None;
        }
        "config"
            if (operands
                > 1 + usize::from(arguments.iter().any(|word| {
                    ["--type", "--default", "-f", "--file"].contains(&word.as_str())
                }))
                || has("--unset --unset-all --remove-section -e --edit"))
                && !has("--global --get --get-all --get-regexp get list") =>
        {
            return Some(
                "`git config` would write the workplace's .git/config. Use `git -c NAME=VALUE` for one command."
                    .to_owned(),
            );
        }
        "remote" if has("add remove rm rename set-url") => {
            return Some("`git remote` would write the workplace's .git/config.".to_owned());
        }
        _ => return None,
    };
    (!allowed.contains(&forbidden)).then(|| {
        format!(
            "`git {verb}` in the workplace is a person's work, unless `allow_git` says otherwise."
        )
    })
}

fn protected(policy: &GuardPolicy, path: &Path, removes: bool) -> Option<String> {
    let hits = |guarded: &Path| path.starts_with(guarded) || (removes && guarded.starts_with(path));
    // A task's worktree lies in the state folder.
    let is_workplace = path.starts_with(&policy.top) && policy.top.starts_with(&policy.state);
    let git_folder = path
        .ancestors()
        .find(|folder| folder.ends_with(".git"))
        .filter(|git| {
            git.parent()
                .is_some_and(|top| is_a_checkout(policy, top, &[]))
        });
    let what =
        if policy.own_files.iter().any(|own| hits(own)) || (hits(&policy.state) && !is_workplace) {
            "the worker's own config, jobs or state"
        } else if git_folder
            .is_some_and(|git| path == git || hits(&git.join("config")) || hits(&git.join("hooks")))
        {
            "the repository's config or hooks"
        } else if policy.original.as_deref().is_some_and(hits) && !is_workplace {
            "the checkout of which this task has its own worktree"
        } else {
            return None;
        };
    Some(format!("{} is, or holds, {what}.", path.display()))
}

/// Refuses the `agent-worker` commands that only a person may run. Those commands also refuse by themselves, which
/// covers scripts, but this gives the reason sooner.
fn own_command(command: &ShellCommand) -> Option<String> {
    let words: Vec<&str> = command.arguments()
        [count_flags(command.arguments(), &["--config", "--identity"])..]
        .iter()
        .map(String::as_str)
        .collect();
    let is_a_persons = !words.contains(&"--help") && operator_only_command(&words).is_some();
    is_a_persons.then(|| {
        "that command belongs to a person. To suggest work, use the `propose_task` tool.".to_owned()
    })
}

#[cfg(test)]
mod tests;
