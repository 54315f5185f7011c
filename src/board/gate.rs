//! Who may use the board. Loopback alone is not enough: other users share it, and so does any web
//! page that the operator has open.

use std::str::FromStr;
use std::sync::Mutex;

use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, Method, StatusCode};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use subtle::ConstantTimeEq;
use url::Url;

use super::locked;

pub type Denial = (StatusCode, &'static str);

const SECURE_SCHEME: &str = "https://";

/// The origin at which the user's own proxy serves the board, in the form of a browser's `Origin` header.
#[derive(Debug, Clone)]
pub struct PublicOrigin(String);

impl FromStr for PublicOrigin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| url.scheme() == "https")
            .ok_or("it has to begin with https://, or the board's cookie could be overheard")?;
        let origin = url.origin().ascii_serialization();
        if url.as_str() != format!("{origin}/") {
            return Err("give only a host and perhaps a port; the board needs a whole host");
        }
        Ok(Self(origin))
    }
}

/// An origin at which the board can be reached.
struct Entrance {
    origin: String,
    /// The one-time token in the current login link.
    ticket: Mutex<String>,
}

pub struct Gate {
    port: u16,
    public: Option<PublicOrigin>,
    entrances: Vec<Entrance>,
    /// The cookie's value.
    pass: String,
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
    pub fn new(port: u16, public: Option<PublicOrigin>, announce: fn(&str)) -> Self {
        let mut origins = vec![format!("http://127.0.0.1:{port}")];
        origins.extend(public.iter().map(|public| public.0.clone()));
        let entrances = origins.into_iter().map(|origin| Entrance {
            origin,
            ticket: Mutex::default(),
        });
        let gate = Self {
            port,
            public,
            entrances: entrances.collect(),
            pass: secret(),
            announce,
        };
        for entrance in &gate.entrances {
            gate.issue_link(entrance);
        }
        gate
    }

    fn issue_link(&self, entrance: &Entrance) {
        let ticket = secret();
        locked(&entrance.ticket).clone_from(&ticket);
        (self.announce)(&format!("{}/login?token={ticket}", entrance.origin));
    }

    /// The name includes the port: browsers share cookies across ports, and each identity may run its own board.
    fn cookie_name(&self) -> String {
        format!("agent_worker_{}", self.port)
    }

    /// Rejects a foreign Host (DNS rebinding) and a foreign Origin (another site's form). A proxy may forward the
    /// browser's Host, or replace it with the board's own.
    pub fn check_source(&self, method: &Method, headers: &HeaderMap) -> Result<(), Denial> {
        let header = |name| {
            headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let host = header(HOST).unwrap_or_default();
        let is_loopback = ["127.0.0.1", "localhost"]
            .iter()
            .any(|name| host == format!("{name}:{}", self.port));
        let is_public = |origin: &str| self.public.as_ref().is_some_and(|ours| ours.0 == origin);
        if !is_loopback && !is_public(&format!("{SECURE_SCHEME}{host}")) {
            return Err((
                StatusCode::FORBIDDEN,
                "The board answers only at the address that it printed. Behind a proxy, start it with `--origin`.",
            ));
        }
        match header(ORIGIN) {
            Some(origin) if is_loopback && origin == format!("http://{host}") => Ok(()),
            Some(origin) if is_public(origin) => Ok(()),
            None if method == Method::GET => Ok(()),
            _ => Err((
                StatusCode::FORBIDDEN,
                "The board takes requests only from its own pages. Behind a proxy, start it with `--origin`.",
            )),
        }
    }

    /// Exchanges a one-time token for the login cookie, and prints a new link to replace the used one.
    pub fn exchange(&self, ticket: &str) -> Result<Cookie<'static>, Denial> {
        let mut entrances = self.entrances.iter();
        let Some(entrance) = entrances.find(|entrance| is_same(ticket, &locked(&entrance.ticket)))
        else {
            return Err((
                StatusCode::UNAUTHORIZED,
                "That link works once. Open the newest one that `agent-worker board` printed.",
            ));
        };
        self.issue_link(entrance);
        Ok(Cookie::build((self.cookie_name(), self.pass.clone()))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Strict)
            .secure(entrance.origin.starts_with(SECURE_SCHEME))
            .build())
    }

    pub fn check_cookie(&self, headers: &HeaderMap) -> Result<(), Denial> {
        let jar = CookieJar::from_headers(headers);
        match jar.get(&self.cookie_name()) {
            Some(cookie) if is_same(cookie.value(), &self.pass) => Ok(()),
            _ => Err((
                StatusCode::UNAUTHORIZED,
                "Open the link that `agent-worker board` printed.",
            )),
        }
    }
}
