//! The difference between two trees, as a person or `git apply` reads it.

use std::io::Write;

use anyhow::Result;

use super::merge::Difference;
use super::trees::MAX_PATCH_BYTES;
use super::{Git, Repository, lossy};
use crate::files::untrusted;
use crate::model::change::Stat;
use crate::model::text::clip_marked;

const MAX_TEXT_BYTES: usize = 32 << 10;
const COMPARE: &str = "diff-tree -r --find-renames --no-ext-diff --no-textconv";

#[derive(Clone, Copy, PartialEq)]
pub enum DiffOptions {
    /// With the contents of binary files, so that it can be applied.
    Patch,
    /// A binary file is only named.
    Readable,
    /// A line for each file.
    Stat,
}

impl Git {
    /// The pager as a shell command: `GIT_PAGER`, `core.pager`, `PAGER` or git's default.
    pub async fn pager(&self) -> Result<String> {
        self.call("var GIT_PAGER").text().await
    }
}

impl Repository {
    pub async fn stat(&self, Difference { from, to }: Difference<'_>) -> Result<Stat> {
        let mut stat = Stat::default();
        if from == to {
            return Ok(stat);
        }
        let listing = self
            .private
            .call(&format!("{COMPARE} --numstat {from} {to}"))
            .run()
            .await?;
        for line in lossy(&listing).lines() {
            // A binary file has dashes for its counts.
            let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
            stat.files += 1;
            stat.added += counts.next().unwrap_or(0);
            stat.removed += counts.next().unwrap_or(0);
        }
        Ok(stat)
    }

    /// Writes the diff to `output`. `folder` is a prefix for each path, and is empty or ends with a slash.
    pub async fn show(
        &self,
        Difference { from, to }: Difference<'_>,
        options: DiffOptions,
        folder: &str,
        output: &mut dyn Write,
    ) -> Result<()> {
        let options = match options {
            DiffOptions::Patch => "--patch --binary",
            DiffOptions::Readable => "--patch",
            DiffOptions::Stat => "--stat=100",
        };
        self.private
            .call(&format!("{COMPARE} {options} {from} {to}"))
            .arg(format!("--src-prefix=a/{folder}"))
            .arg(format!("--dst-prefix=b/{folder}"))
            .run_into(output, MAX_PATCH_BYTES)
            .await
    }

    /// The content of a file that a patch names by this id, which may be shortened.
    pub async fn blob(&self, id: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        let call = self.private.call("cat-file blob").arg(id);
        call.run_into(&mut content, max_bytes).await?;
        Ok(content)
    }

    /// The patch for a message or a prompt, cut at a length that suits those.
    pub async fn patch_text(&self, difference: Difference<'_>) -> Result<String> {
        let mut patch = tempfile::NamedTempFile::new()?;
        self.show(difference, DiffOptions::Readable, "", &mut patch)
            .await?;
        let text = untrusted::text(patch.path(), 2 * MAX_TEXT_BYTES as u64).unwrap_or_default();
        Ok(clip_marked(text.trim_end(), MAX_TEXT_BYTES))
    }
}
