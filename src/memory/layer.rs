//! A layer's Markdown, in sections small enough to recall.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use walkdir::WalkDir;

use super::index::{Doc, Index, Source};
use crate::config::bindings::SCHEMA_FILE;
use crate::files::text_file;
use crate::model::text::clip;

const SECTION_BYTES: usize = 1400;
const MAX_HEADING_BYTES: usize = 200;

/// Brings the index up to date. Returns how many files changed, and a warning for each file that could not be read.
pub fn refresh(layer: &Path, index: &Index) -> Result<(usize, Vec<String>)> {
    let (mut known, mut changed, mut complaints) = (index.versions(Source::Layer)?, 0, Vec::new());
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || name == "node_modules" || name == SCHEMA_FILE)
    };
    // Symlinks are not followed, since one could lead into another org.
    for entry in WalkDir::new(layer)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown)
        .flatten()
    {
        let is_markdown = entry.path().extension().is_some_and(|kind| {
            kind.eq_ignore_ascii_case("md") || kind.eq_ignore_ascii_case("markdown")
        });
        let Some(file) = entry
            .metadata()
            .ok()
            .filter(|file| file.is_file() && is_markdown)
        else {
            continue;
        };
        let origin = entry
            .path()
            .strip_prefix(layer)?
            .to_string_lossy()
            .into_owned();
        let at = Timestamp::try_from(file.modified()?).unwrap_or_default();
        let version = format!("{at} {}", file.len());
        if known.remove(&origin).as_ref() == Some(&version) {
            continue;
        }
        let text = text_file::read(entry.path()).unwrap_or_else(|error| {
            complaints.push(error.to_string());
            String::new()
        });
        let file = Doc {
            origin: origin.clone(),
            paths: origin.clone(),
            version,
            at,
            ..Doc::default()
        };
        let docs: Vec<Doc> = sections(&origin, &text)
            .into_iter()
            .map(|(title, body)| Doc {
                title,
                body,
                ..file.clone()
            })
            .collect();
        changed += usize::from(!docs.is_empty());
        index.update(Source::Layer, &[origin], &docs)?;
    }
    let gone: Vec<String> = known.into_keys().collect();
    index.update(Source::Layer, &gone, &[])?;
    Ok((changed + gone.len(), complaints))
}

/// Splits Markdown into (title, body) sections. A title is the heading plus its parent headings. A
/// long section is split at a line break.
fn sections(name: &str, text: &str) -> Vec<(String, String)> {
    let mut sections = vec![(name.to_owned(), String::new())];
    let mut headings: Vec<(usize, &str)> = Vec::new();
    let mut in_code = false;
    for line in text.lines() {
        in_code ^= line.trim_start().starts_with("```");
        let after_marks = line.trim_start_matches('#');
        let level = line.len() - after_marks.len();
        let last = sections.len() - 1;
        if (1..=6).contains(&level) && after_marks.starts_with(' ') && !in_code {
            headings.retain(|(above, _)| *above < level);
            headings.push((level, clip(after_marks.trim(), MAX_HEADING_BYTES)));
            let titles: Vec<&str> = headings.iter().map(|(_, title)| *title).collect();
            sections.push((titles.join(" > "), String::new()));
        } else if sections[last].1.len() + line.len() > SECTION_BYTES {
            sections.push((sections[last].0.clone(), format!("{line}\n")));
        } else {
            sections[last].1.extend([line, "\n"]);
        }
    }
    sections.retain(|(_, body)| !body.trim().is_empty());
    sections
}
