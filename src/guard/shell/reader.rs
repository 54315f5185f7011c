//! Turning tree-sitter's syntax tree into a flat list of commands.

use tree_sitter::{Node, Parser, Tree};

use super::{ShellCommand, count_flags};

const MAX_BYTES: usize = 256 << 10;
const PART_BYTES: usize = 128;
const MAX_DEPTH: usize = 200;
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
const KEYWORDS: [&str; 9] = [
    "if", "then", "else", "elif", "while", "until", "do", "{", "!",
];
/// Programs that run their arguments, each with those of its flags that take a value.
const WRAPPERS: [(&str, &[&str]); 13] = [
    ("builtin", &[]),
    ("command", &[]),
    ("doas", &["-u"]),
    ("env", &["-u", "--unset", "-C", "--chdir"]),
    ("exec", &["-a"]),
    ("nice", &["-n"]),
    ("nohup", &[]),
    ("setsid", &[]),
    ("stdbuf", &["-i", "-o", "-e"]),
    ("sudo", &["-u", "-g", "-D"]),
    ("time", &["-f", "-o"]),
    ("timeout", &["-s", "-k"]),
    ("xargs", &["-n", "-I", "-P", "-d", "-L", "-a"]),
];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the command is too long or too deeply nested")]
pub struct ParseFailure;

/// The commands of `script` in source order, including those in `$(…)`, `sh -c` and `eval`.
pub fn commands(script: &str) -> Result<Vec<ShellCommand>, ParseFailure> {
    let mut reader = ShellParser {
        parser: Parser::new(),
        found: Vec::new(),
        scope: Vec::new(),
        scopes: 0,
        errexit: false,
        pipefail: false,
        budget: 4 * MAX_BYTES,
    };
    reader
        .parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .map_err(|_| ParseFailure)?;
    reader.script(
        script,
        ShellPosition {
            decides: true,
            chain: None,
            reads_a_pipe: false,
            depth: 0,
        },
    )?;
    Ok(reader.found)
}

#[derive(Clone, Copy)]
struct ShellPosition {
    chain: Option<usize>,
    decides: bool,
    reads_a_pipe: bool,
    depth: usize,
}

struct ShellParser {
    parser: Parser,
    found: Vec<ShellCommand>,
    scope: Vec<usize>,
    scopes: usize,
    errexit: bool,
    pipefail: bool,
    /// How many more bytes may be parsed, since `eval eval eval …` parses its text again each time.
    budget: usize,
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk())
        .filter(|child| child.kind() != "comment")
        .collect()
}

fn word(node: Node<'_>, source: &str) -> String {
    let text = source.get(node.byte_range()).unwrap_or_default();
    let text = if node.kind() == "ansi_c_string" {
        text.trim_start_matches('$')
    } else {
        text
    };
    shlex::split(text).map_or_else(|| text.to_owned(), |words| words.join(" "))
}

impl ShellParser {
    /// `None` if the grammar rejects `source`. On some invalid input, the scanner rereads to the end for each token. So
    /// the text is fed in small parts, and the number of reads is limited.
    fn parse(&mut self, source: &str) -> Option<Tree> {
        let mut parts_left = source.len() + 100;
        let mut part = |offset, _| {
            parts_left = parts_left.saturating_sub(1);
            let rest = source
                .as_bytes()
                .get(offset..)
                .filter(|_| parts_left > 0)
                .unwrap_or_default();
            &rest[..rest.len().min(PART_BYTES)]
        };
        let tree = self.parser.parse_with_options(&mut part, None, None);
        tree.filter(|tree| parts_left > 0 && !tree.root_node().has_error())
    }

    fn script(&mut self, source: &str, place: ShellPosition) -> Result<(), ParseFailure> {
        self.budget = self
            .budget
            .checked_sub(source.len())
            .filter(|_| source.len() <= MAX_BYTES)
            .ok_or(ParseFailure)?;
        if let Some(tree) = self.parse(source) {
            return self.node(tree.root_node(), source, place);
        }
        // The grammar rejects some valid shell, such as a here-document before a pipe. So split at separators and treat
        // each piece as a command. That may mistake text for a command, but misses none that is plainly written.
        let place = ShellPosition {
            decides: false,
            chain: None,
            depth: place.depth + 1,
            ..place
        };
        for piece in source.split(['\n', ';', '|', '&', '(', ')', '`']) {
            let words = piece
                .split_whitespace()
                .skip_while(|word| KEYWORDS.contains(word))
                .take_while(|word| !word.starts_with("<<"));
            let piece = words.collect::<Vec<_>>().join(" ");
            for text in [piece.clone(), piece.replace(['\'', '"'], "")] {
                if let Some(tree) = self.parse(&text) {
                    let before = self.found.len();
                    self.node(tree.root_node(), &text, place)?;
                    // Keep the pieces in one scope, so that a `cd` applies to those after it.
                    self.found[before..]
                        .iter_mut()
                        .for_each(|command| command.scope.clone_from(&self.scope));
                    break;
                }
            }
        }
        Ok(())
    }

