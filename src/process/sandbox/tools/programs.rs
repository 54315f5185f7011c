//! Finding the files that the programs on PATH need in order to run. This excludes a toolchain's credentials and
//! caches, such as `~/.cargo/credentials.toml`, which are stored beside those files.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use crate::config::location::home;
use crate::files::entries;
use crate::process::environment::Environment;
use crate::process::sandbox::mount_plan::is_system_path;

/// What is installed beside a `bin`.
const BESIDE_BIN: [&str; 5] = ["include", "lib", "lib64", "libexec", "pyvenv.cfg"];
/// A folder that has a `bin` and one of these is needed whole: Go, a JDK, Maven, conda, Homebrew.
const SIGNS_OF_ONE_INSTALLATION: [&str; 5] = ["pkg/tool", "jmods", "boot", "conda-meta", "Cellar"];

pub fn is_one_installation(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    has("bin")
        && (SIGNS_OF_ONE_INSTALLATION.into_iter().any(has) || has("bin/java") && has("release"))
}

/// The folders on PATH, with each `..` resolved, since the folder before a `..` may not exist in a sandbox.
pub fn folders(environment: &Environment) -> Vec<PathBuf> {
    let direct = |folder: PathBuf| {
        let goes_up = folder.is_absolute() && folder.iter().any(|step| step == "..");
        goes_up
            .then(|| folder.canonicalize().ok())
            .flatten()
            .unwrap_or(folder)
    };
    env::split_paths(environment.get("PATH").unwrap_or_default())
        .map(direct)
        .collect()
}

/// The files and folders that the programs on PATH need, other than system folders.
pub fn parts(environment: &Environment) -> BTreeSet<PathBuf> {
    let home = Path::new(environment.get("HOME").unwrap_or("/"));
    let real_home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    // PATH may contain the home folder itself, or a relative path.
    let is_wanted = |part: &PathBuf| {
        let real = part.canonicalize();
        part.is_absolute()
            && !is_system_path(part)
            && real.is_ok_and(|real| !real_home.starts_with(real))
    };
    let mut parts = BTreeSet::new();
    let mut folders = folders(environment);
    let mut seen = BTreeSet::new();
    while let Some(folder) = folders.pop() {
        if !is_wanted(&folder) || !seen.insert(folder.clone()) {
            continue;
        }
        parts.extend(parts_of(&folder, home).into_iter().filter(is_wanted));
        for link in entries(&folder).filter(|entry| entry.is_symlink() && entry.is_file()) {
            let target = link.canonicalize().unwrap_or_default();
            let bin = target.parent().filter(|bin| is_installed_in(bin));
            folders.extend(bin.map(Path::to_owned));
            parts.insert(link);
        }
    }
    parts
}

/// Whether `folder` is the `bin` of an installation, whose programs need the folders beside it.
fn is_installed_in(folder: &Path) -> bool {
    let has_libraries = |prefix: &Path| prefix.join("lib").is_dir();
    folder.ends_with("bin") && folder.parent().is_some_and(has_libraries)
}

fn parts_of(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let mut parts = vec![folder.to_owned()];
    let Some(prefix) = folder.parent().filter(|prefix| *prefix != home) else {
        return parts;
    };
    if is_one_installation(prefix) {
        return vec![prefix.to_owned()];
    }
    // A version manager's shims use all of the manager's folders.
    if folder.ends_with("shims") {
        let is_needed = |part: &PathBuf| part.is_dir() || part.ends_with("version");
        parts.extend(entries(prefix).filter(is_needed));
    }
    if folder.ends_with("bin") {
        parts.extend(BESIDE_BIN.map(|name| prefix.join(name)));
    }
    parts
}

/// The files that a shell command names by an absolute path, or relative to the home folder.
pub fn files_named_in(command: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let words = shlex::split(&command.replace([';', '&', '|', '(', ')'], " ")).unwrap_or_default();
    let paths = words.into_iter().filter_map(|word| path_named(&word));
    paths.filter(|path| path.is_file())
}

/// `None` unless `word` is an absolute path or starts with the home folder.
pub fn path_named(word: &str) -> Option<PathBuf> {
    let in_home = ["~/", "$HOME/", "${HOME}/"]
        .iter()
        .find_map(|start| word.strip_prefix(start));
    match in_home {
        Some(rest) => Some(home().ok()?.join(rest)),
        None => word.starts_with('/').then(|| word.into()),
    }
}
