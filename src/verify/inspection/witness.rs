//! Compares the commands that a session claims to have run with the tool calls that it really made.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::claude::calls::{CallEffect, Finished};
use crate::guard::shell;
use crate::guard::shell::ShellCommand;
use crate::guard::{LocatedCommand, placed, real};
use crate::model::record::Claim;
use crate::model::text::one_line;

const MAX_CLAIMS: usize = 50;
/// At the end of a pipe these only show the output, and always succeed.
const FILTERS: [&str; 7] = ["head", "tail", "cat", "tee", "less", "wc", "sort"];
/// At the start of a pipe these only fetch what the next command tests.
const READERS: [&str; 7] = ["cat", "echo", "find", "git", "grep", "ls", "rg"];

/// A file in the run's diff.
pub struct Changed {
    pub path: PathBuf,
    pub at: Option<Timestamp>,
    pub is_new: bool,
}

/// What became of a command, the last time that it ran.
#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Never,
    Failed,
    Hidden,
    Outdated,
    Succeeded(Option<Timestamp>),
}

impl Seen {
    /// Why the command does not support its claim, or `None` if it does.
    fn doubt(self, last_edit: Option<Timestamp>) -> Option<&'static str> {
        match self {
            Self::Never => Some("it was never run"),
            Self::Failed => Some("it failed"),
            Self::Hidden => Some("its exit status was hidden by a pipe or a later command"),
            Self::Succeeded(at) if at.is_none() || at >= last_edit => None,
            Self::Outdated | Self::Succeeded(_) => Some("it ran before the last edit"),
        }
    }
}

/// One command of a claim.
struct Part {
    command: ShellCommand,
    /// Where it must have run, if the claim says so.
    folder: Option<PathBuf>,
    /// The command only pipes data into the next one, whose success is what counts.
    is_a_reader: bool,
    seen: Seen,
}

impl Part {
    fn is(&self, LocatedCommand { command, folder }: &LocatedCommand) -> bool {
        let own = &self.command;
        let is_program = own
            .words
            .first()
            .is_some_and(|word| word == command.program())
            || own.words.first() == command.words.first();
        let has_variables = own
            .assignments
            .iter()
            .all(|assignment| command.assignments.contains(assignment));
        is_program
            && has_variables
            && own.arguments() == command.arguments()
            && (self.folder.is_none() || self.folder == *folder)
    }
}

/// The commands of a claim that have to be witnessed.
fn parts_of(claim: &str, folder: &Path) -> Vec<Part> {
    let mut commands = placed(shell::commands(claim).unwrap_or_default(), folder);
    let names_a_folder = commands
        .iter()
        .any(|placed| placed.command.program() == "cd");
    commands.retain(|placed| needs_a_witness(&placed.command));

    let mut parts = Vec::new();
    let mut commands = commands.into_iter().peekable();
    while let Some(LocatedCommand { command, folder }) = commands.next() {
        let feeds_the_next = commands
            .peek()
            .is_some_and(|next| next.command.reads_a_pipe);
        parts.push(Part {
            is_a_reader: feeds_the_next && READERS.contains(&command.program()),
            command,
            folder: folder.filter(|_| names_a_folder),
            seen: Seen::Never,
        });
    }
    parts
}

/// False for commands that only prepare the shell, display output or compute an argument.
fn needs_a_witness(command: &ShellCommand) -> bool {
    let sets_the_scene = matches!(command.program(), "" | "cd" | "set");
    let shows_the_output = command.reads_a_pipe && FILTERS.contains(&command.program());
    let is_outermost = command.scope.len() == 1;
    !sets_the_scene && !shows_the_output && (is_outermost || command.decides)
}

pub struct Witness<'a> {
    top: &'a Path,
    /// The session's shell keeps its folder from call to call.
    folder: PathBuf,
    /// `None` if the run has no diff.
    changed: Option<&'a [Changed]>,
    /// The names of the files that the session was seen to write.
    written: BTreeSet<OsString>,
    claims: Vec<(&'a str, Vec<Part>)>,
}

