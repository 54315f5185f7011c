//! Reduces a text to what GitHub's page displays. Whoever applied the Ready label has approved only that.

use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::model::text::pattern;

const NOTE: &str = "[What GitHub does not display of this text is left out.]";

/// GitHub renders code in these languages as graphics, and hides the source.
const DRAWN: [&str; 5] = ["mermaid", "math", "geojson", "topojson", "stl"];

/// A code fence's language is not displayed, so it is kept only if it is one of these.
const LANGUAGES: &str = "bash c console cpp css diff go html java javascript js json jsx kotlin log markdown md php \
    py python rb rs ruby rust sh shell sql swift text toml ts tsx txt typescript xml yaml yml";

/// Invisible characters. Joiners and variation selectors are legitimate singly, but a run of them can hide a message.
static INVISIBLE_CHARACTERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"[\u{ad}\u{180e}\u{200b}\u{202a}-\u{202e}\u{2060}-\u{2069}\u{feff}\u{e0000}-\u{e01ef}]|[\u{200c}-\u{200f}\u{fe00}-\u{fe0f}]{3,}",
    )
});

/// A complete HTML comment or tag.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?s)<!--.*?-->|</?[A-Za-z][A-Za-z0-9-]*(?:[\s/](?:"[^"]*"|'[^']*'|[^"'>])*)?>"#)
});

/// Elements whose content is not shown either.
static HIDING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)<(?:svg|math|script|style|template|noscript|noembed|noframes|iframe|object|video|audio|picture|rp|title|xmp)\b|<[^>]*\shidden\b",
    )
});

/// The start of unclosed markup, once all complete comments and tags have been removed.
static OPENING: LazyLock<Regex> = LazyLock::new(|| pattern(r"<[A-Za-z!?/]"));

static LIST_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ >]*\d{1,3}[.)] "));

/// A numeric character reference, which in HTML can encode an invisible character.
static ENTITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"&#\w+;?"));

pub fn characters(text: &str) -> String {
    INVISIBLE_CHARACTERS.replace_all(text, "").into_owned()
}

/// Returns `markdown` unchanged if all of it is displayed. Otherwise rebuilds it from the displayed
/// parts, so that anything unrecognised is left out.
pub fn text(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_MATH;
    let events: Vec<Event> = Parser::new_ext(markdown, options).collect();
    let mut page = Page::default();
    for event in events.iter().cloned() {
        page.take(event);
    }
    let mut shown = String::new();
    // Writing to a string does not fail.
    pulldown_cmark_to_cmark::cmark(page.events.iter(), &mut shown, options).ok();
    // The parser itself drops some text, such as a table's surplus cells.
    let letters = |text: &str| {
        LIST_NUMBER
            .replace_all(text, "")
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    let is_all_shown = page.events == events && letters(&shown) == letters(markdown);
    if is_all_shown && characters(markdown) == markdown {
        return markdown.to_owned();
    }
    format!("{}\n\n{NOTE}", characters(shown.trim()))
}

#[derive(Default)]
struct Page<'a> {
    events: Vec<Event<'a>>,
    /// The nesting depth inside an element that is left out entirely.
    hidden_depth: usize,
    /// For each link that is open, whether its address is its text.
    links: Vec<bool>,
    /// The lines of an HTML block so far.
    html: String,
    /// HTML has begun to hide text, and only a browser could tell where it stops.
    is_cut: bool,
}

impl<'a> Page<'a> {
    fn take(&mut self, event: Event<'a>) {
        match event {
            _ if self.is_cut => {}
            Event::Start(_) if self.hidden_depth > 0 => self.hidden_depth += 1,
            Event::End(_) if self.hidden_depth > 0 => self.hidden_depth -= 1,
            _ if self.hidden_depth > 0 => {}
            Event::Start(Tag::Image { .. } | Tag::FootnoteDefinition(_)) => self.hidden_depth = 1,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => self.begin_code(&info),
            Event::Start(Tag::Link { link_type, .. }) => {
                let is_shown = matches!(link_type, LinkType::Autolink | LinkType::Email);
                self.links.push(is_shown);
                self.events.extend(is_shown.then_some(event));
            }
            Event::End(TagEnd::Link) => self
                .events
                .extend(self.links.pop().filter(|is_shown| *is_shown).map(|_| event)),
            Event::Start(Tag::HtmlBlock) => self.events.push(Event::Start(Tag::Paragraph)),
            Event::Html(line) => self.html += &line,
            Event::End(TagEnd::HtmlBlock) => {
                let html = std::mem::take(&mut self.html);
                self.take_html(&html);
                self.events.push(Event::End(TagEnd::Paragraph));
            }
            Event::InlineHtml(html) => self.take_html(&html),
            // TeX has commands and comments that hide, and a price has neither.
            Event::InlineMath(tex) | Event::DisplayMath(tex) if tex.contains(['\\', '%']) => {}
            Event::FootnoteReference(_) => {}
            shown => self.events.push(shown),
        }
    }

    fn begin_code(&mut self, info: &str) {
        let language = info
            .split_whitespace()
            .next()
            .unwrap_or_default()
            .to_lowercase();
        if DRAWN.contains(&language.as_str()) {
            self.hidden_depth = 1;
            return;
        }
        let known = LANGUAGES
            .split_whitespace()
            .find(|known| *known == language);
        let language = known.unwrap_or_default();
        self.events
            .push(Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(
                language.into(),
            ))));
    }

    fn take_html(&mut self, html: &str) {
        let hides_from = HIDING.find(html).map(|found| found.start());
        let text = MARKUP.replace_all(&html[..hides_from.unwrap_or(html.len())], "");
        let unclosed_at = OPENING.find(&text).map(|found| found.start());
        self.is_cut = hides_from.or(unclosed_at).is_some();
        let shown = ENTITY
            .replace_all(&text[..unclosed_at.unwrap_or(text.len())], "")
            .into_owned();
        self.events.push(Event::Text(shown.into()));
    }
}
