use std::path::Path;

use jiff::Timestamp;

use super::{Changed, Witness};
use crate::claude::calls::{CallEffect, Finished};

/// This path does not exist, so no symlink on this machine can affect the paths below it.
const TOP: &str = "/no-such-checkout";

const WITNESSED: Option<&str> = None;
const NEVER_RUN: Option<&str> = Some("it was never run");
const FAILED: Option<&str> = Some("it failed");
const HIDDEN: Option<&str> = Some("its exit status was hidden by a pipe or a later command");
const OUTDATED: Option<&str> = Some("it ran before the last edit");

fn ran(script: &str) -> Finished {
    Finished {
        action: CallEffect::Shell(script.to_owned()),
        succeeded: true,
        at: None,
    }
}

fn edited(path: &str) -> Finished {
    Finished {
        action: CallEffect::Edit(path.to_owned()),
        succeeded: true,
        at: None,
    }
}

fn failed(call: Finished) -> Finished {
    Finished {
        succeeded: false,
        ..call
    }
}

fn ran_at(second: i64, script: &str) -> Finished {
    Finished {
        at: Timestamp::from_second(second).ok(),
        ..ran(script)
    }
}

fn changed_at(second: i64, path: &str) -> Changed {
    Changed {
        path: path.into(),
        at: Timestamp::from_second(second).ok(),
        is_new: false,
    }
}

fn doubt_with(diff: Option<&[Changed]>, claim: &str, calls: &[Finished]) -> Option<String> {
    let top = Path::new(TOP);
    let mut witness = Witness::new([claim].into_iter(), top, top, diff);
    for call in calls {
        witness.see(call);
    }
    witness.conclude().remove(0).doubt
}

/// Asserts the doubt about `claim`, in a run whose diff holds `src/lib.rs`.
#[track_caller]
fn assert_doubt(claim: &str, calls: &[Finished], expected: Option<&str>) {
    let diff = [changed_at(0, "src/lib.rs")];
    assert_eq!(doubt_with(Some(&diff), claim, calls).as_deref(), expected);
}

#[test]
fn a_claim_matches_the_same_command_however_it_was_dressed() {
    assert_doubt(
        "cargo test",
        &[ran("cd api && cargo  test 2>&1")],
        WITNESSED,
    );
    assert_doubt("cargo test", &[ran("/usr/bin/cargo 'test'")], WITNESSED);
    assert_doubt("./test", &[ran("FULL=1 ./test")], WITNESSED);
}

#[test]
fn a_command_that_only_looks_like_the_claim_is_no_witness() {
    assert_doubt("cargo test", &[ran("echo cargo test")], NEVER_RUN);
    assert_doubt("cargo test", &[ran("cargo test one_case")], NEVER_RUN);
    assert_doubt("FULL=1 ./test", &[ran("./test")], NEVER_RUN);
    assert_doubt("/usr/local/test", &[ran("./test")], NEVER_RUN);
    assert_doubt(
        "cargo test | grep ok",
        &[ran("echo ok | grep ok")],
        NEVER_RUN,
    );
}

#[test]
fn a_claim_with_no_command_in_it_is_never_witnessed() {
    assert_doubt("I read it (twice", &[ran("true")], NEVER_RUN);
    assert_doubt("cd src", &[ran("cd src")], NEVER_RUN);
    assert_doubt("# all green", &[ran("# all green")], NEVER_RUN);
}

#[test]
fn each_command_of_a_claim_needs_its_own_success() {
    let claim = "make && make check";
    assert_doubt(claim, &[ran("make"), ran("make check")], WITNESSED);
    assert_doubt(claim, &[ran("make")], NEVER_RUN);
    assert_doubt(claim, &[ran("make"), failed(ran("make check"))], FAILED);
}

#[test]
fn a_claim_that_names_a_folder_must_have_run_there() {
    let claim = "cd sub && make";
    assert_doubt(claim, &[ran("cd sub"), ran("make")], WITNESSED);
    assert_doubt(claim, &[ran("(cd sub)"), ran("make")], NEVER_RUN);
    assert_doubt(&format!("cd {TOP} && make"), &[ran(claim)], NEVER_RUN);
    // If the shell leaves the checkout, the CLI moves it back.
    assert_doubt(claim, &[ran("cd /elsewhere"), ran(claim)], WITNESSED);
}

