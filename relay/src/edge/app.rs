//! Serving the web app, which is built into the binary. Its links are relative, so any path will do.

use crate::edge::http::Refusal;
use crate::relay::Relay;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids;
use flate2::Compression;
use flate2::write::GzEncoder;
use rust_embed::Embed;
use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, LazyLock, OnceLock};
use url::Url;

#[derive(Embed)]
#[folder = "web"]
pub struct App;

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

/// Every response shares these bytes, so a crowd of strangers who never read costs no memory.
struct File {
    plain: Bytes,
    /// Made when first asked for; none where it would be no smaller.
    gzip: OnceLock<Option<Bytes>>,
    content_type: String,
    tag: String,
}

static FILES: LazyLock<HashMap<Cow<str>, File>> = LazyLock::new(|| {
    let mut files = HashMap::new();
    for name in App::iter() {
        let Some(file) = App::get(&name) else {
            continue;
        };
        let mut content_type = file.metadata.mimetype().to_owned();
        if content_type.starts_with("text/") {
            content_type += "; charset=utf-8";
        }
        let tag = format!("W/\"{}\"", ids::encode(&file.metadata.sha256_hash()));
        files.insert(
            name,
            File {
                plain: Bytes::from_owner(file.data),
                gzip: OnceLock::new(),
                content_type,
                tag,
            },
        );
    }
    files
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
    let name = Some(uri.path().trim_start_matches('/'))
        .filter(|name| !name.is_empty())
        .unwrap_or("index.html");
    if let Some(app) = relay
        .config
        .app_url
        .as_ref()
        .filter(|_| name == "index.html")
    {
        return Ok(
            format!("Beckon's app is at {app}\n\nOpen it there, and paste your link.\n")
                .into_response(),
        );
    }
    let file = FILES
        .get(name)
        .filter(|_| relay.config.app_url.is_none() && matches!(method, Method::GET | Method::HEAD));
    let file = file.ok_or_else(|| {
        Problem::new(
            Code::NotFound,
            "the relay has nothing at that path; check the URL",
        )
    })?;
    let list = |name| {
        asked
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
    };

    // A link names the relay by its public URL, which need not be where the page was opened.
    let policy = policy(&connect_sources(&relay.url));
    // The names of assets hold their hashes.
    let caching = if name.starts_with("assets/") {
        "public, max-age=31536000, immutable"
    } else {
        "no-cache"
    };
    let headers = [
        (header::CONTENT_TYPE, file.content_type.as_str()),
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
    Ok(
        match takes_gzip
            .then(|| file.gzip.get_or_init(|| gzip(&file.plain)).clone())
            .flatten()
        {
            Some(gzip) => (
                headers,
                [(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))],
                gzip,
            )
                .into_response(),
            None => (headers, file.plain.clone()).into_response(),
        },
    )
}

fn gzip(plain: &[u8]) -> Option<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(plain).ok()?;
    encoder
        .finish()
        .ok()
        .filter(|gzip| gzip.len() < plain.len())
        .map(Bytes::from)
}
