//! GitHub's own ways.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Forge;
use super::comments::Posted;
use super::repo::{Job, Pull, Repo, unless_refused};
use crate::api::github::encoded;
use crate::model::pull_request::{Ci, Comment, Description, Route};

/// REST does not tell whether a thread is resolved.
const THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor } nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
    }
  } }
}";
/// REST tells who may write only to those who may, and so not to the author of a pull request from a fork.
const REVIEWERS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviews(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor } nodes { authorCanPushToRepository author { __typename login } }
    }
  } }
}";

pub struct Github(pub Repo);

#[derive(Serialize, Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Serialize, Deserialize)]
struct CheckRun {
    #[serde(flatten)]
    job: Job,
    check_suite: Option<Suite>,
    output: Output,
}

#[derive(Serialize, Deserialize)]
struct Suite {
    id: u64,
}

#[derive(Serialize, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

impl Github {
    /// The nodes of all pages of the query's `list`. Empty if this server or token cannot run it.
    async fn items(&self, query: &str, list: &str, number: u64) -> Result<Vec<Value>> {
        let (owner, name) = self.0.name.split_once('/').unwrap_or_default();
        let mut variables = json!({ "owner": owner, "name": name, "number": number });
        let mut nodes = Vec::new();
        while let Some(data) = self.0.api.graphql(query, variables.clone()).await? {
            let items = &data["repository"]["pullRequest"][list];
            nodes.extend(items["nodes"].as_array().cloned().unwrap_or_default());
            if items["pageInfo"]["hasNextPage"] != true {
                break;
            }
            variables["after"] = items["pageInfo"]["endCursor"].clone();
        }
        Ok(nodes)
    }
}

#[async_trait(?Send)]
impl Forge for Github {
    fn repo(&self) -> &Repo {
        &self.0
    }

    async fn candidates(&self, route: &Route) -> Result<Vec<Pull>> {
        let head = encoded(&format!("{}:{}", route.head.owner(), route.head.name));
        self.0.list(&format!("/pulls?state=open&head={head}")).await
    }

    fn new_pull(&self, description: &Description, is_draft: bool) -> Value {
        json!({ "title": description.title, "body": description.body, "draft": is_draft })
    }

    async fn ci(&self, commit: &str) -> Result<Ci> {
        let mut refusals = Vec::new();
        let mut refused =
            |what: &str, reason: String| refusals.push(format!("its {what}: {reason}"));
        let path = self
            .0
            .first_page(&format!("/commits/{}/check-runs", encoded(commit)));
        let pages = unless_refused(self.0.api.pages::<CheckRuns>(&path).await)?;
        let pages = pages
            .map_err(|reason| refused("check runs", reason))
            .unwrap_or_default();
        let workflows = unless_refused(self.0.workflow_runs(commit).await)?;
        let workflows = workflows
            .map_err(|reason| refused("workflows", reason))
            .unwrap_or_default();
        let statuses = unless_refused(self.0.statuses(commit).await)?;
        let mut checks = statuses
            .map_err(|reason| refused("statuses", reason))
            .unwrap_or_default();

        // A workflow that was started again on the same commit leaves its earlier run behind.
        let is_superseded = |run: &&Job| {
            let is_the_same = |other: &&Job| other.name == run.name && other.event == run.event;
            workflows
                .iter()
                .filter(is_the_same)
                .any(|other| other.id > run.id)
        };
        let (superseded, mut current): (Vec<&Job>, Vec<&Job>) =
            workflows.iter().partition(is_superseded);
        for CheckRun {
            job,
            check_suite,
            output,
        } in pages.iter().flat_map(|page| &page.check_runs)
        {
            let suite = check_suite.as_ref().map(|suite| suite.id);
            let is_of_it = |run: &&Job| suite.is_some() && run.check_suite_id == suite;
            if superseded.iter().any(is_of_it) {
                continue;
            }
            // A workflow that still runs may have jobs that are yet to start.
            current.retain(|run| !is_of_it(run) || run.is_running());
            checks.push(
                job.check(
                    output
                        .summary
                        .as_ref()
                        .or(output.title.as_ref())
                        .map_or("", String::as_str),
                ),
            );
        }
        // An invalid workflow makes no check run, and a fine-grained token can read none.
        checks.extend(current.into_iter().map(|run| run.check("")));
        Ok(Ci {
            checks,
            unreadable: refusals.into_iter().next(),
        })
    }

    async fn line_comments(&self, number: u64, reviews: &[u64]) -> Result<Vec<Posted>> {
        let mut comments: Vec<Posted> = self.0.list(&format!("/pulls/{number}/comments")).await?;
        comments.retain(|comment| {
            comment
                .pull_request_review_id
                .is_none_or(|id| reviews.contains(&id))
        });
        for comment in &mut comments {
            comment.thread = Some(comment.in_reply_to_id.unwrap_or(comment.id).to_string());
            comment.line = comment.line.or(comment.original_line);
        }
        Ok(comments)
    }

    async fn resolved_threads(&self, number: u64) -> Result<BTreeSet<String>> {
        let threads = self.items(THREADS, "reviewThreads", number).await?;
        let resolved = threads.iter().filter(|thread| thread["isResolved"] == true);
        let ids =
            resolved.filter_map(|thread| thread["comments"]["nodes"][0]["fullDatabaseId"].as_str());
        Ok(ids.map(str::to_owned).collect())
    }

    async fn writers(&self, number: u64, logins: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let mut writers = BTreeSet::new();
        for login in logins {
            let Some(may_write) = self.0.has_write_permission(login).await? else {
                let reviews = self.items(REVIEWERS, "reviews", number).await?;
                let by_writers = reviews
                    .iter()
                    .filter(|review| review["authorCanPushToRepository"] == true);
                let people = by_writers
                    .map(|review| &review["author"])
                    .filter(|author| author["__typename"] == "User");
                return Ok(people
                    .filter_map(|author| Some(author["login"].as_str()?.to_owned()))
                    .collect());
            };
            writers.extend(may_write.then(|| login.clone()));
        }
        Ok(writers)
    }

    fn marks_bots(&self) -> bool {
        true
    }

    fn reply_path(&self, number: u64, comment: &Comment) -> Option<String> {
        Some(format!(
            "/pulls/{number}/comments/{}/replies",
            comment.thread.as_ref()?
        ))
    }
}
