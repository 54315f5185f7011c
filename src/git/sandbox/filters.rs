//! The owner's clean filters, for the worker's own git in a sandbox.
//!
//! When a filter fails, git silently stores the file unfiltered. So the files that a filter's command
//! names are mounted in the sandbox, and a filter that still fails is an error.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::process::environment::Environment;
use crate::process::sandbox::mount_plan::MountPlan;
use crate::process::sandbox::tools::programs::files_named_in;

#[derive(Default, Serialize, Deserialize)]
pub struct Filters {
    names: BTreeSet<String>,
    /// The files that their commands name, and the folders of `sandbox.read`.
    paths: BTreeSet<PathBuf>,
}

impl Filters {
    /// `entries` are the keys and values of a repository's whole config.
    pub fn of<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>, readable: &[PathBuf]) -> Self {
        let mut filters = Self::default();
        for (key, command) in entries {
            let Some((name, "clean" | "process")) = key
                .strip_prefix("filter.")
                .and_then(|rest| rest.rsplit_once('.'))
            else {
                continue;
            };
            if !command.is_empty() {
                filters.names.insert(name.to_owned());
                filters.paths.extend(files_named_in(command));
                filters.paths.extend(readable.iter().cloned());
            }
        }
        filters
    }

    /// `is_recording` says whether this git command stores files. Only then are filters marked as required, because a
    /// required filter also needs a smudge command to check files out, which many lack.
    pub fn enable(
        &self,
        is_recording: bool,
        mount_plan: &mut MountPlan,
        environment: &mut Environment,
    ) {
        if !self.names.is_empty() {
            mount_plan.mount_build_tools();
        }
        for path in &self.paths {
            mount_plan.show_program(path);
            mount_plan.grant(path);
        }
        for name in self.names.iter().filter(|_| is_recording) {
            environment.add_git_config(&format!("filter.{name}.required"), "true");
        }
    }
}
