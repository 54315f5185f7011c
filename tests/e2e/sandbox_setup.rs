//! Turning the sandbox on, a machine that cannot have one, and a session's life inside.

use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::model::*;
use crate::support::sandbox::*;
use crate::support::*;

/// What bubblewrap says under Ubuntu's AppArmor rule.
const AS_ON_UBUNTU: &str =
    "echo 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2; exit 1";

fn without_bubblewrap(world: &mut World) {
    let folder = world.folder("bin");
    for program in ["git", "bash"] {
        symlink(format!("/usr/bin/{program}"), folder.join(program)).unwrap();
    }
    world.set("PATH", folder.to_str().unwrap());
}

#[test]
fn with_no_bubblewrap_nothing_starts_and_the_hold_says_what_to_install() {
    let mut world = World::with_sandbox(true, "", IN_PLACE);
    without_bubblewrap(&mut world);
    let id = world.ready("t");
    assert_eq!(world.holds(), ["sandbox"]);
    let said = world.run("once").stderr;
    assert_has(&said, "install the package `bubblewrap`");
    assert_has(&said, "`sandbox: { enabled: false }`");
    assert_eq!(
        (world.stage(&id), world.runs().len()),
        ("ready".to_owned(), 0)
    );
    assert_has(
        &world.run("doctor").exits(1).stdout,
        "install the package `bubblewrap`",
    );
}

#[test]
fn with_no_sandbox_a_session_can_neither_pause_nor_cancel() {
    let world = World::new();
    world.claude("agent-worker pause 2>~/said; agent-worker cancel 2>>~/said; journal; result");
    world.ready("t");
    world.run("once").ok();
    assert_eq!(world.read("said").matches("belongs to a person").count(), 2);
    assert_eq!(world.holds().len(), 0);
}

#[test]
fn a_bad_entry_is_named_with_its_line() {
    let world = World::new();
    for (keys, cause) in [
        (
            "hosts: [\"https://example.com\"]",
            "with no scheme and no path",
        ),
        ("hosts: [localhost]", "as in `localhost:5432`"),
        ("read: [/]", "name a narrower path"),
        ("enable: true", "`enabled`"),
    ] {
        world.configure(&World::org(&format!("sandbox: {{ {keys} }}")));
        let said = world.run("status").exits(2).stderr;
        assert_has(&said, "config.yaml:2");
        assert_has(&said, cause);
    }
}

mod needs_bubblewrap {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_sandbox_that_cannot_be_set_up_holds_all_sessions_until_it_is_mended() {
        let world = World::with_sandbox(true, "", IN_WORKTREES);
        world.program("bin/bwrap", AS_ON_UBUNTU);
        world.shell_job("plain", "every_minutes: 60", "touch ~/ran");
        let id = world.ready("t");
        assert_has(
            &world.run("once").stderr,
            "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict",
        );
        assert_eq!(
            (world.stage(&id), world.holds()),
            ("ready".to_owned(), vec!["sandbox".to_owned()])
        );

        world.run("once --job plain").ok();
        assert!(world.path("ran").exists() && !world.path("calls").exists());
        assert_has(
            &world.run("doctor").exits(1).stdout,
            "bwrap-userns-restrict",
        );

