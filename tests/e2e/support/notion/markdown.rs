//! A page as Notion's first version of Markdown has it: a line for each block, with escapes.

use serde_json::{Value, json};

use super::workspace::{Page, items, plain};
use crate::support::text;

const ESCAPED: &str = r"\*~`$[]<>{}|^";

pub fn of_page(page: &Page) -> Value {
    let mut unknown = Vec::new();
    let mut line = |block: &Value| {
        let kind = text(&block["type"]);
        let pieces = &block[kind]["rich_text"];
        match kind {
            "paragraph" if plain(pieces).is_empty() => "<empty-block/>".to_owned(),
            "paragraph" => inline(pieces),
            "heading_1" => format!("# {}", inline(pieces)),
            "code" => format!("```bash\n{}\n```", plain(pieces)),
            _ => {
                unknown.push(block["id"].clone());
                let [page, block] = [&page.id, text(&block["id"])].map(|id| id.replace('-', ""));
                format!(r#"<unknown url="https://www.notion.so/{page}#{block}" alt="{kind}"/>"#)
            }
        }
    };
    let lines: Vec<String> = page.blocks.iter().map(&mut line).collect();
    json!({
        "object": "page_markdown", "id": page.id, "markdown": lines.join("\n"),
        "truncated": page.truncated || !unknown.is_empty(), "unknown_block_ids": unknown,
    })
}

fn inline(pieces: &Value) -> String {
    let escaped = |c: char| match c {
        '\n' => "<br>".to_owned(),
        _ if ESCAPED.contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    let piece = |piece: &Value| {
        let words = text(&piece["plain_text"]);
        if piece["annotations"]["code"] == true {
            return format!("`{words}`");
        }
        words.chars().map(escaped).collect()
    };
    items(pieces).iter().map(piece).collect()
}
