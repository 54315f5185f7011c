//! The sample commands are only judged. None is run.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::guard::GuardPolicy;
use crate::model::terms::{FileEdit, ToolCall};

const GIT: &str = "built-in:git";
const FILES: &str = "built-in:files";
const VERBS: &str = "built-in:verbs";

/// A session in the checkout `api`, which has `config.yaml`, `jobs` and `state` beside it.
struct Session {
    _folder: tempfile::TempDir,
    home: PathBuf,
    cwd: PathBuf,
    policy: Value,
}

impl Session {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let checkout = home.join("api");
        fs::create_dir_all(checkout.join(".git")).unwrap();
        let policy = json!({
            "guard": {},
            "top": checkout,
            "checkouts": [checkout],
            "own_files": [home.join("config.yaml"), home.join("jobs")],
            "state": home.join("state"),
            "original": null,
        });
        Self {
            _folder: folder,
            home,
            cwd: checkout,
            policy,
        }
    }

    fn in_a_worktree() -> Self {
        let mut session = Self::new();
        let checkout = session.cwd;
        session.cwd = session.home.join("state/worktrees/1");
        fs::create_dir_all(&session.cwd).unwrap();
        session.policy["top"] = json!(session.cwd);
        session.policy["checkouts"] = json!([session.cwd, checkout]);
        session.policy["original"] = json!(checkout);
        session
    }

    /// The rules that block the call.
    fn blockers(&self, call: &ToolCall) -> Vec<String> {
        let policy: GuardPolicy = serde_json::from_value(self.policy.clone()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let rulings = runtime.block_on(policy.judge(call, Vec::new));
        rulings
            .into_iter()
            .filter(|ruling| ruling.blocks())
            .map(|ruling| ruling.rule)
            .collect()
    }

    fn blockers_of_script(&self, script: &str) -> Vec<String> {
        self.blockers(&ToolCall {
            cwd: self.cwd.clone(),
            command: Some(script.to_owned()),
            ..ToolCall::default()
        })
    }

    fn blockers_of_edit(&self, path: &str) -> Vec<String> {
        let change = FileEdit {
            path: self.cwd.join(path),
            ..FileEdit::default()
        };
        self.blockers(&ToolCall {
            cwd: self.cwd.clone(),
            change: Some(change),
            ..ToolCall::default()
        })
    }

    #[track_caller]
    fn assert_refuses(&self, rule: &str, scripts: &[&str]) {
        for script in scripts {
            assert_eq!(self.blockers_of_script(script), [rule], "{script}");
        }
    }

    #[track_caller]
    fn assert_allows(&self, scripts: &[&str]) {
        for script in scripts {
            let blockers = self.blockers_of_script(script);
            assert!(blockers.is_empty(), "{script}: {blockers:?}");
        }
    }
}

#[test]
fn git_verbs_that_make_a_commit_are_refused_unless_they_stop_short_of_it() {
    let session = Session::new();
    session.assert_refuses(
        GIT,
        &[
            "git commit --amend",
            "git commit -n -m x",
            "git am fix.patch",
            "git cherry-pick abc",
            "git merge topic",
            "git merge -n topic",
            "git rebase -n main",
            "git am -n fix.patch",
            "git rebase --continue",
            "git status && git revert HEAD",
        ],
    );
    session.assert_allows(&[
        "git commit --dry-run",
        "git commit --help",
        "git cherry-pick -n abc",
        "git merge --squash topic",
        "git rebase --abort",
        "git revert --no-commit HEAD",
        "git merge-base a b",
    ]);
}

#[test]
fn tags_config_and_remotes_may_be_read_and_not_written() {
    let session = Session::new();
    session.assert_refuses(
        GIT,
        &[
            "git tag -a v1 -m x",
            "git tag -d v1",
            "git config user.name x",
            "git config set user.name x",
            "git config --unset user.name",
            "git config --type bool core.bare true",
            "git remote add other ../other",
        ],
    );
    session.assert_allows(&[
        "git tag --contains HEAD",
        "git tag --sort=-creatordate 'v*'",
        "git config get user.name",
        "git config --get-regexp user x",
        "git config --file .gitmodules a.b c",
        "git remote get-url origin",
    ]);
}

