//! What people have said on a pull request, which of it counts, and answering it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Forge;
use super::repo::{User, unless_refused};
use crate::model::pull_request::Comment;
use crate::model::text::{clip_marked, markdown_line, one_line, without_mentions};

/// With a comment's id and ` -->`, this is the last line of an answer to that comment. The worker posts under the
/// person's name, so nothing else tells its answers from their comments.
const ANSWER_MARK: &str = "<!-- agent-worker answers ";
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_CODE_LINES: usize = 12;
const MAX_EARLIER: usize = 4;

/// A review, a comment on a line, or one in the conversation.
#[derive(Serialize, Deserialize)]
pub struct Posted {
    pub id: u64,
    user: Option<User>,
    body: Option<String>,
    #[serde(alias = "submitted_at")]
    created_at: Option<Timestamp>,
    /// Of a review.
    state: Option<String>,
    #[serde(default)]
    dismissed: bool,
    pub path: Option<String>,
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    pub position: Option<u64>,
    pub original_position: Option<u64>,
    diff_hunk: Option<String>,
    pub pull_request_review_id: Option<u64>,
    pub in_reply_to_id: Option<u64>,
    pub(super) resolver: Option<User>,
    /// The forge's own code sets this, for a comment on a line.
    #[serde(default)]
    pub thread: Option<String>,
}

/// All that has been said on a pull request, by anybody, oldest first.
pub struct Discussion {
    number: u64,
    said: Vec<Said>,
}

struct Said {
    comment: Comment,
    is_by_a_bot: bool,
    is_resolved: bool,
    /// If it is one of the worker's answers, the id of the comment that it answers.
    answers: Option<String>,
}

/// The comments that count and are not resolved, and the authors whose comments do not count.
pub type Vetted = (Vec<Comment>, BTreeSet<String>);

impl Said {
    /// The three kinds of comment have separate ids, so `kind` becomes part of this one's.
    fn of(kind: &str, posted: Posted) -> Self {
        let user = posted.user.unwrap_or_default();
        let body = posted.body.unwrap_or_default();
        let body = body.trim();
        let (before, last_line) = body.rsplit_once('\n').unwrap_or_default();
        let answers = last_line
            .strip_prefix(ANSWER_MARK)
            .and_then(|rest| rest.strip_suffix(" -->"));
        let text = if answers.is_some() {
            before.trim()
        } else {
            body
        };
        let place = posted.path.map(|path| match posted.line {
            Some(line) => format!("{}:{line}", one_line(&path, 300)),
            None => one_line(&path, 300),
        });
        // A hunk ends with the line that the comment is on.
        let code = posted.diff_hunk.map(|hunk| {
            let lines: Vec<&str> = hunk.lines().collect();
            let last_lines = &lines[lines.len().saturating_sub(MAX_CODE_LINES)..];
            clip_marked(&last_lines.join("\n"), MAX_TEXT_BYTES)
        });
        Self {
            is_by_a_bot: user.kind.as_deref() == Some("Bot"),
            is_resolved: posted.resolver.is_some(),
            answers: answers.map(str::to_owned),
            comment: Comment {
                id: format!("{kind}-{}", posted.id),
                author: user.login,
                text: clip_marked(text, MAX_TEXT_BYTES),
                at: posted.created_at.unwrap_or_default(),
                place,
                code,
                thread: posted.thread,
                earlier: Vec::new(),
            },
        }
    }
}

impl Discussion {
    /// Changes whenever a comment or `context` does.
    pub fn digest(&self, context: impl Serialize) -> String {
        let said = self.said.iter();
        let facts: Vec<_> = said.map(|said| (&said.comment, said.is_resolved)).collect();
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        hasher
            .hash_one(json!([facts, context]).to_string())
            .to_string()
    }
}

impl dyn Forge {
    pub async fn discussion(&self, number: u64) -> Result<Discussion> {
        let repo = self.repo();
        let mut reviews: Vec<Posted> = repo.list(&format!("/pulls/{number}/reviews")).await?;
        // A token is shown its owner's unsent reviews too.
        reviews.retain(|review| {
            !review.dismissed && !matches!(review.state.as_deref(), Some("PENDING" | "DISMISSED"))
        });
        let ids: Vec<u64> = reviews.iter().map(|review| review.id).collect();
        let on_lines = if ids.is_empty() {
            Vec::new()
        } else {
            self.line_comments(number, &ids).await?
        };
        let conversation: Vec<Posted> = repo.list(&format!("/issues/{number}/comments")).await?;
        // The words of an approval ask for nothing.
        reviews.retain(|review| review.state.as_deref() != Some("APPROVED"));

        let mut said = Vec::new();
        for (kind, all) in [
            ("review", reviews),
            ("line", on_lines),
            ("comment", conversation),
        ] {
            said.extend(all.into_iter().map(|posted| Said::of(kind, posted)));
        }
        said.retain(|said| !said.comment.text.is_empty());
        said.sort_by_key(|said| said.comment.at);
        Ok(Discussion { number, said })
    }

