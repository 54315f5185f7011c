//! `task add --plan`, and the proposals of any session.

use serde_json::json;

use crate::support::faults::WRITE_FAULTS;
use crate::support::*;

/// Plans two steps, and asks first if the task says so. Any other session makes a file.
const PLANNER: &str = r#"if ! grep -q '^Plan task' "$call/prompt"; then touch "file$RANDOM"; journal
    elif grep -q Unclear "$call/prompt" && ! grep -q 'Use UTC' "$call/prompt"; then
        tool journal '{"summary":"s","needs_human":"Which zone?"}'
    else
        tool propose_task '{"title":"Add the column","body":"Verify it with make."}'
        tool propose_task '{"title":"Show it","body":"In the report."}'
        journal 'The column comes first.'
    fi; result"#;

fn planner(keys: &str) -> World {
    let world = World::new().with_git();
    world.configure(&format!("{keys}\n{}", World::org(IN_WORKTREES)));
    world.claude(PLANNER);
    world
}

/// Each task as `title:status`, with its resolution if it has one, and the title of the task that it builds on.
fn tasks(world: &World) -> Vec<String> {
    let all = world.json("task list");
    let all = all.as_array().unwrap();
    let worded = |task: &serde_json::Value| {
        let fate = task["resolution"].as_str().unwrap_or(text(&task["status"]));
        let lower = all.iter().find(|lower| lower["id"] == task["on"]);
        let on = lower.map(|lower| format!(" on {}", text(&lower["title"])));
        format!("{}: {fate}{}", text(&task["title"]), on.unwrap_or_default())
    };
    all.iter().map(worded).collect()
}

#[test]
fn a_plan_goes_first_at_any_hour_but_not_through_a_hold() {
    let hour = jiff::Timestamp::now().as_second() / 3600 % 24;
    let world = planner(&format!(
        "limits: {{ task_hours: '{:02}:00-{:02}:00' }}",
        (hour + 6) % 24,
        (hour + 7) % 24
    ));
    world.write(
        "many.md",
        (0..70)
            .map(|number| format!("- task {number}\n"))
            .collect::<String>(),
    );
    world
        .run("task add --from many.md --ready --priority 1 --workplace api")
        .ok();
    world.run("pause").ok();
    assert_has(
        &world
            .run("task add Feature --plan --wait --workplace api")
            .exits(1)
            .stderr,
        "paused",
    );
    assert_eq!(world.json("status")["next_tasks"][0]["id"], "71");
    world.run("resume").ok();
    assert_has(
        &world.run("once --dry-run").ok().stdout,
        "would claim task 71",
    );
    world.run("once").ok();
    world.run("once").ok();
    assert_has(&only(world.calls()).prompt, "Plan task 71");
}

#[test]
fn no_task_follows_a_plan_and_so_starts_without_its_steps() {
    let mut world = World::new().with_git();
    let _github = world.on_github("");
    world.claude(PLANNER);
    world
        .run("task add Feature --plan --wait --workplace api")
        .ok();
    let refused = world.run("task add Announce --after 1 --workplace api");
    assert_has(&refused.exits(2).stderr, "follow its last step");

    assert_has(
        &world.run("task accept 1").ok().stderr,
        "no worker is running",
    );
    world.run("task hold 2 3").ok();
    world
        .run("task add Announce --body 'Blocked by #1' --ready --workplace api")
        .ok();
    wait_until("the tracker lists it, and it is skipped", || {
        let said = world.run("why 4").ok().stdout;
        said.contains("follow its last step")
    });
}

mod both_stores {
    use super::*;

    #[test]
    fn questions_come_first_and_a_new_plan_replaces_only_the_unreleased_steps() {
        let world = planner("limits: { max_runs_per_task: 9 }");
        world.write("spec.md", "# Export\n\nUnclear, and - no list.\n");
        world.write("sketch.txt", "A sketch.");
        let asked = world.run("task add --plan --wait --from spec.md --attach sketch.txt --model haiku --workplace api");
        assert_has(&asked.ok().stdout, "Which zone?");
        assert_has(&world.run("task accept 1").exits(1).stderr, "no steps yet");
        world.run("task release 1 --comment 'Use UTC.'").ok();
        world.run("once").ok();
        assert_eq!(world.json("task show 1")["proposals"], json!(["2", "3"]));
        assert_has(
            &world.receipt(),
            "Verdict: a plan of 2 steps\nSummary: The column comes first.\nStep: task 2, Add the column",
        );
        assert_has(
            &world.run("task show 1").ok().stdout,
            "Verify it with make.",
        );

        world.run("task release 2").ok();
        world.run("task release 1 --comment 'Smaller steps.'").ok();
        world.run("once").ok();
        let prompt = world.calls().pop().unwrap().prompt;
        assert_has(
            &prompt,
            "stay. Yours come after them:\n\n- Add the column (ready)",
        );
        assert_has(
            &prompt,
            "still right:\n\n## Show it\n\nIn the report.\n</plan>",
        );
        world.follow_advice(&world.run("review").ok().stdout);
        assert_eq!(
            tasks(&world),
            [
                "Export: accepted",
                "Add the column: ready",
                "Show it: rejected on Add the column",
                "Add the column: ready on Add the column",
                "Show it: ready on Add the column"
            ]
        );

        world.run("once").ok();
        let step = world.calls().pop().unwrap();
        for part in [
            "Carry out task 2",
            "no list.",
            "Use UTC.",
            "The column comes first.",
            "1. Add the column (this task)\n2.",
            "sketch.txt",
        ] {
            assert_has(&step.prompt, part);
        }
        assert_eq!(step.value_of("--model"), Some("haiku"));
    }
}

