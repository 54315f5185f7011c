//! `run`

use anyhow::Result;

use super::Globals;
use crate::daemon::Daemon;

pub async fn run(globals: &Globals) -> Result<()> {
    Daemon::start(globals.config()?, "run", true)
        .await?
        .serve()
        .await
}
