//! The JSON of pull requests and of checks, with every field that GitHub's OpenAPI description requires.

use serde_json::{Value, json};

use super::REPOS;
use super::pulls::{Check, Pull, Review};
use super::repos::Repos;
use super::shapes::{LINK, filled, repo, user};

const TIME: &str = "2026-01-01T00:00:00Z";

fn links(names: &str) -> Value {
    names
        .split(' ')
        .map(|name| (name, json!({ "href": LINK })))
        .collect()
}

pub fn whole_user(login: &str) -> Value {
    let others = [
        ("bio blog company email hireable location name", Value::Null),
        ("followers following public_gists public_repos", json!(0)),
        ("created_at updated_at", json!(TIME)),
    ];
    filled(user(login), "", &others)
}

pub fn pull(repos: &Repos, pull: &Pull) -> Value {
    let (issue, pulls) = (&repos.issues[pull.at], &repos.pulls);
    let head = pulls.head_of(pull, issue.is_open);
    let base = pulls.tip(&pull.base).unwrap_or_else(|| head.clone());
    let state = if pulls
        .try_sh(&format!("git merge-tree --write-tree {base} {head}"))
        .is_none()
    {
        "dirty"
    } else if pulls.is_strict
        && pulls
            .try_sh(&format!("git merge-base --is-ancestor {base} {head}"))
            .is_none()
    {
        "behind"
    } else {
        // It says this of a failed check that is not required, too.
        "unstable"
    };
    let end = |name: &str, branch: &str, commit: &str| json!({ "label": branch, "ref": branch, "sha": commit, "repo": repo(repos, name), "user": user("acme") });
    let object = json!({
        "number": pull.number, "title": issue.title, "body": issue.body, "user": user(&issue.author), "draft": pull.is_draft,
        "state": if issue.is_open { "open" } else { "closed" }, "merged": pull.merged_as.is_some(),
        "merge_commit_sha": pull.merged_as.clone().unwrap_or("f".repeat(40)), "mergeable": state != "dirty", "mergeable_state": state,
        "head": end(&pull.head_repo, &pull.head, &head), "base": end(REPOS[0], &pull.base, &base),
        "html_url": format!("https://github.example/acme/api/pull/{}", pull.number), "labels": [], "author_association": "NONE",
        "_links": links("comments commits statuses html issue review_comments review_comment self"),
    });
    let others = [
        (
            "assignee closed_at merged_at merged_by milestone auto_merge",
            Value::Null,
        ),
        (
            "additions changed_files comments commits deletions review_comments",
            json!(0),
        ),
        ("locked maintainer_can_modify", json!(false)),
        ("created_at updated_at", json!(TIME)),
    ];
    filled(
        object,
        "comments commits diff issue patch review_comment review_comments statuses",
        &others,
    )
}

pub fn review((id, review): (usize, &Review)) -> Value {
    let object = json!({
        "id": id, "user": user(&review.author), "body": review.body, "state": review.state, "submitted_at": review.at,
        "commit_id": null, "author_association": "NONE", "_links": links("html pull_request"),
    });
    filled(object, "html pull_request", &[])
}

pub fn line_comment((id, review): (usize, &Review)) -> Option<Value> {
    let (line, body) = review.comment.as_ref()?;
    let mut object = json!({
        "id": id, "pull_request_review_id": id, "user": user(&review.author), "body": body, "path": "lines", "line": line,
        "diff_hunk": "@@ -40 +40,2 @@\n 40\n+one", "author_association": "NONE", "_links": links("self html pull_request"),
    });
    if let Some(first) = review.in_reply_to {
        object["in_reply_to_id"] = json!(first);
    }
    let others = [
        ("created_at updated_at", json!(review.at)),
        ("commit_id original_commit_id", json!("")),
    ];
    Some(filled(object, "html pull_request", &others))
}

/// Each job has a workflow and a check suite of its own, with its id.
fn progress((id, check): (usize, &Check)) -> Value {
    let is_running = check.state == "pending";
    json!({
        "id": id, "name": check.name, "head_sha": check.commit, "status": if is_running { "in_progress" } else { "completed" },
        "conclusion": (!is_running).then_some(&check.state),
    })
}

pub fn check_run(check: (usize, &Check)) -> Value {
    let output = json!({ "title": null, "summary": "expected 2, got 3", "text": null, "annotations_count": 0, "annotations_url": LINK });
    let others = [
        ("started_at completed_at external_id app", Value::Null),
        ("check_suite", json!({ "id": check.0 })),
        ("output", output),
        ("pull_requests", json!([])),
    ];
    filled(progress(check), "html details", &others)
}

pub fn workflow_run(repos: &Repos, check: (usize, &Check)) -> Value {
    let others = [
        ("head_branch head_commit pull_requests", Value::Null),
        ("check_suite_id run_number workflow_id", json!(check.0)),
        ("display_title event path", json!("push")),
        ("created_at updated_at", json!(TIME)),
        ("repository head_repository", repo(repos, REPOS[0])),
    ];
    filled(
        progress(check),
        "html jobs logs check_suite cancel rerun artifacts workflow",
        &others,
    )
}

pub fn job(check: (usize, &Check)) -> Value {
    let others = [
        (
            "workflow_name head_branch completed_at runner_id runner_name runner_group_id runner_group_name",
            Value::Null,
        ),
        ("run_id", json!(check.0)),
        ("started_at created_at", json!(TIME)),
        ("labels", json!([])),
    ];
    filled(progress(check), "run html check_run", &others)
}

/// Its `state` is `pending` even if there is none.
pub fn statuses<'a>(
    repos: &Repos,
    commit: &str,
    checks: impl Iterator<Item = (usize, &'a Check)>,
) -> Value {
    let status = |(_, check): (usize, &Check)| {
        let object = json!({ "context": check.name, "state": check.state, "description": null });
        filled(
            object,
            "target avatar",
            &[("created_at updated_at", json!(TIME))],
        )
    };
    let statuses: Vec<Value> = checks.map(status).collect();
    json!({
        "state": "pending", "sha": commit, "total_count": statuses.len(), "statuses": statuses,
        "repository": repo(repos, REPOS[0]), "url": LINK, "commit_url": LINK,
    })
}
