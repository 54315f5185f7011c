//! Syntax colours, as a few classes that the style sheet colours for each theme.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::rows::DiffRow;
use crate::model::patch::LineKind;

/// Longer lines stay plain: a grammar can be very slow on them, and they are seldom written by hand.
const MAX_LINE_BYTES: usize = 1000;

/// The time allowed for one piece of a file. Lines not reached by then stay plain.
const TIME_LIMIT: Duration = Duration::from_secs(10);

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);

/// Maps syntax scopes to CSS classes. The first match wins.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "comment"),
        ("string", "string"),
        ("constant", "constant"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity.name", "name"),
        ("entity.other.attribute-name", "constant"),
        ("variable.function", "name"),
        ("support", "constant"),
        ("markup.heading", "name"),
    ];
    let scoped = |(scope, class)| (Scope::new(scope).expect("the scope is valid"), class);
    classes.into_iter().map(scoped).collect()
});

/// Ranges of bytes in a row's text, in order, each with its class.
pub type Colours = Vec<(Range<usize>, &'static str)>;

/// Parses one side of a hunk, old or new. The text before the hunk is unknown, so a hunk that begins inside a comment
/// is coloured as code.
struct Reader {
    state: ParseState,
    scopes: ScopeStack,
}

/// The colours of each row. Empty if the file's language is unknown.
pub fn of(path: &str, rows: &[DiffRow]) -> Vec<Colours> {
    let path = Path::new(path);
    let mut names = path.file_name().into_iter().chain(path.extension());
    let Some(syntax) = names.find_map(|name| SYNTAXES.find_syntax_by_extension(name.to_str()?))
    else {
        return Vec::new();
    };
    let deadline = Instant::now() + TIME_LIMIT;
    let (mut old, mut new) = (Reader::new(syntax), Reader::new(syntax));
    let mut all = Vec::new();
    for row in rows.iter().take_while(|_| Instant::now() < deadline) {
        if row.kind == LineKind::Hunk {
            (old, new) = (Reader::new(syntax), Reader::new(syntax));
        }
        let in_old = row.kind.is_in_old().then(|| old.read(&row.text));
        let in_new = row.kind.is_in_new().then(|| new.read(&row.text));
        all.push(in_new.or(in_old).flatten().unwrap_or_default());
    }
    all
}

impl Reader {
    fn new(syntax: &SyntaxReference) -> Self {
        Self {
            state: ParseState::new(syntax),
            scopes: ScopeStack::new(),
        }
    }

    fn read(&mut self, line: &str) -> Option<Colours> {
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let steps = self.state.parse_line(line, &SYNTAXES).ok()?;
        let mut colours = Colours::new();
        for (range, step) in ScopeRangeIterator::new(&steps, line) {
            self.scopes.apply(step).ok()?;
            let class = self.class();
            match colours.last_mut() {
                Some((last, its_class)) if *its_class == class => last.end = range.end,
                _ if range.is_empty() => {}
                _ => colours.push((range, class)),
            }
        }
        colours.retain(|(_, class)| !class.is_empty());
        Some(colours)
    }

    /// The CSS class of the innermost scope that has one.
    fn class(&self) -> &'static str {
        let mut inside_out = self.scopes.as_slice().iter().rev();
        let found = inside_out
            .find_map(|scope| CLASSES.iter().find(|(known, _)| known.is_prefix_of(*scope)));
        found.map_or("", |(_, class)| class)
    }
}
