//! The client for the relay's own requests, to push services and to a certificate authority. It trusts
//! the system's roots, and takes its proxy from the environment.

use anyhow::Context;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy, redirect};
use rustls::RootCertStore;
use url::Url;

pub fn client() -> anyhow::Result<Client> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        tracing::warn!("found no root certificates, so pushes will fail; install ca-certificates");
    }
    let builder = proxies()?
        .into_iter()
        .fold(builder(roots)?, ClientBuilder::proxy);
    builder
        .build()
        .context("cannot set up the relay's HTTP client; check HTTPS_PROXY")
}

/// Ranked as curl ranks them. Left to itself, the library goes around the proxy without a word where one
/// spelling of a variable is empty, or its value does not parse.
fn proxies() -> anyhow::Result<Vec<Proxy>> {
    let read = |name: String| {
        let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    };
    let either_case = |name: &str| read(name.to_owned()).or_else(|| read(name.to_uppercase()));
    let chosen = |name| {
        either_case(name)
            .or_else(|| either_case("all_proxy"))
            .map(proxy_url)
            .transpose()
    };
    let exempt = either_case("no_proxy").and_then(|(_, list)| NoProxy::from_string(&list));
    let proxies = chosen("https_proxy")?
        .map(Proxy::https)
        .into_iter()
        .chain(chosen("http_proxy")?.map(Proxy::http));
    // The library's error would quote the URL.
    proxies
        .map(|proxy| {
            Ok(proxy
                .ok()
                .context("cannot use the proxy; check HTTPS_PROXY")?
                .no_proxy(exempt.clone()))
        })
        .collect()
}

/// The value is never quoted: it may hold a password.
fn proxy_url((variable, value): (String, String)) -> anyhow::Result<Url> {
    let is_usable = |url: &Url| {
        let is_known = matches!(
            url.scheme(),
            "http" | "https" | "socks4" | "socks4a" | "socks5" | "socks5h"
        );
        // An `@` past the host means that a `/`, `?` or `#` in the password was taken for the host's end.
        is_known && url.has_host() && !url[url::Position::BeforePath..].contains('@')
    };
    let url = Url::parse(&if value.contains("://") {
        value
    } else {
        format!("http://{value}")
    });
    url.ok().filter(is_usable).with_context(|| {
        format!("{variable} is not a proxy's address; write it as http://[USER:PASSWORD@]HOST:PORT, percent-encoded")
    })
}

/// For plain HTTP to a relay on this machine, which no proxy should see.
pub fn local_client() -> anyhow::Result<Client> {
    Ok(builder(RootCertStore::empty())?.build()?)
}

fn builder(roots: RootCertStore) -> anyhow::Result<ClientBuilder> {
    let tls = rustls::ClientConfig::builder_with_provider(crate::tls_provider());
    let mut tls = tls
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let builder = Client::builder()
        .no_proxy()
        .user_agent(concat!("beckon-relay/", env!("CARGO_PKG_VERSION")));
    // A redirect could aim the relay at its own network.
    Ok(builder
        .tls_backend_preconfigured(tls)
        .redirect(redirect::Policy::none()))
}
