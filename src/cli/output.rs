//! Printing. All output goes through here, so that untrusted text cannot send control codes to the terminal.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use crate::config::Config;
use crate::model::error::bad_input;
use crate::model::text::{one_line, printable};

/// The default width limit of a table cell, in characters.
pub const MAX_CELL: usize = 72;

/// The reader closed the pipe, as `head` does. This does not count as a failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct ReaderLeft;

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct OrgChoice {
    /// The org; needed only where there are several
    #[arg(long, value_name = "NAME")]
    org: Option<String>,
}

impl OrgChoice {
    pub fn name(&self) -> Option<&str> {
        self.org.as_deref()
    }
}

/// Parses the value of a flag that takes a time.
pub fn time(flag: &str, text: &str, config: &Config) -> Result<Timestamp> {
    let time = config.parse_time(text, Timestamp::now());
    time.ok_or_else(|| {
        bad_input!("{flag}: `{text}` is not a time; write 12h, 7d, today, 2026-03-08, 2026-03-08 02:30, or RFC 3339")
    })
}

/// Prints a result to stdout.
pub fn say(text: impl AsRef<str>) -> Result<()> {
    write_line(&printable(text.as_ref()))
}

pub fn has_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// Prints a heading, in bold on a terminal.
pub fn heading(text: &str) -> Result<()> {
    let text = &printable(text);
    if has_colour() {
        write_line(&format!("\x1b[1m{text}\x1b[0m"))
    } else {
        write_line(text)
    }
}

/// Prints a diagnostic to stderr.
pub fn note(text: impl AsRef<str>) {
    writeln!(io::stderr(), "{}", printable(text.as_ref())).ok();
}

/// A callback that prints progress lines to stderr.
pub fn progress(line: &str) {
    note(line);
}

/// Like [`say`], but ignores write errors, for work that must finish even if stdout is closed.
pub fn result(line: &str) {
    say(line).ok();
}

pub fn json(value: &impl Serialize) -> Result<()> {
    write_line(&serde_json::to_string_pretty(value)?)
}

pub fn json_line(value: &impl Serialize) -> Result<()> {
    write_line(&serde_json::to_string(value)?)
}

/// Prints a table, or `otherwise` if there are no rows.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    otherwise: &str,
) -> Result<()> {
    table_within([MAX_CELL; N], header, rows, otherwise)
}

/// Like [`table`], with a width limit for each column.
pub fn table_within<const N: usize>(
    widths: [usize; N],
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    otherwise: &str,
) -> Result<()> {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header);
    for row in rows {
        let cells = row.iter().zip(widths);
        table.add_row(cells.map(|(cell, width)| printable(&one_line(cell, width))));
    }
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() {
        say(otherwise)
    } else {
        write_line(&table.trim_fmt())
    }
}

/// Prints a labelled line for each field, skipping empty values.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .try_for_each(|(label, value)| say(format!("{label:<11} {}", one_line(&value, 2000))))
}

/// Copies `source` byte for byte into a pipe or a file. A terminal gets it as escaped text.
pub fn bytes(mut source: impl io::Read) -> Result<()> {
    if io::stdout().is_terminal() {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes)?;
        return say(String::from_utf8_lossy(&bytes).trim_end());
    }
    written(io::copy(&mut source, &mut io::stdout()).map(drop))
}

fn write_line(line: &str) -> Result<()> {
    written(writeln!(io::stdout(), "{line}"))
}

fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
        written => written.context("cannot write to stdout"),
    }
}

/// Prints a blank line, a heading and `text`, unless there is no text.
pub fn section(title: &str, text: Option<&str>) -> Result<()> {
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
        return Ok(());
    };
    say("")?;
    heading(title)?;
    say(text.trim_end())
}