#[test]
fn allow_git_opens_only_the_verbs_that_it_names() {
    let mut session = Session::new();
    session.policy["guard"] = json!({ "allow_git": ["commit"] });
    session.assert_allows(&["git commit -m x", "git merge topic"]);
    session.assert_refuses(
        GIT,
        &[
            "git commit -m x && git push",
            "git tag v1",
            "git config a.b c",
        ],
    );
}

#[test]
fn git_is_judged_by_the_repository_that_it_would_work_in() {
    let session = Session::new();
    session.assert_refuses(
        GIT,
        &[
            "cd .. && git -C api commit",
            "git -C .. -C api commit",
            "cd .. && GIT_DIR=api/.git git commit",
            "cd .. && git --git-dir=api/.git commit",
            "place=../api; cd $place; git commit",
            "cd \"$(pick-a-folder)\"; git commit",
            "git -c 'alias.save=!git commit' save",
        ],
    );
    session.assert_allows(&["git -C ../api-two commit", "cd ../other && git commit"]);
}

#[test]
fn a_tests_own_repository_is_free_and_a_submodule_is_not() {
    let session = Session::new();
    fs::create_dir_all(session.cwd.join("fixture/.git")).unwrap();
    fs::create_dir(session.cwd.join("submodule")).unwrap();
    fs::write(session.cwd.join("submodule/.git"), "gitdir: elsewhere").unwrap();
    session.assert_allows(&[
        "git -C fixture commit",
        "touch fixture/.git/hooks/pre-commit",
        "git clone . copy && git -C copy commit",
        "mkdir new && cd new && git init -b main && git commit",
    ]);
    session.assert_refuses(
        GIT,
        &[
            "git -C submodule commit",
            "git init submodule && git -C submodule commit",
            "git init new && git commit",
        ],
    );
}

#[test]
fn the_workers_files_may_be_read_and_not_written_or_taken_away() {
    let session = Session::new();
    session.assert_refuses(
        FILES,
        &[
            "echo x >../config.yaml",
            "cp job.yaml ../jobs/new.yaml",
            "mv ../jobs old",
            "touch missing/../../state/store.db",
            "rm -r ..",
        ],
    );
    session.assert_allows(&[
        "cp ../config.yaml copy",
        "touch ../config.yaml.bak ../jobs-old/a",
        "mv notes ..",
    ]);
}

#[test]
fn of_the_git_folder_only_config_hooks_and_the_whole_are_guarded() {
    let session = Session::new();
    session.assert_refuses(
        FILES,
        &["rm -r .git", "rm -r .git/hooks", "tee .git/config"],
    );
    session.assert_allows(&["rm .git/index.lock", "touch .gitignore .github/config"]);
}

#[test]
fn an_edit_is_judged_by_where_its_link_leads() {
    let session = Session::new();
    fs::create_dir(session.home.join("jobs")).unwrap();
    symlink("../jobs", session.cwd.join("link")).unwrap();
    assert_eq!(session.blockers_of_edit("link/new.yaml"), [FILES]);
    assert!(session.blockers_of_edit("jobs/new.yaml").is_empty());
}

#[test]
fn a_session_in_a_worktree_may_write_there_and_nowhere_around_it() {
    let session = Session::in_a_worktree();
    session.assert_allows(&["touch new", "rm -r src", "cat ../../../api/README"]);
    session.assert_refuses(
        FILES,
        &[
            "touch ../2/new",
            "rm ../../store.db",
            "touch ../../../api/new",
        ],
    );
    session.assert_refuses(GIT, &["git commit", "git -C ../../../api commit"]);
}

#[test]
fn a_persons_commands_are_refused_behind_any_flag_or_path() {
    let session = Session::new();
    session.assert_refuses(
        VERBS,
        &[
            "/usr/bin/agent-worker resume --force",
            "agent-worker --config other.yaml task release 1",
            "agent-worker task add --ready t",
            "agent-worker status; agent-worker signal rm 1",
        ],
    );
    session.assert_allows(&[
        "agent-worker",
        "agent-worker --config",
        "agent-worker task release --help",
        "agent-worker recall resume",
        "agent-worker --identity resume status",
        "echo agent-worker resume",
    ]);
}

const OTHERS: &str = "built-in:others-work";

