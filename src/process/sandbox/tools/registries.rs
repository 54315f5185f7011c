//! Finding the registries that the owner's tools are set to use.

use std::path::{Path, PathBuf};

use super::secrets::{ADDRESS, clean_value};
use super::{BuildTools, files};
use crate::files::{entries, untrusted};
use crate::model::network::{Destination, Registries};

const SYSTEM_SETTINGS: [&str; 2] = ["/etc/pip.conf", "/etc/xdg/pip/pip.conf"];

#[derive(Default)]
struct RegistrySearch {
    found: Registries,
    /// The text of the owner's `.netrc`, if the child cannot see that file.
    withheld_logins: String,
}

impl BuildTools<'_> {
    /// The registries named in the variables, in the `settings` files and in the `project`'s requirements files.
    /// `is_in_sight` tells whether the child sees the original of a file.
    pub fn registries<'p>(
        &self,
        settings: impl Iterator<Item = &'p Path>,
        project: &Path,
        is_in_sight: impl Fn(&Path) -> bool,
    ) -> Registries {
        let netrc = self.home().map(|home| home.join(".netrc"));
        let withheld = netrc.filter(|file| !is_in_sight(file));
        let mut search = RegistrySearch {
            withheld_logins: withheld
                .and_then(|file| files::read(&file))
                .unwrap_or_default(),
            ..RegistrySearch::default()
        };
        for (name, value) in self.variables() {
            search.add(
                &format!("{name}={value}"),
                !self.environment.is_inherited(name),
            );
        }
        for path in settings.chain(SYSTEM_SETTINGS.map(Path::new)) {
            search.add(&files::read(path).unwrap_or_default(), is_in_sight(path));
        }
        for path in requirements_in(project) {
            let text = untrusted::text(&path, files::MAX_BYTES).unwrap_or_default();
            search.add_index_flags(&text);
        }
        search.found
    }
}

/// The registries that the flags of these commands name.
pub fn registries_of_commands<'a>(commands: impl Iterator<Item = &'a Vec<String>>) -> Registries {
    let mut search = RegistrySearch::default();
    for argv in commands {
        search.add_index_flags(&argv.join(" "));
    }
    search.found
}

fn requirements_in(project: &Path) -> impl Iterator<Item = PathBuf> {
    let is_a_list = |path: &PathBuf| {
        path.to_string_lossy().contains("requirements")
            && path.extension().is_some_and(|kind| kind == "txt")
    };
    entries(project)
        .chain(entries(&project.join("requirements")))
        .filter(is_a_list)
}

impl RegistrySearch {
    fn add_index_flags(&mut self, text: &str) {
        for line in text.lines().filter(|line| line.contains("index-url")) {
            self.add(line, true);
        }
    }

    /// Adds the registries named in `settings`. `is_whole` means that the child gets this text with its secrets.
    fn add(&mut self, settings: &str, is_whole: bool) {
        let mut is_a_further_index = false;
        for line in settings
            .lines()
            .filter(|line| !line.trim_start().starts_with(['#', ';']))
        {
            // pip's list of extra indexes may continue on indented lines.
            let goes_on = is_a_further_index && line.starts_with([' ', '\t']);
            is_a_further_index = goes_on || line.to_lowercase().contains("extra");
            for address in ADDRESS.find_iter(line).map(|found| found.as_str()) {
                let cleaned = clean_value(address);
                let url = url::Url::parse(cleaned.trim_start_matches("sparse+"));
                let Some(destination) = url.ok().as_ref().and_then(Destination::of_url) else {
                    continue;
                };
                let lacks_its_secret = if cleaned == address {
                    let host = destination.host.to_string();
                    self.withheld_logins
                        .split_whitespace()
                        .any(|word| word == host)
                } else {
                    !is_whole
                };
                self.found
                    .add(&destination, is_a_further_index && lacks_its_secret);
            }
        }
    }
}
