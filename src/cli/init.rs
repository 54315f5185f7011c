//! `init`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::Globals;
use super::output::{note, say};
use crate::config::location::{Location, home};
use crate::model::error::bad_input;

const TEMPLATE: &str = include_str!("init.yaml");

pub fn run(globals: &Globals) -> Result<()> {
    let Location { path, identity } = globals.location()?;
    // Identities share a config folder, and must not run each other's jobs.
    let jobs = identity.map_or_else(|| "jobs".to_owned(), |name| format!("jobs-{name}"));
    let here = std::env::current_dir().context("cannot tell the current folder")?;
    let checkout = here.ancestors().find(|folder| folder.join(".git").exists());
    let root = checkout.and_then(Path::parent).unwrap_or(&here);
    // A JSON string is a YAML string too, whatever the path holds.
    let quoted = serde_json::to_string(root).map_err(|_| bad_input!("{} is not UTF-8; rename it", root.display()))?;

    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(&path));
    match written
        .and_then(|mut file| file.write_all(TEMPLATE.replace("{jobs}", &jobs).replace("{root}", &quoted).as_bytes()))
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(bad_input!(
                "{} already exists, and was left as it is; edit it, or pass --config",
                path.display()
            ));
        }
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }
    let jobs = path.with_file_name(jobs);
    fs::create_dir_all(&jobs).with_context(|| format!("cannot create {}", jobs.display()))?;
    if home().and_then(|home| Ok(home.canonicalize()?)).is_ok_and(|home| home.starts_with(root)) {
        note(format!(
            "warning: the root {} is or holds your home folder, so a task could name any folder there; \
             set `constellation_root` to a folder that holds only checkouts",
            root.display()
        ));
    }
    let repo = checkout.and_then(Path::file_name).map_or("REPO".into(), |name| name.to_string_lossy());
    say(format!("Wrote {}, with the root {}. Next:\n", path.display(), root.display()))?;
    say("  agent-worker doctor")?;
    say(format!("  agent-worker task add \"TITLE\" --workplace {} --ready", shlex::try_quote(&repo)?))?;
    say("  agent-worker once")
}
