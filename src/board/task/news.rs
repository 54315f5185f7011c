//! What has happened to a task since its page was loaded.

use anyhow::Result;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;

use crate::board::layout::{WebPage, keyed_region, region};
use crate::board::parts::task_address;
use crate::board::visit::Visit;
use crate::board::{address, live};
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::model::task::Stage;
use crate::report::situation::Situation;

const LIVE_LINES: usize = 200;

/// The task's state as an open page shows it.
#[derive(Deserialize)]
pub struct Shown {
    pub org: String,
    pub id: TaskId,
    pub stage: Stage,
    /// The id of the task's last run. Empty if it has had none.
    pub run: String,
}

impl Shown {
    pub fn address(&self) -> String {
        let stage = self.stage.to_string();
        let query = [
            ("org", &*self.org),
            ("id", &self.id),
            ("stage", &stage),
            ("run", &self.run),
        ];
        address("/task/live", &query)
    }

    /// What has happened since the page was loaded. It queries only the store, and does not replace the content that
    /// the user is reading.
    pub async fn news(&self, visit: &Visit) -> Result<Markup> {
        let resources = &visit.resources;
        let claim_key = resources.tracker(visit.org(&self.org)?).claim_key(&self.id);
        let last_run = resources.store.last_session(&self.id, &claim_key).await?;
        let stage = resources
            .store
            .known_stage(&self.org, &self.id)
            .await?
            .unwrap_or(self.stage);
        let has_run_again = last_run.is_some_and(|run| run.id != self.run);
        let newest = resources.store.newest_run(&self.org, &self.id).await?;
        let under_way = newest.filter(Run::is_under_way);
        let banner = html! {
            @if has_run_again || stage != self.stage {
                p.callout.accent role="status" {
                    "This task " @if has_run_again { "has had a run since this page was loaded, and " } "is " (stage.worded()) " by now. "
                    a href=(task_address(&self.org, &self.id)) { "Show it as it is" }
                }
            }
        };
        let live = html! {
            @if let Some(run) = &under_way {
                section aria-label="Its live run" { (live::show(visit, &Situation::read(resources).await?, run, LIVE_LINES).await) }
            }
        };
        let key = under_way.map(|run| run.id).unwrap_or_default();
        Ok(html! { (region("news", banner)) (keyed_region("live", &key, live)) })
    }
}

pub async fn live(visit: Visit, Query(shown): Query<Shown>) -> Result<Markup> {
    let page = WebPage::new("", shown.news(&visit).await?);
    visit.show(page.following(&shown.address())).await
}
