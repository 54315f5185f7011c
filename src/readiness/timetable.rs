//! Where each job stands. The loop, its preview, `job list` and `status` all read this.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::config::Config;
use crate::config::job::{Job, Scope};
use crate::files::text_file;
use crate::files::write_whole;
use crate::model::run::Run;
use crate::model::schedule::{Due, History};
use crate::store::{JobRecord, Store};

/// The store's record of each job, with any later time in `jobs.json` laid over it.
pub struct Timetable {
    pub records: BTreeMap<String, JobRecord>,
    /// The jobs whose time came from the file, and is not yet in the store.
    pub adopted: Vec<String>,
    /// Why the file, or a part of it, was of no use.
    pub complaints: Vec<String>,
    /// How far the database's clock is ahead of this host's.
    skew: SignedDuration,
}

/// How a job's latest slot went.
#[derive(Debug, Serialize)]
pub struct Last {
    pub at: Timestamp,
    /// `missed`, `skipped`, `attempted` (by another worker), or the run's standing.
    pub result: String,
    pub run: Option<Run>,
}

impl Timetable {
    pub async fn read(config: &Config, store: &Store) -> Result<Self> {
        let mut timetable = Self {
            records: store.job_records().await?,
            adopted: Vec::new(),
            complaints: Vec::new(),
            skew: store.skew().await?,
        };
        let path = config.state.job_times();
        let read =
            || anyhow::Ok(serde_json::from_str::<BTreeMap<String, serde_json::Value>>(&text_file::read(&path)?)?);
        let times = if path.is_file() { read() } else { Ok(BTreeMap::new()) };
        let times = times.unwrap_or_else(|error| {
            timetable
                .complaints
                .push(format!("{} is ignored, as it does not map job names to times: {error}", path.display()));
            BTreeMap::new()
        });
        for (name, time) in times {
            let Some(time) = time.as_str().and_then(|time| time.parse::<Timestamp>().ok()) else {
                timetable
                    .complaints
                    .push(format!("{}: the time of `{name}` is ignored, as it is not RFC 3339", path.display()));
                continue;
            };
            if timetable.history(&name).is_none_or(|known| known.attempted_at.as_millisecond() < time.as_millisecond())
            {
                let shared_at = timetable.records.get(&name).and_then(|record| record.shared_at);
                timetable
                    .records
                    .insert(name.clone(), JobRecord { history: History::at(time), skipped: false, shared_at });
                timetable.adopted.push(name);
            }
        }
        Ok(timetable)
    }

    /// Rewrites `jobs.json`, for people's scripts.
    pub fn publish(&self, config: &Config) -> Result<()> {
        let attempted = self.records.iter().filter(|(_, record)| record.history.attempted_at > Timestamp::UNIX_EPOCH);
        let times: BTreeMap<_, _> =
            attempted.map(|(name, record)| (name, format!("{:.0}", record.history.attempted_at))).collect();
        write_whole(&config.state.job_times(), (serde_json::to_string_pretty(&times)? + "\n").as_bytes())
    }

    pub fn history(&self, name: &str) -> Option<History> {
        self.records.get(name).map(|record| record.history)
    }

    /// What is to follow the job's present record.
    pub fn record(&self, job: &Job, history: History, skipped: bool) -> JobRecord {
        JobRecord { history, skipped, shared_at: self.records.get(&job.name).and_then(|record| record.shared_at) }
    }

    /// A job of the fleet goes by the database's clock, so that all workers agree on its slots.
    pub fn skew_of(&self, job: &Job) -> SignedDuration {
        if job.scope == Scope::Fleet { self.skew } else { SignedDuration::ZERO }
    }

    pub fn due(&self, job: &Job, now: Timestamp) -> Due {
        if job.enabled { job.schedule.due(self.history(&job.name), now + self.skew_of(job)) } else { Due::No }
    }

    pub fn coming(&self, job: &Job, from: Timestamp) -> impl Iterator<Item = Timestamp> {
        job.enabled.then(|| job.schedule.coming(self.history(&job.name), from)).into_iter().flatten()
    }

    /// The earliest slot after `now`, and its job.
    pub fn next<'a>(&self, jobs: &'a [Job], now: Timestamp) -> Option<(Timestamp, &'a Job)> {
        let first = |job| {
            let now = now + self.skew_of(job);
            Some((self.coming(job, now).find(|slot| *slot > now)?, job))
        };
        jobs.iter().filter_map(first).min_by_key(|(slot, _)| *slot)
    }

    pub async fn last(&self, job: &Job, store: &Store) -> Result<Option<Last>> {
        let Some(JobRecord { history, skipped, .. }) = self.records.get(&job.name) else { return Ok(None) };
        let without_run = |at, result: &str| Ok(Some(Last { at, result: result.to_owned(), run: None }));
        match history.missed {
            Some(slot) => return without_run(slot, "missed"),
            None if *skipped => return without_run(history.attempted_at, "skipped"),
            None => {}
        }
        match store.runs_of_job(job, 1).await?.pop() {
            Some(run) => Ok(Some(Last { at: run.started_at, result: run.standing(), run: Some(run) })),
            None => without_run(history.attempted_at, "attempted"),
        }
    }
}
