//! `doctor`

use anyhow::Result;

use super::output::{self, Format, OrgChoice, note, say};
use super::{Conclusion, Globals};
use crate::report::doctor::rehearsal;
use crate::report::doctor::rehearsal::Rehearsal;
use crate::report::doctor::{Diagnosis, Level, examine};
use crate::store::Access;

#[derive(clap::Args)]
pub struct Args {
    /// Also prove the login, with one tiny session
    #[arg(long)]
    live: bool,
    /// Instead, run `setup`, the checks and the git hooks as the night would, with no session
    /// [default: in the checkout that you are in, or else in all]
    #[arg(long, value_name = "WORKPLACE", conflicts_with = "live")]
    rehearse: Option<Option<String>>,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Conclusion> {
    let diagnoses = match &args.rehearse {
        Some(workplace) => rehearse(globals, args.org.name(), workplace.as_deref()).await?,
        None => examine(&globals.config()?, args.live).await,
    };
    if args.format.json {
        output::json(&diagnoses)?;
    } else {
        print(&diagnoses)?;
    }
    let has_failed = diagnoses
        .iter()
        .any(|diagnosis| diagnosis.level == Level::Fail);
    Ok(if has_failed {
        Conclusion::Failed
    } else {
        Conclusion::Fine
    })
}

pub async fn rehearse(
    globals: &Globals,
    org: Option<&str>,
    workplace: Option<&str>,
) -> Result<Vec<Diagnosis>> {
    let resources = globals.open(Access::Peek).await?;
    let mut diagnoses = Vec::new();
    for (org, workplace) in rehearsal::workplaces(&resources.config, org, workplace)? {
        let rehearsal = Rehearsal {
            resources: &resources,
            org,
            workplace,
            tell: &|line| note(line),
        };
        diagnoses.extend(rehearsal.run().await);
    }
    Ok(diagnoses)
}

pub fn print(diagnoses: &[Diagnosis]) -> Result<()> {
    for Diagnosis {
        check,
        level,
        detail,
    } in diagnoses
    {
        say(format!("{:<5} {check}: {detail}", level.to_string()))?;
    }
    Ok(())
}
