//! The board, through Chromium.

use crate::morning::night;
use crate::support::*;

/// With `TEST_SCREENSHOTS` set to a folder, it leaves pictures there.
#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_takes_the_board_through_a_review() {
    let world = night();
    world.edit_store(
        "WITH RECURSIVE days (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 13)
         INSERT INTO runs (id, claim_key, worker, org, kind, subject, title, workplace, phase, outcome, usd, started_at, spent_at, ledger)
         SELECT 'old' || n, '', '', org, kind, 'old', 'Earlier work', workplace, phase, outcome, 1 + n * 7 % 5, started_at - n * 86400000,
             spent_at - n * 86400000, '{}' FROM runs, days WHERE subject = '1' AND n % 6 <> 0;
         INSERT INTO quota_readings SELECT worker, span, runs.spent_at, percent * usd / 5, 0 FROM runs,
             (SELECT DISTINCT span, percent FROM quota_readings) AS last WHERE subject = 'old'",
    );
    let call = r#"{"type":"assistant","message":{"id":"1","content":[{"type":"tool_use","name":"Bash","input":{"command":"cargo test orders"}}]}}"#;
    world.claude(&format!(
        "echo '{call}'; until [[ -e ~/go ]]; do sleep 0.05; done; echo 'later <b>output</b>'; sleep 600"
    ));
    let (_daemon, board) = (world.daemon(), world.start("board"));
    let mut node = world.node("board.mjs");
    node.arg(board.first_line())
        .args(std::env::var("TEST_SCREENSHOTS"));
    run(&mut node).ok();

    assert_eq!(
        ["1", "2", "4", "5"].map(|id| world.stage(id)),
        ["done", "ready", "review", "ready"]
    );
    assert_eq!(
        world.json("task show 2")["comments"][1]["text"],
        "No, keep it <b>working</b>."
    );
    assert_eq!(
        (text(&world.runs()[0]["outcome"]), world.holds()),
        ("cancelled", vec!["stop".to_owned()])
    );
}