#[test]
fn rejecting_a_plan_closes_its_steps_and_a_persons_edit_meanwhile_is_no_part_of_it() {
    let world = World::new().with_git();
    world.claude(&format!("echo mine >>src/lib.rs; {PLANNER}"));
    world
        .run("task add Feature --plan --wait --workplace api")
        .ok();
    assert_eq!(world.json("review")[0]["files"], 0);
    assert_has(&world.run("task reject 1").ok().stdout, "steps: 2, 3");
    assert_eq!(
        tasks(&world),
        [
            "Feature: rejected",
            "Add the column: rejected",
            "Show it: rejected on Add the column"
        ]
    );
    assert_has(
        &world.run("task accept 1").exits(1).stderr,
        "have been closed",
    );
}

#[test]
fn on_a_terminal_the_command_waits_for_a_running_worker_and_takes_the_answers_and_the_accept() {
    let world = planner("");
    let _daemon = world.daemon();
    let mut terminal = world.in_terminal("task add Unclear --plan --workplace api");
    terminal.expect("Which zone?");
    terminal.expect("send [b]ack with answers");
    terminal.press("b");
    terminal.expect("next session know?");
    terminal.press("Use UTC.\r");
    terminal.expect("Step 2: Show it");
    terminal.expect("[a]ccept and release");
    terminal.press("a");
    assert_has(&terminal.exits(0), "Its steps are released: 2, 3");
    world.wait_for_stage("3", "review");
}

#[test]
fn the_board_shows_a_plans_steps_and_releases_them() {
    let world = planner("");
    world
        .run("task add Feature --plan --wait --workplace api")
        .ok();
    let board = world.board("");
    let page = board.page("/task?id=1");
    assert_has(&page, "Verify it with make.");
    assert_has(
        &board.notice_after(board.submit(&page, "/accept", &[])),
        "released: 2, 3",
    );
}

#[test]
fn any_sessions_proposals_may_build_on_each_other_and_its_receipt_lists_them() {
    let world = World::new();
    world.claude(
        r#"tool propose_task '{"title":"A","body":""}'; tool propose_task '{"title":"B","body":"","on":2}'
        tool propose_task '{"title":"B","body":""}'; tool propose_task '{"title":"C","body":"","on":1}'
        tool propose_task '{"title":"A","body":"Better."}'; journal; result"#,
    );
    world.ready("t");
    world.run("once").ok();
    assert_has(
        &world.read("tool-answers"),
        "must be the number of an earlier one",
    );
    assert_has(
        &world.receipt(),
        "Proposed: task 2, A\nProposed: task 3, B\nProposed: task 4, C",
    );
    world.run("task accept 1").ok();
    assert_eq!(
        tasks(&world),
        [
            "t: accepted",
            "A: unreleased",
            "B: unreleased",
            "C: unreleased on A"
        ]
    );
}

#[test]
fn a_steer_that_comes_too_late_is_refused_or_reported() {
    let world = World::new().with_git();
    world.program(
        "bin/check",
        r#"touch ~/checking; until [[ -e ~/checked ]]; do sleep 0.02; done"#,
    );
    world.configure(&World::org("checks: [{ name: tests, argv: [check] }]"));
    world.claude("touch new; hold; journal; result");
    world.ready("t");
    let once = world.start_and_hold("once");
    world.run("steer 'Just too late'").ok();
    world.let_go();
    world.wait_for_file("checking");
    assert_has(&world.run("steer More").exits(2).stderr, "is being checked");
    world.write("checked", "");
    once.finish();
    assert_has(&world.receipt(), "before it got this steer: Just too late");
}

#[test]
fn status_names_the_task_of_a_list_that_runs_next() {
    let world = World::new();
    world.write(
        "list.md",
        (1..=12)
            .map(|number| format!("- task {number}\n"))
            .collect::<String>(),
    );
    world
        .run("task add --from list.md --ready --workplace api")
        .ok();
    world.run("once").ok();
    assert_eq!(world.json("status")["next_tasks"][0]["id"], "2");
}

