//! Clocks that are set wrongly, and time that passes with no worker.

use crate::support::*;

#[test]
#[ignore = "needs libfaketime: run scripts/test.sh"]
fn a_visit_to_1970_repeats_no_slot() {
    for schedule in ["at: 03:00", "every_minutes: 1440"] {
        let mut world = World::new();
        world.shell_job("j", schedule, "echo ran >>~/ran");
        for time in ["2030-06-01 04:00", "1970-01-01 00:05", "2030-06-01 04:25"] {
            world.set_clock(&format!("@{time}:00"));
            world.run("once").ok();
        }
        assert_eq!(world.lines("ran").len(), 1, "{schedule}");

        world.set_clock("@2030-06-02 04:25:00");
        world.run("once").ok();
        assert_eq!(world.lines("ran").len(), 2, "{schedule}");
    }
}

#[test]
#[ignore = "needs libfaketime: run scripts/test.sh"]
fn a_slot_that_expires_with_no_worker_there_is_shown_as_missed() {
    let mut world = World::new();
    world.shell_job("j", "at: 03:00", "true");
    world.set_clock("@2030-06-01 04:00:00");
    world.run("once").ok();
    world.set_clock("@2030-06-02 10:00:00");
    world.run("status --check").ok();

    world.set_clock("@2030-06-03 10:00:00");
    let item = &world.json("status")["attention"][0];
    assert_eq!(item["kind"], "missed_job");
    assert_has(text(&item["detail"]), "2030-06-02 03:00");
    assert_eq!(world.json("job list")[0]["last"]["result"], "missed");

    world.run("once").ok();
    world.run("status --check").ok();
}

/// A world whose `daily_usd` was spent while its clock was a year ahead.
fn spent_a_year_ahead() -> World {
    let mut world = World::new();
    world.configure("limits: { daily_usd: 0.4 }");
    world.set_clock("+365d");
    world.ready("first");
    world.run("once").ok();
    world.set_clock("+0");
    world.ready("second");
    world.run("once").ok();
    assert_eq!(world.holds(), ["budget"]);
    world
}

#[test]
#[ignore = "needs libfaketime: run scripts/test.sh"]
fn what_was_spent_under_a_wrong_clock_holds_work_for_a_day_at_most() {
    let mut world = spent_a_year_ahead();
    world.set_clock("+23h");
    assert_eq!(world.holds(), ["budget"]);
    world.set_clock("+25h");
    world.run("once").ok();
    assert_eq!(world.stage("2"), "review");

    let world = spent_a_year_ahead();
    world.run("resume --force").ok();
    world.run("once").ok();
    assert_eq!(world.stage("2"), "review");
    // What was spent since counts as ever.
    world.run("resume --force").ok();
    assert_eq!(world.holds(), ["budget"]);
}

#[test]
#[ignore = "needs libfaketime: run scripts/test.sh"]
fn a_hold_or_a_parking_from_a_wrong_clock_ends_when_the_clock_is_corrected() {
    for failure in ["limit 3600", "api_error authentication_failed", "true"] {
        // There a run is dated by the database's clock, so its parking is no mistake.
        if failure == "true" && is_on_postgres() {
            continue;
        }
        let mut world = World::new();
        world.configure("limits: { max_runs_per_task: 1 }");
        world.claude(&format!("[[ -e ~/mended ]] || {failure}; journal; result"));
        world.set_clock("+365d");
        let id = world.ready("t");
        world.run("once");
        world.write("mended", "");
        world.set_clock("+0");
        world.run(&format!("task release {id}")).ok();
        world.run("once").ok();
        assert_eq!(world.calls().len(), 2, "{failure}");
    }
}
