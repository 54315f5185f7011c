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
