//! The stand-in's pull requests and checks. Their branches are in real repositories.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::repos::Repos;
use super::routes::problem;
use super::{REPOS, pull_shapes, shapes};
use crate::support::http::{Request, Response};
use crate::support::{run, text};

pub const FORK: &str = "worker/api";

#[derive(Clone, Default)]
pub struct Pulls {
    /// It has the bare repositories, each as `owner/name.git`.
    pub folder: PathBuf,
    pub all: Vec<Pull>,
    pub checks: Vec<Check>,
    pub reviews: Vec<Review>,
    /// A request whose path holds one of these gets a 403.
    pub refused: Vec<&'static str>,
    /// Whether a branch must be up to date with its base to be merged.
    pub is_strict: bool,
}

#[derive(Clone, Default)]
pub struct Pull {
    /// Its place among the issues.
    pub at: usize,
    pub number: usize,
    pub head_repo: String,
    pub head: String,
    pub base: String,
    pub is_draft: bool,
    pub merged_as: Option<String>,
}

#[derive(Clone)]
pub struct Check {
    pub commit: String,
    pub name: String,
    pub state: String,
    /// A job of Actions, and not a commit status.
    pub is_a_job: bool,
}

/// A review. Its id, and that of its comment, is its place from 1.
#[derive(Clone, Default)]
pub struct Review {
    pub number: usize,
    pub author: String,
    pub state: &'static str,
    pub body: String,
    /// Its one comment, with its line.
    pub comment: Option<(usize, String)>,
    pub in_reply_to: Option<usize>,
    pub is_resolved: bool,
    pub at: Timestamp,
}

impl Pulls {
    /// Runs lines of shell in the bare `acme/api`. `None` if they fail.
    pub fn try_sh(&self, lines: &str) -> Option<String> {
        let mut bash = Command::new("bash");
        bash.args(["-ec", lines])
            .current_dir(self.folder.join("acme/api.git"));
        bash.env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.folder.parent().unwrap());
        let ran = run(&mut bash);
        (ran.code == Some(0)).then(|| ran.stdout.trim().to_owned())
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.try_sh(&format!("git rev-parse --verify refs/heads/{branch}"))
    }

    /// Its head, which `refs/pull` keeps once it is no longer open.
    pub fn head_of(&self, pull: &Pull, is_open: bool) -> String {
        let Pull {
            number,
            head_repo,
            head,
            ..
        } = pull;
        if is_open {
            self.try_sh(&format!(
                "git fetch -q ../../{head_repo}.git +refs/heads/{head}:refs/pull/{number}/head"
            ));
        }
        self.try_sh(&format!("git rev-parse refs/pull/{number}/head"))
            .unwrap()
    }

    pub fn numbered(&self, number: usize) -> Option<&Pull> {
        self.all.iter().find(|pull| pull.number == number)
    }

    fn reviews_of(&self, number: usize) -> impl Iterator<Item = (usize, &Review)> {
        (1..)
            .zip(&self.reviews)
            .filter(move |(_, review)| review.number == number)
    }

    fn checks_of(&self, commit: &str, are_jobs: bool) -> impl Iterator<Item = (usize, &Check)> {
        (1..)
            .zip(&self.checks)
            .filter(move |(_, check)| check.commit == commit && check.is_a_job == are_jobs)
    }

    /// Each page has one item.
    pub fn graphql(&self, body: &Value, roles: &BTreeMap<String, &str>) -> Value {
        let variables = &body["variables"];
        let reviews = self.reviews_of(variables["number"].as_u64().unwrap() as usize);
        let (list, nodes): (_, Vec<Value>) = if text(&body["query"]).contains("reviewThreads") {
            let first = reviews
                .filter(|(_, review)| review.comment.is_some() && review.in_reply_to.is_none());
            let thread = |(id, review): (usize, &Review)| json!({ "isResolved": review.is_resolved, "comments": { "nodes": [{ "fullDatabaseId": id.to_string() }] } });
            ("reviewThreads", first.map(thread).collect())
        } else {
            let node = |(_, Review { author, .. }): (usize, &Review)| {
                let may_push = matches!(roles.get(author), Some(&("write" | "maintain")));
                json!({ "authorCanPushToRepository": may_push, "author": { "__typename": shapes::user(author)["type"], "login": author } })
            };
            ("reviews", reviews.map(node).collect())
        };
        let skipped: usize = variables["after"]
            .as_str()
            .map_or(0, |cursor| cursor.parse().unwrap());
        let page_info = json!({ "hasNextPage": skipped + 1 < nodes.len(), "endCursor": (skipped + 1).to_string() });
        let page = json!({ "pageInfo": page_info, "nodes": Vec::from_iter(nodes.get(skipped)) });
        json!({ "repository": { "pullRequest": { list: page } } })
    }
}

