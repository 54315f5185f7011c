//! Finds the test regions in a file that also holds other code: a Rust `#[cfg(test)]` module, a
//! doctest, or pytest's section of `pyproject.toml`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use crate::model::text::pattern;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use serde_json::value::RawValue;

/// In these patterns, the group `tests` captures a region, and the most recent `scope` group names it.
const PYTHON: &str = r#"(?s)\b(?:def|class) (?<scope>\w+)|(?<tests>>>> .*?)(?:\n\s*\n|"""|''')"#;
const VITEST: &str = r"(?ms)^(?<tests>if \(import\.meta\.vitest\) \{.*?^\})";
const SECTIONS: &str = r"(?m)^(?<tests>(?<scope>\[+(?:tool[.:]pytest[\w.]*|pytest|profile\.test|test)\]+).*\n(?:[^\[\n].*\n?|\n)*)";
const RECIPES: &str = r"(?m)^(?<tests>(?<scope>(?:test|check)[\w-]*) *:.*\n(?:[ \t].*\n?)*)";
const PACKAGE_KEYS: [&str; 4] = ["ava", "jest", "mocha", "scripts"];
/// How deep to descend into nested Rust modules and `impl` blocks.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    Python,
    Script,
    Sections,
    Recipes,
    Package,
}

#[derive(Clone, Copy, PartialEq)]
enum RegionKind {
    /// A region that can go anywhere at the file's top level.
    Item,
    /// A region that belongs inside a particular module or `impl` block.
    Nested,
    /// An example in a comment.
    Example,
    JsonValue,
}

struct Region {
    /// Identifies the same region in another version of the file.
    name: String,
    range: Range<usize>,
    shape: RegionKind,
}

/// A file's text, with its regions in their order.
pub struct Parsed<'a> {
    text: &'a str,
    language: Language,
    regions: Vec<Region>,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        Some(match (name, name.rsplit('.').next()?) {
            ("package.json", _) => Self::Package,
            ("pyproject.toml" | "setup.cfg" | "tox.ini" | "Cargo.toml", _) => Self::Sections,
            ("Makefile" | "makefile" | "GNUmakefile" | "justfile" | "Justfile", _) => Self::Recipes,
            (_, "rs") => Self::Rust,
            (_, "py") => Self::Python,
            (_, "js" | "jsx" | "mjs" | "ts" | "tsx" | "mts") => Self::Script,
            _ => return None,
        })
    }

    pub fn is_config(self) -> bool {
        matches!(self, Self::Sections | Self::Recipes | Self::Package)
    }

    /// Rust that cannot be tokenized, and a `package.json` that is not valid JSON, have no regions.
    pub fn parse(self, text: &str) -> Parsed<'_> {
        let mut regions = match self {
            Self::Rust => of_rust(text),
            Self::Python => matching(PYTHON, text, RegionKind::Example),
            Self::Script => matching(VITEST, text, RegionKind::Item),
            Self::Sections => matching(SECTIONS, text, RegionKind::Item),
            Self::Recipes => matching(RECIPES, text, RegionKind::Item),
            Self::Package => of_package(text),
        };
        regions.sort_by_key(|region| region.range.start);
        Parsed {
            text,
            language: self,
            regions,
        }
    }
}

impl Parsed<'_> {
    /// The text of all regions. An example is indented below its name, so that it looks like any other test's body.
    pub fn tests(&self) -> String {
        let mut tests = String::new();
        for Region { name, range, shape } in &self.regions {
            let text = self.text[range.clone()].trim_end();
            if *shape == RegionKind::Example {
                tests += &format!("{name}\n{}", textwrap::indent(text, " "));
            } else {
                tests += text;
            }
            tests += "\n\n";
        }
        tests
    }

    /// The text outside the regions, with all whitespace removed.
    pub fn code(&self) -> String {
        let without = self.with_tests_of(&self.language.parse(""));
        without.split_whitespace().collect()
    }

    pub fn has_more_than_examples(&self) -> bool {
        !self.language.is_config()
            && self
                .regions
                .iter()
                .any(|region| region.shape != RegionKind::Example)
    }

    /// This text, with the regions of `other` in the place of its own.
    pub fn with_tests_of(&self, other: &Parsed<'_>) -> String {
        let mut others: BTreeMap<&str, Vec<&Region>> = BTreeMap::new();
        for region in other.regions.iter().rev() {
            others.entry(&region.name).or_default().push(region);
        }
        let mut text = String::new();
        let mut copied_to = 0;
        for region in &self.regions {
            text += &self.text[copied_to..region.range.start];
            copied_to = region.range.end;
            match others.get_mut(&*region.name).and_then(Vec::pop) {
                Some(twin) => text += &other.text[twin.range.clone()],
                None if region.shape == RegionKind::JsonValue => text += "{}",
                None => {}
            }
        }
        text += &self.text[copied_to..];
        for region in others
            .values()
            .flatten()
            .filter(|region| region.shape == RegionKind::Item)
        {
            text += &format!("\n{}\n", &other.text[region.range.clone()]);
        }
        text
    }
}

