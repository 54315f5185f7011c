//! Noticing that a repository's config or one of its hooks has changed.

use std::collections::BTreeMap;
use std::fs;
use std::hash::Hasher;
use std::path::Path;

use siphasher::sip::SipHasher13;

/// Maps a file name in the git folder to a hash of its content.
pub type GitSettings = BTreeMap<String, u64>;

/// The key for the hash of the config without its `[branch]` sections.
pub const CONFIG_LESS_BRANCHES: &str = "config, less branches";

pub fn read(git_folder: &Path) -> GitSettings {
    let hooks = fs::read_dir(git_folder.join("hooks"))
        .into_iter()
        .flatten()
        .flatten();
    let mut names: Vec<String> = hooks
        .map(|hook| format!("hooks/{}", hook.file_name().display()))
        .collect();
    names.retain(|name| !name.ends_with(".sample"));
    names.push("config".to_owned());

    let mut settings = GitSettings::new();
    for name in names {
        let path = git_folder.join(&name);
        // Reading a pipe would never end.
        let content = if path.is_file() {
            fs::read(path).ok()
        } else {
            None
        };
        if name == "config" {
            let rest = content.as_deref().map(without_branch_sections);
            settings.insert(CONFIG_LESS_BRANCHES.to_owned(), mark(rest.as_deref()));
        }
        settings.insert(name, mark(content.as_deref()));
    }
    settings
}

fn without_branch_sections(config: &[u8]) -> Vec<u8> {
    let mut rest = Vec::new();
    let mut is_of_a_branch = false;
    for line in config.split_inclusive(|byte| *byte == b'\n') {
        let text = line.trim_ascii();
        if text.contains(&b'[') {
            // A line may hold a second section.
            let has_one_section = text.iter().filter(|byte| **byte == b'[').count() == 1;
            is_of_a_branch = has_one_section && text.starts_with(b"[branch ");
        }
        if !is_of_a_branch {
            rest.extend_from_slice(line);
        }
    }
    rest
}

/// These hashes are stored and compared across upgrades, so the algorithm and its input must not change.
fn mark(content: Option<&[u8]>) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write(&u64::from(content.is_some()).to_le_bytes());
    if let Some(content) = content {
        hasher.write(&(content.len() as u64).to_le_bytes());
        hasher.write(content);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_stay_those_that_releases_have_stored() {
        assert_eq!(mark(None), 0xbd60acb658c79e45);
        assert_eq!(mark(Some(b"[core]\n")), 0x6d55b90435c2daf5);
    }
}
