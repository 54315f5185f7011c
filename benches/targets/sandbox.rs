//! What the sandbox adds to a session's start, and to a download.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use jiff::Timestamp;

use crate::rig::{Figure, Rig, median};

const ROUNDS: usize = 15;
const DOWNLOAD_MIB: usize = 1024;

fn rig(isolation: &str, sandbox: &str) -> Rig {
    let orgs = format!("[{{ name: bench, isolation: {isolation}, sandbox: {{ {sandbox} }} }}]");
    let rig = Rig::with_orgs(&orgs, "");
    rig.checkout("api");
    rig
}

/// Runs a task whose session is `lines`, and returns the numbers that it prints, one a line.
fn numbers_from(rig: &Rig, lines: &str) -> (Timestamp, Vec<f64>) {
    rig.write("claude", format!("#!/bin/sh\n({lines}) >numbers"));
    let added = rig
        .command(&["task", "add", "Work", "--ready", "--workplace", "api"])
        .output()
        .unwrap();
    let began = Timestamp::now();
    rig.command(&["once"]).output().unwrap();
    let id = String::from_utf8_lossy(&added.stdout).trim().to_owned();
    let folder = rig.command(&["task", "path", &id]).output().unwrap().stdout;
    let numbers = fs::read_to_string(format!(
        "{}/numbers",
        String::from_utf8_lossy(&folder).trim()
    ))
    .unwrap();
    (
        began,
        numbers.lines().map(|line| line.parse().unwrap()).collect(),
    )
}

pub fn overhead() -> Vec<Figure> {
    let mut figures: Vec<Figure> = ["worktree", "none"].into_iter().flat_map(start).collect();
    figures.extend(download());
    figures
}

/// From the start of `once` to the stamp that `claude` makes, with and without it in turn.
fn start(isolation: &str) -> [Figure; 2] {
    let rigs = ["enabled: true", "enabled: false"].map(|sandbox| rig(isolation, sandbox));
    let time = |rig: &Rig| {
        let (began, stamps) = numbers_from(rig, "date +%s%6N");
        (stamps[0] - began.as_microsecond() as f64) / 1e3
    };
    let (inside, outside): (Vec<f64>, Vec<f64>) = (0..ROUNDS)
        .map(|_| (time(&rigs[0]), time(&rigs[1])))
        .unzip();
    let outside = median(outside);
    [
        Figure::plain(
            format!("once to spawn, with isolation: {isolation}"),
            outside,
            "ms",
        ),
        Figure::at_most("  the sandbox adds", median(inside) - outside, "ms", 60.0),
    ]
}

/// Returns its port. It sends from memory, as fast as it is read.
fn server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let chunk = vec![7; 1 << 20];
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            write!(
                stream,
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n",
                DOWNLOAD_MIB << 20
            )
            .unwrap();
            (0..DOWNLOAD_MIB).for_each(|_| stream.write_all(&chunk).unwrap());
        }
    });
    port
}

/// By curl's own clock. All that is encrypted takes the tunnel.
fn download() -> Vec<Figure> {
    let port = server();
    let inside = rig(
        "none",
        &format!("enabled: true, hosts: ['localhost:{port}']"),
    );
    let outside = rig("none", "enabled: false");
    let time = |rig: &Rig, flags: &str, target: &str| {
        let curl = format!(
            "curl -fsS {flags} -o {target} -w '%{{time_total}}\\n' http://127.0.0.1:{port}/"
        );
        let lines = format!("for round in 1 2 3 4 5; do {curl} || exit; rm -f download; done");
        let seconds = numbers_from(rig, &lines).1;
        assert_eq!(seconds.len(), 5);
        median(seconds) * 1e3
    };
    let mut figures = Vec::new();
    for (what, target) in [
        ("saved to a file", "download"),
        ("thrown away", "/dev/null"),
    ] {
        let direct = time(&outside, "", target);
        figures.push(Figure::plain(
            format!("A direct download of {DOWNLOAD_MIB} MiB, {what}"),
            direct,
            "ms",
        ));
        for (way, flags) in [
            ("through a tunnel", "--noproxy '' --proxytunnel"),
            ("as plain HTTP", "--noproxy ''"),
        ] {
            let ratio = time(&inside, flags, target) / direct;
            figures.push(Figure::at_most(
                format!("  {way}, against that"),
                ratio,
                "times",
                1.2,
            ));
        }
    }
    figures
}
