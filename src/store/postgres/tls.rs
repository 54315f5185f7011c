//! Verifies a server's certificate by libpq's rules, which differ from a browser's.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::options::{Mode, Roots, TlsSafety};

/// Whether a handshake failed because no trusted root vouches for the server.
pub fn is_unknown_issuer(cause: &(dyn std::error::Error + 'static)) -> bool {
    // The TLS stream wraps rustls's error in an I/O error.
    let wrapped = cause.downcast_ref().and_then(std::io::Error::get_ref);
    let refusal = wrapped.and_then(|error| error.downcast_ref());
    matches!(
        refusal,
        Some(Error::InvalidCertificate(CertificateError::UnknownIssuer))
    )
}

pub fn client(safety: &TlsSafety) -> Result<ClientConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let mut verifier = Verifier {
        checks_name: safety.mode == Mode::VerifyFull,
        chain: None,
        roots: Vec::new(),
        intermediates: Vec::new(),
        provider: provider.clone(),
    };
    match &safety.roots {
        Roots::None => {}
        Roots::System => {
            verifier.chain = Some(Arc::new(rustls_platform_verifier::Verifier::new(
                provider.clone(),
            )?))
        }
        Roots::File(path) => verifier.trust(path).with_context(|| {
            format!(
                "cannot read a root certificate from {} (`sslrootcert`)",
                path.display()
            )
        })?,
    }
    let versions = if safety.needs_tls_1_3 {
        &[&rustls::version::TLS13]
    } else {
        rustls::ALL_VERSIONS
    };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    checks_name: bool,
    /// Verifies the certificate chain. With `None`, the connection is encrypted but the server is not verified.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    /// The trusted roots. The server's own certificate may be one of them, and rustls rejects a chain of one.
    roots: Vec<CertificateDer<'static>>,
    /// The file's other certificates, which are trusted only through a root.
    intermediates: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

/// Unlike rustls, this also parses X.509 version 1, which OpenSSL creates by default.
fn parsed(certificate: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let key = parsed(certificate)?
        .tbs_certificate
        .subject_public_key_info
        .to_der();
    Ok(key.map_err(|_| CertificateError::BadEncoding)?.into())
}

/// Whether the certificate is valid for `host`. The common name counts only if there is no
/// alternative name of the host's kind (DNS name or IP address).
fn is_for(certificate: &Certificate, host: &str) -> bool {
    let own = &certificate.tbs_certificate;
    let address = host.parse::<IpAddr>().ok();
    let fits = |name: &str| match name.strip_prefix("*.") {
        Some(domain) => host
            .split_once('.')
            .is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        None => name.eq_ignore_ascii_case(host),
    };
    let Ok(others) = own.get::<SubjectAltName>() else {
        return false;
    };
    let mut has_its_kind = false;
    for name in others.iter().flat_map(|(_, names)| &names.0) {
        let (is_its_kind, is_it) = match (name, address) {
            (GeneralName::DnsName(name), _) => (address.is_none(), fits(name.as_str())),
            (GeneralName::IpAddress(bytes), Some(IpAddr::V4(address))) => {
                (true, bytes.as_bytes() == address.octets())
            }
            (GeneralName::IpAddress(bytes), Some(IpAddr::V6(address))) => {
                (true, bytes.as_bytes() == address.octets())
            }
            _ => (false, false),
        };
        if is_it {
            return true;
        }
        has_its_kind |= is_its_kind;
    }
    let mut attributes = own.subject.0.iter().flat_map(|names| names.0.iter());
    let common = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    !has_its_kind && common.is_some_and(|name| fits(&String::from_utf8_lossy(name.value.value())))
}

impl Verifier {
    fn trust(&mut self, path: &Path) -> Result<()> {
        for certificate in CertificateDer::pem_file_iter(path)? {
            let certificate = certificate?;
            let own = parsed(&certificate)?.tbs_certificate;
            let list = if own.issuer == own.subject {
                &mut self.roots
            } else {
                &mut self.intermediates
            };
            list.push(certificate);
        }
        ensure!(
            !self.roots.is_empty(),
            "it holds none; add the self-signed certificate at the top of the server's chain"
        );
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(self.roots.iter().cloned());
        let builder =
            WebPkiServerVerifier::builder_with_provider(Arc::new(store), self.provider.clone());
        self.chain = Some(builder.build()?);
        Ok(())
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
    ) -> Result<ServerCertVerified, Error> {
        let Some(chain) = &self.chain else {
            return Ok(ServerCertVerified::assertion());
        };
        let certificate = parsed(own)?;
        if self.roots.contains(own) {
            let validity = certificate.tbs_certificate.validity;
            let [first, last] = [validity.not_before, validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            if !(first..=last).contains(&now.as_secs()) {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let intermediates = [intermediates, &self.intermediates].concat();
            // rustls checks the name last, so a name error means that the chain is valid.
            match chain.verify_server_cert(own, &intermediates, name, ocsp, now) {
                Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                )) => {}
                verified => _ = verified?,
            }
        }
        if self.checks_name && !is_for(&certificate, &name.to_str()) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(own)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key)
            .map_err(|_| CertificateError::BadEncoding)?;
        let schemes = self
            .provider
            .signature_verification_algorithms
            .mapping
            .iter();
        let mut algorithms = schemes
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| {
            key.verify_signature(*algorithm, message, signed.signature())
                .is_ok()
        }) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &public_key(own)?, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}
