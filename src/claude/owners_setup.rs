//! The owner's configuration of the CLI: the files in its folder, and the files that those refer to.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use walkdir::WalkDir;

use super::install::claude_folder;
use crate::config::location::{expand, home};
use crate::files::{entries, read_json, text_file};
use crate::model::text::pattern;
use crate::process::environment::Environment;
use crate::process::sandbox::mount_plan::is_system_path;
use crate::process::sandbox::tools::programs::files_named_in;
use crate::process::sandbox::tools::secrets::is_secret;

/// The folders in which the CLI keeps its state and the data of other sessions.
const CLI_STATE_FOLDERS: &str = "backups chrome daemon debug downloads feedback file-history ide jobs local logs plans \
    projects rm-guard session-env sessions shell-snapshots statsig tasks teams telemetry todos traces uploads usage-data";
/// These folders always count as the owner's configuration, whatever they contain.
const OWNER_CONFIG_FOLDERS: [&str; 6] = [
    "agents",
    "commands",
    "hooks",
    "output-styles",
    "rules",
    "skills",
];
/// A name that contains one of these also indicates session data, or secrets.
const TRACES: [&str; 5] = ["cache", ".jsonl", ".log", ".db", ".env"];
const SCRIPTS: [&str; 9] = ["bash", "cjs", "jq", "js", "mjs", "py", "rb", "sh", "ts"];
/// The CLI's state file. It holds the account and the MCP servers, but also what was typed in each project.
pub const STATE_FILE: &str = ".claude.json";
pub const IMPORTS_APPROVED: &str = "hasClaudeMdExternalIncludesApproved";
/// The CLI truncates the name of a project's folder to this length, and appends a hash.
const MAX_PROJECT_NAME: usize = 200;

static SESSION_ID: LazyLock<Regex> =
    LazyLock::new(|| pattern("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
static IMPORT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)@((?:\\ |\S)+)"));

pub struct OwnersSetup {
    pub folder: PathBuf,
    pub state_file: PathBuf,
}

/// Returns null for a missing or invalid file, which the CLI ignores too.
pub(super) fn json_in(path: &Path) -> Value {
    read_json(path).ok().flatten().unwrap_or_default()
}

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Every string under `key` at any depth, whether it is the value itself or an item of a list.
fn texts_at<'a>(key: &str, json: &'a Value) -> Vec<&'a str> {
    let mut texts = Vec::from_iter(json[key].as_str());
    texts.extend(
        json[key]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str),
    );
    let values = json
        .as_object()
        .into_iter()
        .flat_map(|object| object.values());
    for inner in values.chain(json.as_array().into_iter().flatten()) {
        texts.extend(texts_at(key, inner));
    }
    texts
}

fn is_a_program(path: &Path) -> bool {
    let is_executable = path
        .metadata()
        .is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
    is_executable || is_a_script(path)
}

pub fn is_a_script(path: &Path) -> bool {
    path.extension()
        .is_some_and(|kind| SCRIPTS.iter().any(|script| kind == *script))
}

/// Everything below `path`, and `path` itself. Skips `node_modules` and `.git`.
fn files_below(path: &Path) -> impl Iterator<Item = PathBuf> {
    let all = WalkDir::new(path).into_iter();
    let own = all
        .filter_entry(|entry| entry.file_name() != "node_modules" && entry.file_name() != ".git");
    own.flatten().map(walkdir::DirEntry::into_path)
}

fn is_session_data_or_login(path: &Path) -> bool {
    let name = name_of(path);
    let has_a_refresh_token =
        || text_file::read(path).is_ok_and(|text| text.contains("\"refreshToken\""));
    SESSION_ID.is_match(&name)
        || name.ends_with(".jsonl")
        || (name.contains(".json") && path.is_file() && has_a_refresh_token())
}

/// The `.env` files within one of the [`OwnersSetup::entries`]. They hold secrets.
pub fn dotenv_files_in(entry: &Path) -> impl Iterator<Item = PathBuf> {
    files_below(entry).filter(|file| file.ends_with(".env") && file.is_file())
}

/// The scripts beside a `script`, and its project's packages.
fn companions_of(script: &Path) -> Vec<PathBuf> {
    let is_code = |path: &PathBuf| {
        is_a_script(path) || path.ends_with("lib") || path.join("__init__.py").exists()
    };
    let folder = script
        .parent()
        .filter(|folder| home().is_ok_and(|home| !home.starts_with(folder)));
    let mut found: Vec<PathBuf> = folder
        .into_iter()
        .flat_map(entries)
        .filter(is_code)
        .collect();
    let mut projects = script.ancestors().skip(1).take(3);
    if let Some(project) = projects.find(|folder| folder.join("package.json").exists()) {
        found.extend(
            ["package.json", "node_modules", "dist", "build"].map(|name| project.join(name)),
        );
    }
    found
}

