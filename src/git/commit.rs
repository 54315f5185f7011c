//! Making the commits that land, under the user's name and with their signature. No hook runs here.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Repository;
use super::command::LOCATING_VARIABLES;
use super::config::GitConfig;
use crate::files::{entries, untrusted};
use crate::model::change::{Author, Commit};
use crate::model::ids::ObjectId;
use crate::process::environment::Environment;
use crate::process::foreground::Foreground;

const SHOWN_SUBJECTS: usize = 10;
const MAX_TEMPLATE_BYTES: u64 = 8 << 10;
const COMMIT_HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];

/// A commit that is yet to be made.
#[derive(Clone)]
pub struct CommitDraft {
    pub tree: ObjectId,
    pub message: String,
    /// `None` means that the user is the author.
    pub author: Option<Author>,
    /// The second parent, for a merge.
    pub merges: Option<ObjectId>,
}

impl CommitDraft {
    pub fn set_author(&self, environment: &mut Environment) {
        if let Some(Author { name, email, date }) = &self.author {
            environment.set("GIT_AUTHOR_NAME", name);
            environment.set("GIT_AUTHOR_EMAIL", email);
            environment.set("GIT_AUTHOR_DATE", date);
        }
    }
}

/// The environment for running git as the user.
pub fn personal_environment() -> Environment {
    let mut environment = Environment::inherited();
    for name in LOCATING_VARIABLES {
        environment.remove(name);
    }
    environment
}

/// What shows how a repository's commit messages and pull requests are written.
pub struct CommitStyle {
    /// The newest first.
    pub subjects: String,
    pub template: Option<String>,
    pub pull_request_template: Option<String>,
}

impl Repository {
    pub async fn commit_style(&self, tip: &ObjectId) -> Result<CommitStyle> {
        let words =
            format!("rev-list --no-merges --no-commit-header --format=%s -{SHOWN_SUBJECTS} {tip}");
        let (subjects, config) = tokio::join!(self.git.call(&words).text(), self.git.config());
        Ok(CommitStyle {
            subjects: subjects?,
            template: self.commit_template(&config?),
            pull_request_template: self.pull_request_template(),
        })
    }

    /// The template in one of the places where GitHub or Gitea looks, in any letter case.
    fn pull_request_template(&self) -> Option<String> {
        let folders = [".github", ".gitea", "", "docs"].map(Path::new).into_iter();
        let folders = folders.filter(|folder| untrusted::is_free_of_links(self.top(), folder));
        let is_it = |name: &OsStr| name.eq_ignore_ascii_case("pull_request_template.md");
        let mut files = folders.flat_map(|folder| entries(&self.top().join(folder)));
        let template = files.find(|file| file.file_name().is_some_and(is_it))?;
        untrusted::text(&template, MAX_TEMPLATE_BYTES)
    }

    /// A session that could choose the template's path, or link it elsewhere, would be sent any file of the person's.
    fn commit_template(&self, config: &GitConfig) -> Option<String> {
        if self.may_be_created_by_a_session() {
            return None;
        }
        let path = config.path("commit.template", self.top())?;
        let path = match path.strip_prefix(self.top()) {
            Ok(inside) if untrusted::is_free_of_links(self.top(), inside) => path,
            Ok(_) => return None,
            Err(_) => path.canonicalize().ok()?,
        };
        untrusted::text(&path, MAX_TEMPLATE_BYTES)
    }

    /// The repository's hooks folder, if a commit would run any hook.
    pub fn commit_hooks(&self, config: &GitConfig) -> Option<PathBuf> {
        let folder = config.path("core.hookspath", self.top());
        let folder = folder.unwrap_or_else(|| self.common_folder.join("hooks"));
        let has_a_file = COMMIT_HOOKS.iter().any(|name| folder.join(name).exists());
        let mut settings = config.settings().iter();
        let has_a_key = settings.any(|setting| setting.key.starts_with("hook."));
        (has_a_file || has_a_key).then_some(folder)
    }

    /// Writes the commit to the checkout's repository. No ref points to it yet.
    pub async fn commit_as_the_person(
        &self,
        parent: &Commit,
        draft: &CommitDraft,
        config: &GitConfig,
    ) -> Result<Commit> {
        self.export(&draft.tree, &parent.tree).await?;
        let words = format!("commit-tree -p {} {}", parent.id, draft.tree);
        let mut arguments: Vec<String> = words.split(' ').map(str::to_owned).collect();
        if let Some(merged) = &draft.merges {
            arguments.extend(["-p".to_owned(), merged.to_string()]);
        }
        if config.is_on("commit.gpgsign") {
            self.ensure_signer_is_the_persons(config)?;
            arguments.push("--gpg-sign".to_owned());
        }
        let mut environment = personal_environment();
        draft.set_author(&mut environment);
        let git = Foreground {
            program: "git".into(),
            arguments,
            cwd: self.top(),
            environment: &environment,
        };
        let said = git.capture(&tidy(&draft.message)).await?;
        ensure!(said.succeeded, "git made no commit:\n{}", said.text);
        let id = said.text.lines().last().context("git named no commit")?;
        Ok(Commit {
            id: id.parse()?,
            tree: draft.tree.clone(),
        })
    }

    /// Refuses `gpg.*` settings that a session may have written, because the signing program runs outside any sandbox.
    fn ensure_signer_is_the_persons(&self, config: &GitConfig) -> Result<()> {
        let mut settings = config.settings().iter();
        let names_its_own = settings.any(|setting| {
            setting.key.starts_with("gpg.") && ["local", "worktree"].contains(&&*setting.scope)
        });
        ensure!(
            !(names_its_own && self.may_be_created_by_a_session()),
            "a session may have written the git config of {}, which says how to sign; move its `gpg` keys to your global config",
            self.top().display()
        );
        Ok(())
    }
}

/// Cleans up a message as `git commit --cleanup=whitespace` does.
fn tidy(message: &str) -> String {
    let mut lines: Vec<&str> = message.trim().lines().map(str::trim_end).collect();
    lines.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_loses_trailing_spaces_and_repeated_blank_lines() {
        assert_eq!(tidy("\nFix \n\n \n\n# Why\n\n"), "Fix\n\n# Why\n");
    }
}
