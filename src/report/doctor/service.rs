//! Does the installed service have the same variables and programs as this shell?

use std::path::Path;

use nix::unistd::{User, getuid};

use super::jobs::missing_programs;
use super::{Diagnoses, Level};
use crate::config::job::Jobs;
use crate::config::unit::Unit;
use crate::config::{Config, secrets};
use crate::model::text::some_of;
use crate::process::environment::Environment;

const AGAIN: &str = "run `agent-worker service install` from this shell, and restart the service";
/// What systemd gives a unit that sets no PATH.
const SYSTEMD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn examine(config: &Config, jobs: &Jobs, shell: &Environment, diagnoses: &mut Diagnoses) {
    let Ok(unit) = Unit::of(config) else { return };
    let Some(installed) = unit.installed() else {
        return diagnoses.add(
            Level::Ok,
            "service",
            "no user unit is installed; `agent-worker service install` writes one",
        );
    };
    diagnoses.add(Level::Ok, "service", unit.path.display().to_string());
    if let Some(program) = installed
        .program
        .as_ref()
        .filter(|program| program.is_absolute() && !program.exists())
    {
        diagnoses.add(
            Level::Fail,
            "service",
            format!("it starts {}, which is gone; {AGAIN}", program.display()),
        );
    }
    if let Ok(Some(user)) = User::from_uid(getuid())
        && !Path::new("/var/lib/systemd/linger")
            .join(&user.name)
            .exists()
    {
        diagnoses.add(
            Level::Warn,
            "service",
            format!(
                "it stops when you log out; run `loginctl enable-linger {}`",
                user.name
            ),
        );
    }
    for name in config.secret_names() {
        if secrets::read(name).is_some() && installed.variable(name).is_none() {
            diagnoses.add(
                Level::Fail,
                "service",
                format!("this shell has {name} and the unit lacks it; {AGAIN}"),
            );
        }
    }

    let variables = shell.for_the_service();
    let mut names: Vec<String> = variables.plain.into_iter().map(|(name, _)| name).collect();
    names.extend(variables.secret);
    names.retain(|name| installed.variable(name).is_none());
    if !names.is_empty() {
        let detail = format!(
            "the unit lacks {}, which this shell has; {AGAIN}",
            some_of(names)
        );
        diagnoses.add(Level::Warn, "service", detail);
    }

    let mut service = shell.clone();
    service.set("PATH", installed.variable("PATH").unwrap_or(SYSTEMD_PATH));
    service.extend(&config.env);
    let mut lacks = |level, program: &str| {
        diagnoses.add(
            level,
            "service",
            format!("this shell finds `{program}` and the unit's PATH does not; {AGAIN}"),
        );
    };
    let claude = config.claude_bin.to_string_lossy();
    let recall: Vec<_> = config
        .orgs
        .iter()
        .filter_map(|org| org.memory.recall_argv())
        .collect();
    let helpers = ["git", "cargo", "node"]
        .into_iter()
        .chain(recall.iter().map(|argv| argv[0].as_str()))
        .map(|program| (Level::Warn, program));
    for (level, program) in [(Level::Fail, claude.as_ref())].into_iter().chain(helpers) {
        let finds = |environment: &Environment| {
            environment.find(Path::new(program), &config.root).is_some()
        };
        if finds(shell) && !finds(&service) {
            lacks(level, program);
        }
    }
    for job in jobs.jobs.iter().filter(|job| job.enabled) {
        let everywhere = missing_programs(job, shell);
        missing_programs(job, &service)
            .into_iter()
            .filter(|program| !everywhere.contains(program))
            .for_each(|program| lacks(Level::Fail, program));
    }
}
