//! The stand-in's endpoints.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Instant;

use serde_json::{Value, json};

use super::repos::{Issue, Repos};
use super::{REPOS, TOKEN, shapes};
use crate::support::faults::{LAG, Service};
use crate::support::http::{Request, Response};
use crate::support::text;

/// Whatever size is asked for.
const PAGE: usize = 3;

type Query = BTreeMap<String, String>;

impl Service for Repos {
    fn answer(&mut self, request: &Request, at: Instant) -> Response {
        if let Some((headers, message)) = self.limit.take() {
            return Response {
                headers,
                ..self.error(403, message)
            };
        }
        if let Some(response) = self.download(request) {
            return response;
        }
        if request.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
            return self.error(401, "Bad credentials");
        }
        let url = url::Url::parse(&self.base)
            .unwrap()
            .join(&request.path)
            .unwrap();
        let (address, mut query) = (
            url[..url::Position::AfterPath].to_owned(),
            Query::from_iter(url.query_pairs().into_owned()),
        );
        if address == format!("{}/graphql", self.base.trim_end_matches("/v3")) {
            return self.graphql(&request.body);
        }
        let mut path = address
            .strip_prefix(&self.base)
            .unwrap_or_default()
            .to_owned();
        for (id, repo) in REPOS.iter().enumerate() {
            path = path.replace(&format!("/repositories/{id}"), &format!("/repos/{repo}"));
        }
        let after = query
            .remove("after")
            .map_or(0, |after| after.parse().unwrap());
        if let Some(response) = self.instead(request, &path, after) {
            return response;
        }
        let (status, mut body) = self.route(request, &path, &query);
        if request.method != "GET" {
            self.history.push((at, self.issues.clone()));
        }
        let next = self
            .cut_to_page(&mut body, &path, &query, after)
            .filter(|_| request.method == "GET");
        let mut response = Response::json(status, &body);
        let etag = format!(
            "W/\"{}\"",
            BuildHasherDefault::<DefaultHasher>::new().hash_one((&response.body, &next))
        );
        self.exchanges.push(json!({
            "method": request.method, "path": path, "query": query, "headers": request.headers, "body": request.body,
            "status": status, "reply": body,
        }));
        if request.headers.get("if-none-match") == Some(&etag) {
            return Response {
                status: 304,
                headers: vec![],
                body: String::new(),
            };
        }
        let scopes = self
            .scopes
            .map(|scopes| ("x-oauth-scopes".into(), scopes.into()));
        response.headers.extend(scopes);
        self.spent += 1;
        response
            .headers
            .extend((status == 200).then(|| ("etag".into(), etag)));
        response.headers.extend(next.map(|next| {
            (
                "link".into(),
                format!(r#"<{}>; rel="first", <{next}>; rel="next""#, self.base),
            )
        }));
        response
    }

    fn error(&self, status: u16, message: &str) -> Response {
        Response::json(status, &problem(status, message).1)
    }
}

pub fn problem(status: u16, message: &str) -> (u16, Value) {
    (
        status,
        json!({ "message": message, "documentation_url": "https://docs.github.com/rest" }),
    )
}

impl Repos {
    /// A redirect or a refusal that comes before the endpoint itself.
    fn instead(&mut self, request: &Request, path: &str, depth: usize) -> Option<Response> {
        let is_a_write = request.method != "GET";
        let with = |mut response: Response, header: &str, value: String| {
            response.headers.push((header.into(), value));
            Some(response)
        };
        if let Some(name) = self.former_name
            && let Some((_, rest)) = request.path.split_once(&format!("/repos/{name}"))
        {
            let moved = self.error(if is_a_write { 307 } else { 301 }, "Moved Permanently");
            return with(
                moved,
                "location",
                format!("{}/repositories/0{rest}", self.base),
            );
        }
        if let Some(job) = path
            .strip_suffix("/logs")
            .and_then(|path| path.rsplit('/').next())
        {
            return with(
                self.error(302, ""),
                "location",
                format!("{}/download/{job}", self.base),
            );
        }
        if self.pulls.refused.iter().any(|part| path.contains(part)) {
            return Some(self.error(403, "Resource not accessible by personal access token"));
        }
        if is_a_write && self.is_read_only {
            let refused = self.error(403, "Resource not accessible by personal access token");
            return with(
                refused,
                "x-accepted-github-permissions",
                "issues=write; pull_requests=write".into(),
            );
        }
        if self.max_depth.is_some_and(|limit| depth >= limit) && path.ends_with("/issues/comments")
        {
            return Some(self.error(422, "Pagination is limited for this resource."));
        }
        let comment = request.body["body"].as_str().unwrap_or_default();
        self.too_quick.take_if(|text| comment.contains(*text))?;
        let error = json!({ "resource": "IssueComment", "code": "unprocessable", "message": "was submitted too quickly" });
        Some(Response::json(
            422,
            &json!({ "message": "Validation Failed", "errors": [error] }),
        ))
    }

