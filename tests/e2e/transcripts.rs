//! `sweep` and `waste`, on transcripts that the real CLI wrote.

use serde_json::json;

use crate::support::model::*;
use crate::support::*;

/// A person's own session, outside the worker.
fn start_session(world: &World, model: &Model, folder: &str, prompt: &str) -> Running {
    let mut claude = world.other_command(world.path("bin/claude"));
    claude
        .args(["-p", "--allowedTools=Bash,Read,Write", "--", prompt])
        .env("ANTHROPIC_BASE_URL", model.url())
        .env_remove("HTTPS_PROXY");
    Running::start(claude.current_dir(world.folder(folder)))
}

fn session(world: &World, folder: &str, turns: Vec<Turn>) {
    start_session(
        world,
        &Model::start([turns, vec![say("Done.")]].concat()),
        folder,
        "Go",
    )
    .finish()
    .ok();
}

#[test]
fn waste_files_twenty_at_most_and_reads_only_its_days() {
    let world = World::new();
    let call = |n: usize| {
        exchange(
            &world,
            n,
            "Bash",
            json!({ "command": format!("try {}", n % 25) }),
            Err("No."),
        )
    };
    let path = format!(".claude/projects/p/{}.jsonl", uuid::Uuid::new_v4());
    world.write(
        &path,
        "{broken\n".to_owned() + &(0..75).map(call).collect::<String>(),
    );
    run(world
        .other_command("touch")
        .args(["-d", "10 days ago", &path]))
    .ok();
    assert_eq!(world.json("waste"), json!([]));
    (0..2).for_each(|_| _ = world.run("waste --days 11").ok());
    assert_eq!(world.json("task list").as_array().unwrap().len(), 20);
}

fn line(world: &World, kind: &str, turn: usize, content: serde_json::Value) -> String {
    let message = json!({ "id": turn.to_string(), "content": content });
    format!(
        "{}\n",
        json!({ "type": kind, "cwd": world.folder("root/acme"), "message": message })
    )
}

/// A call of a tool, and its answer.
fn exchange(
    world: &World,
    turn: usize,
    tool: &str,
    input: serde_json::Value,
    answer: Result<&str, &str>,
) -> String {
    let (Ok(text) | Err(text)) = answer;
    let call = json!([{ "type": "tool_use", "id": "1", "name": tool, "input": input }]);
    let result = json!([{ "type": "tool_result", "tool_use_id": "1", "content": text, "is_error": answer.is_err() }]);
    line(world, "assistant", turn, call) + &line(world, "user", turn, result)
}

fn leave_transcript(world: &World, lines: String) {
    let path = format!(".claude/projects/p/{}.jsonl", uuid::Uuid::new_v4());
    world.write(&path, lines + "{\"type\":\"cost-state\"}\n");
}

#[test]
fn reading_on_and_mending_until_it_passes_are_no_loops() {
    let world = World::new();
    let long = |turn: usize| format!("part {turn}\n").repeat(300);
    let read = |turn: usize, answer: &str| {
        exchange(
            &world,
            turn,
            "Read",
            json!({ "file_path": "/a", "offset": turn }),
            Ok(answer),
        )
    };
    let test = |turn| {
        exchange(
            &world,
            turn,
            "Bash",
            json!({ "command": "make test" }),
            Err("It failed."),
        )
    };
    let edit = |turn, answer| exchange(&world, turn, "Edit", json!({ "file_path": "/a" }), answer);
    let said = |turn| line(&world, "user", turn, json!("Try it now."));
    let sessions: [&dyn Fn(usize) -> String; 5] = [
        &|turn| read(turn, &long(turn)),
        &|turn| test(2 * turn) + &edit(2 * turn + 1, Ok("Edited.")),
        &|turn| test(turn) + &said(turn),
        &|_| edit(0, Err("Read it first.")),
        &|turn| read(turn, "short"),
    ];
    for step in sessions {
        leave_transcript(&world, (1..=4).map(step).collect());
    }
    assert_eq!(world.json("waste --dry-run"), json!([]));
    leave_transcript(&world, (1..=3).map(|turn| read(turn, &long(0))).collect());
    leave_transcript(&world, (1..=3).map(test).collect());
    assert_eq!(world.json("waste --dry-run").as_array().unwrap().len(), 2);
}

#[test]
fn a_closed_proposal_comes_back_only_for_a_loop_that_it_has_not_shown() {
    let world = World::new();
    let go_in_circles = |hours_from_now: i64| {
        let time = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours_from_now);
        let input = json!({ "command": "make test" });
        let lines: String = (1..=3)
            .map(|turn| exchange(&world, turn, "Bash", input.clone(), Err("It failed.")))
            .collect();
        let timed = lines.replace("\"cwd\":", &format!("\"timestamp\":\"{time}\",\"cwd\":"));
        leave_transcript(&world, timed);
    };
    go_in_circles(0);
    assert_eq!(world.json("waste")[0]["action"], "filed");
    go_in_circles(1);
    assert_eq!(world.json("waste")[0]["action"], "refreshed");

    world.run("task done 1").ok();
    assert_eq!(world.json("waste"), json!([]));

    go_in_circles(2);
    assert_eq!(world.json("waste")[0]["action"], "filed");
}

