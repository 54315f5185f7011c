//! Will each job fire, and find what it runs?

use std::path::Path;

use jiff::Timestamp;

use super::{Diagnoses, Level};
use crate::claude::servers;
use crate::config::Config;
use crate::config::job::{Job, Jobs};
use crate::model::plan::Work;
use crate::process::OWN_NAME;
use crate::process::environment::Environment;

pub fn examine(config: &Config, jobs: &Jobs, environment: &Environment, diagnoses: &mut Diagnoses) {
    let Some(folder) = &config.jobs_dir else {
        return;
    };
    if folder.exists() {
        diagnoses.add(
            Level::Ok,
            "jobs",
            format!("{} in {}", jobs.jobs.len(), folder.display()),
        );
    } else {
        diagnoses.add(
            Level::Warn,
            "jobs",
            format!(
                "{} does not exist; create it, or correct `jobs_dir`",
                folder.display()
            ),
        );
    }
    jobs.broken
        .iter()
        .for_each(|(_, cause)| diagnoses.add(Level::Fail, "jobs", cause));
    for job in jobs.jobs.iter().filter(|job| job.enabled) {
        let mut add = |level, detail: String| {
            diagnoses.add(
                level,
                &format!("job {}", job.name),
                format!("{detail} in {}", job.path.display()),
            )
        };
        if job.schedule.coming(None, Timestamp::now()).next().is_none() {
            add(
                Level::Fail,
                format!("`{}` never fires; correct `cron`", job.when),
            );
        }
        if !job.cwd.is_dir() {
            add(
                Level::Fail,
                format!(
                    "{} does not exist; create it, or correct `cwd`",
                    job.cwd.display()
                ),
            );
        }
        for program in missing_programs(job, environment) {
            add(
                Level::Fail,
                format!("cannot find `{program}`; install it, or give its full path"),
            );
        }
        if job.work.has_a_session() {
            let mut environment = environment.clone();
            environment.extend(&job.env);
            let folders = std::slice::from_ref(&job.cwd);
            for server in
                servers::missing_from_files(&job.settings.allowed_tools, &environment, folders)
            {
                add(Level::Fail, servers::not_configured(&server));
            }
        }
        if let Some(filing) = job.work.filing()
            && let Some(org) = config.find_org(&job.org).filter(|org| org.is_local())
            && let Err(reason) = config.workplace(org, &filing.workplace)
        {
            add(Level::Fail, format!("{reason}, or correct `workplace`"));
        }
        for package in command_lines(job).filter_map(unpinned_npx_package) {
            add(
                Level::Warn,
                format!(
                    "npx serves whichever `{package}` its cache holds; write {package}@VERSION"
                ),
            );
        }
    }
}

pub fn missing_programs<'a>(job: &'a Job, environment: &Environment) -> Vec<&'a str> {
    let mut environment = environment.clone();
    environment.extend(&job.env);
    let programs = command_lines(job).map(|argv| argv[0].as_str());
    programs
        .filter(|program| {
            *program != OWN_NAME && environment.find(Path::new(program), &job.cwd).is_none()
        })
        .collect()
}

fn command_lines(job: &Job) -> impl Iterator<Item = &[String]> {
    let own = match &job.work {
        Work::Command { argv } => Some(argv.as_slice()),
        Work::Claude { .. } | Work::Task | Work::Filing(_) => None,
    };
    own.into_iter().chain(job.precheck.as_deref())
}

/// The package that `npx` is asked for, if it has no version. `npx` may be inside `sh -c` or `env`.
fn unpinned_npx_package(argv: &[String]) -> Option<&str> {
    let words = argv.iter().flat_map(|argument| argument.split_whitespace());
    let mut after = words
        .skip_while(|word| !Path::new(word).ends_with("npx"))
        .skip(1);
    let package = after.find_map(|word| {
        word.strip_prefix("--package=")
            .or((!word.starts_with('-')).then_some(word))
    })?;
    // A leading `@` starts a scope. Only a later `@` starts a version.
    package
        .rfind('@')
        .is_none_or(|at| at == 0)
        .then_some(package)
}
