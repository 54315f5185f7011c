//! What people and CI do to the stand-in's pull requests.

use serde_json::{Value, json};

use super::pulls::{Check, FORK, Review};
use super::{Github, TOKEN, pull_shapes};
use crate::support::World;
use crate::support::forge::{Forge, Team, USER};

impl Github {
    pub fn team(&self) -> Team {
        let mut world = World::new().with_scripts();
        world.set("GITHUB_TOKEN", TOKEN);
        world.sh("git init -q --bare -b main ~/forge/acme/api.git");
        self.server().service.pulls.folder = world.path("forge");
        let url = world.path("forge/acme/api.git");
        Team::new(world, Box::new(self.clone()), url.to_str().unwrap())
    }

    pub fn add_review(&self, review: Review) {
        let repos = &mut self.server().service;
        let at = repos.now();
        repos.pulls.reviews.push(Review { at, ..review });
    }
}

impl Forge for Github {
    fn keys(&self) -> String {
        format!("api_url: '{}'", self.server().service.base)
    }

    fn pull(&self, number: usize) -> Value {
        let repos = &self.server().service;
        let pull = repos.pulls.numbered(number);
        pull.map(|pull| pull_shapes::pull(repos, pull))
            .unwrap_or_default()
    }

    fn open(&self, head: &str, base: &str, title: &str) {
        let (status, _) = self
            .server()
            .service
            .open_pull(&json!({ "head": head, "base": base, "title": title }));
        assert_eq!(status, 201);
    }

    fn set_check(&self, commit: &str, name: &str, state: &str) {
        let checks = &mut self.server().service.pulls.checks;
        checks.retain(|check| check.commit != commit || check.name != name);
        checks.push(Check {
            commit: commit.to_owned(),
            name: name.to_owned(),
            state: state.to_owned(),
            is_a_job: name == "tests",
        });
    }

    fn comment(&self, number: usize, author: &str, text: &str) {
        let repos = &mut self.server().service;
        repos.comment(repos.pulls.numbered(number).unwrap().at, author, text);
    }

    fn review(&self, number: usize, author: &str, line: usize, text: &str) {
        self.add_review(Review {
            number,
            author: author.to_owned(),
            state: "COMMENTED",
            comment: Some((line, text.to_owned())),
            ..Review::default()
        });
    }

    fn said_by_user(&self, number: usize) -> Vec<String> {
        let repos = &self.server().service;
        let reviews = repos
            .pulls
            .reviews
            .iter()
            .filter(|review| review.number == number && review.author == USER);
        let comments = repos
            .comments
            .iter()
            .filter(|comment| comment.number == number && comment.author == USER);
        let on_lines = reviews.filter_map(|review| Some(review.comment.clone()?.1));
        on_lines
            .chain(comments.map(|comment| comment.body.clone()))
            .collect()
    }

    fn merge(&self, number: usize, style: &str, deletes_branch: bool) {
        let repos = &mut self.server().service;
        let pull = repos.pulls.numbered(number).unwrap().clone();
        let (base, head) = (&pull.base, repos.pulls.head_of(&pull, true));
        let how = match style {
            "squash" => format!("git merge -q --squash {head} >&2; git commit -qm Merged."),
            "rebase" => format!("git rebase -qf {base} {head}"),
            _ => format!("git merge -q --no-ff -m Merged. {head} >&2"),
        };
        let merged_as = repos.pulls.try_sh(&format!(
            "git worktree add -q --detach ../merging {base}; cd ../merging; {how}
            git branch -qf {base}; git rev-parse HEAD; cd ../api.git; git worktree remove ../merging"
        ));
        assert!(merged_as.is_some(), "pull request {number} does not merge");
        repos.issues[pull.at].is_open = false;
        for other in &mut repos.pulls.all {
            if other.number == number {
                other.merged_as = merged_as.clone();
            } else if deletes_branch && other.base == pull.head && other.merged_as.is_none() {
                other.base = base.clone();
            }
        }
        if deletes_branch {
            repos.pulls.try_sh(&format!("git branch -D {}", pull.head));
        }
    }

    fn set_open(&self, number: usize, is_open: bool) {
        let repos = &mut self.server().service;
        let at = repos.pulls.numbered(number).unwrap().at;
        repos.issues[at].is_open = is_open;
    }

    fn fork(&self) -> String {
        let pulls = &self.server().service.pulls;
        pulls
            .try_sh(&format!("git clone -q --bare . ../../{FORK}.git"))
            .unwrap();
        pulls
            .folder
            .join(format!("{FORK}.git"))
            .display()
            .to_string()
    }
}
