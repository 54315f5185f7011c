//! The systemd user unit that `service install` writes, and that `doctor` reads back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::location::config_home;
use super::{Config, secrets};
use crate::model::error::bad_input;

const WORKER_TEMPLATE: &str = include_str!("../../packaging/systemd/user/agent-worker.service");
const BOARD_TEMPLATE: &str =
    include_str!("../../packaging/systemd/user/agent-worker-board.service");
/// A proxy's URL may hold a password, so these variables are stored with the secrets.
const PROXIES: [&str; 6] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
];

pub struct Unit<'a> {
    config: &'a Config,
    template: &'static str,
    /// The subcommand that the unit runs, with its flags.
    command: String,
    pub name: String,
    pub path: PathBuf,
    pub env_file: PathBuf,
}

impl<'a> Unit<'a> {
    /// The daemon's unit.
    pub fn of(config: &'a Config) -> Result<Self> {
        Self::new(config, "agent-worker", WORKER_TEMPLATE, "run".to_owned())
    }

    pub fn of_board(config: &'a Config, port: u16, origin: Option<&str>) -> Result<Self> {
        let mut command = format!("board --quiet --port {port}");
        if let Some(origin) = origin {
            command += &format!(" --origin {}", quoted(origin));
        }
        Self::new(config, "agent-worker-board", BOARD_TEMPLATE, command)
    }

    fn new(
        config: &'a Config,
        stem: &str,
        template: &'static str,
        command: String,
    ) -> Result<Self> {
        // systemd hex-escapes the non-ASCII bytes of a unit's name.
        let escaped = |name: &String| -> String {
            name.bytes()
                .map(|byte| {
                    if byte.is_ascii() {
                        char::from(byte).into()
                    } else {
                        format!("\\x{byte:02x}")
                    }
                })
                .collect()
        };
        let name = format!(
            "{stem}{}.service",
            config
                .identity
                .as_ref()
                .map(|name| format!("@{}", escaped(name)))
                .unwrap_or_default()
        );
        let home = config_home()?;
        let env_file = home.join(format!(
            "agent-worker/{}.env",
            config.identity.as_deref().unwrap_or("config")
        ));
        Ok(Self {
            config,
            template,
            command,
            path: home.join("systemd/user").join(&name),
            name,
            env_file,
        })
    }

    /// The shipped unit file, filled in with `program`, this config and `variables`.
    pub fn text(&self, program: &Path, variables: &[(String, String)]) -> Result<String> {
        let mut words = vec![
            program.to_string_lossy(),
            "--config".into(),
            self.config.path.to_string_lossy(),
        ];
        words.extend(
            self.config
                .identity
                .iter()
                .flat_map(|name| ["--identity".into(), name.into()]),
        );
        let command: Vec<_> = words
            .iter()
            .map(|word| quoted(word).replace('$', "$$"))
            .collect();
        let mut own = vec![format!("ExecStart={} {}", command.join(" "), self.command)];
        for (name, value) in variables {
            own.push(format!(
                "Environment={}",
                quoted(&format!("{name}={value}"))
            ));
        }
        own.push(format!("EnvironmentFile=-{}", self.env_file.display()));
        if let Some(line) = own.iter().find(|line| line.contains(char::is_control)) {
            let start = line.split(char::is_control).next().unwrap_or_default();
            return Err(bad_input!(
                "a line break follows `{start}`, and a unit cannot hold one; correct that path or variable"
            ));
        }
        let own = own.join("\n").replace('%', "%%");
        let kept = self
            .template
            .lines()
            .filter(|line| !line.starts_with("Environment"));
        Ok(kept
            .map(|line| {
                format!(
                    "{}\n",
                    if line.starts_with("ExecStart=") {
                        &own
                    } else {
                        line
                    }
                )
            })
            .collect())
    }

    /// The existing env file updated with the caller's secrets, so that reinstalling loses none. `further` names
    /// additional secrets.
    pub fn env_file_text(&self, further: &[String]) -> String {
        let mut names = self.config.secret_names();
        names.extend(
            PROXIES
                .into_iter()
                .chain(further.iter().map(String::as_str)),
        );
        let fresh: Vec<_> = names
            .into_iter()
            .filter_map(|name| Some((name, secrets::read(name)?)))
            .collect();
        let old = fs::read_to_string(&self.env_file).unwrap_or_default();
        let kept = old
            .lines()
            .filter(|line| !fresh.iter().any(|(name, _)| sets(line, name)))
            .map(str::to_owned);
        kept.chain(
            fresh
                .iter()
                .map(|(name, value)| format!("{name}={}", quoted(value))),
        )
        .map(|line| line + "\n")
        .collect()
    }

    pub fn is_enabled(&self) -> bool {
        self.path
            .with_file_name("default.target.wants")
            .join(&self.name)
            .is_symlink()
    }

    /// What the installed unit and its drop-ins give the service. `None` if there is no such unit.
    pub fn installed(&self) -> Option<Installed> {
        let mut text = fs::read_to_string(&self.path).ok()?;
        let mut drop_ins: Vec<_> = fs::read_dir(self.path.with_extension("service.d"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        drop_ins.sort();
        text.extend(
            drop_ins
                .iter()
                .filter_map(|path| Some(format!("\n{}", fs::read_to_string(path).ok()?))),
        );

        let mut installed = Installed::default();
        for (key, value) in text
            .replace("%%", "%")
            .lines()
            .filter_map(|line| line.trim().split_once('='))
        {
            let words = || shlex::split(value).unwrap_or_default();
            match key {
                "ExecStart" => installed.program = words().first().map(PathBuf::from),
                "Environment" => installed.assignments.extend(words()),
                "EnvironmentFile" => {
                    let file =
                        fs::read_to_string(value.trim_start_matches('-')).unwrap_or_default();
                    installed
                        .assignments
                        .extend(file.lines().filter_map(shlex::split).flatten());
                }
                "LoadCredential" | "LoadCredentialEncrypted" => {
                    installed.assignments.push(value.replacen(':', "=", 1))
                }
                _ => {}
            }
        }
        Some(installed)
    }
}

#[derive(Default)]
pub struct Installed {
    pub program: Option<PathBuf>,
    /// `NAME=value` pairs, where later ones override earlier ones. A credential's value is its source file.
    assignments: Vec<String>,
}

impl Installed {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.assignments
            .iter()
            .rev()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }
}

fn sets(line: &str, name: &str) -> bool {
    line.split_once('=')
        .is_some_and(|(set, _)| set.trim() == name)
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))
}