    fn node(
        &mut self,
        node: Node<'_>,
        source: &str,
        place: ShellPosition,
    ) -> Result<(), ParseFailure> {
        let place = ShellPosition {
            depth: place.depth + 1,
            ..place
        };
        if place.depth > MAX_DEPTH {
            return Err(ParseFailure);
        }
        let (kind, parts) = (node.kind(), children(node));
        let is_subshell = matches!(
            kind,
            "program" | "subshell" | "command_substitution" | "process_substitution"
        );
        if is_subshell {
            self.scopes += 1;
            self.scope.push(self.scopes);
        }
        for (index, part) in parts.iter().enumerate() {
            let is_last = index + 1 == parts.len();
            let passes_on = match kind {
                "program" | "subshell" | "compound_statement" => {
                    // With `set -e`, the shell still goes on after the left side of `&&` has
                    // failed.
                    let stops_it = self.errexit && part.kind() != "list";
                    (is_last || stops_it)
                        && part.next_sibling().is_none_or(|next| next.kind() != "&")
                }
                "list" => node
                    .children(&mut node.walk())
                    .all(|token| token.kind() != "||"),
                "pipeline" => is_last || self.pipefail,
                "redirected_statement" => {
                    index == 0
                        && parts.iter().all(|part| {
                            part.kind() != "heredoc_redirect" || children(*part).len() <= 3
                        })
                }
                _ => false,
            };
            let reads_a_pipe = if kind == "pipeline" {
                index > 0
            } else {
                place.reads_a_pipe
            };
            if !(kind == "command" && part.kind() == "file_redirect") {
                let chain = place
                    .chain
                    .or((kind == "list").then(|| node.id()))
                    .filter(|_| passes_on);
                self.node(
                    *part,
                    source,
                    ShellPosition {
                        decides: place.decides && passes_on,
                        chain,
                        reads_a_pipe,
                        ..place
                    },
                )?;
            }
        }
        match kind {
            "command" => {
                self.command(node, source, place)?;
                parts
                    .iter()
                    .filter(|part| part.kind() == "file_redirect")
                    .for_each(|part| self.redirect(*part, source));
            }
            "file_redirect" => self.redirect(node, source),
            "variable_assignment"
                if node
                    .parent()
                    .is_some_and(|parent| parent.kind() != "command") =>
            {
                self.found.push(ShellCommand {
                    assignments: vec![word(node, source)],
                    scope: self.scope.clone(),
                    ..ShellCommand::default()
                });
            }
            "heredoc_body" | "herestring_redirect"
                if self.found.last().is_some_and(|last| {
                    SHELLS.contains(&last.program())
                        && count_flags(last.arguments(), &[]) == last.arguments().len()
                }) =>
            {
                let text = if kind == "heredoc_body" {
                    source[node.byte_range()].to_owned()
                } else {
                    parts
                        .last()
                        .map(|part| word(*part, source))
                        .unwrap_or_default()
                };
                self.script(&text, place)?;
            }
            _ => {}
        }
        if is_subshell {
            self.scope.pop();
        }
        Ok(())
    }

    fn redirect(&mut self, node: Node<'_>, source: &str) {
        let mut words = node
            .children_by_field_name("destination", &mut node.walk())
            .map(|part| word(part, source))
            .collect::<Vec<_>>()
            .into_iter();
        let writes = node
            .children(&mut node.walk())
            .any(|token| matches!(token.kind(), ">" | ">>" | "&>" | "&>>" | ">|"));
        if self.found.is_empty() {
            self.found.push(ShellCommand {
                scope: self.scope.clone(),
                ..ShellCommand::default()
            });
        }
        if let Some(command) = self.found.last_mut() {
            command.outputs.extend(words.next().filter(|_| writes));
            // The grammar parses the arguments after a redirection as part of its target.
            command.words.extend(words);
        }
    }

    fn command(
        &mut self,
        node: Node<'_>,
        source: &str,
        place: ShellPosition,
    ) -> Result<(), ParseFailure> {
        let mut command = ShellCommand {
            decides: place.decides,
            chain: place.chain,
            reads_a_pipe: place.reads_a_pipe,
            scope: self.scope.clone(),
            ..ShellCommand::default()
        };
        for part in children(node)
            .into_iter()
            .filter(|part| !part.kind().ends_with("_redirect"))
        {
            let list = if part.kind() == "variable_assignment" {
                &mut command.assignments
            } else {
                &mut command.words
            };
            list.push(word(part, source));
        }
        while let Some((name, valued)) =
            WRAPPERS.iter().find(|(name, _)| *name == command.program())
        {
            if *name == "command"
                && command
                    .arguments()
                    .first()
                    .is_some_and(|flag| flag.eq_ignore_ascii_case("-v"))
            {
                break;
            }
            let own =
                1 + count_flags(command.arguments(), valued) + usize::from(*name == "timeout");
            command.words.drain(..own.min(command.words.len()));
            let assigned = command
                .words
                .iter()
                .take_while(|word| word.contains('='))
                .count();
            command.assignments.extend(command.words.drain(..assigned));
            self.budget = self
                .budget
                .checked_sub(command.words.len())
                .ok_or(ParseFailure)?;
        }
        let arguments = command.arguments();
        let has_short = |letter| {
            arguments.iter().position(|word| {
                word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
            })
        };
        let inner = match command.program() {
            "eval" => Some(arguments.join(" ")),
            shell if SHELLS.contains(&shell) => has_short('c')
                .and_then(|at| arguments[at..].iter().find(|word| !word.starts_with('-')))
                .cloned(),
            "set" => {
                self.errexit |= has_short('e').is_some();
                self.pipefail |= arguments.iter().any(|word| word == "pipefail");
                None
            }
            _ => None,
        };
        match inner {
            Some(script) => self.script(&script, place)?,
            None => self.found.push(command),
        }
        Ok(())
    }
}
