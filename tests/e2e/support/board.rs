//! The board, through a socket.

use std::cell::OnceCell;
use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Running, World, wait_until};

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
    /// The header that lets it in, once it has used that link.
    cookie: OnceCell<String>,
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
            cookie: OnceCell::new(),
        }
    }
}

impl Board {
    fn cookie(&self) -> &str {
        let log_in = || self.ask(&format!("GET {}", self.login), "", "").cookie();
        self.cookie.get_or_init(log_in)
    }

    #[track_caller]
    pub fn page(&self, address: &str) -> String {
        let answer = self.ask(
            &format!("GET {}", address.replace("&amp;", "&")),
            self.cookie(),
            "",
        );
        assert_eq!(
            answer.status,
            200,
            "{}",
            answer.body.rsplit("</style>").next().unwrap()
        );
        answer.body
    }

    pub fn post(&self, address: &str, fields: &[(&str, &str)]) -> Answer {
        let body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        let headers = format!("{}Origin: http://{}\r\n", self.cookie(), self.host);
        self.ask(&format!("POST {address}"), &headers, &body)
    }

    /// Sends the form of `page` that has this action: its hidden fields, and `fields`.
    pub fn submit(&self, page: &str, action: &str, fields: &[(&str, &str)]) -> Answer {
        let form = between(
            page,
            &format!(r#"method="post" action="{action}""#),
            "</form>",
        );
        let hidden = form.split(r#"type="hidden" name=""#).skip(1);
        let hidden = hidden.map(|input| {
            (
                input.split('"').next().unwrap(),
                between(input, r#"value=""#, "\""),
            )
        });
        let mut all: Vec<_> = hidden
            .filter(|(name, _)| fields.iter().all(|(given, _)| given != name))
            .collect();
        all.extend(fields);
        self.post(action, &all)
    }

    /// The notice on the page to which `answer` leads in the end.
    #[track_caller]
    pub fn notice_after(&self, answer: Answer) -> String {
        assert_eq!(answer.status, 303, "{}", answer.body);
        let mut address = answer.header("location").to_owned();
        wait_until("the action ends", || {
            if address.starts_with("/actions/") {
                let answer = self.ask(&format!("GET {address}"), self.cookie(), "");
                if answer.status == 303 {
                    address = answer.header("location").to_owned();
                }
            }
            !address.starts_with("/actions/")
        });
        between(&self.page(&address), r#"id="notice""#, "</div>").to_owned()
    }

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

/// What lies between the first `start` and the next `end`.
#[track_caller]
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text
        .split_once(start)
        .unwrap_or_else(|| panic!("no `{start}` in:\n{text}"));
    rest.split(end).next().unwrap()
}
