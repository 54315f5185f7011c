//! Finding the jobs that are due, and claiming a job's slot.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::claim::{ClaimResult, PassContext};
use super::problems::Problems;
use crate::config::job::{Job, Jobs, load_file};
use crate::jobs::queries::JobRecord;
use crate::jobs::timetable::Timetable;
use crate::model::schedule::{Due, JobHistory};
use crate::run::Resources;
use crate::run::plan::{self, Subject};

/// Reads the job files afresh, which is how an edit takes effect.
pub async fn load(resources: &Resources, problems: &Problems) -> Result<(Jobs, Timetable)> {
    let Resources { config, store, .. } = resources;
    let jobs = Jobs::load(config);
    let timetable = Timetable::read(config, store).await?;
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

/// For a job that was found due. The turns before it may have taken hours, in which it was edited,
/// switched off, or run by another worker. So it is looked at again.
pub async fn claim_if_due(pass_context: &PassContext, found: &Job) -> Result<ClaimResult> {
    let Resources { config, store, .. } = &*pass_context.resources;
    let job = match load_file(config, &found.path) {
        Ok(job) if job.name == found.name && job.alongside == found.alongside => job,
        _ => return Ok(ClaimResult::Nothing),
    };
    let mut timetable = Timetable::read(config, store).await?;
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

/// For a job that a person has asked for. That counts as its attempt.
pub async fn claim_now(pass_context: &PassContext, job: &Job) -> Result<ClaimResult> {
    let timetable = Timetable::read(
        &pass_context.resources.config,
        &pass_context.resources.store,
    )
    .await?;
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

/// For a record that the store already has. The file is a copy, so its failure stops nothing.
fn publish(pass_context: &PassContext, timetable: &mut Timetable, job: &Job, record: JobRecord) {
    timetable.records.insert(job.name.clone(), record);
    if let Err(error) = timetable.publish(&pass_context.resources.config) {
        tracing::warn!("{error:#}");
    }
}
