//! Writing a task or a commit message in the person's editor.

use std::fs;
use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::files::{create_folder, text_file, write_plain};
use crate::model::error::bad_input;
use crate::process::environment::Environment;
use crate::process::foreground::Foreground;

const HINT: &str =
    "<!-- The first line is the title, and the rest is the text. Leave it empty to give up. -->";

/// A task as written in the editor. Its file is kept until the task has been saved.
pub struct EditorDraft {
    pub title: String,
    pub body: String,
    path: PathBuf,
}

impl EditorDraft {
    /// Opens the editor on this title and text.
    pub async fn write(config: &Config, title: &str, body: &str) -> Result<Self> {
        config.state.create()?;
        let folder = config.state.drafts();
        create_folder(&folder)?;
        let file = tempfile::Builder::new()
            .prefix("task-")
            .suffix(".md")
            .tempfile_in(&folder)?;
        let (_, path) = file.keep()?;
        let opening = format!("{}\n\n{HINT}\n", format!("{title}\n\n{body}").trim_end());
        write_plain(&path, &opening)?;

        let mut draft = Self {
            title: String::new(),
            body: String::new(),
            path,
        };
        let edited = draft.open_editor().await;
        let written = text_file::read(&draft.path).map_err(|error| draft.kept(error))?;
        let is_untouched = written == opening;
        match edited {
            Err(error) if !is_untouched => return Err(draft.kept(error)),
            Err(error) => return draft.settle(Ok(())).and(Err(error)),
            Ok(()) => {}
        }
        let written = written.replace(HINT, "");
        let written = written.trim();
        let (title, body) = written.split_once('\n').unwrap_or((written, ""));
        // In a `.md` file, people tend to write the title as a heading.
        draft.title = title.strip_prefix("# ").unwrap_or(title).trim().to_owned();
        draft.body = body.trim_start_matches('\n').to_owned();
        Ok(draft)
    }

    async fn open_editor(&self) -> Result<()> {
        let environment = Environment::inherited();
        let named = ["VISUAL", "EDITOR"]
            .into_iter()
            .filter_map(|name| environment.get(name));
        let editor = named.into_iter().find(|editor| !editor.is_empty());
        let editor = editor
            .or_else(|| stdin().is_terminal().then_some("vi"))
            .ok_or_else(|| {
                bad_input!(
                    "there is no terminal for an editor; give the edit with flags, such as --title"
                )
            })?;
        // Start the editor through a shell, as git does, since the variable may hold arguments: `code --wait`.
        let shell = Foreground {
            program: "/bin/sh".into(),
            arguments: vec![
                "-c".to_owned(),
                format!("{editor} \"$1\""),
                "editor".to_owned(),
                self.path.to_string_lossy().into_owned(),
            ],
            cwd: &std::env::current_dir()?,
            environment: &environment,
        };
        let status = shell.attach(None).await?;
        ensure!(
            status.success(),
            "the editor `{editor}` failed ({status}), so nothing was saved; EDITOR names the one to use"
        );
        Ok(())
    }

    /// Removes the file if `saved` is `Ok`. Otherwise adds the file's path to the error.
    pub fn settle<T>(self, saved: Result<T>) -> Result<T> {
        if saved.is_ok() {
            fs::remove_file(&self.path).ok();
        }
        saved.map_err(|error| self.kept(error))
    }

    fn kept(&self, error: anyhow::Error) -> anyhow::Error {
        error.context(format!("what you wrote is kept in {}", self.path.display()))
    }
}
