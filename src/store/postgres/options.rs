//! The connection options that affect security, read from the same places as in libpq.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

/// Options that the driver does not support, or interprets differently. They are handled here.
const HANDLED_OPTIONS: [&str; 9] = [
    "ssl",
    "requiressl",
    "sslmode",
    "sslrootcert",
    "gssencmode",
    "channel_binding",
    "ssl_min_protocol_version",
    "sslcrl",
    "sslcrldir",
];

/// Unsupported options. Each has its environment variable if setting that would make libpq connect more strictly.
const UNSUPPORTED_OPTIONS: [(&str, Option<&str>); 13] = [
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("service", Some("PGSERVICE")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslcert", None),
    ("sslkey", None),
    ("sslpassword", None),
    ("sslsni", None),
    ("sslcompression", None),
    ("ssl_max_protocol_version", None),
    ("krbsrvname", None),
    ("passfile", None),
    ("client_encoding", None),
];

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    Disable,
    #[strum(serialize = "prefer", serialize = "allow")]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug, PartialEq)]
pub enum Roots {
    /// The connection is encrypted, but the server's identity is not verified.
    None,
    System,
    File(PathBuf),
}

pub struct TlsSafety {
    pub mode: Mode,
    pub roots: Roots,
    pub needs_tls_1_3: bool,
}

/// A URL's query, decoded.
pub struct Options(Vec<(String, String)>);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql").join(name))
}

impl Options {
    /// Extracts the options that are handled here. Also returns the rest of the query, for the driver.
    pub fn split(query: &str) -> Result<(Self, String)> {
        let (mut ours, mut rest) = (Vec::new(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            // libpq does not decode `+` as a space.
            let escaped = pair.replace('+', "%2B");
            let decoded = url::form_urlencoded::parse(escaped.as_bytes())
                .into_owned()
                .next();
            let (key, value) = decoded.unwrap_or_default();
            ensure!(
                UNSUPPORTED_OPTIONS
                    .iter()
                    .all(|(lacking, _)| key != *lacking),
                "the worker does not have the option `{key}`; take it out, or connect through a proxy that has it"
            );
            match (key.as_str(), value.as_str()) {
                ("ssl", "true") | ("requiressl", "1") => {
                    ours.push(("sslmode".into(), "require".into()))
                }
                _ if HANDLED_OPTIONS.contains(&key.as_str()) => ours.push((key, value)),
                _ => rest.push(pair.to_owned()),
            }
        }
        for name in UNSUPPORTED_OPTIONS.iter().filter_map(|(_, name)| *name) {
            ensure!(
                variable(name).is_none(),
                "{name} is set, and the worker cannot obey it; unset it"
            );
        }
        let options = Self(ours);
        ensure!(
            matches!(
                options.get("gssencmode", "PGGSSENCMODE").as_deref(),
                None | Some("disable" | "prefer")
            ),
            "the worker has no GSSAPI, so `gssencmode` or PGGSSENCMODE must be disable or prefer"
        );
        rest.extend(
            options
                .get("channel_binding", "PGCHANNELBINDING")
                .map(|value| format!("channel_binding={value}")),
        );
        Ok((options, rest.join("&")))
    }

    /// The last value of `key` in the URL, or else the environment variable `name`.
    fn get(&self, key: &str, name: &str) -> Option<String> {
        let written = self.0.iter().rfind(|(its, _)| its == key);
        written
            .map(|(_, value)| value.clone())
            .or_else(|| variable(name))
    }

    pub fn names_roots(&self) -> bool {
        self.0.iter().any(|(key, _)| key == "sslrootcert")
    }

    /// The TLS settings for a connection over the network.
    pub fn safety(&self) -> Result<TlsSafety> {
        let named_roots = self
            .get("sslrootcert", "PGSSLROOTCERT")
            .filter(|path| !path.is_empty());
        let is_system = named_roots.as_deref() == Some("system");
        let names_no_roots = named_roots.is_none();
        let mode = match self.get("sslmode", "PGSSLMODE").map(|text| text.parse()) {
            Some(Ok(mode)) => mode,
            Some(Err(_)) => {
                bail!("its `sslmode` must be disable, prefer, require, verify-ca or verify-full")
            }
            None if variable("PGREQUIRESSL").is_some_and(|text| text.starts_with('1'))
                && !is_system =>
            {
                Mode::Require
            }
            None if is_system => Mode::VerifyFull,
            None => Mode::Prefer,
        };
        ensure!(
            !is_system || mode == Mode::VerifyFull,
            "anybody can get a certificate that the system trusts, so `sslrootcert=system` needs `sslmode=verify-full`"
        );
        let file = named_roots
            .map(PathBuf::from)
            .or_else(|| in_home("root.crt"));
        let roots = match file {
            _ if is_system => Roots::System,
            _ if mode == Mode::Disable => Roots::None,
            Some(file) if file.exists() => Roots::File(file),
            _ if mode < Mode::VerifyCa => Roots::None,
            // psql would require a root file. The system's roots are enough, since the host name is verified too.
            _ if mode == Mode::VerifyFull && names_no_roots => Roots::System,
            file => bail!(
                "there is no {} to verify the server's certificate by; name a file with `sslrootcert`, or add `sslrootcert=system`",
                file.unwrap_or_else(|| "root.crt".into()).display()
            ),
        };
        let has_revocations = self
            .get("sslcrl", "PGSSLCRL")
            .or(self.get("sslcrldir", "PGSSLCRLDIR"))
            .is_some()
            || in_home("root.crl").is_some_and(|file| file.exists());
        ensure!(
            roots == Roots::None || !has_revocations,
            "the worker cannot check revoked certificates, as `sslcrl`, `sslcrldir` or ~/.postgresql/root.crl asks"
        );
        let oldest = self.get("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION");
        Ok(TlsSafety {
            mode,
            roots,
            needs_tls_1_3: oldest.is_some_and(|version| version.eq_ignore_ascii_case("TLSv1.3")),
        })
    }
}
