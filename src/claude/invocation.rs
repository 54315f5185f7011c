//! The command line and the files that start a session.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::folder::RunFolder;
use super::hook_settings::hook_settings;
use super::pins::pins;
use super::servers;
use super::symptoms::Expectations;
use crate::files::write_plain;
use crate::model::cost::Cost;
use crate::model::plan::Plan;
use crate::model::run::Run;
use crate::model::settings::{PermissionMode, Settings};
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

/// All that the session has which gives a second opinion, besides its `finding` tool.
const READING_TOOLS: &str = "Read,Glob,Grep";

/// What a session is there for.
#[derive(Clone, Copy)]
pub enum Role {
    /// With `remind`, it is reminded once if it is about to stop without a journal entry.
    Author { remind: bool },
    /// It gives a second opinion, and has `spent` this much on it so far.
    Reader { spent: Cost },
}

/// What a session may still use.
struct Allowance {
    turns: u64,
    usd: Option<f64>,
    time: Duration,
}

pub struct Invocation<'a> {
    pub claude: &'a Path,
    pub claude_folder: Option<&'a Path>,
    pub run: &'a Run,
    pub folder: &'a RunFolder,
    pub environment: &'a Environment,
    pub prompt: &'a str,
    pub role: Role,
    pub allow_overage: bool,
}

