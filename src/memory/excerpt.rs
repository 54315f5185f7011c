//! The passage of a long text that best answers a question.

use std::ops::Range;

use super::ranking::Term;
use crate::model::text::clip;

/// Longer sentences are split into parts of this size.
const MAX_SENTENCE_BYTES: usize = 300;
const ENDINGS: [&str; 7] = ["ing", "ion", "ed", "es", "e", "s", "y"];

struct Sentence {
    place: Range<usize>,
    /// For each term, whether the sentence contains it.
    has: Vec<bool>,
}

/// The start of a word that its other forms share.
fn stem(word: &str) -> &str {
    let mut stems = ENDINGS
        .iter()
        .filter_map(|ending| word.strip_suffix(ending));
    stems.find(|stem| stem.len() >= 3).unwrap_or(word)
}

fn has_word(sentence: &str, stem: &str) -> bool {
    let begins_a_word = |(at, _)| !sentence[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
    sentence.match_indices(stem).any(begins_a_word)
}

fn sentences(text: &str, terms: &[Term]) -> Vec<Sentence> {
    let stems: Vec<&str> = terms.iter().map(|term| stem(&term.word)).collect();
    let mut sentences = Vec::new();
    let mut start = 0;
    for mut rest in text
        .split_inclusive('\n')
        .flat_map(|line| line.split_inclusive(". "))
    {
        while !rest.is_empty() {
            let part = clip(rest, MAX_SENTENCE_BYTES);
            let lower = part.to_lowercase();
            sentences.push(Sentence {
                place: start..start + part.len(),
                has: stems.iter().map(|stem| has_word(&lower, stem)).collect(),
            });
            start += part.len();
            rest = &rest[part.len()..];
        }
    }
    sentences
}

/// Returns the best passage of at most `bytes`, with `…` where it is cut. If no term matches, returns the start.
pub fn best(text: &str, terms: &[Term], bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let sentences = sentences(text, terms);
    // A term that occurs in many sentences says little about which passage is best, so it weighs less.
    let weights: Vec<f64> = (0..terms.len())
        .map(|term| {
            let count = sentences
                .iter()
                .filter(|sentence| sentence.has[term])
                .count();
            terms[term].weight() / (count.max(1) as f64).sqrt()
        })
        .collect();
    let score = |sentence: &Sentence| -> f64 {
        weights
            .iter()
            .zip(&sentence.has)
            .filter(|(_, has)| **has)
            .map(|(weight, _)| weight)
            .sum()
    };
    // Squared, so that terms in one sentence score higher than the same terms in separate sentences.
    let scores: Vec<f64> = sentences
        .iter()
        .map(|sentence| score(sentence).powi(2))
        .collect();
    let mut best = (0.0, 0);
    for (first, sentence) in sentences.iter().enumerate() {
        let start = sentence.place.start;
        let within = sentences[first..]
            .iter()
            .zip(&scores[first..])
            .take_while(|(other, _)| other.place.end <= start + bytes);
        // Prefer matches near the middle of the passage: one at the edge loses its context on that side.
        let centred = |(other, score): (&Sentence, &f64)| {
            let from_middle = (other.place.start - start).abs_diff(bytes / 2) as f64 / bytes as f64;
            score * (1.0 - from_middle / 2.0)
        };
        let sum: f64 = within.map(centred).sum();
        if sum > best.0 {
            best = (sum, start);
        }
        if start + bytes >= text.len() {
            break;
        }
    }
    let (_, start) = best;
    let shown = clip(&text[start..], bytes);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{shown}{}",
        mark(start > 0),
        mark(start + shown.len() < text.len())
    )
}
