//! Steers: messages for a live session. Each is a file in the run's folder, which the session only
//! reads. Only one hook can create a steer's "delivered" marker, so each is delivered once.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::folder::RunFolder;
use super::hooks::{MAX_CONTEXT_LENGTH, context_length};
use crate::files::{create_folder, entries, write_atomically};
use crate::model::signal::Signal;

const HEADING: &str = "A message from the operator who queued this work:";
const SIGNAL: &str = "signal-";
const WAITING: &str = "waiting";
const DELIVERED: &str = "delivered";

impl RunFolder {
    /// The folder of steers. It is empty or missing until the first steer.
    pub(super) fn steering(&self) -> PathBuf {
        self.path().join("steering")
    }

    /// Queues a steer. A second steer with the same `name` is ignored.
    pub fn steer(&self, name: &str, text: &str) -> Result<()> {
        let path = self.steering().join(name).with_extension(WAITING);
        if path.exists() {
            return Ok(());
        }
        create_folder(&self.steering())?;
        write_atomically(&path, text.as_bytes())
    }

    pub fn pass_on(&self, signal: &Signal) -> Result<()> {
        self.steer(
            &format!("{SIGNAL}{}", signal.id),
            &format!("New standing guidance: {}", signal.worded()),
        )
    }

    pub fn delivered_steers(&self) -> Vec<String> {
        self.steers(DELIVERED)
            .iter()
            .filter_map(|path| fs::read_to_string(path).ok())
            .collect()
    }

    /// A person's steers that no hook has passed on. A signal is not among them, since later sessions get it.
    pub fn undelivered_steers(&self) -> Vec<String> {
        let is_a_signal = |path: &&PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(SIGNAL))
        };
        let waiting = self.steers(WAITING);
        let steers = waiting.iter().filter(|path| !is_a_signal(path));
        steers
            .filter_map(|path| fs::read_to_string(path).ok())
            .collect()
    }

    /// Joins the oldest waiting steers that fit into one hook's output, and marks them as
    /// delivered. The rest wait for the next hook.
    pub(super) fn take_steers(&self) -> Option<String> {
        let mut taken = Vec::new();
        let mut length = 0;
        for path in self.steers(WAITING) {
            let Ok(text) = fs::read_to_string(&path) else {
                continue;
            };
            length += context_length(&text) + 1;
            // Always take the first steer, so that an oversized one cannot block the rest forever.
            if length > MAX_CONTEXT_LENGTH && !taken.is_empty() {
                break;
            }
            if fs::File::create_new(self.mark_of(&path)).is_ok() {
                taken.push(text);
            }
        }
        if taken.is_empty() {
            return None;
        }
        Some(format!("{HEADING}\n{}", taken.join("\n")))
    }

    fn mark_of(&self, steer: &Path) -> PathBuf {
        let name = steer.file_stem().unwrap_or_default().display();
        self.session_output_file(&format!("steer-{name}.{DELIVERED}"))
    }

    /// `None` for a file that is still being written.
    fn state_of(&self, steer: &Path) -> Option<&'static str> {
        let is_marked = self.mark_of(steer).symlink_metadata().is_ok();
        (steer.extension()? == WAITING).then_some(if is_marked { DELIVERED } else { WAITING })
    }

    /// Oldest first.
    fn steers(&self, state: &str) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = entries(&self.steering())
            .filter(|path| self.state_of(path) == Some(state))
            .collect();
        paths.sort_by_cached_key(|path| {
            (
                path.metadata().and_then(|file| file.modified()).ok(),
                path.clone(),
            )
        });
        paths
    }
}
