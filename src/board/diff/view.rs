//! A patch as markup: the list of its files, and their rows.

use std::ops::Range;

use anyhow::Result;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::colours::{self, Colours};
use super::index::{ChangedFile, Piece};
use super::rows::DiffRow;
use super::source::{Diff, Which};
use super::{picture, words};
use crate::board::layout::{WebPage, name};
use crate::board::markdown;
use crate::board::visit::Visit;
use crate::model::error::bad_input;
use crate::model::finding::Finding;
use crate::model::patch::LineKind;
use crate::model::text::{counted, printable};

/// A file above either of these limits is shown collapsed.
const LARGE_ROWS: usize = 1500;
const LARGE_BYTES: u64 = 256 << 10;

/// Limits on the rows and bytes in the initial page. Further files load as the user scrolls to them.
const PAGE_ROWS: usize = 6000;
const PAGE_BYTES: u64 = 1 << 20;

/// The list of files is folded after this many.
const LISTED_FILES: usize = 20;

/// A finding, with its index among the run's findings.
type Numbered<'a> = (usize, &'a Finding);

impl Diff {
    pub fn has_file(&self, path: &str) -> bool {
        self.patch.files.iter().any(|file| file.path == path)
    }

    /// Renders the diff without syntax colours, which are slow. The page's script requests those afterwards.
    pub fn markup(&self, findings: &[Finding]) -> Result<Markup> {
        let (files, stat) = (&self.patch.files, &self.patch.stat);
        if files.is_empty() {
            return Ok(html! { p.muted { "No file is changed." } });
        }
        let (mut rows, mut bytes) = (0, 0);
        let mut sections = Vec::new();
        for (number, file) in files.iter().enumerate() {
            if reason_to_fold(file).is_none() {
                rows += file.row_count();
                bytes += file.size();
            }
            let fits = rows <= PAGE_ROWS && bytes <= PAGE_BYTES;
            let all = findings.iter().enumerate();
            let findings = all.filter(|(_, finding)| finding.path == file.path);
            sections.push(self.file(number, fits, findings.collect())?);
        }
        Ok(html! {
            .diff {
                nav.files #files aria-label="Files" {
                    p { strong { (counted(stat.files, "file")) } " " (counts(stat.added, stat.removed)) }
                    @let listed = files.len().min(LISTED_FILES);
                    (self.list_of(0..listed))
                    @if files.len() > listed { details { summary { (files.len() - listed) " more" } (self.list_of(listed..files.len())) } }
                }
                div { @for section in sections { (section) } }
            }
            @if stat.files > files.len() {
                p.callout.warn { "Only the first " (files.len()) " files are shown. " code { "agent-worker task diff" } " prints all." }
            }
        })
    }

    fn list_of(&self, numbers: Range<usize>) -> Markup {
        html! {
            ol {
                @for number in numbers {
                    @let file = &self.patch.files[number];
                    li { a href={ "#file-" (number) } { (name(&file.path)) } " " (counts(file.added, file.removed)) }
                }
            }
        }
    }

    fn file(&self, number: usize, fits: bool, mut findings: Vec<Numbered>) -> Result<Markup> {
        let file = &self.patch.files[number];
        let folded = reason_to_fold(file);
        let is_open = folded.is_none() || !findings.is_empty();
        let mut pieces = Vec::new();
        for (index, piece) in file.pieces.iter().enumerate() {
            let address = self.address_of(number, index);
            let has_finding = findings
                .iter()
                .any(|(_, finding)| may_contain_finding(piece, finding));
            pieces.push(if has_finding || (fits && folded.is_none()) {
                let rows = file.read(piece)?;
                html! { .piece data-colours=(address) { (table(&rows, &[], &mut findings)) } }
            } else {
                html! { .piece data-rows=(address) { a.more href=(address) { "Show " (counted(piece.rows, "line")) } } }
            });
        }
        Ok(html! {
            details.file id={ "file-" (number) } data-path=(file.path) open[is_open] {
                summary {
                    span.path { (name(&file.path)) }
                    @for fact in file.facts.iter().map(String::as_str).chain(folded) { span.fact { (name(fact)) } }
                    (counts(file.added, file.removed))
                }
                // Findings that matched no row.
                @for finding in findings { (remark(finding)) }
                @for piece in pieces { (piece) }
                @if file.pieces.is_empty() { (picture::both_versions(file).unwrap_or_else(|| html! { p.empty { "It has no lines to show." } })) }
            }
        })
    }

    fn address_of(&self, file: usize, piece: usize) -> String {
        format!("{}&file={file}&piece={piece}", self.address)
    }
}

