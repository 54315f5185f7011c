//! The command line and the files that start a session.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::folder::RunFolder;
use super::hook_settings::hook_settings;
use super::pins::pins;
use super::servers;
use super::symptoms::Expectations;
use crate::files::write_plain;
use crate::model::run::Run;
use crate::model::settings::Settings;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::process::own_path;

pub(super) const MCP_SERVER: &str = "worker";

/// Stands in for a budget that is used up, since the CLI needs a positive one.
const MIN_BUDGET_USD: f64 = 0.0001;

/// Each of these lets a session promise to go on later, when nobody will be there to wake it.
const WAKE_UP_TOOLS: &str =
    "CronCreate,CronDelete,CronList,Monitor,RemoteTrigger,ScheduleWakeup,Workflow";

/// With these a session would work in a folder of which no diff is made, and which no check sees.
const WORKTREE_TOOLS: &str = "EnterWorktree,ExitWorktree";
/// The flags below that `claude --help` lists. (`--max-turns` works, but is not listed.)
pub(super) const LISTED_FLAGS: [&str; 15] = [
    "--print",
    "--output-format",
    "--verbose",
    "--session-id",
    "--resume",
    "--permission-mode",
    "--settings",
    "--setting-sources",
    "--mcp-config",
    "--allowedTools",
    "--disallowedTools",
    "--exclude-dynamic-system-prompt-sections",
    "--model",
    "--max-budget-usd",
    "--add-dir",
];

pub struct Invocation<'a> {
    pub claude: &'a Path,
    pub claude_folder: Option<&'a Path>,
    pub run: &'a Run,
    pub folder: &'a RunFolder,
    pub environment: &'a Environment,
    pub prompt: &'a str,
    /// Remind the session once if it is about to stop without a journal entry.
    pub remind: bool,
    pub allow_overage: bool,
}

impl Invocation<'_> {
    /// Writes the session's files, and returns its description for a keeper.
    pub fn write(&self) -> Result<Spec> {
        let settings = &self.run.plan.settings;
        let mut pins = pins(self.environment, self.claude_folder, self.run.folder());
        pins.env.extend(switches(settings));
        self.write_settings(&pins.env)?;
        self.write_mcp_config()?;
        let prompt = self.folder.prompt(self.run.attempts.count + 1);
        write_plain(&prompt, self.prompt)?;

        let mut argv = self.argv();
        if let Some(name) = pins.unpinnable {
            tracing::warn!(
                "{} sets {name} in its Claude settings, so its settings and skills are left out; remove it there",
                self.run.workplace.display()
            );
            argv.push("--setting-sources=user".to_owned());
        }
        let time_left = settings.timeout.saturating_sub(self.run.attempts.ran);
        Ok(Spec {
            stdin: Some(prompt),
            silence_limit: Some(settings.stall),
            session: Some(json!(self.expectations())),
            ..Spec::new(argv, self.run.folder(), time_left)
        })
    }

    /// One wrongly typed value would make the CLI drop this whole file without a word.
    fn write_settings(&self, variables: &BTreeMap<String, String>) -> Result<()> {
        let settings = json!({
            // These two override a workplace's settings, which could switch the guard off or
            // supply an API key.
            "disableAllHooks": false,
            "apiKeyHelper": "",
            "env": variables,
            "hooks": hook_settings(self.run, self.folder, self.remind)?,
        });
        write_plain(&self.folder.settings(), settings.to_string())
    }

    fn write_mcp_config(&self) -> Result<()> {
        let folder = self.folder.path().to_string_lossy().into_owned();
        let mut arguments = vec!["__mcp".to_owned(), folder];
        for field in &self.run.plan.terms.evidence {
            arguments.push(format!("--require={field}"));
        }
        let server = json!({
            "type": "stdio",
            "command": own_path()?.to_string_lossy(),
            "args": arguments,
            // Otherwise the model would have to search for the tools before it could call them.
            "alwaysLoad": true,
        });
        let config = json!({ "mcpServers": { MCP_SERVER: server } });
        write_plain(&self.folder.mcp_config(), config.to_string())
    }

    fn expectations(&self) -> Expectations {
        let mut servers = servers::named_in(&self.run.plan.settings.allowed_tools);
        servers.push(MCP_SERVER.to_owned());
        Expectations {
            guarded: Some(self.run.id.clone()),
            allow_overage: self.allow_overage,
            servers,
        }
    }

    fn argv(&self) -> Vec<String> {
        let settings = &self.run.plan.settings;
        let mut argv = vec![self.claude.to_string_lossy().into_owned()];
        argv.extend(["-p", "--output-format", "stream-json", "--verbose"].map(str::to_owned));

        let mut add = |flag: &str, value: String| argv.extend([flag.to_owned(), value]);
        if self.run.attempts.interruption.is_some() {
            add("--resume", self.run.id.clone());
        } else {
            add("--session-id", self.run.id.clone());
        }
        add("--permission-mode", settings.permission_mode.to_string());
        // The limits are meant for the whole run, but the CLI counts afresh each time it starts. So
        // it is given what earlier attempts have left, and never zero.
        let used = self.run.cost.unwrap_or_default();
        let turns_left = u64::from(settings.max_turns).saturating_sub(used.turns);
        add("--max-turns", turns_left.max(1).to_string());
        if let Some(budget) = settings.max_budget_usd {
            let usd_left = budget - used.budgeted();
            add("--max-budget-usd", usd_left.max(MIN_BUDGET_USD).to_string());
        }
        if let Some(model) = &settings.model {
            add("--model", model.clone());
        }
        add(
            "--settings",
            self.folder.settings().to_string_lossy().into_owned(),
        );

        // A flag that takes a list is joined to it with `=`, or it would swallow the next argument.
        let mut allowed = vec![format!("mcp__{MCP_SERVER}")];
        allowed.extend_from_slice(&settings.allowed_tools);
        argv.push(format!(
            "--mcp-config={}",
            self.folder.mcp_config().display()
        ));
        argv.push(format!("--allowedTools={}", allowed.join(",")));
        argv.push(format!(
            "--disallowedTools={WAKE_UP_TOOLS},{WORKTREE_TOOLS}"
        ));
        // Keeps the system blocks the same in every workplace, so that runs share a cache.
        argv.push("--exclude-dynamic-system-prompt-sections".to_owned());
        let attachments = Some(self.folder.attachments()).filter(|folder| folder.is_dir());
        for folder in self.run.given_folders().chain(&attachments) {
            argv.push(format!("--add-dir={}", folder.display()));
        }
        argv
    }
}

/// The CLI's switches for an unattended run. They go into its environment and into its settings:
/// some are read before any settings file, and a workplace's settings would override the others.
pub fn switches(settings: &Settings) -> BTreeMap<String, String> {
    let tool_timeout = settings.tool_timeout.as_millis().max(1).to_string();
    let switches = [
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        ("CLAUDE_CODE_DISABLE_CRON", "1"),
        // Otherwise `@path` in a task's text inlines that file, from anywhere on the machine.
        ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1"),
        ("BASH_DEFAULT_TIMEOUT_MS", &tool_timeout),
        ("BASH_MAX_TIMEOUT_MS", &tool_timeout),
    ];
    switches
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
