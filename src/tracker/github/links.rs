//! The "Blocked by" and "Builds on" lines of an issue's text, which name its dependencies.

use super::issue::IssueId;
use crate::model::ids::TaskId;
use crate::model::task::Links;

const BLOCKED_BY: &str = "Blocked by";
const BUILDS_ON: &str = "Builds on";

/// `#7` refers to `repo`. A task can build on only one other, so any further "Builds on" issue counts as a blocker.
pub fn read(text: &str, repo: &str, repos: &[String]) -> Links {
    let named = |opening, line| {
        let words = words_after(opening, line).into_iter().flatten();
        words.filter_map(|word| id_in(word, repo, repos).map(TaskId::from))
    };
    // An ordinary sentence may start with "Builds on" and name a pull request, so only a line of
    // nothing but issues counts.
    let stacking = text
        .lines()
        .filter(|line| only_names(BUILDS_ON, line, repo, repos));
    let mut builds_on = stacking.flat_map(|line| named(BUILDS_ON, line));
    let on = builds_on.next();
    let blocking = text.lines().flat_map(|line| named(BLOCKED_BY, line));
    Links {
        after: blocking.chain(builds_on).collect(),
        on,
    }
}

/// `text`, with lines appended for the `links` that it does not already name.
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

/// `text` without the lines that only name dependencies.
pub fn removed_from(text: &str, repo: &str, repos: &[String]) -> String {
    let kept = text.lines().filter(|line| {
        !only_names(BLOCKED_BY, line, repo, repos) && !only_names(BUILDS_ON, line, repo, repos)
    });
    kept.collect::<Vec<_>>()
        .join("\n")
        .trim_matches('\n')
        .to_owned()
}

/// Whether the line is the `opening`, then issues, and nothing else.
fn only_names(opening: &str, line: &str, repo: &str, repos: &[String]) -> bool {
    let words: Vec<&str> = words_after(opening, line).into_iter().flatten().collect();
    !words.is_empty() && words.iter().all(|word| id_in(word, repo, repos).is_some())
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

#[cfg(test)]
mod tests {
    use super::*;

    fn links(text: &str) -> Links {
        read(text, "acme/api", &["acme/api".to_owned()])
    }

    #[test]
    fn a_sentence_that_begins_with_builds_on_stacks_nothing() {
        for text in [
            "Builds on the refactoring in #12.",
            "Builds on #12, which has been merged",
        ] {
            assert_eq!(links(text).on, None, "{text}");
        }
    }

    #[test]
    fn a_line_of_issues_alone_stacks_on_the_first_and_waits_for_the_others() {
        let links = links("Text.\n- **Builds on:** #4, #5.\nBlocked by #6 until it is settled");
        assert_eq!(links.on, Some("acme/api#4".into()));
        assert_eq!(links.after, ["acme/api#6".into(), "acme/api#5".into()]);
    }
}
