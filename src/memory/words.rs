//! Words to index and to search for, in any script.

use std::collections::HashSet;

const MAX_TERMS: usize = 48;
const MAX_TERM_BYTES: usize = 80;
/// Words to ignore in a query. In a small journal they would match every entry.
const STOP_WORDS: &str = "a about after again all also am an and any are as at be because been before being between both \
    but by can could did do does doing during each for from had has have having he her here him his how i if in into is it \
    its just me might more most my no nor not of on only or other our out over own s same she should so some such t than that \
    the their them then there these they this those through to too under until up us very was we were what when where which \
    while who whom whose why will with would you your";

/// Scripts that put no space between words: Han, kana, Hangul, Thai, Lao, Myanmar and Khmer.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}' | '\u{3041}'..='\u{30fa}'
        | '\u{30fc}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{323af}')
}

/// SQLite splits words at spaces, so unspaced text is indexed as single characters and overlapping pairs.
pub fn indexable(text: &str) -> String {
    spaced(text, true)
}

/// Splits unspaced text into pairs. Without `with_singles`, as in a query, only a lone character is emitted by itself.
fn spaced(text: &str, with_singles: bool) -> String {
    let (mut spaced, mut chars, mut in_run) = (
        String::with_capacity(text.len()),
        text.chars().peekable(),
        false,
    );
    while let Some(c) = chars.next() {
        let next = chars.peek().copied().filter(|next| is_unspaced(*next));
        if !is_unspaced(c) {
            spaced.push(c);
        } else if with_singles || (!in_run && next.is_none()) {
            spaced.extend([' ', c, ' ']);
        }
        in_run = is_unspaced(c);
        if in_run {
            spaced.extend(next.map(|next| [' ', c, next, ' ']).into_iter().flatten());
        }
    }
    spaced
}

/// The query's distinct words, in order. None can hold a quote or any other search syntax.
pub fn of_query(query: &str) -> Vec<String> {
    let (text, mut seen) = (
        spaced(crate::model::text::clip(query, 32 << 10), false).to_lowercase(),
        HashSet::new(),
    );
    let is_mark = |c: char| matches!(c, '\u{300}'..='\u{36f}' | '\u{900}'..='\u{dff}');
    let words = text.split(|c: char| !c.is_alphanumeric() && !is_unspaced(c) && !is_mark(c));
    let words: Vec<&str> = words
        .filter(|word| (1..=MAX_TERM_BYTES).contains(&word.len()) && seen.insert(*word))
        .collect();
    let is_telling = |word: &&str| !STOP_WORDS.split_whitespace().any(|stop| stop == *word);
    let has_telling = words.iter().any(is_telling);
    words
        .into_iter()
        .filter(|word| !has_telling || is_telling(word))
        .take(MAX_TERMS)
        .map(str::to_owned)
        .collect()
}
