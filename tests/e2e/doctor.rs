//! `doctor`, against a fake CLI that answers as the real one does.

use serde_json::json;

use crate::support::*;

const FLAGS: &str = "--print --output-format --verbose --session-id --permission-mode --settings --setting-sources \
    --mcp-config --allowedTools --disallowedTools --exclude-dynamic-system-prompt-sections --model --max-budget-usd \
    --add-dir --resume";

pub fn answering(world: &World, flags: &str, login: &str) {
    world.claude(&format!(
        "case $1 in --version) echo 9.9.9;; --help) echo {flags};; *) cat '{PROJECT}/tests/fixtures/claude/auth-status-{login}.json';; esac"
    ));
}

pub fn healthy() -> World {
    let world = World::new();
    answering(&world, FLAGS, "login");
    world
}

#[test]
fn warnings_exit_0_and_doctor_writes_nothing() {
    let world = healthy();
    let said = world.run("doctor").ok().stdout;
    assert_has(&said, "ok    claude: 9.9.9 at");
    assert_has(&said, "ok    org acme: local tracker, because");
    assert_has(&said, "warn  org acme: no model is named");
    assert!(!world.path(".local").exists());

    world.run("task add t --workplace gone --ready").ok();
    assert_has(
        &world.run("doctor").ok().stdout,
        "warn  workplace: task 1 of acme will be skipped",
    );
}

#[test]
fn each_hard_failure_exits_1_with_its_fix() {
    let world = healthy();
    let fails = |finding: &str| assert_has(&world.run("doctor").exits(1).stdout, finding);
    world.configure("claude_bin: absent");
    fails("install Claude Code, or set `claude_bin`");
    world.write("file", "");
    world.configure("state_dir: ~/file/state");
    fails("is not a writable folder; correct its owner or mode, or set `state_dir`");
    world.write(CONFIG, "constellation_root: ~/absent\norgs: [acme]");
    fails("create it, or correct `constellation_root`");

    world.configure("");
    answering(&world, &FLAGS.replace("--mcp-config", ""), "login");
    fails("it lacks --mcp-config; run `claude update`");
    answering(&world, FLAGS, "none");
    fails("not logged in; run `claude auth login`");
    answering(&world, FLAGS, "api-key");
    fails("billed by use (api_key)");
}

#[test]
fn doctor_names_each_job_that_would_not_work() {
    let world = healthy();
    world.shell_job("npx", "at: 1:00", "npx -y @scope/tool --flag");
    world.shell_job("pinned", "at: 1:00", "npx -y @scope/other@1.2");
    let said = world.run("doctor").ok().stdout;
    assert_has(
        &said,
        "warn  job npx: npx serves whichever `@scope/tool` its cache holds",
    );
    assert_lacks(&said, "job pinned");

    world.shell_job("never", "cron: 0 0 30 2 *", "true");
    world.job("absent", "at: 1:00\nkind: command\nargv: [no-such-program]");
    world.job("broken", "at: noon");
    let said = world.run("doctor").exits(1).stdout;
    assert_has(&said, "fail  job never: `0 0 30 2 *` never fires");
    assert_has(&said, "fail  job absent: cannot find `no-such-program`");
    assert_has(&said, "broken.yaml:2: `noon` is not a time of day");
}

#[test]
fn doctor_names_an_mcp_server_that_is_allowed_and_not_configured() {
    let world = healthy();
    world.configure(
        "task: { allowed_tools: [mcp__notion__search, mcp__claude_ai_Mail, mcp__plugin_x_y, 'mcp__*'] }",
    );
    let said = world.run("doctor").ok().stdout;
    assert_has(
        &said,
        "warn  org acme: the MCP server `notion` is not configured",
    );
    assert_eq!(said.matches("MCP server").count(), 1, "{said}");

    world.ready("t");
    world.job(
        "j",
        "at: 1:00\nkind: claude\ncwd: api\nprompt: p\nallowed_tools: [mcp__notion]",
    );
    let said = world.run("doctor").exits(1).stdout;
    assert_has(
        &said,
        "fail  workplace: the MCP server `notion` is not configured",
    );
    assert_has(
        &said,
        "fail  job j: the MCP server `notion` is not configured",
    );

    let servers = json!({ "mcpServers": { "notion": { "command": "true" } } });
    let workplace = world.path("root/api").display().to_string();
    for (file, content) in [
        (".claude.json", &servers),
        (
            ".claude.json",
            &json!({ "projects": { workplace: servers } }),
        ),
        ("root/api/.mcp.json", &servers),
        ("root/.mcp.json", &servers),
    ] {
        world.write(file, content.to_string());
        assert_lacks(&world.run("doctor").ok().stdout, "MCP server");
        std::fs::remove_file(world.path(file)).unwrap();
    }
}

#[test]
fn a_git_that_is_too_old_to_merge_is_named() {
    let world = World::new();
    assert_lacks(&world.run("doctor").stdout, "2.38");
    world.program("bin/git", "echo git version 2.34.1");
    assert_has(
        &world.run("doctor").stdout,
        "version 2.34, which cannot merge",
    );
}

#[test]
fn what_a_worktree_would_lack_is_named_until_it_is_provided() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("touch package-lock.json .env; echo .env >>.gitignore");
    let said = world.run("doctor").stdout;
    assert_has(&said, "it has a package-lock.json");
    assert_has(&said, "would lack .env");

    world.sh("echo .env >.worktreeinclude");
    world.set_org(&format!("{IN_WORKTREES}, setup: ['true']"));
    assert_lacks(&world.run("doctor").stdout, "would lack");
}

#[test]
fn a_key_with_no_value_and_a_tool_in_the_wrong_case_are_named() {
    let world = healthy();
    world.configure("limits:\n  daily_usd:\ntask: { allowed_tools: ['bash(git:*)', Read] }");
    world.job(
        "j",
        "kind: claude\nat: 1:00\nprompt: x\nmodel:\nallowed_tools: [webfetch]",
    );
    let said = world.run("doctor").ok().stdout;
    assert_has(&said, "warn  config: `limits.daily_usd` has no value");
    assert_has(
        &said,
        "warn  config: `bash` in `allowed_tools` allows nothing",
    );
    assert_has(&said, "warn  job j: `model` has no value");
    assert_has(&said, "write `WebFetch`");
    assert_lacks(&said, "`Read`");
}

#[test]
fn a_cron_step_that_is_longer_than_its_field_runs_and_is_named() {
    let world = healthy();
    world.shell_job("j", "cron: '*/90 * * * *'", "touch ~/ran");
    let said = world.run("doctor").ok().stdout;
    assert_has(
        &said,
        "warn  job j: the minute, `*/90`, has a step that is longer",
    );
    world.run("once --job j").ok();
    assert!(world.path("ran").exists());
}
