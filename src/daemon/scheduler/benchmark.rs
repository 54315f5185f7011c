//! Claims tasks without starting sessions. Only the benchmarks call this.

use std::rc::Rc;

use anyhow::Result;

use super::pass::{ClaimResult, PassContext};
use super::problems::Problems;
use super::reserve;
use crate::config::Config;
use crate::process::parent::WaitContext;
use crate::run::{Runner, Shutdown};
use crate::store::Access;
use crate::upgrade;

/// Claims the Ready tasks of the org `benchmark` as a pass does, and closes each run at once.
pub async fn claim_all(config: Config) -> Result<()> {
    let resources = upgrade::open_store(config, Access::Serve).await?;
    let pass_context = PassContext {
        resources: Rc::new(resources),
        shutdown: Shutdown::default(),
        parent: WaitContext::default(),
        problems: Problems::default(),
    };
    while let ClaimResult::Reserved { run, .. } =
        reserve::next_task(&pass_context, "benchmark", false).await?
    {
        let runner = Runner {
            resources: pass_context.resources.clone(),
            shutdown: Shutdown::default(),
            parent: WaitContext::default(),
        };
        runner.claim_only(*run).await?;
    }
    Ok(())
}