fn matching(regex: &str, text: &str, shape: RegionKind) -> Vec<Region> {
    let mut regions = Vec::new();
    let mut scope = "";
    for found in pattern(regex).captures_iter(text) {
        scope = found.name("scope").map_or(scope, |name| name.as_str());
        regions.extend(found.name("tests").map(|tests| Region {
            name: scope.to_owned(),
            range: tests.range(),
            shape,
        }));
    }
    regions
}

fn of_package(text: &str) -> Vec<Region> {
    let json = text.trim_start_matches('\u{feff}');
    let values: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let mut regions = Vec::new();
    for (name, value) in values {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        regions.extend(PACKAGE_KEYS.contains(&&*name).then_some(Region {
            name,
            range: start..start + value.get().len(),
            shape: RegionKind::JsonValue,
        }));
    }
    regions
}

fn of_rust(text: &str) -> Vec<Region> {
    let mut regions = Vec::new();
    add_rust_items(text.parse().unwrap_or_default(), "", 0, &mut regions);
    // Otherwise `proc_macro2` keeps every parsed text in memory for as long as the worker runs.
    proc_macro2::extra::invalidate_current_thread_spans();
    regions
}

fn add_rust_items(tokens: TokenStream, scope: &str, depth: usize, regions: &mut Vec<Region>) {
    let is_sign = |token: &TokenTree, sign| matches!(token, TokenTree::Punct(found) if found.as_char() == sign);
    let is_a_block = |token: &TokenTree| matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        // An item ends with a semicolon or a block. `use a::{b};` has both.
        let last = rest
            .iter()
            .position(|token| is_sign(token, ';') || is_a_block(token));
        let mut length = last.map_or(rest.len(), |last| last + 1);
        length += usize::from(rest.get(length).is_some_and(|token| is_sign(token, ';')));
        let (item, after) = rest.split_at(length);
        rest = after;

        let item = RustItem::of(item);
        let name = format!("{scope} {}", item.name);
        if let Some(start) = item.test_start {
            let shape = if depth == 0 {
                RegionKind::Item
            } else {
                RegionKind::Nested
            };
            regions.push(Region {
                name,
                range: start..item.end,
                shape,
            });
            continue;
        }
        for range in item.examples {
            regions.push(Region {
                name: name.clone(),
                range,
                shape: RegionKind::Example,
            });
        }
        if let Some(body) = item.body.filter(|_| depth < MAX_DEPTH) {
            add_rust_items(body, &name, depth + 1, regions);
        }
    }
}

#[derive(Default)]
struct RustItem {
    /// Such as `fn total` or `impl Display for Price`.
    name: String,
    /// Where its first attribute starts, if one of them says that it is for the tests.
    test_start: Option<usize>,
    end: usize,
    /// The code blocks in its documentation.
    examples: Vec<Range<usize>>,
    /// The item's block, if it can hold further items.
    body: Option<TokenStream>,
}

impl RustItem {
    fn of(mut tokens: &[TokenTree]) -> Self {
        let mut item = Self {
            end: tokens
                .last()
                .map_or(0, |token| token.span().byte_range().end),
            ..Self::default()
        };
        let (mut start, mut fence) = (None, None);
        while let [TokenTree::Punct(hash), rest @ ..] = tokens {
            let is_inner = matches!(rest.first(), Some(TokenTree::Punct(_)));
            let [TokenTree::Group(attribute), rest @ ..] = &rest[usize::from(is_inner)..] else {
                break;
            };
            tokens = rest;
            let range = hash.span().byte_range().start..attribute.span().byte_range().end;
            let text = attribute.span().source_text().unwrap_or_default();
            if !is_inner {
                start.get_or_insert(range.start);
            }
            if text.starts_with("//") && text.contains("```") {
                match fence.take() {
                    Some(opening) => item.examples.push(opening..range.end),
                    None => fence = Some(range.start),
                }
            } else if is_for_tests(&text) {
                item.test_start = start;
            }
        }

        let words = tokens
            .iter()
            .filter(|token| matches!(token, TokenTree::Ident(_)));
        let words: Vec<String> = words.map(TokenTree::to_string).collect();
        let kinds = ["fn", "mod", "struct", "enum", "trait", "type"];
        let named = words.windows(2).find(|pair| kinds.contains(&&*pair[0]));
        item.name = named.unwrap_or(&words).join(" ");
        if let Some(TokenTree::Group(block)) = tokens.last()
            && !item.name.starts_with("fn ")
        {
            item.body = Some(block.stream());
        }
        item
    }
}

/// `attribute` comes without its `#`, as in `[cfg(test)]` or `[tokio::test]`.
fn is_for_tests(attribute: &str) -> bool {
    let compact: String = attribute.split_whitespace().collect();
    let path = compact.split(['(', ']', '=']).next().unwrap_or_default();
    let is_a_test = compact.starts_with('[') && path.ends_with("test");
    is_a_test || compact == "[cfg(test)]" || compact.starts_with("[cfg(all(test,")
}
