//! Running a workplace's `setup` in a new worktree: a task's own, or that of a trial.

use std::path::Path;

use anyhow::{Result, bail};

use super::context::RunContext;
use crate::contract::verdict;
use crate::model::run::Run;
use crate::model::terms::SETUP_LIMIT;
use crate::process::child::Spec;
use crate::process::folder::ChildFolder;
use crate::process::sandbox::Confinement;

pub struct Setup<'a> {
    pub argv: &'a [String],
    pub cwd: &'a Path,
    pub confinement: &'a Confinement,
    /// Where its output is saved.
    pub folder: ChildFolder,
}

impl Setup<'_> {
    /// It is an error unless it succeeds.
    pub async fn run(self, context: &RunContext<'_>, run: &Run) -> Result<()> {
        let Self {
            argv,
            cwd,
            confinement,
            folder,
        } = self;
        let spec = confinement.around(Spec::new(argv.to_vec(), cwd, SETUP_LIMIT));
        let exit = folder
            .run(&run.id, &spec, &confinement.environment, context.parent)
            .await?;
        match verdict::of_command("`setup`", &exit).reason {
            Some(reason) => bail!(reason),
            None => Ok(()),
        }
    }
}
