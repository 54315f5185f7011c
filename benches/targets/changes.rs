//! What it costs to record a change, to list it and to land it.

use std::fs;
use std::time::Duration;

use crate::rig::{Figure, Rig, median, milliseconds};

const ROUNDS: usize = 11;
const WAITING_TASKS: usize = 50;
/// It makes a file of its own, so that no two tasks conflict.
const CLAUDE: &str = r#"#!/bin/sh
date >"task-$AGENT_WORKER_SESSION_ID"
echo '{"type":"result","is_error":false,"terminal_reason":"completed"}'"#;

/// With a checkout called `big`, of this many files.
fn rig(isolation: &str, files: usize) -> Rig {
    let rig = Rig::with_orgs(&format!("[{{ name: acme, isolation: {isolation} }}]"), "");
    rig.write("claude", CLAUDE);
    rig.write(
        ".gitconfig",
        "[user]\nname = a\nemail = a@example.com\n[gc]\nauto = 0\n",
    );
    for number in 0..files {
        rig.write(
            &format!("big/{}/{number}", number % 500),
            number.to_string(),
        );
    }
    rig.checkout("big");
    rig.git("big", "gc --quiet");
    // git reads every file again that is as new as the index.
    std::thread::sleep(Duration::from_secs(2));
    rig.git("big", "status");
    rig
}

fn commit_on_the_branch(rig: &Rig, name: &str) {
    rig.write(&format!("big/{name}"), name);
    rig.git("big", &format!("add {name}"));
    rig.git("big", &format!("commit -qm {name} {name}"));
}

/// The whole of `once` in a large checkout, less the same in a folder with no git.
pub fn recording() -> Vec<Figure> {
    let rig = rig("none", 50_000);
    let first = rig.run_task("big") - rig.run_task("plain");
    let mut recording = Vec::new();
    let mut status = Vec::new();
    for _ in 0..ROUNDS {
        recording.push(rig.run_task("big") - rig.run_task("plain"));
        status.push(milliseconds(|| rig.git("big", "status")));
    }
    let (recording, status) = (median(recording), median(status));
    vec![
        Figure::plain("Recording the first change of 50,000 files", first, "ms"),
        Figure::plain("Recording a later one", recording, "ms"),
        Figure::plain(
            "  against git status twice",
            recording / (2.0 * status),
            "times",
        ),
    ]
}

/// The branch moves after each task has run, so that each accept has to merge.
pub fn accept() -> Vec<Figure> {
    let rig = rig("worktree", 50_000);
    let mut task = 0;
    let mut time_accept = || {
        task += 1;
        rig.run_task("big");
        commit_on_the_branch(&rig, &format!("before-{task}"));
        rig.time(&["task", "accept", &task.to_string()])
    };
    let plain = median((0..5).map(|_| time_accept()).collect());

    let mut in_a_worktree = Vec::new();
    let mut in_the_checkout = Vec::new();
    for round in 0..5 {
        rig.git("big", &format!("switch -qc side-{round}"));
        commit_on_the_branch(&rig, &format!("side-{round}"));
        rig.git("big", "switch -q -");
        commit_on_the_branch(&rig, &format!("main-{round}"));
        let by_hand = |folder: &str| {
            rig.git(folder, &format!("merge -q --squash side-{round}"));
            rig.git(folder, "commit -qm merged");
        };
        in_a_worktree.push(milliseconds(|| {
            rig.git("big", "worktree add -q --detach ../by-hand");
            by_hand("by-hand");
        }));
        rig.git("big", "worktree remove ../by-hand");
        rig.git("big", &format!("switch -q side-{round}"));
        in_the_checkout.push(milliseconds(|| {
            rig.git("big", "checkout -q -");
            by_hand("big");
        }));
    }

    // A hook may read any file, so the check worktree then needs them all.
    fs::copy("/bin/true", rig.path("big/.git/hooks/pre-commit")).unwrap();
    let with_a_hook = median((0..5).map(|_| time_accept()).collect());
    let (in_a_worktree, in_the_checkout) = (median(in_a_worktree), median(in_the_checkout));
    vec![
        Figure::plain("Accept in 50,000 files", plain, "ms"),
        Figure::at_most(
            "  against a new checkout, merge and commit",
            plain / in_a_worktree,
            "times",
            1.5,
        ),
        Figure::plain(
            "  against a switch of branch, merge and commit",
            plain / in_the_checkout,
            "times",
        ),
        Figure::plain("Accept with a commit hook", with_a_hook, "ms"),
        Figure::at_most(
            "  against a new checkout, merge and commit",
            with_a_hook / in_a_worktree,
            "times",
            1.5,
        ),
    ]
}

/// The branch has moved since they ran, so each has to be merged.
pub fn review() -> Vec<Figure> {
    let time_list = |stack_height: usize| {
        let rig = rig("worktree", 500);
        for number in 0..WAITING_TASKS {
            let below = number.to_string();
            let mut add = vec!["task", "add", "Work", "--ready", "--workplace", "big"];
            if number % stack_height != 0 {
                add.extend(["--on", &below]);
            }
            rig.time(&add);
            rig.time(&["once"]);
        }
        commit_on_the_branch(&rig, "later");
        let listed = rig.command(&["review", "--json"]).output().unwrap().stdout;
        let merging = String::from_utf8_lossy(&listed)
            .matches(r#""mergeable": true"#)
            .count();
        assert_eq!(merging, WAITING_TASKS);
        median(
            (0..ROUNDS)
                .map(|_| rig.time(&["review", "--list"]))
                .collect(),
        )
    };
    vec![
        Figure::plain("review --list, 50 tasks", time_list(1), "ms"),
        Figure::plain(
            "review --list, one stack of 50",
            time_list(WAITING_TASKS),
            "ms",
        ),
    ]
}
