//! Parses a PostgreSQL URL. The connection is never less secure than the one that `psql` would make.

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::options::{Mode, Options, Roots, TlsSafety};
use super::tls;

pub struct Address {
    pub config: tokio_postgres::Config,
    pub tls: MakeRustlsConnect,
    /// The database and host, without credentials.
    pub place: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "it must look like postgresql://USER:PASSWORD@HOST/DATABASE"
        );
        // libpq and the driver treat a `?` before the `@` as part of the password.
        let login_length = url
            .split('/')
            .nth(2)
            .and_then(|part| part.find('@'))
            .unwrap_or(0);
        let after_login = url.find("//").unwrap_or(0) + 2 + login_length;
        let (base, query) = match url[after_login..].find('?') {
            Some(mark) => (&url[..after_login + mark], &url[after_login + mark + 1..]),
            None => (url, ""),
        };
        let (options, rest) = Options::split(query)?;
        // The parser's error is dropped, since it may quote part of a password that was not percent-encoded.
        let Ok(mut config) = format!("{base}?{rest}").parse::<tokio_postgres::Config>() else {
            bail!(
                "its port or one of its options is not valid; percent-encode any @, /, ? or : in the password"
            );
        };
        let is_a_socket = |host: &Host| matches!(host, Host::Unix(_));
        let safety =
            if config.get_hosts().iter().all(is_a_socket) && config.get_hostaddrs().is_empty() {
                TlsSafety {
                    mode: Mode::Disable,
                    roots: Roots::None,
                    needs_tls_1_3: false,
                }
            } else {
                options.safety()?
            };
        config.ssl_mode(match safety.mode {
            Mode::Disable => SslMode::Disable,
            // A URL that names a root certificate must not fall back to plain text.
            Mode::Prefer if !options.names_roots() => SslMode::Prefer,
            _ => SslMode::Require,
        });
        if config.get_application_name().is_none() {
            config.application_name("agent-worker");
        }
        let host = match config.get_hosts().first().context("it names no host")? {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };
        // An unencoded `@` makes the rest of the password a part of the host's name.
        ensure!(
            !host.contains('@'),
            "its password holds an @; write that as %40"
        );
        let place = format!(
            "{} on {host}",
            config
                .get_dbname()
                .or(config.get_user())
                .unwrap_or("the default database")
        );
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls::client(&safety)?),
            place,
        })
    }
}
