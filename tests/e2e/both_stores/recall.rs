//! What recall sends, and what it says has become of it.

use serde_json::json;

use crate::support::*;

fn recall(world: &World, question: &str) -> String {
    run(&mut world.command(&["recall", question])).ok().stdout
}

/// The item with this title, and of this source.
#[track_caller]
fn item<'a>(notes: &'a str, source: &str, title: &str) -> &'a str {
    let is_it = |item: &&str| {
        item.lines()
            .next()
            .is_some_and(|line| line.contains(source) && line.ends_with(title))
    };
    notes
        .split("\n\n")
        .find(is_it)
        .unwrap_or_else(|| panic!("no {title} in:\n{notes}"))
}

#[test]
fn each_entry_says_what_became_of_its_work() {
    let world = World::for_a_night(IN_WORKTREES);
    for name in [
        "accepted",
        "rejected",
        "waiting",
        "closed",
        "restarted",
        "below",
    ] {
        world.did(&format!("'Cache {name}'"), &format!("echo 1 >{name}"));
    }
    world.reworked("1", "--comment More.", "echo 2 >accepted");
    world.run("task accept 1").ok();
    world.run("task reject 2 --comment 'We use no Redis.'").ok();
    world.run("task done 4").ok();
    world.reworked("5", "--fresh", "echo 2 >restarted");
    world.run("task accept 5").ok();
    world.did("'Cache more' --on 6", ":");

    let prompt = world.calls().pop().unwrap().prompt;
    let commit = world.sh("git rev-parse --short=7 HEAD~");
    let accepted = format!("Its work was accepted, as {} on main.", commit.trim());
    assert_eq!(prompt.matches(&accepted).count(), 2, "{prompt}");
    for (title, fate) in [
        (
            "Cache rejected",
            "REJECTED, and is not in this tree. The reason: We use no Redis.",
        ),
        ("Cache waiting", "has not landed, so it is not in this tree"),
        ("Cache closed", "closed without an accept"),
        ("Cache below", "has not landed, but this task builds on it"),
    ] {
        assert_has(item(&prompt, "journal", title), fate);
    }
    assert_eq!(prompt.matches("thrown away for a fresh start").count(), 1);

    world.run("task accept 2").ok();
    assert_has(
        item(&recall(&world, "cache"), "journal", "Cache rejected"),
        "was accepted",
    );
}

#[test]
fn what_a_reviewer_wrote_leads_the_next_task_in_that_workplace_and_is_found_by_its_files() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("'Round the totals'", "echo 1 >src/invoice.rs");
    world
        .run("task release 1 --comment 'Never use floats for money.'")
        .ok();
    world.run("task hold 1").ok();
    world.did("'Paint the shed'", ":");
    let prompt = world.calls().pop().unwrap().prompt;
    let first = prompt.split("\n\n").nth(1).unwrap();
    assert_has(
        first,
        "A reviewer sent this task back, and wrote:\n  Never use floats for money.",
    );
    assert_has(
        &recall(&world, "Add tax to the invoice"),
        "Never use floats",
    );
    assert_lacks(&recall(&world, "Paint the fence"), "Never use floats");
}

#[test]
fn a_comment_that_was_written_on_github_is_remembered_too() {
    let mut world = World::new();
    let github = world.on_github("");
    world.claude("journal; result");
    github.ready("Round the totals");
    world.run("once").ok();
    github.earlier(0, |repos| {
        repos.comment(0, github::MAINTAINER, "Never use floats.");
        repos.label(0, github::MAINTAINER, github::READY, true);
    });
    world.run("once").ok();
    assert_has(
        item(&recall(&world, "floats"), "review", "Round the totals"),
        "wrote:\n  Never use floats.",
    );
}

fn add_entries(world: &World, entries: &[(&str, &str)]) {
    world.run("once").ok();
    for (number, (title, body)) in entries.iter().enumerate() {
        let now = jiff::Timestamp::now().as_millisecond();
        world.edit_store(&format!("INSERT INTO journal VALUES ('acme', 's{number}', NULL, '{title}', 0, {now}, {now}, '{body}')"));
    }
}

#[test]
fn a_long_entry_gives_the_passage_that_answers() {
    let world = World::new();
    let filler = "The deploy went as planned, and nothing was odd. ".repeat(60);
    add_entries(
        &world,
        &[(
            "Notes",
            &format!(
                "{filler}Rolling back needs the schema lock. {}",
                &filler[..200]
            ),
        )],
    );
    let notes = recall(&world, "How is a deploy rolled back without the lock?");
    assert_has(&notes, "Rolling back needs the schema lock.");
    assert!(notes.len() < 1800);
}

