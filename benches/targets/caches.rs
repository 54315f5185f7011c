//! What the caches save, on a real Rust crate: this project.

use std::fs;
use std::path::Path;

use crate::rig::{Figure, Rig, succeed};

const TASKS: usize = 10;

/// Each session edits the crate and builds it, as a check would.
pub fn rust_crate() -> Vec<Figure> {
    let rig = Rig::with_orgs(
        "[{ name: acme, isolation: worktree, caches: [target] }]",
        "",
    );
    let toolchain = Rig::tool("TEST_TOOLCHAIN");
    let claude = format!(
        r#"#!/bin/sh
echo "// $AGENT_WORKER_SESSION_ID" >>src/main.rs
export PATH='{}/bin':$PATH CARGO_HOME=$HOME/cargo
date +%s%N >>~/stamps; cargo build --quiet --offline --locked || touch ~/failed; date +%s%N >>~/stamps
echo '{{"type":"result","is_error":false,"terminal_reason":"completed"}}'"#,
        toolchain.display()
    );
    rig.write("claude", claude);
    rig.write(
        "cargo/config.toml",
        format!(
            "source.crates-io.replace-with = 'vendored'\nsource.vendored.directory = '{}'\n",
            Rig::tool("TEST_VENDORED").display()
        ),
    );
    // Its history may lie outside the isolation, so only its files are taken.
    fs::create_dir(rig.path("crate")).unwrap();
    let files = [
        ".gitignore",
        "Cargo.lock",
        "Cargo.toml",
        "README.md",
        "benches",
        "packaging",
        "src",
    ];
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    succeed(
        rig.other_command("cp")
            .arg("-r")
            .args(files.map(|name| project.join(name)))
            .arg("crate"),
    );
    rig.checkout("crate");

    let disk_mib = || {
        let output = rig
            .other_command("du")
            .args(["-sm", "state"])
            .output()
            .unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        said.split_whitespace()
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    rig.run_task("crate");
    let of_one = disk_mib();
    for _ in 1..TASKS {
        rig.run_task("crate");
    }
    assert!(!rig.path("failed").exists(), "a build failed");
    let stamps = rig.stamps("stamps");
    let seconds = |task: usize| {
        stamps[2 * task + 1]
            .duration_since(stamps[2 * task])
            .as_secs_f64()
    };
    vec![
        Figure::plain("The first task's build, from cold", seconds(0), "s"),
        Figure::plain("The second task's first build", seconds(1), "s"),
        Figure::at_most(
            "  against the cold one",
            seconds(1) / seconds(0),
            "times",
            0.333,
        ),
        Figure::plain("Disk with one task in Review", of_one, "MiB"),
        Figure::at_most(
            "  with ten, against that",
            disk_mib() / of_one,
            "times",
            2.0,
        ),
    ]
}
