//! The first page of `--help`: the commands, grouped by when one needs them.

use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 7] = [
    ("In the evening", &["task", "once", "job"]),
    (
        "In the morning",
        &["review", "status", "digest", "board", "cost"],
    ),
    ("While it works", &["pause", "resume", "cancel", "steer"]),
    (
        "To find out what happened",
        &["why", "runs", "logs", "diff", "journal", "metrics"],
    ),
    (
        "To guide its sessions",
        &[
            "signal", "guard", "sandbox", "recall", "mirror", "sweep", "waste",
        ],
    ),
    (
        "To set it up",
        &[
            "init",
            "doctor",
            "run",
            "service",
            "skill",
            "schema",
            "completions",
            "man",
        ],
    ),
    ("In a fleet", &["store", "abandon"]),
];

pub const EXAMPLES: &str = "\
Examples:
  agent-worker task add \"Fix the date test\" --ready
  agent-worker once --dry-run
  agent-worker review
  agent-worker task accept 4 5 7

Exit codes: 0 fine; 1 a run failed, or the worker could not do its job; 2 bad usage or config; \
3 finished, but a run is flagged.";

/// Groups the commands in the help text. clap has headings for flags, but not for commands.
pub fn grouped(program: clap::Command) -> clap::Command {
    let heading = program.get_styles().get_header();
    let literal = program.get_styles().get_literal();
    let mut groups = String::new();
    for (title, names) in GROUPS {
        write!(groups, "\n{heading}{title}:{heading:#}\n").ok();
        for command in names
            .iter()
            .filter_map(|name| program.find_subcommand(name))
        {
            let about = command.get_about().cloned().unwrap_or_default();
            writeln!(
                groups,
                "  {literal}{:<11}{literal:#}  {about}",
                command.get_name()
            )
            .ok();
        }
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{groups}\n{heading}Global options:{heading:#}\n{{options}}{{after-help}}"
    );
    program.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn each_command_is_in_one_group() {
        let program = Cli::command();
        let shown = program
            .get_subcommands()
            .filter(|command| !command.is_hide_set());
        let mut shown: Vec<&str> = shown.map(clap::Command::get_name).collect();
        let mut grouped: Vec<&str> = GROUPS
            .iter()
            .flat_map(|(_, names)| names.to_vec())
            .collect();
        shown.sort();
        grouped.sort();
        assert_eq!(grouped, shown);
    }

    fn examples_of(command: &clap::Command) -> Vec<String> {
        let text = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let own = text
            .lines()
            .filter(|line| line.starts_with("  agent-worker"))
            .map(str::to_owned);
        own.chain(command.get_subcommands().flat_map(examples_of))
            .collect()
    }

    #[test]
    fn each_example_is_a_valid_command_line() {
        let examples = examples_of(&Cli::command());
        assert!(examples.len() > 15);
        for example in examples {
            assert!(
                Cli::try_parse_from(shlex::split(&example).unwrap()).is_ok(),
                "{example}"
            );
        }
    }
}
