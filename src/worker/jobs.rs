//! The jobs' part of a pass.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{Pass, Worker};
use crate::config::job::{Job, Jobs, Scope, load_file};
use crate::contract::verdict;
use crate::model::run::Outcome;
use crate::model::schedule::{Due, History};
use crate::process::child::ExitStatus;
use crate::readiness::timetable::Timetable;
use crate::run::plan::{self, Subject};
use crate::store::JobRecord;

/// A precheck is a quick question, whatever time its job may take.
const PRECHECK_LIMIT: Duration = Duration::from_mins(5);

impl Worker {
    /// Reads the job files afresh, which is how an edit takes effect.
    pub(super) async fn load_jobs(&self) -> Result<(Jobs, Timetable)> {
        let (jobs, timetable) = (Jobs::load(&self.config), Timetable::read(&self.config, &self.store).await?);
        let broken = jobs.broken.iter().map(|(_, cause)| format!("a job is left out: {cause}"));
        self.warn_once("jobs", broken.chain(timetable.complaints.iter().cloned()).collect());
        if !timetable.adopted.is_empty() {
            self.store
                .adopt_job_records(timetable.adopted.iter().map(|name| (name.as_str(), timetable.records[name])))
                .await?;
        }
        Ok((jobs, timetable))
    }

    pub(super) async fn run_due_jobs(&self, pass: &mut Pass) -> Result<()> {
        let began = Timestamp::now();
        let (jobs, mut timetable) = self.load_jobs().await?;
        for job in &jobs.jobs {
            if self.may_start(pass)
                && timetable.due(job, Timestamp::now()) != Due::No
                && let Err(error) = self.serve_job(job, &mut timetable, pass).await
            {
                self.note_failure(pass, &format!("job {} did not start", job.name), &error);
            }
        }
        // From before the first look, so that a slot which has come since is not slept through.
        pass.next_job =
            timetable.next(&jobs.jobs, began).map(|(slot, job)| (slot - timetable.skew_of(job), job.name.clone()));
        Ok(())
    }

    async fn serve_job(&self, job: &Job, timetable: &mut Timetable, pass: &mut Pass) -> Result<()> {
        // The jobs before it may have taken hours, in which it was edited, switched off, or run by another worker.
        let Some(job) = load_file(&self.config, &job.path).ok().filter(|fresh| fresh.name == job.name) else {
            return Ok(());
        };
        if job.scope == Scope::Fleet {
            *timetable = Timetable::read(&self.config, &self.store).await?;
        }
        match timetable.due(&job, Timestamp::now()) {
            Due::No => Ok(()),
            Due::Run(history) => self.attempt_job(&job, history, timetable, pass).await,
            Due::Note(history) => {
                match history.missed {
                    Some(slot) => tracing::warn!("job {} missed its slot of {slot}, which has expired", job.name),
                    None => tracing::warn!(
                        "job {} was last tried in the future; its schedule starts again from now",
                        job.name
                    ),
                }
                self.record_job(&job, timetable.record(&job, history, false), timetable).await
            }
        }
    }

    /// Asks the precheck, uses up the slot, and runs the job.
    pub(super) async fn attempt_job(
        &self,
        job: &Job,
        history: History,
        timetable: &mut Timetable,
        pass: &mut Pass,
    ) -> Result<()> {
        if self.step(false, self.admit(job.work.want())).await?.is_err() {
            return Ok(());
        }
        let mut run =
            plan::new_run(&self.config, self.config.org(Some(&job.org))?, Subject::Job(job), &self.watchdog.parent())
                .await;

        if let Some(argv) = &job.precheck {
            let folder = self.folder(&run);
            let (spec, environment) = self.command(argv, &run, &job.env, job.settings.timeout.min(PRECHECK_LIMIT))?;
            let exit = folder.precheck().run(&run.id, &spec, &environment, &self.watchdog.parent()).await?;
            let skipped = exit.stop.is_none() && exit.status == ExitStatus::Code(1);
            if skipped || self.control.is_stopping() {
                fs::remove_dir_all(folder.path()).ok();
                if skipped {
                    tracing::info!("job {} skips this slot, as its precheck says", job.name);
                    self.record_job(job, timetable.record(job, history, true), timetable).await?;
                }
                return Ok(());
            }
            let verdict = verdict::of_command("the precheck", &exit);
            run.attempts.failed_precheck = verdict.reason.filter(|_| verdict.outcome != Outcome::Succeeded);
        }

        let record = timetable.record(job, history, false);
        if !self.store.reserve_job(job, &mut run, record).await? {
            let is_ours = self.store.open_runs().await?.iter().any(|open| open.claim_key == run.claim_key);
            ensure!(!is_ours, "its last run is still open; `agent-worker status` says why");
            fs::remove_dir_all(self.folder(&run).path()).ok();
            return Ok(());
        }
        self.remember(job, record, timetable);
        self.settle(run, true, pass).await;
        self.prune_job(&job.name).await
    }

    async fn record_job(&self, job: &Job, record: JobRecord, timetable: &mut Timetable) -> Result<()> {
        if self.store.put_job_record(job, record).await? {
            self.remember(job, record, timetable);
        }
        Ok(())
    }

    /// For a record that the store already has. The file is a copy, so its failure stops nothing.
    fn remember(&self, job: &Job, record: JobRecord, timetable: &mut Timetable) {
        timetable.records.insert(job.name.clone(), record);
        if let Err(error) = timetable.publish(&self.config) {
            tracing::warn!("{error:#}");
        }
    }
}
