//! Selects and ranks the docs for a question. The constants are tuned with the `relevance` benchmark.

use std::collections::BTreeMap;

use anyhow::Result;

use super::index::{Doc, Index, Source};
use super::recall::Question;
use super::words;

const MAX_ITEMS: usize = 12;
const CANDIDATES: usize = 120;

/// The workplace's newest docs are useful even if no term matches. Up to this many reviewer
/// comments are always added, and journal entries fill the result up to this many items.
const NEIGHBOURS: usize = 3;

/// Words of the first line beyond this many are weighted as body text.
const MAX_TITLE_TERMS: usize = 16;
const TITLE_WEIGHT: f64 = 3.0;

/// A doc's coverage is the share of the title's terms, or of all the question's terms, that it contains,
/// weighted by rarity. The mirror knows the question's topic only if a doc exceeds this coverage.
const KNOWN_SHARE: f64 = 0.25;
/// One or two words of a short question are often found by chance. So a doc with fewer terms than
/// this must also cover more than the question's words that no doc has.
const SEVERAL_TERMS: u32 = 3;
/// The minimum coverage of a doc when the topic is known.
const FLOOR_IF_KNOWN: f64 = 0.05;
/// The minimum coverage when the topic is unknown. At most [`NEIGHBOURS`] docs are sent then.
const FLOOR_IF_UNKNOWN: f64 = 0.15;

/// Added to the number of docs when computing rarity. Otherwise every word in a new, small journal
/// would count as common.
const IDF_SMOOTHING_DOCS: f64 = 50.0;

/// The maximum boost from each of these three factors, as a multiple of the doc's score.
const SAME_WORKPLACE_BOOST: f64 = 0.75;
const RECENCY_BOOST: f64 = 2.0;
const REVIEWER_BOOST: f64 = 2.5;
const HALF_LIFE_DAYS: f64 = 30.0;

/// Scoring costs time per matching doc. So a term is scored in at most this many docs, the newest,
/// and the rarer terms together may match at most `MAX_MATCHES`.
const COMMON: u32 = 1500;
const MAX_MATCHES: u32 = 6000;
const MAX_COMMON_TERMS: usize = 3;

pub struct Term {
    pub word: String,
    is_in_title: bool,
    /// How many docs contain the term, capped at [`COMMON`].
    docs: u32,
    /// Its inverse document frequency.
    rarity: f64,
}

impl Term {
    fn emphasis(&self) -> f64 {
        if self.is_in_title { TITLE_WEIGHT } else { 1.0 }
    }

    pub fn weight(&self) -> f64 {
        self.emphasis() * self.rarity
    }
}

/// Extracts the search terms from `text`, whose first line is its title.
pub fn terms(index: &Index, text: &str) -> Result<Vec<Term>> {
    let title = text.trim_start().lines().next().unwrap_or_default();
    let mut in_title = words::of_query(title);
    in_title.truncate(MAX_TITLE_TERMS);
    let all_docs = f64::from(index.count()?);
    let term = |word: String| {
        let docs = index.frequency(&word, COMMON)?;
        Ok(Term {
            is_in_title: in_title.contains(&word),
            rarity: ((all_docs + IDF_SMOOTHING_DOCS) / (f64::from(docs) + 0.5)).ln(),
            docs,
            word,
        })
    };
    words::of_query(text).into_iter().map(term).collect()
}

#[derive(Default)]
struct Match {
    score: f64,
    terms: u32,
    /// The summed weights of the title terms that the doc contains. `of_all` is the same sum over all terms.
    of_title: f64,
    of_all: f64,
}

/// Picks as many terms as can be scored quickly: title terms first, then the rarest.
fn terms_within_budget(terms: &[Term]) -> Vec<&Term> {
    let mut terms: Vec<&Term> = terms.iter().collect();
    terms.sort_by_key(|term| (!term.is_in_title, term.docs));
    let (mut matches, mut common) = (0, 0);
    terms.retain(|term| {
        if term.docs == COMMON {
            common += 1;
            return common <= MAX_COMMON_TERMS;
        }
        let fits = matches + term.docs <= MAX_MATCHES;
        matches += if fits { term.docs } else { 0 };
        fits
    });
    terms
}

