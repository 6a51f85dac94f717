//! HTTPS on the relay's own port: the certificate in use, which can be replaced with no connection lost.
//! [`acme`] or [`files`] keeps it fresh. It knows no route.

mod acme;
mod files;

use crate::config::Https;
use crate::store::Store;
use crate::{lock, now, tls_provider};
use anyhow::{Context, anyhow, ensure};
use beckon_protocol::Millis;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// What a certificate authority asks for when it validates the domain (RFC 8737).
const ACME_ALPN: &[u8] = b"acme-tls/1";

#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    certificates: Arc<Certificates>,
}

impl Tls {
    /// None where the relay speaks plain HTTP. What renews the certificate joins `tasks`.
    pub async fn start(
        https: &Https,
        store: &Store,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Option<Self>> {
        let certificates = Arc::new(Certificates::default());
        match (&https.tls_cert, &https.tls_key, &https.domain) {
            (Some(chain), Some(key), _) => {
                tasks.spawn(
                    files::Files::load(chain.clone(), key.clone(), certificates.clone())
                        .await?
                        .watch(),
                );
            }
            (_, _, Some(domain)) => {
                let acme =
                    acme::Acme::new(domain, &https.acme_directory, store, certificates.clone())
                        .await?;
                tasks.spawn(acme.keep_fresh());
            }
            _ => return Ok(None),
        }
        Self::new(certificates).map(Some)
    }

    #[cfg(test)]
    pub fn without_a_certificate() -> Self {
        Self::new(Arc::default()).unwrap()
    }

    fn new(certificates: Arc<Certificates>) -> anyhow::Result<Self> {
        let config = rustls::ServerConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()?;
        let mut config = config
            .with_no_client_auth()
            .with_cert_resolver(certificates.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec(), ACME_ALPN.to_vec()];
        Ok(Self {
            acceptor: TlsAcceptor::from(Arc::new(config)),
            certificates,
        })
    }

    /// None for a failed handshake, and for a validation, which ends with its handshake.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> Option<TlsStream<S>> {
        let stream = self.acceptor.accept(stream).await;
        let stream = stream
            .inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed"))
            .ok()?;
        (stream.get_ref().1.alpn_protocol() != Some(ACME_ALPN)).then_some(stream)
    }

    /// When the certificate ends; 0 while there is none.
    pub fn expires(&self) -> Millis {
        self.certificates
            .current()
            .map_or(0, |certificate| certificate.until)
    }
}

#[derive(Debug, Default)]
struct Certificates {
    current: Mutex<Option<Certificate>>,
    /// Shown only to a certificate authority, while it validates.
    challenge: Mutex<Option<Arc<CertifiedKey>>>,
}

impl Certificates {
    fn current(&self) -> Option<Certificate> {
        lock(&self.current).clone()
    }

    fn install(&self, certificate: Certificate) {
        let until = jiff::Timestamp::from_millisecond(certificate.until as i64)
            .unwrap_or(jiff::Timestamp::MAX);
        match certificate.until > now() {
            true => tracing::info!(%until, "a certificate is in use"),
            false => {
                tracing::warn!(%until, "the certificate has expired, so hosts and phones will refuse it")
            }
        }
        *lock(&self.current) = Some(certificate);
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        match hello.alpn().is_some_and(|offered| offered.eq([ACME_ALPN])) {
            true => lock(&self.challenge).clone(),
            false => self.current().map(|certificate| certificate.key),
        }
    }
}

#[derive(Clone, Debug)]
struct Certificate {
    key: Arc<CertifiedKey>,
    from: Millis,
    until: Millis,
}

impl Certificate {
    /// Each text may hold other sections too, so one file can serve as both.
    fn from_pem(chain: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let texts = [chain, key].map(|pem| encoding_rs::UTF_8.decode(pem).0);
        let [chain, key] = texts.each_ref().map(|text| text.as_bytes());
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<_, _>>()
            .unwrap_or_default();
        ensure!(!chain.is_empty(), "the certificate is not in PEM form");
        let validity = x509_parser::parse_x509_certificate(&chain[0])
            .ok()
            .map(|(_, leaf)| leaf.validity().clone());
        let validity = validity.context("the certificate is damaged")?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .ok()
            .context("the key is not in PEM form, or has a passphrase")?;
        let key =
            CertifiedKey::from_der(chain, key, &tls_provider()).map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => {
                    anyhow!("the key does not belong to the first certificate")
                }
                error => anyhow!("they are of a kind that is not supported ({error})"),
            })?;
        let [from, until] = [validity.not_before, validity.not_after]
            .map(|time| time.timestamp().max(0).unsigned_abs() * 1000);
        Ok(Self {
            key: Arc::new(key),
            from,
            until,
        })
    }

    /// With a third of its life left, whatever its length, as Let's Encrypt advises.
    fn renewal_due(&self) -> Millis {
        self.until - self.until.saturating_sub(self.from) / 3
    }
}
