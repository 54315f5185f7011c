//! A refusal of the account holds the queue, and a task's own fault does not.

use crate::support::model::*;
use crate::support::*;

fn finishing() -> Model {
    Model::start([journal("Did it."), say("Done.")])
}

#[track_caller]
fn assert_held_for(world: &World, cause: &str) {
    let status = world.json("status");
    assert_has(text(&status["holds"][0]["detail"]), cause);
    assert_eq!(
        (world.stage("1"), world.entries()),
        ("ready".into(), vec![])
    );
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_lapsed_plan_or_new_terms_hold_the_queue_until_they_are_mended() {
    for refusal in [
        (403, "permission_error", "Your plan has lapsed."),
        (400, "invalid_request_error", "Accept the new terms."),
    ] {
        let model = finishing();
        let world = World::real(&model, "poll_seconds: 0.01");
        model.account().refusal = Some(refusal);
        world.ready("t");
        for _ in 0..2 {
            world.run("once").exits(1);
            assert_held_for(&world, refusal.2);
        }
        assert_eq!(world.runs().len(), 1);

        model.account().refusal = None;
        world.run("once").ok();
        assert_eq!((world.stage("1"), world.holds()), ("review".into(), vec![]));
    }
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_plan_that_lapses_during_a_session_has_it_wait() {
    let hold = bash("touch ~/held; until [ -e ~/go ]; do sleep 0.05; done");
    let model = Model::start([hold, journal("Did it."), say("Done.")]);
    let world = World::real(&model, "poll_seconds: 0.01");
    world.ready("t");
    let once = world.start_and_hold("once");
    model.account().refusal = Some((400, "invalid_request_error", "Accept the new terms."));
    world.let_go();
    assert_has(&once.finish().stderr, "Accept the new terms.");
    assert_eq!(world.stage("1"), "in_progress");

    model.account().refusal = None;
    world.run("once").ok();
    assert_eq!(world.only_run()["outcome"], "succeeded");
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_configured_model_that_is_gone_holds_the_queue_until_the_config_names_another() {
    let model = finishing();
    let world = World::real(&model, "poll_seconds: 0.01\ntask: { model: claude-gone }");
    world.ready("t");
    for _ in 0..2 {
        world.run("once").exits(1);
        assert_held_for(&world, "claude-gone");
    }
    assert_eq!(world.runs().len(), 1);

    world.configure(&with_cli_keys(""));
    world.run("once").ok();
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_tasks_own_model_or_prompt_fails_that_task_alone() {
    let model = Model::start([Turn::Fail(400)]);
    let world = World::real(&model, "");
    for flags in ["--model claude-gone", ""] {
        let added = world.run(&format!("task add t --workplace api --ready {flags}"));
        world.run("once").exits(1);
        assert_eq!(world.stage(added.ok().stdout.trim()), "review");
        assert_eq!(world.holds().len(), 0);
    }
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_cli_that_starts_in_bare_mode_is_named_so() {
    let world = World::real(&finishing(), "");
    world.wrap_claude(r#"[[ $1 != -p ]] || set -- "$@" --bare; exec real-claude "$@""#);
    world.ready("t");
    world.run("once").exits(1);
    assert_held_for(&world, "bare mode");
}
