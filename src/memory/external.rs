//! External memory: recall and mirroring through commands that the operator configures.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::files::write_plain;
use crate::model::text::{clip_marked, duration, one_line};
use crate::process::child::{ExitStatus, Spec, Stop};
use crate::process::environment::Environment;
use crate::process::folder::ChildFolder;
use crate::process::helper::Helper;
use crate::process::parent::WaitContext;

const MAX_BYTES: usize = 64 << 10;
/// A command that prints this much is stopped, so that it cannot fill the disk.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MIRROR_LIMIT: Duration = Duration::from_hours(1);

pub struct Recall<'a> {
    pub argv: &'a [String],
    pub time_limit: Duration,
    pub workplace: &'a Path,
    pub environment: &'a Environment,
    pub parent: &'a WaitContext,
}

impl Recall<'_> {
    /// Runs the recall command on `query` and returns its output, marked if truncated. `folder` holds its files.
    pub async fn ask(&self, run_id: &str, folder: &ChildFolder, query: &str) -> Result<String> {
        let query_file = folder.path().with_extension("query");
        write_plain(&query_file, query)?;
        let spec = Spec {
            stdin: Some(query_file),
            max_output_bytes: Some(MAX_OUTPUT_BYTES),
            ..Spec::new(self.argv.to_vec(), self.workplace, self.time_limit)
        };
        let exit = folder
            .run(run_id, &spec, self.environment, self.parent)
            .await?;
        match (exit.stop, exit.status) {
            (Some(Stop::TimedOut(limit)), _) => {
                bail!(
                    "it took longer than {} (`recall_timeout_seconds`)",
                    duration(limit)
                )
            }
            (Some(Stop::OutputLimit), _) | (None, ExitStatus::Code(0)) => {}
            (_, status) => bail!("it {status}: {}", one_line(&exit.stderr, 300)),
        }
        let mut bytes = Vec::new();
        File::open(folder.stdout())?
            .take(MAX_OUTPUT_BYTES)
            .read_to_end(&mut bytes)?;
        Ok(clip_marked(
            String::from_utf8_lossy(&bytes).trim(),
            MAX_BYTES,
        ))
    }
}

/// Runs `<program> mirror <layer>`, with its output on our stderr.
pub async fn mirror(program: &str, layer: &Path, environment: &Environment) -> Result<()> {
    let argv = vec![
        program.to_owned(),
        "mirror".to_owned(),
        layer.to_string_lossy().into_owned(),
    ];
    let helper = Helper {
        spec: Spec::new(argv, &std::env::current_dir()?, MIRROR_LIMIT),
        environment,
        input: &[],
        merges_streams: true,
        kept_output_bytes: MAX_OUTPUT_BYTES,
    };
    let answer = helper
        .run(&WaitContext::default(), &mut std::io::stderr())
        .await;
    let answer = answer.with_context(|| format!("cannot run `{program}` (`agent_ctx_bin`)"))?;
    if answer.status != ExitStatus::Code(0) {
        bail!("`{program} mirror` failed: it {}", answer.status);
    }
    Ok(())
}
