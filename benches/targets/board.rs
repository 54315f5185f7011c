//! A task's page, with a large change.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use crate::rig::{Daemon, Figure, Rig, median, milliseconds};

const ROUNDS: usize = 11;

const CLAUDE: &str = r#"#!/bin/sh
sed -i s/discount/rebate/ src/*
echo '{"type":"result","is_error":false,"terminal_reason":"completed"}'"#;

pub struct Board {
    _process: Daemon,
    host: String,
    cookie: String,
}

impl Board {
    pub fn start(rig: &Rig) -> Self {
        let mut process = rig
            .command(&["board"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut printed = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let link = printed.next().unwrap().unwrap();
        let address = link.strip_prefix("http://").unwrap();
        let (host, login) = address.split_at(address.find('/').unwrap());
        let mut board = Self {
            _process: Daemon(process),
            host: host.to_owned(),
            cookie: String::new(),
        };
        board.cookie = between(&board.get(login), "set-cookie: ", ';');
        board
    }

    pub fn get(&self, address: &str) -> String {
        let Self { host, cookie, .. } = self;
        let mut stream = TcpStream::connect(host).unwrap();
        let request = format!(
            "GET {address} HTTP/1.1\r\nHost: {host}\r\nCookie: {cookie}\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }
}

fn between(text: &str, start: &str, end: char) -> String {
    let (_, rest) = text.split_once(start).unwrap();
    rest.split(end).next().unwrap().to_owned()
}

/// A task in a worktree has changed one word in every line, so that each row has a mark.
fn with_change(files: usize, diff_lines: usize) -> Rig {
    let rig = Rig::with_orgs("[{ name: acme, isolation: worktree }]", "");
    rig.write("claude", CLAUDE);
    for file in 0..files {
        let line = |number| {
            format!(
                "    let total_{number} = price({file}, \"item\") * (1.0 - discount); // cents\n"
            )
        };
        let text: String = (0..diff_lines / files / 2).map(line).collect();
        rig.write(&format!("api/src/{file}.rs"), text);
    }
    rig.checkout("api");
    rig.run_task("api");
    rig
}

/// Each round has a new board, so that nothing is remembered.
pub fn task_page() -> Vec<Figure> {
    let mut figures = Vec::new();
    for (files, lines) in [(20, 5000), (400, 100_000), (1, 100_000)] {
        let rig = with_change(files, lines);
        let (mut pages, mut pieces) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let board = Board::start(&rig);
            let mut page = String::new();
            pages.push(milliseconds(|| page = board.get("/task?id=1")));
            assert!(page.contains(&format!("+{}", lines / 2)));
            let piece = format!("/diff{}", between(&page, "\"/diff", '"')).replace("&amp;", "&");
            pieces.push(milliseconds(|| {
                assert!(board.get(&piece).contains("keyword"))
            }));
        }
        let what = format!("{lines} lines in {files} files");
        figures.push(Figure::at_most(
            format!("A task's page, {what}"),
            median(pages),
            "ms",
            200.0,
        ));
        figures.push(Figure::plain(
            format!("Its first piece in colour, {what}"),
            median(pieces),
            "ms",
        ));
    }
    figures
}
