//! A real repository with a real remote, as the workplace.

use super::{World, run};

impl World {
    /// Runs lines of shell in the workplace, and returns what they print.
    #[track_caller]
    pub fn sh(&self, lines: &str) -> String {
        run(self
            .other_command("bash")
            .args(["-ec", lines])
            .current_dir(self.path("root/api")))
        .ok()
        .stdout
    }

    /// Makes `api` a checkout with one commit, which is pushed to `remote.git`.
    pub fn with_git(self) -> Self {
        self.sh("git config --global user.name Test; git config --global user.email test@example.com
            git init -q --bare -b main ~/remote.git; git init -q -b main; git remote add origin ~/remote.git
            mkdir src migrations; printf 'one\\ntwo\\n' >src/lib.rs; echo old >migrations/1.sql; echo target >.gitignore
            git add .; git commit -qm first; git push -q origin main");
        self
    }

    /// Configures `acme` with these keys.
    pub fn org(keys: &str) -> String {
        format!("orgs: [{{ name: acme, {keys} }}]")
    }

    pub fn receipt(&self) -> String {
        super::text(&self.json(&format!("runs {}", super::text(&self.runs()[0]["id"])))["receipt"])
            .to_owned()
    }

    pub fn patch(&self) -> String {
        self.run(&format!("diff {}", super::text(&self.runs()[0]["id"])))
            .ok()
            .stdout
    }
}
