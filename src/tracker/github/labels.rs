//! Writing an issue's labels, and with them its stage.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::Github;
use super::issue::{IssueId, Label, STAGE_LABELS, has, label_of};
use crate::api::github::encoded;
use crate::api::http::Safety;
use crate::api::{Fault, FaultKind};
use crate::model::task::Stage;

impl Github {
    /// Adds one label and returns all of the issue's labels. Setting the whole list would overwrite
    /// other people's labels.
    pub(super) async fn add_label(&self, id: &IssueId, label: &str) -> Result<Vec<Label>> {
        let (path, body) = (
            format!("{}/labels", id.path()),
            json!({ "labels": [label] }),
        );
        let labels: Vec<Label> = self
            .api
            .write(Safety::Overwrites, Method::POST, &path, Some(body))
            .await?;
        if !has(&labels, label) {
            let message = format!(
                "GitHub did not apply `{label}`; give the token write access to {}",
                id.repo
            );
            return Err(Fault::new(FaultKind::Refused, None, message).into());
        }
        Ok(labels)
    }

    pub(super) async fn remove_label(&self, id: &IssueId, label: &str) -> Result<()> {
        let path = format!("{}/labels/{}", id.path(), encoded(label));
        match self
            .api
            .write::<Value>(Safety::Overwrites, Method::DELETE, &path, None)
            .await
        {
            Err(error) if Fault::has_status(&error, &[404]) => Ok(()),
            removed => removed.map(drop),
        }
    }

    pub(super) async fn change_stage(&self, id: &IssueId, from: Stage, to: Stage) -> Result<()> {
        let kept = label_of(to);
        let labels = match kept {
            Some(label) => self.add_label(id, label).await?,
            None => {
                self.patch(
                    id,
                    json!({ "state": if to == Stage::Done { "closed" } else { "open" } }),
                )
                .await?
                .labels
            }
        };
        let rest = async {
            for (_, label) in STAGE_LABELS
                .iter()
                .filter(|(_, label)| Some(*label) != kept && has(&labels, label))
            {
                self.remove_label(id, label).await?;
            }
            if from == Stage::Done && kept.is_some() {
                self.patch(id, json!({ "state": "open" })).await?;
            }
            Ok(())
        };
        rest.await.map_err(Fault::half_done)
    }
}
