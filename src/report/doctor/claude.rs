//! Is there a `claude` that can run a session on the subscription?

use super::{Diagnoses, Level};
use crate::config::Config;
use crate::config::variables::steers_billing;
use crate::contract::verdict;
use crate::model::run::{Outcome, Verdict};
use crate::model::setback::Setback;
use crate::process::environment::Environment;
use crate::process::parent::Parent;
use crate::session::install::find_claude;
use crate::session::probe::{Login, Probe, login_fix};
use crate::session::recap::Recap;

const UPDATE: &str = "run `claude update`, or correct `claude_bin`";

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
        parent: &Parent::default(),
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
        let judge = |(exit, recap): (_, Recap)| {
            (
                verdict::of_session(&exit, &recap, None),
                recap.symptoms.billing(),
            )
        };
        match probe
            .tiny_session(config.limits.allow_overage)
            .await
            .map(judge)
        {
            Ok((_, Some((_, detail)))) => diagnoses.add(Level::Fail, "live", detail),
            Ok((
                Verdict {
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
                Verdict {
                    reason, setback, ..
                },
                _,
            )) => {
                let fix = if setback == Some(Setback::Login) {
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

    let withheld = |name: &String| steers_billing(name) && !config.env.contains_key(name);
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
