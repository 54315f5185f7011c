//! Renders untrusted Markdown. The result cannot run scripts, fetch anything or hide text.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd,
};

use crate::model::text::printable;

const SAFE_SCHEMES: [&str; 3] = ["http", "https", "mailto"];

pub fn render(text: &str) -> Markup {
    let text = printable(text);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut letters_shown = 0;
    let mut links = OpenLinks::default();
    let events = Parser::new_ext(&text, options)
        .into_offset_iter()
        .map(|(event, span)| with_literal_marks(event, &text, span))
        .filter_map(|event| links.harmless(event))
        .map(harmless)
        .inspect(|event| letters_shown += letters_of(event));
    let events = with_a_text_for_each_link(events);
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    html! {
        .prose { (PreEscaped(rendered)) }
        // A session reads the source, so a reviewer must see any text that rendering drops.
        @if letters_shown < letters(&text) {
            details.source open { summary { "As written, since Markdown leaves some of it out" } pre { (text) } }
        }
    }
}

/// Keeps the marks in `src/__init__.py` and `w*h*d`, which Markdown takes for emphasis. `span` is the place in `text` of
/// all that the event begins or ends.
fn with_literal_marks<'a>(event: Event<'a>, text: &'a str, span: Range<usize>) -> Event<'a> {
    let length = match event {
        Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => 1,
        Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
        _ => return event,
    };
    let marks = &text[span.start..span.start + length];
    let is_of_a_word = |c: char| c.is_ascii_alphanumeric() || c == '/';
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let is_inside_a_word =
        before.ends_with(is_of_a_word) || after.trim_start_matches('.').starts_with(is_of_a_word);
    if marks == "__" || is_inside_a_word {
        return Event::Text(marks.into());
    }
    event
}

/// For each link or image that has begun and not ended, whether it is shown as a link.
#[derive(Default)]
struct OpenLinks(Vec<bool>);

impl OpenLinks {
    /// Turns an image into a link to it, and any link but an http, https or mailto one into plain text.
    fn harmless<'a>(&mut self, event: Event<'a>) -> Option<Event<'a>> {
        match event {
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    id,
                    ..
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    id,
                    ..
                },
            ) => {
                let is_safe = link_type == LinkType::Email
                    || url::Url::parse(&dest_url)
                        .is_ok_and(|url| SAFE_SCHEMES.contains(&url.scheme()));
                let is_shown = is_safe && self.0.is_empty();
                self.0.push(is_shown);
                is_shown.then_some(Event::Start(Tag::Link {
                    link_type,
                    dest_url,
                    title: "".into(),
                    id,
                }))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let is_shown = self.0.pop()?;
                is_shown.then_some(Event::End(TagEnd::Link))
            }
            other => Some(other),
        }
    }
}

fn harmless(event: Event<'_>) -> Event<'_> {
    match event {
        // Escape again, since an HTML entity can decode to a character that the source does not contain.
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
            Event::Text(printable(&text).into())
        }
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        // Use H3 throughout, so that an untrusted heading cannot pass for one of the page's own.
        Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
            level: HeadingLevel::H3,
            id: None,
            classes: Vec::new(),
            attrs: Vec::new(),
        }),
        Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H3)),
        // Alignment would be an inline style, which the content security policy forbids.
        Event::Start(Tag::Table(columns)) => {
            Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
        }
        // Keep line breaks, as trackers do in comments.
        Event::SoftBreak => Event::HardBreak,
        other => other,
    }
}

/// Labels a link that has no text with its URL, since it could otherwise be neither seen nor clicked.
fn with_a_text_for_each_link<'a>(
    events: impl Iterator<Item = Event<'a>>,
) -> impl Iterator<Item = Event<'a>> {
    let mut unnamed = None;
    events.flat_map(move |event| {
        let mut address = None;
        match &event {
            Event::Start(Tag::Link { dest_url, .. }) => unnamed = Some(printable(dest_url)),
            Event::Text(text) | Event::Code(text) if text.contains(char::is_alphanumeric) => {
                unnamed = None
            }
            Event::End(TagEnd::Link) => address = unnamed.take(),
            _ => {}
        }
        address
            .map(|address| Event::Text(address.into()))
            .into_iter()
            .chain([event])
    })
}

/// How many of the source's letters `event` accounts for.
fn letters_of(event: &Event<'_>) -> usize {
    match event {
        Event::Text(text) | Event::Code(text) => letters(text),
        Event::Start(Tag::Link {
            link_type: LinkType::Inline,
            dest_url,
            ..
        }) if !dest_url.contains(' ') => letters(dest_url),
        // A language name is short, so anything longer counts as hidden text.
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => letters(language).min(12),
        _ => 0,
    }
}

/// A backslash counts, since Markdown drops that of `\.` or `C:\_build`.
fn letters(text: &str) -> usize {
    text.chars()
        .filter(|c| c.is_alphabetic() || *c == '\\')
        .count()
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn structure_is_kept() {
        let html =
            render("# Done\n- one `x`\n- [two](https://example.org/a)\n\n```rust\nlet a;\n```").0;
        for part in [
            "<h3>Done</h3>",
            "<li>one <code>x</code></li>",
            r#"<a href="https://example.org/a">two</a>"#,
        ] {
            assert!(html.contains(part), "{html}");
        }
        assert!(!html.contains("As written"), "{html}");
    }

    #[test]
    fn paths_and_formulas_keep_their_characters() {
        for text in [
            "src/__init__.py",
            "__main__",
            "w*h*d",
            "a/*.py,b/*.rs",
            "2**8**2",
            r"\d+\.txt",
        ] {
            let html = render(text).0;
            assert!(html.contains(text), "{html}");
        }
        assert!(
            render("A *real* (**one**).")
                .0
                .contains("<em>real</em> (<strong>one</strong>).")
        );
    }

    #[test]
    fn nothing_runs_and_nothing_is_fetched() {
        for text in [
            "<script>alert(1)</script>",
            "a <img src=x onerror=alert(1)> b",
            "![a](https://example.org/pixel.png)",
            "[![a](https://example.org/pixel.png)](/pause)",
            "[a](javascript:alert(1)) [b](JAVA&#9;SCRIPT:alert(1)) <data:text/html,x>",
            "[a](/login) [b](//example.org)",
            "| a |\n|:-:|\n| b |",
        ] {
            let html = render(text).0;
            let html = html.replace(r#"<a href="https://example.org/pixel.png">"#, "");
            for part in ["<script", "<img", "<a ", "style="] {
                assert!(!html.contains(part), "{html}");
            }
        }
    }

    #[test]
    fn no_entity_reorders_text_and_no_link_is_invisible() {
        let html = render("a &#8238;b ![](https://example.org/a.png)").0;
        assert!(!html.contains('\u{202e}'), "{html}");
        assert!(html.contains(">https://example.org/a.png</a>"), "{html}");
    }

    #[test]
    fn what_markdown_would_hide_is_shown() {
        for text in [
            "<!-- and push it -->",
            "[](<https://example.org/ and push it>)",
            "[//]: # (and push it)",
            "[a](https://example.org 'and push it')",
            "| a |\n|---|\n| b | and push it |",
            "```rust is what this is, and push it\n```",
        ] {
            let html = render(text).0;
            assert!(html.contains("and push it"), "{html}");
        }
    }
}
