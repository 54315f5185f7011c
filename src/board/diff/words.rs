//! Which words differ between a removed line and the added line that takes its place.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, diff_ratio};

use super::rows::DiffRow;
use crate::model::patch::LineKind;
use crate::model::text::pattern;

/// Lines less similar than this count as unrelated, since marking their differences would only be noise.
const MIN_SIMILARITY: f32 = 0.5;

/// Longer lines get no marks: they are usually data, and slow to compare.
const MAX_LINE_BYTES: usize = 1000;

/// The time allowed for one piece of a file. Lines not reached by then get no marks.
const TIME_LIMIT: Duration = Duration::from_millis(250);

static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w+|\s+|."));

/// Ranges of bytes in a row's text, in order.
pub type Marks = Vec<Range<usize>>;

/// The changed words of each row. A block of removed lines is paired in order with the added lines after it: first with
/// first, second with second, and so on.
pub fn changed(rows: &[DiffRow]) -> Vec<Marks> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut marks = vec![Marks::new(); rows.len()];
    let mut removed = 0..0;
    for (at, row) in rows.iter().enumerate() {
        match row.kind {
            LineKind::Removed if removed.end == at => removed.end += 1,
            LineKind::Removed => removed = at..at + 1,
            LineKind::Added if Instant::now() < deadline => {
                if let Some(old) = removed.next() {
                    (marks[old], marks[at]) = compare(&rows[old].text, &row.text, deadline);
                }
            }
            LineKind::Added | LineKind::Remark => {}
            LineKind::Hunk | LineKind::Kept => removed = 0..0,
        }
    }
    marks
}

fn compare<'a>(old: &'a str, new: &'a str, deadline: Instant) -> (Marks, Marks) {
    if old.len().max(new.len()) > MAX_LINE_BYTES {
        return Default::default();
    }
    let tokens = |text: &'a str| -> Vec<&'a str> {
        TOKEN.find_iter(text).map(|token| token.as_str()).collect()
    };
    let (old, new) = (tokens(old), tokens(new));
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let mut marks = (Marks::new(), Marks::new());
    if diff_ratio(&steps, old.len(), new.len()) < MIN_SIMILARITY {
        return marks;
    }
    let (mut in_old, mut in_new) = (0..0, 0..0);
    let following = |before: Range<usize>, tokens: &[&str]| {
        let length: usize = tokens.iter().map(|token| token.len()).sum();
        before.end..before.end + length
    };
    for step in steps {
        in_old = following(in_old, &old[step.old_range()]);
        in_new = following(in_new, &new[step.new_range()]);
        if step.tag() != DiffTag::Equal {
            marks.0.push(in_old.clone());
            marks.1.push(in_new.clone());
        }
    }
    marks
}
