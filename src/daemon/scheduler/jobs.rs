//! Finding the jobs that are due, and claiming a job's slot.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::pass::{ClaimResult, PassContext};
use super::problems::Problems;
use crate::config::job::{Job, Jobs, load_file};
use crate::jobs::queries::JobRecord;
use crate::jobs::timetable::Timetable;
use crate::model::schedule::{Due, JobHistory};
use crate::resources::Resources;
use crate::run::plan::{self, Subject};

/// Rereads the job files, which is how an edit takes effect.
pub async fn load(resources: &Resources, problems: &Problems) -> Result<(Jobs, Timetable)> {
    let Resources { config, store, .. } = resources;
    let jobs = Jobs::load(config);
    let timetable = Timetable::read(resources).await?;
    let broken = jobs
        .broken
        .iter()
        .map(|(_, cause)| format!("a job is left out: {cause}"));
    problems.warn(
        "jobs",
        broken.chain(timetable.complaints.iter().cloned()).collect(),
    );
    if !timetable.adopted.is_empty() {
        let adopted = timetable
            .adopted
            .iter()
            .map(|name| (name.as_str(), timetable.records[name]));
        store.adopt_job_records(adopted).await?;
    }
    Ok((jobs, timetable))
}

/// Reloads a job that was found due, and claims it if it still is. Earlier turns may have taken hours,
/// during which the job may have been edited, disabled, or run by another worker.
pub async fn claim_if_due(pass_context: &PassContext, found: &Job) -> Result<ClaimResult> {
    let Resources { config, store, .. } = &*pass_context.resources;
    let job = match load_file(config, &found.path) {
        Ok(job) if job.name == found.name && job.alongside == found.alongside => job,
        _ => return Ok(ClaimResult::Nothing),
    };
    let mut timetable = Timetable::read(&pass_context.resources).await?;
    match timetable.due(&job, Timestamp::now()) {
        Due::No => Ok(ClaimResult::Nothing),
        Due::Run(history) => claim(pass_context, &job, history, timetable).await,
        Due::Note(history) => {
            match history.missed {
                Some(slot) => tracing::warn!(
                    "job {} missed its slot of {slot}, which has expired",
                    job.name
                ),
                None => {
                    tracing::warn!(
                        "job {} was last tried in the future; its schedule starts again from now",
                        job.name
                    )
                }
            }
            let record = timetable.record(&job, history);
            if store.put_job_record(&job, record).await? {
                publish(pass_context, &mut timetable, &job, record);
            }
            Ok(ClaimResult::Nothing)
        }
    }
}

/// Claims a job that a person has asked for. This is recorded as the job's latest attempt.
pub async fn claim_now(pass_context: &PassContext, job: &Job) -> Result<ClaimResult> {
    let timetable = Timetable::read(&pass_context.resources).await?;
    let now = Timestamp::now() + timetable.skew_of(job);
    let history = JobHistory::after_attempt(timetable.history(&job.name), now, now);
    claim(pass_context, job, history, timetable).await
}

/// Uses up the slot and opens its run.
async fn claim(
    pass_context: &PassContext,
    job: &Job,
    history: JobHistory,
    mut timetable: Timetable,
) -> Result<ClaimResult> {
    let Resources { config, store, .. } = &*pass_context.resources;
    if let Err(refusal) = pass_context.admit(job.work.want()).await? {
        return Ok(ClaimResult::Refused(refusal));
    }
    let org = config.org(Some(&job.org))?;
    let mut run = plan::new_run(config, org, Subject::Job(job), &pass_context.parent).await;
    let record = timetable.record(job, history);
    if !store.reserve_job(job, &mut run, record).await? {
        let open_runs = store.open_runs().await?;
        let is_ours = open_runs.iter().any(|open| open.claim_key == run.claim_key);
        ensure!(
            !is_ours,
            "its last run is still open; `agent-worker status` says why"
        );
        return Ok(ClaimResult::Nothing);
    }
    publish(pass_context, &mut timetable, job, record);
    Ok(ClaimResult::Reserved {
        run: run.into(),
        task_text: None,
    })
}

/// Copies an already stored record to `jobs.json`. The file is only a copy, so a failure is just logged.
fn publish(pass_context: &PassContext, timetable: &mut Timetable, job: &Job, record: JobRecord) {
    timetable.records.insert(job.name.clone(), record);
    if let Err(error) = timetable.publish(&pass_context.resources.config) {
        tracing::warn!("{error:#}");
    }
}