    /// Returns the next page's URL, which names the repo by its id and has a cursor.
    fn cut_to_page(
        &self,
        body: &mut Value,
        path: &str,
        query: &Query,
        after: usize,
    ) -> Option<String> {
        let items = body.as_array_mut().filter(|_| !path.contains("/labels"))?;
        let has_more = items.len() > after + PAGE;
        *items = items.iter().skip(after).take(PAGE).cloned().collect();
        let rest = |(id, repo)| Some((id, path.strip_prefix(&format!("/repos/{repo}"))?));
        let (id, rest) = REPOS
            .iter()
            .enumerate()
            .find_map(rest)
            .filter(|_| has_more)?;
        let mut next = url::Url::parse(&format!("{}/repositories/{id}{rest}", self.base)).unwrap();
        next.query_pairs_mut()
            .extend_pairs(query)
            .append_pair("after", &(after + PAGE).to_string());
        Some(next.into())
    }

    fn route(&mut self, request: &Request, path: &str, query: &Query) -> (u16, Value) {
        let decoded = |part: &str| {
            url::form_urlencoded::parse(part.as_bytes())
                .map(|(text, _)| text)
                .collect()
        };
        let parts: Vec<String> = path.split('/').skip(1).map(decoded).collect();
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        if let Some(answer) = self.on_pulls(&request.method, &parts, query, &request.body) {
            return answer;
        }
        let ["repos", owner, name, ref rest @ ..] = parts[..] else {
            return problem(404, "Not Found");
        };
        let (repo, body, viewer) = (
            &format!("{owner}/{name}"),
            &request.body,
            &self.viewer.clone(),
        );
        if body["body"]
            .as_str()
            .is_some_and(|text| text.chars().count() > 65_536)
        {
            return problem(422, "Body is too long (maximum is 65536 characters)");
        }
        match (&request.method[..], rest) {
            _ if !REPOS.contains(&&repo[..]) => problem(404, "Not Found"),
            ("GET", []) => (200, shapes::repo(self, repo)),
            ("GET", ["collaborators", login, "permission"]) if !login.ends_with("[bot]") => {
                let role = self.roles.get(*login).copied().unwrap_or("read");
                let permission = role.replace("triage", "read").replace("maintain", "write");
                let mut user = shapes::user(login);
                user["role_name"] = json!(role);
                (
                    200,
                    json!({ "permission": permission, "role_name": role, "user": user }),
                )
            }
            ("GET", ["issues"]) => (200, self.list(repo, query)),
            ("POST", ["issues"]) => {
                let at = self.open(repo, viewer, text(&body["title"]), body["body"].as_str());
                self.add_labels(at, body);
                (201, shapes::issue(&self.issues[at]))
            }
            ("GET", ["issues", "comments"]) => {
                let since = query.get("since").map_or_else(Default::default, |time| {
                    time.parse::<jiff::Timestamp>().unwrap()
                });
                let mut comments = self.comments_of(|issue| issue.repo == *repo, since);
                if query["direction"] == "desc" {
                    comments.reverse();
                }
                (200, comments.into())
            }
            (method, ["issues", number, rest @ ..]) => match self.position(repo, number) {
                None => problem(404, "Not Found"),
                Some(at) => match self.issues[at].gone {
                    Some(status) => problem(status, "This issue is not here"),
                    None => self.on_issue(method, at, rest, body),
                },
            },
            _ => problem(404, "Not Found"),
        }
    }

