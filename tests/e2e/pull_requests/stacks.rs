//! A stack gets a pull request for each task.

use crate::support::forge::{COLLEAGUE, Team};
use crate::support::*;

super::on_every_forge![
    a_stack_of_three_goes_through_red_ci_a_review_a_colleagues_push_and_three_squashes,
    a_task_on_a_squashed_one_opens_against_the_trunk_with_only_its_own_work,
    a_merge_into_the_branch_below_counts_only_if_that_takes_it_to_the_trunk,
];

fn base_of(team: &Team, number: usize) -> String {
    text(&team.forge.pull(number)["base"]["ref"]).to_owned()
}

/// Makes a pass, and runs the accept that the inbox then asks for.
#[track_caller]
fn accept_as_told(team: &Team, id: &str) {
    wait_until("the inbox asks for an accept", || {
        assert_eq!(team.night(), 0);
        team.inbox()
            .join("\n")
            .contains(&format!("`agent-worker task accept {id}`"))
    });
    team.world.run(&format!("task accept {id}")).ok();
}

fn a_stack_of_three_goes_through_red_ci_a_review_a_colleagues_push_and_three_squashes(team: &Team) {
    let Team { world, forge } = team;
    world.did("a", "sed -i s/^10$/ten/ lines; echo one >>lines");
    world.did("b --on 1", "echo two >>lines");
    world.run("task accept 2 1 --pr").ok();
    team.propose("c --on 2", "echo three >>lines");
    assert_eq!(
        [1, 2, 3].map(|number| base_of(team, number)),
        ["main", "task/1-a", "task/2-b"]
    );
    assert_eq!(
        [1, 2, 3].map(|number| team.shown_by(number)),
        ["-10 +ten +one", "+two", "+three"]
    );

    team.check("task/1-a", "failure");
    forge.review(2, COLLEAGUE, 42, "Document it.");
    world.script("1", "sed -i s/^ten$/TEN/ lines");
    world.script("2", "echo docs >docs");
    assert_eq!((team.night(), team.night()), (1, 1));
    team.colleague_pushes("task/1-a", "sed -i s/^20$/twenty/ lines");
    world.run("task accept 1 2").ok();

    team.colleague_pushes("main", "sed -i s/^30$/thirty/ lines");
    forge.merge(1, "squash", true);
    team.colleague_pushes("main", "echo later >later");
    accept_as_told(team, "2");
    assert_eq!(
        (base_of(team, 2), team.shown_by(2)),
        ("main".into(), "+docs +two".into())
    );

    forge.merge(2, "squash", false);
    accept_as_told(team, "3");
    assert_eq!(
        (base_of(team, 3), team.shown_by(3)),
        ("main".into(), "+three".into())
    );
    forge.merge(3, "squash", true);
    team.night();
    assert_eq!(
        ["1", "2", "3"].map(|id| team.state(id)),
        ["done accepted"; 3]
    );
    let words = team.as_colleague(
        "git show origin/main:lines origin/main:docs origin/main:later | grep '[a-zA-Z]' | xargs",
    );
    assert_eq!(
        (words.trim(), team.inbox().len()),
        ("TEN twenty thirty one two three docs later", 0)
    );
}

fn a_task_on_a_squashed_one_opens_against_the_trunk_with_only_its_own_work(team: &Team) {
    let Team { world, forge } = team;
    team.propose("a", "sed -i s/^10$/ten/ lines; echo one >>lines");
    world.did("b --on 1", "echo two >>lines");
    team.propose("c --on 1", "sed -i s/^11$/eleven/ lines");
    assert_has(
        &world.run("task accept 2").exits(1).stderr,
        "task accept 2 --pr",
    );

    team.colleague_pushes("task/1-a", "sed -i s/^ten$/dieci/ lines");
    wait_until("the forge has the head", || {
        forge.pull(1)["head"]["sha"] == team.tip("task/1-a")
    });
    forge.merge(1, "rebase", true);
    world.script("3", "sed -i '/^[<=>]/d; /^ten$/d; /^11$/d' lines");
    assert_eq!(team.night(), 1);
    assert_eq!(
        world
            .json("review")
            .as_array()
            .unwrap()
            .iter()
            .filter(|task| task["mergeable"] == true)
            .count(),
        2
    );
    assert_has(&world.run("task accept 2").exits(1).stderr, "pull first");
    world.run("task accept 2 3 --pr").ok();
    assert_eq!([2, 3].map(|number| base_of(team, number)), ["main"; 2]);
    assert_eq!(
        [2, 3].map(|number| team.shown_by(number)),
        ["-11 +eleven", "+two"]
    );

    world.did("d --on 1", "grep dieci lines >seen");
    world.sh("git pull -q");
    world.run("task accept 4").ok();
    assert_eq!(
        world.sh("git show --format= | grep '^[+-][^+-]'"),
        "+dieci\n"
    );
}

fn a_merge_into_the_branch_below_counts_only_if_that_takes_it_to_the_trunk(team: &Team) {
    let Team { world, forge } = team;
    team.propose("a", "echo one >>lines");
    team.propose("b --on 1", "echo two >two");
    team.propose("c --on 1", "echo three >three");
    forge.merge(2, "squash", false);
    assert_eq!(
        (team.night(), team.state("2")),
        (0, "review proposed".into())
    );

    forge.merge(1, "squash", false);
    forge.merge(3, "squash", false);
    accept_as_told(team, "3");
    assert_eq!(
        [team.state("2"), team.state("3")],
        ["done accepted", "review proposed"]
    );
    assert_eq!(world.json("task show 2")["commit"], team.tip("main"));
    assert_eq!(
        (base_of(team, 4), team.shown_by(4)),
        ("main".into(), "+three".into())
    );
}
