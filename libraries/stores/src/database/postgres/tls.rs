//! `sslmode` and the files that go with it, as libpq reads them from a URL or the environment.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::problem::{Problem, quoted};
use crate::server::ServerUrl;

/// Takes its own options out of the URL.
pub fn settings(url: &mut ServerUrl) -> Result<(SslMode, MakeRustlsConnect), Problem> {
    let [mode, authority, certificate, key] = ["sslmode", "sslrootcert", "sslcert", "sslkey"]
        .map(|it| url.take(it).or_else(|| std::env::var(format!("PG{}", it.to_uppercase())).ok()));
    let usual = if authority.as_deref() == Some("system") { "verify-full" } else { "prefer" };
    let (mode, checks_issuer, checks_name) = match mode.as_deref().unwrap_or(usual) {
        "disable" => (SslMode::Disable, false, false),
        "allow" | "prefer" => (SslMode::Prefer, authority.is_some(), false),
        "require" => (SslMode::Require, authority.is_some(), false),
        "verify-ca" => (SslMode::Require, true, false),
        "verify-full" => (SslMode::Require, true, true),
        other => return Err(format!("there is no sslmode {}", quoted(other)).into()),
    };
    let roots = checks_issuer.then(|| roots(authority.as_deref())).transpose()?;
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { roots, checks_name, algorithms }));
    let mut config = match (certificate, key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let own = PrivateKeyDer::from_pem_file(&key).map_err(|why| format!("{key}: {why}"))?;
            builder.with_client_auth_cert(certificates(&certificate)?, own)?
        }
        _ => return Err("`sslcert` and `sslkey` go together".into()),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((mode, MakeRustlsConnect::new(config)))
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.map_err(|why| format!("{path}: {why}").into())
}

fn roots(authority: Option<&str>) -> Result<RootCertStore, Problem> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match authority {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => certificates(path)?,
    });
    Ok(roots)
}

/// rustls's own checks both the issuer and the name, where libpq's modes ask for fewer.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(
                &own,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
