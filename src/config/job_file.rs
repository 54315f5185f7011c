//! A job file as it is written, and its conversion to a [`Job`].

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_saphyr::Location;

use super::Config;
use super::cron_line::CronLine;
use super::job::{Job, Scope};
use super::location::{expand, with_line};
use super::settings::SettingsFile;
use super::variables::{self, EnvFile};
use super::yaml::{
    self, Amount, AmountOrZero, Argv, Count, Filled, Placed, Spanned, Switch, TimeOfDay, Word,
    Zone, bare, error_at, place,
};
use crate::files::text_file;
use crate::model::error::bad_input;
use crate::model::extras::TaskSettings;
use crate::model::plan::{Filing, Work};
use crate::model::schedule::{Rhythm, Schedule};
use crate::model::settings::{PermissionMode, Settings};
use crate::model::task::{MAX_COMMENT_BYTES, checked_title};

const MAX_NAME_CHARS: usize = 100;
/// A shorter interval would keep the worker permanently busy.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum JobKind {
    Claude,
    Command,
    Task,
}

/// One scheduled job. It has exactly one of `at`, `every_minutes` and `cron`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "job", extend("oneOf" = [{ "required": ["at"] }, { "required": ["every_minutes"] }, { "required": ["cron"] }]))]
pub(super) struct JobFile {
    /// The job's name, which no other job may have.
    name: Spanned<Filled>,
    /// A session, a plain command, or the filing of a task.
    kind: Spanned<Word<JobKind>>,
    /// A disabled job runs only by `once --job`.
    #[schemars(extend("default" = true))]
    enabled: Option<Switch>,
    /// Whether each worker of a fleet runs it, or one of them in each slot. Unset: `fleet` for a
    /// task, and else `host`.
    scope: Option<Word<Scope>>,
    /// A daily time, as in `03:17`.
    at: Placed<TimeOfDay>,
    /// An interval of 0.1 s or more.
    every_minutes: Placed<Amount>,
    /// A cron line of five fields, or a name such as `@daily`.
    cron: Placed<CronLine>,
    /// The time zone of the schedule. Unset: the config's.
    timezone: Option<Zone>,
    /// How long a slot stays due; 5 s at least. Unset: until that day ends, and six hours at least.
    catch_up_minutes: Option<AmountOrZero>,
    /// The org that the job belongs to. Unset: the first.
    org: Placed<String>,
    /// A folder under the root. Unset: the root.
    cwd: Placed<Filled>,
    /// Added to the config's `env`.
    env: Option<EnvFile>,
    /// A command. Exit 0 runs the job, 1 skips the slot, and anything else fails it.
    precheck: Option<Argv>,
    timeout_minutes: Option<Amount>,
    /// For a command: the program and its arguments.
    argv: Placed<Argv>,
    /// For a command: it starts on time, also while a session or another job is running.
    #[schemars(extend("default" = false))]
    alongside: Placed<Switch>,
    /// For a session: its body, verbatim. For a task: its text.
    prompt: Placed<Filled>,
    /// For a task: the checkout to work in, by its name.
    workplace: Placed<Filled>,
    /// For a task. Unset: the job's name.
    title: Placed<Filled>,
    /// For a task: whether it is released at once.
    #[schemars(extend("default" = true))]
    ready: Placed<Switch>,
    model: Placed<Filled>,
    allowed_tools: Placed<Vec<Filled>>,
    add_dirs: Placed<Vec<Filled>>,
    permission_mode: Placed<Word<PermissionMode>>,
    max_turns: Placed<Count<1>>,
    max_budget_usd: Placed<Amount>,
    tool_timeout_minutes: Placed<Amount>,
    stall_minutes: Placed<Amount>,
}

pub fn load_file(config: &Config, path: &Path) -> Result<Job> {
    // Reading a pipe or a device could block the loop for ever.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(bad_input!(
            "{} is not a regular file; remove it from `jobs_dir`",
            path.display()
        ));
    }
    let text = text_file::read(path)?;
    resolve(yaml::parse(path, &text)?, config, path).map_err(|error| with_line(error, path, &text))
}

