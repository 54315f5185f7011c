//! The syntax of git's patches, a line at a time. Every reader of a patch uses this.

/// What a line of a patch is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PatchLine<'a> {
    /// A `diff --git` line, with the rest of it.
    FileStart(&'a [u8]),
    /// A line before a file's first hunk.
    Header,
    InHunk(LineKind),
}

/// Tells the lines of a patch apart. `--- a/x` is a header or a removed line, depending on what came before.
#[derive(Default)]
pub struct PatchScanner {
    is_in_a_hunk: bool,
}

impl PatchScanner {
    pub fn classify<'a>(&mut self, line: &'a [u8]) -> PatchLine<'a> {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            self.is_in_a_hunk = false;
            return PatchLine::FileStart(names.strip_suffix(b"\n").unwrap_or(names));
        }
        self.is_in_a_hunk |= line.starts_with(b"@@");
        if self.is_in_a_hunk {
            PatchLine::InHunk(LineKind::of(line))
        } else {
            PatchLine::Header
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum LineKind {
    /// The line that opens a hunk.
    Hunk,
    Kept,
    Added,
    Removed,
    /// Git's remark that a file does not end with a line feed.
    Remark,
}

impl LineKind {
    /// Classifies a line of a hunk by its first byte.
    pub fn of(line: &[u8]) -> Self {
        match line.first() {
            Some(b'@') => Self::Hunk,
            Some(b'+') => Self::Added,
            Some(b'-') => Self::Removed,
            Some(b'\\') => Self::Remark,
            _ => Self::Kept,
        }
    }

    pub fn is_in_old(self) -> bool {
        matches!(self, Self::Kept | Self::Removed)
    }

    pub fn is_in_new(self) -> bool {
        matches!(self, Self::Kept | Self::Added)
    }
}

/// The numbers that the next line has in the old file and in the new one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LineNumbers {
    pub old: usize,
    pub new: usize,
}

impl LineNumbers {
    /// Moves past a line of a hunk.
    pub fn advance(&mut self, line: &[u8]) {
        let kind = LineKind::of(line);
        if kind == LineKind::Hunk {
            // As in `@@ -12,3 +14,5 @@`.
            let text = String::from_utf8_lossy(line);
            let mut starts = text.split(' ').skip(1).map(|range| {
                let start = range.split(',').next().unwrap_or_default();
                start.trim_start_matches(['-', '+']).parse().unwrap_or(0)
            });
            self.old = starts.next().unwrap_or(0);
            self.new = starts.next().unwrap_or(0);
        }
        self.old += usize::from(kind.is_in_old());
        self.new += usize::from(kind.is_in_new());
    }
}
