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

/// Passed when the budget is used up, since the CLI needs a positive number.
const MIN_BUDGET_USD: f64 = 0.0001;

/// These tools let a session schedule work for later, when nothing will be there to wake it.
const WAKE_UP_TOOLS: &str =
    "CronCreate,CronDelete,CronList,Monitor,RemoteTrigger,ScheduleWakeup,Workflow";

/// These tools would move a session to a folder that neither the diff nor the checks cover.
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

/// The only tools of a second opinion or a plan, besides the worker's own.
const READING_TOOLS: &str = "Read,Glob,Grep";
/// A plan gets these too, if tasks do.
const WEB_TOOLS: &str = "WebFetch,WebSearch";

/// What a session is there for.
#[derive(Clone, Copy)]
pub enum Role {
    /// Does the work. With `remind`, it is reminded once if it is about to stop without a journal entry.
    Author { remind: bool },
    /// Gives a second opinion. `spent` is what that opinion has cost so far.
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
    /// Writes the session's files, and returns the spec from which a keeper starts it.
    pub fn write(&self) -> Result<Spec> {
        let settings = &self.run.plan.settings;
        let mut pins = pins(self.environment, self.claude_folder, self.run.folder());
        pins.env.extend(switches(settings));
        if self.is_a_readers() {
            // The author's session may have written its own view of the work to auto memory.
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

    /// A session that can only read has no hook, no server of its owner's, and no tool that writes.
    fn only_reads(&self) -> bool {
        self.is_a_readers() || self.run.plan.is_planning
    }

    fn own_folder(&self) -> RunFolder {
        self.folder.of_next_session(self.run)
    }

    /// The limits cover the whole run, but the CLI counts from zero at each start, so it is given what earlier
    /// attempts have left. A run's sessions share its budget, but each has its own turns and time.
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

    /// One value of the wrong type would make the CLI silently ignore this whole file.
    fn write_settings(&self, variables: &BTreeMap<String, String>) -> Result<()> {
        let hooks = match self.role {
            Role::Author { remind } if !self.only_reads() => {
                hook_settings(self.run, self.folder, remind)?
            }
            _ => json!({}),
        };
        let settings = json!({
            // These two keys override other settings files, which could disable the author's guard,
            // run a hook that changes files in the reader's session, or supply an API key.
            "disableAllHooks": self.only_reads(),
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

    /// The tools to allow in addition to the worker's MCP tools.
    fn allowed_tools(&self) -> Vec<String> {
        let mut tools = self.run.plan.settings.allowed_tools.clone();
        // A session needs no permission to read its own folders. Allowing `Read` would let it read anywhere.
        if self.only_reads() {
            let is_of_the_web =
                |tool: &String| WEB_TOOLS.split(',').any(|name| tool.starts_with(name));
            tools.retain(|tool| !self.is_a_readers() && is_of_the_web(tool));
        }
        tools
    }

    fn expectations(&self) -> Expectations {
        let mut servers = servers::named_in(&self.allowed_tools());
        servers.push(MCP_SERVER.to_owned());
        Expectations {
            guarded: (!self.only_reads()).then(|| self.run.id.clone()),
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
            Role::Author { .. } if self.only_reads() => (PermissionMode::DontAsk, None),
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
        // Neither `--max-turns` nor `--max-budget-usd` can be given zero.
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
        allowed.extend(self.allowed_tools());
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
            // The author could have edited the workplace's settings, instructions and servers, so skip them.
            argv.extend(["--setting-sources=user", "--strict-mcp-config"].map(str::to_owned));
            attachments.push(folder.attachments());
        } else if self.only_reads() {
            let web = if self.allowed_tools().is_empty() {
                ""
            } else {
                &format!(",{WEB_TOOLS}")
            };
            argv.extend([
                format!("--tools={READING_TOOLS}{web}"),
                "--strict-mcp-config".to_owned(),
            ]);
        }
        attachments.retain(|folder| folder.is_dir());
        for folder in self.run.given_folders().chain(&attachments) {
            argv.push(format!("--add-dir={}", folder.display()));
        }
        argv
    }
}

/// The CLI's environment variables for an unattended run. They also go into its settings file: the
/// CLI reads some before any settings, and a workplace's settings could override the others.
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