/// Returns the best docs that have the minimum coverage, with their BM25 scores, and how many of them may be sent.
fn relevant(index: &Index, terms: &[Term]) -> Result<(Vec<(i64, f64)>, usize)> {
    let mut matches: BTreeMap<i64, Match> = BTreeMap::new();
    let mut whole = Match::default();
    for term in terms_within_budget(terms) {
        let add_to = |found: &mut Match, score: f64| {
            found.score += score * term.emphasis();
            found.terms += 1;
            found.of_title += if term.is_in_title { term.weight() } else { 0.0 };
            found.of_all += term.weight();
        };
        add_to(&mut whole, 0.0);
        for (id, score) in index.scores(&term.word, term.docs)? {
            add_to(matches.entry(id).or_default(), score);
        }
    }
    let covers = |found: &Match, share: f64| {
        found.of_title > share * whole.of_title || found.of_all > share * whole.of_all
    };
    let unseen = terms.iter().filter(|term| term.docs == 0);
    let unseen_share = unseen.map(Term::weight).sum::<f64>() / whole.of_all;
    let is_on_topic = |found: &Match| {
        let is_no_chance = found.terms >= SEVERAL_TERMS || covers(found, unseen_share);
        is_no_chance && covers(found, KNOWN_SHARE)
    };
    let is_known = matches.values().any(is_on_topic);
    let (floor, max_items) = if is_known {
        (FLOOR_IF_KNOWN, MAX_ITEMS)
    } else {
        (FLOOR_IF_UNKNOWN, NEIGHBOURS)
    };
    matches.retain(|_, found| covers(found, floor));
    let mut scores: Vec<(i64, f64)> = matches
        .into_iter()
        .map(|(id, found)| (id, found.score))
        .collect();
    scores.sort_by(|one, other| other.1.total_cmp(&one.1).then(other.0.cmp(&one.0)));
    scores.truncate(CANDIDATES);
    Ok((scores, max_items))
}

/// Returns the docs to send for the question, excluding those from the question's own task.
pub fn best(index: &Index, question: &Question<'_>, terms: &[Term]) -> Result<Vec<Doc>> {
    let workplace = question.workplace.to_string_lossy();
    let is_anothers = |doc: &Doc| question.task.is_none() || doc.task.as_deref() != question.task;
    // Measure age from the newest entry rather than from now, so that the ranking does not change as time passes.
    let newest = index.newest(Source::Journal)?;
    let mut lifted = Vec::new();
    let (scores, max_items) = relevant(index, terms)?;
    for (id, score) in scores {
        let Some(doc) = index.doc(id)?.filter(is_anothers) else {
            continue;
        };
        let days = newest.duration_since(doc.at).as_secs_f64().max(0.0) / 86_400.0;
        let recency = match doc.source {
            Source::Layer => 0.5,
            Source::Journal | Source::Reviewer => 0.5_f64.powf(days / HALF_LIFE_DAYS),
        };
        let is_near = doc.workplace.as_deref() == Some(&workplace);
        let lift = SAME_WORKPLACE_BOOST * f64::from(is_near)
            + RECENCY_BOOST * recency
            + REVIEWER_BOOST * f64::from(is_near && doc.source == Source::Reviewer);
        let trust = if doc.draft { 0.5 } else { 1.0 };
        lifted.push((score * (1.0 + lift) * trust, doc));
    }
    lifted.sort_by(|(a, one), (b, other)| {
        b.total_cmp(a)
            .then((other.at, &other.origin).cmp(&(one.at, &one.origin)))
    });
    let mut docs: Vec<Doc> = lifted
        .into_iter()
        .map(|(_, doc)| doc)
        .take(max_items)
        .collect();

    let neighbours = |source, sent: &[Doc]| -> Result<Vec<Doc>> {
        let mut latest =
            index.docs(index.of_workplace(&workplace, source, NEIGHBOURS as u32)?)?;
        latest.retain(|doc| {
            is_anothers(doc)
                && !sent
                    .iter()
                    .any(|other| (other.source, &other.origin) == (source, &doc.origin))
        });
        Ok(latest)
    };
    let remarks = neighbours(Source::Reviewer, &docs)?;
    docs.truncate(max_items - remarks.len());
    docs.extend(remarks);
    let room = NEIGHBOURS.saturating_sub(docs.len());
    docs.extend(neighbours(Source::Journal, &docs)?.into_iter().take(room));
    Ok(docs)
}
