//! Keeps an org's index in sync with its journal and its layer.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::index::{Doc, Index, Source};
use super::{OrgMemory, external, health, layer};
use crate::config::TrackerKind;
use crate::config::org::Memory;
use crate::model::journal::{Entry, JournalFilter};
use crate::model::run::{Kind, Run};
use crate::model::text::clip;
use crate::process::environment::Environment;
use crate::tracker::kept;

/// Only this much of an entry is searched.
const MAX_BODY_BYTES: usize = 64 << 10;
const BATCH: usize = 500;
/// A margin for clock skew, and for trackers that truncate times to the minute.
const OVERLAP: Duration = Duration::from_mins(2);
/// The clock skew allowed between this host and GitHub.
const SKEW: Duration = Duration::from_hours(1);
const FULL_LISTING_INTERVAL: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, Default, Serialize)]
pub struct Refreshed {
    pub entries: usize,
    pub updated: usize,
    pub removed: usize,
    pub files_changed: usize,
    pub warnings: Vec<String>,
}

impl OrgMemory<'_> {
    pub(super) fn index(&self) -> Result<Index> {
        self.config().state.create()?;
        Index::open(&self.config().state.mirror(&self.org.name))
    }

    /// Implements the `mirror` command. Returns `None` unless the memory is the built-in one.
    /// `progress` is called with the number of entries done and the total.
    pub async fn refresh(
        &self,
        is_full: bool,
        progress: &dyn Fn(usize, usize),
    ) -> Result<Option<Refreshed>> {
        let refreshed = match &self.org.memory {
            Memory::Command(_) => return Ok(None),
            Memory::AgentCtx(program) => external::mirror(
                program,
                &self.org.layer,
                &Environment::for_org(self.config(), self.org),
            )
            .await
            .map(|()| None),
            Memory::BuiltIn => self.refresh_index(is_full, progress).await.map(Some),
        };
        health::note_refresh(self.org, self.store(), refreshed.as_ref().err()).await?;
        refreshed
    }

    /// The edit time from which to list entries, or `None` to list all. On GitHub, entries are
    /// mixed in with all of a repo's comments, so a full listing is made only occasionally.
    async fn listed_since(&self, index: &Index) -> Result<Option<Timestamp>> {
        let last: Option<(Vec<String>, Timestamp)> =
            self.store().memo(&self.full_listing_memo()).await;
        let is_recent = |(repos, time): (Vec<String>, Timestamp)| {
            repos == self.org.repos
                && (time..time + FULL_LISTING_INTERVAL).contains(&Timestamp::now())
        };
        let cursor = index.cursor()?;
        let is_enough = self.org.tracker == TrackerKind::Github
            && last.is_some_and(is_recent)
            && cursor > Timestamp::UNIX_EPOCH;
        Ok(is_enough.then(|| cursor.min(Timestamp::now()) - SKEW))
    }

    fn full_listing_memo(&self) -> String {
        self.store()
            .own(&format!("whole list of entries {}", self.org.name))
    }

    async fn refresh_index(
        &self,
        is_full: bool,
        progress: &dyn Fn(usize, usize),
    ) -> Result<Refreshed> {
        let (index, began) = (self.index()?, Timestamp::now());
        let (files_changed, warnings) = layer::refresh(&self.org.layer, &index)?;
        let mut unlisted = index.versions(Source::Journal)?;
        let since = self.listed_since(&index).await?.filter(|_| !is_full);
        let selection = JournalFilter::EditedSince(since.unwrap_or(Timestamp::UNIX_EPOCH));
        let heads = kept::entry_heads(self.org, self.tracker(), self.store(), selection).await?;
        heads
            .iter()
            .flat_map(|head| [&head.id, &head.session])
            .for_each(|origin| _ = unlisted.remove(origin));
        let mut entries = heads.len();
        let updated = self.take_in(&index, heads, progress).await?;
        if since.is_some() {
            entries += unlisted.len();
            unlisted.clear();
        } else {
            self.store()
                .save_memo(&self.full_listing_memo(), &(&self.org.repos, began))
                .await;
        }
        // Only a full listing reveals deleted entries. It may omit entries that were just written, so keep those.
        let is_new = |version: &str| {
            version
                .strip_prefix("own ")
                .and_then(|time| time.parse::<Timestamp>().ok())
                .is_some_and(|time| began < time + self.tracker().lag())
        };
        let gone: Vec<String> = unlisted
            .into_iter()
            .filter(|(_, version)| !is_new(version))
            .map(|(origin, _)| origin)
            .collect();
        index.update(Source::Journal, &gone, &[])?;
        index.set_cursor(self.store().stamp(began))?;
        if updated > 0 {
            index.tidy()?;
        }
        Ok(Refreshed {
            entries,
            updated,
            removed: gone.len(),
            files_changed,
            warnings,
        })
    }

    /// Indexes the sources that need no network request: the layer, reviewers' comments and the
    /// embedded tracker's journal.
    pub(super) async fn catch_up(&self, index: &Index) -> Result<()> {
        layer::refresh(&self.org.layer, index)?;
        self.index_reviews(index).await?;
        if self.org.is_local() {
            let heads = self
                .tracker()
                .entry_heads(JournalFilter::EditedSince(index.cursor()? - OVERLAP))
                .await?;
            if self.take_in(index, heads, &|_, _| ()).await? > 0 {
                index.set_cursor(self.store().now())?;
            }
        }
        Ok(())
    }

    async fn index_reviews(&self, index: &Index) -> Result<()> {
        let since = index.newest(Source::Reviewer)?.min(self.store().now()) - OVERLAP;
        let mut docs = Vec::new();
        for review in self
            .store()
            .reviews_written_since(&self.org.name, since)
            .await?
        {
            let written_at = review.written_at.unwrap_or_default();
            let version = written_at.to_string();
            if index.version(Source::Reviewer, &review.run_id)?.as_ref() == Some(&version) {
                continue;
            }
            let Some(run) = self.store().run(&review.run_id).await? else {
                continue;
            };
            docs.push(Doc {
                origin: run.id.clone(),
                version,
                source: Source::Reviewer,
                draft: false,
                paths: paths_of(&run),
                workplace: Some(run.workplace.to_string_lossy().into_owned()),
                at: Timestamp::from_millisecond(written_at)?,
                body: clip(&review.words.unwrap_or_default(), MAX_BODY_BYTES).to_owned(),
                session: run.id,
                task: Some(run.subject),
                title: run.title,
            });
        }
        index.update(Source::Reviewer, &[], &docs)
    }

    /// Indexes an entry so that the next run can recall it. An entry that the worker wrote has its
    /// body; any other is only a head, and its body is fetched.
    pub async fn remember(&self, entry: Entry) -> Result<()> {
        if self.org.memory != Memory::BuiltIn || self.org.is_local() {
            return Ok(());
        }
        let index = self.index()?;
        if entry.body.is_empty() {
            return self
                .take_in(&index, vec![entry], &|_, _| ())
                .await
                .map(drop);
        }
        index.update(
            Source::Journal,
            &[],
            &[self.doc(entry, format!("own {}", Timestamp::now())).await?],
        )
    }

    /// Fetches and indexes the entries that changed, and returns their number. On a failure, those
    /// already fetched are kept.
    async fn take_in(
        &self,
        index: &Index,
        heads: Vec<Entry>,
        progress: &dyn Fn(usize, usize),
    ) -> Result<usize> {
        let (total, mut batch, mut updated) = (heads.len(), Vec::new(), 0);
        for (done, head) in heads.into_iter().enumerate() {
            progress(done, total);
            let version = head.edited_at.to_string();
            if index.version(Source::Journal, &head.id)?.as_ref() == Some(&version) {
                continue;
            }
            // Another edit in the same minute would keep the same version, so a recent entry is
            // stored without one and fetched again.
            let may_change = !self.org.is_local() && Timestamp::now() < head.edited_at + OVERLAP;
            let body = match self.tracker().entry_body(&head).await {
                Ok(body) => body,
                Err(error) => return index.update(Source::Journal, &[], &batch).and(Err(error)),
            };
            batch.push(
                self.doc(
                    Entry { body, ..head },
                    if may_change { String::new() } else { version },
                )
                .await?,
            );
            updated += 1;
            if batch.len() == BATCH {
                index.update(Source::Journal, &[], &std::mem::take(&mut batch))?;
            }
        }
        index.update(Source::Journal, &[], &batch).map(|()| updated)
    }

    async fn doc(&self, entry: Entry, version: String) -> Result<Doc> {
        let run = self
            .store()
            .run(&entry.session)
            .await?
            .filter(|run| run.org == self.org.name);
        let task = run
            .as_ref()
            .filter(|run| run.kind == Kind::Task)
            .map(|run| run.subject.clone());
        Ok(Doc {
            origin: entry.id,
            version,
            source: Source::Journal,
            paths: run.as_ref().map(paths_of).unwrap_or_default(),
            draft: entry.draft,
            session: entry.session,
            task: entry.task.or(task),
            workplace: run.map(|run| run.workplace.to_string_lossy().into_owned()),
            at: entry.created_at,
            title: entry.title,
            body: clip(&entry.body, MAX_BODY_BYTES).to_owned(),
        })
    }
}

fn paths_of(run: &Run) -> String {
    run.record
        .diff
        .as_ref()
        .map(|diff| diff.paths.join("\n"))
        .unwrap_or_default()
}
