//! The buttons that control the worker and its live run.

use anyhow::{Result, ensure};
use axum::Form;
use axum::response::Redirect;
use serde::Deserialize;

use super::ledger::{self, ActionPlan, ActionResult, PageAction};
use super::visit::Visit;
use crate::review::operator;

impl Visit {
    pub fn way_back(&self) -> String {
        // A rejected form is shown at its POST URL, which a redirect cannot lead back to.
        let is_a_page = |address: &String| !["/add", "/edit"].contains(&address.as_str());
        self.came_from
            .clone()
            .filter(is_a_page)
            .unwrap_or_else(|| "/".to_owned())
    }

    fn go_back(&self, said: Result<String>) -> Redirect {
        match said {
            Ok(text) => ActionResult::new(text, self.way_back()).follow(self),
            Err(error) => ActionResult::failure(&error, self.way_back()).follow(self),
        }
    }
}

pub async fn pause(visit: Visit, (): ()) -> Result<Redirect> {
    Ok(visit.go_back(operator::pause(&visit.resources.config)))
}

pub async fn resume(visit: Visit, (): ()) -> Result<Redirect> {
    Ok(visit.go_back(operator::resume(&visit.resources, false).await))
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct AboutRun {
    run: String,
    once: Option<String>,
    text: String,
}

pub async fn cancel(visit: Visit, Form(fields): Form<AboutRun>) -> Result<Redirect> {
    let cancelled = async {
        ensure!(!fields.run.is_empty(), "the form has no `run`");
        operator::cancel(&visit.resources, Some(&fields.run)).await
    };
    Ok(visit.go_back(cancelled.await))
}

pub async fn steer(visit: Visit, Form(fields): Form<AboutRun>) -> Result<Redirect> {
    let AboutRun { run, once, text } = fields;
    let way_back = visit.way_back();
    let plan = ActionPlan {
        once,
        subject: run.clone(),
        title: "Steering".to_owned(),
        way_back: way_back.clone(),
        may_be_watched: false,
    };
    let work = async move |visit: &Visit, _: &PageAction| {
        let text = text.replace("\r\n", "\n");
        let said = operator::steer(&visit.resources, &text, Some(&run)).await?;
        Ok(ActionResult::new(said, way_back).with_sent_drafts(run))
    };
    Ok(ledger::carry_out(&visit, plan, work).await?.follow(&visit))
}
