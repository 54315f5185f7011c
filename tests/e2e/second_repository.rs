//! `init` in a further checkout, a config that is edited under a running daemon, and `skill install`.

use crate::support::*;

fn init_in(world: &World, folder: &str, marker: &str) -> Ran {
    world.write(&format!("{folder}/{marker}"), "");
    run(world.other_command("git").args(["init", "-q", folder])).ok();
    run(world.command(&["init"]).current_dir(world.path(folder)))
}

#[test]
fn init_adds_a_checkout_and_keeps_every_line_that_was_there() {
    let world = World::empty();
    init_in(&world, "code/api", "Cargo.toml").ok();
    let mine = format!(
        "{}\n# My own limit\nlimits: {{ daily_usd: 5 }}\n",
        world.read(CONFIG)
    );
    world.write(CONFIG, &mine);
    assert_has(&mine, "max_turns: 300");

    assert_has(
        &init_in(&world, "code/web", "go.mod").ok().stdout,
        "Added web",
    );
    let config = world.read(CONFIG);
    let mut lines = config.lines();
    assert!(
        mine.lines().all(|old| lines.any(|line| line == old)),
        "{config}"
    );
    assert_has(&config, "\n      \"web\":\n");
    world.run("task add t --workplace web").ok();

    assert_has(
        &init_in(&world, "code/web", "go.mod").ok().stdout,
        "has web already",
    );
    assert_has(
        &init_in(&world, "code/notes", "README").ok().stderr,
        "no command was found that tests notes",
    );
    assert_has(
        &init_in(&world, "elsewhere/tool", "go.mod").exits(2).stderr,
        "Move or clone it there",
    );
    assert_eq!(world.read(CONFIG), config);

    world.write("code/more/go.mod", "");
    run(world.other_command("git").args(["init", "-q", "code/more"])).ok();
    let mut terminal = world.in_terminal_at("code/more", "init");
    terminal.expect("Rehearse the night now?");
    terminal.press("n\r");
    terminal.exits(0);
}

#[test]
fn the_daemon_reloads_an_edited_config_and_keeps_the_last_good_one() {
    let world = World::new();
    let daemon = world.daemon();
    world.configure("task: { model: haiku }");
    daemon.wait_for("reloaded");
    world.ready("one");
    world.wait_for_stage("1", "review");

    world.run("pause").ok();
    world.ready("two");
    world.configure("task: { modle: opus }");
    daemon.wait_for("the last good config stays in use");
    std::fs::remove_file(world.state("STOP")).unwrap();
    wait_until("the second session has run", || world.calls().len() == 2);
    assert!(
        world
            .calls()
            .iter()
            .all(|call| call.value_of("--model") == Some("haiku"))
    );
}

#[test]
fn a_skill_that_a_person_has_edited_is_not_replaced_unasked() {
    let (world, path) = (World::new(), ".claude/skills/agent-worker/SKILL.md");
    world.run("skill install").ok();
    world.run("skill install").ok();
    world.write(path, "Mine");
    world.run("skill install").exits(2);
    assert_eq!(world.read(path), "Mine");
    world
        .run(&format!("skill install --force --config {CONFIG}"))
        .ok();
    assert_has(&world.read(path), "config.yaml\" task list");
}

mod needs_claude {
    use serde_json::json;

    use super::*;
    use crate::support::model::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn the_cli_loads_the_skill_and_each_of_its_commands_runs() {
        // The worker's own sessions are the fake's, so that the model's turns are all the person's.
        let mut world = World::real(&Model::default(), "").with_git();
        world.sandbox = None;
        world.program(
            "bin/fake",
            &format!(
                "{}\ntouch new; journal; result",
                include_str!("support/fake-claude.sh")
            ),
        );
        world.configure("claude_bin: fake");
        world.ready("Earlier");
        world.run("once").ok();
        world.run("skill install").ok();
        let skill = world.read(".claude/skills/agent-worker/SKILL.md");
        let blocks = skill
            .split("```sh\n")
            .skip(1)
            .map(|block| block.split("```").next().unwrap());
        let commands = blocks.collect::<String>().replace(" ID", " 1");
        assert_eq!(commands.matches("agent-worker ").count(), 8);

        let model = Model::start([
            call("Skill", json!({ "skill": "agent-worker" })),
            bash(&format!("set -e\n{commands}echo All $((4 + 4)) ran")),
            say("Queued."),
        ]);
        // The person's own CLI talks to the second model.
        world.sh("rm -r ~/tls");
        crate::support::gateway::Gateway::in_front_of(&model, &mut world);
        world.write(STORED_LOGIN, model.account().stored_login(None));
        let mut claude = world.other_command(world.path("bin/claude"));
        run(claude
            .args(["-p", "Queue that for tonight", "--allowedTools=Bash,Skill"])
            .current_dir(world.path("root/api")))
        .ok();
        let turns = model.turns();
        assert_has(&turns[0].to_string(), "Queue coding work for agent-worker");
        assert_has(&turns[1].to_string(), "knows nothing of this conversation");
        assert_has(&turns[2].to_string(), "All 8 ran");
        assert_eq!([world.stage("2"), world.stage("3")], ["ready", "review"]);
    }

    mod needs_bubblewrap {
        use super::*;

        #[test]
        #[ignore = "needs the real CLI and bubblewrap: run scripts/test.sh"]
        fn the_config_of_init_lets_a_session_search_the_web() {
            let model = Model::start([
                call("WebSearch", json!({ "query": "time zones" })),
                // The tool makes a request of its own.
                say("Nothing is known of them."),
                journal("Found."),
                say("Done."),
            ]);
            let world = World::real(&model, "").with_git();
            std::fs::remove_file(world.path(CONFIG)).unwrap();
            world.sh("agent-worker init");
            assert_has(&world.read(CONFIG), "[Bash, WebFetch, WebSearch]");
            world.ready("Research");
            world.run("once").ok();
            assert_eq!(world.only_run()["denied_tools"], json!([]));
        }
    }
}
