//! Letting go of the changes that were accepted or rejected long enough ago. No other is pruned.

use anyhow::Result;
use jiff::Timestamp;

use super::Changes;

impl Changes<'_> {
    pub async fn prune(&self) -> Result<()> {
        let Ok(oldest_kept) = Timestamp::now().checked_sub(self.config.keep_runs) else {
            return Ok(());
        };
        for mut change in self
            .store
            .changes_resolved_before(&self.org.name, oldest_kept)
            .await?
        {
            // One whose task has been released again, to go on from it, stays.
            if change.is_pruned {
                self.release(&change, &[]);
            } else if change.rework.is_none() {
                change.is_pruned = true;
                self.save(&mut change).await?;
            }
        }
        Ok(())
    }
}
