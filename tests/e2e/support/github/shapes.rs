//! The JSON of GitHub's objects, with every field that its OpenAPI description requires.

use serde_json::{Value, json};

use super::REPOS;
use super::pulls::FORK;
use super::repos::{Comment, Issue, Repos};

pub const LINK: &str = "https://github.example/link";

/// Gives `object` an id, a link for each of `links`, and `filler` under each of `others`.
pub fn filled(mut object: Value, links: &str, others: &[(&str, Value)]) -> Value {
    let links = links
        .split_whitespace()
        .map(|name| (format!("{name}_url"), json!(LINK)));
    let others = others.iter().flat_map(|(names, filler)| {
        names
            .split(' ')
            .map(|name| (name.to_owned(), filler.clone()))
    });
    let common = [
        ("id", json!(1)),
        ("node_id", json!("N")),
        ("url", json!(LINK)),
    ]
    .map(|(name, value)| (name.to_owned(), value));
    for (name, value) in links.chain(others).chain(common) {
        object.as_object_mut().unwrap().entry(name).or_insert(value);
    }
    object
}

pub fn user(login: &str) -> Value {
    let kind = if login.ends_with("[bot]") {
        "Bot"
    } else {
        "User"
    };
    let links = "avatar events followers following gists html organizations received_events repos starred subscriptions";
    filled(
        json!({ "login": login, "type": kind, "site_admin": false, "gravatar_id": null }),
        links,
        &[],
    )
}

pub fn labels(issue: &Issue) -> Value {
    let label = |name| json!({ "name": name, "color": "ededed", "default": false });
    issue
        .labels
        .iter()
        .map(|name| {
            filled(
                label(name),
                "",
                &[("description archived_at archived_by", Value::Null)],
            )
        })
        .collect()
}

pub fn issue(issue: &Issue) -> Value {
    let blockers = issue.blockers.len();
    let mut object = json!({
        "number": issue.number, "title": issue.title, "body": issue.body, "user": user(&issue.author),
        "state": if issue.is_open { "open" } else { "closed" }, "labels": labels(issue), "locked": issue.is_locked,
        "repository_url": format!("https://api.github.example/repos/{}", issue.repo),
        "issue_dependencies_summary": { "blocked_by": blockers, "total_blocked_by": blockers, "blocking": 0, "total_blocking": 0 },
        "comments": 0, "created_at": issue.created_at, "updated_at": issue.updated_at,
    });
    if issue.is_pull_request {
        let merged_at = issue.is_merged.then_some(issue.updated_at);
        object["pull_request"] = json!({ "diff_url": LINK, "html_url": LINK, "patch_url": LINK, "url": LINK, "merged_at": merged_at });
    }
    filled(
        object,
        "comments events html labels repository",
        &[("assignee closed_at milestone", Value::Null)],
    )
}

/// Newest first, since their order is not promised.
pub fn events(issue: &Issue) -> Vec<Value> {
    let event = |(id, (actor, at, fields)): (usize, &(String, _, Value))| {
        let mut object = fields.clone();
        (object["id"], object["actor"], object["created_at"]) = (json!(id), user(actor), json!(at));
        // The description has no shape for a closing or a reopening, so they borrow that of a lock.
        filled(
            object,
            "",
            &[(
                "commit_id commit_url performed_via_github_app lock_reason",
                Value::Null,
            )],
        )
    };
    issue.events.iter().enumerate().rev().map(event).collect()
}

pub fn comment(
    repos: &Repos,
    Comment {
        id,
        repo,
        number,
        author,
        body,
        at,
    }: &Comment,
) -> Value {
    let issue_url = format!("{}/repos/{repo}/issues/{number}", repos.base);
    let object = json!({ "id": id, "body": body, "user": user(author), "issue_url": issue_url, "created_at": at, "updated_at": at });
    filled(object, "html", &[])
}

pub fn repo(repos: &Repos, name: &str) -> Value {
    let may_write = repos.roles.get(&repos.viewer) == Some(&"write");
    let mut object = json!({
        "full_name": name, "name": name.split('/').nth(1), "owner": user("acme"), "private": !repos.is_public,
        "default_branch": "main", "has_issues": true,
        "permissions": { "admin": false, "push": may_write, "pull": !repos.viewer.ends_with("[bot]") },
    });
    if name == FORK {
        object["parent"] = repo(repos, REPOS[0]);
    }
    let links = "archive assignees blobs branches clone collaborators comments commits compare contents contributors \
        deployments downloads events forks git git_commits git_refs git_tags hooks html issue_comment issue_events issues keys \
        labels languages merges milestones mirror notifications pulls releases ssh stargazers statuses subscribers \
        subscription svn tags teams trees";
    let others = [
        ("description homepage language license", Value::Null),
        (
            "fork has_downloads has_projects has_wiki has_pages has_discussions archived disabled",
            json!(false),
        ),
        (
            "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count",
            json!(0),
        ),
        ("network_count subscribers_count", json!(0)),
        (
            "pushed_at created_at updated_at",
            json!("2026-01-01T00:00:00Z"),
        ),
    ];
    filled(object, links, &others)
}