impl OwnersSetup {
    pub fn of(environment: &Environment) -> Option<Self> {
        let folder = claude_folder(environment)?;
        let state_file = match environment.get("CLAUDE_CONFIG_DIR") {
            Some(_) => folder.join(STATE_FILE),
            None => folder.with_file_name(STATE_FILE),
        };
        Some(Self { folder, state_file })
    }

    /// The entries of the CLI's folder that hold neither a login nor session data. `plugins/data`
    /// counts as session data, and most other such files have a session id in their name.
    pub fn entries(&self) -> Vec<PathBuf> {
        let is_the_owners = |path: &PathBuf| {
            let name = name_of(path);
            let is_text = name.ends_with(".md") || is_a_program(path);
            let is_named_as_a_trace = CLI_STATE_FOLDERS.split(' ').any(|own| own == name)
                || TRACES.iter().any(|part| name.contains(part))
                || is_secret(&name);
            if name.starts_with('.') || name == "plugins" {
                false
            } else if OWNER_CONFIG_FOLDERS.contains(&&*name) || (is_text && path.is_file()) {
                true
            } else {
                !is_named_as_a_trace
                    && !files_below(path).any(|file| is_session_data_or_login(&file))
            }
        };
        let of_plugins =
            entries(&self.folder.join("plugins")).filter(|path| !path.ends_with("data"));
        entries(&self.folder)
            .filter(is_the_owners)
            .chain(of_plugins)
            .collect()
    }

    /// The commands of the hooks in the user's `settings.json`.
    pub fn hook_commands(&self) -> Vec<String> {
        let settings = json_in(&self.folder.join("settings.json"));
        let commands = texts_at("command", &settings["hooks"]);
        commands.into_iter().map(str::to_owned).collect()
    }

    /// The files that the configuration refers to: hook and server programs, local marketplaces, and imports in
    /// instruction files. The `checkout`'s imports count only if `is_trusted` and the owner has approved them.
    pub fn named_files(&self, checkout: &Path, is_trusted: bool) -> BTreeSet<PathBuf> {
        let state = json_in(&self.state_file);
        let project = &state["projects"][&*checkout.to_string_lossy()];
        let mut files = BTreeSet::new();
        files.extend(
            self.hook_commands()
                .iter()
                .flat_map(|command| files_named_in(command)),
        );
        for servers in [&state["mcpServers"], &project["mcpServers"]] {
            let words = [texts_at("command", servers), texts_at("args", servers)].concat();
            files.extend(
                words
                    .into_iter()
                    .map(PathBuf::from)
                    .filter(|path| path.is_absolute() && path.is_file()),
            );
        }
        files.retain(|file| is_a_program(file));
        let scripts: Vec<PathBuf> = files
            .iter()
            .filter(|file| is_a_script(file) && !is_system_path(file))
            .cloned()
            .collect();
        files.extend(scripts.iter().flat_map(|script| companions_of(script)));

        let marketplaces = json_in(&self.folder.join("plugins/known_marketplaces.json"));
        files.extend(
            texts_at("installLocation", &marketplaces)
                .into_iter()
                .map(PathBuf::from),
        );

        let mut instructions: Vec<PathBuf> = entries(&self.folder.join("rules")).collect();
        instructions.push(self.folder.join("CLAUDE.md"));
        if is_trusted && project[IMPORTS_APPROVED] == true {
            instructions.extend(
                ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"]
                    .map(|name| checkout.join(name)),
            );
        }
        while let Some(file) = instructions.pop() {
            let new = imports_of(&file)
                .into_iter()
                .filter(|import| files.insert(import.clone()));
            instructions.extend(new);
        }
        files.retain(|file| !file.starts_with(checkout));
        files
    }

    /// The folder of the CLI's auto memory for a checkout.
    pub fn memory_of(&self, checkout: &Path) -> Option<PathBuf> {
        let name = checkout
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut projects = entries(&self.folder.join("projects"));
        let project = match name.get(..MAX_PROJECT_NAME).filter(|start| *start != name) {
            Some(start) => projects.find(|project| name_of(project).starts_with(start))?,
            None => self.folder.join("projects").join(name),
        };
        Some(project.join("memory"))
    }
}

fn imports_of(file: &Path) -> Vec<PathBuf> {
    let text = text_file::read(file).unwrap_or_default();
    let mut imports = Vec::new();
    for found in IMPORT.captures_iter(&text) {
        let written = found[1].replace("\\ ", " ");
        let path = expand(Path::new(&written), file.parent().unwrap_or(file));
        // With `..` in it, two files that import each other would have ever longer paths.
        let real = |path: PathBuf| {
            if written.contains("..") {
                path.canonicalize().ok()
            } else {
                Some(path)
            }
        };
        imports.extend(path.ok().and_then(real).filter(|path| path.is_file()));
    }
    imports
}
