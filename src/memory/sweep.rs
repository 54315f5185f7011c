//! Backfilling the journal from the transcripts of sessions that left no entry.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::OrgMemory;
use super::sessions::Session;
use crate::model::journal::Entry;
use crate::model::text::{clip_marked, one_line};
use crate::scrub::Scrubber;
use crate::tracker::kept;

const QUOTED_BYTES: usize = 4 << 10;

#[derive(Debug, Serialize)]
pub struct Swept {
    pub org: String,
    pub session: String,
    pub title: String,
}

impl OrgMemory<'_> {
    /// Writes a Draft for each session in `span` that has no journal entry, and calls `report` for each.
    pub async fn sweep(
        &self,
        span: Duration,
        dry_run: bool,
        report: &mut dyn FnMut(Swept),
    ) -> Result<()> {
        let scrubber = Scrubber::new(self.config());
        for session in self.sessions(span).await? {
            // The tracker may not list an entry that a recent sweep wrote, so a memo prevents a duplicate.
            let memo = format!("swept {} {}", self.org.name, session.id);
            let is_pending = self
                .store()
                .memo::<Timestamp>(&memo)
                .await
                .is_some_and(|sent| {
                    Timestamp::now()
                        < sent
                            + self.org.service.timeout.max(self.tracker().longest_write())
                            + self.tracker().lag()
                });
            if is_pending
                || kept::has_entry(self.org, self.tracker(), self.store(), &session.id).await?
            {
                continue;
            }
            let Some(entry) = draft(&session, &scrubber) else {
                continue;
            };
            let swept = Swept {
                org: self.org.name.clone(),
                session: session.id.clone(),
                title: entry.title.clone(),
            };
            if !dry_run {
                if !self.org.is_local() {
                    self.store().save_memo(&memo, &Timestamp::now()).await;
                }
                self.tracker().write_entry(&entry).await?;
                self.remember(entry).await?;
            }
            report(swept);
        }
        Ok(())
    }
}

/// Builds a Draft from the transcript. `None` if the session never got a reply.
fn draft(session: &Session, scrubber: &Scrubber) -> Option<Entry> {
    let (mut asked, mut said, mut calls, mut time, mut has_reply) =
        (String::new(), String::new(), 0, None, false);
    session.transcript.read(|line| {
        time = line.timestamp.or(time);
        has_reply |= line.kind == "assistant";
        for block in line.blocks() {
            match (line.kind.as_ref(), block.kind.as_ref()) {
                ("user", "text") if asked.is_empty() && !line.is_meta => {
                    asked = block.typed_text();
                }
                ("assistant", "text") => said = block.text(),
                ("assistant", "tool_use") => calls += 1,
                _ => {}
            }
        }
    });
    // Scrub before truncating, since the scrubber would not recognise half of a secret.
    let quote = |text: &str| clip_marked(scrubber.clean(text).trim(), QUOTED_BYTES);
    let asked = quote(session.run.as_ref().map_or(&asked, |run| &run.title));
    let (folder, said) = (session.folder.display(), quote(&said));
    let body = format!(
        "Backfilled from the transcript of a session in {folder}, with {calls} tool calls.\n\nAsked:\n{asked}\n\nLast said:\n{said}"
    );
    let title = if asked.is_empty() {
        format!("A session in {folder}")
    } else {
        one_line(&asked, 100)
    };
    let task = session.run.as_ref().map(|run| run.subject.clone());
    has_reply.then(|| Entry {
        draft: true,
        task,
        ..Entry::new(
            &session.id,
            &title,
            body,
            time.unwrap_or_else(Timestamp::now),
        )
    })
}
