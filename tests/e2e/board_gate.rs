//! Whom the board lets in.

use std::net::{TcpListener, TcpStream};

use crate::support::*;

#[test]
fn every_route_needs_the_cookie_our_host_and_our_origin() {
    let world = World::new();
    let board = world.board("");
    assert!(board.host.starts_with("127.0.0.1:"));
    let status = |line: &str, headers: &str| board.ask(line, headers, "").status;
    let origin = format!("Origin: http://{}\r\n", board.host);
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
        assert_eq!(status(line, &origin), 401, "{line}");
    }
    let login = format!("GET {}", board.login);
    assert_eq!(status(&login, "Host: rebound.example\r\n"), 403);
    let answer = board.ask(&login, "", "");
    assert_has(answer.header("set-cookie"), "HttpOnly; SameSite=Lax");

    let cookie = answer.cookie();
    let page = board.ask("GET /", &cookie, "");
    assert_eq!((page.status, status(&login, "")), (200, 401));
    assert_has(page.header("content-security-policy"), "default-src 'none'");
    let padding = format!("Padding: {}\r\n", "x".repeat(40_000));
    for (line, headers, expected) in [
        ("GET /", "Host: rebound.example\r\n", 403),
        ("POST /pause", "", 403),
        ("POST /pause", "Origin: http://127.0.0.1:1\r\n", 403),
        ("POST /pause", "Origin: null\r\n", 403),
        ("GET /pause", "", 404),
        ("GET /runs/../../config.yaml", "", 404),
        ("GET /", &padding, 431),
    ] {
        let got = status(line, &format!("{cookie}{headers}"));
        assert_eq!(got, expected, "{line} {headers:.40}");
    }
    let ours = format!("{cookie}{origin}");
    let too_long = "x".repeat((4 << 20) + 1);
    assert_eq!(board.ask("POST /pause", &ours, &too_long).status, 413);
    assert_eq!(world.holds().len(), 0);
    assert_eq!(status("POST /pause", &ours), 303);
    assert_eq!(world.holds().len(), 1);
}

#[test]
fn a_preview_neither_uses_up_a_link_nor_keeps_a_way_in() {
    let world = World::new();
    let board = world.board("");
    let login = format!("GET {}", board.login);
    let preview = board.ask(&login, "", "");
    assert_has(&preview.body, "Open the board");
    let status = |line: &str, cookie: &str| board.ask(line, cookie, "").status;
    assert_eq!(status("GET /favicon.ico", &preview.cookie()), 401);

    let cookie = board.ask(&login, "", "").cookie();
    assert_eq!(status("GET /", &cookie), 200);
    assert_eq!(status("GET /", &preview.cookie()), 401);
    assert_eq!(board.ask(&login, &cookie, "").header("location"), "/");
}

#[test]
fn a_login_outlasts_the_board_until_it_expires_or_is_ended_and_is_stored_as_a_hash() {
    let world = World::new();
    assert_has(
        &world.run("board --link").exits(1).stderr,
        "no board is running",
    );
    let first = world.board("");
    let answer = first.ask(&format!("GET {}", first.login), "", "");
    assert_has(answer.header("set-cookie"), "Max-Age=2592000");
    let (cookie, host) = (answer.cookie(), first.host.clone());
    assert_eq!(first.ask("GET /", &cookie, "").status, 200);
    let unused = first.process.line(1);
    drop(first);

    let board = world.board("");
    assert_eq!(board.host, host);
    let status = |cookie: &str| board.ask("GET /", cookie, "").status;
    let open = |link: &str| {
        let (_, path) = link.trim().split_once(&host).unwrap();
        board.ask(&format!("GET {path}"), "", "")
    };
    assert_eq!((status(&cookie), open(&unused).status), (200, 401));
    let stored = world.all_state() + &world.sh("find ~/.local/state");
    for secret in cookie.trim().split(['=', '.']).skip(1) {
        assert_lacks(&stored, secret);
    }

    let login = world.sh("cat ~/.local/state/agent-worker/board/logins/*");
    let login: serde_json::Value = serde_json::from_str(&login).unwrap();
    let end: jiff::Timestamp = text(&login["expires_at"]).parse().unwrap();
    let time_left = end.duration_since(jiff::Timestamp::now());
    assert_eq!(time_left.as_hours(), 30 * 24 - 1);

    world.sh("sed -i 's/\"expires_at\":\"..../\"expires_at\":\"2001/' ~/.local/state/agent-worker/board/logins/*");
    assert_eq!(status(&cookie), 401);
    let cookie = open(&world.run("board --link").ok().stdout).cookie();
    assert_eq!(status(&cookie), 200);
    let unused = world.run("board --link").ok().stdout;
    world.run("board --log-out").ok();
    assert_eq!((status(&cookie), open(&unused).status), (401, 401));
}

#[test]
fn a_board_with_no_descriptor_to_spare_sleeps_and_then_goes_on() {
    let world = World::new();
    let board = world.board("");
    let pid = board.process.pid();
    world.sh(&format!("prlimit --pid {pid} --nofile=30"));
    let connect = |_| TcpStream::connect(&board.host).unwrap();
    let connections: Vec<TcpStream> = (0..40).map(connect).collect();
    wait_until("it sleeps with no descriptor left", || {
        let last = world.path(format!("/proc/{pid}/fd/29"));
        last.is_symlink()
            && world
                .read(format!("/proc/{pid}/status"))
                .contains("(sleeping)")
    });
    drop(connections);
    assert_eq!(board.ask("GET /", "", "").status, 401);
}

#[test]
fn an_error_is_a_page_with_a_way_home() {
    let world = World::new();
    let board = world.board("");
    let cookie = board.ask(&format!("GET {}", board.login), "", "").cookie();
    for (line, cookie, text) in [
        ("GET /", "", "Open the link"),
        ("GET /nothing", &cookie, "There is no such page."),
        ("GET /runs/%3Cb%3E", &cookie, "&lt;b&gt;"),
    ] {
        let answer = board.ask(line, cookie, "");
        assert_has(answer.header("content-type"), "text/html");
        assert_has(&answer.body, text);
        assert_has(&answer.body, r#"<a href="/">"#);
    }
}

#[test]
fn behind_a_proxy_it_takes_that_origin_alone_and_still_needs_its_link() {
    let world = World::new();
    let free = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let port = free.port();
    for (origin, why) in [
        ("http://board.example", "https://"),
        ("https://example.org/board", "a whole host"),
    ] {
        let refused = world.run(&format!("board --port {port} --origin {origin}"));
        assert_eq!(refused.code, Some(2));
        assert_has(&refused.stderr, why);
    }
    let board = world.board(&format!(
        "--port {port} --origin https://Board.example:443/"
    ));
    let link = board.process.line(1);
    let login = link.strip_prefix("https://board.example").unwrap();
    let host = "Host: board.example\r\n";
    assert_eq!(board.ask("GET /", host, "").status, 401);
    let answer = board.ask(&format!("GET {login}"), host, "");
    assert_has(answer.header("set-cookie"), "Secure");

    let cookie = answer.cookie();
    for (host, origin, expected) in [
        (host, "https://board.example", 303),
        ("", "https://board.example", 303),
        (host, "http://board.example", 403),
        (host, "https://board.example.net", 403),
        ("Host: other.example\r\n", "https://board.example", 403),
    ] {
        let headers = format!("{host}{cookie}Origin: {origin}\r\n");
        let answer = board.ask("POST /pause", &headers, "");
        assert_eq!(answer.status, expected, "{host} {origin}");
    }
}
