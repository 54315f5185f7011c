//! Finding the tools' settings, and what they have installed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{BuildTools, is_listed, programs, secrets};
use crate::files::{entries, untrusted};

const SETTINGS_ENDINGS: &str = ".cfg .conf config .gradle .ini .json .kts .properties .toml .xml .yaml .yml env rc repositories version versions";
/// The folders in which a tool keeps programs, and not caches or secrets.
const INSTALLED: &str = "aliases bin candidates installs jdks lib libexec node-versions plugins python shims \
    toolchains tools venv venvs versions";
/// Settings files that may be inside an installation of Node, Maven or conda, or in a virtual environment.
const WITHIN_AN_INSTALLATION: [&str; 5] = [
    "etc/npmrc",
    "conf/settings.xml",
    ".condarc",
    "conda-meta/state",
    "pip.conf",
];
const PACKAGE_ENDINGS: [&str; 2] = [".whl", ".tar.gz"];
pub(super) const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Carried {
    /// The text of each settings file, with its secrets removed.
    pub settings: BTreeMap<PathBuf, String>,
    /// Files and folders that hold no secret, and are shown as they are.
    pub shown: BTreeSet<PathBuf>,
}

fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn is_settings(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    let has_the_ending = SETTINGS_ENDINGS
        .split(' ')
        .any(|ending| name.ends_with(ending));
    has_the_ending && !secrets::is_secret(&name) && !name.contains(".env") && path.is_file()
}

/// Reads a settings file. `None` if it is unreadable, in which case its tool could not read it either.
pub(super) fn read(path: &Path) -> Option<String> {
    let text = untrusted::text(&fs::canonicalize(path).ok()?, MAX_BYTES)?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

fn is_a_certificate(path: &Path) -> bool {
    read(path)
        .is_some_and(|text| text.contains("BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY"))
}

impl BuildTools<'_> {
    /// Finds the tools' settings and installations. Some of the returned paths may not exist.
    pub fn files(&self) -> Carried {
        let mut carried = Carried::default();
        for path in self.usual_places() {
            self.add(&path, &mut carried);
        }
        for (name, value) in self.variables() {
            self.add_named_by(name, value, &mut carried);
        }
        for installation in self.installations(&carried) {
            for name in WITHIN_AN_INSTALLATION {
                self.add_settings(&installation.join(name), &mut carried);
            }
        }
        carried
    }

    fn add_named_by(&self, variable: &str, value: &str, carried: &mut Carried) {
        let (name, path) = (variable.to_uppercase(), Path::new(value));
        if name == "SSL_CERT_DIR" {
            carried.shown.extend(std::env::split_paths(value));
        } else if name.starts_with("XDG_")
            || name.ends_with("PATH")
            || name == "SHELL"
            || secrets::is_secret(&name)
        {
            // Skip these variables: each points to far more than one tool's files.
        } else if !path.is_absolute() {
            // A list of options, as in `JAVA_OPTS`. An option's value may contain spaces.
            value
                .split(" -")
                .for_each(|option| add_named_in(option, carried));
        } else if path.is_file()
            && ["CONFIG", "CONFIG_FILE", "RC", "SETTINGS"]
                .iter()
                .any(|end| name.ends_with(end))
        {
            self.add_settings(path, carried);
        } else {
            self.add(path, carried);
        }
    }

    /// The mounted folders in which a program may be installed.
    fn installations(&self, carried: &Carried) -> Vec<PathBuf> {
        let bins = programs::folders(self.environment);
        let mut found: Vec<PathBuf> = bins
            .iter()
            .filter_map(|bin| Some(bin.parent()?.to_owned()))
            .collect();
        found.retain(|prefix| prefix.is_absolute());
        let whole: Vec<PathBuf> = found
            .iter()
            .filter(|prefix| programs::is_one_installation(prefix))
            .cloned()
            .collect();
        for folder in carried.shown.iter().chain(&whole) {
            let below = WalkDir::new(folder).max_depth(2).into_iter();
            let folders = below.filter_entry(|entry| {
                entry.file_type().is_dir()
                    && entry.file_name() != "lib"
                    && entry.file_name() != "pkgs"
            });
            found.extend(folders.flatten().map(walkdir::DirEntry::into_path));
        }
        found
    }

    fn usual_places(&self) -> Vec<PathBuf> {
        let Some(home) = self.home() else {
            return Vec::new();
        };
        let is_a_tools = |path: &PathBuf, name: &str| {
            self.names().any(|tool| tool == name) && path.is_dir()
                || self.is_named_after_a_tool(name) && is_settings(path)
        };
        let mut places: Vec<PathBuf> = entries(home).collect();
        places.retain(|path| {
            name_of(path)
                .strip_prefix('.')
                .is_some_and(|name| is_a_tools(path, name))
        });
        for (variable, usual) in [
            ("XDG_CONFIG_HOME", ".config"),
            ("XDG_DATA_HOME", ".local/share"),
        ] {
            let folder = self
                .environment
                .get(variable)
                .map_or(home.join(usual), PathBuf::from);
            places.extend(entries(&folder).filter(|path| is_a_tools(path, name_of(path))));
        }
        // Where `pip install --user` and its like put their libraries.
        places.push(home.join(".local"));
        places
    }

    /// `path` is a file or a folder of a tool.
    fn add(&self, path: &Path, carried: &mut Carried) {
        if self.home().is_some_and(|home| home.starts_with(path)) {
            return;
        }
        if programs::is_one_installation(path) || is_a_certificate(path) {
            carried.shown.insert(path.to_owned());
            return;
        }
        if is_settings(path) {
            return self.add_settings(path, carried);
        }
        for entry in entries(path).filter(|entry| !name_of(entry).starts_with('.')) {
            let name = name_of(&entry);
            if is_listed(INSTALLED, name) && entry.is_dir() || is_a_package(&entry) {
                carried.shown.insert(entry);
            } else if is_settings(&entry) {
                self.add_settings(&entry, carried);
            } else if name.ends_with(".d") || name == "NuGet" {
                for file in entries(&entry).filter(|file| is_settings(file)) {
                    self.add_settings(&file, carried);
                }
            }
        }
    }

    fn add_settings(&self, path: &Path, carried: &mut Carried) {
        let Some(text) = read(path) else {
            return;
        };
        let is_whole = path.metadata().is_ok_and(|file| file.len() <= MAX_BYTES);
        let cleaned = if is_whole {
            secrets::clean_file(&text)
        } else {
            secrets::UNREADABLE.to_owned()
        };
        cleaned.lines().for_each(|line| add_named_in(line, carried));
        carried
            .settings
            .insert(path.to_owned(), self.with_sandbox_paths(&cleaned));
    }
}

fn is_a_package(path: &Path) -> bool {
    PACKAGE_ENDINGS
        .iter()
        .any(|ending| name_of(path).ends_with(ending))
}

/// Adds the certificates or the packages that one `setting` names.
fn add_named_in(setting: &str, carried: &mut Carried) {
    let Some((key, value)) = setting.trim().split_once(['=', ' ']) else {
        return;
    };
    let Some(path) = programs::path_named(value.trim_matches(['=', ' ', '"', '\''])) else {
        return;
    };
    carried
        .shown
        .extend(entries(&path).filter(|entry| is_a_package(entry)));
    if key.ends_with(".trustStore") || is_a_certificate(&path) {
        carried.shown.insert(path);
    }
}
