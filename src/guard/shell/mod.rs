//! Parsing a shell command line into the commands that it would run.
//!
//! This reads what is written. It cannot see into a script file, or know a variable's value.

mod reader;

pub use self::reader::commands;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ShellCommand {
    /// Without quotes, and without wrappers such as `env` and `sudo`.
    pub words: Vec<String>,
    /// `NAME=value`, for this command or from here on.
    pub assignments: Vec<String>,
    /// The files that its output is redirected to.
    pub outputs: Vec<String>,
    pub reads_a_pipe: bool,
    /// Whether this command must have succeeded if the whole line did.
    pub decides: bool,
    /// Identifies the command's `&&` chain. The command runs only if the earlier ones in that chain succeeded.
    pub chain: Option<usize>,
    /// Which subshells it is in, outermost first. A `cd` ends with its subshell.
    pub scope: Vec<usize>,
}

impl ShellCommand {
    /// The program's name, without its folder.
    pub fn program(&self) -> &str {
        self.words
            .first()
            .and_then(|word| word.rsplit('/').next())
            .unwrap_or_default()
    }

    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    pub fn line(&self) -> String {
        [self.program()]
            .into_iter()
            .chain(self.arguments().iter().map(String::as_str))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The files that it plainly writes, moves or removes.
    pub fn written(&self) -> Vec<&str> {
        let arguments = self.arguments().iter().map(String::as_str);
        let mut operands: Vec<&str> = arguments
            .clone()
            .filter(|word| !word.starts_with('-'))
            .collect();
        let in_place = |word: &str| {
            word.starts_with("--in-place")
                || (word.starts_with('-') && !word.starts_with("--") && word.contains('i'))
        };
        match self.program() {
            "tee" | "rm" | "rmdir" | "unlink" | "mv" | "touch" | "mkdir" | "truncate" | "chmod"
            | "shred" => {}
            "cp" | "ln" | "install" if arguments.clone().any(|word| word == "-t") => {
                operands.truncate(1)
            }
            "cp" | "ln" | "install" | "rsync" => operands = operands.pop().into_iter().collect(),
            "sed" | "perl" if arguments.clone().any(in_place) => {
                operands = operands.into_iter().skip(1).collect()
            }
            "dd" => {
                operands = operands
                    .into_iter()
                    .filter_map(|word| word.strip_prefix("of="))
                    .collect()
            }
            _ => operands.clear(),
        }
        operands.extend(self.outputs.iter().map(String::as_str));
        operands.retain(|path| !path.starts_with("/dev/"));
        operands
    }

    /// Whether the command removes everything below `path`, which is one of its written files.
    pub fn removes(&self, path: &str) -> bool {
        self.program() == "rm"
            || (self.program() == "mv" && self.words.last().is_some_and(|last| last != path))
    }

    /// Whether the command runs inline code, as `python -c` does. Sessions use that to edit many files at once.
    pub fn is_inline_code(&self) -> bool {
        let is_interpreter = ["python", "node", "perl", "ruby"]
            .iter()
            .any(|name| self.program().starts_with(name));
        is_interpreter
            && self
                .arguments()
                .first()
                .is_none_or(|flag| ["-", "-c", "-e"].contains(&flag.as_str()))
    }

    /// Whether it rewrites files that it does not name.
    pub fn rewrites_the_checkout(&self) -> bool {
        let changes = [
            "apply",
            "checkout",
            "cherry-pick",
            "merge",
            "mv",
            "pull",
            "rebase",
            "reset",
            "restore",
            "revert",
            "rm",
            "switch",
        ];
        self.program() == "patch"
            || self.git().is_some_and(|(_, rest)| {
                rest.first()
                    .is_some_and(|verb| changes.contains(&verb.as_str()))
            })
    }

    /// For a git command: the options before the subcommand, and the remaining words.
    pub fn git(&self) -> Option<(&[String], &[String])> {
        let valued = [
            "-C",
            "-c",
            "--git-dir",
            "--work-tree",
            "--namespace",
            "--config-env",
        ];
        (self.program() == "git").then(|| {
            self.arguments()
                .split_at(count_flags(self.arguments(), &valued))
        })
    }
}

/// How many of the first words are flags, or the values of `valued` ones.
pub fn count_flags(words: &[String], valued: &[&str]) -> usize {
    let mut count = 0;
    while let Some(word) = words.get(count).filter(|word| word.starts_with('-')) {
        count += 1 + usize::from(valued.contains(&word.as_str()));
    }
    count.min(words.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(script: &str, wanted: impl Fn(&ShellCommand) -> bool) -> Vec<String> {
        commands(script)
            .unwrap()
            .iter()
            .filter(|command| wanted(command))
            .map(ShellCommand::line)
            .collect()
    }

    #[test]
    fn a_command_is_found_however_it_is_wrapped_and_a_mention_is_not() {
        for script in [
            "true && /usr/bin/git 'pu'sh",
            "A=1 sudo -u x env B=2 timeout 5 git push",
            r#"bash -lc "eval 'git push'""#,
            "echo \"$(git push)\"",
            "for x in 1; do (git >/dev/null push); done",
            "sh <<'END'\ngit push\nEND",
            "python3 - <<'END' 2>&1 | tail -5; if true; then git push; fi\nprint('it is')\nEND",
        ] {
            assert!(
                lines(script, |_| true).contains(&"git push".to_owned()),
                "{script}"
            );
        }
        for script in [
            "echo git push",
            "cat <<END\ngit push\nEND",
            "true # git push",
            "command -v git",
        ] {
            assert!(
                lines(script, |command| command.program() == "git").is_empty(),
                "{script}"
            );
        }
    }

    #[test]
    fn only_a_command_that_can_fail_the_line_decides_it() {
        for (script, deciding) in [
            ("a && b 2>&1", "a b"),
            ("a; b", "b"),
            ("a || b", ""),
            ("a | b", "b"),
            ("set -o pipefail; a | b", "a b"),
            ("set -e\na\nb", "a b"),
            ("! a", ""),
            ("a &", ""),
            ("b $(a)", "b $(a)"),
            ("sh -c 'a && b'", "a b"),
        ] {
            assert_eq!(
                lines(script, |command| command.decides).join(" "),
                deciding,
                "{script}"
            );
        }
    }

    #[test]
    fn written_files_are_named() {
        let found = commands(
            "cat a >b 2>/dev/null; cp c d; sed -i s/x/y/ e; sed -n 1p f; tee -a g <h 2>&1",
        )
        .unwrap();
        assert_eq!(
            found
                .iter()
                .flat_map(ShellCommand::written)
                .collect::<Vec<_>>(),
            ["b", "d", "e", "g"]
        );
    }

    #[test]
    fn a_long_line_in_any_script_is_read_whole() {
        let word = "é日本😀".repeat(500);
        assert_eq!(
            lines(&format!("echo '{word}' && make"), |command| command.decides),
            [format!("echo {word}"), "make".into()]
        );
    }

    #[test]
    fn what_cannot_be_read_is_refused() {
        for script in [
            "$(".repeat(5000) + "git push" + &")".repeat(5000),
            "eval ".repeat(40_000),
        ] {
            assert_eq!(commands(&script), Err(reader::ParseFailure));
        }
    }
}
