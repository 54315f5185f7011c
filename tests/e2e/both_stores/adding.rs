//! `task add`: where a task is placed, the editor, and lists.

use serde_json::{Value, json};

use crate::support::*;

fn add_in(world: &World, folder: &str, arguments: &str) -> Ran {
    let mut command = world.command(&["task", "add"]);
    command.args(shlex::split(arguments).unwrap());
    run(command.current_dir(world.folder(folder)))
}

/// That field of each task.
fn each(world: &World, field: &str) -> Value {
    let tasks = world.json("task list");
    tasks
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task[field].clone())
        .collect()
}

#[test]
fn the_workplace_is_the_checkout_that_one_is_in_or_points_to() {
    let world = World::new().with_git();
    world.folder("root/web");
    let cases = [
        ("root/api/src/deep", "", "api"),
        ("root/api/src", "--workplace .", "api"),
        ("root/api", "--workplace ../web", "web"),
        ("root/web/not/git", "", "web"),
        ("", "--workplace '~/root/api'", "api"),
        ("", "--workplace '$HOME/root/web/'", "web"),
        ("", "--workplace API", "api"),
    ];
    for (folder, flags, expected) in cases {
        let added = add_in(&world, folder, &format!("t {flags}")).ok();
        assert_eq!(added.stderr, "");
        assert_eq!(
            world.json(&format!("task show {}", added.stdout))["workplace"],
            expected,
            "{folder} {flags}"
        );
    }
    let warning = add_in(&world, "", "t --workplace apii").ok().stderr;
    assert_has(&warning, "The nearest name is `api`");

    let huge = format!("--workplace {}", "x".repeat(100_000));
    for (folder, flags, complaint) in [
        ("", "", "name one with --workplace"),
        ("root", "", "is in no checkout under"),
        ("root/api", "--workplace ../..", "is in no checkout under"),
        ("", "--workplace /etc", "is in no checkout under"),
        ("", &huge, "one line, of 1 to 1000 bytes"),
    ] {
        assert_has(
            &add_in(&world, folder, &format!("t {flags}"))
                .exits(2)
                .stderr,
            complaint,
        );
    }
}

#[test]
fn the_folder_also_picks_the_org_and_a_named_part_of_a_repository() {
    let world = World::new();
    world.configure("orgs: [one, { name: two, workplaces: { mono/web: {} } }]");
    world.write("root/two/mono/.git/HEAD", "");
    add_in(&world, "root/two/mono/web/src", "t").ok();
    add_in(&world, "root/two/mono/docs", "t").ok();
    assert_eq!(each(&world, "org"), json!(["two", "two"]));
    assert_eq!(each(&world, "workplace"), json!(["mono/web", "mono"]));
}

#[test]
fn a_task_waits_for_each_that_it_comes_after() {
    let world = World::new();
    add_in(&world, "root/api", "one").ok();
    add_in(&world, "root/api", "two").ok();
    add_in(
        &world,
        "root/api",
        "three --ready --after 1 --after '#2' --after 1",
    )
    .ok();
    assert_eq!(world.json("task show 3")["after"], json!(["1", "2"]));
    for (done, stage) in [(1, "ready"), (2, "review")] {
        world.run(&format!("task done {done}")).ok();
        world.run("once").ok();
        assert_eq!(world.stage("3"), stage);
    }
}

#[test]
fn a_ready_task_with_no_worker_to_take_it_is_pointed_out() {
    let world = World::new();
    assert_has(
        &add_in(&world, "root/api", "t --ready").ok().stderr,
        "no worker is running",
    );
    add_in(&world, "root/api", "later").ok();
    assert_has(
        &world.run("task release 2").ok().stderr,
        "no worker is running",
    );
    let _daemon = world.daemon();
    assert_eq!(add_in(&world, "root/api", "t --ready").ok().stderr, "");
}

