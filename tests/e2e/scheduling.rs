//! What starts next, and what may run beside a session.

use crate::support::*;

#[test]
fn a_run_keeps_the_settings_and_the_prompt_that_it_was_claimed_with() {
    for is_a_job in [false, true] {
        let world = World::new();
        world.claude("is_resumed || { work; limit 7200; }; journal; result");
        world.configure("task: { model: haiku }");
        if is_a_job {
            world.job("j", "at: 0:00\nkind: claude\nprompt: x\nmodel: haiku");
        } else {
            world.ready("t");
        }
        world.run("once").ok();
        world.configure("task: { model: opus }");
        std::fs::remove_dir_all(world.path("jobs")).ok();
        world.run("resume --force").ok();
        world.run("once").ok();
        assert_eq!(world.calls()[1].value_of("--model"), Some("haiku"));
    }
}