mod slow {
    use super::*;

    const STACK: [&str; 3] = [
        "Feature: accepted",
        "Add the column: ready",
        "Show it: ready on Add the column",
    ];

    #[test]
    fn steps_are_filed_once_whatever_reply_is_lost() {
        for fault in WRITE_FAULTS {
            let mut world = World::new();
            let github = world.on_github("");
            github.fail("\"title\":\"Show it\"", fault);
            plan_and_accept(&world);
            assert!(github.server().planned.is_empty());

            let mut world = World::new();
            let notion = world.on_notion("");
            notion.fail("In the report.", fault);
            plan_and_accept(&world);
            assert!(notion.server().planned.is_empty());
        }
    }

    #[track_caller]
    fn plan_and_accept(world: &World) {
        world.claude(PLANNER);
        let id = world
            .run("task add Feature --plan --wait --workplace api")
            .ok()
            .stdout;
        world
            .run(&format!("task accept '{}'", id.lines().next().unwrap()))
            .ok();
        wait_until("the tracker lists the stack", || tasks(world) == STACK);
    }

    #[test]
    fn steps_are_filed_and_released_once_whatever_is_killed() {
        let world = World::new();
        world.claude(PLANNER);
        world.run("task add Feature --plan --workplace api").ok();
        let points = world.at_each_kill_point(|point| {
            let was_killed = world.is_killed_at(point, "once");
            world.run("once").ok();
            world.is_killed_at(point % 6, "task accept 1");
            world.run("task accept 1").ok();
            assert_eq!(tasks(&world), STACK, "point {point}");
            was_killed
        });
        assert!(points > 20, "it has more than {points} kill points");
    }
}

mod needs_claude {
    use super::*;
    use crate::support::model::*;

    fn one_command_plans_one_accept_releases_and_one_more_lands(bind: impl Fn(&mut World, &str)) {
        let step = |title: &str| {
            call(
                "mcp__worker__propose_task",
                json!({ "title": title, "body": "Verify it with cat." }),
            )
        };
        let model = Model::start([
            bash("touch planned"),
            call("Write", json!({ "file_path": "planned", "content": "" })),
            call(
                "Grep",
                json!({ "pattern": "two", "output_mode": "content" }),
            ),
            step("Add it"),
            step("Copy it"),
            journal("First add, then copy."),
            say("Planned."),
            bash("echo one >added"),
            journal("Added."),
            say("Done."),
            bash("cp added copied"),
            journal("Copied."),
            say("Done."),
        ]);
        let mut world = World::real(&model, "").with_git();
        let hook = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "mkdir hooked" }] }] } });
        world.write("root/api/.claude/settings.json", hook.to_string());
        world.sh("git add .; git commit -qm hook");
        bind(&mut world, IN_WORKTREES);

        let planned = world
            .run("task add Feature --plan --wait --workplace api")
            .ok()
            .stdout;
        let id = planned.lines().next().unwrap();
        assert_eq!(
            world.sh_in_task(
                &format!("'{id}'"),
                "ls -A | grep -c 'planned\\|hooked' || true"
            ),
            "0\n"
        );
        assert_has(
            &model.turns()[3]["messages"].to_string(),
            "src/lib.rs:2:two",
        );
        assert_eq!(world.runs()[0]["flags"], json!([]), "{}", world.receipt());
        world.run(&format!("task accept '{id}'")).ok();
        wait_until("both steps have run", || {
            world.run("once").code == Some(0) && model.turns().len() == 13
        });
        assert_has(
            &model.turns()[10]["messages"].to_string(),
            "First add, then copy.",
        );
        wait_until("both are listed", || {
            world.json("review").as_array().unwrap().len() == 2
        });
        assert_eq!(
            world.follow_advice(&world.run("review").ok().stdout).len(),
            1
        );
        assert_eq!(
            world.sh("git log -2 --format=%s; cat copied"),
            "Copy it\nAdd it\none\n"
        );
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_feature_is_planned_and_landed_on_the_embedded_tracker() {
        one_command_plans_one_accept_releases_and_one_more_lands(|world, keys| {
            world.configure(&with_cli_keys(&World::org(keys)))
        });
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_feature_is_planned_and_landed_on_github() {
        one_command_plans_one_accept_releases_and_one_more_lands(|world, keys| {
            let github = world.on_github("");
            world.configure(&with_cli_keys(&format!(
                "orgs: [{}]",
                github.org("acme", keys)
            )));
        });
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_feature_is_planned_and_landed_on_notion() {
        one_command_plans_one_accept_releases_and_one_more_lands(|world, keys| {
            let notion = world.on_notion("");
            world.configure(&with_cli_keys(&format!(
                "orgs: [{}]",
                notion.org("acme", keys)
            )));
        });
    }
}