/// Gives the owner an edit, an untracked file, an ignored file and a stash in the checkout.
fn beside_the_owners_work(mut session: Session) -> Session {
    let top = session.home.join("api");
    fs::write(top.join(".git/stash-log"), "one\n").unwrap();
    let stash =
        json!({ "top": session.cwd, "stash_log": top.join(".git/stash-log"), "stashes": 1 });
    let files = json!({
        "top": top, "edited": ["src/lib.rs"], "untracked": ["notes", "lower"],
        "ignored": [".env", "data/"], "below": ["lower"],
    });
    session.policy["others_work"] = json!([stash, files]);
    session
}

#[test]
fn what_would_discard_the_owners_work_is_refused() {
    let session = beside_the_owners_work(Session::new());
    session.assert_refuses(
        OTHERS,
        &[
            "git checkout -- .",
            "git checkout HEAD src",
            "cd src && git checkout lib.rs",
            "git checkout -f",
            "git checkout -- '*.rs'",
            "git restore :/",
            "git restore -SW src",
            "git restore $FILES",
            "git switch --discard-changes main",
            "git reset --hard",
            "git stash",
            "git stash -u -- notes",
            "git clean -fd",
            "git clean -fdX",
            "git clean -fx data",
            "git rm -rf src",
            "git stash drop",
            "git stash pop",
            "git stash clear",
            "rm .env",
            "rm -rf data",
            "rm -r src/",
            "rm -f no*",
            "sh -c 'make; git reset -q --hard'",
        ],
    );
}

#[test]
fn a_file_in_an_ignored_folder_is_the_owners_if_it_is_older_than_the_run() {
    let mut session = beside_the_owners_work(Session::new());
    fs::create_dir_all(session.cwd.join("data/deep")).unwrap();
    fs::write(session.cwd.join("data/deep/dev.db"), "").unwrap();
    let commands = [
        "rm data/deep/dev.db",
        "rm -r data/deep",
        "rm -f data/*/*.db",
        "cd data && git clean -fdx deep",
    ];

    let hour = Duration::from_hours(1);
    session.policy["others_work"][1]["listed_at"] = json!(SystemTime::now() + hour);
    session.assert_refuses(OTHERS, &commands);
    session.assert_allows(&["rm -f data/*/*.tmp data/own"]);

    session.policy["others_work"][1]["listed_at"] = json!(SystemTime::now() - hour);
    session.assert_allows(&commands);
}

#[test]
fn a_session_may_discard_its_own_work() {
    beside_the_owners_work(Session::new()).assert_allows(&[
        "git checkout -- own.rs",
        "git checkout main",
        "git restore --staged .",
        "git restore src/own.rs",
        "git reset",
        "git clean -n",
        "git clean -fd tests",
        "git stash list",
        "git stash push -- own.rs",
        "git stash push -- own.rs; make; git stash pop",
        "rm own.rs lower data/own",
        "rm -rf target *.tmp",
        "mv notes notes.md",
        "cd /tmp/other && git reset --hard",
    ]);
    Session::new().assert_allows(&[
        "git reset --hard",
        "git clean -fdx",
        "git stash",
        "git stash pop",
    ]);
}

#[test]
fn from_a_worktree_git_may_only_read_the_owners_checkout() {
    let session = beside_the_owners_work(Session::in_a_worktree());
    let checkout = session.home.join("api").display().to_string();
    for call in [
        "-C {} checkout -- .",
        "-C {}/src add .",
        "--work-tree={} reset --hard",
        "-C {} switch -c x",
    ] {
        session.assert_refuses(OTHERS, &[&format!("git {}", call.replace("{}", &checkout))]);
    }
    session.assert_refuses(
        OTHERS,
        &[&format!("cd {checkout}; git stash"), "git stash drop"],
    );
    let reads = ["status", "diff", "stash list"].map(|verb| format!("git -C {checkout} {verb}"));
    session.assert_allows(&reads.each_ref().map(String::as_str));
    session.assert_allows(&[
        "git reset --hard",
        "git clean -fdx",
        "git stash && git stash pop",
    ]);
}

#[test]
fn git_may_only_read_another_tasks_worktree() {
    let session = Session::in_a_worktree();
    session.assert_refuses(
        OTHERS,
        &[
            "git -C ../2 checkout -- .",
            "cd ../2/src && git clean -fd",
            "git worktree remove --force ../2",
            "git worktree move ../2 /tmp/elsewhere",
        ],
    );
    session.assert_allows(&[
        "git -C ../2 diff",
        "git worktree list",
        "git -C src clean -fd",
    ]);
}