fn resolve(mut file: JobFile, config: &Config, path: &Path) -> Result<Job> {
    let name = file.name.value.0.trim().to_owned();
    if name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(error_at(
            path,
            file.name.referenced,
            format!("a name is one line of up to {MAX_NAME_CHARS} characters"),
        ));
    }
    let (rhythm, when) = file.rhythm(path)?;
    let cwd = file.cwd(config, path)?;
    let work = file.work(path, &cwd)?;
    // A job that files a task defaults to `fleet`, or two workers would file the task twice.
    let usual_scope = if work.filing().is_some() {
        Scope::Fleet
    } else {
        Scope::Host
    };
    let org = match &file.org {
        Some(name) => config
            .org(Some(&name.value))
            .map_err(|error| error_at(path, name.referenced, error))?,
        None => &config.orgs[0],
    };
    let settings = SettingsFile {
        model: bare(file.model),
        allowed_tools: bare(file.allowed_tools),
        add_dirs: bare(file.add_dirs),
        permission_mode: bare(file.permission_mode),
        max_turns: bare(file.max_turns),
        max_budget_usd: bare(file.max_budget_usd),
        timeout_minutes: file.timeout_minutes,
        tool_timeout_minutes: bare(file.tool_timeout_minutes),
        stall_minutes: bare(file.stall_minutes),
    };
    Ok(Job {
        name,
        path: path.to_owned(),
        enabled: file.enabled.is_none_or(|enabled| enabled.0),
        scope: file.scope.map_or(usual_scope, |scope| scope.0),
        schedule: Schedule {
            rhythm,
            zone: file.timezone.map_or_else(|| config.zone(), |zone| zone.0),
            catch_up: file.catch_up_minutes.map(|minutes| minutes.0.minutes()),
        },
        when,
        org: org.name.clone(),
        env: variables::checked(config, path, file.env)?,
        precheck: file.precheck.map(|argv| argv.resolve(&cwd)).transpose()?,
        cwd,
        work,
        alongside: bare(file.alongside).is_some_and(|alongside| alongside.0),
        settings: settings.over(Settings::default(), config.folder())?,
    })
}

impl JobFile {
    fn rhythm(&mut self, path: &Path) -> Result<(Rhythm, String)> {
        let last = [
            place(&self.at),
            place(&self.every_minutes),
            place(&self.cron),
        ]
        .into_iter()
        .flatten()
        .max_by_key(Location::line);
        let refuse = |cause: &str| error_at(path, last.unwrap_or(self.name.referenced), cause);
        match (
            bare(self.at.take()),
            bare(self.every_minutes.take()),
            bare(self.cron.take()),
        ) {
            (Some(TimeOfDay(time)), None, None) => Ok((
                Rhythm::cron(&format!("{} {} * * *", time.minute(), time.hour()))?,
                format!("at {}", time.strftime("%H:%M")),
            )),
            (None, Some(every), None) if every.minutes() < MIN_INTERVAL => {
                Err(refuse("an interval must be 0.1 s or more"))
            }
            (None, Some(every), None) => Ok((
                Rhythm::Every(every.minutes()),
                format!("every {} min", every.0),
            )),
            (None, None, Some(CronLine { rhythm, text })) => Ok((rhythm, text)),
            _ => Err(refuse(
                "a job needs exactly one of `at`, `every_minutes` and `cron`",
            )),
        }
    }

    fn cwd(&self, config: &Config, path: &Path) -> Result<PathBuf> {
        let Some(written) = &self.cwd else {
            return Ok(config.root.clone());
        };
        let cwd = expand(Path::new(&written.value.0), &config.root)?;
        // A missing folder is not an error here: the job's run fails and reports it.
        if let (Ok(real), Ok(root)) = (cwd.canonicalize(), config.root.canonicalize())
            && !real.starts_with(&root)
        {
            let cause = format!(
                "`cwd` leads to {}, which is not under `constellation_root`",
                real.display()
            );
            return Err(error_at(path, written.referenced, cause));
        }
        Ok(cwd)
    }

