//! The board, through a socket.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Running, World};

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let mut lines = self.head.lines();
        let value = lines.find_map(|line| line.strip_prefix(&format!("{name}: ")));
        value.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }

    /// The header with which a browser would send back the cookie that this sets.
    pub fn cookie(&self) -> String {
        let (pair, _attributes) = self.header("set-cookie").split_once(';').unwrap();
        format!("Cookie: {pair}\r\n")
    }
}

pub struct Board {
    pub process: Running,
    pub host: String,
    /// The path of the first link that it printed.
    pub login: String,
}

impl World {
    pub fn board(&self, flags: &str) -> Board {
        let process = self.start(&format!("board {flags}"));
        let link = process.first_line();
        let address = link.strip_prefix("http://").unwrap();
        let (host, login) = address.split_at(address.find('/').unwrap());
        Board {
            host: host.to_owned(),
            login: login.to_owned(),
            process,
        }
    }
}

impl Board {
    /// It has the board's own Host, unless `headers` have another.
    pub fn ask(&self, line: &str, headers: &str, body: &str) -> Answer {
        let mut head = format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\n");
        if !headers.contains("Host") {
            head += &format!("Host: {}\r\n", self.host);
        }
        let mut stream = TcpStream::connect(&self.host).unwrap();
        // A request that is refused may not be read to its end.
        write!(stream, "{head}Content-Length: {}\r\n\r\n{body}", body.len()).ok();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).ok();
        let answer = String::from_utf8(answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }
}
