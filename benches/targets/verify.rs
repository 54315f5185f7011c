//! What the guard adds to a run.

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
