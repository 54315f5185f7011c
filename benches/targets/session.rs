//! What the worker adds to a session of the real CLI, on a scripted model.

use std::fs::{self, File};
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::http::{self, Response};
use crate::messages::{CLI_SWITCHES, cached_blocks, calling, is_turn, saying};
use crate::rig::{Figure, Rig, median, milliseconds, succeed};

const ROUNDS: usize = 15;
const REPLY_MS: u64 = 100;
const BARE: &str = "-p --output-format stream-json --verbose --permission-mode acceptEdits --model opus --allowedTools=Bash";

/// Returns its URL, and the body of each request of the agent loop.
fn scripted_model() -> (String, mpsc::Receiver<Value>) {
    let calls = [
        ("Bash", json!({ "command": "git status --short" })),
        ("Read", json!({ "file_path": "README" })),
        (
            "Edit",
            json!({ "file_path": "README", "old_string": "a", "new_string": "aa" }),
        ),
        (
            "Bash",
            json!({ "command": "sed -i s/aa/a/ README && date +%s%N >>changed" }),
        ),
        // The bare CLI has no such tool, and is quick to say so.
        ("mcp__worker__journal", json!({ "summary": "Changed it." })),
    ];
    let (sender, seen) = mpsc::channel();
    let url = http::serve(move |request| {
        if request.method != "POST"
            || !request.path.starts_with("/v1/messages")
            || !request.headers.contains_key("authorization")
        {
            return Some(Response::json(404, &json!({})));
        }
        let replies = request.body["messages"]
            .as_array()?
            .iter()
            .filter(|message| message["role"] == "assistant")
            .count();
        let call = calls.get(replies).filter(|_| is_turn(&request));
        let reply = call.map_or_else(
            || saying("Done.", &request),
            |(tool, input)| calling(tool, input, &request),
        );
        is_turn(&request).then(|| sender.send(request.body));
        std::thread::sleep(Duration::from_millis(REPLY_MS));
        Some(reply)
    });
    (url, seen)
}

/// The milliseconds of each session, by its keeper's record.
fn in_cli(rig: &Rig) -> Vec<f64> {
    let ran = |run: fs::DirEntry| {
        let exit: Value =
            serde_json::from_slice(&fs::read(run.path().join("1/exit.json")).unwrap()).unwrap();
        serde_json::from_value::<Duration>(exit["ran"].clone())
            .unwrap()
            .as_secs_f64()
            * 1e3
    };
    fs::read_dir(rig.path("state/runs"))
        .unwrap()
        .flatten()
        .map(ran)
        .collect()
}

pub fn overhead() -> Vec<Figure> {
    let mut figures = against_the_bare_cli("isolation: worktree, sandbox: { enabled: true }", 1.25);
    figures.extend(against_the_bare_cli("isolation: none", 1.15));
    figures
}

fn against_the_bare_cli(org_keys: &str, highest_ratio: f64) -> Vec<Figure> {
    let (url, seen) = scripted_model();
    let claude = Rig::tool("TEST_CLAUDE");
    let task = "task: { model: opus, allowed_tools: [Bash] }";
    let rig = Rig::with_orgs(
        &format!("[{{ name: acme, {org_keys} }}]"),
        &format!(
            "claude_bin: {}\nenv: {{ ANTHROPIC_BASE_URL: '{url}' }}\n{task}",
            claude.display()
        ),
    );
    let workplaces = ["api", "app"];
    workplaces.iter().for_each(|name| rig.checkout(name));
    rig.write("prompt", "Work");
    let session = |command: &mut Command| {
        command.envs(CLI_SWITCHES).envs([
            ("ANTHROPIC_BASE_URL", &url[..]),
            ("CLAUDE_CODE_OAUTH_TOKEN", "made-up-login-token"),
        ]);
        let time = milliseconds(|| succeed(command));
        let mut requests: Vec<Value> = seen.try_iter().collect();
        assert_eq!(requests.len(), 6);
        (time, requests.swap_remove(0))
    };
    let (mut ours, mut bare, mut first_requests) = (Vec::new(), Vec::new(), Vec::new());
    for workplace in workplaces.into_iter().cycle().take(ROUNDS) {
        rig.time(&["task", "add", "Work", "--ready", "--workplace", workplace]);
        let (time, request) = session(&mut rig.command(&["once"]));
        ours.push(time);
        first_requests.push(cached_blocks(&request));
        let mut cli = rig.other_command(&claude);
        bare.push(
            session(
                cli.args(BARE.split(' '))
                    .current_dir(rig.path(workplace))
                    .stdin(File::open(rig.path("prompt")).unwrap()),
            )
            .0,
        );
    }
    for task in 1..=ROUNDS {
        let change = rig
            .command(&["task", "diff", &task.to_string()])
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&change.stdout).contains("+++ b/changed"));
    }
    let differing = first_requests
        .iter()
        .filter(|blocks| **blocks != first_requests[0])
        .count();
    let (ours, bare) = (median(ours), median(bare));
    vec![
        Figure::plain(
            format!("once, on six replies of {REPLY_MS} ms each, with {org_keys}"),
            ours,
            "ms",
        ),
        Figure::plain(
            "  of that, in the CLI with its hooks and tools",
            median(in_cli(&rig)),
            "ms",
        ),
        Figure::plain("  the bare CLI", bare, "ms"),
        Figure::at_most(
            "  ours against the bare CLI",
            ours / bare,
            "times",
            highest_ratio,
        ),
        Figure::at_most(
            "  tasks whose tools or system blocks differ from the first's",
            differing as f64,
            "",
            0.0,
        ),
    ]
}
