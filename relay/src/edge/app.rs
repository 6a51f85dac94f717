//! Serving the web app, which is built into the binary. Its links are relative, so any path will do.

use crate::edge::http::Refusal;
use crate::relay::Relay;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::Digest;
use flate2::Compression;
use flate2::write::GzEncoder;
use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, LazyLock, OnceLock};
use url::Url;

pub const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/web.rs"));

/// The page holds a device's keys and shows agents' text, so it runs only its own files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; \
                      manifest-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; connect-src 'self'";

/// With what else the page may connect to.
pub fn policy(connect_sources: &str) -> String {
    format!("{POLICY} {connect_sources}")
}

pub fn connect_sources(relay: &Url) -> String {
    let origin = relay.origin().ascii_serialization();
    format!("{origin} {}", origin.replacen("http", "ws", 1))
}

struct File {
    plain: &'static [u8],
    /// Made when first asked for; none where it would be no smaller.
    gzip: OnceLock<Option<Bytes>>,
    tag: String,
}

static FILES: LazyLock<HashMap<&str, File>> = LazyLock::new(|| {
    let file = |plain| File { plain, gzip: OnceLock::new(), tag: format!("W/\"{}\"", Digest::of(plain)) };
    EMBEDDED.iter().map(|(name, plain)| (*name, file(plain))).collect()
});

pub async fn serve(
    State(relay): State<Arc<Relay>>,
    method: Method,
    uri: Uri,
    asked: HeaderMap,
) -> Result<Response, Refusal> {
    if let Some(way_on) = crate::edge::links::unescaped(&uri) {
        return Ok(way_on);
    }
    let name = Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
    if let Some(app) = relay.config.app_url.as_ref().filter(|_| name == "index.html") {
        return Ok(format!("Beckon's app is at {app}\n\nOpen it there, and paste your link.\n").into_response());
    }
    let file =
        FILES.get(name).filter(|_| relay.config.app_url.is_none() && matches!(method, Method::GET | Method::HEAD));
    let file = file.ok_or_else(|| Problem::new(Code::NotFound, "the relay has nothing at that path; check the URL"))?;
    let list =
        |name| asked.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().split(',').map(str::trim);

    // A link names the relay by its public URL, which need not be where the page was opened.
    let policy = policy(&connect_sources(&relay.url));
    // The names of assets hold their hashes.
    let caching = if name.starts_with("assets/") { "public, max-age=31536000, immutable" } else { "no-cache" };
    let headers = [
        (header::CONTENT_TYPE, content_type(name)),
        (header::CACHE_CONTROL, caching),
        (header::ETAG, &file.tag),
        (header::VARY, "accept-encoding"),
        (header::CONTENT_SECURITY_POLICY, &policy),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    if list(header::IF_NONE_MATCH).any(|tag| tag == file.tag) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    let takes_gzip = list(header::ACCEPT_ENCODING).any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        name == "gzip" && weight.trim().trim_start_matches("q=").parse() != Ok(0.0)
    });
    Ok(match takes_gzip.then(|| file.gzip.get_or_init(|| gzip(file.plain)).clone()).flatten() {
        Some(gzip) => (headers, [(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))], gzip).into_response(),
        None => (headers, file.plain).into_response(),
    })
}

fn gzip(plain: &[u8]) -> Option<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(plain).ok()?;
    encoder.finish().ok().filter(|gzip| gzip.len() < plain.len()).map(Bytes::from)
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next().unwrap_or_default() {
        "html" => "text/html; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "txt" => "text/plain; charset=utf-8",
        "webmanifest" => "application/manifest+json",
        "json" => "application/json",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "ico" => "image/x-icon",
        "woff2" => "font/woff2",
        _ => "application/octet-stream",
    }
}