    fn work(&mut self, path: &Path, cwd: &Path) -> Result<Work> {
        self.reject_inapplicable_keys(path)?;
        let (kind, line) = (self.kind.value.0, self.kind.referenced);
        let lacks = |key: &str| {
            error_at(
                path,
                line,
                format!("a job of kind `{kind}` needs `{key}`; add it"),
            )
        };
        if kind == JobKind::Command {
            let argv = bare(self.argv.take()).ok_or_else(|| lacks("argv"))?;
            return Ok(Work::Command {
                argv: argv.resolve(cwd)?,
            });
        }
        let prompt = self.prompt.take().ok_or_else(|| lacks("prompt"))?;
        if kind == JobKind::Claude {
            return Ok(Work::Claude {
                prompt: prompt.value.0,
            });
        }
        let workplace = bare(self.workplace.take()).ok_or_else(|| lacks("workplace"))?;
        // Within this limit, every tracker creates the task in one request, so it is never half-written.
        if prompt.value.0.len() > MAX_COMMENT_BYTES {
            let cause = format!(
                "a task's text is over the limit of {} KiB here; shorten it",
                MAX_COMMENT_BYTES >> 10
            );
            return Err(error_at(path, prompt.referenced, cause));
        }
        let title = self.title.as_ref().unwrap_or(&self.name);
        Ok(Work::Filing(Box::new(Filing {
            title: checked_title(&title.value.0, "")
                .map_err(|cause| error_at(path, title.referenced, cause))?,
            text: prompt.value.0,
            workplace: workplace.0.trim().to_owned(),
            ready: bare(self.ready.take()).is_none_or(|ready| ready.0),
            settings: TaskSettings {
                base: None,
                model: bare(self.model.take()).map(|model| model.0),
                max_turns: bare(self.max_turns.take()).map(|turns| turns.0),
                max_budget_usd: bare(self.max_budget_usd.take()).map(|usd| usd.0),
                timeout_minutes: self.timeout_minutes.take().map(|minutes| minutes.0),
            },
        })))
    }

    fn reject_inapplicable_keys(&self, path: &Path) -> Result<()> {
        use JobKind::{Claude, Command, Task};
        // Each key, with the job kinds that accept it.
        let keys: [(&str, _, &[JobKind]); 14] = [
            ("argv", place(&self.argv), &[Command]),
            ("alongside", place(&self.alongside), &[Command]),
            ("prompt", place(&self.prompt), &[Claude, Task]),
            ("model", place(&self.model), &[Claude, Task]),
            ("max_turns", place(&self.max_turns), &[Claude, Task]),
            (
                "max_budget_usd",
                place(&self.max_budget_usd),
                &[Claude, Task],
            ),
            ("allowed_tools", place(&self.allowed_tools), &[Claude]),
            ("add_dirs", place(&self.add_dirs), &[Claude]),
            ("permission_mode", place(&self.permission_mode), &[Claude]),
            (
                "tool_timeout_minutes",
                place(&self.tool_timeout_minutes),
                &[Claude],
            ),
            ("stall_minutes", place(&self.stall_minutes), &[Claude]),
            ("workplace", place(&self.workplace), &[Task]),
            ("title", place(&self.title), &[Task]),
            ("ready", place(&self.ready), &[Task]),
        ];
        let kind = self.kind.value.0;
        for (key, location, kinds) in keys {
            if let Some(location) = location.filter(|_| !kinds.contains(&kind)) {
                return Err(error_at(
                    path,
                    location,
                    format!("`{key}` does nothing in a job of kind `{kind}`; remove it"),
                ));
            }
        }
        Ok(())
    }
}
