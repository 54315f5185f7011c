//! A stand-in for GitHub's API on loopback, as awkward as the service: lists lag and hold pull
//! requests, pages are short, times are cut to the second, and events come in no helpful order.

mod forge;
mod pull_shapes;
pub mod pulls;
pub mod repos;
mod routes;
mod shapes;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use jiff::SignedDuration;
use serde_json::json;

use self::repos::{Issue, Repos};
use super::faults::{Fault, LAG, QUICK_API, Server};
use super::{World, run};

pub const TOKEN: &str = "made-up-github-token";
pub const REPOS: [&str; 2] = ["acme/api", "acme/web"];
/// The token's account.
pub const WORKER: &str = "worker";
pub const MAINTAINER: &str = "maintainer";
/// May apply labels, and no more.
pub const TRIAGER: &str = "triager";
pub const STRANGER: &str = "stranger";
pub const READY: &str = "agent:ready";

#[derive(Clone)]
pub struct Github {
    server: Arc<Mutex<Server<Repos>>>,
}

impl Github {
    pub fn new() -> Self {
        let roles = [
            (WORKER, "write"),
            (MAINTAINER, "maintain"),
            (TRIAGER, "triage"),
        ];
        let roles = roles.map(|(login, role)| (login.to_owned(), role)).into();
        let (url, server) = Server::start(Repos {
            viewer: WORKER.into(),
            roles,
            has_graphql: true,
            ..Repos::default()
        });
        server.lock().unwrap().service.base = url;
        Self { server }
    }

    pub fn server(&self) -> MutexGuard<'_, Server<Repos>> {
        self.server.lock().unwrap()
    }

    pub fn fail(&self, request: &str, fault: Fault) {
        self.server().planned.push((request.into(), fault));
    }

    /// Makes a change as of `minutes` ago, which lists show at once.
    pub fn earlier<T>(&self, minutes: i64, change: impl FnOnce(&mut Repos) -> T) -> T {
        let repos = &mut self.server().service;
        repos.ago = SignedDuration::from_mins(minutes);
        let changed = change(repos);
        (repos.ago, repos.history) = (
            SignedDuration::ZERO,
            vec![(Instant::now() - LAG, repos.issues.clone())],
        );
        changed
    }

    /// An issue of `acme/api` that was opened and then labelled a while ago. Returns its place in
    /// the list of all.
    pub fn labelled(&self, title: &str, author: &str, labeller: &str) -> usize {
        let at = self.earlier(20, |repos| {
            repos.open(REPOS[0], author, title, Some("The details."))
        });
        self.earlier(10, |repos| repos.label(at, labeller, READY, true));
        at
    }

    /// Returns its id.
    pub fn ready(&self, title: &str) -> String {
        let issue = self.issue(self.labelled(title, MAINTAINER, MAINTAINER));
        format!("{}#{}", issue.repo, issue.number)
    }

    pub fn issue(&self, at: usize) -> Issue {
        self.server().service.issues[at].clone()
    }

    pub fn comments(&self) -> Vec<String> {
        self.server()
            .service
            .comments
            .iter()
            .map(|comment| comment.body.clone())
            .collect()
    }

    /// An entry for `orgs`, with these further keys.
    pub fn org(&self, name: &str, keys: &str) -> String {
        let repos = if keys.contains("repos:") {
            ""
        } else {
            "repos: [acme/api],"
        };
        format!(
            "{{ name: {name}, tracker: github, api_url: '{}', {QUICK_API}, {repos} {keys} }}",
            self.server().service.base
        )
    }

    /// Holds each request so far, and its reply, against GitHub's own descriptions of its API.
    pub fn check_against_spec(&self) -> Result<(), String> {
        let world = World::empty();
        world.write(
            "exchanges.json",
            json!(self.server().service.exchanges).to_string(),
        );
        let mut node = world.node("github-spec.mjs");
        let ran = run(node.arg("exchanges.json"));
        if ran.code == Some(0) {
            Ok(())
        } else {
            Err(ran.stderr)
        }
    }
}

impl World {
    /// Puts the org `acme`, with these further keys, on GitHub.
    pub fn on_github(&mut self, keys: &str) -> Github {
        let github = Github::new();
        self.set("GITHUB_TOKEN", TOKEN);
        self.configure(&format!("orgs: [{}]", github.org("acme", keys)));
        github
    }
}
