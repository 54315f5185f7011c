//! The environment variables for `setup`, checks and hooks.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::files::text_file;
use crate::process::environment::Environment;
use crate::process::sandbox::tools::CARGO_FOLDERS;

/// With `CI`, a runner does not wait for files to change. The others keep a worktree's virtual
/// environment in that worktree, and not in a home folder where it would outlive it.
const IN_A_WORKTREE: [(&str, &str); 3] = [
    ("CI", "true"),
    ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
    ("PIPENV_VENV_IN_PROJECT", "1"),
];

/// Sets `CI` and, in a worktree, the rest of `IN_A_WORKTREE`. The config's `env` overrides them.
pub fn prepare(environment: &mut Environment, config: &Config, is_in_a_worktree: bool) {
    for (name, value) in IN_A_WORKTREE {
        if (is_in_a_worktree || name == "CI") && !config.env.contains_key(name) {
            environment.set(name, value);
        }
    }
}

/// With a shared target folder, cargo mistakes another worktree's artefacts for this one's. In that
/// case, points cargo at a folder inside `workplace` and returns its relative path.
pub fn give_cargo_its_own_folder(
    environment: &mut Environment,
    workplace: &Path,
) -> Option<PathBuf> {
    let in_home = environment
        .get("HOME")
        .map(|home| Path::new(home).join(".cargo"));
    let cargo_home = environment.get("CARGO_HOME").map(PathBuf::from).or(in_home);
    let config =
        text_file::read(&cargo_home.unwrap_or_default().join("config.toml")).unwrap_or_default();
    let is_shared = CARGO_FOLDERS
        .iter()
        .any(|name| environment.get(name).is_some())
        || config.contains("target-dir")
        || config.contains("build-dir");
    if !is_shared {
        return None;
    }
    for name in CARGO_FOLDERS {
        environment.set(name, workplace.join("target"));
    }
    Some("target".into())
}

/// With no `setup`, Python would import the project from wherever its owner has installed it.
pub fn put_first_on_pythons_path(environment: &mut Environment, workplace: &Path) {
    let is_installable = ["pyproject.toml", "setup.py"]
        .iter()
        .any(|name| workplace.join(name).exists());
    let mut folders = vec![workplace.join("src"), workplace.to_owned()];
    folders.retain(|folder| {
        folder.is_dir() && (folder == workplace || !folder.join("__init__.py").exists())
    });
    folders.extend(
        environment
            .get("PYTHONPATH")
            .into_iter()
            .flat_map(std::env::split_paths),
    );
    if is_installable && let Ok(path) = std::env::join_paths(folders) {
        environment.set("PYTHONPATH", path);
    }
}
