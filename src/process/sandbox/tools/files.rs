//! Finding the tools' settings, and what they have installed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::{Tools, is_listed, programs, secrets};
use crate::files::{entries, untrusted};
use crate::model::network::Registries;

const SETTINGS_ENDINGS: &str = ".cfg .conf config .gradle .ini .json .kts .properties .toml .xml .yaml .yml env rc repositories version versions";
/// The folders in which a tool keeps programs, and not caches or secrets.
const INSTALLED: &str = "aliases bin candidates installs jdks lib libexec node-versions plugins python shims \
    toolchains tools venv venvs versions";
/// An installation of Node, a virtual environment and conda may have settings of their own.
const WITHIN_AN_INSTALLATION: [&str; 3] = ["etc/npmrc", "pip.conf", ".condarc"];
const PACKAGE_ENDINGS: [&str; 2] = [".whl", ".tar.gz"];
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Carried {
    /// Each without its secrets.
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

/// `None` if its tool could not read it either.
fn read(path: &Path) -> Option<String> {
    let text = untrusted::text(&fs::canonicalize(path).ok()?, MAX_FILE_BYTES)?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

fn is_a_certificate(path: &Path) -> bool {
    read(path)
        .is_some_and(|text| text.contains("BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY"))
}

impl Tools<'_> {
    /// Some of the paths may not exist.
    pub fn files(&self) -> Result<Carried> {
        let mut carried = Carried::default();
        for path in self.usual_places() {
            self.add(&path, &mut carried)?;
        }
        for (name, value) in self
            .variables()
            .filter(|(name, _)| !name.starts_with("XDG_"))
        {
            let is_a_path = value.starts_with('/') && !name.ends_with("PATH") && name != "SHELL";
            if is_a_path && !secrets::is_secret(name) {
                self.add(Path::new(value), &mut carried)?;
            }
        }
        let on_the_path = self
            .environment
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths);
        let mut installations: Vec<PathBuf> = on_the_path
            .filter_map(|bin| Some(bin.parent()?.to_owned()))
            .collect();
        for folder in &carried.shown {
            let below = WalkDir::new(folder).max_depth(2).into_iter();
            let folders = below
                .filter_entry(|entry| entry.file_type().is_dir() && entry.file_name() != "lib");
            installations.extend(folders.flatten().map(walkdir::DirEntry::into_path));
        }
        for installation in installations.iter().filter(|folder| folder.is_absolute()) {
            for name in WITHIN_AN_INSTALLATION {
                self.add_settings(&installation.join(name), &mut carried)?;
            }
        }
        let folders = self.environment.get("SSL_CERT_DIR").into_iter();
        carried
            .shown
            .extend(folders.flat_map(std::env::split_paths));
        Ok(carried)
    }

    fn usual_places(&self) -> Vec<PathBuf> {
        let Some(home) = self.home() else {
            return Vec::new();
        };
        let is_a_tools = |path: &PathBuf, name: &str| {
            self.names().any(|tool| tool == name) && path.is_dir()
                || self.is_named_for_one(name) && is_settings(path)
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
    fn add(&self, path: &Path, carried: &mut Carried) -> Result<()> {
        if self.home().is_some_and(|home| home.starts_with(path)) {
            return Ok(());
        }
        if programs::is_one_installation(path) || is_a_certificate(path) {
            carried.shown.insert(path.to_owned());
            return Ok(());
        }
        if is_settings(path) {
            return self.add_settings(path, carried);
        }
        for entry in entries(path).filter(|entry| !name_of(entry).starts_with('.')) {
            let name = name_of(&entry);
            if is_listed(INSTALLED, name) && entry.is_dir() || is_a_package(&entry) {
                carried.shown.insert(entry);
            } else if is_settings(&entry) {
                self.add_settings(&entry, carried)?;
            } else if name.ends_with(".d") || name == "NuGet" {
                for file in entries(&entry).filter(|file| is_settings(file)) {
                    self.add_settings(&file, carried)?;
                }
            }
        }
        Ok(())
    }

    fn add_settings(&self, path: &Path, carried: &mut Carried) -> Result<()> {
        let Some(text) = read(path) else {
            return Ok(());
        };
        ensure!(
            path.metadata()?.len() <= MAX_FILE_BYTES,
            "{} is larger than the limit of 1 MiB for a tool's settings; shorten it, or move it away",
            path.display()
        );
        let cleaned = secrets::clean_file(&text);
        for named in cleaned.lines().filter_map(path_named_in) {
            carried
                .shown
                .extend(entries(&named).filter(|entry| is_a_package(entry)));
            carried
                .shown
                .extend(is_a_certificate(&named).then_some(named));
        }
        carried
            .settings
            .insert(path.to_owned(), self.with_paths_moved(&cleaned));
        Ok(())
    }

    /// Those that the variables and these files of `settings` name. A file is `is_whole` inside if it was
    /// granted.
    pub fn registries<'p>(&self, settings: impl Iterator<Item = (&'p Path, bool)>) -> Registries {
        let mut registries = Registries::default();
        for (name, value) in self.variables() {
            let is_whole = !self.environment.is_inherited(name);
            secrets::note_registries(&format!("{name}={value}"), is_whole, &mut registries);
        }
        for (path, is_whole) in settings {
            secrets::note_registries(&read(path).unwrap_or_default(), is_whole, &mut registries);
        }
        registries
    }
}

fn is_a_package(path: &Path) -> bool {
    PACKAGE_ENDINGS
        .iter()
        .any(|ending| name_of(path).ends_with(ending))
}

/// The value of a setting, if that is a path.
fn path_named_in(line: &str) -> Option<PathBuf> {
    let (_, value) = line.trim().split_once(['=', ' '])?;
    programs::path_named(value.trim_matches(['=', ' ', '"', '\'']))
}