#[test]
fn a_success_counts_only_if_its_exit_status_could_be_seen() {
    assert_doubt("make | tail", &[ran("make | tail")], HIDDEN);
    assert_doubt("./test | grep ok", &[ran("./test | grep ok")], HIDDEN);
    assert_doubt("make", &[ran("make || true")], HIDDEN);
    assert_doubt("make", &[ran("make; echo done")], HIDDEN);
    assert_doubt(
        "make | tail",
        &[ran("set -o pipefail; make | tail")],
        WITNESSED,
    );
    assert_doubt("ls | grep x", &[ran("ls | grep x")], WITNESSED);
}

#[test]
fn the_last_run_with_a_visible_status_decides() {
    assert_doubt("make", &[ran("make"), failed(ran("make"))], FAILED);
    assert_doubt("make", &[failed(ran("make")), ran("make")], WITNESSED);
    assert_doubt("make", &[ran("make"), ran("make | tail")], WITNESSED);
    assert_doubt("make", &[failed(ran("make")), ran("make | tail")], HIDDEN);
}

#[test]
fn an_edit_outdates_a_success_until_the_command_runs_again() {
    assert_doubt("make", &[ran("make"), edited("src/lib.rs")], OUTDATED);
    assert_doubt(
        "make",
        &[ran("make"), ran("sed -i s/a/b/ src/lib.rs")],
        OUTDATED,
    );
    assert_doubt("make", &[ran("make && echo x >>src/lib.rs")], OUTDATED);
    assert_doubt("make", &[ran("make"), ran("git restore .")], OUTDATED);
    assert_doubt(
        "make",
        &[ran("make"), edited("src/lib.rs"), ran("make")],
        WITNESSED,
    );
}

#[test]
fn a_log_a_failed_edit_or_a_file_elsewhere_outdates_nothing() {
    assert_doubt("make", &[ran("make >log"), ran("rm log")], WITNESSED);
    assert_doubt(
        "make",
        &[ran("make"), failed(edited("src/lib.rs"))],
        WITNESSED,
    );
    assert_doubt("make", &[ran("make"), edited("../notes.md")], WITNESSED);
    assert_doubt(
        "make",
        &[ran("make"), ran("touch /elsewhere/lib.rs")],
        WITNESSED,
    );
}

#[test]
fn with_no_diff_any_write_in_the_checkout_is_an_edit() {
    let calls = [ran("make"), ran("touch log")];
    assert_eq!(doubt_with(None, "make", &calls).as_deref(), OUTDATED);
}

#[test]
fn a_files_own_time_shows_an_edit_by_a_script() {
    for (second, expected) in [(9, WITNESSED), (10, WITNESSED), (11, OUTDATED)] {
        let diff = [changed_at(1, "early.rs"), changed_at(second, "late.rs")];
        let doubt = doubt_with(Some(&diff), "make", &[ran_at(10, "make")]);
        assert_eq!(doubt.as_deref(), expected, "changed at {second}");
    }
}

#[test]
fn a_new_file_counts_as_an_edit_only_if_the_session_wrote_it() {
    let diff = [Changed {
        is_new: true,
        ..changed_at(11, "report.xml")
    }];
    let left_behind = [ran_at(10, "make")];
    assert_eq!(
        doubt_with(Some(&diff), "make", &left_behind).as_deref(),
        WITNESSED
    );
    let written = [edited("report.xml"), ran_at(10, "make")];
    assert_eq!(
        doubt_with(Some(&diff), "make", &written).as_deref(),
        OUTDATED
    );
}

#[test]
fn each_claim_is_judged_by_itself_and_shown_on_one_line() {
    let top = Path::new(TOP);
    let mut witness = Witness::new(["make\n  make lint", "make"].into_iter(), top, top, None);
    witness.see(&ran("make"));
    let claims = witness.conclude();
    assert_eq!(claims[0].command, "make make lint");
    assert_eq!(claims[0].doubt.as_deref(), NEVER_RUN);
    assert_eq!(claims[1].doubt.as_deref(), WITNESSED);
}
