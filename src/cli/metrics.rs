//! `metrics`

use anyhow::Result;

use super::Globals;
use super::output::{self, Format, say};
use crate::report::situation::Situation;
use crate::store::Access;

pub async fn run(globals: &Globals, format: &Format) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let metrics = Situation::read(&resources).await?.metrics().await?;
    if format.json {
        output::json(&metrics)
    } else {
        metrics
            .iter()
            .try_for_each(|metric| say(metric.to_string()))
    }
}
