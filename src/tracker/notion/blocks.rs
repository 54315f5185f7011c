//! Splits text of any length into blocks within Notion's limits. Notion never interprets these as Markdown.

use serde_json::{Value, json};

use super::page::plain_text;

/// Notion counts UTF-16 units.
const PIECE_UNITS: usize = 2000;
/// Even if every unit is escaped in JSON, a block of this many pieces fits in one request.
const BLOCK_PIECES: usize = 25;
const BATCH_BLOCKS: usize = 100;
const BATCH_BYTES: usize = 400_000;

pub fn rich_text(text: &str) -> Vec<Value> {
    let (mut pieces, mut start, mut units) = (Vec::new(), 0, 0);
    for (offset, c) in text.char_indices() {
        if units + c.len_utf16() > PIECE_UNITS {
            pieces.push(&text[start..offset]);
            (start, units) = (offset, 0);
        }
        units += c.len_utf16();
    }
    pieces.push(&text[start..]);
    let filled = pieces.into_iter().filter(|piece| !piece.is_empty());
    filled
        .map(|piece| json!({ "type": "text", "text": { "content": piece } }))
        .collect()
}

/// A block for each paragraph, unless that would take further requests.
pub fn blocks(text: &str) -> Vec<Value> {
    if text.is_empty() {
        return Vec::new();
    }
    let mut paragraphs: Vec<&str> = text.split("\n\n").collect();
    if paragraphs.len() > BATCH_BLOCKS {
        paragraphs = vec![text];
    }
    let block = |pieces: &[Value]| json!({ "object": "block", "type": "paragraph", "paragraph": { "rich_text": pieces } });
    paragraphs
        .into_iter()
        .flat_map(|text| {
            let mut blocks: Vec<Value> = rich_text(text).chunks(BLOCK_PIECES).map(block).collect();
            // An empty block stands for an empty paragraph, and ends one whose last block is full.
            if blocks
                .last()
                .is_none_or(|last| is_full(&written_text(last)))
            {
                blocks.push(block(&[]));
            }
            blocks
        })
        .collect()
}

fn written_text(block: &Value) -> String {
    let pieces = block["paragraph"]["rich_text"]
        .as_array()
        .into_iter()
        .flatten();
    pieces
        .filter_map(|piece| piece["text"]["content"].as_str())
        .collect()
}

/// Whether a block's text is at the size limit. Each piece may end one unit early, to avoid splitting a character.
fn is_full(text: &str) -> bool {
    text.encode_utf16().count() >= BLOCK_PIECES * (PIECE_UNITS - 1)
}

/// Undoes [`blocks`]. `None` unless they are all plain paragraphs.
pub fn text_of(blocks: &[Value]) -> Option<String> {
    let mut text = String::new();
    let mut gap = "";
    for block in blocks {
        let part = is_plain(block).then(|| plain_text(&block["paragraph"]["rich_text"]))?;
        text += gap;
        text += &part;
        gap = if is_full(&part) { "" } else { "\n\n" };
    }
    Some(text)
}

fn is_plain(block: &Value) -> bool {
    let is_unstyled = |piece: &Value| {
        let mut styles = piece["annotations"].as_object().into_iter().flatten();
        piece["type"] == "text"
            && piece["text"]["link"].is_null()
            && styles.all(|(_, value)| *value == false || value == "default")
    };
    let pieces = block["paragraph"]["rich_text"].as_array();
    block["has_children"] != true && pieces.is_some_and(|pieces| pieces.iter().all(is_unstyled))
}

/// Splits off as many blocks as one request takes.
pub fn first_batch(blocks: &[Value]) -> (&[Value], &[Value]) {
    let mut bytes = 0;
    let fits = |block: &&Value| {
        bytes += block.to_string().len();
        bytes <= BATCH_BYTES
    };
    blocks.split_at(blocks.iter().take(BATCH_BLOCKS).take_while(fits).count())
}

pub fn batches(mut blocks: &[Value]) -> Vec<&[Value]> {
    let mut batches = Vec::new();
    while let (batch @ [_, ..], rest) = first_batch(blocks) {
        batches.push(batch);
        blocks = rest;
    }
    batches
}
