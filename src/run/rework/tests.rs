use jiff::Timestamp;

use super::{MAX_COMMENTS_BYTES, review};
use crate::model::run::Run;
use crate::model::task::Comment;
use crate::verify::receipt::tests::{START, config, finished_run};
use crate::verify::receipt::{opening, text};

fn comment(text: &str, second: i64) -> Comment {
    Comment {
        text: text.to_owned(),
        created_at: Timestamp::from_second(second).unwrap(),
    }
}

/// The part of a review that is not the last receipt.
fn comments_told(last: &Run, comments: &[Comment]) -> Option<String> {
    let review = review(Some(last), comments, &config());
    let (_, told) = review.split_once("The reviewer's comments:\n")?;
    Some(told.to_owned())
}

#[test]
fn a_first_run_is_told_every_comment_but_no_receipt() {
    assert_eq!(review(None, &[], &config()), "");
    let comments = [
        comment(" One. ", 1),
        comment("Receipt of run other", 2),
        comment("Two.", 3),
    ];
    assert_eq!(
        review(None, &comments, &config()),
        "The reviewer's comments:\n- One.\n- Two."
    );
}

#[test]
fn rework_is_told_the_last_receipt_and_which_comments_are_new() {
    let last = finished_run();
    let comments = [
        comment("Before the run.", START - 1),
        comment("During the run.", START),
        comment(&opening(&last), START + 1),
        comment("After a receipt, by a coarse clock.", START - 1),
    ];
    assert_eq!(
        comments_told(&last, &comments).unwrap(),
        "- During the run.\n- After a receipt, by a coarse clock."
    );
    let review = review(Some(&last), &comments, &config());
    assert!(review.contains(&text(&last, &config())), "{review}");
    assert!(
        review.contains("otherwise:\n- Before the run.\n\n"),
        "{review}"
    );
}

#[test]
fn no_comment_is_dropped_if_the_last_receipt_was_never_posted() {
    let comments = [
        comment("Old.", START - 2),
        comment("Receipt of run other", START - 1),
    ];
    assert_eq!(comments_told(&finished_run(), &comments).unwrap(), "- Old.");
}

#[test]
fn very_long_comments_are_cut_with_a_mark() {
    let comments = [comment(&"語".repeat(MAX_COMMENTS_BYTES), START)];
    let told = comments_told(&finished_run(), &comments).unwrap();
    assert!(told.ends_with("語\n[cut at 120 KiB]"));
    assert!(told.len() < MAX_COMMENTS_BYTES + 100);
}

#[test]
fn the_longest_comment_that_a_person_may_send_arrives_whole() {
    let longest = "x".repeat(crate::model::task::MAX_COMMENT_BYTES);
    let told = comments_told(&finished_run(), &[comment(&longest, START)]).unwrap();
    assert_eq!(told.len(), "- ".len() + longest.len());
}

#[test]
fn old_comments_never_crowd_out_the_newest() {
    let comments = [
        comment(&"x".repeat(120 << 10), START),
        comment("The newest.", START + 1),
    ];
    assert_eq!(
        comments_told(&finished_run(), &comments).unwrap(),
        "- [1 left out, for room]\n- The newest."
    );
}
