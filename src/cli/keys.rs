//! Asking the person at the terminal for a key or a line.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::{Context, Result};
use console::{Key, Term};
use nix::sys::termios::{FlushArg, tcflush};

use super::output::say;

pub fn has_a_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn confirm(question: &str) -> Result<bool> {
    ask(&format!("{question}, [y]es or [n]o? "), |key| match key {
        Key::Char('y') => Some(true),
        Key::Char('n' | 'q' | '\x04') | Key::CtrlC => Some(false),
        _ => None,
    })
}

/// Waits for a key that has a `meaning`.
pub fn ask<T>(question: &str, meaning: impl Fn(Key) -> Option<T>) -> Result<T> {
    // Discard pending input: a key pressed during a long accept must not decide a task that nobody has seen.
    tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
    prompt(question)?;
    loop {
        let key = Term::stdout().read_key_raw().context("cannot read a key")?;
        if let Some(answer) = meaning(key) {
            say("")?;
            return Ok(answer);
        }
    }
}

fn prompt(text: &str) -> Result<()> {
    write!(io::stdout(), "{text}")?;
    Ok(io::stdout().flush()?)
}

/// Reads a line. Returns `None` if the user cancels with Ctrl-D.
pub fn ask_for_a_line(question: &str) -> Result<Option<String>> {
    prompt(&format!("{question} (Ctrl-D goes back): "))?;
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    if line.ends_with('\n') {
        return Ok(Some(line));
    }
    say("")?;
    Ok(None)
}
