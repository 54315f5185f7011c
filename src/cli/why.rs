//! `why`

use anyhow::Result;

use super::Globals;
use super::output::{self, Format, OrgChoice, say};
use crate::model::error::{BadInput, bad_input};
use crate::model::text::one_line;
use crate::report::situation::Situation;
use crate::report::why;
use crate::review::ticket::Ticket;
use crate::store::Access;

#[derive(clap::Args)]
pub struct Args {
    /// A task's id, or a job's name
    #[arg(value_name = "TASK|JOB")]
    subject: String,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

pub async fn run(
    globals: &Globals,
    Args {
        subject,
        org,
        format,
    }: Args,
) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let situation = Situation::read(&resources).await?;
    let answer = match situation.jobs.find(&subject) {
        Ok(job) => why::of_job(&situation, job).await?,
        Err(no_job) => match Ticket::find(&resources, &subject.as_str().into(), org.name()).await {
            Ok(Ticket { org, task, .. }) => why::of_task(&situation, org, &task).await?,
            Err(no_task) if no_task.is::<BadInput>() => {
                return Err(bad_input!("{no_task}\n{no_job}"));
            }
            Err(error) => return Err(error),
        },
    };
    if format.json {
        output::json(&answer)
    } else {
        answer
            .lines
            .iter()
            .try_for_each(|line| say(one_line(line, 1000)))
    }
}
