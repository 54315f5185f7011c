//! Recall on a large journal, and reading transcripts.

use serde_json::json;

use crate::rig::{Figure, Rig, median};

/// Words whose frequencies fall off as a language's do.
fn words(random: &mut fastrand::Rng, count: usize) -> String {
    (0..count)
        .map(|_| format!("w{} ", 50_000_f64.powf(random.f64()) as u32))
        .collect()
}

pub fn recall() -> Vec<Figure> {
    let measure = |entries: i64| {
        let (rig, mut random) = (Rig::new(""), fastrand::Rng::with_seed(1));
        rig.fill_store(|store| {
            let mut insert = store
                .prepare("INSERT INTO journal VALUES ('acme', ?1, NULL, ?2, 0, ?3, ?3, ?4)")
                .unwrap();
            (0..entries).for_each(|n| {
                _ = insert
                    .execute((
                        format!("s{n}"),
                        words(&mut random, 6),
                        n * 60_000,
                        words(&mut random, 100),
                    ))
                    .unwrap()
            });
        });
        let mirror = rig.time(&["mirror"]);
        (
            mirror,
            median(
                (0..21)
                    .map(|_| {
                        let question =
                            format!("{}\n{}", words(&mut random, 6), words(&mut random, 54));
                        rig.time(&["recall", &question])
                    })
                    .collect(),
            ),
        )
    };
    let (small, large) = (measure(10_000), measure(100_000));
    vec![
        Figure::plain("Recall, 100,000 entries", large.1, "ms"),
        Figure::plain("Recall, ten times the entries", large.1 / small.1, "times"),
        Figure::plain(
            "First mirror, ten times the entries",
            large.0 / small.0,
            "times",
        ),
    ]
}

/// One call as the CLI records it: the reply, a copy of the request, and the result twice over.
fn call(rig: &Rig, random: &mut fastrand::Rng, n: usize) -> String {
    let (id, output) = (
        format!("toolu_{n}"),
        words(random, 400).replace("w1 ", "\n"),
    );
    let (name, input) = match n % 2 {
        0 => (
            "Bash",
            json!({ "command": format!("cargo test case_{n} 2>&1 | tail -20") }),
        ),
        _ => ("Read", json!({ "file_path": format!("/src/file_{n}.rs") })),
    };
    let line = |kind: &str, block| json!({ "type": kind, "cwd": rig.path("acme"), "message": { "id": id, "content": [block] } });
    let mut result = line(
        "user",
        json!({ "type": "tool_result", "tool_use_id": id, "content": output }),
    );
    result["toolUseResult"] = json!({ "stdout": output });
    let reply = line(
        "assistant",
        json!({ "type": "tool_use", "id": id, "name": name, "input": input }),
    );
    format!(
        "{reply}\n{{\"type\":\"api-request\",\"params\":\"{}\"}}\n{result}\n",
        words(random, 200)
    )
}

pub fn transcripts() -> Vec<Figure> {
    let measure = |calls: usize| {
        let (rig, mut random) = (Rig::new(""), fastrand::Rng::with_seed(1));
        let text: String = (0..calls)
            .map(|n| call(&rig, &mut random, n))
            .chain([json!({ "type": "cost-state" }).to_string()])
            .collect();
        rig.write("acme/README", "");
        rig.write(
            &format!(".claude/projects/p/{}.jsonl", uuid::Uuid::new_v4()),
            &text,
        );
        let time = |command| median((0..3).map(|_| rig.time(&[command, "--dry-run"])).collect());
        (
            text.len() as f64 / 1e3,
            time("waste"),
            time("sweep"),
            rig.peak_mib(&["waste", "--dry-run"]),
        )
    };
    let (small, large) = (measure(8_000), measure(80_000));
    vec![
        Figure::plain("Transcripts read by waste", large.0 / large.1, "MB/s"),
        Figure::plain("Transcripts read by sweep", large.0 / large.2, "MB/s"),
        Figure::plain(
            "waste, ten times the input: time",
            large.1 / small.1,
            "times",
        ),
        Figure::plain(
            "waste, ten times the input: peak memory",
            large.3 / small.3,
            "times",
        ),
    ]
}
