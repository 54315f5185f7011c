//! A stored login, which no sandboxed session may refresh.

use crate::support::account::REFRESH;
use crate::support::model::*;
use crate::support::*;

const SHOW_THE_LOGIN: &str = "cat ~/.claude/.credentials.json";
const HOLD: &str = "touch ~/held; until [ -e ~/go ]; do sleep 0.05; done";

/// Its session runs `command`, and then shows its login and finishes.
fn model_running(command: &str) -> Model {
    Model::start([
        bash(command),
        bash(SHOW_THE_LOGIN),
        journal("Did it."),
        say("Done."),
    ])
}

fn with_a_task(model: &Model, sandbox: &str) -> World {
    let world = World::real_in_the_sandbox(model, sandbox, "");
    world.ready("t");
    world
}

/// The task is done, and its owner is still logged in after one refresh.
#[track_caller]
fn assert_refreshed_once_and_outside(world: &World, model: &Model) {
    assert_eq!((world.stage("1"), world.holds()), ("review".into(), vec![]));
    let counts = |account: &account::Account| (account.refreshes, account.spent_refreshes);
    assert_eq!(counts(&model.account()), (1, 0));
    assert_has(&world.read(STORED_LOGIN), &format!("{REFRESH}-1"));

    let seen = model.turns().pop().unwrap()["messages"].to_string();
    assert_has(&seen, &format!("{LOGIN}-1"));
    assert_lacks(&seen, REFRESH);
    assert_lacks(&world.receipt(), "platform.claude.com");
    assert_lacks(&world.all_state(), LOGIN);
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn a_login_that_has_expired_is_refreshed_before_the_session_whatever_the_hosts() {
    let model = model_running("true");
    let world = with_a_task(&model, "hosts: []");
    world.write(STORED_LOGIN, model.account().stored_login(Some(-60)));
    world.run("once").ok();
    assert_refreshed_once_and_outside(&world, &model);
    assert_lacks(&world.receipt(), "cut short");
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn a_login_that_nears_its_end_is_refreshed_while_the_session_goes_on() {
    let model = model_running(&format!(
        "{HOLD}; until grep -q token-1 ~/.claude/.credentials.json; do sleep 0.05; done"
    ));
    let world = with_a_task(&model, "");
    let once = world.start_and_hold("once");
    world.write(STORED_LOGIN, model.account().stored_login(Some(200)));
    world.let_go();
    once.finish().ok();
    assert_refreshed_once_and_outside(&world, &model);
    assert_lacks(&world.receipt(), "cut short");
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn a_session_goes_on_when_its_owners_cli_refreshes_the_login_even_with_no_worker() {
    let model = model_running(&format!(
        "{HOLD}; until grep -q token-1 ~/.claude/.credentials.json; do sleep 0.05; done"
    ));
    let world = with_a_task(&model, "");
    drop(world.start_and_hold("once"));
    world.write(STORED_LOGIN, model.account().stored_login(Some(-60)));
    world.sh("claude auth status");
    world.let_go();
    wait_until("the session has finished", || model.turns().len() == 4);
    world.run("once").ok();
    assert_refreshed_once_and_outside(&world, &model);
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn a_token_that_stops_working_is_refreshed_outside_and_the_session_is_resumed() {
    let model = model_running(HOLD);
    let world = with_a_task(&model, "");
    let once = world.start_and_hold("once");
    model.account().is_access_revoked = true;
    world.let_go();
    assert_lacks(&once.finish().ok().stderr, "claude auth login");
    assert_refreshed_once_and_outside(&world, &model);
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn a_login_that_cannot_be_refreshed_is_a_hold() {
    let model = model_running("true");
    let world = with_a_task(&model, "");
    model.account().refreshes = 1;
    assert_has(&world.run("once").exits(1).stderr, "claude auth login");
    assert_eq!(
        (world.stage("1"), world.holds()),
        ("ready".into(), vec!["login".into()])
    );
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn no_grant_shows_the_refresh_token() {
    for sandbox in ["read: [~/.claude]", "write: [~/.claude]", "write: ['~']"] {
        let model = model_running(&format!(
            "{HOLD}; . ./real; cat \"$REAL\"/.claude/.credentials.json; grep -r refresh-token- \"$REAL\"/.claude"
        ));
        let world = with_a_task(&model, sandbox);
        world.sh(r#"printf 'REAL=%q' "$HOME" >real"#);
        let once = world.start_and_hold("once");
        world.write(STORED_LOGIN, model.account().stored_login(Some(-60)));
        world.sh("claude auth status");
        world.let_go();
        once.finish().ok();
        assert_lacks(&model.turns().pop().unwrap().to_string(), REFRESH);
    }
}
