//! A PostgreSQL URL, and the TLS that it asks for. `sslmode` means what it means to `psql`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature,
    verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

pub struct Address {
    pub config: tokio_postgres::Config,
    pub tls: MakeRustlsConnect,
    /// Database and host, with no login.
    pub place: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "it must look like postgresql://USER:PASSWORD@HOST/DATABASE"
        );
        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let is_ours =
            |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
        let rest: Vec<&str> = query
            .split('&')
            .filter(|pair| !pair.is_empty() && !is_ours(pair))
            .collect();
        let option = |name: &str| {
            url::form_urlencoded::parse(query.as_bytes())
                .find(|(key, _)| key == name)
                .map(|(_, value)| value)
        };
        // Its message may quote a part of a password that was not percent-encoded.
        let Ok(mut config) = format!("{base}?{}", rest.join("&")).parse::<tokio_postgres::Config>()
        else {
            bail!(
                "its port or one of its options is not valid; percent-encode any @, /, ? or : in the password"
            );
        };
        let roots = option("sslrootcert");
        let (mode, verifies) = match option("sslmode").as_deref() {
            Some("disable") => (SslMode::Disable, false),
            Some("allow" | "prefer") | None if roots.is_none() => (SslMode::Prefer, false),
            Some("allow" | "prefer" | "require") | None => (SslMode::Require, roots.is_some()),
            Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some(_) => bail!("its `sslmode` must be disable, prefer, require or verify-full"),
        };
        config.ssl_mode(mode);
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
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier::new(
            provider.clone(),
            verifies,
            roots
                .as_deref()
                .filter(|roots| verifies && *roots != "system"),
        )?;
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls.with_no_client_auth()),
            place,
        })
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` encrypts without asking who the server is.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    /// A server's own self-signed certificate is a chain of one, which rustls does not take.
    pinned: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(provider: Arc<CryptoProvider>, verifies: bool, roots: Option<&str>) -> Result<Self> {
        let mut verifier = Self {
            chain: None,
            pinned: Vec::new(),
            algorithms: provider.signature_verification_algorithms,
        };
        if let Some(path) = roots {
            let cannot = || format!("cannot read certificates from {path} (`sslrootcert`)");
            verifier.pinned = CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .with_context(cannot)?;
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(verifier.pinned.iter().cloned());
            verifier.chain = Some(
                WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider)
                    .build()
                    .with_context(cannot)?,
            );
        } else if verifies {
            verifier.chain = Some(Arc::new(rustls_platform_verifier::Verifier::new(provider)?));
        }
        Ok(verifier)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.chain {
            Some(chain) if !self.pinned.contains(own) => {
                chain.verify_server_cert(own, intermediates, name, ocsp, now)
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
