//! What the guard and the diff add to a run.

use std::fs::{self, File};

use serde_json::json;

use crate::rig::{Figure, Rig, median, milliseconds, succeed};

const RULES: &str = r#"[{ name: acme, guard: { rules: [{ name: a, immutable: "migrations/**" }, { name: b, forbid: '#\[ignore\]' },
    { name: c, forbid_command: "^kubectl apply" }, { name: d, require_precedent: "^cargo test", before: "^cargo package" }] } }]"#;

pub fn hook() -> Vec<Figure> {
    let rig = Rig::with_orgs(RULES, "");
    rig.run_task("api");
    let folder = fs::read_dir(rig.path("state/runs"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let command = "cd src && git status --short && cargo test 2>&1 | tee out.log | tail -20";
    rig.write(
        "call.json",
        json!({ "tool_name": "Bash", "tool_input": { "command": command }, "cwd": rig.path("api") }).to_string(),
    );
    let time = |_| {
        let mut hook = rig.command(&["__guard-hook", folder.to_str().unwrap()]);
        milliseconds(|| succeed(hook.stdin(File::open(rig.path("call.json")).unwrap())))
    };
    vec![Figure::at_most(
        "Guard hook, four rules",
        median((0..101).map(time).collect()),
        "ms",
        5.0,
    )]
}

/// The whole of `once` in a large checkout, less the same in a folder with no git.
pub fn diff() -> Vec<Figure> {
    let rig = Rig::new("");
    (0..50_000).for_each(|n| rig.write(&format!("big/{}/{n}", n % 500), n.to_string()));
    rig.checkout("big");
    // git reads every file again that is as new as the index.
    std::thread::sleep(std::time::Duration::from_secs(2));
    rig.git("big", "status");
    let round = |_| {
        (
            rig.run_task("big") - rig.run_task("plain"),
            milliseconds(|| rig.git("big", "status")),
        )
    };
    let (recording, status): (Vec<_>, Vec<_>) = (0..11).map(round).unzip();
    vec![Figure::at_most(
        "Diff in 50,000 files, against git status twice",
        median(recording) / (2.0 * median(status)),
        "times",
        2.0,
    )]
}
