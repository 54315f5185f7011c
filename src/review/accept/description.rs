//! The title and the text of a pull request.

use anyhow::{Context, Result};

use super::Candidate;
use crate::config::TrackerKind;
use crate::git::Repository;
use crate::model::assessment;
use crate::model::pull_request::Description;
use crate::model::text::{clip_marked, markdown_line, one_line, without_mentions};
use crate::scrub::Scrubber;

/// GitHub's own limits are a little higher.
const MAX_TITLE_CHARS: usize = 250;
const MAX_BODY_BYTES: usize = 60 << 10;

/// For the tasks that have landed on one branch of `repository`, in that order.
pub(super) async fn describe(
    tasks: &[&Candidate<'_>],
    repository: &Repository,
) -> Result<Description> {
    let mut subjects = Vec::new();
    let mut sections = Vec::new();
    for task in tasks {
        let Description { title, body } = describe_task(task, repository).await?;
        if tasks.len() > 1 {
            sections.push(format!("## {title}"));
        }
        sections.push(body);
        subjects.push(title);
    }
    let mut title = subjects.first().cloned().unwrap_or_default();
    if tasks.len() > 1 {
        title += &format!(", and {} more", tasks.len() - 1);
    }
    Ok(Description {
        title: one_line(&title, MAX_TITLE_CHARS),
        body: clip_marked(&without_mentions(&sections.join("\n\n")), MAX_BODY_BYTES),
    })
}

async fn describe_task(task: &Candidate<'_>, repository: &Repository) -> Result<Description> {
    let Candidate {
        ticket,
        change,
        last_run,
        ..
    } = task;
    let part = ticket.changes.work_in(change.parts(), repository.top());
    let landing = part
        .and_then(|part| change.landing_of(part))
        .context("the task has no commit")?;
    // A single commit has the message of `--message`, or what a hook has made of the change's.
    let at_most_one_commit = repository
        .commits_since(&landing.parent, &landing.commit, 1)
        .await?;
    let message = match at_most_one_commit.and_then(|mut commits| commits.pop()) {
        Some(commit) => commit.message,
        None => ticket.commit_writer(change, last_run.as_ref()).message(),
    };
    let (subject, rest) = message.split_once('\n').unwrap_or((&message, ""));
    let rest: Vec<&str> = rest
        .lines()
        .filter(|line| *line != change.trailer())
        .collect();

    let mut paragraphs = vec![
        change
            .pull_request_text()
            .map_or_else(|| rest.join("\n"), str::to_owned),
    ];
    if let Some(run) = last_run {
        let scrubber = Scrubber::for_the_public(ticket.changes.config(), Some(run));
        let verdict = scrubber.clean(&assessment::line(run));
        paragraphs.push(format!("Verdict: {}", markdown_line(&verdict, 1000)));
    }
    // The id of a task on GitHub is its issue, as `owner/name#1`.
    if ticket.org.tracker == TrackerKind::Github {
        paragraphs.push(format!("Closes {}", ticket.task.id));
    }
    let paragraphs = paragraphs
        .iter()
        .map(|text| text.trim())
        .filter(|text| !text.is_empty());
    Ok(Description {
        title: subject.to_owned(),
        body: paragraphs.collect::<Vec<_>>().join("\n\n"),
    })
}
