//! Finds the finished sessions on this machine that belong to an org.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::OrgMemory;
use crate::claude::install::claude_folder;
use crate::claude::transcript::{Transcript, live_sessions};
use crate::model::run::{Kind, Outcome, Phase, Run, is_a_readers_session};
use crate::process::environment::Environment;

/// If an unclosed transcript has not been written to for this long, its session is assumed to have been killed.
const QUIET: Duration = Duration::from_mins(30);

pub struct Session {
    pub id: String,
    pub folder: PathBuf,
    pub transcript: Transcript,
    /// The session's run, if the worker started the session.
    pub run: Option<Run>,
}

impl OrgMemory<'_> {
    pub(super) async fn sessions(&self, span: Duration) -> Result<Vec<Session>> {
        let Some(claude_folder) = claude_folder(&Environment::new(self.config())) else {
            return Ok(Vec::new());
        };
        let (transcripts, live) = (
            Transcript::recent(&claude_folder, span),
            live_sessions(&claude_folder),
        );
        let (folders, mut sessions) = (self.folders().await?, Vec::new());
        for transcript in transcripts {
            let id = transcript.session();
            let (Ok(uuid), Some(folder)) =
                (uuid::Uuid::try_parse(&id), transcript.working_folder())
            else {
                continue;
            };
            let run = self.store().run(&id).await?;
            let counts = match &run {
                Some(run) => {
                    (run.org.as_str(), run.kind, run.phase)
                        == (&self.org.name, Kind::Task, Phase::Closed)
                        && run.outcome != Some(Outcome::NotStarted)
                }
                // A second opinion's findings are already in the receipt of the run that it reviewed.
                None if is_a_readers_session(uuid) => false,
                None => {
                    folders.iter().any(|own| folder.starts_with(own))
                        && (transcript.age() > QUIET || transcript.is_closed())
                }
            };
            if counts && !live.contains(&id) {
                sessions.push(Session {
                    id,
                    folder,
                    transcript,
                    run,
                });
            }
        }
        Ok(sessions)
    }

    /// The org's folder, its layer, and every workplace that a task has named. The root is
    /// excluded, since it may contain anything.
    async fn folders(&self) -> Result<BTreeSet<PathBuf>> {
        let mut names = BTreeSet::new();
        for task in self.tracker().tasks().await? {
            names.extend(self.tracker().repos(&task).await?.unwrap_or_default());
        }
        let mut folders = self.store().workplaces(&self.org.name).await?;
        folders.extend(
            names
                .iter()
                .filter_map(|name| self.config().workplace(self.org, name).ok()),
        );
        folders.extend(
            [
                self.config().root.join(&self.org.name),
                self.org.layer.clone(),
            ]
            .iter()
            .filter_map(|path| path.canonicalize().ok()),
        );
        let root = self.config().root.canonicalize().unwrap_or_default();
        Ok(folders
            .into_iter()
            .filter(|folder| !root.starts_with(folder))
            .collect())
    }
}
