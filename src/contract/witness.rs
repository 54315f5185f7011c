//! Holding what a session says it verified against the tool calls that it made.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::guard::real;
use crate::model::record::Claim;
use crate::model::shell::{self, Command};
use crate::model::text::one_line;
use crate::session::calls::{Action, Finished};

const MAX_CLAIMS: usize = 50;
/// At the end of a pipe these only show the output, and always succeed.
const FILTERS: [&str; 6] = ["head", "tail", "cat", "tee", "less", "wc"];

/// What became of a command, the last time that it ran.
#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Never,
    Failed,
    Hidden,
    Outdated,
    Succeeded(Option<Timestamp>),
}

pub struct Witness<'a> {
    top: &'a Path,
    /// The files in the run's diff. `None` if it has none.
    changed: Option<&'a [PathBuf]>,
    /// Each claim, and the commands in it that must have succeeded.
    claims: Vec<(&'a str, Vec<(String, Seen)>)>,
}

impl<'a> Witness<'a> {
    pub fn new(claims: impl Iterator<Item = &'a str>, top: &'a Path, changed: Option<&'a [PathBuf]>) -> Self {
        let parts = |claim: &'a str| {
            let mut commands = shell::commands(claim).unwrap_or_default();
            let is_aside = |command: &Command| {
                matches!(command.program(), "" | "cd" | "set")
                    || (command.reads_a_pipe && FILTERS.contains(&command.program()))
            };
            commands.retain(|command| !is_aside(command) && (command.scope.len() == 1 || command.decides));
            // What feeds a pipe into `grep` is not what is claimed, but `cargo test; echo ok` claims both.
            let feeds = |at: usize| commands.get(at + 1).is_some_and(|next| next.reads_a_pipe);
            (claim, (0..commands.len()).filter(|at| !feeds(*at)).map(|at| (commands[at].line(), Seen::Never)).collect())
        };
        Self { top, changed, claims: claims.take(MAX_CLAIMS).map(parts).collect() }
    }

    pub fn see(&mut self, call: &Finished) {
        match &call.action {
            Action::Edit(path) if call.succeeded && real(&self.top.join(path)).starts_with(self.top) => self.outdate(),
            Action::Edit(_) => {}
            Action::Shell(script) => {
                for command in shell::commands(script).unwrap_or_default() {
                    if command.rewrites_the_checkout() || command.written().iter().any(|path| self.is_work(path)) {
                        self.outdate();
                    }
                    let seen = match (call.succeeded, command.decides) {
                        (false, _) => Seen::Failed,
                        (true, false) => Seen::Hidden,
                        (true, true) => Seen::Succeeded(call.at),
                    };
                    let key = command.line();
                    // A later run whose status is hidden says nothing against an earlier success.
                    let is_news = |known: Seen| seen != Seen::Hidden || !matches!(known, Seen::Succeeded(_));
                    self.parts()
                        .filter(|(own, known)| *own == key && is_news(*known))
                        .for_each(|(_, known)| *known = seen);
                }
            }
        }
    }

    /// A log or a scratch file is no edit. The path may start in any folder, so its end is compared.
    fn is_work(&self, path: &str) -> bool {
        let name = Path::new(path).file_name().unwrap_or_default();
        match self.changed {
            Some(changed) => {
                changed.iter().any(|file| file.iter().any(|part| part == name))
                    && (!path.starts_with('/') || Path::new(path).starts_with(self.top))
            }
            None => real(&self.top.join(path)).starts_with(self.top) && !path.starts_with(['~', '$']),
        }
    }

    fn parts(&mut self) -> impl Iterator<Item = &mut (String, Seen)> {
        self.claims.iter_mut().flat_map(|(_, parts)| parts)
    }

    fn outdate(&mut self) {
        self.parts()
            .filter(|(_, seen)| matches!(seen, Seen::Succeeded(_)))
            .for_each(|(_, seen)| *seen = Seen::Outdated);
    }

    /// `last_edit` is from the files' own times, which also show an edit made by a script.
    pub fn conclude(self, last_edit: Option<Timestamp>) -> Vec<Claim> {
        let doubt = |seen: Seen| match seen {
            Seen::Never => Some("it was never run"),
            Seen::Failed => Some("it failed"),
            Seen::Hidden => Some("its exit status was hidden by a pipe or a later command"),
            Seen::Succeeded(at) if at.is_none() || at >= last_edit => None,
            Seen::Outdated | Seen::Succeeded(_) => Some("it ran before the last edit"),
        };
        let claim = |(command, parts): (&str, Vec<(String, Seen)>)| {
            let doubt =
                if parts.is_empty() { doubt(Seen::Never) } else { parts.iter().find_map(|(_, seen)| doubt(*seen)) };
            Claim { command: one_line(command, 200), doubt: doubt.map(str::to_owned) }
        };
        self.claims.into_iter().map(claim).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_needs_a_visible_success_after_the_last_edit() {
        let changed = [PathBuf::from("src/lib.rs")];
        for (claim, calls, doubt) in [
            ("cargo test", "cd api && cargo  test 2>&1", None),
            ("cargo test | tail", "set -o pipefail; cargo test | tail", None),
            ("make && make check", "make\nmake check >log\nrm log", None),
            ("ls | grep x", "ls | grep x", None),
            ("cargo test", "echo cargo test", Some("never")),
            ("cargo test", "cargo test one_case", Some("never")),
            ("I read it (twice", "true", Some("never")),
            ("cargo test", "cargo test\n!cargo test", Some("failed")),
            ("cargo test | tail", "cargo test | tail", Some("hidden")),
            ("cargo test", "cargo test || true", Some("hidden")),
            ("cargo test", "cargo test\nsed -i s/a/b/ src/lib.rs", Some("before the last edit")),
        ] {
            let mut witness = Witness::new([claim].into_iter(), Path::new("/work"), Some(&changed));
            for call in calls.lines() {
                let action = Action::Shell(call.trim_start_matches('!').to_owned());
                witness.see(&Finished { action, succeeded: !call.starts_with('!'), at: None });
            }
            let found = witness.conclude(None).remove(0).doubt;
            assert_eq!(found.is_some(), doubt.is_some(), "{claim}: {found:?}");
            assert!(found.unwrap_or_default().contains(doubt.unwrap_or_default()), "{claim}");
        }
    }
}
