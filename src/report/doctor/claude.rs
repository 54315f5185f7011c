//! Is there a `claude` that can run a session on the subscription?

use std::path::Path;

use super::{Diagnoses, Level};
use crate::claude::install::find_claude;
use crate::claude::owners_setup::{OwnersSetup, is_a_script};
use crate::claude::probe::{Login, Probe, login_fix};
use crate::config::Config;
use crate::config::variables::affects_billing;
use crate::model::external_failure::ExternalFailure;
use crate::model::hold::ModelChoice;
use crate::model::run::{AttemptResult, Outcome};
use crate::model::text::one_line;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::tools::programs::path_named;

const UPDATE: &str = "run `claude update`, or correct `claude_bin`";
/// Shell builtins, which a PATH lookup would not find.
const BUILT_IN: [&str; 7] = [".", ":", "cd", "command", "exec", "exit", "source"];

pub async fn examine(
    config: &Config,
    environment: &Environment,
    live: bool,
    diagnoses: &mut Diagnoses,
) {
    let claude = match find_claude(config, environment) {
        Ok(claude) => claude,
        Err(fix) => return diagnoses.add(Level::Fail, "claude", fix),
    };
    let probe = Probe {
        claude: &claude,
        environment,
        parent: &WaitContext::default(),
    };
    match probe.version().await {
        Ok(version) => diagnoses.add(
            Level::Ok,
            "claude",
            format!("{version} at {}", claude.display()),
        ),
        Err(error) => return diagnoses.add(Level::Fail, "claude", format!("{error:#}; {UPDATE}")),
    }
    match probe.missing_flags().await {
        Ok(missing) if missing.is_empty() => {
            diagnoses.add(Level::Ok, "claude flags", "it has all that a session needs")
        }
        Ok(missing) => diagnoses.add(
            Level::Fail,
            "claude flags",
            format!("it lacks {}; {UPDATE}", missing.join(", ")),
        ),
        Err(error) => diagnoses.add(Level::Fail, "claude flags", format!("{error:#}; {UPDATE}")),
    }

    let log_in = login_fix(config);
    match probe.login().await {
        Ok(Login::Subscription(method)) => diagnoses.add(
            Level::Ok,
            "login",
            format!("a subscription login is stored ({method})"),
        ),
        Ok(Login::Metered(method)) => diagnoses.add(
            Level::Fail,
            "login",
            format!("it is billed by use ({method}); {log_in}"),
        ),
        Ok(Login::Missing) => {
            diagnoses.add(Level::Fail, "login", format!("not logged in; {log_in}"))
        }
        Err(error) => diagnoses.add(Level::Fail, "login", format!("{error:#}; {UPDATE}")),
    }

    if live {
        let judged = probe
            .judge(&ModelChoice::Smallest, config.limits.allow_overage)
            .await;
        match judged.map(|(attempt_result, recap)| (attempt_result, recap.symptoms.billing())) {
            Ok((_, Some((_, detail)))) => diagnoses.add(Level::Fail, "live", detail),
            Ok((
                AttemptResult {
                    outcome: Outcome::Succeeded,
                    cost,
                    ..
                },
                _,
            )) => {
                diagnoses.add(
                    Level::Ok,
                    "live",
                    format!("a session ran on the login: {}", cost.unwrap_or_default()),
                );
            }
            Ok((
                AttemptResult {
                    reason,
                    external_failure,
                    ..
                },
                _,
            )) => {
                let fix = if external_failure == Some(ExternalFailure::Login) {
                    &log_in
                } else {
                    "try again later"
                };
                diagnoses.add(
                    Level::Fail,
                    "live",
                    format!("{}; {fix}", reason.unwrap_or_default()),
                );
            }
            Err(error) => diagnoses.add(Level::Fail, "live", format!("{error:#}")),
        }
    }

    hooks(environment, diagnoses);

    let withheld = |name: &String| affects_billing(name) && !config.env.contains_key(name);
    let names: Vec<String> = std::env::vars_os()
        .map(|(name, _)| name.to_string_lossy().into_owned())
        .filter(withheld)
        .collect();
    if !names.is_empty() {
        diagnoses.add(
            Level::Ok,
            "billing",
            format!("set here, and withheld from sessions: {}", names.join(", ")),
        );
    }
}

/// Warns about Claude hooks that cannot start, because the CLI then allows the tool call unchecked.
fn hooks(environment: &Environment, diagnoses: &mut Diagnoses) {
    for command in OwnersSetup::of(environment)
        .iter()
        .flat_map(OwnersSetup::hook_commands)
    {
        let words = shlex::split(&command).unwrap_or_default();
        let is_simple = !command.contains([';', '&', '|', '(', '\n']);
        let Some(first) = words
            .first()
            .filter(|word| is_simple && !word.contains('=') && !BUILT_IN.contains(&word.as_str()))
        else {
            continue;
        };
        let program =
            path_named(first).or_else(|| (!first.contains(['$', '/'])).then(|| first.into()));
        let lacks_its_program =
            program.is_some_and(|program| environment.find(&program, Path::new("/")).is_none());
        let script = words.get(1).and_then(|word| path_named(word));
        if lacks_its_program
            || script.is_some_and(|script| is_a_script(&script) && !script.exists())
        {
            let detail = format!(
                "`{}` cannot start, so it checks nothing; correct it in your Claude settings",
                one_line(&command, 200)
            );
            diagnoses.add(Level::Warn, "claude hook", detail);
        }
    }
}
