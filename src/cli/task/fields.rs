//! The flags that `task add` and `task edit` share.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::Amount;
use crate::files::text_file;
use crate::model::error::bad_input;
use crate::model::extras::{
    Attachment, Extras, MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, TaskSettings, model_name,
};
use crate::model::ids::TaskId;
use crate::model::task::Links;

#[derive(clap::Args, Default, PartialEq)]
pub struct Fields {
    /// The checkout to work in, by its name under the root or by its path
    #[arg(long, value_name = "REPO")]
    pub workplace: Option<String>,
    /// The task's text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read the task's text from a file, or from stdin with `-`
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    /// Wait until this other task is Done; may be repeated
    #[arg(long, value_name = "ID")]
    after: Vec<TaskId>,
    /// Start on top of this other task's change, as soon as that task has succeeded
    #[arg(long, value_name = "ID")]
    on: Option<TaskId>,
    /// Start from this branch, in a worktree, and land on it
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// 1 runs first; a task with no priority runs last
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub priority: Option<u32>,
    /// Keep a copy of this file for the session to read; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// The model for this task
    #[arg(long, value_name = "NAME", value_parser = model_name)]
    model: Option<String>,
    /// How many turns each of its runs may take
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// What each of its runs may cost, at list prices
    #[arg(long, value_name = "USD", value_parser = Amount::parse)]
    max_budget_usd: Option<Amount>,
    /// How long each of its runs may take
    #[arg(long, value_name = "N", value_parser = Amount::parse)]
    timeout_minutes: Option<Amount>,
}

impl Fields {
    pub fn body(&self) -> Result<Option<String>> {
        self.body_file
            .as_deref()
            .map_or(Ok(self.body.clone()), |path| read_text(path).map(Some))
    }

    /// The task's links, with the ids as they were typed.
    pub fn links(&self) -> Links {
        Links {
            after: self.after.clone(),
            on: self.on.clone(),
        }
    }

    pub fn extras(&self) -> Result<Extras> {
        if self.attach.len() > MAX_ATTACHMENTS {
            return Err(bad_input!(
                "--attach: a task takes {MAX_ATTACHMENTS} files at most"
            ));
        }
        let mut attachments: Vec<Attachment> = Vec::new();
        for path in &self.attach {
            let attachment = read_attachment(path)?;
            if attachments
                .iter()
                .any(|other| other.name == attachment.name)
            {
                return Err(bad_input!(
                    "--attach: two files are called `{}`; rename one",
                    attachment.name
                ));
            }
            attachments.push(attachment);
        }
        let settings = TaskSettings {
            model: self.model.clone(),
            max_turns: self.max_turns,
            max_budget_usd: self.max_budget_usd.map(|usd| usd.0),
            timeout_minutes: self.timeout_minutes.map(|minutes| minutes.0),
            // It has to be looked up in the workplace.
            base: None,
        };
        Ok(Extras {
            settings,
            attachments,
            planning: None,
        })
    }
}

/// Reads a text file, or stdin if `path` is `-`.
pub fn read_text(path: &Path) -> Result<String> {
    if path == Path::new("-") {
        return text_file::read_from(std::io::stdin(), "stdin");
    }
    text_file::read(path)
}

fn read_attachment(path: &Path) -> Result<Attachment> {
    let refuse = |cause: &str| bad_input!("--attach: {}: {cause}", path.display());
    // Opening a pipe could wait for ever.
    if path.exists() && !path.is_file() {
        return Err(refuse("it is not a regular file; attach files one by one"));
    }
    let mut content = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(MAX_ATTACHMENT_BYTES + 1)
                .read_to_end(&mut content)
        })
        .map_err(|error| refuse(&format!("cannot read it: {error}")))?;
    if content.len() as u64 > MAX_ATTACHMENT_BYTES {
        return Err(refuse(&format!(
            "it is larger than the limit of {} MiB; put it in a folder that `add_dirs` names",
            MAX_ATTACHMENT_BYTES >> 20
        )));
    }
    let name = path.file_name().and_then(|name| name.to_str());
    match name.filter(|name| !name.contains(char::is_control)) {
        Some(name) => Ok(Attachment {
            name: name.to_owned(),
            content,
        }),
        None => Err(refuse("its name is not one line of UTF-8; rename it")),
    }
}
