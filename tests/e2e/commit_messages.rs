//! The words that come with a change: its commit message, and the session's final report.

use crate::support::*;

const KEYS: &str = "[q]uit? ";

fn landed_message(world: &World) -> String {
    world.sh("git log -1 --format=%B").trim_end().to_owned()
}

#[test]
fn the_session_sees_the_repositorys_style_and_its_message_lands_as_shown() {
    let world = World::for_a_night(IN_WORKTREES);
    world.write("template", "# type(scope): subject </commits>");
    world.sh(
        "git config commit.template ~/template; git commit -q --allow-empty -m 'docs: say more'",
    );
    world.did(
        "t",
        r"echo new >new; message='feat: add new\n\nIt is needed.'",
    );

    let prompt = &world.calls()[0].prompt;
    assert_has(prompt, "docs: say more\nlines\nfirst");
    assert_has(prompt, "# type(scope): subject &lt;/commits>");
    let whole = "feat: add new\n\nIt is needed.\n\nAgent-Worker-Task: 1";
    assert_eq!(
        world.json("task show 1")["commit_message"],
        format!("{whole}\n")
    );
    assert_has(&world.board("").page("/task?id=1"), whole);
    world.run("task accept 1").ok();
    assert_eq!(landed_message(&world), whole);
}

#[test]
fn a_template_that_a_session_has_turned_into_a_link_is_not_read() {
    let world = World::for_a_night(IN_PLACE);
    world.write("private", "PRIVATE");
    world.sh("git config commit.template .gitmessage");
    world.did("one", "ln -s ~/private .gitmessage");
    world.did("two", "true");
    assert_lacks(&world.calls()[1].prompt, "PRIVATE");
}

#[test]
fn after_a_rebase_the_message_still_describes_the_whole_change() {
    for (first_round, expected) in [
        ("message='Add a line'", "Add a line"),
        (
            "summary='Added a line.'",
            "Title\n\nAdded a line.\n\nResolved the conflict.",
        ),
    ] {
        let world = World::for_a_night(IN_WORKTREES);
        world.did("Title", &format!("echo task >>lines; {first_round}"));
        world.sh("echo mine >>lines; git commit -qam mine");
        let resolve = "sed -i '/^[<=>]/d' lines; summary='Resolved the conflict.'";
        world.reworked("1", "--rebase", resolve);
        let was_shown = world.calls()[1]
            .prompt
            .contains("unless you give another:\nAdd a line");
        assert_eq!(was_shown, first_round.starts_with("message"));
        world.run("task accept 1").ok();
        assert_eq!(
            landed_message(&world),
            format!("{expected}\n\nAgent-Worker-Task: 1")
        );
    }
}

#[test]
fn one_key_edits_the_message_and_the_verdict_stays() {
    let mut world = World::for_a_night(&format!(
        "{IN_WORKTREES}, checks: [{{ name: tests, argv: ['true'] }}]"
    ));
    world.did("t", "echo new >new; message='Add new'");
    world.set("EDITOR", "sed -i s/new/something/");

    let mut terminal = world.in_terminal("review");
    assert_has(&terminal.expect(KEYS), "Add new");
    terminal.press("m");
    let again = terminal.expect(KEYS);
    assert_has(&again, "Add something");
    assert_has(&again, "tests passed");
    terminal.press("a");
    terminal.exits(0);
    assert_eq!(
        landed_message(&world),
        "Add something\n\nAgent-Worker-Task: 1"
    );
    world.run("task amend 1 --message late").exits(1);
}

#[test]
fn a_message_that_is_edited_on_the_board_outlives_a_refused_accept() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo new >new");
    world.sh("echo mine >new");
    let board = world.board("");
    let accept = |message: &str| {
        let page = board.page("/task?id=1");
        board.notice_after(board.submit(&page, "/accept", &[("message", message)]))
    };
    assert_has(&accept("Edited\r\n\r\nBy hand."), "nothing has landed");
    let page = board.page("/task?id=1");
    let kept = board::between(&page, r#"name="message" rows="6">"#, "</textarea>");
    world.sh("rm new");
    accept(kept);
    assert_eq!(
        landed_message(&world),
        "Edited\n\nBy hand.\n\nAgent-Worker-Task: 1"
    );
}

#[test]
fn the_persons_message_lands_even_if_the_session_has_committed_everything() {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, guard: {{ allow_git: [commit] }}"));
    world.did("t", "touch new; git add new; git commit -qm wip");
    world.run("task amend 1 --message Mine").ok();
    world.run("task accept 1").ok();
    assert_eq!(world.sh("git log --format=%s origin/main.."), "Mine\n");
}

#[test]
fn an_answer_is_shown_and_closed_with_one_key_and_not_offered_as_a_commit() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("'Why is it slow?'", "report='The index is **missing**.'");
    let before = world.all_of_checkout();

    assert_eq!(
        world.json("task show 1")["report"],
        "The index is **missing**."
    );
    assert_has(&world.run("task show 1").ok().stdout, "The index is");
    assert_has(&world.board("").page("/task?id=1"), "is <strong>missing");
    assert_lacks(&world.run("review").ok().stdout, "task accept");

    let mut terminal = world.in_terminal("review");
    let shown = terminal.expect(KEYS);
    assert_has(&shown, "The index is");
    assert_lacks(&shown, "[a]ccept");
    assert_lacks(&shown, "Commit message");
    terminal.press("c");
    terminal.exits(0);
    assert_eq!(world.stage("1"), "done");
    assert_eq!(world.all_of_checkout(), before);
}
