//! The worker's own git, in a folder that a sandboxed child could write.
//!
//! git trusts what it finds in the working tree: `git status` runs whatever a nested repository's
//! config names. So in such a folder git is sandboxed too, with no network and no secrets.

use std::path::Path;

use anyhow::Result;

use super::git_folders::{GitFolders, Writes};
use super::{git_config, trust};
use crate::git::{Git, Repository};
use crate::process::sandbox::mount_plan::MountPlan;
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::written::{Holding, Written};
use crate::process::sandbox::{ChildSetup, SandboxSpec};

/// Commands that open no working file, so in the owner's repository they read nothing that a child
/// wrote. They run unsandboxed, where they start faster, have the owner's full config and can fetch.
/// Each entry matches a command's first words.
const COMMANDS_WITHOUT_FILE_ACCESS: [&str; 19] = [
    "cat-file",
    "check-ref-format",
    "config",
    "diff-tree -r -z",
    "fast-import",
    "fetch",
    "for-each-ref",
    "ls-files --stage",
    "ls-tree",
    "mktree",
    "pack-objects",
    "prune-packed",
    "remote",
    "rev-parse",
    "show-ref",
    "symbolic-ref",
    "update-index -z --index-info",
    "var",
    "worktree",
];
/// These commands run no hook, and must report the owner's real `core.hooksPath`.
const ASK_WHERE_HOOKS_ARE: [&str; 2] = ["config", "rev-parse"];

fn opens_no_working_files(arguments: &[String]) -> bool {
    let begins_with = |words: &&str| {
        let count = words.split(' ').count();
        words.split(' ').eq(arguments.iter().take(count))
    };
    COMMANDS_WITHOUT_FILE_ACCESS.iter().any(begins_with)
}

impl Repository {
    /// Whether a sandboxed child could write this repository's files.
    pub fn is_confined(&self) -> bool {
        self.git
            .written()
            .is_some_and(|written| written.nearest_note(self.top()).is_some())
    }

    /// Whether a sandboxed child could have created this repository, and so have written its config.
    pub fn may_be_created_by_a_session(&self) -> bool {
        let holding = |written| trust::holding_of(written, self.top());
        self.git.written().map(holding) == Some(Holding::DoubtfulRepository)
    }
}

impl Git {
    /// `None` unless the config uses the sandbox.
    pub(in crate::git) fn written(&self) -> Option<&Written> {
        Some(&self.environment.worker_paths.as_ref()?.written)
    }

    fn writes(&self, command: &str) -> Writes {
        let has_a_scratch_index = self.environment.get("GIT_INDEX_FILE").is_some();
        match command {
            "read-tree" | "update-index" if has_a_scratch_index => Writes::Nothing,
            "read-tree" | "update-index" | "commit-tree" | "unpack-objects" | "update-ref" => {
                Writes::Contents
            }
            // In the owner's repository, these commands are sandboxed only when they populate a submodule.
            "checkout" | "clone" | "config" | "fetch" | "worktree" => Writes::Layout,
            _ => Writes::Nothing,
        }
    }

    pub(in crate::git) fn child_setup_for(&self, arguments: &[String]) -> Result<ChildSetup> {
        let command = arguments[0].as_str();
        let mut environment = self.environment.clone();
        let Some(worker_paths) = &self.environment.worker_paths else {
            return Ok(ChildSetup::none(environment));
        };
        let written = &worker_paths.written;
        let Some(note) = written.nearest_note(&self.top) else {
            return Ok(ChildSetup::none(environment));
        };
        let top = MountPlan::further(worker_paths).real_path(&self.top)?;
        let is_blind = opens_no_working_files(arguments);
        // `core.hooksPath` may be a relative path to a folder that a child has written.
        if is_blind && !ASK_WHERE_HOOKS_ARE.contains(&command) {
            environment.add_git_config("core.hooksPath", "/dev/null");
        }
        if is_blind && trust::holding_of(written, &top) == Holding::OwnersRepository {
            return Ok(ChildSetup::none(environment));
        }

        let folder: &Path = match note.holding {
            Holding::OwnersRepository | Holding::DoubtfulRepository => &note.folder,
            Holding::PlainFolder | Holding::SurveyedFolder => &top,
        };
        let mut mount_plan = MountPlan::basic(worker_paths, &environment)?;
        git_config::show_the_copy(&mut mount_plan, folder, written);
        mount_plan.open(folder)?;
        mount_plan.open(&self.top)?;
        // git would report a hidden tracked file as deleted. Mount it read-only, since it may define a
        // job, which runs outside the sandbox.
        for path in worker_paths.settings_in(folder) {
            mount_plan.put(path, Content::Readable);
        }
        if let Some(git) = GitFolders::of(folder, trust::holding_of(written, folder), written)? {
            git.show(&mut mount_plan);
            git.open_for_the_worker(self.writes(command), &mut mount_plan)?;
            git.hide_passwords(&mut mount_plan);
        }
        for path in &self.read_folders {
            mount_plan.show(path);
        }
        for path in &self.further_folders {
            mount_plan.open(path)?;
        }
        let mut inside = environment.confined();
        git_config::point_to_the_copy(&mut inside);
        let is_recording = arguments.iter().any(|argument| argument == "--add");
        git_config::filters_for(folder, written)?.enable(
            is_recording,
            &mut mount_plan,
            &mut inside,
        );
        Ok(ChildSetup {
            environment: inside,
            sandbox_spec: Some(SandboxSpec {
                mounts: mount_plan.into_mounts(),
                network: None,
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listing_the_index_is_blind_to_files_and_listing_the_others_is_not() {
        let is_blind = |line: &str| {
            opens_no_working_files(&Vec::from_iter(line.split(' ').map(str::to_owned)))
        };
        assert!(is_blind("ls-files --stage -z"));
        assert!(is_blind("rev-parse"));
        assert!(!is_blind("ls-files -z --others"));
        assert!(!is_blind("ls-files"));
        assert!(!is_blind("status"));
    }
}
