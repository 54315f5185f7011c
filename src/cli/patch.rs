//! Printing a change: byte for byte into a pipe, and in colour through the pager on a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Seek, Write};
use std::path::Path;

use anyhow::Result;
use console::Style;

use super::output::{self, note, progress};
use crate::git::Git;
use crate::git::show::DiffOptions;
use crate::model::change::Change;
use crate::model::patch::{LineKind, PatchLine, PatchScanner};
use crate::model::text::printable;
use crate::process::environment::Environment;
use crate::process::foreground::Foreground;
use crate::process::parent::WaitContext;
use crate::review::ticket::Ticket;

/// A shell's exit code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// Prints the change's newest revision.
pub async fn print(
    ticket: &Ticket<'_>,
    change: &Change,
    is_whole: bool,
    is_stat: bool,
) -> Result<()> {
    for warning in change.warnings() {
        note(format!("warning: {warning}"));
    }
    if let Some(edits) = ticket.edits(change, &progress).await? {
        note(format!("warning: {}", ticket.edits_warning(&edits)));
    }
    print_with(is_stat, async |options, patch| {
        ticket.changes.show(change, is_whole, options, patch).await
    })
    .await
}

/// Prints the patch that `show` writes.
pub async fn print_with(
    is_stat: bool,
    show: impl AsyncFn(DiffOptions, &mut dyn Write) -> Result<()>,
) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let options = match (is_stat, is_terminal) {
        (true, _) => DiffOptions::Stat,
        (false, true) => DiffOptions::Readable,
        (false, false) => DiffOptions::Patch,
    };
    let mut patch = tempfile::tempfile()?;
    show(options, &mut patch).await?;
    patch.rewind()?;
    if options != DiffOptions::Readable {
        return output::bytes(patch);
    }
    if patch.metadata()?.len() == 0 {
        return output::say("No file changed.");
    }

    let mut text = tempfile::tempfile()?;
    write_in_colour(patch, &mut text)?;
    text.rewind()?;
    page(text).await
}

/// Colours the patch, and escapes control characters so that it cannot act on the terminal.
fn write_in_colour(patch: File, text: &mut File) -> Result<()> {
    let mut text = BufWriter::new(text);
    let mut scanner = PatchScanner::default();
    for line in BufReader::new(patch).split(b'\n') {
        let line = line?;
        let line = printable(String::from_utf8_lossy(&line).trim_end_matches('\r'));
        let style = match scanner.classify(line.as_bytes()) {
            PatchLine::FileStart(_) | PatchLine::Header => Style::new().bold(),
            PatchLine::InHunk(LineKind::Hunk) => Style::new().cyan(),
            PatchLine::InHunk(LineKind::Added) => Style::new().green(),
            PatchLine::InHunk(LineKind::Removed) => Style::new().red(),
            PatchLine::InHunk(_) => Style::new(),
        };
        writeln!(
            text,
            "{}",
            style.force_styling(output::has_colour()).apply_to(line)
        )?;
    }
    Ok(text.flush()?)
}

/// Shows `text` in the pager that git would use.
async fn page(mut text: File) -> Result<()> {
    let mut environment = Environment::inherited();
    let git = Git::new(Path::new("/"), &environment, &WaitContext::default());
    let command = git.pager().await?;
    // Use git's default: keep the colours, and exit at once if the text fits the screen.
    if environment.get("LESS").is_none() {
        environment.set("LESS", "FRX");
    }
    let pager = Foreground {
        program: "/bin/sh".into(),
        arguments: vec!["-c".to_owned(), command],
        cwd: &std::env::current_dir()?,
        environment: &environment,
    };
    if pager.attach(Some(text.try_clone()?)).await?.code() == Some(NOT_FOUND) {
        io::copy(&mut text, &mut io::stdout())?;
    }
    Ok(())
}
