//! Worlds with the sandbox on or off, and sessions that report what they could do.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::World;

/// A name, and a line of shell that succeeds if the child can do that. `$REAL` is the world's home.
pub type Try<'a> = (&'a str, &'a str);

impl World {
    /// With a checkout. `sandbox` and `org` are further keys of those blocks.
    pub fn with_sandbox(is_on: bool, sandbox: &str, org: &str) -> Self {
        let mut world = Self::new().with_git();
        world.sandbox = Some(format!("enabled: {is_on}, {sandbox}"));
        world.configure_sandboxed(&Self::org(org));
        world
    }

    pub fn configure_sandboxed(&self, keys: &str) {
        let variables = serde_json::json!({ "REAL": self.path("") });
        self.configure(&format!(
            "env: {variables}\nlimits: {{ max_runs_per_task: 99 }}\n{keys}"
        ));
    }

    /// A path from the home folder that `acme`'s children have.
    pub fn in_childs_home(&self, path: &str) -> PathBuf {
        if self.is_sandboxed() {
            self.state("sandbox/homes/acme").join(path)
        } else {
            self.path(path)
        }
    }

    /// As [`Self::in_childs_home`], for checks and hooks.
    pub fn in_home_of_checks(&self, path: &str) -> PathBuf {
        if self.is_sandboxed() {
            self.state("sandbox/check-homes/acme").join(path)
        } else {
            self.path(path)
        }
    }

    fn is_sandboxed(&self) -> bool {
        let keys = self.sandbox.as_deref().unwrap_or_default();
        keys.starts_with("enabled: true")
    }

    /// Makes `bin/NAME` a program that tries each, and notes those that succeed.
    pub fn trying(&self, name: &str, tries: &[Try]) {
        let line = |(name, line): &Try| {
            format!("if ({line}) >>~/tries.log 2>&1 </dev/null; then echo {name} >>~/could; fi\n")
        };
        let lines: String = tries.iter().map(line).collect();
        self.program(&format!("bin/{name}"), &format!(": >~/could\n{lines}"));
    }

    /// Runs a task whose session tries each. Returns the names of those that succeeded.
    #[track_caller]
    pub fn session_can(&self, tries: &[Try]) -> BTreeSet<String> {
        self.trying("try", tries);
        self.claude("run_folder=$run_folder try; journal; result");
        let id = self.ready("Try");
        let said = self.run("once").stderr;
        assert_eq!(self.stage(&id), "review", "{said}");
        self.could()
    }

    pub fn could(&self) -> BTreeSet<String> {
        println!("{}", self.read(self.in_childs_home("tries.log")));
        self.read(self.in_childs_home("could"))
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

pub fn names(tries: &[Try]) -> BTreeSet<String> {
    tries.iter().map(|(name, _)| (*name).to_owned()).collect()
}

/// With the sandbox a session can do only what is `allowed`, and without it the `barred` too.
#[track_caller]
pub fn assert_walls(world: impl Fn(bool) -> World, allowed: &[Try], barred: &[Try]) {
    let all = [allowed, barred].concat();
    assert_eq!(
        world(true).session_can(&all),
        names(allowed),
        "with the sandbox"
    );
    let without = world(false).session_can(&all);
    assert_eq!(
        &names(barred) - &without,
        BTreeSet::new(),
        "these fail with no sandbox too"
    );
}
