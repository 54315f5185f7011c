//! The findings of a second opinion, and how to locate the text that they quote.

use serde::{Deserialize, Serialize};

use super::patch::{LineKind, LineNumbers, PatchLine, PatchScanner};
use super::text::{one_line, some_of};

pub const MAX_FINDINGS: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The file's path, as it appears in the change's patch.
    pub path: String,
    /// The line number in the current file, or in the old file if the change removes the quoted text.
    pub line: usize,
    pub quote: String,
    pub text: String,
    pub blocking: bool,
    /// The id of the revision that was reviewed. The worker sets it when the review ends.
    #[serde(default)]
    pub revision: Option<String>,
}

impl Finding {
    pub fn place(&self) -> String {
        format!("{}:{}", one_line(&self.path, 200), self.line)
    }

    pub fn worded(&self) -> String {
        format!(
            "{} `{}`: {}",
            self.place(),
            one_line(&self.quote, 120),
            one_line(&self.text, 600)
        )
    }
}

/// The reason for flagging the run, if any of the findings is blocking.
pub fn objection(findings: &[Finding]) -> Option<String> {
    let places: Vec<String> = findings
        .iter()
        .filter(|finding| finding.blocking)
        .map(Finding::place)
        .collect();
    (!places.is_empty()).then(|| format!("the second opinion objects at {}", some_of(places)))
}

/// The blocking findings, formatted for the author's session to fix. `None` if there are none.
pub fn for_repair(findings: &[Finding]) -> Option<String> {
    let whole = |finding: &Finding| {
        let quote = finding.quote.trim().replace('\n', "\n> ");
        format!("{}\n> {quote}\n{}", finding.place(), finding.text.trim())
    };
    let blocking: Vec<String> = findings
        .iter()
        .filter(|finding| finding.blocking)
        .map(whole)
        .collect();
    (!blocking.is_empty()).then(|| blocking.join("\n\n"))
}

struct HunkLine<'a> {
    /// The line, including its leading `+`, `-` or space.
    whole: &'a str,
    is_added: bool,
    /// In the old file for a removed line, and otherwise in the new one.
    number: usize,
}

/// The line at which `quote` begins. Searches `file` first, preferring a match that the change touches,
/// and then the hunks that `patch` has for `path`, with or without their `+` and `-` prefixes.
pub fn locate(quote: &str, path: &str, file: Option<&str>, patch: &str) -> Option<usize> {
    let quote = quote.replace("\r\n", "\n");
    let quote = quote.trim();
    if quote.is_empty() {
        return None;
    }
    let hunks = hunks_of(path, patch);
    let places = starts(quote, file.unwrap_or_default().lines());
    let mut added: Vec<usize> = hunks
        .iter()
        .flatten()
        .filter(|line| line.is_added)
        .map(|line| line.number)
        .collect();
    added.sort_unstable();
    let height = quote.lines().count();
    let is_touched = |index: &&usize| {
        let next = added.partition_point(|number| *number <= **index);
        added
            .get(next)
            .is_some_and(|number| *number <= **index + height)
    };
    if let Some(index) = places.iter().find(is_touched).or(places.first()) {
        return Some(index + 1);
    }
    hunks.iter().find_map(|hunk| {
        let old: Vec<&HunkLine> = hunk.iter().filter(|line| !line.is_added).collect();
        let as_it_was = starts(
            quote,
            old.iter()
                .map(|line| line.whole.get(1..).unwrap_or_default()),
        );
        let with_marks = starts(quote, hunk.iter().map(|line| line.whole));
        let in_old = as_it_was.first().map(|index| old[*index].number);
        in_old.or_else(|| with_marks.first().map(|index| hunk[*index].number))
    })
}

/// The indices of the `lines` on which `quote` begins.
fn starts<'a>(quote: &str, lines: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let text = lines.collect::<Vec<_>>().join("\n");
    let (mut index, mut counted_to) = (0, 0);
    let line_of = |(offset, _)| {
        index += text[counted_to..offset].matches('\n').count();
        counted_to = offset;
        index
    };
    text.match_indices(quote).map(line_of).collect()
}

fn hunks_of<'a>(path: &str, patch: &'a str) -> Vec<Vec<HunkLine<'a>>> {
    let mut hunks: Vec<Vec<HunkLine>> = Vec::new();
    let mut is_wanted = false;
    let (mut scanner, mut numbers) = (PatchScanner::default(), LineNumbers::default());
    for whole in patch.lines() {
        match scanner.classify(whole.as_bytes()) {
            PatchLine::FileStart(_) => is_wanted = false,
            PatchLine::Header => {
                let name = whole
                    .strip_prefix("--- a/")
                    .or(whole.strip_prefix("+++ b/"));
                // git appends a tab to a file name that contains a space.
                is_wanted |= name.is_some_and(|name| name.trim_end_matches('\t') == path);
            }
            PatchLine::InHunk(kind) if is_wanted && kind != LineKind::Remark => {
                if kind == LineKind::Hunk {
                    hunks.push(Vec::new());
                } else if let Some(hunk) = hunks.last_mut() {
                    hunk.push(HunkLine {
                        whole,
                        is_added: kind == LineKind::Added,
                        number: if kind.is_in_new() {
                            numbers.new
                        } else {
                            numbers.old
                        },
                    });
                }
                numbers.advance(whole.as_bytes());
            }
            PatchLine::InHunk(_) => {}
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "same\r\none\r\ntwo\r\nsame\r\nend\r\n";
    const PATCH: &str = "diff --git a/other b/other\n--- a/other\n+++ b/other\n@@ -1 +1 @@\n-elsewhere\n--- a/my file\n+x\n\
        diff --git a/my file b/my file\n--- a/my file\t\n+++ b/my file\t\n@@ -13,4 +3,3 @@\n two\n-gone\n-for good\n+same\n end\n";

    fn line_of(quote: &str) -> Option<usize> {
        locate(quote, "my file", Some(FILE), PATCH)
    }

    #[test]
    fn a_quote_of_the_file_is_placed_where_the_change_has_it() {
        assert_eq!(line_of("ne\ntw"), Some(2));
        assert_eq!(line_of("  one\r\ntwo\n"), Some(2));
        assert_eq!(line_of("same"), Some(4));
    }

    #[test]
    fn what_the_change_removes_is_placed_as_it_was() {
        assert_eq!(line_of("for good\nend"), Some(15));
        assert_eq!(line_of("-gone\n-for good\n+same"), Some(14));
        assert_eq!(locate("elsewhere", "other", None, PATCH), Some(1));
    }

    #[test]
    fn words_that_do_not_stand_there_have_no_place() {
        for quote in [
            "",
            " \n",
            "One",
            "one two",
            "one\nsame",
            "elsewhere",
            "@@ -13",
            "my file",
        ] {
            assert_eq!(line_of(quote), None, "{quote}");
        }
    }
}
