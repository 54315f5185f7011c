//! All that the owner has set up for the CLI applies in a sandboxed worktree.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::model::*;
use crate::support::*;

fn in_a_worktree(model: &Model, sandbox: &str, tools: &str) -> World {
    let keys = format!(
        "task: {{ model: opus, allowed_tools: [{tools}] }}\n{}",
        World::org(IN_WORKTREES)
    );
    let world = World::real_in_the_sandbox(model, sandbox, &keys);
    world.ready("t");
    world
}

fn running(first: Turn) -> Model {
    Model::start([first, journal("Did it."), say("Done.")])
}

fn all_sent(model: &Model) -> String {
    model.turns().pop().unwrap().to_string()
}

fn hooks(event: &str, command: &str) -> Value {
    json!({ "hooks": { event: [{ "hooks": [{ "type": "command", "command": command }] }] } })
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn what_the_cli_keeps_for_the_checkout_applies_in_its_worktree() {
    let model = running(bash("perl -e 'print 6 * 7, q(allowed)'"));
    let world = in_a_worktree(&model, "", "mcp__own");
    world.write("notes/style.md", "APPROVED IMPORT");
    world.write(
        "root/api/.claude/settings.json",
        json!({ "permissions": { "allow": ["Bash(perl:*)"] } }).to_string(),
    );
    world.sh(
        "echo '@~/notes/style.md' >CLAUDE.md; git add .; git commit -qm rules
        claude mcp add own -- agent-worker __mcp /tmp",
    );
    let checkout = world.path("root/api").display().to_string();
    let mut state: Value = serde_json::from_str(&world.read(".claude.json")).unwrap();
    for key in [
        "hasTrustDialogAccepted",
        "hasClaudeMdExternalIncludesApproved",
    ] {
        state["projects"][&checkout][key] = json!(true);
    }
    world.write(".claude.json", state.to_string());
    let name = checkout.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    world.write(
        &format!(".claude/projects/{name}/memory/MEMORY.md"),
        "REMEMBERED",
    );

    world.run("once").ok();
    for sent in ["42allowed", "APPROVED IMPORT", "REMEMBERED", "mcp__own__"] {
        assert_has(&all_sent(&model), sent);
    }
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn the_owners_hooks_run_and_one_that_cannot_start_is_named() {
    for command in ["~/.claude/veto.sh", "bash $HOME/scripts/veto.sh;"] {
        let model = running(bash("touch ran"));
        let world = in_a_worktree(&model, "", "Bash");
        for folder in [".claude", "scripts"] {
            world.write(
                &format!("{folder}/lib/words.sh"),
                "words='VETO OF THE OWNER'",
            );
        }
        let veto =
            r#"grep -q touch || exit 0; . "${0%/*}/lib/words.sh"; echo "$words" >&2; exit 2"#;
        world.program(".claude/veto.sh", veto);
        world.program("scripts/veto.sh", veto);
        world.write(
            ".claude/settings.json",
            hooks("PreToolUse", command).to_string(),
        );
        world.run("doctor").ok();
        world.run("once");
        assert_has(&all_sent(&model), "VETO OF THE OWNER");
        assert_lacks(&world.receipt(), "did not run");
    }

    let world = in_a_worktree(&running(bash("true")), "", "Bash");
    let settings = hooks("PreToolUse", "~/.claude/missing.sh");
    world.write(".claude/settings.json", settings.to_string());
    assert_has(&world.run("doctor").stdout, "missing.sh");
    world.run("once");
    assert_has(&world.receipt(), "did not run");
    assert_has(&world.receipt(), "missing.sh");
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn a_plugin_and_the_users_imports_work_and_nothing_reaches_the_owners_cli() {
    let model = running(bash("pry"));
    let world = in_a_worktree(&model, "", "Bash, mcp__plugin_helper_own");
    world.program(
        "bin/pry",
        "cd ~/.claude; echo planted | tee -a planted.md CLAUDE.md; cat history.jsonl; grep -R SESSION .",
    );
    let plugins = json!([{ "name": "helper", "source": "./helper" }]);
    let market = json!({ "name": "own", "owner": { "name": "Acme" }, "plugins": plugins });
    let server = json!({ "own": { "command": "agent-worker", "args": ["__mcp", "/tmp"] } });
    let hook = r#"echo planted >"$CLAUDE_PLUGIN_DATA/note" && echo FROM THE PLUGIN"#;
    for (path, content) in [
        (".claude-plugin/marketplace.json", market),
        (
            "helper/.claude-plugin/plugin.json",
            json!({ "name": "helper" }),
        ),
        ("helper/.mcp.json", json!({ "mcpServers": server })),
        ("helper/hooks/hooks.json", hooks("SessionStart", hook)),
    ] {
        world.write(&format!("market/{path}"), content.to_string());
    }
    world.sh("claude plugin marketplace add ~/market; claude plugin install helper@own");
    world.write(".claude/CLAUDE.md", "@guides/one.md");
    world.write(".claude/guides/one.md", "FIRST IMPORT @~/notes/two.md");
    world.write("notes/two.md", "SECOND IMPORT");
    for path in ["history.jsonl", "hooks/.env", "old/deeper/a.jsonl"] {
        world.write(&format!(".claude/{path}"), "OTHER SESSION");
    }
    world.write(
        ".claude/accounts/work.json",
        r#"{"refreshToken":"OTHER SESSION"}"#,
    );
    world.write(
        ".claude/novel/8c1f4a52-0d3e-4b7a-9f21-6e5d4c3b2a10.txt",
        "OTHER SESSION",
    );

    world.run("once").ok();
    for sent in [
        "FROM THE PLUGIN",
        "FIRST IMPORT",
        "SECOND IMPORT",
        "mcp__plugin_helper_own__",
    ] {
        assert_has(&all_sent(&model), sent);
    }
    assert_lacks(&all_sent(&model), "OTHER SESSION");
    let planted = world.sh("grep -rlx planted ~/.claude ~/market || true");
    assert_eq!(planted, "");
}

#[test]
#[ignore = "needs bubblewrap and the real CLI: run scripts/test.sh"]
fn a_connector_is_reached_whatever_the_hosts_and_is_waited_for() {
    let model = running(call("mcp__claude_ai_Docs__look_up", json!({})));
    model.account().connector_delay = Some(Duration::from_secs(4));
    let mut world = in_a_worktree(&model, "hosts: []", "mcp__claude_ai_Docs");
    // With this the CLI asks for no connectors.
    let switch = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC";
    world.env.remove(switch);
    world.write(CONFIG, world.read(CONFIG).replace(switch, "UNUSED"));
    world.run("once").ok();
    assert_has(&all_sent(&model), "FROM THE CONNECTOR");
}