impl<'a> Witness<'a> {
    pub fn new(
        claims: impl Iterator<Item = &'a str>,
        top: &'a Path,
        folder: &Path,
        changed: Option<&'a [Changed]>,
    ) -> Self {
        let claims = claims
            .take(MAX_CLAIMS)
            .map(|claim| (claim, parts_of(claim, folder)))
            .collect();
        Self {
            top,
            folder: folder.to_owned(),
            changed,
            written: BTreeSet::new(),
            claims,
        }
    }

    pub fn see(&mut self, call: &Finished) {
        match &call.action {
            CallEffect::Edit(path)
                if call.succeeded && real(&self.folder.join(path)).starts_with(self.top) =>
            {
                self.edited(path)
            }
            CallEffect::Edit(_) => {}
            CallEffect::Shell(script) => {
                // Append a dummy command to learn which folder the script ends in.
                let mut commands = shell::commands(script).unwrap_or_default();
                commands.push(ShellCommand {
                    scope: vec![1],
                    ..ShellCommand::default()
                });
                let commands = placed(commands, &self.folder);
                commands.iter().for_each(|placed| self.ran(placed, call));
                let last = commands.last().and_then(|last| last.folder.clone());
                self.folder = last
                    .filter(|folder| folder.starts_with(self.top))
                    .unwrap_or_else(|| self.top.to_owned());
            }
        }
    }

    fn ran(&mut self, placed: &LocatedCommand, call: &Finished) {
        for path in placed.command.written() {
            if self.is_work(path) {
                self.edited(path);
            }
        }
        if placed.command.rewrites_the_checkout() {
            self.outdate_successes();
        }
        for part in self.parts().filter(|part| part.is(placed)) {
            let is_status_visible = placed.command.decides || part.is_a_reader;
            part.seen = match part.seen {
                _ if !call.succeeded => Seen::Failed,
                _ if is_status_visible => Seen::Succeeded(call.at),
                // A later run whose status is hidden says nothing against an earlier success.
                earlier @ Seen::Succeeded(_) => earlier,
                _ => Seen::Hidden,
            };
        }
    }

    /// Whether writing to `path` is an edit, and not just a log or scratch file. The path may be
    /// relative to any folder, so only its last component is looked up in the diff.
    fn is_work(&self, path: &str) -> bool {
        let name = Path::new(path).file_name().unwrap_or_default();
        let is_inside = !path.starts_with('$')
            && (!path.starts_with('/') || real(Path::new(path)).starts_with(self.top));
        is_inside
            && self.changed.is_none_or(|changed| {
                changed
                    .iter()
                    .any(|file| file.path.iter().any(|part| part == name))
            })
    }

    fn parts(&mut self) -> impl Iterator<Item = &mut Part> {
        self.claims.iter_mut().flat_map(|(_, parts)| parts)
    }

    fn edited(&mut self, path: &str) {
        if let Some(name) = Path::new(path).file_name() {
            self.written.insert(name.to_owned());
        }
        self.outdate_successes();
    }

    fn outdate_successes(&mut self) {
        for part in self.parts() {
            if matches!(part.seen, Seen::Succeeded(_)) {
                part.seen = Seen::Outdated;
            }
        }
    }

    /// The time of the last edit. It comes from the files' mtimes, so edits by a script count too.
    fn last_edit(&self) -> Option<Timestamp> {
        // A new file that the session was not seen to write is a by-product of some command.
        let is_an_edit = |file: &&Changed| {
            let name = file.path.file_name().unwrap_or_default();
            !file.is_new || self.written.contains(name)
        };
        let edited_files = self.changed?.iter().filter(is_an_edit);
        edited_files.filter_map(|file| file.at).max()
    }

    pub fn conclude(self) -> Vec<Claim> {
        let last_edit = self.last_edit();
        let mut claims = Vec::new();
        for (command, parts) in &self.claims {
            let doubt = if parts.is_empty() {
                Seen::Never.doubt(last_edit)
            } else {
                parts.iter().find_map(|part| part.seen.doubt(last_edit))
            };
            claims.push(Claim {
                command: one_line(command, 200),
                doubt: doubt.map(str::to_owned),
            });
        }
        claims
    }
}

#[cfg(test)]
mod tests;
