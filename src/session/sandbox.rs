//! What the CLI needs inside a sandbox: its program, its login, its settings and its service.

use std::path::{Path, PathBuf};

use super::install::claude_folder;
use crate::config::Config;
use crate::config::variables::{BASE_URL, LOGIN_TOKEN};
use crate::files::entries;
use crate::model::network::{Destination, HostRule};
use crate::process::environment::Environment;
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::view::{Surroundings, View};
use crate::process::sandbox::{CLAUDE_FOLDER, Confinement};

/// The second refreshes a login.
const SERVICE: [&str; 2] = ["api.anthropic.com", "platform.claude.com"];
/// Of the CLI's folder, what its owner has set up. The rest is the login and other sessions' traces.
const SETTINGS: [&str; 9] = [
    "agents",
    "commands",
    "hooks",
    "output-styles",
    "plugins",
    "rules",
    "scripts",
    "settings.json",
    "skills",
];
/// The CLI reads these in each folder above its own.
const INSTRUCTIONS: [&str; 5] = [
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".mcp.json",
    "CLAUDE.local.md",
    "CLAUDE.md",
];
const LOGIN_FILE: &str = ".credentials.json";
/// Besides the account and the MCP servers, it holds what was typed in each project.
const STATE_FILE: &str = ".claude.json";
const PROJECT_KEYS: [&str; 5] = [
    "disabledMcpServers",
    "disabledMcpjsonServers",
    "enabledMcpjsonServers",
    "hasTrustDialogAccepted",
    "mcpServers",
];

pub struct Cli<'a> {
    pub config: &'a Config,
    /// As it would be with no sandbox.
    pub outside: &'a Environment,
    pub program: Option<&'a Path>,
    pub cwd: &'a Path,
}

impl Cli<'_> {
    /// Changes nothing if the sandbox is off.
    pub fn equip(&self, confinement: &mut Confinement) {
        let Confinement {
            environment,
            enclosure: Some(enclosure),
        } = confinement
        else {
            return;
        };
        let surroundings = Surroundings::of(self.config);
        let mut view = View::further(&surroundings);
        if let Some(program) = self.program {
            view.show_program(program);
        }
        if let Some(folder) = claude_folder(self.outside) {
            self.show_own_folder(&folder, &mut view);
        }
        // What the child may write, it may go on writing.
        let is_open = |folder: &&Path| {
            let mut open = enclosure
                .mounts
                .iter()
                .filter(|mount| mount.content == Content::Writable);
            open.any(|mount| folder.starts_with(&mount.at))
        };
        for folder in self
            .cwd
            .ancestors()
            .skip(1)
            .filter(|folder| !is_open(folder))
        {
            INSTRUCTIONS
                .iter()
                .for_each(|name| view.show(&folder.join(name)));
        }
        enclosure.mounts.extend(view.into_mounts());

        if let Some(token) = self.outside.get(LOGIN_TOKEN) {
            environment.set(LOGIN_TOKEN, token);
        }
        // Its program is read-only.
        environment.set("DISABLE_AUTOUPDATER", "1");
        if let Some(network) = &mut enclosure.network {
            network.service = self.service();
        }
    }

    fn show_own_folder(&self, folder: &Path, view: &mut View) {
        let inside = Path::new(CLAUDE_FOLDER);
        // `CLAUDE.md` may import the Markdown files beside it.
        let is_wanted = |path: &PathBuf| {
            SETTINGS.iter().any(|name| path.ends_with(name))
                || path.extension().is_some_and(|kind| kind == "md")
        };
        for path in entries(folder).filter(is_wanted) {
            // They are at their own paths too, by which settings and plugins name each other.
            view.show(&path);
            // A skill or an agent is often a link into a folder of dotfiles.
            entries(&path)
                .filter(|entry| entry.is_symlink())
                .for_each(|link| view.show(&link));
            view.put(
                inside.join(path.file_name().unwrap_or_default()),
                Content::Link(path),
            );
        }
        // The CLI writes a refreshed login in place, if it cannot replace the file.
        if self.outside.get(LOGIN_TOKEN).is_none() && folder.join(LOGIN_FILE).is_file() {
            view.put(
                inside.join(LOGIN_FILE),
                Content::WritableFrom(folder.join(LOGIN_FILE)),
            );
        }
        let from = match self.outside.get("CLAUDE_CONFIG_DIR") {
            Some(_) => folder.join(STATE_FILE),
            None => folder.with_file_name(STATE_FILE),
        };
        view.put(
            inside.join(STATE_FILE),
            Content::Excerpt {
                from,
                keys: self.state_keys(),
            },
        );
    }

    fn state_keys(&self) -> Vec<Vec<String>> {
        let mut keys: Vec<Vec<String>> = ["hasCompletedOnboarding", "mcpServers", "oauthAccount"]
            .map(|key| vec![key.to_owned()])
            .into();
        let projects: Vec<PathBuf> = self
            .config
            .repository_of(self.cwd)
            .into_iter()
            .chain([self.cwd.to_owned()])
            .collect();
        for project in projects {
            let project = project.to_string_lossy();
            keys.extend(
                PROJECT_KEYS.map(|key| ["projects", &project, key].map(str::to_owned).into()),
            );
        }
        keys
    }

    fn service(&self) -> Vec<HostRule> {
        let own = self.outside.get(BASE_URL).and_then(|url| {
            let url = url::Url::parse(url).ok()?;
            Destination::new(url.host_str()?, url.port_or_known_default()?)
        });
        let usual = SERVICE
            .iter()
            .filter_map(|host| Destination::new(host, 443));
        usual.chain(own).map(HostRule::exactly).collect()
    }
}
