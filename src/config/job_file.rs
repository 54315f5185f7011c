//! A job file as it is written, and its way to a [`Job`].

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_saphyr::Location;

use super::Config;
use super::cron_line::CronLine;
use super::job::{Job, Scope};
use super::location::expand;
use super::location::with_line;
use super::settings::SettingsFile;
use super::timing::{TimeOfDay, Zone};
use super::variables::{self, EnvFile};
use super::yaml::{
    self, Amount, AmountOrZero, Argv, Count, Filled, Placed, Spanned, Switch, Word, bare, error_at,
    place,
};
use crate::files::text_file;
use crate::model::error::bad_input;
use crate::model::plan::Work;
use crate::model::schedule::{Rhythm, Schedule};
use crate::model::settings::{PermissionMode, Settings};

const MAX_NAME_CHARS: usize = 100;
/// An interval below this would keep the worker from ever resting.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum JobKind {
    Claude,
    Command,
}

/// One scheduled job. It has exactly one of `at`, `every_minutes` and `cron`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "job", extend("oneOf" = [{ "required": ["at"] }, { "required": ["every_minutes"] }, { "required": ["cron"] }]))]
pub(super) struct JobFile {
    /// Unique.
    name: Spanned<Filled>,
    /// A session, or a plain command.
    kind: Spanned<Word<JobKind>>,
    /// A disabled job runs only by `once --job`.
    #[schemars(extend("default" = true))]
    enabled: Option<Switch>,
    /// Whether each worker of a fleet runs it, or one of them in each slot.
    #[schemars(extend("default" = "host"))]
    scope: Option<Word<Scope>>,
    /// A daily time, as in `03:17`.
    at: Placed<TimeOfDay>,
    /// An interval of 0.1 s or more.
    every_minutes: Placed<Amount>,
    /// Five fields, or `@daily` and its kin.
    cron: Placed<CronLine>,
    /// Unset: the config's.
    timezone: Option<Zone>,
    /// How long a slot stays due; 5 s at least. Unset: until that day ends, and six hours at least.
    catch_up_minutes: Option<AmountOrZero>,
    /// Unset: the first.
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
    /// For a session: its body, verbatim.
    prompt: Placed<Filled>,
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
        scope: file.scope.map_or(Scope::Host, |scope| scope.0),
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
        // A folder that is missing now fails its run, and says so there.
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
        let session_keys = [
            ("prompt", place(&self.prompt)),
            ("model", place(&self.model)),
            ("allowed_tools", place(&self.allowed_tools)),
            ("add_dirs", place(&self.add_dirs)),
            ("permission_mode", place(&self.permission_mode)),
            ("max_turns", place(&self.max_turns)),
            ("max_budget_usd", place(&self.max_budget_usd)),
            ("tool_timeout_minutes", place(&self.tool_timeout_minutes)),
            ("stall_minutes", place(&self.stall_minutes)),
        ];
        let command_keys = [
            ("argv", place(&self.argv)),
            ("alongside", place(&self.alongside)),
        ];
        let (kind, needed, foreign) = match self.kind.value.0 {
            JobKind::Claude => ("claude", "prompt", command_keys.to_vec()),
            JobKind::Command => ("command", "argv", session_keys.to_vec()),
        };
        if let Some((key, location)) = foreign
            .into_iter()
            .find_map(|(key, location)| Some((key, location?)))
        {
            return Err(error_at(
                path,
                location,
                format!("`{key}` does nothing in a job of kind `{kind}`; remove it"),
            ));
        }
        match (bare(self.prompt.take()), bare(self.argv.take())) {
            (Some(prompt), _) => Ok(Work::Claude { prompt: prompt.0 }),
            (_, Some(argv)) => Ok(Work::Command {
                argv: argv.resolve(cwd)?,
            }),
            _ => Err(error_at(
                path,
                self.kind.referenced,
                format!("a job of kind `{kind}` needs `{needed}`; add it"),
            )),
        }
    }
}
