//! A cache of the task lists of remote trackers, so that pages wait for the network only when they must.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::visit::Visit;
use super::{Board, locked};
use crate::config::Org;
use crate::model::task::{Stage, Task};
use crate::store::Access;

const INTERVAL: Duration = Duration::from_mins(1);

/// The cached listings, by org name.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<String, Listing>>);

/// The tasks, or why they could not be read.
type Outcome = Result<Arc<Vec<Task>>, String>;

#[derive(Default)]
struct Listing {
    asked_at: Option<Instant>,
    health: Health,
    open: Arc<Vec<Task>>,
    /// All tasks, including closed ones, and when they were fetched.
    all: Option<(Instant, Outcome)>,
}

#[derive(Default, Clone)]
pub enum Health {
    #[default]
    Unread,
    Fine,
    Failing(String),
}

impl Listings {
    fn with<T>(&self, org: &str, look: impl FnOnce(&mut Listing) -> T) -> T {
        look(locked(&self.0).entry(org.to_owned()).or_default())
    }

    pub fn health(&self, org: &Org) -> Health {
        if org.is_local() {
            return Health::Fine;
        }
        self.with(&org.name, |listing| listing.health.clone())
    }

    /// Marks the org's listing as stale. Call it after the board has changed the org's tasks.
    pub fn expire(&self, org: &str) {
        self.with(org, |listing| {
            (listing.asked_at, listing.all) = (None, None)
        });
    }
}

impl Visit {
    /// Refreshes stale listings in the background. A page shows the result at its next poll.
    pub fn refresh_stale_listings(&self) {
        for org in self
            .resources
            .config
            .orgs
            .iter()
            .filter(|org| !org.is_local())
        {
            let is_due = self.board.listings.with(&org.name, |listing| {
                let is_due = listing
                    .asked_at
                    .is_none_or(|time| time.elapsed() >= INTERVAL);
                if is_due {
                    listing.asked_at = Some(Instant::now());
                }
                is_due
            });
            if is_due {
                tokio::task::spawn_local(refresh(self.board.clone(), org.name.clone()));
            }
        }
    }

    pub async fn open_tasks(&self, org: &Org) -> Result<Arc<Vec<Task>>> {
        let listings = &self.board.listings;
        if org.is_local() || !matches!(listings.health(org), Health::Fine) {
            let tracker = self.resources.tracker(org);
            return Ok(Arc::new(tracker.tasks_in(&Stage::OPEN).await?));
        }
        Ok(listings.with(&org.name, |listing| listing.open.clone()))
    }

    /// The org's open and closed tasks, oldest first.
    pub async fn all_tasks(&self, org: &Org) -> Result<Arc<Vec<Task>>> {
        let listings = &self.board.listings;
        let kept = listings.with(&org.name, |listing| listing.all.clone());
        // A page that is left open must not list a tracker's whole history each minute.
        if let Some((_, outcome)) =
            kept.filter(|(time, _)| self.is_from_script || time.elapsed() < INTERVAL)
        {
            return outcome.map_err(anyhow::Error::msg);
        }
        let read = self.resources.tracker(org).tasks().await.map(Arc::new);
        if !org.is_local() {
            let outcome = read.as_ref().cloned().map_err(|error| format!("{error:#}"));
            listings.with(&org.name, |listing| {
                listing.all = Some((Instant::now(), outcome))
            });
        }
        read
    }
}

async fn refresh(board: Arc<Board>, org: String) {
    let read = async {
        let visit = Visit::open(board.clone(), Access::Read).await?;
        let tracker = visit.resources.tracker(visit.org(&org)?);
        let open = tracker.tasks_in(&Stage::OPEN).await?;
        visit
            .resources
            .store
            .note_listing(&org, &Stage::OPEN, &open, tracker.lag())
            .await?;
        anyhow::Ok(open)
    };
    let read = read.await;
    board.listings.with(&org, |listing| match read {
        Ok(open) => (listing.health, listing.open) = (Health::Fine, Arc::new(open)),
        Err(error) => listing.health = Health::Failing(format!("{error:#}")),
    });
}