#[test]
fn a_long_text_does_not_drown_the_title_and_an_unrelated_task_gets_nothing() {
    let world = World::new();
    let chatter = "Please check the logs and write the tests and update the docs.";
    let mut entries = vec![("Chores", chatter); 20];
    entries.push(("Timezone of invoices", "They are in UTC."));
    entries.extend([("Other", "Some other matter."); 20]);
    add_entries(&world, &entries);
    let notes = recall(&world, &format!("Fix the timezone\n\n{chatter}"));
    assert_has(notes.split("\n\n").nth(1).unwrap(), "They are in UTC.");
    let unrelated = "Translate the holiday brochure into Portuguese\n\nPlease keep the prices.";
    assert_eq!(recall(&world, unrelated), "<!-- no memory available -->\n");
}

#[test]
fn two_words_in_common_do_not_make_a_topic_known() {
    let world = World::new();
    let mut entries = vec![("Support a named group in patterns", "Done."); 5];
    entries.extend([("Other", "Some other matter."); 40]);
    add_entries(&world, &entries);
    let sent = |question| recall(&world, question).matches("named group").count();
    assert_eq!(sent("Invite the support group to dinner"), 3);
    assert_eq!(sent("Support an unnamed group"), 5);
}

#[test]
fn a_section_is_found_by_its_file_and_by_the_headings_above_it() {
    let world = World::new();
    world.write(
        "root/agent-context/billing.md",
        "# Payments service\n## Deploy\nPush.\n## Rollback\nRevert.\n# Mail\nSend.",
    );
    assert_has(
        &recall(&world, "payments"),
        "] Payments service > Rollback\n  Revert.",
    );
    assert_lacks(&recall(&world, "payments"), "Send.");
    assert_has(&recall(&world, "billing"), "Revert.");
}

#[test]
fn a_mirror_of_the_first_version_is_rebuilt_with_no_request_on_notion() {
    let mut world = World::new();
    let notion = world.on_notion("");
    world.folder(&world.state("mirror").to_string_lossy());
    let old = rusqlite::Connection::open(world.state("mirror/acme.db")).unwrap();
    old.execute_batch(
        "CREATE TABLE docs (id INTEGER PRIMARY KEY, origin, version, is_entry, draft, session, task, workplace, at, title, body);
         INSERT INTO docs VALUES (1, 'page', 'v', 1, 0, 's', NULL, NULL, 0, 'Dates', 'They need UTC.');
         PRAGMA user_version = 1",
    )
    .unwrap();
    drop(old);
    assert_has(&recall(&world, "dates"), "They need UTC.");
    assert_eq!(notion.server().take_requests(), [""; 0]);
}

#[test]
fn cost_and_the_board_say_what_was_accepted_and_what_that_cost() {
    let world = World::for_a_night(IN_WORKTREES);
    for (name, model) in [
        ("a", "opus"),
        ("b", "opus"),
        ("c", "opus"),
        ("d", "haiku"),
        ("e", "haiku"),
    ] {
        let init = json!({ "type": "system", "subtype": "init", "model": model });
        world.did(name, &format!("echo '{init}'; echo 1 >>{name}"));
    }
    world.run("task release 2 --comment More.").ok();
    world.run("once").ok();
    for line in ["accept 1", "accept 2", "reject 3", "done 4"] {
        world.run(&format!("task {line}")).ok();
    }
    let said = world.run("cost").ok().stdout;
    let rows: Vec<String> = said
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in ["haiku 0 0 0 1 -", "opus 1 1 1 0 $0.84", "api 1 1 1 1 $1.05"] {
        assert!(
            rows.iter().any(|line| line == row),
            "no `{row}` in:\n{said}"
        );
    }
    assert_eq!(
        world.json("cost")["payoff"]["by_workplace"][0]["accepted_after_rework"],
        1
    );
    assert_has(
        &world.board("").page("/"),
        "<bdi>opus</bdi></td><td>1</td><td>1</td><td>1</td><td>0</td><td>$0.84",
    );
    world.run("task release 4").ok();
    assert_lacks(&world.run("cost").stdout, "haiku");
}

#[test]
fn all_of_a_reviewers_words_are_kept_and_none_of_the_workers() {
    let world = World::for_a_night(IN_PLACE);
    world.did("Parser", "echo 1 >parser");
    world.run("task release 1 --comment 'Use no regex.'").ok();
    world
        .run("task reject 1 --keep-files --comment 'I give up.'")
        .ok();
    let notes = recall(&world, "parser");
    assert_has(&notes, "Use no regex.");
    assert_has(&notes, "REJECTED, but may still be in this tree");

    world.did("Lexer", ":");
    world.run("task accept 2").ok();
    world.reworked("2", "", ":");
    assert_lacks(&recall(&world, "lexer"), "A reviewer");
}
