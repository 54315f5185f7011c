//! A team's forge, as its people and its CI use it. The checkout `api` is a clone of its repository `acme/api`.

use serde_json::Value;

use super::{IN_WORKTREES, Ran, World, text};

/// The person whose worker it is. They may write, and administer nothing.
pub const USER: &str = "worker";
pub const COLLEAGUE: &str = "maintainer";
pub const STRANGER: &str = "stranger";

pub trait Forge {
    /// The keys of `pull_requests` that lead here.
    fn keys(&self) -> String;
    /// The pull request, as the API gives it.
    fn pull(&self, number: usize) -> Value;
    fn open(&self, head: &str, base: &str, title: &str);
    /// `state` is `success`, `failure` or `pending`.
    fn set_check(&self, commit: &str, name: &str, state: &str);
    fn comment(&self, number: usize, author: &str, text: &str);
    /// A review with one comment, on a line of the file `lines`.
    fn review(&self, number: usize, author: &str, line: usize, text: &str);
    /// All that [`USER`] has written on it.
    fn said_by_user(&self, number: usize) -> Vec<String>;
    /// `style` is `squash`, `rebase` or `merge`. Deleting the branch points the pull requests into it at its base.
    fn merge(&self, number: usize, style: &str, deletes_branch: bool);
    fn set_open(&self, number: usize, is_open: bool);
    /// Forks the repository for [`USER`], and returns the fork's URL.
    fn fork(&self) -> String;
}

pub struct Team {
    pub world: World,
    pub forge: Box<dyn Forge>,
}

impl Team {
    /// Moves the checkout's remote to `url`, of which a colleague makes a clone.
    pub fn new(world: World, forge: Box<dyn Forge>, url: &str) -> Self {
        let url = shlex::try_quote(url).unwrap();
        world.sh(&format!("git remote set-url origin {url}; git push -qu origin main; git clone -q {url} ~/colleague"));
        let team = Self { world, forge };
        team.configure("", "");
        team
    }

    /// With further keys for `pull_requests`, and for the org.
    pub fn configure(&self, keys: &str, of_org: &str) {
        let quiet = if keys.contains("quiet") {
            ""
        } else {
            "quiet_seconds: 0,"
        };
        let isolation = if of_org.contains("isolation") {
            ""
        } else {
            &format!("{IN_WORKTREES},")
        };
        let forge = self.forge.keys();
        self.world.set_org(&format!(
            "{isolation} pull_requests: {{ {forge}, {quiet} {keys} }}, {of_org}"
        ));
    }

    /// Has a task run, and opens its pull request.
    #[track_caller]
    pub fn propose(&self, arguments: &str, lines: &str) -> String {
        let id = self.world.did(arguments, lines);
        self.world.run(&format!("task accept {id} --pr")).ok();
        id
    }

    /// Runs lines of shell in the colleague's clone, after a fetch.
    #[track_caller]
    pub fn as_colleague(&self, lines: &str) -> String {
        self.world
            .sh(&format!("cd ~/colleague; git fetch -qp; {lines}"))
    }

    #[track_caller]
    pub fn colleague_pushes(&self, branch: &str, lines: &str) {
        self.as_colleague(&format!(
            "git checkout -q --detach origin/{branch}; {lines}
            git add -A; git commit -qm 'By a colleague'; git push -q origin HEAD:refs/heads/{branch}"
        ));
    }

    pub fn tip(&self, branch: &str) -> String {
        self.as_colleague(&format!("git rev-parse origin/{branch}"))
            .trim()
            .to_owned()
    }

    pub fn check(&self, branch: &str, state: &str) {
        self.forge.set_check(&self.tip(branch), "tests", state);
    }

    /// The lines that the pull request shows as added and removed, as `+new -old`.
    pub fn shown_by(&self, number: usize) -> String {
        let pull = self.forge.pull(number);
        let [base, head] = ["base", "head"].map(|end| text(&pull[end]["ref"]));
        let lines = self.as_colleague(&format!(
            "git diff origin/{base}...origin/{head} | grep '^[+-][^+-]'"
        ));
        lines.lines().collect::<Vec<_>>().join(" ")
    }

    /// One pass of the worker. Returns how many sessions it started.
    #[track_caller]
    pub fn night(&self) -> usize {
        let before = self.world.calls().len();
        let Ran {
            code, stderr: said, ..
        } = self.world.run("once");
        // A flagged run makes it 3.
        assert!(matches!(code, Some(0 | 3)), "{said}");
        assert!(!said.contains("is not followed"), "{said}");
        self.world.calls().len() - before
    }

    pub fn last_prompt(&self) -> String {
        self.world.calls().pop().unwrap().prompt
    }

    /// The task's stage, and the state of its change.
    pub fn state(&self, id: &str) -> String {
        let task = self.world.json(&format!("task show {id}"));
        format!(
            "{} {}",
            text(&task["status"]),
            text(&task["change"]["state"])
        )
    }

    /// The details of the inbox's items about pull requests.
    pub fn inbox(&self) -> Vec<String> {
        let status = self.world.run("status --json").json();
        let items = status["attention"].as_array().unwrap().iter();
        let of_pulls = items.filter(|item| item["kind"] == "pull_request");
        of_pulls
            .map(|item| text(&item["detail"]).to_owned())
            .collect()
    }
}
