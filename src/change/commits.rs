//! The commits that land a change, and their messages. The night's trial and the accept both get them here.

use anyhow::Result;
use textwrap::Options;

use crate::git::Repository;
use crate::git::commit::CommitDraft;
use crate::git::merge::Difference;
use crate::model::change::{Change, Part, SessionCommit};
use crate::model::ids::ObjectId;
use crate::model::text::printable;
use crate::scrub::Scrubber;

const BODY_WIDTH: usize = 72;

#[derive(Clone)]
pub struct CommitSeries {
    /// The sessions' own commits, and then one of whatever they left uncommitted. Empty if there is only `squashed`.
    pub separate: Vec<CommitDraft>,
    /// All of the work as one commit.
    pub squashed: CommitDraft,
}

pub struct CommitWriter<'a> {
    pub change: &'a Change,
    pub title: &'a str,
    /// For what sessions wrote. It must be one for the public, since any commit may be pushed one day.
    pub scrubber: Scrubber,
}

impl CommitWriter<'_> {
    /// The message for the whole change or, once it has a pull request, for what is new.
    pub fn message(&self) -> String {
        if let Some(written) = self.change.message() {
            return of_text(written, self.change);
        }
        if self.change.has_an_open_pull_request() {
            // The first commit's subject has passed the hooks, which the task's title may not.
            let subject = self.change.first_subject().unwrap_or(self.title);
            return of_task(
                subject,
                &self.scrubber.clean(self.change.summary()),
                self.change,
            );
        }
        let summaries = self.change.summaries().join("\n\n");
        of_task(self.title, &self.scrubber.clean(&summaries), self.change)
    }

    /// A single commit of `tree`, with a person's `text` as its message.
    pub fn one_commit(&self, text: &str, tree: &ObjectId) -> CommitSeries {
        let squashed = CommitDraft {
            tree: tree.clone(),
            message: of_text(text, self.change),
            author: None,
            merges: None,
        };
        CommitSeries {
            separate: Vec::new(),
            squashed,
        }
    }

    /// The commits that lead from the tree `onto` to `result`. The sessions' `commits` are rebased, and squashed if
    /// one of them conflicts there even though the part as a whole does not.
    pub async fn series(
        &self,
        repository: &Repository,
        part: &Part,
        commits: &[SessionCommit],
        onto: &ObjectId,
        result: &ObjectId,
    ) -> Result<CommitSeries> {
        let mut series = self.one_commit(&self.message(), result);
        if self.change.is_squashed() {
            return Ok(series);
        }
        let so_far = |to| Difference {
            from: &part.start,
            to,
        };
        let merges: Vec<_> = commits
            .iter()
            .map(|commit| (so_far(&commit.tree), onto))
            .collect();
        let rebased = repository.merge_each(&merges).await?;
        if rebased.iter().any(|merged| !merged.is_clean()) {
            return Ok(series);
        }
        let separate = &mut series.separate;
        for (commit, merged) in commits.iter().zip(rebased) {
            if merged.tree != *separate.last().map_or(onto, |last| &last.tree) {
                separate.push(CommitDraft {
                    tree: merged.tree,
                    message: of_text(&self.scrubber.clean(&commit.message), self.change),
                    author: Some(commit.author.clone()),
                    merges: None,
                });
            }
        }
        if separate.last().is_some_and(|last| last.tree != *result) {
            separate.push(series.squashed.clone());
        }
        Ok(series)
    }
}

impl CommitSeries {
    /// The commits to make if no hook has a say.
    pub fn drafts(&self) -> Vec<CommitDraft> {
        if self.separate.is_empty() {
            return vec![self.squashed.clone()];
        }
        self.separate.clone()
    }
}

/// A message with the title as its subject and the summary as its body.
fn of_task(title: &str, summary: &str, change: &Change) -> String {
    let wrap = |line: &str| {
        // An indented line is code, and a long word may be a URL.
        if line.starts_with(char::is_whitespace) {
            return line.to_owned();
        }
        let options = Options::new(BODY_WIDTH).word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(line, options.break_words(false))
    };
    let lines: Vec<String> = summary.trim().lines().map(wrap).collect();
    // The trailer gets its own paragraph, so that git takes no line of the summary for a trailer.
    let mut paragraphs = vec![title.to_owned(), lines.join("\n"), change.trailer()];
    paragraphs.retain(|text| !text.is_empty());
    printable(&paragraphs.join("\n\n")) + "\n"
}

/// Adds the task's trailer to a person's or a session's own message, after any trailers that it already has.
fn of_text(text: &str, change: &Change) -> String {
    let text = printable(text.trim());
    if text.lines().any(|line| line == change.trailer()) {
        return text + "\n";
    }
    let is_a_trailer = |line: &str| {
        let key = line.split_once(": ").map_or("", |(key, _)| key);
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let ends_with_trailers = text
        .rsplit_once("\n\n")
        .is_some_and(|(_, last)| last.lines().all(is_a_trailer));
    let gap = if ends_with_trailers { "\n" } else { "\n\n" };
    format!("{text}{gap}{}\n", change.trailer())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change() -> Change {
        Change::new(
            String::new().into(),
            &"7".into(),
            &"".into(),
            jiff::Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn a_summary_is_the_body_and_cannot_act_on_a_terminal_or_pose_as_a_trailer() {
        assert_eq!(
            of_task("Title", "", &change()),
            "Title\n\nAgent-Worker-Task: 7\n"
        );
        assert_eq!(
            of_task("Title", "Red\x1b[31m\n\nReviewed-by: nobody", &change()),
            "Title\n\nRed\\u{1b}[31m\n\nReviewed-by: nobody\n\nAgent-Worker-Task: 7\n"
        );
    }

    #[test]
    fn a_summary_is_wrapped_but_its_code_and_its_urls_are_not() {
        let long = "word ".repeat(20);
        let url = format!("https://example.org/{}", "a-".repeat(50));
        let message = of_task("Title", &format!("{long}\n    {long}x\n{url}"), &change());
        let widths: Vec<usize> = message.lines().map(str::len).collect();
        assert_eq!(widths, [5, 0, 69, 29, 105, 120, 0, 20]);
    }

    #[test]
    fn the_trailer_joins_those_of_a_message_and_never_its_subject() {
        let message = |text: &str| of_text(text, &change());
        assert_eq!(message("fix: it\n"), "fix: it\n\nAgent-Worker-Task: 7\n");
        assert_eq!(message(&message("fix: it")), message("fix: it"));
        assert_eq!(
            message("Fix\n\nRefs: 3"),
            "Fix\n\nRefs: 3\nAgent-Worker-Task: 7\n"
        );
    }
}