#[test]
fn with_no_title_a_terminal_gets_the_editor_and_nothing_written_is_lost() {
    let mut world = World::new();
    world.set("EDITOR", "edit --wait");
    let add = |lines: &str, code| {
        world.program("bin/edit", lines);
        world.in_terminal("task add --workplace api").exits(code)
    };
    add(r#"sed -i '1i Fix it\n\n# Why\n  It fails.' "$2""#, 0);
    let shown = world.json("task show 1");
    assert_eq!(
        [&shown["title"], &shown["body"]],
        ["Fix it", "# Why\n  It fails."]
    );

    assert_has(&add("true", 2), "nothing was written");
    assert_has(&add("exit 1", 1), "the editor `edit --wait` failed");
    assert_eq!(files_in(&world.state("drafts")).len(), 0);

    assert_has(
        &add(r#"printf 'x%.0s' {1..501} >"$2""#, 2),
        "what you wrote is kept in",
    );
    assert_eq!(
        world.read(only(files_in(&world.state("drafts")))).len(),
        501
    );

    assert_has(
        &world.run("task add --workplace api").exits(2).stderr,
        "give a title",
    );
    assert_eq!(each(&world, "id"), json!(["1"]));
}

#[test]
fn a_list_is_shown_first_and_can_be_given_again_when_it_has_grown() {
    let world = World::new();
    world.write(
        "root/api/TODO.md",
        "\u{feff}# Tonight\r\n\r\n- [ ] One\r\n  Its text.\r\n- [x] Done\r\n- [ ] Two\r\n",
    );
    let add = |flags: &str| {
        add_in(
            &world,
            "root/api",
            &format!("--from TODO.md --stack {flags}"),
        )
    };
    assert_eq!(
        add("--dry-run --model haiku").ok().stdout,
        "1. One\n     Its text.\n2. Two (on the one before)\nWould add 2 tasks, in api of acme, unreleased, model haiku.\n"
    );
    assert!(!world.path(STATE).exists());
    assert_eq!(add("").ok().stdout, "1\n2\n");

    world.write(
        "root/api/TODO.md",
        "- Zero\n- one\n- Three\n- Four\n- three\n",
    );
    let again = add("").ok();
    assert_eq!(again.stdout, "3\n4\n5\n");
    assert_has(
        &again.stderr,
        "line 2 is skipped, as the open task 1 has its title",
    );
    assert_has(&again.stderr, "line 5 is skipped, as line 3 has its title");
    assert_eq!(each(&world, "on"), json!([null, "1", null, "1", "4"]));

    world.run("task done 1").ok();
    assert_eq!(add("").ok().stdout, "6\n");
}

#[test]
fn a_bad_item_adds_nothing_at_all() {
    let mut world = World::new().with_git();
    let said = world
        .sh("printf -- '- one\\n-two\\n' | agent-worker task add --from - 2>&1 || echo exit $?");
    assert_has(&said, "stdin:2: this looks like an item");
    assert_has(&said, "exit 2");
    world.write("root/api/TODO.md", "Only prose.\n");
    assert_has(
        &add_in(&world, "root/api", "--from TODO.md").exits(2).stderr,
        "has no unticked item",
    );
    assert_eq!(world.json("task list"), json!([]));

    let github = world.on_github("");
    world.write(
        "root/api/TODO.md",
        format!("- one\n- {}\n", "x".repeat(257)),
    );
    assert_has(
        &add_in(&world, "root/api", "--from TODO.md").exits(2).stderr,
        "GitHub takes a title of 256",
    );
    assert_eq!(github.server().service.issues.len(), 0);
}

#[test]
fn lists_that_are_added_at_once_keep_their_own_stacks() {
    let world = World::new();
    world.run("task add first --workplace api").ok();
    let adding = ["a", "b", "c", "d"].map(|name| {
        let list: String = (0..50)
            .map(|number| format!("- {name} {number}\n"))
            .collect();
        world.write(name, list);
        world.start(&format!("task add --from {name} --stack --workplace api"))
    });
    let printed = adding.map(|running| running.finish().ok().stdout);
    let (titles, foundations) = (each(&world, "title"), each(&world, "on"));
    for (name, ids) in ["a", "b", "c", "d"].iter().zip(&printed) {
        let mut below = Value::Null;
        assert_eq!(ids.lines().count(), 50);
        for (number, id) in ids.lines().enumerate() {
            let position = id.parse::<usize>().unwrap() - 1;
            assert_eq!(titles[position], format!("{name} {number}"));
            assert_eq!(foundations[position], below);
            below = id.into();
        }
    }
}

#[test]
fn a_list_says_what_it_leaves_out_and_what_stays_unreleased() {
    let world = World::new();
    world.folder("root/web");
    world.write("spec.md", "");
    world.write("TODO.md", "- [ ] One\n- [x] Old\n  - [ ] Still open\n");
    let said = world
        .run("task add --from TODO.md --workplace api --attach spec.md")
        .ok()
        .stderr;
    assert_has(&said, "1 open item left out");
    let said = world
        .run("task add --from TODO.md --workplace web --ready")
        .ok()
        .stderr;
    assert_has(&said, "the open task 1 in api has its title");
    assert_has(&said, "agent-worker task release 1");
    assert_has(&world.run("task edit 1").exits(2).stderr, "no terminal");
}
