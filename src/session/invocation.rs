//! The command line and the files that start a session.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::folder::RunFolder;
use super::hooks::CANARY;
use super::pins::pins;
use super::symptoms::Expectations;
use crate::files::write_plain;
use crate::model::run::Run;
use crate::model::settings::Settings;
use crate::model::terms::Predicate;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::process::own_path;
use crate::session::transcript::EDIT_TOOLS;

pub(super) const MCP_SERVER: &str = "worker";

/// Each of these lets a session promise to go on later, when nobody will be there to wake it.
const WAKE_UP_TOOLS: &str =
    "CronCreate,CronDelete,CronList,Monitor,RemoteTrigger,ScheduleWakeup,Workflow";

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
        let (program, folder) = (
            own_path()?.to_string_lossy(),
            self.folder.path().to_string_lossy(),
        );
        let mut pins = pins(self.environment, self.run.folder());
        pins.env.extend(switches(&self.run.plan.settings));
        let hooks = self.hooks(&program, &folder)?;
        // One wrongly typed value would make the CLI drop this whole file without a word.
        let settings = json!({ "disableAllHooks": false, "apiKeyHelper": "", "env": pins.env, "hooks": hooks });
        let required = self
            .run
            .plan
            .terms
            .evidence
            .iter()
            .map(|field| format!("--require={field}"));
        let arguments: Vec<String> = ["__mcp".to_owned(), folder.to_string()]
            .into_iter()
            .chain(required)
            .collect();
        let server =
            json!({ "type": "stdio", "command": program, "args": arguments, "alwaysLoad": true });
        write_plain(&self.folder.settings(), settings.to_string())?;
        write_plain(
            &self.folder.mcp_config(),
            json!({ "mcpServers": { MCP_SERVER: server } }).to_string(),
        )?;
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
        let named = self
            .run
            .plan
            .settings
            .allowed_tools
            .iter()
            .flat_map(|tools| tools.split([',', ' ']));
        let servers = named
            .filter_map(|tool| tool.strip_prefix("mcp__")?.split("__").next())
            .chain([MCP_SERVER]);
        let expectations = Expectations {
            guarded: Some(self.run.id.clone()),
            allow_overage: self.allow_overage,
            servers: servers.map(str::to_owned).collect(),
        };
        Ok(Spec {
            stdin: Some(prompt),
            silence_limit: Some(self.run.plan.settings.stall),
            session: Some(json!(expectations)),
            ..Spec::new(
                argv,
                self.run.folder(),
                self.run
                    .plan
                    .settings
                    .timeout
                    .saturating_sub(self.run.attempts.ran),
            )
        })
    }

    fn hooks(&self, program: &str, folder: &str) -> Result<Value> {
        let own =
            |verb, flags: &[&str]| shlex::try_join([&[program, verb, folder], flags].concat());
        let hook =
            |command: String| json!([{ "hooks": [{ "type": "command", "command": command }] }]);
        // Most sessions are never steered, and are spared a start of this program after each batch.
        let steering = self.folder.steering().to_string_lossy().into_owned();
        let mut hooks = json!({
            "SessionStart": hook(format!("echo {CANARY} >&2")),
            "PreToolUse": hook(own("__guard-hook", &[])?),
            "PostToolBatch": hook(format!("{} || {}", shlex::try_join(["test", "!", "-e", &steering])?, own("__tools-hook", &[])?)),
            "Stop": hook(own("__stop-hook", if self.remind { &["--remind"] } else { &[] })?),
        });
        // Otherwise a hook that crashes, hangs or is missing lets the call through.
        hooks["PreToolUse"][0]["hooks"][0]["onFailure"] = json!("block");
        hooks["PreToolUse"][0]["hooks"][0]["timeout"] = json!(120);
        let has_rule = |is_it: fn(&Predicate) -> bool| {
            self.run
                .plan
                .terms
                .guard
                .rules
                .iter()
                .any(|rule| is_it(&rule.predicate))
        };
        if !has_rule(|predicate| matches!(predicate, Predicate::Covenant(_))) {
            hooks["PreToolUse"][0]["matcher"] = json!(format!("Bash|{}", EDIT_TOOLS.join("|")));
        }
        if has_rule(|predicate| matches!(predicate, Predicate::RequirePrecedent { .. })) {
            // It fires only for a call that succeeded.
            hooks["PostToolUse"] = hook(own("__success-hook", &[])?);
            hooks["PostToolUse"][0]["matcher"] = json!("Bash");
        }
        Ok(hooks)
    }

    /// Flags that take a list are joined with `=`, or they would swallow the next argument.
    fn argv(&self) -> Vec<String> {
        let settings = &self.run.plan.settings;
        let allowed = [
            &[format!("mcp__{MCP_SERVER}")],
            settings.allowed_tools.as_slice(),
        ]
        .concat();
        let mut argv = vec![self.claude.to_string_lossy().into_owned()];
        argv.extend(["-p", "--output-format", "stream-json", "--verbose"].map(str::to_owned));
        // The CLI counts its limits for each invocation, and they are meant for the run.
        let used = self.run.cost.unwrap_or_default();
        let valued = [
            (
                if self.run.attempts.interruption.is_some() {
                    "--resume"
                } else {
                    "--session-id"
                },
                Some(self.run.id.clone()),
            ),
            (
                "--permission-mode",
                Some(settings.permission_mode.to_string()),
            ),
            (
                "--max-turns",
                Some(
                    u64::from(settings.max_turns)
                        .saturating_sub(used.turns)
                        .max(1)
                        .to_string(),
                ),
            ),
            (
                "--max-budget-usd",
                settings
                    .max_budget_usd
                    .map(|usd| (usd - used.budgeted()).max(0.0001).to_string()),
            ),
            ("--model", settings.model.clone()),
            (
                "--settings",
                Some(self.folder.settings().to_string_lossy().into_owned()),
            ),
        ];
        argv.extend(
            valued
                .into_iter()
                .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
                .flatten(),
        );
        argv.extend([
            format!("--mcp-config={}", self.folder.mcp_config().display()),
            format!("--allowedTools={}", allowed.join(",")),
            format!("--disallowedTools={WAKE_UP_TOOLS}"),
            // Keeps the system blocks the same in every workplace, so that runs share a cache.
            "--exclude-dynamic-system-prompt-sections".to_owned(),
        ]);
        let add_dirs = self
            .run
            .plan
            .further_workplaces
            .iter()
            .chain(&settings.add_dirs);
        argv.extend(add_dirs.map(|folder| format!("--add-dir={}", folder.display())));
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
