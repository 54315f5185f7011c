//! A page's text and its comments, as their writers wrote them.

use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::Value;

use super::Notion;
use super::blocks::text_of;
use super::page::plain_text;
use crate::api::Fault;
use crate::model::task::{Comment, MAX_TEXT_BYTES};
use crate::model::text::{clip_marked, one_line, pattern};

const CUT: &str =
    "\n\n[This text is cut: Notion left out part of the page, which is too long or not shared.]";

/// The most blocks to look up. Each costs a request: for a bookmark's URL, or for the comments on a block.
const MAX_BLOCKS: usize = 100;

/// In this order: code, which is literal; an escape; a line break; an empty block.
static MARKDOWN_ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^\t*```[^`\n]*\n(?s:.*?)^\t*```$|`[^`\n]+`|\\(?<escaped>[[:punct:]])|(?<break><br ?/?>)|(?<empty><empty-block/>)",
    )
});

/// The tag for a block that Notion cannot render as Markdown. The fragment of its URL is the block's id.
static UNKNOWN_BLOCK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"<unknown url="[^"\#]*\#(?<id>[0-9a-f-]{32,36})"[^>]*>"#));

/// Notion's Markdown escapes what a person typed, which would spoil a command or a pattern.
fn unescaped(markdown: &str) -> String {
    let meant = |found: &Captures<'_>| match found.name("escaped") {
        Some(escaped) => escaped.as_str().to_owned(),
        None if found.name("break").is_some() => "\n".to_owned(),
        None if found.name("empty").is_some() => String::new(),
        None => found[0].to_owned(),
    };
    MARKDOWN_ESCAPES.replace_all(markdown, meant).into_owned()
}

fn comment(listed: &Value, about: &str) -> Comment {
    let mut text = about.to_owned();
    for piece in listed["rich_text"].as_array().into_iter().flatten() {
        let words = piece["plain_text"].as_str().unwrap_or_default();
        let mut shown = words.to_owned();
        if piece["annotations"]["code"] == true {
            shown = format!("`{shown}`");
        }
        if let Some(address) = piece["href"].as_str().filter(|address| *address != words) {
            shown = format!("[{shown}]({address})");
        }
        text += &shown;
    }
    let created_at = listed["created_time"]
        .as_str()
        .and_then(|time| time.parse().ok());
    Comment {
        text,
        created_at: created_at.unwrap_or_default(),
    }
}

impl Notion {
    /// Prefers the page's blocks to its Markdown, since only they preserve plain text exactly, with its blank lines.
    pub(super) async fn task_text(&self, id: &str) -> Result<String> {
        match text_of(&self.api.children(id).await?) {
            Some(text) => Ok(clip_marked(&text, MAX_TEXT_BYTES)),
            None => self.page_text(id).await,
        }
    }

    pub(super) async fn page_text(&self, id: &str) -> Result<String> {
        let markdown = self.api.markdown(id).await?;
        let mut text = unescaped(&markdown.text);
        let tags = UNKNOWN_BLOCK.captures_iter(&markdown.text).take(MAX_BLOCKS);
        let mut found = 0;
        for tag in tags {
            if let Some(link) = self.link_in(&tag["id"]).await? {
                text = text.replace(&tag[0], &link);
                found += 1;
            }
        }
        // Notion reports a page as truncated even if it only left out a bookmark.
        let is_cut = found < markdown.unknown_blocks
            || (markdown.is_truncated && markdown.unknown_blocks == 0);
        Ok(clip_marked(&text, MAX_TEXT_BYTES) + if is_cut { CUT } else { "" })
    }

    /// The URL and caption of a bookmark, an embed or a link preview.
    async fn link_in(&self, block: &str) -> Result<Option<String>> {
        let block = match self.api.get(&format!("blocks/{block}")).await {
            Err(error) if Fault::is_lasting(&error) => return Ok(None),
            block => block?,
        };
        let content = &block[block["type"].as_str().unwrap_or_default()];
        let caption = plain_text(&content["caption"]);
        Ok(content["url"]
            .as_str()
            .map(|url| format!("{url} {caption}").trim_end().to_owned()))
    }

    /// The comments on one block, each prefixed with `about`.
    pub(super) async fn comments_on(&self, block: &str, about: &str) -> Result<Vec<Comment>> {
        let listed = self.api.list(&format!("comments?block_id={block}")).await?;
        Ok(listed.iter().map(|listed| comment(listed, about)).collect())
    }

    /// An inline comment belongs to its block, and no endpoint lists those of a whole page, so this visits each block.
    pub(super) async fn comments_within(&self, page: &str) -> Result<Vec<Comment>> {
        let mut comments = self.comments_on(page, "").await?;
        let mut blocks = self.api.children(page).await?;
        for position in 0..MAX_BLOCKS {
            let Some(block) = blocks.get(position) else {
                break;
            };
            let kind = block["type"].as_str().unwrap_or_default();
            if kind.starts_with("child_") {
                continue;
            }
            let id = block["id"].as_str().unwrap_or_default().to_owned();
            let about = format!(
                "On \"{}\": ",
                one_line(&plain_text(&block[kind]["rich_text"]), 200)
            );
            let has_children = block["has_children"] == true;
            let read = async {
                comments.extend(self.comments_on(&id, &about).await?);
                if has_children {
                    blocks.extend(self.api.children(&id).await?);
                }
                Ok(())
            };
            // A block that is synced from elsewhere may not be shared.
            read.await.or_else(|error| {
                if Fault::is_lasting(&error) {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
        }
        comments.sort_by_key(|comment| comment.created_at);
        Ok(comments)
    }
}