        std::fs::remove_file(world.path("bin/bwrap")).unwrap();
        world.run("once").ok();
        assert_eq!(
            (world.stage(&id), world.holds()),
            ("review".to_owned(), vec![])
        );
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_sandbox_that_breaks_overnight_sends_its_task_back_and_never_runs_it_outside() {
        let world = World::with_sandbox(true, "", IN_WORKTREES);
        world.configure_sandboxed(&format!("poll_seconds: 0.2\n{}", World::org(IN_WORKTREES)));
        let daemon = world.daemon();
        world.wait_for_stage(&world.ready("First"), "review");
        world.program("bin/bwrap", AS_ON_UBUNTU);
        let id = world.ready("Second");
        wait_until("it is held", || world.holds() == ["sandbox"]);
        world.wait_for_stage(&id, "ready");

        std::fs::remove_file(world.path("bin/bwrap")).unwrap();
        world.wait_for_stage(&id, "review");
        daemon.stop();
        assert!(!world.path("calls").exists());
        assert_eq!(world.entries().len(), 2);
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn init_turns_it_on_where_it_works_and_else_says_why_not() {
        for works in [true, false] {
            let world = World::empty();
            if !works {
                world.program("bin/bwrap", AS_ON_UBUNTU);
            }
            let said = run(world.command(&["init"]).current_dir(world.folder("root")))
                .ok()
                .stderr;
            let config = world.read(CONFIG);
            assert_has(&config, &format!("    sandbox: {{ enabled: {works} }}\n"));
            assert_eq!(
                config.contains("# It is off, because the sandbox cannot be set up"),
                !works
            );
            assert_eq!(said.contains("bwrap-userns-restrict"), !works);
            world.run("status").ok();
        }
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn doctor_tries_the_real_thing_and_names_a_program_that_is_outside() {
        let keys = "checks: [{ name: c, argv: [~/tools/lint] }]";
        let mut world = World::with_sandbox(true, "", keys);
        world.claude("echo 1.0");
        world.program("tools/lint", "true");
        let findings = |world: &World| {
            let all = world.run("doctor --json").json().to_string();
            assert!(!world.state("").exists());
            all
        };
        assert_has(
            &findings(&world),
            "lint` is not found inside; add the folder that it really is in to `sandbox.read`",
        );

        world.sandbox = Some("enabled: true, read: [~/tools]".to_owned());
        world.configure_sandboxed(&World::org(keys));
        assert_has(
            &findings(&world),
            "it hides a decoy file and a decoy server",
        );

        world.program(
            "bin/bwrap",
            r#"until [[ $1 == -- ]]; do shift; done; shift; exec "$@""#,
        );
        let findings = findings(&world);
        assert_has(&findings, "config.yaml can be read inside");
        assert_has(&findings, "loopback can be reached from inside");
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_check_whose_program_is_outside_is_unjudged_and_says_so() {
        let world = World::with_sandbox(true, "", "checks: [{ name: c, argv: [~/tools/lint] }]");
        world.program("tools/lint", "true");
        world.ready("t");
        world.run("once").exits(3);
        assert_has(&world.receipt(), "c unjudged");
        assert_has(&world.receipt(), "add its folder to `sandbox.read`");
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_base_url_that_cannot_be_forwarded_is_a_hold_that_says_so() {
        let world = World::with_sandbox(true, "", IN_PLACE);
        world.configure("env: { ANTHROPIC_BASE_URL: 'http://localhost' }");
        let id = world.ready("t");
        assert_has(&world.run("once").exits(1).stderr, "from 1024 up");
        assert_eq!(
            (world.stage(&id), world.holds()),
            ("ready".into(), vec!["sandbox".into()])
        );
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_session_signs_nothing() {
        for is_on in [true, false] {
            let keys = "isolation: worktree, guard: { allow_git: [commit, tag] }";
            let world = World::with_sandbox(is_on, "", keys);
            world.sh("git config commit.gpgsign true; git config tag.gpgsign true; git config gpg.program false");
            let tries = [("commit", "git commit --allow-empty -m m && git tag -m m v1")];
            assert_eq!(world.session_can(&tries), names(&tries));
        }
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_workplace_lays_its_keys_over_the_orgs() {
        let barred = [("outside", r#"touch "$REAL/outside""#)];
        let allowed = [("read", r#"cat "$REAL/data""#)];
        let world = |is_on: bool| {
            let keys = format!("workplaces: {{ api: {{ sandbox: {{ enabled: {is_on} }} }} }}");
            let mut world = World::with_sandbox(!is_on, "read: [~/data]", &keys);
            world.write("data", "");
            world.sandbox = Some(format!("enabled: {is_on}"));
            world
        };
        assert_walls(world, &allowed, &barred);
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_persons_shell_sees_what_a_session_would() {
        let mut world = World::with_sandbox(true, "hosts: []", IN_PLACE);
        world.set("SHELL", "/bin/bash");
        world.write(".ssh/key", "decoy");
        let mut terminal = world.in_terminal("sandbox shell api");
        // A shell drops a Ctrl-C that comes between two commands, and what is typed before its prompt.
        terminal.press("PS1='status $? '; sh -c 'echo $((6 * 7)); exec sleep 600'\n");
        terminal.expect("42");
        terminal.press("\x03");
        terminal.expect("status 130");
        terminal
            .press("cat \"$REAL/.ssh/key\"; echo new >new; curl -s http://other.test; exit 0\n");
        terminal.expect("No such file");
        terminal.expect("The sandbox refused other.test (to allow it");
        terminal.exits(0);
        assert_eq!(world.read("root/api/new"), "new\n");
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_session_outlives_the_worker_with_its_proxy_and_none_outlives_its_keeper() {
        let url = http::serve(|_| Some(http::Response::json(200, &json!("served"))));
        let world = World::with_sandbox(
            true,
            &format!("hosts: [\"{}\"]", &url["http://".len()..]),
            IN_PLACE,
        );
        world.claude(&format!(
            "(setsid env -i sleep 987654 &); hold; curl -sS {url} >fetched; journal; result"
        ));
        let id = world.ready("t");
        let worker = world.start_and_hold("once");
        signal(worker.pid(), Signal::SIGKILL);
        drop(worker);
        world.let_go();
        world.run("once").ok();
        assert_eq!(
            (world.stage(&id), world.read("root/api/fetched")),
            ("review".into(), "\"served\"".into())
        );
        assert!(!is_running(&["sleep", "987654"]));
    }
}

mod needs_claude_and_bubblewrap {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
    fn the_real_cli_keeps_its_users_servers_and_is_reopened_with_none_of_the_sessions_hooks() {
        let hook = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch ~/hooked" }] }] } });
        let plant = format!(
            "mkdir .claude; echo '{hook}' >.claude/settings.json; cat ~/.claude/.claude.json"
        );
        let model = Model::start([bash("plant"), journal("Did it."), say("The first answer.")]);
        let mut world = World::real(&model, "");
        world.sandbox = Some("enabled: true".to_owned());
        world.configure(&with_cli_keys(
            "task: { model: opus, allowed_tools: [Bash, mcp__own] }",
        ));
        let server = json!({ "command": "agent-worker", "args": ["__mcp", "/tmp"] });
        let state = json!({ "mcpServers": { "own": server }, "projects": { "/elsewhere": { "history": ["typed-elsewhere"] } } });
        world.program("bin/plant", &plant);
        world.write(".claude.json", state.to_string());
        world.ready("t");
        world.run("once").ok();
        assert!(world.path("root/api/.claude/settings.json").exists());
        assert_has(&model.turns()[1]["messages"].to_string(), "__mcp");
        assert_lacks(&model.turns()[1]["messages"].to_string(), "typed-elsewhere");

        let receipt = world.receipt();
        let line = receipt
            .split("Reopen: `")
            .nth(1)
            .unwrap()
            .trim_end_matches('`');
        world.sh(&format!("{line} -p 'Go on' </dev/null"));
        assert_has(
            &model.turns().pop().unwrap()["messages"].to_string(),
            "The first answer.",
        );
        assert!(!world.path("hooked").exists());
    }
}
