//! Who may use the board. Loopback alone is not enough: other users share it, and so does any web
//! page that the operator has open.

use std::cell::RefCell;

use hyper::header::{COOKIE, HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use subtle::ConstantTimeEq;

pub type Refusal = (StatusCode, &'static str);

pub struct Gate {
    port: u16,
    /// The secret in the link that has not been used yet.
    ticket: RefCell<String>,
    cookie: String,
    announce: fn(&str),
}

fn secret() -> String {
    format!(
        "{}{}",
        uuid::Uuid::new_v4().simple(),
        uuid::Uuid::new_v4().simple()
    )
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

impl Gate {
    pub fn new(port: u16, announce: fn(&str)) -> Self {
        // A browser keeps one set of cookies for all ports, and there may be a board for each
        // identity.
        let gate = Self {
            port,
            ticket: RefCell::default(),
            cookie: format!("agent_worker_{port}={}", secret()),
            announce,
        };
        gate.issue_link();
        gate
    }

    fn issue_link(&self) {
        self.ticket.replace(secret());
        (self.announce)(&format!(
            "http://127.0.0.1:{}/login?token={}",
            self.port,
            self.ticket.borrow()
        ));
    }

    /// A foreign Host is a name that was rebound to loopback, and a foreign Origin is another
    /// site's form.
    pub fn check_source(&self, request: &Parts) -> Result<(), Refusal> {
        let header = |name| {
            request
                .headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let host = header(HOST).filter(|host| {
            ["127.0.0.1", "localhost"]
                .iter()
                .any(|name| *host == format!("{name}:{}", self.port))
        });
        let Some(host) = host else {
            return Err((
                StatusCode::FORBIDDEN,
                "The board answers only at the address that it printed.",
            ));
        };
        match header(ORIGIN) {
            Some(origin) if origin == format!("http://{host}") => Ok(()),
            None if request.method == Method::GET => Ok(()),
            _ => Err((
                StatusCode::FORBIDDEN,
                "The board takes requests only from its own pages.",
            )),
        }
    }

    /// The value for `Set-Cookie`. A new link is printed in place of the one that is used up.
    pub fn exchange(&self, ticket: &str) -> Result<String, Refusal> {
        if !is_same(ticket, &self.ticket.borrow()) {
            return Err((
                StatusCode::UNAUTHORIZED,
                "That link works once. Open the newest one that `agent-worker board` printed.",
            ));
        }
        self.issue_link();
        Ok(format!(
            "{}; Path=/; HttpOnly; SameSite=Strict",
            self.cookie
        ))
    }

    pub fn check_cookie(&self, request: &Parts) -> Result<(), Refusal> {
        let mut cookies = request
            .headers
            .get_all(COOKIE)
            .iter()
            .flat_map(|value| value.to_str().unwrap_or_default().split(';'));
        let is_known = cookies.any(|cookie| is_same(cookie.trim(), &self.cookie));
        is_known.then_some(()).ok_or((
            StatusCode::UNAUTHORIZED,
            "Open the link that `agent-worker board` printed.",
        ))
    }
}
