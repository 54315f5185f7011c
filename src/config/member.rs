//! This worker's name and host in a fleet.

use std::path::Path;

use anyhow::Result;

use super::Config;
use crate::files::{read_json, write_json_once};
use crate::model::text::clip;

pub fn host() -> String {
    nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

impl Config {
    /// The worker's name is kept in the state folder, since it identifies the owner of the run folders there.
    pub fn worker_name(&self) -> Result<Option<String>> {
        read_json(&self.state.worker_name())
    }

    /// Returns the worker's name, creating it on first use. Its random part distinguishes two users of one host, and
    /// hosts with the same name.
    pub fn ensure_worker_name(&self) -> Result<String> {
        if let Some(name) = self.worker_name()? {
            return Ok(name);
        }
        let (identity, random) = (
            self.identity.as_deref().unwrap_or("worker"),
            uuid::Uuid::new_v4().to_string(),
        );
        write_json_once(
            &self.state.worker_name(),
            &format!("{identity}@{}-{}", host(), clip(&random, 6)),
        )?;
        Ok(self.worker_name()?.unwrap_or_default())
    }

    /// Names the checkout that `folder` is in, the same way for every worker on this host.
    pub fn checkout_key(&self, folder: &Path) -> String {
        format!(
            "{}:{}",
            host(),
            self.repository_of(folder)
                .as_deref()
                .unwrap_or(folder)
                .display()
        )
    }
}
