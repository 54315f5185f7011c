//! Formats and parses issue comments. Each is a journal entry, a receipt, or a person's comment.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::issue::{User, with_mentions};
use crate::model::journal::{Entry, RECEIPT_OPENING, RedundantLabel, sessions_in, token};
use crate::model::task::MAX_COMMENT_BYTES;
use crate::model::text::{clip_marked, one_line, without_mentions};

const ENTRY: &str = "**Journal:** ";
const DRAFT: &str = "**Journal (Draft):** ";

#[derive(Debug, Serialize, Deserialize)]
pub struct IssueComment {
    pub id: u64,
    body: Option<String>,
    pub user: Option<User>,
    issue_url: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

pub fn of_entry(entry: &Entry) -> String {
    let heading = if entry.draft { DRAFT } else { ENTRY };
    let text = format!(
        "{heading}{}\n{}\n\n{}",
        one_line(&entry.title, 500),
        token(&entry.session),
        entry.body
    );
    clip_marked(&without_mentions(&text), MAX_COMMENT_BYTES)
}

/// A receipt is lines of plain text, which Markdown would mangle. A person's comment is Markdown.
pub fn of_comment(text: &str) -> String {
    let text = clip_marked(text, MAX_COMMENT_BYTES);
    if !text.starts_with(RECEIPT_OPENING) {
        return text;
    }
    // Break up runs of backticks, so that no line of the receipt can close the fence.
    format!("````\n{}\n````", text.replace("````", "``\u{200b}``"))
}

impl IssueComment {
    pub fn issue(&self) -> Option<u64> {
        self.issue_url.rsplit('/').next()?.parse().ok()
    }

    pub fn text(&self) -> String {
        let text = with_mentions(
            &self
                .body
                .as_deref()
                .unwrap_or_default()
                .replace("\r\n", "\n"),
        );
        let fenced = text
            .strip_prefix("````\n")
            .and_then(|rest| rest.strip_suffix("\n````"));
        fenced
            .filter(|inner| inner.starts_with(RECEIPT_OPENING))
            .unwrap_or(&text)
            .to_owned()
    }

    /// If this comment is a receipt: its run's id, and the lines that the run's entry does not already have.
    pub fn receipt(&self) -> Option<(String, String)> {
        let text = self.text();
        let (session, lines) = text.strip_prefix(RECEIPT_OPENING)?.split_once('\n')?;
        let is_new = |line: &&str| {
            let label = line.split_once(':').map_or("", |(label, _)| label);
            label.parse::<RedundantLabel>().is_err()
        };
        Some((
            session.trim().to_owned(),
            lines.lines().filter(is_new).collect::<Vec<_>>().join("\n"),
        ))
    }

    /// The comment as a journal entry, if the worker wrote it as one, or if it has a full session
    /// token outside a quote.
    pub fn entry(&self) -> Option<Entry> {
        let text = Some(self.text()).filter(|text| !text.starts_with(RECEIPT_OPENING))?;
        let ours = || {
            let (title, rest) = text
                .strip_prefix(ENTRY)
                .or(text.strip_prefix(DRAFT))?
                .split_once('\n')?;
            let (line, body) = rest.split_once("\n\n").unwrap_or((rest, ""));
            Some(Entry::new(
                &sessions_in(line).next()?,
                title,
                body.to_owned(),
                self.created_at,
            ))
        };
        let theirs = || {
            let mut sessions = text
                .lines()
                .filter(|line| !line.starts_with('>'))
                .flat_map(sessions_in);
            let session = sessions.find(|session| uuid::Uuid::try_parse(session).is_ok())?;
            Some(Entry::new(
                &session,
                &one_line(text.trim().lines().next()?, 100),
                text.clone(),
                self.created_at,
            ))
        };
        let entry = ours().or_else(theirs)?;
        Some(Entry {
            id: self.id.to_string(),
            draft: text.starts_with(DRAFT),
            edited_at: self.updated_at,
            ..entry
        })
    }
}
