//! Helpers that truncate untrusted text and keep it from controlling a terminal.

/// Compiles a regular expression that is a constant of this program. It panics on a bad one, which the tests catch.
pub fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a constant pattern")
}

/// The longest prefix of `text` that fits in `max_bytes`.
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// `text` truncated to `max_bytes`, followed by a notice if anything was cut.
pub fn clip_marked(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!(
        "{}\n[cut at {} KiB]",
        clip(text, max_bytes),
        max_bytes / 1024
    )
}

/// Escapes control and text-direction characters, but keeps line feeds and tabs.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && c != '\n' && c != '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` as a single line of at most `max_chars`, for a table cell or a log line.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut chars = text
        .split_whitespace()
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// `text` with the paragraph that starts with `opening` replaced, or with `paragraph` added.
pub fn with_paragraph(text: &str, opening: &str, paragraph: &str) -> String {
    let mut paragraphs: Vec<&str> = text.split("\n\n").collect();
    match paragraphs.iter_mut().find(|old| old.starts_with(opening)) {
        Some(old) => *old = paragraph,
        None => paragraphs.push(paragraph),
    }
    paragraphs.join("\n\n")
}

/// Keeps text from pinging anybody in a chat or on an issue.
pub fn without_mentions(text: &str) -> String {
    text.replace('@', "@\u{200b}")
}

/// `text` as one line, escaped so that Markdown shows it literally.
pub fn markdown_line(text: &str, max_chars: usize) -> String {
    let line = without_mentions(&printable(&one_line(text, max_chars)));
    line.chars()
        .flat_map(|c| {
            r"\`*_[]<>~|"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        })
        .collect()
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// The first few of `names`, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(5);
    let shown: Vec<String> = first.map(|name| one_line(name.as_ref(), 120)).collect();
    and_more(&shown, names.count())
}

/// The names that are `shown`, and the count of those that are not.
pub fn and_more(shown: &[String], more: usize) -> String {
    match more {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `text` quoted as one shell word, for a command that a person may copy.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.to_owned(), |quoted| quoted.into_owned())
}

/// A length of time as a person would say it: `45s`, `3m 20s`, `2h 5m`.
pub fn duration(length: std::time::Duration) -> String {
    match length.as_secs() {
        0 => format!("{}ms", length.as_millis()),
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m {}s", s / 60, s % 60),
        s => format!("{}h {}m", s / 3600, s % 3600 / 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clip("añb", 2), "a");
        assert_eq!(clip("añb", 99), "añb");
    }

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(
            printable("a\x1b[2J\r\n\tb\r\u{202e}"),
            "a\\u{1b}[2J\n\tb\\r\\u{202e}"
        );
    }

    #[test]
    fn one_line_folds_space_and_marks_a_cut() {
        assert_eq!(one_line(" a\n\n b ", 3), "a b");
        assert_eq!(one_line("abcd", 3), "ab…");
    }
}
