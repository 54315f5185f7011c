//! Text of any length, as blocks within Notion's limits. It is never read as Markdown there.

use serde_json::{Value, json};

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
    let mut paragraphs: Vec<&str> = text.split("\n\n").collect();
    if paragraphs.len() > BATCH_BLOCKS {
        paragraphs = vec![text];
    }
    let block = |pieces: &[Value]| json!({ "object": "block", "type": "paragraph", "paragraph": { "rich_text": pieces } });
    paragraphs
        .into_iter()
        .flat_map(|text| {
            rich_text(text)
                .chunks(BLOCK_PIECES)
                .map(block)
                .collect::<Vec<_>>()
        })
        .collect()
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
