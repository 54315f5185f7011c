//! The owner's clean filters, for the worker's own git in a sandbox.
//!
//! When a filter fails, git stores the file unfiltered and says nothing. So the sandbox shows what a
//! filter's command names, and a filter that fails all the same is an error.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::location::home;
use crate::process::environment::Environment;
use crate::process::sandbox::view::View;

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
                filters.paths.extend(
                    shlex::split(command)
                        .iter()
                        .flatten()
                        .filter_map(|word| file_named(word)),
                );
                filters.paths.extend(readable.iter().cloned());
            }
        }
        filters
    }

    /// `is_recording` says whether this git stores files. A filter that is required needs a command
    /// for writing them too, which many lack.
    pub fn enable(&self, is_recording: bool, view: &mut View, environment: &mut Environment) {
        for path in &self.paths {
            view.show_program(path);
        }
        // So that `~` leads to those. Nothing else of that folder is there.
        if let Ok(home) = home()
            && self.paths.iter().any(|path| path.starts_with(&home))
        {
            environment.set("HOME", home);
        }
        for name in self.names.iter().filter(|_| is_recording) {
            environment.add_git_config(&format!("filter.{name}.required"), "true");
        }
    }
}

fn file_named(word: &str) -> Option<PathBuf> {
    let in_home = ["~/", "$HOME/", "${HOME}/"]
        .iter()
        .find_map(|start| word.strip_prefix(start));
    let path = match in_home {
        Some(rest) => home().ok()?.join(rest),
        None => Path::new(word).to_owned(),
    };
    (path.is_absolute() && path.is_file()).then_some(path)
}