#[derive(Deserialize)]
pub struct DiffPosition {
    file: usize,
    piece: usize,
}

/// Serves one piece with syntax colours. The page's script extracts the table from the response.
pub async fn piece(
    visit: Visit,
    (Query(which), Query(place)): (Query<Which>, Query<DiffPosition>),
) -> Result<Markup> {
    let diff = Diff::find(&visit, &which).await?;
    let missing = || bad_input!("The change has no such file or piece.");
    let file = diff.patch.files.get(place.file).ok_or_else(missing)?;
    let rows = file.read(file.pieces.get(place.piece).ok_or_else(missing)?)?;
    let path = file.path.clone();
    let colour = move || table(&rows, &colours::of(&path, &rows), &mut Vec::new());
    let table = tokio::task::spawn_blocking(colour).await?;
    let content = html! {
        h1 { (name(&file.path)) }
        .file { .piece { (table) } }
        @if place.piece + 1 < file.pieces.len() {
            p { a href=(diff.address_of(place.file, place.piece + 1)) { "Next lines" } }
        }
    };
    visit.show(WebPage::new(&file.path, content)).await
}

fn reason_to_fold(file: &ChangedFile) -> Option<&'static str> {
    if file.is_generated {
        return Some("looks generated");
    }
    (file.row_count() > LARGE_ROWS || file.size() > LARGE_BYTES).then_some("large")
}

fn may_contain_finding(piece: &Piece, finding: &Finding) -> bool {
    (piece.first.new..piece.next.new).contains(&finding.line)
        || (piece.first.old..piece.next.old).contains(&finding.line)
}

/// A finding's line number refers to the new file or, for removed text, to the old one. Matching its quote against the
/// row tells which.
fn is_about(row: &DiffRow, finding: &Finding) -> bool {
    let quote = finding.quote.trim().lines().next().unwrap_or_default();
    row.new.or(row.old) == Some(finding.line) && row.text.contains(&printable(quote.trim()))
}

pub fn counts(added: usize, removed: usize) -> Markup {
    html! { span.counts { span.plus { "+" (added) } " " span.minus { "−" (removed) } } }
}

/// Renders `rows`, and removes from `findings` each one that it shows under a row.
fn table(rows: &[DiffRow], colours: &[Colours], findings: &mut Vec<Numbered>) -> Markup {
    let marks = words::changed(rows);
    html! {
        table.rows {
            @for (at, row) in rows.iter().enumerate() {
                tr class=(<&str>::from(row.kind)) {
                    td { @if let Some(old) = row.old { (old) } }
                    td { @if let Some(new) = row.new { (new) } }
                    td.code.with-return[row.ends_with_return && row.kind != LineKind::Kept] {
                        (code(&row.text, &marks[at], colours.get(at).map_or(&[], Vec::as_slice)))
                        @if row.bytes_left_out > 0 { span.fact { (row.bytes_left_out) " more bytes are not shown" } }
                    }
                }
                @for finding in findings.extract_if(.., |(_, finding)| is_about(row, finding)) {
                    tr.aside { td colspan="3" { (remark(finding)) } }
                }
            }
        }
    }
}

/// Renders `text`, split wherever a mark or a colour begins or ends.
fn code(text: &str, marks: &[Range<usize>], colours: &[(Range<usize>, &str)]) -> Markup {
    let ranges = marks.iter().chain(colours.iter().map(|(range, _)| range));
    let mut cuts: Vec<usize> = ranges.flat_map(|range| [range.start, range.end]).collect();
    cuts.extend([0, text.len()]);
    cuts.sort_unstable();
    cuts.dedup();
    html! {
        @for (&start, &end) in cuts.iter().zip(&cuts[1..]) {
            @let part = text.get(start..end).unwrap_or_default();
            @let colour = colours.get(colours.partition_point(|(range, _)| range.end <= start));
            @let class = colour.filter(|(range, _)| range.contains(&start)).map(|(_, class)| *class);
            @let mark = marks.get(marks.partition_point(|range| range.end <= start));
            @if mark.is_some_and(|range| range.contains(&start)) { mark class=[class] { (part) } }
            @else if let Some(class) = class { span class=(class) { (part) } }
            @else { (part) }
        }
    }
}

pub fn severity(finding: &Finding) -> Markup {
    html! { @if finding.blocking { span.pill.bad { "objection" } } @else { span.pill.warn { "remark" } } }
}

fn remark((number, finding): Numbered) -> Markup {
    html! {
        .finding id={ "finding-" (number) } {
            p { (severity(finding)) " " span.muted { "Second opinion, on line " (finding.line) } }
            (markdown::render(&finding.text))
        }
    }
}
