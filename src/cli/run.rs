//! `run`

use anyhow::Result;

use super::Globals;
use crate::worker::Worker;

pub async fn run(globals: &Globals) -> Result<()> {
    Worker::start(globals.config()?, "run", true).await?.serve(&globals.location()?).await
}