    /// Picks the comments of the person, of those with write access and of the listed `bots`.
    pub async fn vet(&self, discussion: &Discussion, bots: &[String]) -> Result<Vetted> {
        let trusted = self.trusted(discussion, bots).await?;
        let (counted, ignored): (Vec<&Said>, Vec<&Said>) = discussion
            .said
            .iter()
            .partition(|said| trusted.contains(&said.comment.author));
        let mut resolved = BTreeSet::new();
        if counted.iter().any(|said| said.comment.thread.is_some()) {
            resolved = self.resolved_threads(discussion.number).await?;
        }
        let marked = discussion.said.iter().filter(|said| said.is_resolved);
        resolved.extend(marked.filter_map(|said| said.comment.thread.clone()));

        let mut comments = Vec::new();
        for (position, said) in counted.iter().enumerate() {
            let mut comment = said.comment.clone();
            if said.answers.is_some()
                || comment
                    .thread
                    .as_ref()
                    .is_some_and(|thread| resolved.contains(thread))
            {
                continue;
            }
            let before = counted[..position].iter().map(|said| &said.comment);
            let in_thread =
                before.filter(|other| other.thread.is_some() && other.thread == comment.thread);
            let latest = in_thread.rev().take(MAX_EARLIER);
            comment.earlier = latest
                .map(|other| format!("{}: {}", other.author, one_line(&other.text, 600)))
                .collect();
            comment.earlier.reverse();
            comments.push(comment);
        }
        let ignored = ignored.into_iter().filter(|said| said.answers.is_none());
        Ok((
            comments,
            ignored.map(|said| said.comment.author.clone()).collect(),
        ))
    }

    async fn trusted(&self, discussion: &Discussion, bots: &[String]) -> Result<BTreeSet<String>> {
        let bare = |login: &str| {
            login
                .trim_start_matches('@')
                .trim_end_matches("[bot]")
                .to_lowercase()
        };
        let is_listed = |login: &str| bots.iter().any(|bot| bare(bot) == bare(login));
        let (mut trusted, mut people) = (BTreeSet::new(), BTreeSet::new());
        for Said {
            comment,
            is_by_a_bot,
            ..
        } in &discussion.said
        {
            // On GitHub, anybody may have the name that a bot has without its suffix.
            let may_be_a_bot = *is_by_a_bot || !self.marks_bots();
            if may_be_a_bot && is_listed(&comment.author) {
                trusted.insert(comment.author.clone());
            } else if !is_by_a_bot && !comment.author.is_empty() {
                people.insert(comment.author.clone());
            }
        }
        if !people.is_empty() {
            trusted.extend(self.writers(discussion.number, &people).await?);
        }
        // The person may have no write access, if theirs is a pull request from a fork.
        if !people.is_subset(&trusted) {
            let own = unless_refused(self.repo().api.get::<User>("/user").await)?;
            trusted.extend(own.map(|user| user.login));
        }
        Ok(trusted)
    }

    /// Those of the answers that the pull request does not have yet.
    pub async fn unposted<'a>(
        &self,
        number: u64,
        mut answers: Vec<(&'a Comment, &'a str)>,
    ) -> Result<Vec<(&'a Comment, &'a str)>> {
        let discussion = self.discussion(number).await?;
        let answered: Vec<&String> = discussion
            .said
            .iter()
            .flat_map(|said| &said.answers)
            .collect();
        answers.retain(|(comment, _)| !answered.contains(&&comment.id));
        Ok(answers)
    }

    pub async fn answer(&self, number: u64, comment: &Comment, text: &str) -> Result<()> {
        let mut body = format!(
            "{}\n\n{ANSWER_MARK}{} -->",
            without_mentions(text.trim()),
            comment.id
        );
        let path = self.reply_path(number, comment).unwrap_or_else(|| {
            let quote = markdown_line(&format!("{}: {}", comment.heading(), comment.text), 300);
            body = format!("> {quote}\n\n{body}");
            format!("/issues/{number}/comments")
        });
        self.repo()
            .post::<IgnoredAny>(&path, json!({ "body": body }))
            .await
            .map(drop)
    }
}
