//! `init`, finding the config, refusing a bad one, and the effect of each key.

use crate::support::*;

#[test]
fn init_in_a_checkout_gives_a_config_that_runs_a_task() {
    let world = World::empty();
    world.claude("journal; result");
    world.folder("code: #1/api/.git");
    let init = || {
        run(world
            .command(&["init"])
            .current_dir(world.folder("code: #1/api/src")))
    };
    // Whether this machine can have a sandbox is another test's matter.
    world.program("bin/bwrap", "exit 1");
    assert_eq!(init().ok().stderr.matches("warning: ").count(), 2);
    world.ready("t");
    world.run("once").ok();
    let call = only(world.calls());
    assert_eq!(
        (&call.cwd, call.value_of("--model")),
        (&world.path("code: #1/api"), Some("opus"))
    );
    assert!(
        call.argv
            .contains(&"--allowedTools=mcp__worker,Bash".to_owned())
    );

    world.write(CONFIG, "mine");
    assert_has(&init().exits(2).stderr, "config.yaml:1:");
    assert_eq!(world.read(CONFIG), "mine");
}

#[test]
fn init_chooses_worktrees_and_suggests_keys_for_the_kind_of_project() {
    let tested = r#"{"scripts":{"test":"node --test"}}"#;
    for (files, expected) in [
        (
            vec![("Cargo.toml", "")],
            vec![
                r#"caches: ["target"]"#,
                r#"["cargo", "test", "--workspace", "--no-fail-fast"]"#,
            ],
        ),
        (
            vec![("package.json", tested), ("package-lock.json", "")],
            vec![
                r#"setup: ["npm", "ci"]"#,
                r#""npm", "run", "test"]"#,
                r#"report: "junit.xml""#,
            ],
        ),
        (
            vec![("package.json", "{}"), ("yarn.lock", "")],
            vec!["yarn"],
        ),
        (
            vec![
                ("package.json", r#"{"scripts":{"test":"tsc && vitest"}}"#),
                ("pnpm-lock.yaml", ""),
            ],
            vec![
                r#"["pnpm", "run", "test", "--reporter=default""#,
                r#"report: "junit.xml""#,
            ],
        ),
        (
            vec![("package.json", r#"{"scripts":{"test":"jest"}}"#)],
            vec![r#"["npm", "run", "test"]"#, "tests: ["],
        ),
        (
            vec![("pyproject.toml", "")],
            vec!["venv", "pytest", r#"report: "junit.xml""#],
        ),
        (vec![("go.mod", "")], vec![r#"["go", "test", "./..."]"#]),
        (
            vec![("package.json", "{}"), ("bun.lock", "")],
            vec![r#"["bun", "install""#, r#"["bun", "test""#],
        ),
        (vec![("pom.xml", "")], vec![r#"["mvn""#, "surefire-reports"]),
        (
            vec![("build.gradle", ""), ("gradlew", "")],
            vec!["./gradlew", "test-results"],
        ),
        (
            vec![("Makefile", "all:\r\ncheck: all\r\n")],
            vec![r#"["make", "check"]"#],
        ),
        (vec![], vec![]),
    ] {
        let world = World::empty();
        world.folder("root/api");
        let world = world.with_git();
        for (name, content) in &files {
            world.write(&format!("root/api/{name}"), content);
        }
        let said = world.sh("agent-worker init 2>&1; agent-worker status");
        let config = world.read(CONFIG);
        assert_has(&config, "isolation: worktree");
        assert_lacks(&config, "node_modules");
        assert_eq!(config.contains("workplaces:"), !files.is_empty());
        assert_eq!(
            said.contains("no command was found"),
            !config.contains("checks:")
        );
        expected.iter().for_each(|part| assert_has(&config, part));
    }
}

#[test]
fn init_warns_when_the_root_is_the_home_folder() {
    assert_has(&World::empty().run("init").ok().stderr, "home folder");
}

#[test]
fn the_example_config_loads() {
    World::empty()
        .run(&format!("--config '{PROJECT}/config.example.yaml' runs"))
        .ok();
}

#[test]
fn flags_variables_and_identities_pick_the_config_and_the_state() {
    let mut world = World::new();
    let config = |org: &str| format!("constellation_root: .\norgs: [{org}]\n");
    world.write("xdg/agent-worker/work.yaml", config("by-identity"));
    world.write("variable.yaml", config("by-variable"));
    world.write("sub/flag.yaml", config("by-flag") + "state_dir: beside");
    world.set("XDG_CONFIG_HOME", world.path("xdg").to_str().unwrap());
    world.set("XDG_STATE_HOME", world.path("states").to_str().unwrap());
    world.set("AGENT_WORKER_CONFIG", "variable.yaml");
    for (flag, org, state) in [
        ("", "by-variable", "states/agent-worker"),
        ("--identity work", "by-identity", "states/agent-worker-work"),
        ("--config sub/flag.yaml", "by-flag", "sub/beside"),
    ] {
        assert_eq!(
            world
                .run(&format!("task add t --workplace x --org {org} {flag}"))
                .ok()
                .stdout,
            "1\n"
        );
        assert!(world.path(state).join("store.db").exists());
    }
    assert_has(
        &world.run("runs --identity none").exits(2).stderr,
        "agent-worker init",
    );
    world.run("runs --identity ../up").exits(2);
}

#[test]
fn a_bad_config_gets_file_line_and_cause_and_nothing_is_claimed() {
    let world = World::new();
    let id = world.ready("t");
    let nested = format!("env: {}", "[".repeat(50_000));
    for (keys, complaint) in [
        (
            "claude_bim: x",
            ":3: unknown key `claude_bim`; the nearest known key is `claude_bin`",
        ),
        (
            "task:\n  Model: x",
            ":4: unknown key `Model`; the nearest known key is `model`",
        ),
        (
            "orgs:\n  - name: a\n    trakcer: local",
            ":4: unknown key `trakcer`; the nearest known key is `tracker`",
        ),
        (
            "task:\n  model: x\n  max_turns: 0",
            ":5: `0` is not a whole number from 1 up",
        ),
        (
            "task:\n  model: x\n  timeout_minutes: 1e99",
            ":5: `1e99` is not a number above 0",
        ),
        (
            "task:\n  permission_mode: yolo",
            ":4: `yolo` is not one of: acceptEdits",
        ),
        ("task:\n  allowed_tools: Bash", ":4: expected a list"),
        (
            "env:\n  A: b\n  ANTHROPIC_API_KEY: sk-secret",
            ":5: `ANTHROPIC_API_KEY` could move sessions off",
        ),
        (
            "env:\n  CLAUDE_CODE_OAUTH_TOKEN: sk-secret",
            ":4: `CLAUDE_CODE_OAUTH_TOKEN` is a secret",
        ),
        ("env:\n  A: sk-secret\n  A: b", ":5: duplicate"),
        ("orgs: []", ":2: `orgs` is empty"),
        ("orgs:\n  - a\n  - A", ":4: the org `A` is listed twice"),
        ("orgs:\n  - a\n  - ../up", ":4: `../up` cannot be a name"),
        (
            "orgs:\n  - name: a\n    recall_argv: []",
            ":4: this list is empty",
        ),
        (
            "orgs:\n  - name: a\n    api_url: http://example.com",
            ":4: this URL must be https",
        ),
        (
            "orgs:\n  - name: a\n    notion_token_env: sk-secret",
            ":4: give the name of a variable",
        ),
        (
            "orgs:\n  - { name: a, tracker: local, share_token: no }",
            ":3: `share_token` does nothing on the local tracker",
        ),
        (
            "env:\n  NOTION_TOKEN: sk-secret",
            ":4: `NOTION_TOKEN` is a secret",
        ),
        ("task:\n\tmodel: x", ":4: tabs"),
        (
            "```",
            ":3: unexpected character: ``'; this is a Markdown fence",
        ),
        (
            "orgs:\n  - name: a\n    checks:\n      - name:",
            ":5: this key has no value",
        ),
        (&nested, ":3: "),
        (&"#".repeat(1 << 20), " is larger than the limit of 1 MiB"),
    ] {
        world.configure(keys);
        let said = world.run("once").exits(2).stderr;
        assert_has(&said, &format!("config.yaml{complaint}"));
        assert_lacks(&said, "sk-secret");
    }
    world.write(CONFIG, b"orgs: [a]\n# caf\xe9\n");
    assert_has(
        &world.run("once").exits(2).stderr,
        "config.yaml:2: this is not UTF-8",
    );
    world.write(CONFIG, "orgs: [a]\nconstellation_root: ~\n");
    assert_has(
        &world.run("once").exits(2).stderr,
        "config.yaml:2: `constellation_root` is empty",
    );
    world.configure("");
    assert_eq!(world.stage(&id), "ready");
}

#[test]
fn a_config_as_windows_saves_it_reads_the_same() {
    let world = World::new();
    let text = "\u{feff}---\r\nconstellation_root: ~/root/\r\norgs:\r\n- name: acme\r\n  tracker: Local\r\n";
    world.ready("t");
    for bytes in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        world.write(CONFIG, bytes);
        assert_has(
            &world.run("once --dry-run").ok().stdout,
            "would claim task 1",
        );
    }
}

#[test]
fn each_session_key_reaches_the_cli() {
    let world = World::new();
    std::fs::rename(world.path("bin/claude"), world.path("elsewhere")).unwrap();
    world.configure(
        "claude_bin: ~/elsewhere
claude_config_dir: login
env: { RUST_LOG: info, JOBS: 4, ANTHROPIC_BASE_URL: 'http://127.0.0.1:1' }
task:
  model: opus
  allowed_tools: [Read, 'Bash(git log:*)']
  add_dirs: [~/notes]
  permission_mode: DONTASK
  max_turns: 7
  max_budget_usd: 2.5
  tool_timeout_minutes: 0.5
orgs:
  - { name: acme, sandbox: { enabled: false }, task: { model: sonnet } }",
    );
    world.ready("t");
    world.run("once").ok();
    let call = only(world.calls());
    for (flag, value) in [
        ("--model", "sonnet"),
        ("--permission-mode", "dontAsk"),
        ("--max-turns", "7"),
        ("--max-budget-usd", "2.5"),
    ] {
        assert_eq!(call.value_of(flag), Some(value));
    }
    assert!(
        call.argv
            .contains(&"--allowedTools=mcp__worker,Read,Bash(git log:*)".to_owned())
    );
    assert!(
        call.argv
            .contains(&format!("--add-dir={}", world.path("notes").display()))
    );
    assert_eq!(
        call.env["CLAUDE_CONFIG_DIR"],
        world.path(".config/agent-worker/login").to_str().unwrap()
    );
    for (name, value) in [
        ("JOBS", "4"),
        ("ANTHROPIC_BASE_URL", "http://127.0.0.1:1"),
        ("BASH_DEFAULT_TIMEOUT_MS", "30000"),
    ] {
        assert_eq!(call.env[name], value);
    }
}

#[test]
fn home_is_expanded_in_a_path_and_another_variable_is_refused() {
    let world = World::new();
    for written in ["$HOME/one", "${HOME}/two"] {
        world.configure(&format!("state_dir: {written}"));
        world.run("pause").ok();
    }
    assert!(world.path("one/STOP").exists() && world.path("two/STOP").exists());

    for keys in [
        "state_dir: $XDG_STATE_HOME/st",
        "state_dir: ~/$USER",
        "claude_config_dir: ~other/.claude",
        "claude_bin: ${TOOLS}/claude",
        "task: { add_dirs: [$DATA] }",
    ] {
        world.configure(keys);
        let said = world.run("pause").exits(2).stderr;
        assert_has(&said, "config.yaml:3: in `");
        assert_has(&said, "only a leading `~` or `$HOME`");
    }
    world.configure("");
    world.job("j", "kind: command\nargv: [x]\nat: 1:00\ncwd: $REPO");
    assert_has(&world.run("job list").ok().stderr, "j.yaml:5: in `$REPO`");
}

#[test]
fn a_state_folder_that_is_really_called_home_stays_in_use() {
    let world = World::new();
    let folder = world.folder(".config/agent-worker/$HOME/st");
    world.configure("state_dir: $HOME/st");
    world.run("pause").ok();
    assert!(folder.join("STOP").exists());
}

#[test]
fn a_misplaced_key_or_another_tools_name_for_one_is_explained() {
    let world = World::new();
    for (keys, advice) in [
        ("daily_usd: 5", "it belongs under `limits`"),
        ("model: opus", "it belongs under `task`"),
        ("checks: []", "it belongs in an entry of `orgs`"),
        (
            "orgs: [{ name: a, poll_seconds: 5 }]",
            "it belongs at the top level",
        ),
        (
            "orgs: [{ name: a, checks: [{ command: x }] }]",
            "here it is called `argv`",
        ),
        ("poll-seconds: 5", "the nearest known key is `poll_seconds`"),
    ] {
        world.configure(keys);
        assert_has(&world.run("status").exits(2).stderr, advice);
    }
    world.configure("");
    for (key, meant) in [("schedule", "cron"), ("command", "argv")] {
        world.job("j", &format!("kind: command\n{key}: x"));
        assert_has(
            &world.run("job list").ok().stderr,
            &format!("here it is called `{meant}`"),
        );
    }
}
