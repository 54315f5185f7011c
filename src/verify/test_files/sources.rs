//! The source of the tests that a change touches, before and after. It is used to distinguish a
//! moved or renamed test from a replaced one.

use std::collections::BTreeSet;

use crate::verify::report::Multiset;

/// Prefixes of lines that only import or declare modules.
const IMPORTS: [&str; 6] = [
    "import ",
    "from ",
    "use ",
    "mod ",
    "package ",
    "#[cfg(test)]",
];

#[derive(Default)]
pub struct Sources {
    old: String,
    new: String,
}

impl Sources {
    pub fn add(&mut self, old: &str, new: &str) {
        self.old += &format!("{old}\n\n");
        self.new += &format!("{new}\n\n");
    }

    /// Whether every old paragraph is still there, ignoring imports.
    pub fn has_only_moved_or_added(&self) -> bool {
        paragraphs(&self.old).is_subset(&paragraphs(&self.new))
    }

    pub fn had(&self, test: &str) -> bool {
        self.old_body(test).is_some()
    }

    /// Whether the test's body is still there as it was, under whatever name.
    pub fn keeps_all_of(&self, test: &str) -> bool {
        let new: Vec<&str> = significant_lines(&self.new).collect();
        self.old_body(test)
            .is_some_and(|body| new.join("\n").contains(&body.join("\n")))
    }

    /// Whether at least half of the test's lines are still there. Also true if the old sources do not name the test.
    pub fn keeps_most_of(&self, test: &str) -> bool {
        let Some(body) = self.old_body(test) else {
            return true;
        };
        // A line that several tests share counts as kept only if none of its copies is gone.
        let mut new = Multiset::of(significant_lines(&self.new));
        let gone: BTreeSet<&str> = significant_lines(&self.old)
            .filter(|line| !new.take(line))
            .collect();
        let kept = match &body[..] {
            [only_line] => return self.new.contains(only_line),
            lines => lines
                .iter()
                .skip(1)
                .filter(|line| !gone.contains(*line))
                .count(),
        };
        2 * kept >= body.len() - 1
    }

    /// The rest of the line that names the test, and the lines that are indented below that.
    fn old_body(&self, test: &str) -> Option<Vec<&str>> {
        let is_of_a_word = |c: char| c.is_alphanumeric() || c == '_';
        let (start, _) = self.old.match_indices(test).find(|(start, _)| {
            let (before, after) = (&self.old[..*start], &self.old[start + test.len()..]);
            !before.ends_with(is_of_a_word) && !after.starts_with(is_of_a_word)
        })?;
        let line_start = self.old[..start].rfind('\n').map_or(0, |end| end + 1);
        let depth = indentation(&self.old[line_start..]);
        let mut lines = self.old[start + test.len()..].lines();
        let mut body = vec![lines.next()?.trim_end()];
        // A multi-line parameter list closes with `)` at the same indentation as the test's name.
        let is_within = |line: &&str| {
            indentation(line) > depth || line.trim().is_empty() || line.trim().starts_with(')')
        };
        body.extend(lines.take_while(is_within).flat_map(significant_lines));
        Some(body)
    }
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// The trimmed lines of `text`, without those that have no letter or digit.
fn significant_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(str::trim)
        .filter(|line| line.contains(char::is_alphanumeric))
}

fn paragraphs(text: &str) -> BTreeSet<Vec<&str>> {
    let lines: Vec<&str> = text.lines().collect();
    let is_an_import = |line: &&str| {
        IMPORTS.iter().any(|start| line.starts_with(start)) || line.contains("= require(")
    };
    let mut paragraphs = BTreeSet::new();
    for paragraph in lines.split(|line| line.trim().is_empty()) {
        let lines = paragraph.iter().flat_map(|line| significant_lines(line));
        paragraphs.insert(lines.filter(|line| !is_an_import(line)).collect());
    }
    paragraphs.remove(&Vec::new());
    paragraphs
}
