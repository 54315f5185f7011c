//! The CLI as it is installed on this machine: its program and its own folder.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::model::run::Run;
use crate::model::text::shell_word;
use crate::process::child::{Exit, ExitStatus};
use crate::process::environment::Environment;

/// Looks up the CLI's path afresh. The error tells the operator what to do if it is missing.
pub fn find_claude(config: &Config, environment: &Environment) -> Result<PathBuf, String> {
    environment.find(&config.claude_bin, Path::new("/")).ok_or_else(|| {
        format!(
            "cannot find the program `{}` (PATH is {}); install Claude Code, or set `claude_bin` to its full path",
            config.claude_bin.display(),
            environment.get("PATH").unwrap_or_default(),
        )
    })
}

/// The CLI's own folder: its login, its user settings and its transcripts.
pub fn claude_folder(environment: &Environment) -> Option<PathBuf> {
    match environment.get("CLAUDE_CONFIG_DIR") {
        Some(folder) => Some(PathBuf::from(folder)),
        None => Some(Path::new(environment.get("HOME")?).join(".claude")),
    }
}

/// Whether the CLI exited because it is broken or rejected the worker's command line.
pub fn refused_to_start(exit: &Exit) -> bool {
    const COMPLAINTS: [&str; 2] = ["unknown option", "cannot be used with root"];
    match exit.status {
        // The shell's exit codes for a program that is not executable or not found.
        ExitStatus::Code(126 | 127) => true,
        ExitStatus::Code(_) => COMPLAINTS.iter().any(|words| exit.stderr.contains(words)),
        _ => false,
    }
}

/// The shell command with which a person resumes the run's conversation.
pub fn reopen_command(run: &Run, config: &Config) -> Option<String> {
    let folder = quoted(run.folder())?;
    let login = match &config.claude_config_dir {
        Some(login_folder) => format!("CLAUDE_CONFIG_DIR={} ", quoted(login_folder)?),
        None => String::new(),
    };
    // Hooks and servers that a sandboxed session has put in its folder must not start outside.
    let flags = if run.plan.terms.sandbox.enabled {
        " --setting-sources=user --strict-mcp-config"
    } else {
        ""
    };
    Some(format!(
        "cd {folder} && {login}claude --resume {}{flags}",
        run.id
    ))
}

fn quoted(path: &Path) -> Option<String> {
    path.to_str().map(shell_word)
}
