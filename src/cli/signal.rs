//! `signal`

use anyhow::Result;
use jiff::Timestamp;

use super::Globals;
use super::output::{self, Format, OrgChoice, say};
use crate::model::error::bad_input;
use crate::model::signal::SignalKind;
use crate::report::signals;
use crate::review::operator;
use crate::store::Access;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a signal, and print its id
    Add {
        #[arg(value_name = "TYPE", ignore_case = true)]
        kind: SignalKind,
        /// The guidance, in a sentence
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// From 0 to 1; the stronger of two signals of a type comes first
        #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = strength)]
        strength: f64,
        #[command(flatten)]
        org: OrgChoice,
    },
    /// List the live signals, with their strength and the days that they have left
    List {
        /// Also the expired ones
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        org: OrgChoice,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a signal
    Rm {
        /// The signal's id
        id: i64,
        #[command(flatten)]
        org: OrgChoice,
    },
}

fn strength(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|strength| (0.0..=1.0).contains(strength))
        .ok_or("give a number from 0 to 1")
}

pub async fn run(globals: &Globals, command: Command) -> Result<()> {
    let resources = globals
        .open(if matches!(command, Command::Add { .. }) {
            Access::Write
        } else {
            Access::Read
        })
        .await?;
    match command {
        Command::Add {
            kind,
            text,
            strength,
            org,
        } => {
            let org = resources.config.org(org.name())?;
            let signal = operator::add_signal(&resources, org, kind, &text, strength).await?;
            say(signal.id.to_string())
        }
        Command::Rm { id, org } => {
            for org in resources.config.orgs(org.name())? {
                if resources.store.remove_signal(&org.name, id).await? {
                    return say(format!("Signal {id} is removed."));
                }
            }
            Err(bad_input!(
                "there is no signal {id}; `agent-worker signal list --all` shows them"
            ))
        }
        Command::List { all, org, format } => {
            let mut listed = signals::list(
                &resources.config.orgs(org.name())?,
                &resources.store,
                Timestamp::now(),
            )
            .await?;
            listed.retain(|signal| all || !signal.expired);
            if format.json {
                return output::json(&listed);
            }
            let rows = listed.into_iter().map(|signal| {
                let left = signal
                    .days_left
                    .map_or_else(|| "never fades".to_owned(), |days| days.to_string());
                let left = if signal.expired {
                    "expired".to_owned()
                } else {
                    left
                };
                [
                    signal.id,
                    signal.org,
                    signal.kind.to_string(),
                    format!("{:.2}", signal.strength),
                    left,
                    signal.text,
                ]
            });
            output::table(
                ["ID", "ORG", "TYPE", "STRENGTH", "DAYS LEFT", "TEXT"],
                rows,
                "No signals.",
            )
        }
    }
}
