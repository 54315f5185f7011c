//! Carries out the lifecycle's steps. New runs and runs found after a crash take the same path.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::control::Wish;
use super::{Worker, log, progress};
use crate::contract::{entry, verdict};
use crate::model::lifecycle::{self, Child, Effect, Facts, Lookup, Sighting, Step};
use crate::model::run::{Owed, Phase, Run};
use crate::process::attempt::{Attempt, State};
use crate::session::digest::Digest;
use crate::tracker::Tracker;

impl Worker {
    /// Takes `run` as far as it can go. After an error it stays in its phase for a later pass.
    pub(super) async fn drive(&self, run: &mut Run) -> Result<()> {
        let mut facts =
            Facts { lag: self.org_of(run).map(|org| self.tracker(org).lag()).unwrap_or_default(), ..Facts::default() };
        let mut launched = false;
        loop {
            match lifecycle::next(run, &facts, Timestamp::now()) {
                Step::ReadTask => {
                    let asked_at = Timestamp::now();
                    let stage = self.tracker_of(run)?.task(&run.subject).await?.map(|task| task.status);
                    facts.task = Some(Sighting { stage, asked_at });
                }
                Step::Prepare => facts.prepared = Some(self.prepare(run).await?),
                Step::ProbeChild => match self.probe(run).await? {
                    Child::Unstarted if launched => return Err(self.attempt(run).keeper_failure()),
                    child => facts.child = Some(child),
                },
                Step::AwaitChild => {
                    self.await_child(run).await?;
                    facts.expire();
                }
                Step::LookUpEntry => facts.entry = Some(self.look_up_entry(run).await?),
                Step::Commit(next, effect) => {
                    self.commit(run, *next).await?;
                    if let Some(effect) = effect {
                        let applied = self.cause(run, effect).await?;
                        facts.record(effect, applied, Timestamp::now());
                        launched |= effect == Effect::Launch;
                    }
                }
                Step::Wait(time) => {
                    tokio::time::sleep(Timestamp::now().duration_until(time).try_into().unwrap_or_default()).await;
                    facts.expire();
                }
                Step::Done => return Ok(()),
            }
        }
    }

    fn tracker_of(&self, run: &Run) -> Result<&dyn Tracker> {
        Ok(self.tracker(self.org_of(run)?))
    }

    fn attempt(&self, run: &Run) -> Attempt {
        self.folder(run).attempt(run.ledger.attempt)
    }

    async fn commit(&self, run: &mut Run, next: Run) -> Result<()> {
        let before = run.phase;
        self.store.commit(run, next).await?;
        let name = format!("run {} ({} {})", run.short_id(), run.kind, run.subject);
        match run.phase {
            phase if phase == before => {}
            Phase::Running => tracing::info!("{name} starts in {}: {}", run.workplace.display(), run.title),
            Phase::Exited => run.cost.iter().for_each(|cost| tracing::info!(target: log::COST, "{cost}")),
            Phase::Closed if run.reasons.is_empty() => tracing::info!("{name} {}", run.standing()),
            Phase::Closed => tracing::warn!("{name} {}: {}", run.standing(), run.reasons.join("; ")),
            _ => {}
        }
        Ok(())
    }

    /// `false` if the tracker refused a move because the task had left its stage.
    async fn cause(&self, run: &Run, effect: Effect) -> Result<bool> {
        match effect {
            Effect::Move { from, to } => return self.tracker_of(run)?.move_task(&run.subject, from, to).await,
            Effect::Launch => self.attempt(run).launch(&run.id, &self.environment(run)?)?,
            Effect::WriteEntry(owed) => self.write_entry(run, owed).await?,
        }
        Ok(true)
    }

    async fn probe(&self, run: &Run) -> Result<Child> {
        let attempt = self.attempt(run);
        Ok(match attempt.state(&run.id).await? {
            State::Unstarted => Child::Unstarted,
            State::Alive => Child::Alive,
            State::Ended(exit) => {
                let account = self.folder(run).account();
                Child::Ended(verdict::of_session(&exit, &Digest::of(&attempt, &exit), account.as_ref()))
            }
        })
    }

    async fn await_child(&self, run: &Run) -> Result<()> {
        let attempt = self.attempt(run);
        let cancel_on_request = async {
            self.control.wished(Wish::Interrupt).await;
            attempt.cancel();
            std::future::pending().await
        };
        tokio::select! {
            ended = attempt.wait(&run.id) => ended,
            () = cancel_on_request => Ok(()),
            () = progress::show(run, &attempt), if self.attended => Ok(()),
        }
    }

    async fn look_up_entry(&self, run: &Run) -> Result<Lookup> {
        let asked_at = Timestamp::now();
        Ok(
            match self.tracker_of(run)?.has_entry(&run.id).await.context("cannot tell whether the session journaled")? {
                true => Lookup::Found,
                false => Lookup::Absent { asked_at, has_account: self.folder(run).account().is_some() },
            },
        )
    }

    async fn write_entry(&self, run: &Run, owed: Owed) -> Result<()> {
        let (folder, now) = (self.folder(run), Timestamp::now());
        let entry = match folder.account().filter(|_| owed == Owed::Account) {
            Some(account) => entry::from_account(run, &account, now),
            None => entry::draft(run, &self.report(run).await?, now),
        };
        self.tracker_of(run)?.write_entry(&entry).await
    }

    async fn report(&self, run: &Run) -> Result<String> {
        if let Some(report) = self.folder(run).report_before_reminder() {
            return Ok(report);
        }
        let attempt = self.attempt(run);
        Ok(match attempt.state(&run.id).await? {
            State::Ended(exit) => Digest::of(&attempt, &exit).report,
            State::Unstarted | State::Alive => String::new(),
        })
    }
}