    fn on_issue(&mut self, method: &str, at: usize, rest: &[&str], body: &Value) -> (u16, Value) {
        let (viewer, Issue { repo, number, .. }) = (&self.viewer.clone(), self.issues[at].clone());
        match (method, rest) {
            ("GET" | "PATCH", []) => {
                self.change(at, viewer, body);
                (200, shapes::issue(&self.issues[at]))
            }
            ("GET", ["events"]) => (200, shapes::events(&self.issues[at]).into()),
            ("GET", ["comments"]) => (
                200,
                self.comments_of(
                    |issue| issue.repo == repo && issue.number == number,
                    Default::default(),
                )
                .into(),
            ),
            ("GET", ["dependencies", "blocked_by"]) => {
                let blockers = self.issues[at].blockers.iter();
                (
                    200,
                    blockers
                        .map(|at| shapes::issue(&self.issues[*at]))
                        .collect(),
                )
            }
            ("POST", ["comments"]) if self.issues[at].is_locked => {
                problem(403, "Unable to create comment because issue is locked.")
            }
            ("POST", ["comments"]) => {
                let comment = self.comment(at, viewer, text(&body["body"]));
                (201, shapes::comment(self, &comment))
            }
            ("POST", ["labels"]) => {
                self.add_labels(at, body);
                (200, shapes::labels(&self.issues[at]))
            }
            ("DELETE", ["labels", name]) if self.label(at, viewer, name, false) => {
                (200, shapes::labels(&self.issues[at]))
            }
            _ => problem(404, "Not Found"),
        }
    }

    /// Those from an account without write access are dropped, with no word of it.
    fn add_labels(&mut self, at: usize, body: &Value) {
        let viewer = self.viewer.clone();
        let may_write = viewer.ends_with("[bot]") || self.roles.get(&viewer) == Some(&"write");
        for name in body["labels"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|_| may_write)
        {
            self.label(at, &viewer, text(name), true);
        }
    }

    fn list(&self, repo: &str, query: &Query) -> Value {
        let shown = self
            .history
            .iter()
            .rfind(|(at, _)| at.elapsed() >= LAG)
            .map_or(&[][..], |(_, issues)| issues);
        let fits = |issue: &&Issue| {
            let has = |wanted: &String| {
                issue
                    .labels
                    .iter()
                    .any(|label| label.eq_ignore_ascii_case(wanted))
            };
            (issue.repo == repo && issue.gone.is_none() && query.get("labels").is_none_or(has))
                && (query["state"] == "all" || issue.is_open == (query["state"] == "open"))
        };
        let mut issues: Vec<Value> = shown.iter().filter(fits).map(shapes::issue).collect();
        if query["direction"] == "desc" {
            issues.reverse();
        }
        issues.into()
    }

    fn comments_of(
        &self,
        is_wanted: impl Fn(&Issue) -> bool,
        since: jiff::Timestamp,
    ) -> Vec<Value> {
        let is_shown = |repo: &str, number: usize| {
            self.position(repo, &number.to_string())
                .is_some_and(|at| self.issues[at].gone.is_none() && is_wanted(&self.issues[at]))
        };
        let comments = self
            .comments
            .iter()
            .filter(|comment| comment.at >= since && is_shown(&comment.repo, comment.number));
        comments
            .map(|comment| shapes::comment(self, comment))
            .collect()
    }

    fn graphql(&mut self, body: &Value) -> Response {
        if !self.has_graphql {
            return self.error(404, "Not Found");
        }
        if let Some(errors) = &self.graphql_errors {
            return Response::json(200, &json!({ "errors": errors }));
        }
        let variables = &body["variables"];
        let data = if variables["number"].is_null() {
            json!({ "viewer": { "login": self.viewer } })
        } else if text(&body["query"]).contains("pullRequest") {
            self.spent += 1;
            self.pulls.graphql(body, &self.roles)
        } else {
            let repo = format!("{}/{}", text(&variables["owner"]), text(&variables["name"]));
            // GraphQL follows a rename by itself.
            let repo = if self.former_name == Some(&repo) {
                REPOS[0].to_owned()
            } else {
                repo
            };
            let edits = &self.issues[self
                .position(&repo, &variables["number"].to_string())
                .unwrap()]
            .edits;
            let node = |(login, at): &(String, _)| {
                let editor = json!({ "__typename": shapes::user(login)["type"], "login": login.trim_end_matches("[bot]") });
                json!({ "editedAt": at, "editor": editor })
            };
            let nodes: Value = edits.iter().rev().take(100).map(node).collect();
            let edits = json!({ "pageInfo": { "hasNextPage": edits.len() > 100 }, "nodes": nodes });
            json!({ "repository": { "issue": { "userContentEdits": edits } } })
        };
        self.exchanges
            .push(json!({ "path": "graphql", "body": body, "reply": data }));
        Response::json(200, &json!({ "data": data }))
    }
}
