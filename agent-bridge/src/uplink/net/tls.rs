//! Whom the bridge trusts: the system's roots, and on top of them every CA that the user has named.

use super::{Error, Step, Stream};
use crate::sys::environment::path_variable;
use crate::sys::files::decode;
use crate::sys::files::write_atomic;
use crate::sys::home::Home;
use anyhow::{anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_rustls::TlsConnector;

const REMEMBERED: &str = "ca.pem";
/// Twenty times a system's whole bundle.
const MAX_CA_FILE_BYTES: u64 = 4 * 1024 * 1024;
/// Where Debian, Fedora, SUSE, and Alpine or macOS keep their roots.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The certificates of a file of CAs.
#[derive(Clone)]
pub struct CaFile(Vec<CertificateDer<'static>>);

impl CaFile {
    /// PEM, or one certificate in DER as Windows exports it.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_CA_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                anyhow!(
                    "cannot read {}: {error}; name the CA's PEM file",
                    path.display()
                )
            })?;
        ensure!(
            bytes.len() as u64 <= MAX_CA_FILE_BYTES,
            "{} is over 4 MiB; name the CA's PEM file",
            path.display()
        );
        // Files that were joined into one have a mark each.
        let text = decode(&bytes).replace('\u{feff}', "");
        let text = text
            .lines()
            .flat_map(|line| [line.trim(), "\n"])
            .collect::<String>();
        let pem = CertificateDer::pem_slice_iter(text.as_bytes()).map_while(Result::ok);
        let usable =
            |certificate: &CertificateDer| RootCertStore::empty().add(certificate.clone()).is_ok();
        let certificates: Vec<_> = pem.chain([bytes.into()]).filter(usable).collect();
        ensure!(
            !certificates.is_empty(),
            "{} holds no certificate; name the CA's PEM file",
            path.display()
        );
        Ok(Self(certificates))
    }

    /// Keeps a copy, so that the daemon trusts it too, whatever becomes of the file.
    pub(super) fn remember(&self, home: &Home) -> anyhow::Result<()> {
        let mut pem = String::new();
        for certificate in &self.0 {
            let lines: Vec<_> = certificate
                .chunks(48)
                .map(|line| STANDARD.encode(line))
                .collect();
            pem += &format!(
                "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
                lines.join("\n")
            );
        }
        home.create()?;
        let path = home.file(REMEMBERED);
        write_atomic(&path, pem.as_bytes(), 0o600)
            .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))
    }

    pub(super) fn remembered(home: &Home) -> PathBuf {
        home.setting(REMEMBERED)
    }
}

pub struct Trust {
    connector: TlsConnector,
    /// Why a CA that the user named is missing. It matters only once a certificate is refused.
    trouble: Option<String>,
}

impl Trust {
    pub fn load(remembered: &Path, given: Option<&CaFile>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        // With either variable set, the library reads it in place of the system's roots.
        if path_variable("SSL_CERT_FILE")
            .or(path_variable("SSL_CERT_DIR"))
            .is_some()
        {
            let system = SYSTEM_BUNDLES
                .iter()
                .find_map(|path| CaFile::read(Path::new(path)).ok());
            roots.add_parsable_certificates(system.into_iter().flat_map(|file| file.0));
        }
        let mut trouble = roots
            .is_empty()
            .then(|| "this system has no roots; install ca-certificates".to_owned());
        let named =
            ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].map(|name| (name, path_variable(name)));
        for (name, path) in named
            .into_iter()
            .chain([("--ca-file", remembered.exists().then(|| remembered.into()))])
        {
            match path.map(|path| CaFile::read(&path)) {
                Some(Ok(file)) => {
                    roots.add_parsable_certificates(file.0);
                }
                Some(Err(error)) => trouble = Some(format!("{name}: {error}")),
                None => {}
            }
        }
        roots.add_parsable_certificates(given.into_iter().flat_map(|file| file.0.clone()));
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but spares the bridge a second library"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring speaks the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        Self {
            connector: TlsConnector::from(Arc::new(config)),
            trouble,
        }
    }

    pub async fn secure(&self, stream: Stream, host: &str) -> Result<Stream, Error> {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| {
            Error::new(
                Step::Address,
                format!("{host} is not a valid host name; check the address"),
            )
        })?;
        match self.connector.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(Error::new(Step::Tls, self.explain(&error, host))),
        }
    }

    fn explain(&self, error: &io::Error, host: &str) -> String {
        use CertificateError::{BadSignature, ExpiredContext, NotValidYetContext, UnknownIssuer};
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
                let fix = "if a proxy or the relay has its own CA, name it in SSL_CERT_FILE, NODE_EXTRA_CA_CERTS or --ca-file";
                format!(
                    "the certificate of {host} is from an unknown CA; {}",
                    self.trouble.as_deref().unwrap_or(fix)
                )
            }
            Some(rustls::Error::InvalidCertificate(
                ExpiredContext { .. } | NotValidYetContext { .. },
            )) => {
                format!(
                    "the certificate of {host} is out of date; renew it, or correct this host's clock"
                )
            }
            Some(rustls::Error::InvalidCertificate(cause)) => {
                format!(
                    "the certificate of {host} is not valid ({cause}); it must be issued by a CA, for that name"
                )
            }
            _ => {
                format!(
                    "TLS with {host} failed ({error}); check that it serves HTTPS, and that the firewall allows it"
                )
            }
        }
    }
}
