//! Detects failing recall and stale mirrors. A memory failure never stops a run, so it could otherwise go unnoticed.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::config::Org;
use crate::config::org::Memory;
use crate::resources::Resources;
use crate::store::Store;
use crate::store::notices::NoticeKind;

const FAILURES_IN_A_ROW: u32 = 3;
/// Long enough that one missed nightly refresh does not make the mirror stale.
const STALE_AFTER: Duration = Duration::from_hours(48);

/// The part of an org's memory that has a problem. It is the subject of a notice.
#[derive(Debug, Clone, Copy, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum MemoryPart {
    Recall,
    Mirror,
}

pub struct Problem {
    pub part: MemoryPart,
    pub detail: String,
}

fn refresh_memo(org: &Org, store: &Store) -> String {
    store.own(&format!("mirror refreshed {}", org.name))
}

pub async fn note_recall(org: &Org, store: &Store, failure: Option<&anyhow::Error>) -> Result<()> {
    let memo = store.own(&format!("recall failures {}", org.name));
    let before: u32 = store.memo(&memo).await.unwrap_or(0);
    let count = failure.map_or(0, |_| before + 1);
    if count != before {
        store.save_memo(&memo, &count).await;
    }
    // If the mirror was never refreshed, measure its age from its first use.
    if org.memory == Memory::BuiltIn
        && !org.is_local()
        && store
            .memo::<Timestamp>(&refresh_memo(org, store))
            .await
            .is_none()
    {
        store
            .save_memo(&refresh_memo(org, store), &Timestamp::now())
            .await;
    }
    let detail = failure
        .filter(|_| count >= FAILURES_IN_A_ROW)
        .map(|error| format!("recall has failed {count} runs in a row: {error:#}"));
    store
        .set_notice(
            NoticeKind::MemoryFailing,
            &org.name,
            MemoryPart::Recall.as_ref(),
            detail,
        )
        .await
}

pub(super) async fn note_refresh(
    org: &Org,
    store: &Store,
    failure: Option<&anyhow::Error>,
) -> Result<()> {
    if failure.is_none() {
        store
            .save_memo(&refresh_memo(org, store), &Timestamp::now())
            .await;
    }
    let detail =
        failure.map(|error| format!("the mirror is stale, as its last refresh failed: {error:#}"));
    store
        .set_notice(
            NoticeKind::MemoryFailing,
            &org.name,
            MemoryPart::Mirror.as_ref(),
            detail,
        )
        .await
}

pub async fn problems(resources: &Resources, org: &Org) -> Result<Vec<Problem>> {
    let notices = resources.store.notices().await?.into_iter();
    let mut problems: Vec<Problem> = notices
        .filter(|notice| notice.kind == NoticeKind::MemoryFailing && notice.org == org.name)
        .filter_map(|notice| {
            Some(Problem {
                part: notice.subject.parse().ok()?,
                detail: notice.detail,
            })
        })
        .collect();
    // The embedded tracker's journal is read afresh at each recall.
    let can_be_stale = match org.memory {
        Memory::BuiltIn => !org.is_local(),
        Memory::AgentCtx(_) => true,
        Memory::Command(_) => false,
    };
    if let Some(time) = resources
        .store
        .memo::<Timestamp>(&refresh_memo(org, &resources.store))
        .await
        .filter(|time| can_be_stale && *time + STALE_AFTER < Timestamp::now())
    {
        let fix = "run `agent-worker mirror`, and schedule it as a job";
        let detail = format!(
            "the mirror is stale: it has not been refreshed since {}; {fix}",
            resources.config.local_time(time)
        );
        problems.push(Problem {
            part: MemoryPart::Mirror,
            detail,
        });
    }
    Ok(problems)
}
