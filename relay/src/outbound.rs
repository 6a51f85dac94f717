//! The client for the relay's own requests, to push services and to a certificate authority. It trusts
//! the system's roots, and takes `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` from the environment.

use anyhow::Context;
use reqwest::{Client, ClientBuilder, redirect};
use rustls::RootCertStore;

pub fn client() -> anyhow::Result<Client> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        tracing::warn!("found no root certificates, so pushes will fail; install ca-certificates");
    }
    builder(roots)?.build().context("cannot set up the relay's HTTP client; check HTTPS_PROXY")
}

/// For plain HTTP to a relay on this machine, which no proxy should see.
pub fn local_client() -> anyhow::Result<Client> {
    Ok(builder(RootCertStore::empty())?.no_proxy().build()?)
}

fn builder(roots: RootCertStore) -> anyhow::Result<ClientBuilder> {
    let tls = rustls::ClientConfig::builder_with_provider(crate::tls_provider());
    let mut tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let builder = Client::builder().user_agent(concat!("beckon-relay/", env!("CARGO_PKG_VERSION")));
    // A redirect could aim the relay at its own network.
    Ok(builder.tls_backend_preconfigured(tls).redirect(redirect::Policy::none()))
}
