//! Where a shell command would run, and which paths its words name.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use nix::libc::PATH_MAX;

use super::shell::ShellCommand;

/// A shell command, and the folder that it would run in. The folder is `None` after a `cd` to an unknown variable.
pub struct LocatedCommand {
    pub command: ShellCommand,
    pub folder: Option<PathBuf>,
}

/// Works out the folder of each command. Tracks `cd`, and expands variables set to plain text or by `mktemp`.
pub fn placed(commands: Vec<ShellCommand>, cwd: &Path) -> Vec<LocatedCommand> {
    let (mut folders, mut variables) = (
        vec![(Vec::new(), Some(real(cwd)))],
        HashMap::<String, String>::new(),
    );
    let place = |mut command: ShellCommand| {
        folders.retain(|(scope, _)| command.scope.starts_with(scope));
        let folder = folders.last().and_then(|(_, folder)| folder.clone());
        for word in command
            .words
            .iter_mut()
            .chain(&mut command.outputs)
            .chain(&mut command.assignments)
        {
            *word = expand(word, &variables, folder.as_deref());
        }
        if command.words.is_empty() {
            variables.extend(
                command
                    .assignments
                    .iter()
                    .filter_map(|line| line.split_once('='))
                    .map(|(name, value)| (name.into(), value.into())),
            );
        } else if matches!(command.program(), "cd" | "pushd" | "popd") {
            let target = command
                .arguments()
                .iter()
                .find(|word| !word.starts_with('-'));
            folders.push((
                command.scope.clone(),
                target.and_then(|target| locate(target, folder.as_deref())),
            ));
        }
        LocatedCommand { command, folder }
    };
    commands.into_iter().map(place).collect()
}

fn expand(word: &str, variables: &HashMap<String, String>, folder: Option<&Path>) -> String {
    let word = match word
        .split_once("$(mktemp")
        .and_then(|(before, rest)| Some((before, rest.split_once(')')?.1)))
    {
        Some((before, after)) => format!(
            "{before}{}{after}",
            std::env::temp_dir().join("tmp.new").display()
        ),
        None => word.to_owned(),
    };
    let value = |name: &str| {
        let own = variables.get(name).cloned();
        let is_a_place =
            ["HOME", "TMPDIR", "AGENT_WORKER_CONFIG"].contains(&name) || name.starts_with("XDG_");
        own.or_else(|| {
            if name == "PWD" {
                Some(folder?.to_string_lossy().into())
            } else {
                std::env::var(name).ok().filter(|_| is_a_place)
            }
        })
    };
    let expanded = shellexpand::full_with_context_no_errors(&word, || value("HOME"), value);
    // Limit the growth: variables that are set from each other could double in length with each line.
    if expanded.len() > word.len() + 4096 {
        word.clone()
    } else {
        expanded.into_owned()
    }
}

/// The real path that `word` names in `folder`. `None` if only the shell can expand it, or if it is
/// too long for a path.
pub fn locate(word: &str, folder: Option<&Path>) -> Option<PathBuf> {
    let folder = if word.starts_with('/') {
        Path::new("/")
    } else {
        folder?
    };
    let path = Some(folder.join(word)).filter(|path| path.as_os_str().len() < PATH_MAX as usize)?;
    (!word.contains(['$', '`'])).then(|| real(&path))
}

/// Resolves the links in the part of `path` that exists, and normalizes the rest.
pub fn real(path: &Path) -> PathBuf {
    let ancestors: Vec<&Path> = path.ancestors().collect();
    let known = ancestors.get(ancestors.partition_point(|ancestor| !ancestor.exists()));
    let resolved =
        known.and_then(|known| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?)));
    let (mut real, rest) = resolved.unwrap_or((PathBuf::new(), path));
    rest.components().for_each(|part| {
        if part == Component::ParentDir {
            _ = real.pop()
        } else {
            real.push(part)
        }
    });
    real
}
