//! The schedule state of each job. The scheduler, its preview, `job list` and `status` all read this.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::queries::JobRecord;
use crate::config::Config;
use crate::config::job::{Job, Scope};
use crate::files::{text_file, write_atomically};
use crate::model::run::Run;
use crate::model::schedule::{Due, JobHistory};
use crate::resources::Resources;
use crate::store::Store;

/// The store's record of each job. A later time in `jobs.json` overrides the record.
pub struct Timetable {
    pub records: BTreeMap<String, JobRecord>,
    /// The jobs whose time came from `jobs.json`, and is not yet in the store.
    pub adopted: Vec<String>,
    /// Why `jobs.json`, or a part of it, was ignored.
    pub complaints: Vec<String>,
    /// How far the database's clock is ahead of this host's.
    skew: SignedDuration,
}

#[derive(Debug, serde::Serialize)]
pub struct NextJob {
    pub name: String,
    pub at: Timestamp,
}

/// How a job's latest slot went.
#[derive(Debug)]
pub struct LastSlot {
    pub at: Timestamp,
    pub fate: Fate,
}

#[derive(Debug)]
pub enum Fate {
    Ran(Box<Run>),
    /// The slot expired before a worker could start the job.
    Missed,
    /// There was nothing to do, for this reason.
    Skipped(String),
    /// Only `jobs.json` records the attempt.
    Attempted,
}

impl LastSlot {
    pub fn run(&self) -> Option<&Run> {
        match &self.fate {
            Fate::Ran(run) => Some(run),
            Fate::Missed | Fate::Skipped(_) | Fate::Attempted => None,
        }
    }

    pub fn reason_skipped(&self) -> Option<&str> {
        match &self.fate {
            Fate::Skipped(reason) => Some(reason),
            Fate::Ran(_) | Fate::Missed | Fate::Attempted => None,
        }
    }

    /// The slot's result in one word or, if the job ran, the run's status.
    pub fn result(&self) -> String {
        match &self.fate {
            Fate::Ran(run) => run.standing(),
            Fate::Missed => "missed".to_owned(),
            Fate::Skipped(_) => "skipped".to_owned(),
            Fate::Attempted => "attempted".to_owned(),
        }
    }
}

impl Serialize for LastSlot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("LastSlot", 4)?;
        fields.serialize_field("at", &self.at)?;
        fields.serialize_field("result", &self.result())?;
        fields.serialize_field("reason", &self.reason_skipped())?;
        fields.serialize_field("run", &self.run())?;
        fields.end()
    }
}

impl Timetable {
    pub async fn read(resources: &Resources) -> Result<Self> {
        let mut timetable = Self {
            records: resources.store.job_records().await?,
            adopted: Vec::new(),
            complaints: Vec::new(),
            skew: resources.store.skew().await?,
        };
        let path = resources.config.state.job_times();
        let read = || {
            anyhow::Ok(serde_json::from_str::<BTreeMap<String, serde_json::Value>>(
                &text_file::read(&path)?,
            )?)
        };
        let times = if path.is_file() {
            read()
        } else {
            Ok(BTreeMap::new())
        };
        let times = times.unwrap_or_else(|error| {
            timetable.complaints.push(format!(
                "{} is ignored, as it does not map job names to times: {error}",
                path.display()
            ));
            BTreeMap::new()
        });
        for (name, time) in times {
            let Some(time) = time
                .as_str()
                .and_then(|time| time.parse::<Timestamp>().ok())
            else {
                timetable.complaints.push(format!(
                    "{}: the time of `{name}` is ignored, as it is not RFC 3339",
                    path.display()
                ));
                continue;
            };
            if timetable
                .history(&name)
                .is_none_or(|known| known.attempted_at.as_millisecond() < time.as_millisecond())
            {
                let shared_at = timetable
                    .records
                    .get(&name)
                    .and_then(|record| record.shared_at);
                timetable.records.insert(
                    name.clone(),
                    JobRecord {
                        history: JobHistory::at(time),
                        skipped: false,
                        shared_at,
                    },
                );
                timetable.adopted.push(name);
            }
        }
        Ok(timetable)
    }

    /// Rewrites `jobs.json`, which users' scripts may read.
    pub fn publish(&self, config: &Config) -> Result<()> {
        let attempted = self
            .records
            .iter()
            .filter(|(_, record)| record.history.attempted_at > Timestamp::UNIX_EPOCH);
        let times: BTreeMap<_, _> = attempted
            .map(|(name, record)| (name, format!("{:.0}", record.history.attempted_at)))
            .collect();
        write_atomically(
            &config.state.job_times(),
            (serde_json::to_string_pretty(&times)? + "\n").as_bytes(),
        )
    }

    pub fn history(&self, name: &str) -> Option<JobHistory> {
        self.records.get(name).map(|record| record.history)
    }

    /// Builds the record that is to replace the job's current one.
    pub fn record(&self, job: &Job, history: JobHistory) -> JobRecord {
        JobRecord {
            history,
            skipped: false,
            shared_at: self
                .records
                .get(&job.name)
                .and_then(|record| record.shared_at),
        }
    }

    /// The clock offset for the job. A fleet job uses the database's clock, so that all workers agree on its slots.
    pub fn skew_of(&self, job: &Job) -> SignedDuration {
        if job.scope == Scope::Fleet {
            self.skew
        } else {
            SignedDuration::ZERO
        }
    }

    pub fn due(&self, job: &Job, now: Timestamp) -> Due {
        if job.enabled {
            job.schedule
                .due(self.history(&job.name), now + self.skew_of(job))
        } else {
            Due::No
        }
    }

    /// A slot that has expired unused since the job's last attempt.
    pub fn missed(&self, job: &Job, now: Timestamp) -> Option<Timestamp> {
        let history = self.history(&job.name)?;
        if !job.enabled {
            return history.missed;
        }
        job.schedule.missed(history, now + self.skew_of(job))
    }

    pub fn coming(&self, job: &Job, from: Timestamp) -> impl Iterator<Item = Timestamp> {
        job.enabled
            .then(|| job.schedule.coming(self.history(&job.name), from))
            .into_iter()
            .flatten()
    }

    /// The earliest slot after `now`, by this host's clock.
    pub fn next<'a>(
        &self,
        jobs: impl IntoIterator<Item = &'a Job>,
        now: Timestamp,
    ) -> Option<NextJob> {
        let first_slot = |job: &'a Job| {
            let skew = self.skew_of(job);
            let slot = self
                .coming(job, now + skew)
                .find(|slot| *slot > now + skew)?;
            Some((slot - skew, job))
        };
        let (at, job) = jobs
            .into_iter()
            .filter_map(first_slot)
            .min_by_key(|(at, _)| *at)?;
        Some(NextJob {
            name: job.name.clone(),
            at,
        })
    }

    pub async fn last(&self, job: &Job, store: &Store) -> Result<Option<LastSlot>> {
        let Some(JobRecord {
            history, skipped, ..
        }) = self.records.get(&job.name)
        else {
            return Ok(None);
        };
        let (at, fate) = if let Some(slot) = self.missed(job, Timestamp::now()) {
            (slot, Fate::Missed)
        } else if *skipped {
            (
                history.attempted_at,
                Fate::Skipped(store.reason_to_skip(&job.name).await),
            )
        } else if let Some(run) = store.runs_of_job(job, 1).await?.pop() {
            (run.started_at, Fate::Ran(Box::new(run)))
        } else {
            (history.attempted_at, Fate::Attempted)
        };
        Ok(Some(LastSlot { at, fate }))
    }
}