#[test]
fn a_drafts_title_is_what_the_person_asked() {
    let world = World::new();
    let text = |text: &str| json!({ "type": "text", "text": text });
    let opened = "<ide_opened_file>The user opened a.rs</ide_opened_file>";
    for turns in [
        vec![json!([text(opened), text("Fix <b>it</b>")])],
        vec![json!(format!(
            "<ide_selection>a\nb</ide_selection>\n{opened} Fix <b>it</b>"
        ))],
        vec![
            json!("<bash-input>ls</bash-input>"),
            json!("<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>"),
            json!("Fix <b>it</b>"),
        ],
    ] {
        let asked: String = turns
            .into_iter()
            .map(|content| line(&world, "user", 0, content))
            .collect();
        leave_transcript(
            &world,
            asked + &line(&world, "assistant", 1, json!([text("Done.")])),
        );
    }
    world.run("sweep").ok();
    let titles: Vec<_> = world
        .entries()
        .iter()
        .map(|entry| entry["title"].clone())
        .collect();
    assert_eq!(titles, ["Fix <b>it</b>"; 3]);
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn sweep_backfills_the_orgs_finished_sessions_once_and_redacts() {
        for on_notion in [false, true] {
            let model = Model::start([say("I set DB_PASSWORD=hunter2hunter2 for you.")]);
            let mut world = World::real(&model, "");
            let notion = on_notion.then(|| world.on_notion(&with_cli_keys("")));
            match &notion {
                Some(notion) => notion.set_status(&notion.ready("names api", ""), "Done"),
                None => _ = world.run("task add t --workplace api").ok(),
            }
            for folder in [
                "root/api/src",
                "root/acme/web",
                "root/agent-context",
                "root/api-private",
                "root",
                "elsewhere",
            ] {
                start_session(
                    &world,
                    &model,
                    folder,
                    &format!("Work in {folder} with ghp_MADEUP0123456789abcdef"),
                )
                .finish()
                .ok();
            }
            world.job("j", "at: 0:00\nkind: claude\ncwd: api\nprompt: p");
            world.run("once").ok();
            let busy = Model::start([bash("touch ~/held; sleep 600; true")]);
            let _live = start_session(&world, &busy, "root/api", "Still at work");
            world.wait_for_file("held");
            // However long ago it last wrote, it is live.
            run(world
                .other_command("sh")
                .args(["-c", "touch -d '2 hours ago' .claude/projects/*/*.jsonl"]))
            .ok();

            assert_eq!(
                world
                    .run("sweep --dry-run")
                    .ok()
                    .stdout
                    .matches("would be backfilled")
                    .count(),
                3
            );
            assert_eq!(world.entries().len(), 0);
            assert_eq!(world.json("sweep").as_array().unwrap().len(), 3);
            assert_eq!(world.run("sweep").ok().stdout, "Nothing to backfill.\n");
            wait_until("the journal lists them", || world.entries().len() == 3);
            let journal = json!(world.entries()).to_string();
            assert!(world.entries().iter().all(|entry| entry["draft"] == true));
            assert_has(&journal, "Work in root/api/src with [redacted]");
            assert!(!journal.contains("hunter2") && !journal.contains("MADEUP"));
        }
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn waste_proposes_one_task_for_each_loop_and_refreshes_an_open_one() {
        for on_notion in [false, true] {
            let mut world = World::real(&Model::start([say("unused")]), "");
            let _notion = on_notion.then(|| world.on_notion(""));
            world.write("root/acme/api/big.txt", "line\n".repeat(500));
            let path = |name: &str| world.path("root/acme/api").join(name);
            let read = |name, offset| {
                call(
                    "Read",
                    json!({ "file_path": path(name), "offset": offset, "limit": 5 }),
                )
            };
            let edit = |content| {
                call(
                    "Write",
                    json!({ "file_path": path("own.txt"), "content": content }),
                )
            };
            let healthy = ["a", "b", "c"]
                .into_iter()
                .flat_map(|content| [edit(content), read("own.txt", 1), bash("ls")]);
            session(
                &world,
                "root/acme/api",
                healthy.chain([bash("false"), bash("false")]).collect(),
            );
            assert_eq!(
                (world.run("waste").ok().stdout, world.entries().len()),
                ("No loops found.\n".into(), 0)
            );

            let failing = || ["ls gone", "ls  gone 2>&1", "ls 'gone'"].map(bash).to_vec();
            let paging = [
                "cat big.txt | head -900",
                "cat big.txt | tail -n 800",
                "cat big.txt",
            ]
            .map(bash)
            .to_vec();
            session(
                &world,
                "root/acme/api",
                [
                    failing(),
                    paging,
                    vec![read("big.txt", 1), read("big.txt", 9), read("big.txt", 20)],
                ]
                .concat(),
            );
            assert_eq!(
                world
                    .run("waste --dry-run")
                    .ok()
                    .stdout
                    .matches("would be filed")
                    .count(),
                2
            );
            assert_eq!(world.json("task list"), json!([]));
            let found = world.json("waste");
            let titles: Vec<_> = found
                .as_array()
                .unwrap()
                .iter()
                .map(|finding| text(&finding["title"]))
                .collect();
            assert_eq!(
                titles[..2],
                [
                    "Do `Bash cat big.txt` once, and reuse what it returned",
                    "When `Bash ls gone` fails, find the cause before you try it again"
                ]
            );

            session(&world, "root/acme/api", failing());
            assert_eq!(
                world.run("waste").ok().stdout.matches("refreshed").count(),
                2
            );
            let task = world.json(&format!("task show {}", text(&found[1]["task"])));
            assert_eq!(
                (
                    text(&task["status"]),
                    text(&task["body"]).matches("Evidence").count()
                ),
                ("unreleased", 1)
            );
            assert_has(text(&task["body"]), "failed 6 times in 2 sessions");
            assert_has(text(&task["body"]), "No such file");
            wait_until("both runs are journaled", || world.entries().len() == 2);

            // That loop has not happened again since it was filed.
            world
                .run(&format!("task done {}", text(&found[0]["task"])))
                .ok();
            assert_eq!(world.json("waste").as_array().unwrap().len(), 1);
        }
    }
}
