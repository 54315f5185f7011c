//! Gathers the facts for the admission decision. The scheduler, its preview and `status` all use this.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use nix::sys::statvfs::statvfs;

use super::decision::{Admission, Circumstances, DAY, Refusal, WEEK};
use super::spending;
use crate::claude::install::find_claude;
use crate::claude::sandbox::unreachable_service;
use crate::config::Config;
use crate::process::environment::Environment;
use crate::process::sandbox::trial::find_bubblewrap;
use crate::resources::Resources;

pub async fn read(resources: &Resources) -> Result<Admission> {
    let (limits, now) = (&resources.config.limits, Timestamp::now());
    let budgeted_span = limits
        .weekly_usd
        .map(|_| WEEK)
        .or(limits.daily_usd.map(|_| DAY));
    let environment = Environment::new(&resources.config);
    let facts = Circumstances {
        is_paused: resources.config.state.stop_file().exists(),
        free_space: [resources.config.state.path(), &resources.config.root]
            .into_iter()
            .filter_map(free_space)
            .min_by(|a, b| a.1.total_cmp(&b.1)),
        claude_missing: find_claude(&resources.config, &environment).err(),
        sandbox_obstacle: resources
            .config
            .uses_the_sandbox()
            .then(|| {
                find_bubblewrap(&environment)
                    .err()
                    .or(unreachable_service(&environment))
            })
            .flatten(),
        kept: resources.store.kept_holds().await?,
        readings: resources.store.readings().await?,
        spending: match budgeted_span {
            Some(span) => spending::within(&resources.store, span, now).await?,
            None => Vec::new(),
        },
    };
    Ok(Admission::decide(
        limits,
        &facts,
        &resources.config.zone(),
        now,
    ))
}

fn free_space(folder: &Path) -> Option<(String, f64)> {
    // Some network and virtual file systems report a size of zero.
    let disk = folder
        .ancestors()
        .find_map(|folder| statvfs(folder).ok())
        .filter(|disk| disk.blocks() > 0)?;
    Some((
        folder.display().to_string(),
        disk.blocks_available() as f64 * disk.fragment_size() as f64 / 1e9,
    ))
}

/// Describes a refusal, with the time at which it ends or is next probed.
pub fn explain(config: &Config, refusal: &Refusal) -> String {
    let when = if matches!(refusal, Refusal::Held(hold) if hold.is_probed()) {
        "next probe at"
    } else {
        "until"
    };
    format!(
        "{refusal}{}",
        refusal
            .until()
            .map(|time| format!(" ({when} {})", config.local_time(time)))
            .unwrap_or_default()
    )
}
