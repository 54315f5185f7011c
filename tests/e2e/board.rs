//! The board, through a socket and through Chromium.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::morning::night;
use crate::support::*;

#[test]
fn every_route_needs_the_cookie_our_host_and_our_origin() {
    let world = World::new();
    let board = world.start("board");
    let link = board.first_line();
    let (host, login) = link
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    assert!(host.starts_with("127.0.0.1:"));
    let ask = |line: &str, headers: &str, body: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(host).unwrap(), Vec::new());
        let headers = if headers.contains("Host") {
            headers.to_owned()
        } else {
            format!("Host: {host}\r\n{headers}")
        };
        write!(
            stream,
            "{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .ok();
        stream.read_to_end(&mut answer).ok();
        String::from_utf8(answer).unwrap()
    };
    let status = |line: &str, headers: &str| ask(line, headers, "")[9..12].to_owned();
    let origin = format!("Origin: http://{host}\r\n");
    for line in [
        "GET /",
        "GET /live",
        "GET /board.css",
        "GET /runs/x",
        "GET /login",
        "GET /login?token=x",
        "GET /nothing",
        "POST /pause",
    ] {
        assert_eq!(status(line, &origin), "401", "{line}");
    }
    assert_eq!(
        status(&format!("GET /{login}"), "Host: rebound.example\r\n"),
        "403"
    );
    let answer = ask(&format!("GET /{login}"), "", "");
    assert_has(&answer, "HttpOnly; SameSite=Strict");
    assert_eq!(status(&format!("GET /{login}"), ""), "401");

    let cookie = format!(
        "Cookie: {}\r\n",
        answer
            .split_once("set-cookie: ")
            .unwrap()
            .1
            .split_once(';')
            .unwrap()
            .0
    );
    assert_has(
        &ask("GET /", &cookie, ""),
        "content-security-policy: default-src 'none'",
    );
    for (line, headers, expected) in [
        ("GET /", "Host: rebound.example\r\n", "403"),
        ("POST /pause", "", "403"),
        ("POST /pause", "Origin: http://127.0.0.1:1\r\n", "403"),
        ("POST /pause", "Origin: null\r\n", "403"),
        ("GET /pause", "", "404"),
        ("GET /runs/../../config.yaml", "", "404"),
        (
            "GET /",
            &format!("Padding: {}\r\n", "x".repeat(40_000)),
            "431",
        ),
    ] {
        assert_eq!(
            status(line, &format!("{cookie}{headers}")),
            expected,
            "{line} {headers:.40}"
        );
    }
    assert_has(
        &ask(
            "POST /pause",
            &format!("{cookie}{origin}"),
            &"x".repeat(65_537),
        ),
        " 413 ",
    );
    assert_eq!(world.holds().len(), 0);
    assert_eq!(
        (
            &status("POST /pause", &format!("{cookie}{origin}"))[..],
            world.holds().len()
        ),
        ("303", 1)
    );
}

/// With `TEST_SCREENSHOTS` set to a folder, it leaves pictures there.
#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_takes_the_board_through_a_review() {
    let world = night();
    world.edit_store(
        "WITH RECURSIVE days (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 13)
         INSERT INTO runs (id, claim_key, worker, org, kind, subject, title, workplace, phase, outcome, usd, started_at, spent_at, ledger)
         SELECT 'old' || n, '', '', org, kind, 'old', 'Earlier work', workplace, phase, outcome, 1 + n * 7 % 5, started_at - n * 86400000,
             spent_at - n * 86400000, '{}' FROM runs, days WHERE subject = '1' AND n % 6 <> 0;
         INSERT INTO quota_readings SELECT worker, span, runs.spent_at, percent * usd / 5, 0 FROM runs,
             (SELECT DISTINCT span, percent FROM quota_readings) AS last WHERE subject = 'old'",
    );
    let call = r#"{"type":"assistant","message":{"id":"1","content":[{"type":"tool_use","name":"Bash","input":{"command":"cargo test orders"}}]}}"#;
    world.claude(&format!(
        "echo '{call}'; until [[ -e ~/go ]]; do sleep 0.05; done; echo 'later <b>output</b>'; sleep 600"
    ));
    let (_daemon, board) = (world.daemon(), world.start("board"));
    let mut node = world.node("board.mjs");
    node.arg(board.first_line())
        .args(std::env::var("TEST_SCREENSHOTS"));
    run(&mut node).ok();

    assert_eq!(
        ["1", "2", "4", "5"].map(|id| world.stage(id)),
        ["done", "ready", "review", "ready"]
    );
    assert_eq!(
        world.json("task show 2")["comments"][1]["text"],
        "No, keep it <b>working</b>."
    );
    assert_eq!(
        (text(&world.runs()[0]["outcome"]), world.holds()),
        ("cancelled", vec!["stop".to_owned()])
    );
}
