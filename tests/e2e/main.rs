//! Tests of the built binary. Those that need a real part are ignored by plain `cargo test`;
//! `scripts/test.sh` installs the parts and runs them all.
//!
//! A test's tier and needs are in the path of its module. CONTRIBUTING.md lists the names.

#![expect(
    clippy::disallowed_methods,
    reason = "tests start programs as a user would"
)]

mod accept;
mod board_actions;
mod board_diffs;
mod board_gate;
mod caches;
mod cheats;
mod check_worktree;
mod children;
mod commit_messages;
mod config;
mod daemon;
mod damage;
mod diffs;
mod doctor;
mod evening;
mod evidence;
mod filing;
mod github;
mod github_quirks;
mod guard;
mod hooks;
mod in_place;
mod keeper;
mod memory;
mod morning;
mod notifications;
mod notion;
mod notion_faults;
mod notion_quirks;
mod notion_setup;
mod output;
mod owners_work;
mod plans;
mod project;
mod prompt;
mod pull_requests;
mod real_verdicts;
mod recording;
mod recovery;
mod reference;
mod refusals;
mod reject;
mod reports;
mod review;
mod rework;
mod sandbox_setup;
mod scrubbing;
mod second_opinion;
mod second_repository;
mod stacks;
mod store;
mod support;
mod systemd;
mod together;
mod trackers;
mod transcripts;
mod trials;
mod trust_on_github;
mod tutorial;
mod verdicts;
mod workplaces;
mod worktrees;
mod writing;

mod complete {
    mod package;
    mod soak;
    mod upgraded_changes;
    mod upgrades;
}

mod needs_bubblewrap {
    mod rehearsal;
    mod sandbox_builds;
    mod sandbox_files;
    mod sandbox_git;
    mod sandbox_network;
    mod sandbox_tools;
}

mod needs_chromium {
    mod board;
}

mod needs_claude {
    mod account_refusals;
    mod real_cli;
    mod real_night;

    mod needs_bubblewrap {
        mod login;
        mod owners_claude;
        mod real_hooks;
    }
}

mod needs_postgres {
    mod fleet;
    mod store_tls;
}

mod needs_strace {
    mod processes;
}

mod slow {
    mod accept_kills;
    mod crash_matrix;
}

mod both_stores {
    mod adding;
    mod board_pages;
    mod changes;
    mod cycle;
    mod editing;
    mod extras;
    mod holds;
    mod jobs;
    mod recall;
    mod revisions;
    mod scheduling;
    mod tasks;

    mod needs_faketime {
        mod clocks;
    }
}
