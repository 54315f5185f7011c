//! `diff`

use std::fs::{self, File};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::Globals;
use super::output::{self, Format, note};
use crate::claude::folder::RunFolder;
use crate::store::Access;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of it
    run: String,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let run = resources.store.find_run(&args.run).await?;
    let Some(stat) = &run.record.diff else {
        let why = if run.is_under_way() {
            "it has not ended"
        } else {
            "it had no session in a git checkout"
        };
        bail!("run {} has no diff: {why}", run.short_id());
    };
    resources.store.require_files(&run)?;
    let path = RunFolder::of(&resources.config.state, &run.id).patch();
    let gone = || {
        format!(
            "the patch of run {} is gone from {}",
            run.short_id(),
            path.display()
        )
    };
    if args.format.json {
        return output::json(
            &json!({ "stat": stat, "patch": String::from_utf8_lossy(&fs::read(&path).with_context(gone)?) }),
        );
    }
    stat.left_out.iter().for_each(|path| {
        note(format!(
            "warning: {path} changed too, and is not in the patch"
        ))
    });
    output::bytes(File::open(&path).with_context(gone)?)
}
