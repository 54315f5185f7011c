//! Holding what a session says it verified against the tool calls that it made.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::guard::{Placed, placed, real};
use crate::model::record::Claim;
use crate::model::shell::{self, Command};
use crate::model::text::one_line;
use crate::session::calls::{Action, Finished};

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

/// One command of a claim.
struct Part {
    command: Command,
    /// Where it must have run, if the claim says so.
    folder: Option<PathBuf>,
    /// It only feeds the next one, whose success is what counts.
    is_a_reader: bool,
    seen: Seen,
}

impl Part {
    fn is(&self, Placed { command, folder }: &Placed) -> bool {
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
        let parts = |claim: &'a str| {
            let mut commands = placed(shell::commands(claim).unwrap_or_default(), folder);
            let names_a_folder = commands
                .iter()
                .any(|placed| placed.command.program() == "cd");
            commands.retain(|Placed { command, .. }| {
                let is_aside = matches!(command.program(), "" | "cd" | "set")
                    || (command.reads_a_pipe && FILTERS.contains(&command.program()));
                !is_aside && (command.scope.len() == 1 || command.decides)
            });
            let feeds: Vec<bool> = commands
                .iter()
                .skip(1)
                .map(|next| next.command.reads_a_pipe)
                .chain([false])
                .collect();
            let part = |(Placed { command, folder }, feeds): (Placed, bool)| {
                let is_a_reader = feeds && READERS.contains(&command.program());
                Part {
                    command,
                    folder: folder.filter(|_| names_a_folder),
                    is_a_reader,
                    seen: Seen::Never,
                }
            };
            (claim, commands.into_iter().zip(feeds).map(part).collect())
        };
        Self {
            top,
            folder: folder.to_owned(),
            changed,
            written: BTreeSet::new(),
            claims: claims.take(MAX_CLAIMS).map(parts).collect(),
        }
    }

    pub fn see(&mut self, call: &Finished) {
        match &call.action {
            Action::Edit(path)
                if call.succeeded && real(&self.folder.join(path)).starts_with(self.top) =>
            {
                self.edited(path)
            }
            Action::Edit(_) => {}
            Action::Shell(script) => {
                // A last command of our own shows where the line ends up.
                let mut commands = shell::commands(script).unwrap_or_default();
                commands.push(Command {
                    scope: vec![1],
                    ..Command::default()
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

    fn ran(&mut self, placed: &Placed, call: &Finished) {
        let work: Vec<&str> = placed
            .command
            .written()
            .into_iter()
            .filter(|path| self.is_work(path))
            .collect();
        work.into_iter()
            .chain(placed.command.rewrites_the_checkout().then_some(""))
            .for_each(|path| self.edited(path));
        for part in self.parts().filter(|part| part.is(placed)) {
            part.seen = match (
                call.succeeded,
                placed.command.decides || part.is_a_reader,
                part.seen,
            ) {
                (false, ..) => Seen::Failed,
                (true, true, _) => Seen::Succeeded(call.at),
                // A later run whose status is hidden says nothing against an earlier success.
                (true, false, earlier @ Seen::Succeeded(_)) => earlier,
                (true, false, _) => Seen::Hidden,
            };
        }
    }

    /// A log or a scratch file is no edit. The path may start in any folder, so its end is
    /// compared.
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
        self.written
            .extend(Path::new(path).file_name().map(ToOwned::to_owned));
        self.parts()
            .filter(|part| matches!(part.seen, Seen::Succeeded(_)))
            .for_each(|part| part.seen = Seen::Outdated);
    }

    pub fn conclude(self) -> Vec<Claim> {
        // The files' own times also show an edit by a script. A new file that the session never
        // wrote is what some command left behind.
        let is_an_edit = |file: &&Changed| {
            !file.is_new
                || self
                    .written
                    .contains(file.path.file_name().unwrap_or_default())
        };
        let last_edit = self
            .changed
            .into_iter()
            .flatten()
            .filter(is_an_edit)
            .filter_map(|file| file.at)
            .max();
        let doubt = |seen: Seen| match seen {
            Seen::Never => Some("it was never run"),
            Seen::Failed => Some("it failed"),
            Seen::Hidden => Some("its exit status was hidden by a pipe or a later command"),
            Seen::Succeeded(at) if at.is_none() || at >= last_edit => None,
            Seen::Outdated | Seen::Succeeded(_) => Some("it ran before the last edit"),
        };
        let claim = |(command, parts): &(&str, Vec<Part>)| {
            let doubt = if parts.is_empty() {
                doubt(Seen::Never)
            } else {
                parts.iter().find_map(|part| doubt(part.seen))
            };
            Claim {
                command: one_line(command, 200),
                doubt: doubt.map(str::to_owned),
            }
        };
        self.claims.iter().map(claim).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_needs_a_visible_success_after_the_last_edit() {
        let changed = [Changed {
            path: "src/lib.rs".into(),
            at: None,
            is_new: false,
        }];
        for (claim, calls, doubt) in [
            ("cargo test", "cd api && cargo  test 2>&1", None),
            (
                "cargo test | tail",
                "set -o pipefail; cargo test | tail",
                None,
            ),
            ("make && make check", "make\nmake check >log\nrm log", None),
            ("ls | grep x", "ls | grep x", None),
            ("cd sub && make", "cd sub\nmake", None),
            ("cd /work && make", "cd sub && make", Some("never")),
            ("FULL=1 ./test", "./test", Some("never")),
            ("/usr/local/test", "./test", Some("never")),
            ("cargo test | grep ok", "echo ok | grep ok", Some("never")),
            ("./test | grep ok", "./test | grep ok", Some("hidden")),
            ("cargo test", "echo cargo test", Some("never")),
            ("cargo test", "cargo test one_case", Some("never")),
            ("I read it (twice", "true", Some("never")),
            ("cargo test", "cargo test\n!cargo test", Some("failed")),
            ("cargo test | tail", "cargo test | tail", Some("hidden")),
            ("cargo test", "cargo test || true", Some("hidden")),
            (
                "cargo test",
                "cargo test\nsed -i s/a/b/ src/lib.rs",
                Some("before the last edit"),
            ),
        ] {
            let mut witness = Witness::new(
                [claim].into_iter(),
                Path::new("/work"),
                Path::new("/work"),
                Some(&changed),
            );
            for call in calls.lines() {
                let action = Action::Shell(call.trim_start_matches('!').to_owned());
                witness.see(&Finished {
                    action,
                    succeeded: !call.starts_with('!'),
                    at: None,
                });
            }
            let found = witness.conclude().remove(0).doubt;
            assert_eq!(found.is_some(), doubt.is_some(), "{claim}: {found:?}");
            assert!(
                found
                    .unwrap_or_default()
                    .contains(doubt.unwrap_or_default()),
                "{claim}"
            );
        }
    }
}