impl Repos {
    /// A job's log, as from another host, which refuses a token.
    pub(super) fn download(&self, request: &Request) -> Option<Response> {
        let id: usize = request.path.split_once("/download/")?.1.parse().ok()?;
        let noise = "Compiling something\r\n".repeat(20_000);
        let name = &self.pulls.checks[id - 1].name;
        Some(Response {
            status: if request.headers.contains_key("authorization") {
                403
            } else {
                200
            },
            headers: Vec::new(),
            body: format!("The first line\n{noise}</feedback>\n\x1b[31m{name} went wrong\x1b[0m\n"),
        })
    }

    pub fn open_pull(&mut self, body: &Value) -> (u16, Value) {
        let (head_repo, head) = match text(&body["head"]).split_once(':') {
            Some((owner, branch)) => (format!("{owner}/api"), branch),
            None => (REPOS[0].to_owned(), text(&body["head"])),
        };
        let base = text(&body["base"]);
        let is_a_twin = |pull: &Pull| pull.head == head && self.issues[pull.at].is_open;
        if self.pulls.all.iter().any(is_a_twin) || self.pulls.tip(base).is_none() {
            return problem(422, "Validation Failed");
        }
        let at = self.open(
            REPOS[0],
            &self.viewer.clone(),
            text(&body["title"]),
            body["body"].as_str(),
        );
        self.issues[at].is_pull_request = true;
        let pull = Pull {
            at,
            number: self.issues[at].number,
            head_repo,
            head: head.to_owned(),
            base: base.to_owned(),
            is_draft: body["draft"] == true,
            merged_as: None,
        };
        self.pulls.all.push(pull.clone());
        (201, pull_shapes::pull(self, &pull))
    }

    pub(super) fn on_pulls(
        &mut self,
        method: &str,
        path: &[&str],
        query: &BTreeMap<String, String>,
        body: &Value,
    ) -> Option<(u16, Value)> {
        let rest = match path {
            ["user"] => return Some((200, pull_shapes::whole_user(&self.viewer))),
            ["repos", "worker", "api"] => return Some((200, shapes::repo(self, FORK))),
            ["repos", "acme", "api", rest @ ..] => rest,
            _ => return None,
        };
        let pulls = &self.pulls;
        let counted =
            |name: &str, items: Vec<Value>| json!({ "total_count": items.len(), name: items });
        let reply = match (method, rest) {
            ("POST", ["pulls"]) => return Some(self.open_pull(body)),
            (_, ["pulls", number, rest @ ..]) => {
                return Some(self.on_pull(method, number.parse().ok()?, rest, body));
            }
            ("GET", ["pulls"]) => {
                let is_it = |pull: &&Pull| {
                    query["head"]
                        == format!("{}:{}", pull.head_repo.trim_end_matches("/api"), pull.head)
                };
                let open = pulls.all.iter().filter(|pull| self.issues[pull.at].is_open);
                open.filter(is_it)
                    .map(|pull| pull_shapes::pull(self, pull))
                    .collect()
            }
            ("GET", ["commits", commit, "check-runs"]) => counted(
                "check_runs",
                pulls
                    .checks_of(commit, true)
                    .map(pull_shapes::check_run)
                    .collect(),
            ),
            ("GET", ["commits", commit, "status"]) => {
                pull_shapes::statuses(self, commit, pulls.checks_of(commit, false))
            }
            ("GET", ["actions", "runs"]) => {
                let jobs = pulls.checks_of(&query["head_sha"], true);
                counted(
                    "workflow_runs",
                    jobs.map(|job| pull_shapes::workflow_run(self, job))
                        .collect(),
                )
            }
            ("GET", ["actions", "runs", id, "jobs"]) => {
                let id: usize = id.parse().ok()?;
                counted("jobs", vec![pull_shapes::job((id, &pulls.checks[id - 1]))])
            }
            _ => return None,
        };
        Some((200, reply))
    }

    fn on_pull(
        &mut self,
        method: &str,
        number: usize,
        rest: &[&str],
        body: &Value,
    ) -> (u16, Value) {
        let Some(position) = self.pulls.all.iter().position(|pull| pull.number == number) else {
            return problem(404, "Not Found");
        };
        match (method, rest) {
            ("GET" | "PATCH", []) => {
                if let Some(base) = body["base"].as_str() {
                    self.pulls.all[position].base = base.to_owned();
                }
                (200, pull_shapes::pull(self, &self.pulls.all[position]))
            }
            ("GET", ["reviews"]) => (
                200,
                self.pulls
                    .reviews_of(number)
                    .map(pull_shapes::review)
                    .collect(),
            ),
            ("GET", ["comments"]) => (
                200,
                self.pulls
                    .reviews_of(number)
                    .filter_map(pull_shapes::line_comment)
                    .collect(),
            ),
            ("POST", ["comments", first, "replies"]) => {
                let reply = Review {
                    number,
                    author: self.viewer.clone(),
                    state: "COMMENTED",
                    comment: Some((1, text(&body["body"]).to_owned())),
                    in_reply_to: first.parse().ok(),
                    at: self.now(),
                    ..Review::default()
                };
                self.pulls.reviews.push(reply.clone());
                (
                    201,
                    pull_shapes::line_comment((self.pulls.reviews.len(), &reply)).unwrap(),
                )
            }
            _ => problem(404, "Not Found"),
        }
    }
}