impl Invocation<'_> {
    /// Writes the session's files, and returns its description for a keeper.
    pub fn write(&self) -> Result<Spec> {
        let settings = &self.run.plan.settings;
        let mut pins = pins(self.environment, self.claude_folder, self.run.folder());
        pins.env.extend(switches(settings));
        if self.is_a_readers() {
            // The author's session may have left its own account there.
            pins.env
                .insert("CLAUDE_CODE_DISABLE_AUTO_MEMORY".to_owned(), "1".to_owned());
        }
        self.write_settings(&pins.env)?;
        self.write_mcp_config()?;
        let prompt = self.folder.prompt(self.run.attempts.count + 1);
        write_plain(&prompt, self.prompt)?;

        let mut argv = self.argv();
        if let Some(name) = pins.unpinnable.filter(|_| !self.is_a_readers()) {
            tracing::warn!(
                "{} sets {name} in its Claude settings, so its settings and skills are left out; remove it there",
                self.run.workplace.display()
            );
            argv.push("--setting-sources=user".to_owned());
        }
        Ok(Spec {
            stdin: Some(prompt),
            silence_limit: Some(settings.stall),
            session: Some(json!(self.expectations())),
            ..Spec::new(argv, self.run.folder(), self.allowance().time)
        })
    }

    fn is_a_readers(&self) -> bool {
        matches!(self.role, Role::Reader { .. })
    }

    fn own_folder(&self) -> RunFolder {
        self.folder.of_next_session(self.run)
    }

    /// The limits are meant for the whole run, but the CLI counts afresh each time it starts. So it
    /// is given what earlier attempts have left. All of a run's sessions share its budget, and each
    /// has turns and time of its own.
    fn allowance(&self) -> Allowance {
        let Run {
            plan,
            attempts,
            record,
            cost,
            ..
        } = self.run;
        let used = cost.unwrap_or_default();
        let mut usd = plan
            .settings
            .max_budget_usd
            .map(|budget| budget - used.budgeted());
        let (turns, ran) = match self.role {
            Role::Author { .. } => {
                let of_readers = record
                    .second_opinion
                    .as_ref()
                    .and_then(|opinion| opinion.cost);
                (
                    used.turns
                        .saturating_sub(of_readers.unwrap_or_default().turns),
                    attempts.ran,
                )
            }
            Role::Reader { spent } => {
                let budget = plan
                    .terms
                    .second_opinion
                    .as_ref()
                    .and_then(|opinion| opinion.max_budget_usd);
                let own = budget.map(|budget| budget - spent.budgeted());
                usd = usd.into_iter().chain(own).reduce(f64::min);
                let ran = attempts
                    .consultation
                    .as_ref()
                    .map(|consultation| consultation.ran);
                (spent.turns, ran.unwrap_or_default())
            }
        };
        Allowance {
            turns: u64::from(plan.settings.max_turns).saturating_sub(turns),
            usd,
            time: plan.settings.timeout.saturating_sub(ran),
        }
    }

    /// One wrongly typed value would make the CLI drop this whole file without a word.
    fn write_settings(&self, variables: &BTreeMap<String, String>) -> Result<()> {
        let hooks = match self.role {
            Role::Author { remind } => hook_settings(self.run, self.folder, remind)?,
            Role::Reader { .. } => json!({}),
        };
        let settings = json!({
            // These two override other settings, which could switch the author's guard off, have a
            // hook of the reader's change a file, or supply an API key.
            "disableAllHooks": self.is_a_readers(),
            "apiKeyHelper": "",
            "env": variables,
            "hooks": hooks,
        });
        write_plain(&self.own_folder().settings(), settings.to_string())
    }

    fn write_mcp_config(&self) -> Result<()> {
        let folder = self.own_folder().path().to_string_lossy().into_owned();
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
        write_plain(&self.own_folder().mcp_config(), config.to_string())
    }

    /// Besides the worker's own.
    fn allowed_tools(&self) -> &[String] {
        match self.role {
            Role::Author { .. } => &self.run.plan.settings.allowed_tools,
            // Reading within its folders needs no leave, and this would grant it everywhere.
            Role::Reader { .. } => &[],
        }
    }

    fn expectations(&self) -> Expectations {
        let mut servers = servers::named_in(self.allowed_tools());
        servers.push(MCP_SERVER.to_owned());
        Expectations {
            guarded: (!self.is_a_readers()).then(|| self.run.id.clone()),
            allow_overage: self.allow_overage,
            servers,
        }
    }

    fn argv(&self) -> Vec<String> {
        let Plan {
            settings, terms, ..
        } = &self.run.plan;
        let (folder, allowance) = (self.own_folder(), self.allowance());
        let (mode, own_model) = match self.role {
            Role::Author { .. } => (settings.permission_mode, None),
            Role::Reader { .. } => {
                let model = terms
                    .second_opinion
                    .as_ref()
                    .and_then(|opinion| opinion.model.as_ref());
                (PermissionMode::DontAsk, model)
            }
        };
        let mut argv = vec![self.claude.to_string_lossy().into_owned()];
        argv.extend(["-p", "--output-format", "stream-json", "--verbose"].map(str::to_owned));

        let mut add = |flag: &str, value: String| argv.extend([flag.to_owned(), value]);
        if self.run.attempts.interruption.is_some() {
            add("--resume", self.run.next_session());
        } else {
            add("--session-id", self.run.next_session());
        }
        add("--permission-mode", mode.to_string());
        // The CLI takes zero for neither.
        add("--max-turns", allowance.turns.max(1).to_string());
        if let Some(usd) = allowance.usd {
            add("--max-budget-usd", usd.max(MIN_BUDGET_USD).to_string());
        }
        if let Some(model) = own_model.or(settings.model.as_ref()) {
            add("--model", model.clone());
        }
        add(
            "--settings",
            folder.settings().to_string_lossy().into_owned(),
        );

        // A flag that takes a list is joined to it with `=`, or it would swallow the next argument.
        let mut allowed = vec![format!("mcp__{MCP_SERVER}")];
        allowed.extend_from_slice(self.allowed_tools());
        argv.push(format!("--mcp-config={}", folder.mcp_config().display()));
        argv.push(format!("--allowedTools={}", allowed.join(",")));
        argv.push(format!(
            "--disallowedTools={WAKE_UP_TOOLS},{WORKTREE_TOOLS}"
        ));
        // Keeps the system blocks the same in every workplace, so that runs share a cache.
        argv.push("--exclude-dynamic-system-prompt-sections".to_owned());
        let mut attachments = vec![self.folder.attachments()];
        if self.is_a_readers() {
            argv.push(format!("--tools={READING_TOOLS}"));
            // The workplace's settings, instructions and servers are the author's to write.
            argv.extend(["--setting-sources=user", "--strict-mcp-config"].map(str::to_owned));
            attachments.push(folder.attachments());
        }
        attachments.retain(|folder| folder.is_dir());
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
        // Otherwise a connector that is slow to be listed is missing from the session.
        ("MCP_CONNECTION_NONBLOCKING", "0"),
        ("BASH_DEFAULT_TIMEOUT_MS", &tool_timeout),
        ("BASH_MAX_TIMEOUT_MS", &tool_timeout),
    ];
    switches
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
