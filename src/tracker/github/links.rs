//! The lines of an issue's text that name the issues which it follows.

use super::issue::IssueId;
use crate::model::task::Links;

const BLOCKED_BY: &str = "Blocked by";
const BUILDS_ON: &str = "Builds on";

/// A bare number is in `repo`. A task builds on one other, so any further one blocks it.
pub fn read(text: &str, repo: &str, repos: &[String]) -> Links {
    let named = |opening| {
        let words = text
            .lines()
            .filter_map(move |line| words_after(opening, line))
            .flatten();
        words.filter_map(|word| id_in(word, repo, repos))
    };
    let mut builds_on = named(BUILDS_ON);
    let on = builds_on.next();
    Links {
        after: named(BLOCKED_BY).chain(builds_on).collect(),
        on,
    }
}

/// `text`, with a line for those of `links` that it does not name.
pub fn added_to(text: &str, links: &Links, repo: &str, repos: &[String]) -> String {
    let named = read(text, repo, repos);
    let mut whole = text.to_owned();
    let after = links.after.iter().filter(|id| !named.after.contains(id));
    let on = links.on.iter().filter(|id| named.on.as_ref() != Some(id));
    for (opening, ids) in [
        (BLOCKED_BY, after.cloned().collect::<Vec<_>>()),
        (BUILDS_ON, on.cloned().collect()),
    ] {
        if !ids.is_empty() {
            let gap = if whole.trim().is_empty() { "" } else { "\n\n" };
            whole = format!("{}{gap}{opening} {}", whole.trim_end(), ids.join(", "));
        }
    }
    whole
}

/// `text` without the lines that do nothing but name such issues.
pub fn removed_from(text: &str, repo: &str, repos: &[String]) -> String {
    let only_names = |line: &str, opening| {
        let words: Vec<&str> = words_after(opening, line).into_iter().flatten().collect();
        !words.is_empty() && words.iter().all(|word| id_in(word, repo, repos).is_some())
    };
    let kept = text
        .lines()
        .filter(|line| !only_names(line, BLOCKED_BY) && !only_names(line, BUILDS_ON));
    kept.collect::<Vec<_>>()
        .join("\n")
        .trim_matches('\n')
        .to_owned()
}

fn words_after<'a>(
    opening: &str,
    line: &'a str,
) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
    let (start, rest) = line
        .trim_start_matches([' ', '-', '*'])
        .split_at_checked(opening.len())?;
    let words = rest
        .split([' ', ','])
        .map(|word| word.trim_matches(['.', ':', '*']));
    start
        .eq_ignore_ascii_case(opening)
        .then(|| words.filter(|word| !word.is_empty()))
}

fn id_in(word: &str, repo: &str, repos: &[String]) -> Option<String> {
    let id = IssueId::parse(word, repos, Some(repo))?;
    word.contains(['#', '/']).then(|| id.to_string())
}
