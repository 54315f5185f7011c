//! Who may use the board. Loopback alone is not enough: other users share it, and so does any web
//! page that the operator has open.

use std::fs::File;
use std::str::FromStr;

use anyhow::Result;
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, Method, StatusCode};
use axum_extra::extract::CookieJar;
use url::Url;

use super::logins::{LIFETIME, Logins, new_secret};
use super::stamp;

pub type Denial = (StatusCode, &'static str);

const SECURE_SCHEME: &str = "https://";

pub const NOT_LOGGED_IN: Denial = (
    StatusCode::UNAUTHORIZED,
    "Open the link that the board printed. A link works once, and `agent-worker board --link` prints a new one.",
);

/// The origin at which the user's own proxy serves the board, in the form of a browser's `Origin` header.
#[derive(Debug, Clone)]
pub struct PublicOrigin(pub String);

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

/// Shows the operator a login link.
pub type Announce = fn(&str);

pub struct Gate {
    port: u16,
    public: Option<PublicOrigin>,
    logins: Logins,
    /// `None` for a service, whose output is a log.
    announce: Option<Announce>,
    _registration: File,
}

impl Gate {
    pub fn new(
        logins: Logins,
        port: u16,
        public: Option<PublicOrigin>,
        announce: Option<Announce>,
    ) -> Result<Self> {
        let mut origins = vec![format!("http://127.0.0.1:{port}")];
        origins.extend(public.iter().map(|public| public.0.clone()));
        let gate = Self {
            _registration: logins.register(port, &origins)?,
            port,
            public,
            logins,
            announce,
        };
        for origin in &origins {
            gate.announce_link(origin)?;
        }
        Ok(gate)
    }

    fn announce_link(&self, origin: &str) -> Result<()> {
        if let Some(announce) = self.announce {
            announce(&self.logins.new_link(origin)?);
        }
        Ok(())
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

    /// The `Set-Cookie` header for whoever opens the link with this token. `None` if the link is used up.
    ///
    /// The link is used up only when the cookie comes back, so that a chat's preview can fetch it and do no harm. Until
    /// then nothing is stored: the cookie holds the token, and a secret of its own that no browser history has.
    pub fn cookie_for(&self, token: &str) -> Option<String> {
        let origin = self.logins.origin_of_link(token)?;
        let secure = if origin.starts_with(SECURE_SCHEME) {
            "; Secure"
        } else {
            ""
        };
        // `Lax` lets a link from another site open a page. No GET changes anything, and a POST needs our origin.
        Some(format!(
            "{}={token}.{}; Max-Age={}; Path=/; HttpOnly; SameSite=Lax{secure}",
            self.cookie_name(),
            new_secret(),
            LIFETIME.as_secs()
        ))
    }

    fn cookie(&self, headers: &HeaderMap) -> String {
        let jar = CookieJar::from_headers(headers);
        let cookie = jar.get(&self.cookie_name());
        cookie
            .map(|cookie| cookie.value().to_owned())
            .unwrap_or_default()
    }

    /// Tells the request's browser from the others.
    pub fn browser(&self, headers: &HeaderMap) -> String {
        stamp(self.cookie(headers))
    }

    pub fn is_logged_in(&self, headers: &HeaderMap) -> bool {
        self.logins.is_a_login(&self.cookie(headers))
    }

    /// Logs in the browser that first brings back a link's cookie, and prints a new link to replace that one.
    pub fn log_in(&self, headers: &HeaderMap) -> Result<(), Denial> {
        let cookie = self.cookie(headers);
        let (token, _) = cookie.split_once('.').ok_or(NOT_LOGGED_IN)?;
        let origin = self.logins.origin_of_link(token).ok_or(NOT_LOGGED_IN)?;
        let stored = self.logins.log_in(token, &cookie, &origin);
        stored.and_then(|()| self.announce_link(&origin)).or(Err((
            StatusCode::INTERNAL_SERVER_ERROR,
            "The login cannot be stored. See that the state folder can be written to, and has room.",
        )))
    }
}
