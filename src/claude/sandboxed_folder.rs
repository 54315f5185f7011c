//! A sandboxed run's folder. The session can read its input files, and write only to two subfolders:
//!
//! - `session`, for the journal entry and the guard's log;
//! - `transcripts`, which is the CLI's `projects` for one attempt. The transcript is then moved to
//!   the CLI's real folder, where `sweep`, `waste` and `claude --resume` look.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::folder::RunFolder;
use super::owners_setup::OwnersSetup;
use super::transcript::Transcript;
use crate::config::Config;
use crate::files::{create_folder, untrusted};
use crate::process::sandbox::mount_plan::{MountPlan, WorkerPaths};
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::{CLAUDE_FOLDER, ChildSetup};

const FOLDER_VAR: &str = "AGENT_WORKER_RUN_FOLDER";
/// The size limit for the transcripts of one session and its subagents together.
const MAX_TRANSCRIPT_BYTES: u64 = 2 << 30;
const MAX_TRANSCRIPT_FILES: usize = 10_000;

impl RunFolder {
    fn transcripts(&self) -> PathBuf {
        self.path().join("transcripts")
    }

    /// Prepares the writable subfolders before each attempt. Returns the folder to mount as the CLI's `projects`,
    /// which holds its auto memory for `checkout` and, on a resume, the transcript.
    pub fn split(
        &self,
        session: &str,
        setup: Option<&OwnersSetup>,
        checkout: &Path,
        child_setup: &ChildSetup,
    ) -> Result<PathBuf> {
        if let Some(setup) = setup {
            self.move_transcript_to(&setup.folder, session)?;
        }
        for folder in [self.own_part(), self.steering(), self.transcripts()] {
            create_folder(&folder)?;
        }
        let Some(setup) = setup else {
            return Ok(self.transcripts());
        };
        let projects = setup.folder.join("projects");
        if projects
            .canonicalize()
            .is_ok_and(|real| child_setup.opens(&real))
        {
            return Ok(projects);
        }
        if Transcript::find(&setup.folder, session).is_some() {
            copy_transcript(&projects, &self.transcripts(), session)?;
        }
        let memory = setup.memory_of(checkout).into_iter().flat_map(WalkDir::new);
        for file in memory.flatten().filter(|file| file.file_type().is_file()) {
            let copy = self
                .transcripts()
                .join(file.path().strip_prefix(&projects)?);
            create_folder(copy.parent().unwrap_or(&copy))?;
            fs::copy(file.path(), &copy)
                .with_context(|| format!("cannot copy {}", file.path().display()))?;
        }
        Ok(self.transcripts())
    }

    /// Moves the transcript to the CLI's real folder once the attempt has ended. It is idempotent,
    /// and does nothing for a run without a sandbox.
    pub fn move_transcript_to(&self, claude_folder: &Path, session: &str) -> Result<()> {
        if !self.transcripts().exists() {
            return Ok(());
        }
        copy_transcript(
            &self.transcripts(),
            &claude_folder.join("projects"),
            session,
        )?;
        // Rename before deleting, since a session can leave files that cannot be removed.
        let spent = tempfile::Builder::new()
            .prefix("spent-")
            .tempdir_in(self.path())?;
        Ok(fs::rename(self.transcripts(), spent.path())?)
    }

    /// The run's folder, if this process is running inside a session's sandbox.
    pub fn of_this_sandbox() -> Option<Self> {
        std::env::var_os(FOLDER_VAR).map(|path| Self::at(path.into()))
    }

    /// Mounts this folder's attachments for a session that has its own folder (the reader). Does
    /// nothing if the sandbox is off.
    pub fn show_attachments(&self, config: &Config, child_setup: &mut ChildSetup) {
        if let Some(sandbox_spec) = &mut child_setup.sandbox_spec {
            let worker_paths = WorkerPaths::of(config);
            let mut mount_plan = MountPlan::further(&worker_paths);
            mount_plan.show(&self.attachments());
            sandbox_spec.mounts.extend(mount_plan.into_mounts());
        }
    }

    /// Mounts this folder's files into the session's sandbox. Call it after they are written.
    /// `projects` comes from [`Self::split`].
    pub fn mount_for_session(
        &self,
        config: &Config,
        projects: PathBuf,
        child_setup: &mut ChildSetup,
    ) {
        let Some(sandbox_spec) = &mut child_setup.sandbox_spec else {
            return;
        };
        let worker_paths = WorkerPaths::of(config);
        let mut mount_plan = MountPlan::further(&worker_paths);
        let orders = [
            self.guard_policy_file(),
            self.settings(),
            self.mcp_config(),
            self.git_config(),
            self.review_input_file(),
        ];
        let words = [self.instructions(), self.attachments(), self.steering()];
        for path in orders.iter().chain(&words) {
            mount_plan.show(path);
        }
        mount_plan.open(&self.own_part()).ok();
        mount_plan.put(
            Path::new(CLAUDE_FOLDER).join("projects"),
            Content::WritableFrom(projects),
        );
        sandbox_spec.mounts.extend(mount_plan.into_mounts());
        child_setup.environment.set(FOLDER_VAR, self.path());
    }
}

/// Copies the plain files of one session from one `projects` folder to another, and nothing else.
fn copy_transcript(from: &Path, to: &Path, session: &str) -> Result<()> {
    let name = format!("{session}.jsonl");
    let projects = WalkDir::new(from)
        .min_depth(1)
        .max_depth(1)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let mut projects = projects.filter(|entry| entry.file_type().is_dir());
    let Some(project) = projects.find(|project| project.path().join(&name).is_file()) else {
        return Ok(());
    };
    let of_subagents = WalkDir::new(project.path().join(session))
        .follow_root_links(false)
        .max_depth(3);
    let of_subagents = of_subagents
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);

    let mut bytes_left = MAX_TRANSCRIPT_BYTES;
    for path in [project.path().join(&name)]
        .into_iter()
        .chain(of_subagents)
        .take(MAX_TRANSCRIPT_FILES)
    {
        let Some(mut file) = untrusted::open(&path, bytes_left) else {
            continue;
        };
        let copy = to.join(path.strip_prefix(from)?);
        let folder = copy.parent().unwrap_or(to);
        let mut write = || {
            fs::create_dir_all(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            let count = io::copy(&mut file, &mut draft)?;
            draft.as_file().sync_data()?;
            draft.persist(&copy)?;
            io::Result::Ok(count)
        };
        bytes_left -= write().with_context(|| format!("cannot write {}", copy.display()))?;
    }
    Ok(())
}
