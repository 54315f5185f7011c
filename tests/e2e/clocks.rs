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
